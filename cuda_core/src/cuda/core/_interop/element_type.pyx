# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The element types of arrays and kernel parameters."""

KIND_NAMES = (
    "int", "uint", "float", "opaque", "bfloat", "complex", "bool",
    "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
    "integer", "pointer", "struct",
)
cdef dict BUFFER_FORMAT_KINDS = {
    **dict.fromkeys([b"b", b"h", b"i", b"l", b"q", b"n"], INT),
    **dict.fromkeys([b"B", b"H", b"I", b"L", b"Q", b"N", b"c"], UINT),
    **dict.fromkeys([b"e", b"f", b"d"], FLOAT),
    **dict.fromkeys([b"Zf", b"Zd", b"F", b"D"], COMPLEX),
    b"?": BOOL,
    b"P": POINTER,
}


cdef ElementType to_element_type(object element) except *:
    return ElementType(<ElementKind><int>KIND_NAMES.index(element.kind), element.size, element.lanes)


cdef str format_element_type(ElementType element):
    """Return the dtype name that NumPy and torch use for `element`."""
    if element.kind == COMPLEX:
        return f"complex{8 * element.size * element.lanes}"
    name = KIND_NAMES[element.kind]
    if element.kind != BOOL and not is_float8(element.kind):
        name += str(8 * element.size)
    return name if element.lanes == 1 else f"{name}x{element.lanes}"


cdef ElementKind parse_buffer_format(bytes format) except NOT_SCALAR:
    """Return the kind of a buffer protocol format string. Big-endian formats are OPAQUE."""
    format = format.lstrip(b"@=<")
    return POINTER if format.startswith(b"&") else <ElementKind><int>BUFFER_FORMAT_KINDS.get(format, OPAQUE)
