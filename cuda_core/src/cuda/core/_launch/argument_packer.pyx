# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Argument packing: one converter per parameter checks an argument and writes it to the parameter buffer."""

from cpython.buffer cimport PyObject_CheckBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XINCREF
from libc.stdint cimport INT64_MAX, INT64_MIN, uint64_t
from libc.string cimport memcpy

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport read_borrowed_small_int
from cuda.core._interop.array_import cimport (
    ArrayAdapter,
    ArrayInfo,
    ExternalArrayArguments,
    View,
    add_written_array,
    find_array_reader,
    get_view_allocation,
    read_framework_array,
    read_other,
)
from cuda.core._interop.element_type cimport (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    INTEGER,
    NOT_SCALAR,
    OPAQUE,
    POINTER,
    STRUCT,
    UINT,
    format_element_type,
    is_float8,
    is_floating_point,
    is_integer,
    to_element_type,
)
from cuda.core._launch.scalar_conversion cimport (
    ScalarTypeInfo,
    convert_scalar,
    copy_bytes,
    get_scalar_data,
    get_scalar_type,
    has_same_bits,
    is_array,
    is_numpy_scalar,
    is_record,
)
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._runtime.allocation cimport Allocation, require_valid_allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.process cimport get_device_attribute

from cuda.core._interop.argument_errors import ArgumentError, ArgumentTypeError, ArgumentValueError

cdef Py_ssize_t MAX_CHECKED_RECORD_COUNT = 1 << 14

cdef extern from "Python.h":
    double PyFloat_AS_DOUBLE(PyObject* number)
    bint PyFloat_CheckExact(PyObject* value)

cdef extern from *:
    """
    #define is_instance(value, cls) PyObject_TypeCheck(value, (PyTypeObject*)(cls))
    """
    bint PyObject_TypeCheck "is_instance"(PyObject* value, PyObject* cls) noexcept


cdef class ArgumentPacker:
    def __cinit__(self, signature):
        cdef Py_ssize_t index
        self.signature, self.count = signature, len(signature.parameters)
        self.checked_records = set()
        self.converters = <ParameterConverter*>PyMem_Calloc(self.count + 1, sizeof(ParameterConverter))
        if self.converters == NULL:
            raise MemoryError
        for index, parameter in enumerate(signature.parameters):
            # Every slot has at least 8 bytes, so that an integer of any width is written with one store.
            if parameter.size > 8:
                self.size += self.size % 16
            initialize_converter(&self.converters[index], parameter, self.size)
            self.size += (parameter.size + 7) // 8 * 8 or 8

    def __dealloc__(self):
        PyMem_Free(self.converters)


cdef int initialize_converter(ParameterConverter* converter, object parameter, int offset) except -1:
    cdef ElementType element = to_element_type(parameter.element)
    cdef bint fits_word = element.lanes == 1 and element.size <= 8
    cdef bint is_integral = fits_word and (is_integer(element.kind) or element.kind in (POINTER, OPAQUE, BOOL))
    cdef int bit_count = 8 * element.size
    converter.offset, converter.element = offset, element
    converter.is_written, converter.has_stores = parameter.is_written, parameter.has_stores
    converter.rejects_immutable = parameter.rejects_immutable
    if parameter.pointee is None:
        converter.pointee = ElementType(OPAQUE, 1, 1)
    else:
        converter.pointee = to_element_type(parameter.pointee)
    converter.accepts_address = is_integral and bit_count == 64
    converter.accepts_array = parameter.accepts_array
    converter.is_record = element.lanes > 1 or element.kind == STRUCT or parameter.cxx_type.kind == "struct"
    converter.float_size = element.size if fits_word and element.kind in (FLOAT, OPAQUE) and bit_count >= 32 else 0
    converter.min_int, converter.max_int = 1, 0
    if is_integral:
        converter.min_int = 0 if element.kind in (UINT, POINTER, BOOL) else INT64_MIN >> (64 - bit_count)
        converter.max_int = 1 if element.kind == BOOL else INT64_MAX >> max(63 - bit_count + (element.kind == INT), 0)
    return 0


cdef int pack_arguments(
    ArgumentPacker packer, PyObject** values, Py_ssize_t count, StreamState stream, PackedArguments* packed
) except -1:
    """Pack `values` into `packed`. The caller must call release_packed_arguments(), even after an exception."""
    cdef char* slots = <char*>packed.inline_storage
    cdef size_t required_size = packer.size + 2 * count * sizeof(void*)
    cdef Py_ssize_t index
    cdef ParameterConverter* converter
    cdef PyObject* value
    cdef PyObject* copied_type
    cdef PyObject* allocation
    cdef char* slot
    cdef int64_t int_value = 0
    packed.allocation_count, packed.requires_ordering = 0, False
    packed.external_arrays, packed.heap_storage = NULL, NULL
    if count != packer.count:
        raise_argument_count_error(packer, count)
    if required_size > sizeof(packed.inline_storage):
        slots = <char*>PyMem_Malloc(required_size)
        packed.heap_storage = slots
        if slots == NULL:
            raise MemoryError
    packed.pointers = <void**>(slots + packer.size)
    packed.allocations = <PyObject**>(packed.pointers + count)
    for index in range(count):
        converter, value = &packer.converters[index], values[index]
        slot, copied_type = slots + converter.offset, converter.copied_type
        packed.pointers[index] = slot
        if read_borrowed_small_int(value, &int_value) and converter.min_int <= int_value <= converter.max_int:
            (<int64_t*>slot)[0] = int_value
        elif PyFloat_CheckExact(value) and converter.float_size == 8:
            (<double*>slot)[0] = PyFloat_AS_DOUBLE(value)
        elif PyFloat_CheckExact(value) and converter.float_size == 4 and -3e38 < PyFloat_AS_DOUBLE(value) < 3e38:
            (<float*>slot)[0] = <float>PyFloat_AS_DOUBLE(value)
        elif copied_type != NULL and <void*>value.ob_type == <void*>(<ScalarTypeInfo>copied_type).cls:
            copy_bits(
                slot, get_scalar_data(<object>value, <ScalarTypeInfo>copied_type), (<ScalarTypeInfo>copied_type).size
            )
        else:
            allocation = find_local_allocation(value, stream.context.device_id) if converter.accepts_address else NULL
            if allocation != NULL:
                pack_allocation(allocation, slot, packed)
            else:
                pack_argument_slow(packer, index, <object>value, slot, stream, packed)
    return 0


cdef inline void copy_bits(char* slot, const char* source, int size) noexcept:
    if size == 4:
        memcpy(slot, source, 4)
    elif size == 8:
        memcpy(slot, source, 8)
    else:
        memcpy(slot, source, size)


cdef inline PyObject* find_local_allocation(PyObject* value, int device_id) noexcept:
    """Return the Allocation of an open Buffer, or null for any other value and for a Buffer on another device."""
    if not PyObject_TypeCheck(value, <PyObject*>Buffer) or (<Buffer>value).allocation is None:
        return NULL
    cdef PyObject* allocation = <PyObject*>(<Buffer>value).allocation
    return NULL if 0 <= (<Allocation>allocation).device_id != device_id else allocation


cdef inline void pack_allocation(PyObject* allocation, char* slot, PackedArguments* packed) noexcept:
    Py_XINCREF(allocation)
    packed.allocations[packed.allocation_count] = allocation
    packed.allocation_count += 1
    packed.requires_ordering |= (<Allocation>allocation).requires_ordering
    (<uint64_t*>slot)[0] = (<Allocation>allocation).address


cdef int raise_argument_count_error(ArgumentPacker packer, Py_ssize_t count) except -1:
    declaration = packer.signature.format_declaration()
    raise TypeError(f"{declaration} takes {packer.count} argument{'s' * (packer.count != 1)}, but got {count}")


cdef int pack_argument_slow(
    ArgumentPacker packer, Py_ssize_t index, object value, char* slot, StreamState stream, PackedArguments* packed
) except -1:
    cdef ParameterConverter* converter = &packer.converters[index]
    cdef ScalarTypeInfo scalar_type
    cdef PyObject* adapter = converter.adapter
    try:
        if adapter != NULL and type(value) is (<ArrayAdapter>adapter).array_class:
            return pack_framework_array(converter, <ArrayAdapter>adapter, value, slot, stream, packed)
        if converter.is_record and pack_record(packer, index, value, slot, stream, packed):
            return 0
        if converter.accepts_address and pack_address(converter, value, slot, stream, packed):
            return 0
        scalar_type = get_scalar_type(value)
        if has_same_bits(scalar_type, converter.element):
            converter.copied_type = <PyObject*>scalar_type
        elif converter.element.size > 8:
            retain_descriptor_memory(converter, value, slot, stream, packed)
        return convert_scalar(value, converter.element, slot)
    except ArgumentError as error:
        raise error.builtin_type(f"{packer.signature.format_declaration()}: argument {index + 1} {error}") from None
    except (TypeError, ValueError, OverflowError, BufferError) as error:
        # An error from another library keeps its class, message and traceback.
        error.add_note(f"while reading {packer.signature.format_declaration()}: argument {index + 1}")
        raise


cdef int retain_descriptor_memory(
    ParameterConverter* converter, object value, char* slot, StreamState stream, PackedArguments* packed
) except -1:
    """Retain the memory that `value` refers to if it is a TensorMapDescriptor. This overwrites `slot`."""
    if isinstance(allocation := getattr(value, "_allocation", None), Allocation):
        if converter.has_stores and value._is_read_only:
            raise ArgumentValueError("is a tensor map of a read-only array, but the kernel stores through it")
        pack_view_allocation(converter, <Allocation>allocation, slot, stream, packed)
    return 0


cdef bint pack_record(
    ArgumentPacker packer, Py_ssize_t index, object value, char* slot, StreamState stream, PackedArguments* packed
) except -1:
    """Pack the bytes of `value` for a struct or vector parameter. Return False if `value` must be converted instead."""
    cdef ParameterConverter* converter = &packer.converters[index]
    cdef int size = converter.element.size * converter.element.lanes
    if converter.element.kind == STRUCT and size in (8, 16) and type(value) is complex:
        import numpy as np

        # A struct of two floating-point numbers accepts it like a NumPy scalar, but an overflow raises.
        convert_scalar(value, ElementType(COMPLEX, size // 2, 2), slot)
        value = np.frombuffer(slot[:size], f"c{size}")[0]
    if not PyObject_CheckBuffer(value):
        return False
    cdef bint is_numpy = is_numpy_scalar(value)
    key = index, type(value), value.dtype if is_numpy else None
    cdef bint is_checked = key in packer.checked_records
    if not (is_checked or is_record(value)):
        if converter.element.kind != STRUCT or not (is_numpy or get_scalar_type(value).kind != NOT_SCALAR):
            return False
    if size > 8:
        retain_descriptor_memory(converter, value, slot, stream, packed)
    copy_bytes(value, size, slot)
    if not is_checked:
        from cuda.core._launch.struct_check import check_struct_fields

        check_struct_fields(packer.signature.parameters[index].cxx_type, value.dtype if is_numpy else type(value))
        if len(packer.checked_records) < MAX_CHECKED_RECORD_COUNT:
            packer.checked_records.add(key)
    return True


cdef bint pack_address(
    ParameterConverter* converter, object value, char* slot, StreamState stream, PackedArguments* packed
) except -1:
    """Pack the address of `value` if it is None, a Buffer or an array. Return False for any other value."""
    cdef ArrayInfo array
    cdef Allocation allocation
    if value is None and converter.accepts_array:
        (<uint64_t*>slot)[0] = 0
        return True
    if isinstance(value, Buffer):
        allocation = get_allocation(<Buffer>value)
        if allocation.size:
            get_device_pointer(allocation.address, allocation.device_id, stream)
        pack_allocation(<PyObject*>allocation, slot, packed)
        return True
    if not converter.accepts_array:
        return False
    if isinstance(value, View):
        allocation, array = get_view_allocation(<View>value), (<View>value).array
        pack_view_allocation(converter, allocation, slot, stream, packed)
        return pack_array(converter, &array, slot, stream)
    if isinstance(value, (int, float)):
        return False
    adapter = find_array_reader(value)
    if adapter is not None:
        converter.adapter = <PyObject*>adapter
        return pack_framework_array(converter, adapter, value, slot, stream, packed)
    if get_scalar_type(value).kind != NOT_SCALAR or (converter.element.kind != POINTER and not is_array(value)):
        return False
    cdef bint is_read, is_pushed = push_context_if_needed(stream.context)
    try:
        is_read = read_other(value, &array, get_external_arrays(packed, stream))
    finally:
        pop_context_if_pushed(is_pushed)
    if not is_read:
        if converter.element.kind == POINTER and not hasattr(type(value), "__int__"):
            raise ArgumentTypeError(
                f"has type {type(value).__name__}, but the kernel expects a Buffer, an array, an address or None"
            )
        return False
    return pack_array(converter, &array, slot, stream)


cdef inline ExternalArrayArguments get_external_arrays(PackedArguments* packed, StreamState stream):
    cdef ExternalArrayArguments arguments
    if packed.external_arrays == NULL:
        arguments = ExternalArrayArguments.__new__(ExternalArrayArguments)
        arguments.stream, arguments.arrays = stream, []
        Py_INCREF(arguments)
        packed.external_arrays = <PyObject*>arguments
    return <ExternalArrayArguments>packed.external_arrays


cdef bint pack_framework_array(
    ParameterConverter* converter,
    ArrayAdapter adapter,
    object value,
    char* slot,
    StreamState stream,
    PackedArguments* packed,
) except -1:
    cdef ArrayInfo array
    cdef ExternalArrayArguments arguments = get_external_arrays(packed, stream)
    read_framework_array(adapter, value, &array, arguments)
    if converter.has_stores:
        add_written_array(arguments, adapter, value)
    return pack_array(converter, &array, slot, stream)


cdef int pack_view_allocation(
    ParameterConverter* converter, Allocation allocation, char* slot, StreamState stream, PackedArguments* packed
) except -1:
    require_valid_allocation(allocation)
    pack_allocation(<PyObject*>allocation, slot, packed)
    if converter.has_stores and allocation.is_view and allocation.adapter is not None:
        add_written_array(get_external_arrays(packed, stream), allocation.adapter, allocation.framework_array)
    return 0


cdef bint pack_array(ParameterConverter* converter, ArrayInfo* array, char* slot, StreamState stream) except -1:
    check_array(converter, array)
    if array.size and array.device_id != stream.context.device_id:
        array.address = get_device_pointer(array.address, array.device_id, stream)
    (<uint64_t*>slot)[0] = array.address
    return True


cdef int check_array(ParameterConverter* converter, ArrayInfo* array) except -1:
    cdef ElementType expected = converter.pointee, actual = array.element
    cdef uint64_t stride = expected.size * expected.lanes
    # A vector of 2 or 4 lanes is aligned to its size, up to 16 bytes. A vector of 3 and a struct are aligned to the
    # lane size.
    cdef bint is_lane_aligned = expected.lanes == 3 or expected.kind == OPAQUE
    cdef uint64_t alignment = expected.size if is_lane_aligned else min(stride, <uint64_t>16)
    cdef bint is_same_element = (
        actual.kind == expected.kind and actual.size == expected.size and actual.lanes == expected.lanes
    )
    if not (is_same_element or expected.kind == OPAQUE or can_read_as(actual, expected)):
        name = format_element_type(actual)
        raise ArgumentTypeError(
            f"is {'an' if name[0] in 'io' else 'a'} {name} array, "
            f"but the kernel reads {format_element_type(expected)}. "
            "Convert it, or pass its address to reinterpret the bytes."
        )
    if not array.is_contiguous:
        raise ArgumentValueError(
            "is not C-contiguous. Pass a contiguous copy, or its address if the kernel handles strides."
        )
    if array.is_read_only and converter.is_written:
        raise ArgumentValueError(
            "is read-only, but the kernel's pointer is not const. Pass a copy, or declare it const."
        )
    if array.is_immutable and converter.rejects_immutable:
        raise ArgumentValueError(
            "is a JAX array, which is immutable, but the kernel can store through it. "
            "Write to a view of a Buffer and pass that to jax.numpy.from_dlpack(), or declare the pointer const."
        )
    if array.size % stride:
        raise ArgumentValueError(
            f"has {array.size} bytes, which is not a multiple of the kernel's element size, {stride} bytes"
        )
    if array.size and array.address % alignment:
        raise ArgumentValueError(
            f"has address {array.address:#x}, but the kernel's elements must be aligned to {alignment} bytes"
        )
    return 0


cdef bint can_read_as(ElementType actual, ElementType expected) noexcept:
    """Return whether a kernel can read an array of `actual` as the different type `expected`."""
    if expected.kind == POINTER or expected.kind == COMPLEX:
        return expected.kind == POINTER
    if is_integer(expected.kind):
        # An integer vector is the usual type for wide loads of any data.
        return expected.lanes > 1 or (
            expected.kind == INTEGER and is_integer(actual.kind) and actual.size == expected.size
        )
    if not is_floating_point(expected.kind):
        return False
    if is_float8(expected.kind) and actual.size == 1:
        # The array interface cannot name an 8-bit format, so it arrives as FLOAT or OPAQUE.
        return actual.kind == expected.kind or not (is_float8(actual.kind) or actual.kind == BOOL)
    if expected.lanes == 1:
        return False
    if actual.kind == COMPLEX:
        return expected.kind == FLOAT and actual.size == expected.size
    # Integers store packed 8-bit and 16-bit numbers, and a floating-point vector loads narrower elements.
    if actual.kind == OPAQUE or (is_integer(actual.kind) and expected.size <= 2):
        return True
    return actual.size < expected.size or (actual.size == expected.size and actual.kind == expected.kind)


cdef uint64_t get_device_pointer(uint64_t address, int device_id, StreamState stream) except? 0:
    """Return the device pointer, in the context of `stream`, of host memory or memory on another device."""
    cdef cy.CUdeviceptr device_pointer = 0
    cdef int stream_device_id = stream.context.device_id, owner_id = -1
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        with nogil:
            status = cy.cuPointerGetAttribute(&device_pointer, cy.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address)
            if status != cy.CUDA_SUCCESS and device_id < 0:
                ordinal_status = cy.cuPointerGetAttribute(&owner_id, cy.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
                if ordinal_status == cy.CUDA_SUCCESS:
                    device_id = owner_id
    finally:
        pop_context_if_pushed(is_pushed)
    if status == cy.CUDA_SUCCESS:
        return device_pointer
    if device_id >= 0:
        raise ArgumentValueError(
            f"is on device {device_id}, but the stream is on device {stream_device_id}. "
            "Copy it, or enable peer access."
        )
    if not get_device_attribute(cy.CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, stream_device_id):
        raise ArgumentValueError(
            f"is in host memory that device {stream_device_id} cannot access. Copy it to the device, or pin it."
        )
    return address
