# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Creates the classes and constants of a generated module from its marshalled layout table."""

import marshal

from cuda.bindings._internal.cpython cimport make_type_immutable
from cuda.bindings._internal.ctype cimport CType
from cuda.bindings._internal.records cimport RecordType

from cuda.bindings._internal import arrays, attributes, callbacks, ctype, kernel_params, scalars

cdef dict ANONYMOUS_TYPES = {
    "integer": ctype.IntegerType,
    "float": ctype.FloatType,
    "bool": ctype.BoolType,
    "bytes": ctype.BytesType,
    "text": ctype.TextType,
    "address": ctype.AddressType,
    "output_address": ctype.OutputAddressType,
    "string": ctype.StringType,
    "str": ctype.StrType,
    "str_pointer": ctype.StrPointerType,
    "kernel_params": kernel_params.KernelParamsType,
}
cdef dict NAMED_TYPES = {"enum": ctype.EnumType, "scalar": scalars.ScalarType, "record": RecordType}


cdef dict define_types(dict namespace, const unsigned char* table, Py_ssize_t size, dict constructors):
    """Add the classes and constants in `table` to `namespace`, and return a dict of CType by type key.

    `constructors` maps the type categories that only some modules use to their CType classes.
    """
    type_entries, members, setters, classes, values, constants = marshal.loads(table[:size])
    module = namespace["__name__"]
    cdef dict ctypes_by_key = {}
    for key, entry in (<dict>type_entries).items():
        if entry[0] in constructors:
            ctypes_by_key[key] = constructors[entry[0]](module, key, ctypes_by_key, *entry[1:])
        else:
            ctypes_by_key[key] = create_ctype(module, key, entry, ctypes_by_key)
    for key, member_entries in (<dict>members).items():
        for member in member_entries:
            ctypes_by_key[key].add_table_member(member, ctypes_by_key)
    for key, (name, members, count) in (<dict>setters).items():
        setattr((<CType>ctypes_by_key[key]).cls, name, arrays.create_parallel_array_setter(members, count))
    for key, types in (<dict>values).items():
        value_types = {value: ctypes_by_key[type_key] for value, type_key in types.items()}
        ctypes_by_key[f"values of {key}"] = attributes.AttributeTypes(ctypes_by_key[key], value_types)
    for key in classes:
        namespace[key] = (<CType>ctypes_by_key[key]).cls
    # The member index of a record class is valid only while the class is immutable.
    for descriptor in ctypes_by_key.values():
        if isinstance(descriptor, RecordType):
            (<RecordType>descriptor).index_members()
        if isinstance(descriptor, (RecordType, scalars.ScalarType)):
            make_type_immutable(<void*>(<CType>descriptor).cls)
    namespace.update(constants)
    return ctypes_by_key


cdef object create_ctype(str module, str key, tuple entry, dict ctypes_by_key):
    category, arguments = entry[0], entry[1:]
    if category in NAMED_TYPES:
        return NAMED_TYPES[category](module, key, *arguments)
    if category == "record_alias":
        return RecordType(module, key, base=ctypes_by_key[arguments[0]])
    if category == "scalar_alias":
        return scalars.ScalarType(module, key, base=ctypes_by_key[arguments[0]])
    if category == "imported":
        return getattr(__import__(f"cuda.bindings.{arguments[0]}", fromlist=arguments[1:]), arguments[1])._ctype
    if category == "callback":
        return callbacks.CallbackType(
            module, key, [ctypes_by_key[parameter] for parameter in arguments[0]], *arguments[1:]
        )
    if category == "pointee":
        return arrays.PointeeType(ctypes_by_key[arguments[0]])
    if category == "array":
        return arrays.ArrayType(ctypes_by_key[arguments[0]], arguments[1])
    if category == "list":
        element, count, reads_address, is_output = arguments
        count_arguments = (count[0], count[1], ctypes_by_key[count[2]]) if count else ()
        return arrays.ListType(ctypes_by_key[element], reads_address, is_output, *count_arguments)
    return ANONYMOUS_TYPES[category](*arguments)


def sizeof(objType):
    """sizeof(objType)\n--\n\nReturn the size in bytes of the C type that the class `objType` represents."""
    descriptor = getattr(objType, "_ctype", None) if isinstance(objType, type) else None
    if not isinstance(descriptor, CType):
        raise TypeError(f"sizeof() argument 'objType' must be a class of the bindings, not {objType!r}")
    return descriptor.size
