# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Values whose C type depends on an enum key: attributes, OS handles, and JIT and library options."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer

from cuda.bindings._internal.arrays cimport ArrayType, from_c_array, to_c_array
from cuda.bindings._internal.memory cimport begin_persistent_scratch, end_scratch, retain_object
from cuda.bindings._internal.numbers cimport raise_type_error, to_integer
from cuda.bindings._internal.records cimport RecordType, to_record

from cuda.bindings._internal.utils import ArgumentError

# Name suffixes of the options that the driver overwrites. Runtime option names are converted to upper snake case before
# the comparison.
cdef tuple OUTPUT_OPTION_SUFFIXES = ("_JIT_WALL_TIME", "_JIT_THREADS_PER_BLOCK", "_LOG_BUFFER_SIZE_BYTES")
cdef dict SNAKE_CASE_TRANSLATION = {letter: f"_{chr(letter)}" for letter in range(ord("A"), ord("Z") + 1)}
cdef dict options_by_handle = {}


cdef class AttributeTypes:
    """Maps each member of an attribute or option enum to the C type of its value."""

    def __init__(self, CType key_type, dict types):
        self.key_type, self.types, self.option_infos = key_type, types, {}

    cdef CType get_value_type(self, int key, const char* argument_label):
        if 0 <= key < SMALL_KEY_COUNT and self.small_key_types[key] != NULL:
            return <CType>self.small_key_types[key]
        ctype = self.types.get(key)
        if ctype is None:
            raise ArgumentError(f"{argument_label.decode()} has no value type for {self.key_type.cls._from_c(key)!r}")
        if 0 <= key < SMALL_KEY_COUNT:
            self.small_key_types[key] = <PyObject*>ctype
        return <CType>ctype


cdef void* to_attribute(CType ctype, object value, Scratch* scratch, const char* argument_label) except NULL:
    cdef void* buffer = allocate_attribute_buffer(ctype, 0, scratch)
    ctype.write(buffer, value, scratch, argument_label)
    return buffer


cdef object from_attribute(CType ctype, void* address, size_t size):
    if ctype.size == 0:
        return from_c_array((<ArrayType>ctype).element, address, size // (<ArrayType>ctype).element.size)
    return ctype.read(address)


cdef void* allocate_attribute_buffers(
    AttributeTypes attribute_types, int* keys, size_t* sizes, size_t count, Scratch* scratch, const char* argument_label
) except? NULL:
    cdef size_t index
    cdef void** buffers = <void**>allocate_zeroed_array(scratch, count, sizeof(void*))
    if count and keys == NULL:
        raise ValueError(
            f"{argument_label.decode()} needs {count} attributes, but the attribute array is a null pointer"
        )
    for index in range(count):
        buffers[index] = allocate_attribute_buffer(
            attribute_types.get_value_type(keys[index], argument_label), sizes[index] if sizes else 0, scratch
        )
    return buffers


cdef list from_attributes(
    AttributeTypes attribute_types, int* keys, size_t* sizes, size_t count, void** buffers, const char* argument_label
):
    cdef size_t index
    return [
        from_attribute(
            attribute_types.get_value_type(keys[index], argument_label), buffers[index], sizes[index] if sizes else 0
        )
        for index in range(count)
    ]


class WrittenBack(int):
    """An option value that the driver wrote. If it is passed again, the original `input_value` is used."""


cdef class OptionArrays:
    """Parallel C arrays of option keys and values. A value slot holds a number directly, or else a pointer."""

    cdef int write_back(self) except -1:
        """Store the option values that the driver overwrote in the caller's list."""
        cdef CType ctype
        cdef size_t index
        if self.outputs is not None and isinstance(self.caller_values, list):
            for index, ctype, input_value in self.outputs:
                value = ctype.read(&self.values[index])
                if type(value) is int:
                    value = WrittenBack(value)
                    value.input_value = input_value
                if index < <size_t>len(self.caller_values):
                    self.caller_values[index] = value
        return 0

    cdef int retain_for_handle(self, size_t handle) except -1:
        """Keep the arrays alive until `handle` is destroyed, because the driver stores pointers to them."""
        if self.retained_objects is not None:
            options_by_handle[handle] = self
        return 0


cdef OptionArrays to_option_arrays(
    AttributeTypes attribute_types, object keys, object values, size_t count, const char* argument_label
):
    cdef OptionArrays options = OptionArrays.__new__(OptionArrays)
    cdef Scratch scratch
    cdef size_t index
    cdef OptionInfo option_info
    if type(keys) is int and type(values) is int:
        options.keys = <void*>to_integer(keys, 8, False, argument_label)
        options.values = <void**>to_integer(values, 8, False, argument_label)
        return options
    if not (keys is None or isinstance(keys, (list, tuple))):
        raise_type_error(keys, "accompanied by a list or tuple of keys", argument_label)
    if not (values is None or isinstance(values, (list, tuple))):
        raise_type_error(values, "a list or tuple", argument_label)
    if <size_t>len(values or ()) < count:
        raise RuntimeError(f"{argument_label.decode()} has {len(values or ())} elements, but the call needs {count}")
    if count == 0:
        return options
    options.caller_values = values
    begin_persistent_scratch(&scratch)
    try:
        options.keys = to_c_array(attribute_types.key_type, keys, count, False, &scratch, argument_label)
        options.values = <void**>allocate_zeroed_array(&scratch, count, sizeof(void*))
        values_by_name = {}
        for index in range(count):
            option_info = get_option_info(attribute_types, (<int*>options.keys)[index], argument_label)
            value = values[index]
            value = values_by_name[option_info.name] = value.input_value if type(value) is WrittenBack else value
            write_option(&options.values[index], option_info.ctype, value, &scratch, argument_label)
            if option_info.is_output:
                options.outputs = [*(options.outputs or ()), (index, option_info.ctype, value)]
        check_option_lengths(values_by_name, argument_label)
        options.retained_objects = <list>scratch.retained_objects
    finally:
        end_scratch(&scratch)
    return options


@cython.final
cdef class OptionInfo:
    """The C type, normalized name and direction of one option."""

    cdef CType ctype
    cdef str name
    cdef bint is_output


cdef OptionInfo get_option_info(AttributeTypes attribute_types, int key, const char* argument_label):
    cdef OptionInfo option_info = attribute_types.option_infos.get(key)
    if option_info is None:
        option_info = OptionInfo.__new__(OptionInfo)
        option_info.ctype = attribute_types.get_value_type(key, argument_label)
        name = attribute_types.key_type.cls(key).name
        option_info.name = name if name.isupper() else name.translate(SNAKE_CASE_TRANSLATION).upper()
        option_info.is_output = option_info.name.endswith(OUTPUT_OPTION_SUFFIXES)
        attribute_types.option_infos[key] = option_info
    return option_info


cdef int update_handle_options(size_t handle, bint destroyed) except -1:
    """Write back the options that `handle` was created with, or release them if it was `destroyed`."""
    if not options_by_handle:
        return 0
    if destroyed:
        options_by_handle.pop(handle, None)
    elif (options := options_by_handle.get(handle)) is not None:
        (<OptionArrays>options).write_back()
    return 0


cdef int write_option(void** slot, CType ctype, object value, Scratch* scratch, const char* argument_label) except -1:
    if value is None:
        return 0
    if isinstance(ctype, RecordType):
        slot[0] = to_record(value, <RecordType>ctype, argument_label)
        retain_object(scratch, value)
    elif isinstance(ctype, ArrayType):
        count = len(value) if isinstance(value, (list, tuple)) else 1
        slot[0] = to_c_array((<ArrayType>ctype).element, value, count, False, scratch, argument_label)
    else:
        ctype.write(slot, value, scratch, argument_label)
    return 0


cdef int check_option_lengths(dict options, const char* argument_label) except -1:
    """Raise ValueError if the size option of a log buffer or list option exceeds its actual length."""
    for name, value in options.items():
        if isinstance(value, (list, tuple)):
            length_option, length = f"{name.rpartition('_')[0]}_COUNT", len(value)
        elif PyObject_CheckBuffer(value) and name.endswith("_LOG_BUFFER") and memoryview(value).ndim:
            length_option, length = f"{name}_SIZE_BYTES", memoryview(value).nbytes
            if memoryview(value).readonly and not isinstance(value, bytes):
                raise ValueError(f"{argument_label.decode()}: {name} is read-only. Pass a bytearray.")
            if type(value) is bytes and length <= 1:
                length = 0
        else:
            continue
        if int(options.get(length_option) or 0) > length:
            raise ValueError(
                f"{argument_label.decode()}: {name} has length {length}, but {length_option} is "
                f"{options[length_option]}"
            )
    return 0
