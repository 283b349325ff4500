# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A parser for the function names of the Itanium C++ ABI (https://itanium-cxx-abi.github.io/cxx-abi/abi.html#mangling).

A mangled name encodes the parameter types as they were declared. A type that depends on a template parameter in any way
other than by substitution, such as `typename A<T>::type`, is therefore reported as unknown, and so is everything after
a construct that the parser does not implement.
"""

import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from cuda.core._launch.cxx_types import CxxType, add_const, create_array_type, create_named_type, create_pointer_type

BUILTIN_TYPES = {
    **{"v": "void", "b": "bool", "c": "char", "a": "signed char", "h": "unsigned char", "w": "wchar_t"},
    **{"s": "short", "t": "unsigned short", "i": "int", "j": "unsigned int", "l": "long", "m": "unsigned long"},
    **{"x": "long long", "y": "unsigned long long", "n": "__int128", "o": "unsigned __int128"},
    **{"f": "float", "d": "double", "e": "long double", "g": "__float128", "z": "..."},
    **{"Du": "char8_t", "Ds": "char16_t", "Di": "char32_t", "DF16_": "_Float16", "Dn": "decltype(nullptr)"},
}
DECLARATORS = {"P": "*", "R": "&", "O": "&&"}
OPERAND_COUNTS = {
    **dict.fromkeys("ps ng ad de co nt sz az sZ sp".split(), 1),  # noqa: SIM905
    **dict.fromkeys("pl mi ml dv rm an or eo ls rs eq ne lt gt le ge aa oo".split(), 2),  # noqa: SIM905
    "qu": 3,
}
ANONYMOUS_NAMESPACE = "(anonymous namespace)"
# Substitutions can double the length of a spelled-out name at each level of nesting.
MAX_NAME_LENGTH = 4000
# The terminals of the grammar.
NUMBER = re.compile(r"[0-9]{1,9}")
INDEX = re.compile(r"([0-9A-Z]{0,6})_")
LITERAL_VALUE = re.compile(r"(n?)([0-9a-f]*)E")


class Node(NamedTuple):
    """A node of the syntax tree. `text` is its C++ spelling, which identifies the type in a "name" node.

    `kind` is "name", "pointer", "const", "array", "function", "value", "pack", "unknown", or "unmangled" for a
    reference to a variable or to a function with C linkage. `children` has the template arguments of a name, the
    parameters of a function, and otherwise the operands.
    """

    kind: str
    text: str
    children: tuple["Node", ...] = ()


class MangledFunction(NamedTuple):
    """`scopes` is the qualified name, without the function's own template arguments.

    `parameters` has only the leading parameters unless `is_complete`.
    """

    name: str
    scopes: tuple[str, ...]
    template_arguments: tuple[Node, ...]
    parameters: tuple[Node, ...]
    is_complete: bool

    def __str__(self) -> str:
        return f"{self.name}({', '.join([parameter.text for parameter in self.parameters])})"


class UnsupportedManglingError(Exception):
    pass


def parse_function_symbol(symbol: str) -> MangledFunction | None:
    """Parse `symbol`. Return None if it is not mangled, or if even its name cannot be parsed."""
    if not symbol.startswith("_Z"):
        return None
    parser, name, parameters = Parser(symbol), None, list[Node]()
    try:
        name, scopes = parser.parse_name(is_type=False)
        parser.parse_parameters(name, parameters)
        is_complete = parser.position == len(parser.text)
    except (UnsupportedManglingError, RecursionError):
        is_complete = False
    return name and MangledFunction(name.text, scopes, name.children, tuple(parameters), is_complete)


def to_cxx_type(node: Node, user_types: Mapping[str, CxxType]) -> CxxType:
    """Convert `node`. `user_types` has what is known about structs and enums, by qualified name."""
    if node.kind == "name":
        return user_types.get(node.text) or create_named_type(node.text)
    if node.kind == "const":
        return add_const(to_cxx_type(node.children[0], user_types))
    if node.kind == "pointer":
        declarator = node.text.removeprefix(node.children[0].text)
        return create_pointer_type(to_cxx_type(node.children[0], user_types), declarator)
    if node.kind == "array":
        element, bound = node.children
        return create_array_type(to_cxx_type(element, user_types), int(bound.text) if bound.text.isdecimal() else 0)
    return CxxType(node.text, "void" if node.kind == "function" else "opaque")


def join_nodes(nodes: tuple[Node, ...] | list[Node]) -> str:
    text = ", ".join([node.text for node in nodes])
    return text if len(text) <= MAX_NAME_LENGTH else f"{text[:200]}...{zlib.crc32(ascii(text).encode()):08x}"


class Parser:
    """A recursive descent parser. Each parse_* method consumes one production of the grammar."""

    def __init__(self, symbol: str) -> None:
        # Lengths count the bytes of UTF-8 identifiers.
        self.text, self.position = symbol.encode(errors="surrogateescape").decode("latin-1"), 2
        # Each candidate for substitution, and whether it contains a template parameter.
        self.substitutions: list[tuple[Node, bool]] = []
        self.template_arguments: tuple[Node, ...] = ()
        self.template_parameter_count = 0  # the number of references to template parameters so far
        self.pack_index: int | None = None  # the element that is being expanded
        self.pack_length = 0

    def peek(self, length: int = 1) -> str:
        return self.text[self.position : self.position + length]

    def accept(self, prefix: str) -> bool:
        is_present = self.text.startswith(prefix, self.position)
        self.position += len(prefix) * is_present
        return is_present

    def expect(self, terminal: re.Pattern[str]) -> re.Match[str]:
        if not (match := terminal.match(self.text, self.position)):
            raise UnsupportedManglingError
        self.position = match.end()
        return match

    def expect_end(self) -> None:
        if not self.accept("E"):
            raise UnsupportedManglingError

    def add_substitution(self, node: Node, initial_parameter_count: int) -> Node:
        self.substitutions.append((node, self.template_parameter_count > initial_parameter_count))
        return node

    def parse_parameters(self, name: Node, parameters: list[Node]) -> None:
        """Append the parameter types of the function `name` to `parameters`."""
        self.template_arguments = name.children
        if name.text.endswith(">") and self.peek() not in ("", "E"):
            self.parse_type()  # the return type
        if self.peek(2) in ("v", "vE"):
            self.position += 1
        while self.peek() not in ("", "E"):
            parameters += self.parse_expansion() if self.accept("Dp") else [self.parse_type()]

    def parse_identifier(self) -> str:
        length = int(self.expect(NUMBER)[0])
        if not 0 < length == len(identifier := self.peek(length)):
            raise UnsupportedManglingError
        self.position += length
        if identifier.startswith("_GLOBAL__N"):
            return ANONYMOUS_NAMESPACE
        return identifier.encode("latin-1").decode(errors="replace")

    def parse_name(self, is_type: bool) -> tuple[Node, tuple[str, ...]]:
        """Return the name and its components. Every prefix is a candidate for substitution, and so is a whole type."""
        initial_count, is_nested = self.template_parameter_count, self.accept("N")
        node, scopes, is_candidate = None, list[str](), False
        if self.accept("St"):
            scopes.append("std")
        elif self.peek() in ("S", "T"):
            is_candidate = self.peek() == "T"
            node = self.parse_template_parameter() if is_candidate else self.parse_substitution()
            scopes.append(node.text)
        while node is None or self.peek() == "I" or (is_nested and not self.accept("E")):
            if node and is_candidate:
                self.add_substitution(node, initial_count)
            if node and self.accept("I"):
                arguments = self.parse_template_arguments()
                node = Node(node.kind, f"{node.text}<{join_nodes(arguments)}>", arguments)
            else:
                # Only the compiler knows what a member of a dependent type is.
                is_unknown = self.template_parameter_count > initial_count
                self.accept("L")  # internal linkage
                prefix = [node.text] if node else scopes[:]
                scopes.append(self.parse_identifier())
                node = Node("unknown" if is_unknown else "name", "::".join([*prefix, scopes[-1]]))
            is_candidate = True
        if is_type and is_candidate:
            self.add_substitution(node, initial_count)
        return node, tuple(scopes)

    def parse_index(self, base: int, limit: int) -> int:
        self.position += 1
        digits = self.expect(INDEX)[1]
        if (base == 10 and digits and not digits.isdecimal()) or (index := int(digits or "-1", base) + 1) >= limit:
            raise UnsupportedManglingError
        return index

    def parse_substitution(self) -> Node:
        node, is_dependent = self.substitutions[self.parse_index(36, len(self.substitutions))]
        self.template_parameter_count += is_dependent
        return node

    def parse_template_parameter(self) -> Node:
        node = self.template_arguments[self.parse_index(10, len(self.template_arguments))]
        self.template_parameter_count += 1
        if node.kind != "pack" or self.pack_index is None:
            return node
        self.pack_length = len(node.children)
        return node.children[self.pack_index] if self.pack_index < self.pack_length else Node("unknown", "")

    def parse_expansion(self) -> list[Node]:
        """Parse the pattern of a pack expansion once for each element of the pack."""
        if self.pack_index is not None:
            raise UnsupportedManglingError
        start, substitution_count, nodes = self.position, len(self.substitutions), list[Node]()
        self.pack_length = -1
        while not nodes or len(nodes) < self.pack_length:
            self.position, self.pack_index = start, len(nodes)
            del self.substitutions[substitution_count:]
            nodes.append(self.parse_type())
        if self.pack_length < 0:
            raise UnsupportedManglingError
        self.pack_index = None
        # A later reference to the pattern or to the expansion would stand for the whole pack.
        self.substitutions[substitution_count:] = [
            (Node("unknown", node.text) if is_dependent else node, is_dependent)
            for node, is_dependent in [*self.substitutions[substitution_count:], (nodes[0], True)]
        ]
        return nodes[: self.pack_length]

    def parse_template_arguments(self) -> tuple[Node, ...]:
        arguments = []
        while not self.accept("E"):
            if self.accept("J") or self.accept("I"):
                elements = self.parse_template_arguments()
                arguments.append(Node("pack", join_nodes(elements), elements))
            elif self.accept("X"):
                arguments.append(self.parse_expression())
                self.expect_end()
            elif self.accept("Dp"):
                arguments += self.parse_expansion()
            else:
                arguments.append(self.parse_expression() if self.peek() == "L" else self.parse_type())
        return tuple(arguments)

    def parse_type(self) -> Node:
        for code in (self.peek(), self.peek(2), self.peek(5)):
            if code in BUILTIN_TYPES:
                self.position += len(code)
                return Node("name", BUILTIN_TYPES[code])
        initial_count, code = self.template_parameter_count, self.peek()
        if code in DECLARATORS:
            self.position += 1
            target = self.parse_type()
            node = Node("pointer", target.text + DECLARATORS[code], (target,))
        elif code in ("r", "V", "K"):
            is_const = [self.accept(qualifier) for qualifier in "rVK"][-1]
            target = self.parse_type()
            node = Node("const", f"{target.text} const", (target,)) if is_const else target
        elif self.accept("A"):
            is_dependent = self.peek() != "_" and not self.peek().isdecimal()
            bound = self.parse_expression() if is_dependent else Node("value", self.expect(INDEX)[1])
            if is_dependent and not self.accept("_"):
                raise UnsupportedManglingError
            target = self.parse_type()
            node = Node("array", f"{target.text}[{bound.text}]", (target, bound))
        elif self.accept("F"):
            self.accept("Y")  # C linkage
            result, *parameters = self.parse_template_arguments() or [Node("unknown", "")]
            parameters = [parameter for parameter in parameters if parameter.text != "void"]
            node = Node("function", f"{result.text}({join_nodes(parameters)})", tuple(parameters))
        else:
            return self.parse_name(is_type=True)[0]
        return self.add_substitution(node, initial_count)

    def parse_expression(self) -> Node:
        """Parse an expression. Only literals and template parameters are evaluated."""
        if self.peek() == "T":
            return self.parse_template_parameter()
        if self.accept("L_Z"):
            template_arguments = self.template_arguments
            name = self.parse_name(is_type=False)[0]
            # A variable and a function with C linkage have no parameter list.
            is_overloadable = self.peek() != "E"
            self.parse_parameters(name, [])
            self.expect_end()
            self.template_arguments = template_arguments
            return Node("value" if is_overloadable else "unmangled", name.text)
        if self.accept("L"):
            type_name, (sign, digits) = self.parse_type().text, self.expect(LITERAL_VALUE).groups()
            text = f"{'-' * len(sign)}{digits}"
            if type_name == "bool":
                return Node("value", "false" if digits == "0" else "true")
            return Node("value", text if type_name in BUILTIN_TYPES.values() else f"({type_name}){text}")
        operator = self.peek(2)
        self.position += 2
        if operator == "sr":
            return self.parse_unresolved_name()
        if operator in ("st", "at"):
            operands = [self.parse_type()]
        elif operator in OPERAND_COUNTS:
            operands = [self.parse_expression() for _ in range(OPERAND_COUNTS[operator])]
        else:
            raise UnsupportedManglingError
        return operands[0] if operator == "ad" else Node("unknown", f"({operator} {join_nodes(operands)})")

    def parse_unresolved_name(self) -> Node:
        """Parse a member of a dependent scope, such as `A<T>::value`. Its qualifiers cannot be substituted."""
        has_qualifiers = self.accept("N") or self.peek().isdecimal()
        components = [] if self.peek().isdecimal() else [self.parse_type().text]
        while has_qualifiers and not self.accept("E"):
            components.append(self.parse_simple_id())
        return Node("unknown", "::".join([*components, self.parse_simple_id()]))

    def parse_simple_id(self) -> str:
        identifier = self.parse_identifier()
        return f"{identifier}<{join_nodes(self.parse_template_arguments())}>" if self.accept("I") else identifier
