# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The declarations of a library's headers as dataclasses. Later layers read this model, never the parser's AST."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

# Type name -> (size in bytes, is signed) on the supported LP64 platforms.
INTEGER_FORMATS = {
    "char": (1, True),
    "signed char": (1, True),
    "unsigned char": (1, False),
    "short": (2, True),
    "unsigned short": (2, False),
    "int": (4, True),
    "unsigned int": (4, False),
    "long": (8, True),
    "unsigned long": (8, False),
    "long long": (8, True),
    "unsigned long long": (8, False),
    "size_t": (8, False),
    "ssize_t": (8, True),
    "off_t": (8, True),
    "loff_t": (8, True),
    "bool": (1, False),
    **{f"{sign}int{bits}_t": (bits // 8, not sign) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
FLOAT_SIZES = {"float": 4, "double": 8}


@dataclass(frozen=True)
class Name:
    """A built-in type, a typedef, or the tag of a record or enum."""

    name: str
    const: bool = False


@dataclass(frozen=True)
class Pointer:
    target: "Type"
    const: bool = False


@dataclass(frozen=True)
class Array:
    element: "Type"
    length: int


@dataclass(frozen=True)
class Parameter:
    name: str
    type: "Type"


@dataclass(frozen=True)
class Prototype:
    result: "Type"
    parameters: tuple[Parameter, ...]


Type = Name | Pointer | Array | Prototype


@dataclass
class Declaration:
    name: str
    header: str


T = TypeVar("T", bound=Declaration)


@dataclass
class Typedef(Declaration):
    type: Type


@dataclass
class Enumeration(Declaration):
    tagged: bool
    members: dict[str, int]


@dataclass
class Member:
    name: str
    type: Type
    offset: int = 0


@dataclass
class Record(Declaration):
    """A struct or union. Anonymous members are flattened into `members`, which is None for an opaque type."""

    keyword: str
    spelling: str
    members: list[Member] | None = None
    size: int = 0
    alignment: int = 0
    version: int = 0  # The value that the library requires in the `version` member, or 0.


@dataclass
class Function(Declaration):
    """`name` is the identifier in C source and `symbol` is the exported name. An `inline` function is not exported."""

    symbol: str
    prototype: Prototype
    inline: bool = False


class Category(Enum):
    VOID = auto()
    INTEGER = auto()
    FLOAT = auto()
    ENUM = auto()
    SCALAR = auto()  # A typedef of an integer or a pointer, which has its own Python class.
    CALLBACK = auto()
    RECORD = auto()
    POINTER = auto()
    ARRAY = auto()


@dataclass
class Library:
    types: dict[str, Typedef | Enumeration | Record] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    constants: dict[str, int] = field(default_factory=dict)
    # Symbol -> the versions to pass to cuGetProcAddress for the (legacy, per-thread) default stream.
    abi_versions: dict[str, tuple[int, int]] = field(default_factory=dict)
    # Symbol -> the symbol of its per-thread default stream version, for a statically linked library.
    per_thread_symbols: dict[str, str] = field(default_factory=dict)

    def get_declarations(self, declaration_class: type[T]) -> Iterator[T]:
        return (declaration for declaration in self.types.values() if isinstance(declaration, declaration_class))

    def sort_dependencies(self, types: Iterable[Type]) -> list[str]:
        """Return the names of the declarations reachable from `types`, with by-value dependencies first."""
        sorted_names: list[str] = []
        visited_names = set()

        def visit_type(type: Type) -> None:
            match type:
                case Pointer(inner) | Array(inner):
                    visit_type(inner)
                case Prototype(result, parameters):
                    for signature_type in (result, *(parameter.type for parameter in parameters)):
                        visit_type(signature_type)
                case Name(name) if name in self.types and name not in visited_names:
                    visited_names.add(name)
                    if isinstance(declaration := self.types[name], Typedef):
                        visit_type(declaration.type)
                    elif isinstance(declaration, Record):
                        for member in declaration.members or ():
                            visit_type(member.type)
                    sorted_names.append(name)

        for type in types:
            visit_type(type)
        return sorted_names

    def resolve_typedefs(self, type: Type) -> Type:
        """Return the underlying type of `type`. Typedefs in pointer targets and array elements are not resolved."""
        while isinstance(type, Name) and isinstance(alias := self.types.get(type.name), Typedef):
            type = alias.type
        return type

    def get_definition(self, type: Type) -> Enumeration | Record | None:
        base_type = self.resolve_typedefs(type)
        declaration = self.types.get(base_type.name) if isinstance(base_type, Name) else None
        return None if isinstance(declaration, Typedef) else declaration

    def get_callback_prototype(self, type: Type) -> Prototype | None:
        base_type = self.resolve_typedefs(type)
        target = self.resolve_typedefs(base_type.target) if isinstance(base_type, Pointer) else None
        return target if isinstance(target, Prototype) else None

    def get_category(self, type: Type) -> Category:
        if self.get_callback_prototype(type):
            return Category.CALLBACK
        if definition := self.get_definition(type):
            return Category.ENUM if isinstance(definition, Enumeration) else Category.RECORD
        if not isinstance(type, Name):
            return Category.ARRAY if isinstance(type, Array) else Category.POINTER
        if type.name in self.types:
            return Category.SCALAR
        if type.name == "void":
            return Category.VOID
        return Category.FLOAT if type.name in FLOAT_SIZES else Category.INTEGER

    def get_integer_format(self, type: Type) -> tuple[int, bool]:
        """Return (size in bytes, is signed) for the integer, enum or pointer `type`."""
        base_type = self.resolve_typedefs(type)
        if isinstance(definition := self.get_definition(type), Enumeration):
            return 4, max(definition.members.values()) < 2**31
        return INTEGER_FORMATS[base_type.name] if isinstance(base_type, Name) else (8, False)


def parse_simple_type(text: str) -> Type:
    """Parse the type syntax of a spec: an optional `const`, a type name, and zero or more `*`."""
    if text.endswith("*"):
        return Pointer(parse_simple_type(text[:-1]))
    return Name(text.removeprefix("const "), text.startswith("const "))


def format_declaration(
    type: Type, name: str = "", type_names: dict[str, str] | None = None, *, suffix: str = ""
) -> str:
    """Return a declaration of `name` that is valid in both C and Cython.

    `type_names` maps type names to replacements. `suffix` is appended to each function type.
    """
    match type:
        case Name():
            return f"{'const ' * type.const}{(type_names or {}).get(type.name, type.name)} {name}".rstrip()
        case Pointer(target):
            inner = f"*{'const ' * (type.const and name.startswith('*'))}{name}"
            return format_declaration(
                target, f"({inner})" if isinstance(target, Prototype | Array) else inner, type_names, suffix=suffix
            )
        case Array(element, length):
            return format_declaration(element, f"{name}[{length}]", type_names, suffix=suffix)
        case Prototype(result, parameters):
            parameter_list = ", ".join(
                format_declaration(parameter.type, "", type_names, suffix=suffix) for parameter in parameters
            )
            return format_declaration(result, f"{name}({parameter_list}){suffix}", type_names)
