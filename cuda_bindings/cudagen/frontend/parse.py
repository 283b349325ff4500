# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Parses headers into the model. pycparser provides the declarations; the C compiler evaluates every constant."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

from ..model import (
    INTEGER_FORMATS,
    Array,
    Enumeration,
    Function,
    Library,
    Member,
    Name,
    Parameter,
    Pointer,
    Prototype,
    Record,
    Type,
    Typedef,
)
from ..spec import Spec, matches_any
from .compiler import FOREIGN_TYPES_HEADER, HeaderCompiler

# pycparser does not support these GNU extensions.
DISABLE_EXTENSION_FLAGS = ["-D__attribute__(x)=", "-D__extension__=", "-D__restrict=", "-D__inline__=inline"]
LINE_MARKER_PATTERN = re.compile(r'^# \d+ "(.*)".*\n', re.M)
MACRO_PATTERN = re.compile(r"^#(?:define|undef) (\w+)(?: +(.*))?$", re.M)


def parse_headers(compiler: HeaderCompiler, spec: Spec) -> Library:
    source, macros = _preprocess_headers(compiler, spec)
    syntax_tree = CParser().parse(source)
    # The first pass collects the constant expressions. The second pass builds the model with their values.
    first_pass = _ModelBuilder(spec, {})
    first_pass.build_library(syntax_tree, macros)
    expressions = [*first_pass.expression_values]
    expression_values = dict(zip(expressions, compiler.evaluate_constants(expressions), strict=True))
    library = _ModelBuilder(spec, expression_values).build_library(syntax_tree, macros)
    if spec.per_thread_define:
        library.per_thread_symbols = _find_per_thread_symbols(library, compiler, spec.per_thread_define)
    if spec.version_headers:
        paths = [directory / name for directory in compiler.include_directories for name in spec.version_headers]
        header_text = "".join(path.read_text("utf-8") for path in paths if path.exists())
        library.abi_versions = _find_abi_versions(library, header_text)
    return library


def _preprocess_headers(compiler: HeaderCompiler, spec: Spec) -> tuple[str, dict[str, str]]:
    """Return the preprocessed source and the macros of the toolkit's headers.

    The contents of system headers are replaced by placeholder typedefs of the standard integer types.
    """
    segments = LINE_MARKER_PATTERN.split(compiler.compile("", "-E", "-dD", "-w", *DISABLE_EXTENSION_FLAGS))[1:]
    toolkit_directories = [compiler.temporary_directory, *compiler.include_directories]
    source = ['# 1 "<system>"', *(f"typedef int {name};" for name in INTEGER_FORMATS if name.endswith("_t"))]
    macros: dict[str, str] = {}
    for path, text in zip(segments[::2], segments[1::2], strict=True):
        if path == "<stdin>" or any(Path(path).is_relative_to(directory) for directory in toolkit_directories):
            if Path(path).name not in spec.dependency_headers and path != "<stdin>":
                macros.update(MACRO_PATTERN.findall(text))
            source += [f'# 1 "{Path(path).name}"', re.sub(r"(?m)^#.*", "", text)]
    return "\n".join(source), macros


class _ModelBuilder:
    def __init__(self, spec: Spec, expression_values: dict[str, int]) -> None:
        self.spec = spec
        self.expression_values = expression_values
        self.library = Library()
        self.anonymous_counts: Counter[str] = Counter()
        self.current_header = ""

    def get_value(self, expression: str) -> int:
        """Return the value of the C `expression`. The first pass records `expression` and returns 0."""
        return self.expression_values.setdefault(expression, 0)

    def build_library(self, syntax_tree: c_ast.FileAST, macros: dict[str, str]) -> Library:
        functions = {}
        for node in syntax_tree.ext:
            self.current_header = node.coord.file
            is_inline = isinstance(node, c_ast.FuncDef) and matches_any(node.decl.name, self.spec.inline_functions)
            node = node.decl if is_inline else node
            if isinstance(node, c_ast.Typedef) and self.current_header != "<system>":
                type = self.convert_type(node.type, typedef_name=node.name)
                if type != Name(node.name):
                    self.library.types[node.name] = Typedef(node.name, self.current_header, type)
                elif self.spec.is_snake_case:
                    self.remove_tag_keyword(node.name)
            elif isinstance(node, c_ast.Decl) and (is_inline or "static" not in node.storage):
                type = self.convert_type(node.type)
                if isinstance(type, Prototype) and self.current_header not in self.spec.dependency_headers:
                    # nvJitLink declares `__name_13_0` and also exports `name`. The last declaration takes precedence.
                    name = re.sub(r"^__(\w+)_\d+_\d+$", r"\1", node.name)
                    functions[name] = Function(name, self.current_header, name, type, is_inline)
        self.library.functions = [function for name, function in functions.items() if not self.is_omitted(name)]
        self.remove_unused_dependency_types()
        self.rename_functions(macros)
        self.add_macro_aliases(macros)
        self.add_macro_constants(macros)
        self.add_macro_versions()
        return self.library

    def convert_type(self, node: c_ast.Node, *, typedef_name: str = "", lvalue: str = "") -> Type:
        """Convert `node` to a model type.

        An untagged type is named `typedef_name`. For a record member, `lvalue` is a C expression that has the type.
        """
        match node:
            case c_ast.TypeDecl():
                base_type = self.convert_type(node.type, typedef_name=typedef_name, lvalue=lvalue)
                assert isinstance(base_type, Name)
                return Name(base_type.name, "const" in node.quals)
            case c_ast.IdentifierType():
                specifiers = [name for name in node.names if name != "int" or not {"long", "short"} & set(node.names)]
                specifiers = specifiers[1:] if specifiers[0] == "signed" and specifiers[-1] != "char" else specifiers
                return Name(" ".join(specifiers + ["int"] * (specifiers == ["unsigned"])).replace("_Bool", "bool"))
            case c_ast.PtrDecl():
                return Pointer(self.convert_type(node.type, lvalue=f"*{lvalue}"), "const" in node.quals)
            case c_ast.ArrayDecl():
                element = self.convert_type(node.type, lvalue=f"{lvalue}[0]")
                return Array(element, self.get_value(CGenerator().visit(node.dim))) if node.dim else Pointer(element)
            case c_ast.FuncDecl():
                parameters = [Parameter(child.name or "", self.convert_type(child.type)) for child in node.args or ()]
                parameters = [parameter for parameter in parameters if parameter.type != Name("void")]
                return Prototype(self.convert_type(node.type), tuple(parameters))
            case c_ast.Enum():
                name = node.name or typedef_name
                if node.values:
                    members = {member.name: self.get_value(member.name) for member in node.values}
                    self.library.types[name] = Enumeration(name, self.current_header, bool(node.name), members)
                return Name(name)
            case c_ast.Struct() | c_ast.Union():
                return Name(self.convert_record(node, typedef_name, lvalue).name)
        raise SystemExit(f"{node.coord}: the generator does not support the AST node {type(node).__name__}.")

    def convert_record(self, node: c_ast.Struct | c_ast.Union, typedef_name: str, lvalue: str) -> Record:
        keyword = type(node).__name__.lower()
        spelling = f"{keyword} {node.name}" if node.name else typedef_name or f"__typeof__({lvalue})"
        members = None if node.decls is None else self.convert_members(node, spelling)
        name = node.name or typedef_name or self.allocate_anonymous_name(keyword)
        record = self.library.types.setdefault(name, Record(name, self.current_header, keyword, spelling))
        assert isinstance(record, Record)
        if members is not None:
            record.members = members
            record.size = self.get_value(f"sizeof({spelling})")
            record.alignment = self.get_value(f"_Alignof({spelling})")
        return record

    def convert_members(self, node: c_ast.Struct | c_ast.Union, record_spelling: str) -> list[Member]:
        members = []
        for member in node.decls:
            if member.name is None:
                members += self.convert_members(member.type, record_spelling)
                self.allocate_anonymous_name(type(member.type).__name__.lower())
            else:
                member_type = self.convert_type(member.type, lvalue=f"(({record_spelling}*)0)->{member.name}")
                offset = self.get_value(f"offsetof({record_spelling}, {member.name})")
                members.append(Member(member.name, member_type, offset))
        return members

    def allocate_anonymous_name(self, keyword: str) -> str:
        self.anonymous_counts[keyword] += 1
        return f"anon_{keyword}{self.anonymous_counts[keyword] - 1}"

    def remove_tag_keyword(self, name: str) -> None:
        """Spell `typedef struct T T` as `T`, not `struct T`, as the capsule signatures of snake-case modules do."""
        if isinstance(declaration := self.library.types[name], Enumeration):
            declaration.tagged = False
        elif isinstance(declaration, Record):
            declaration.spelling = name

    def is_omitted(self, function_name: str) -> bool:
        return any(fnmatchcase(function_name, pattern) for pattern in self.spec.omitted_functions)

    def remove_unused_dependency_types(self) -> None:
        library = self.library
        root_types: list[Type] = [
            Name(name)
            for name, declaration in library.types.items()
            if declaration.header not in self.spec.dependency_headers
        ]
        root_types += [function.prototype for function in library.functions]
        used_names = set(library.sort_dependencies(root_types))
        library.types = {name: declaration for name, declaration in library.types.items() if name in used_names}

    def add_macro_aliases(self, macros: dict[str, str]) -> None:
        """Add a typedef for each macro that expands to a type. A macro `NAME` can define the version of `NAME_t`."""
        types = self.library.types
        for name, body in macros.items():
            if body in types and name not in types and self.library.get_definition(Name(body)):
                types[name] = Typedef(name, FOREIGN_TYPES_HEADER, Name(body))
            elif isinstance(record := self.library.get_definition(Name(f"{name}_t")), Record) and "VERSION" in body:
                has_version = record.members and record.members[0].name == "version"
                record.version = self.get_value(name) if has_version else 0

    def add_macro_versions(self) -> None:
        """Set the version of each struct `nameOfStruct_t` for which a constant `NAME_OF_STRUCT_VERSION` exists."""
        constants = {name.replace("_", ""): value for name, value in self.library.constants.items()}
        for name in self.library.types:
            record, constant = self.library.get_definition(Name(name)), f"{name.removesuffix('_t').upper()}VERSION"
            if isinstance(record, Record) and record.members and record.members[0].name == "version":
                record.version = constants.get(constant, record.version)

    def rename_functions(self, macros: dict[str, str]) -> None:
        """Apply macros such as `#define cuMemAlloc cuMemAlloc_v2`, so that `Function.name` is the name in C source."""
        functions_by_symbol = {function.symbol: function for function in self.library.functions}
        for name, body in macros.items():
            function = functions_by_symbol.get(body.rstrip(") ").rpartition("(")[2])
            if function and name in functions_by_symbol:
                functions_by_symbol[name].symbol = function.symbol
            elif function and not self.spec.is_snake_case:
                if re.fullmatch(rf"{name}_v\d+", function.symbol):
                    function.name = name
                else:
                    self.library.functions.append(replace(function, name=name))

    def add_macro_constants(self, macros: dict[str, str]) -> None:
        """Add the macros that consist only of integer literals, enumerators, earlier constants, casts and operators."""
        constant_names = {member for enum in self.library.get_declarations(Enumeration) for member in enum.members}
        type_names = {*self.library.types, *INTEGER_FORMATS, "void", "unsigned"}
        for name, body in macros.items():
            tokens = [token for token in re.findall(r"[\w.\"']+", body) if token not in type_names]
            is_integral = all(
                token in constant_names or re.fullmatch(r"(?i)(0x[\da-f]+|\d+)[ul]*", token) for token in tokens
            )
            if tokens and is_integral and body.count(":") == body.count("?") and not name.startswith("_"):
                constant_names.add(name)
                self.library.constants[name] = self.get_value(name)


def _find_per_thread_symbols(library: Library, compiler: HeaderCompiler, macro_name: str) -> dict[str, str]:
    """Return the macro expansion of each function's symbol when `macro_name` is defined."""
    symbols = [function.symbol for function in library.functions]
    expansions = compiler.compile(" ".join(symbols), "-E", "-P", "-w", f"-D{macro_name}").split()[-len(symbols) :]
    return dict(zip(symbols, expansions, strict=True))


def _find_abi_versions(library: Library, header_text: str) -> dict[str, tuple[int, int]]:
    """Return `Library.abi_versions`. The Nth `PFN_name_vVERSION` in `header_text` describes symbol `name_vN`."""
    legacy_versions: dict[str, set[int]] = defaultdict(set)
    per_thread_versions: dict[str, set[int]] = defaultdict(set)
    for name, version, suffix in re.findall(r"PFN_(\w+?)_v(\d{4,})(_pt\w+)?\b", header_text):
        (per_thread_versions if suffix else legacy_versions)[name].add(int(version))
    abi_versions = {}
    for function in library.functions:
        name, _, revision = function.symbol.partition("_v")
        versions = sorted(legacy_versions[name])[int(revision or 1) - 1 :]
        if not versions:
            raise SystemExit(f"{function.symbol} has no ABI version in the headers.")
        legacy_version, next_version = [*versions, 2**31][:2]
        candidates = [version for version in per_thread_versions[name] if legacy_version <= version < next_version]
        abi_versions[function.symbol] = legacy_version, min(candidates, default=legacy_version)
    return abi_versions
