# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Resolved C++ types: the representation that every source of signatures produces."""

from typing import NamedTuple


class Element(NamedTuple):
    """An element type: `lanes` numbers of `size` bytes each.

    `kind` is one of KIND_NAMES in _interop/element_type.pyx. "integer" has unknown signedness, "struct" is any class or
    union, and "opaque" is an unknown type. The pointee of a struct pointer is "opaque", with `size` equal to the
    struct's alignment.
    """

    kind: str
    size: int
    lanes: int = 1


class Field(NamedTuple):
    """A data member. `name` is empty for a base class and for an anonymous struct or union."""

    name: str
    offset: int
    type: "CxxType"


class CxxType(NamedTuple):
    """A C++ type, without typedefs. A size or an alignment of 0 is unknown.

    Besides the kinds of Element, `kind` is "array", "void", or "user" for a type that is either a struct or an enum.
    `target` is the pointee of a pointer or a reference, or the element of an array. `fields` is None unless the type is
    a struct whose members are known. It omits bit fields and the members of unions.
    """

    name: str
    kind: str
    size: int = 0
    lanes: int = 1
    is_const: bool = False
    alignment: int = 0
    is_aggregate: bool = False
    target: "CxxType | None" = None
    fields: tuple[Field, ...] | None = None

    @property
    def element(self) -> Element:
        return Element(self.kind, self.size // self.lanes, self.lanes)


_SCALARS = {
    "void": ("void", 0),
    "bool": ("bool", 1),
    "char": ("integer", 1),
    "signed char": ("int", 1),
    "unsigned char": ("uint", 1),
    **{name: ("integer", size) for name, size in {"char8_t": 1, "char16_t": 2, "char32_t": 4, "wchar_t": 4}.items()},
    **{
        f"{sign}{name}": ("uint" if sign else "int", size)
        for name, size in {"short": 2, "int": 4, "long": 8, "long long": 8, "__int128": 16}.items()
        for sign in ("", "unsigned ")
    },
    "float": ("float", 4),
    "double": ("float", 8),
    "_Float16": ("float", 2),
    "__half": ("float", 2),
    "__nv_bfloat16": ("bfloat", 2),
    "__nv_fp8_e4m3": ("float8_e4m3fn", 1),
    "__nv_fp8_e5m2": ("float8_e5m2", 1),
    "__nv_fp8_e8m0": ("float8_e8m0fnu", 1),
}
_VECTOR_LANE_TYPES = {
    "char": "signed char",
    "longlong": "long long",
    "ulonglong": "unsigned long long",
    **{name: name for name in ("short", "int", "long", "float", "double")},
    **{f"u{name}": f"unsigned {name}" for name in ("char", "short", "int", "long")},
}
# By name: the lane type and the lane count.
_VECTORS = {
    **{f"{name}{lanes}": (lane, lanes) for name, lane in _VECTOR_LANE_TYPES.items() for lanes in (1, 2, 3, 4)},
    **{
        f"{name}4_{alignment}a": (lane, 4)
        for name, lane in _VECTOR_LANE_TYPES.items()
        for alignment in (16, 32)
        if _SCALARS[lane][1] == 8
    },
    **{
        f"__nv_fp8x{lanes}_{name}": (f"__nv_fp8_{name}", lanes) for name in ("e4m3", "e5m2", "e8m0") for lanes in (2, 4)
    },
    "__half2": ("__half", 2),
    "__nv_bfloat162": ("__nv_bfloat16", 2),
    "dim3": ("unsigned int", 3),
}
# The types that C++ and the CUDA headers define in the global namespace.
STANDARD_TYPES = {
    **{name: CxxType(name, kind, size) for name, (kind, size) in _SCALARS.items()},
    **{
        name: CxxType(name, _SCALARS[lane][0], _SCALARS[lane][1] * lanes, lanes)
        for name, (lane, lanes) in _VECTORS.items()
    },
}
STANDARD_TYPES["decltype(nullptr)"] = CxxType("decltype(nullptr)", "pointer", 8, target=STANDARD_TYPES["void"])
COMPLEX_SIZES = {"complex<float>": 8, "complex<double>": 16}
COMPLEX_NAMESPACES = ("cuda", "std", "thrust")


def create_named_type(name: str) -> CxxType:
    """Return the type with the fully qualified `name`. Its kind is "user" unless it is a standard type."""
    if name in STANDARD_TYPES:
        return STANDARD_TYPES[name]
    scopes = name.split("::")
    if scopes[0] in COMPLEX_NAMESPACES and scopes[-1] in COMPLEX_SIZES:
        return CxxType(name, "complex", COMPLEX_SIZES[scopes[-1]], 2)
    return CxxType(name, "user")


def create_pointer_type(target: CxxType, declarator: str = "*") -> CxxType:
    """Return a pointer to `target`, or a reference if `declarator` is "&". A kernel receives both as an address."""
    name = f"{target.name}{declarator}"
    if target.kind == "array":
        bounds = target.name.removeprefix(element_name := strip_arrays(target).name)
        name = f"{element_name} ({declarator}){bounds}"
    return CxxType(name, "pointer", 8, target=target)


def create_array_type(element: CxxType, count: int) -> CxxType:
    bounds = element.name.removeprefix(element_name := strip_arrays(element).name)
    return CxxType(f"{element_name}[{count or ''}]{bounds}", "array", element.size * count, target=element)


def add_const(cxx_type: CxxType) -> CxxType:
    if cxx_type.kind == "array" and cxx_type.target:
        return cxx_type._replace(name=f"const {cxx_type.name}", target=add_const(cxx_type.target))
    if cxx_type.is_const:
        return cxx_type
    name = f"{cxx_type.name} const" if cxx_type.kind == "pointer" else f"const {cxx_type.name}"
    return cxx_type._replace(name=name, is_const=True)


def strip_arrays(cxx_type: CxxType) -> CxxType:
    while cxx_type.kind == "array" and cxx_type.target:
        cxx_type = cxx_type.target
    return cxx_type


def get_value_type(parameter_type: CxxType) -> CxxType:
    """Return the type of the values that an argument supplies: the pointee of a pointer, otherwise the type itself."""
    return strip_arrays(parameter_type.target or parameter_type)
