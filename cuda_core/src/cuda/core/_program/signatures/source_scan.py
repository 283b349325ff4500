# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A lexical scan for kernel definitions, which proposes the names to ask the compiler about.

The scan does not preprocess, so it can miss a kernel or report one that does not exist. Either costs a second compiler
pass and cannot change a type. The only facts that are taken from it are parameter names, as the source spells them.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cuda.core._launch.cxx_types import STANDARD_TYPES

COMMENT_OR_LITERAL = re.compile(
    r"//.*|/\*(?s:.*?)(?:\*/|\Z)|\"(?!C\")(?:\\.|[^\"\\\n])*+\"?|(\"C\")|'(?:\\.|[^'\\\n])'"
)
STATEMENT = re.compile(r"([^{};#]*+)(#(?:\\\r?\n|.)*+|[{};]|\Z)")
NAMESPACE = re.compile(r"\bnamespace\b([\w\s:]{0,500}+)\Z")
FUNCTION = re.compile(r"(?:\bvoid\b|\))\s*+(?!__)([A-Za-z_]\w*+)\s*+\(")
EXPLICIT_INSTANTIATION = re.compile(r"\btemplate\s++(?!<)")
STRUCT_NAME = re.compile(r"\b(?:struct|class)\s++(?:\w++\(\w++\)\s*+)?(\w++)\s*+[{:]|\}\s*+(\w++)\s*+;")
CONDITIONAL = re.compile(r"#\s*+(if|endif)")
INCLUDE = re.compile(r'^[ \t]*+#[ \t]*+include[ \t]*+(?:["<]([^">\n\0]++)|\w)', re.M)
TOKEN = re.compile(r"\w++|::|\.\.\.|\S")
QUALIFIERS = {"const", "volatile", "struct", "class", "enum", "union", "typename", "__restrict__", "__grid_constant__"}
BUILTIN_WORDS = {*QUALIFIERS, "__restrict", "size_t", *" ".join(STANDARD_TYPES).split()}
INDIRECTIONS = frozenset("*&[")
MAX_HEADER_COUNT = 2000


class KernelDefinition(NamedTuple):
    """`scopes` ends with the kernel's name, and has an empty string for an unnamed namespace.

    `parameter_names` is None if the compiler may have seen other text. `has_user_types` is False if the parameter list
    has only built-in types. `value_type_words` has the tokens of the types that are passed by value.
    """

    scopes: tuple[str, ...]
    is_template: bool
    is_static: bool
    has_user_types: bool
    value_type_words: frozenset[str]
    parameter_names: tuple[str, ...] | None


class SourceScan(NamedTuple):
    """`is_complete` is False if there may be other kernels, such as those that a macro defines."""

    definitions: list[KernelDefinition]
    has_c_linkage: bool
    is_complete: bool
    struct_names: set[str]


def scan_program(text: str, path: str, include_directories: Sequence[str]) -> SourceScan:
    """Scan `text`, the contents of `path`, and the headers that it includes from `include_directories`."""
    definitions, has_c_linkage, is_complete, struct_names = scan_text(text)
    for header in read_headers(text, Path(path), include_directories):
        scan = SourceScan([], False, False, set()) if header is None else scan_text(header)
        # The compiler may read another file, or another version of this one.
        definitions += [definition._replace(parameter_names=None) for definition in scan.definitions]
        has_c_linkage, is_complete = has_c_linkage or scan.has_c_linkage, is_complete and scan.is_complete
        struct_names |= scan.struct_names
    counts = Counter([definition.scopes for definition in definitions])
    unique_definitions = [definition for definition in definitions if counts[definition.scopes] == 1]
    is_complete &= len(unique_definitions) == len(definitions)
    return SourceScan(unique_definitions, has_c_linkage, is_complete, struct_names)


def read_headers(text: str, path: Path, include_directories: Sequence[str]) -> Iterator[str | None]:
    """Yield the text of each header that `text` may include, or None if a header cannot be identified or read."""
    pending, visited_paths = [(text, path)], set[str]()
    while pending:
        text, path = pending.pop()
        for name in dict.fromkeys(INCLUDE.findall(text) if "include" in text else ()):
            if not name or len(visited_paths) > MAX_HEADER_COUNT:
                yield None
                continue
            candidates = (os.path.join(directory, name) for directory in (str(path.parent), *include_directories))  # noqa: PTH118
            header_path = next(filter(os.path.isfile, candidates), None)
            if header_path and (header_path := os.path.normpath(header_path)) not in visited_paths:
                visited_paths.add(header_path)
                try:
                    pending.append((os.fsdecode(Path(header_path).read_bytes()), Path(header_path)))
                except OSError:
                    yield None
                else:
                    yield pending[-1][0]


def scan_text(text: str) -> SourceScan:
    struct_names = {name or typedef_name for name, typedef_name in STRUCT_NAME.findall(text)}
    if "__global__" not in text:
        return SourceScan([], '"C"' in text, True, struct_names)
    code, definitions = COMMENT_OR_LITERAL.sub(r" \1", text), []
    # For each open brace, the namespaces that enclose its contents.
    scope_stack: list[tuple[str, ...]] = [()]
    conditional_depth, unlisted_count = 0, code.count("__global__")
    for statement, terminator in STATEMENT.findall(code):
        if terminator == "{":
            scopes = scope_stack[-1]
            if "namespace" in statement and (namespace := NAMESPACE.search(statement)):
                scopes += tuple([(name.split() or [""])[-1] for name in namespace[1].split("::")])
            elif "__global__" in statement and (definition := parse_definition(statement, scopes)):
                definitions.append(definition._replace(parameter_names=None) if conditional_depth else definition)
                unlisted_count -= 1
            scope_stack.append(scopes[-64:])
        elif terminator == "}" and len(scope_stack) > 1:
            scope_stack.pop()
        elif terminator == ";":
            # A declaration adds no kernel, but an explicit instantiation does.
            unlisted_count -= "__global__" in statement and not EXPLICIT_INSTANTIATION.search(statement)
        elif conditional := CONDITIONAL.match(terminator):
            conditional_depth += 1 if conditional[1] == "if" else -1
    return SourceScan(definitions, '"C"' in code, unlisted_count == 0, struct_names)


def parse_definition(statement: str, scopes: tuple[str, ...]) -> KernelDefinition | None:
    if not (function := FUNCTION.search(statement, statement.index("__global__"))):
        return None
    specifiers, parameters = (
        TOKEN.findall(statement, 0, function.start(1)),
        split_parameters(statement[function.end() :]),
    )
    names = tuple(map(find_parameter_name, parameters))
    has_user_types = any(
        token.isidentifier() and token != name and token not in BUILTIN_WORDS
        for name, tokens in zip(names, parameters, strict=True)
        for token in tokens
    )
    is_variadic = "..." in statement[function.end() :]
    return KernelDefinition(
        (*scopes, function[1]),
        "template" in specifiers,
        "static" in specifiers,
        has_user_types,
        frozenset(
            [token for tokens in parameters if INDIRECTIONS.isdisjoint(tokens) for token in tokens[:-1] or tokens]
        ),
        None if is_variadic else names,
    )


def split_parameters(text: str) -> list[list[str]]:
    """Return the tokens of each parameter, without its default argument. `text` follows the opening parenthesis."""
    parameters: list[list[str]] = [[]]
    parenthesis_depth, angle_depth = 0, 0
    for token in TOKEN.findall(text):
        parenthesis_depth += (token == "(") - (token == ")")
        if parenthesis_depth < 0:
            break
        if parenthesis_depth == 0:
            angle_depth += (token == "<") - (token == ">")
        if token == "," and parenthesis_depth == angle_depth == 0:
            parameters.append([])
        else:
            parameters[-1].append(token)
    return [tokens[: tokens.index("=")] if "=" in tokens else tokens for tokens in parameters]


def find_parameter_name(tokens: list[str]) -> str:
    """Return the identifier that follows the type, or an empty string."""
    *type_tokens, name = (tokens[: tokens.index("[")] if "[" in tokens else tokens) or [""]
    has_type = not QUALIFIERS.issuperset(type_tokens) and type_tokens[-1] != "::"
    return name if has_type and name.isidentifier() and name not in BUILTIN_WORDS else ""
