# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Determines the C++ parameter types of a program's kernels with as little extra compilation as possible.

1. The main compilation includes type probes for the kernels that a scan of the source finds. Together with the mangled
   symbols, they usually resolve everything.
2. A syntax-only pass probes the symbols that the scan missed.
3. A pass with debugging information describes what no probe can: the fields of a struct that is passed by value, and a
   kernel that no expression names.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from cuda.core._launch.cxx_types import CxxType, get_value_type
from cuda.core._launch.mangling import ANONYMOUS_NAMESPACE, MangledFunction, Node, parse_function_symbol, to_cxx_type
from cuda.core._launch.type_info import ParameterTypeInfo, parse_ptx_parameter_types, parse_ptx_type_infos
from cuda.core._program.signatures.source_scan import BUILTIN_WORDS, KernelDefinition, SourceScan
from cuda.core._program.signatures.type_probes import (
    KERNEL_PROBE,
    TYPE_PROBE,
    Probes,
    build_probes,
    parse_probe_result,
)

# Checks the syntax of the program with probes. Returns their lowered names by expression, or none if that fails.
ProbeCompiler = Callable[[Probes], Mapping[str, bytes]]
# Compiles the program with debugging information. Returns the PTX, or empty bytes if that fails.
DebugCompiler = Callable[[], bytes]
DeclaredTypes = dict[str, tuple[CxxType, ...] | None]
# Structs whose fields no argument is checked against.
OPAQUE_STRUCT_NAMES = ("CUtensorMap_st",)
# The name of a type that a probe can refer to. That excludes local, unnamed and abbreviated types.
SPELLABLE_TYPE_NAME = re.compile(r"[\w:<>,*& -]+")


class SignatureResolver:
    """The state of one compilation. `probes` are to be compiled with the program.

    `expects_debug_pass` predicts that resolve() will need the debugging information.
    """

    def __init__(self, scan: SourceScan, name_expressions: Sequence[str]) -> None:
        self.scan, self.name_expressions = scan, name_expressions
        # What the probes found: the parameter types by symbol, and the layouts of structs and enums by name.
        self.probed_parameters: dict[str, tuple[Node, ...]] = {}
        self.user_types: dict[str, CxxType] = {}
        kernel_probes = {
            definition.scopes: KERNEL_PROBE if scan.has_c_linkage else TYPE_PROBE
            for definition in scan.definitions
            # Referring to a kernel with internal linkage would suppress the compiler's warning that it is unused.
            if all(definition.scopes) and not (definition.is_template or definition.is_static)
            if scan.has_c_linkage or definition.has_user_types
        }
        self.probes = build_probes(kernel_probes, name_expressions, name_expressions)
        expression_words = set(re.findall(r"\w+", " ".join(name_expressions)))
        self.expects_debug_pass = any(
            not scan.struct_names.isdisjoint(definition.value_type_words - BUILTIN_WORDS)
            for definition in scan.definitions
            if not definition.is_template or definition.scopes[-1] in expression_words
        )

    def resolve(
        self,
        ptx: bytes | None,
        symbols: Mapping[str, bytes],
        lowered_probes: Mapping[str, bytes],
        compile_probes: ProbeCompiler,
        compile_debug: DebugCompiler,
    ) -> dict[str, ParameterTypeInfo]:
        """Return the type information by kernel symbol.

        `ptx` is None for LTO IR. `symbols` has the lowered name of each name expression, and `lowered_probes` that of
        each of `self.probes`. It is empty if the program was compiled without them.
        """
        self._add_probe_results(lowered_probes, symbols)
        infos = dict.fromkeys(self.probed_parameters, ParameterTypeInfo()) if ptx is None else parse_ptx_type_infos(ptx)
        functions = {
            symbol: parse_function_symbol(symbol) for symbol, info in infos.items() if ptx is None or info.ptx_types
        }
        declared_types = self._get_declared_types(functions)
        if (probes := self._build_missing_probes(declared_types, symbols)).expressions:
            self._add_probe_results(compile_probes(probes), symbols)
            declared_types = self._get_declared_types(functions)
        needs_debug_pass = not all(
            types is not None and all(map(_is_resolved, types)) for types in declared_types.values()
        )
        needs_debug_pass |= ptx is None and self._has_unlisted_kernels(bool(lowered_probes))
        debug_infos = _parse_debug_ptx(compile_debug()) if needs_debug_pass else {}
        if ptx is None and debug_infos:
            infos = dict.fromkeys([*infos, *debug_infos], ParameterTypeInfo())
            functions = {symbol: parse_function_symbol(symbol) for symbol in infos}
            declared_types = self._get_declared_types(functions)
        scanned_names = self._match_scanned_names(functions)
        debug_infos = {_get_stable_name(symbol): info for symbol, info in debug_infos.items()}
        for symbol, types in declared_types.items():
            names, debug_info = scanned_names.get(symbol, ()), debug_infos.get(_get_stable_name(symbol))
            if debug_info and (types is None or len(types) == len(debug_info.cxx_types)):
                types = debug_info.cxx_types if types is None else tuple(map(_merge_types, types, debug_info.cxx_types))
                names = debug_info.names
            if types:
                infos[symbol] = infos[symbol]._replace(cxx_types=types, names=names if len(names) == len(types) else ())
        return infos

    def _add_probe_results(self, lowered_probes: Mapping[str, bytes], symbols: Mapping[str, bytes]) -> None:
        symbols_by_probe = {
            TYPE_PROBE.format(expression): os.fsdecode(symbol) for expression, symbol in symbols.items()
        }
        # Kernels with the same parameter types often have the same result.
        results = {lowered_name: parse_probe_result(lowered_name) for lowered_name in set(lowered_probes.values())}
        for probe, lowered_name in lowered_probes.items():
            if result := results[lowered_name]:
                self.user_types |= result.user_types
                if symbol := symbols_by_probe.get(probe, result.c_symbol):
                    self.probed_parameters[symbol] = result.parameters

    def _get_declared_types(self, functions: Mapping[str, MangledFunction | None]) -> DeclaredTypes:
        """Return the parameter types according to the probes or the symbol, or None if neither has them."""
        declared_types: DeclaredTypes = {}
        for symbol, function in functions.items():
            nodes = self.probed_parameters.get(
                symbol, function.parameters if function and function.is_complete else None
            )
            declared_types[symbol] = (
                None if nodes is None else tuple([to_cxx_type(node, self.user_types) for node in nodes])
            )
        return declared_types

    def _has_unlisted_kernels(self, has_probe_results: bool) -> bool:
        """Return whether LTO IR may contain a kernel that no probe resolved and whose symbol is not sufficient."""
        if not self.scan.is_complete or (self.probes.expressions and not has_probe_results):
            return True
        return any(
            definition.has_user_types or (self.scan.has_c_linkage and not all(definition.scopes))
            for definition in self.scan.definitions
            if not definition.is_template and definition.scopes[-1] not in self.probed_parameters
        )

    def _build_missing_probes(self, declared_types: DeclaredTypes, symbols: Mapping[str, bytes]) -> Probes:
        expressions_by_symbol = {os.fsdecode(symbol): expression for expression, symbol in symbols.items()}
        kernel_probes, expressions, type_names = dict[tuple[str, ...], str](), list[str](), set[str]()
        for symbol, types in declared_types.items():
            if symbol in self.probed_parameters or (types is not None and all(map(_is_resolved, types))):
                continue
            if symbol in expressions_by_symbol:
                expressions.append(expressions_by_symbol[symbol])
            elif types is not None:
                value_types = map(get_value_type, types)
                type_names.update([cxx_type.name for cxx_type in value_types if cxx_type.kind == "user"])
            elif not symbol.startswith("_Z"):
                kernel_probes[(symbol,)] = KERNEL_PROBE
        expressions += [f"(void (*)({name}*))0" for name in sorted(type_names) if SPELLABLE_TYPE_NAME.fullmatch(name)]
        return build_probes(kernel_probes, expressions, self.name_expressions)

    def _match_scanned_names(self, functions: Mapping[str, MangledFunction | None]) -> dict[str, tuple[str, ...]]:
        """Return the parameter names of each symbol that only one scanned definition can have produced."""
        scopes_by_symbol = {
            symbol: tuple(["" if scope == ANONYMOUS_NAMESPACE else scope for scope in function.scopes])
            for symbol, function in functions.items()
            if function
        }
        symbol_counts = Counter(scopes_by_symbol.values())
        definitions = {definition.scopes: definition for definition in self.scan.definitions}
        matches = {
            symbol: definition
            for symbol, scopes in scopes_by_symbol.items()
            if (definition := definitions.get(scopes))
            if (self.scan.is_complete if definition.is_template else symbol_counts[scopes] == 1)
        }
        # A symbol with C linkage has no namespace.
        for name, candidates in _group_non_templates_by_name(definitions.values()).items():
            if name in self.probed_parameters and len(candidates) == 1 and candidates[0].scopes not in symbol_counts:
                matches[name] = candidates[0]
        return {symbol: definition.parameter_names or () for symbol, definition in matches.items()}


def _parse_debug_ptx(ptx: bytes) -> dict[str, ParameterTypeInfo]:
    from cuda.core._program.signatures.debug_info import parse_debug_type_infos

    text = ptx.decode(errors="replace")
    return parse_debug_type_infos(text, parse_ptx_parameter_types(text))


def _group_non_templates_by_name(definitions: Iterable[KernelDefinition]) -> dict[str, list[KernelDefinition]]:
    groups: dict[str, list[KernelDefinition]] = {}
    for definition in definitions:
        if not definition.is_template:
            groups.setdefault(definition.scopes[-1], []).append(definition)
    return groups


def _is_resolved(parameter_type: CxxType) -> bool:
    if parameter_type.kind == "struct":
        return parameter_type.name in OPAQUE_STRUCT_NAMES
    return get_value_type(parameter_type).kind not in ("user", "opaque")


def _merge_types(declared_type: CxxType, debug_type: CxxType) -> CxxType:
    """Return the more informative type. Only `declared_type` has namespaces and alignments."""
    if _is_resolved(declared_type):
        return declared_type
    if declared_type.kind == "struct":
        return (
            declared_type._replace(fields=debug_type.fields) if declared_type.size == debug_type.size else declared_type
        )
    return debug_type._replace(name=declared_type.name) if get_value_type(declared_type).kind == "user" else debug_type


def _get_stable_name(symbol: str) -> str:
    """The mangled name of an unnamed namespace may differ between two compilations."""
    function = parse_function_symbol(symbol) if "_GLOBAL__N" in symbol else None
    return str(function) if function and function.is_complete else symbol
