# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Links separately compiled PTX modules, and finds the symbols that are reachable from a kernel."""

from dataclasses import replace

from .syntax import (
    Address,
    Function,
    Instruction,
    MaskedAddress,
    Module,
    Operand,
    PtxError,
    Statement,
    Variable,
    iterate_names,
)


def link_modules(units: list[Module]) -> Module:
    """Merge `units` into one module with one definition per external symbol, renaming private symbols that collide."""
    if len(units) == 1:
        return units[0]
    symbols: dict[str, Function | Variable] = {}
    exported_names = {symbol.name for unit in units for symbol in _list_symbols(unit) if symbol.linkage}
    for index, unit in enumerate(units):
        private_names = [symbol.name for symbol in _list_symbols(unit) if not symbol.linkage]
        new_names = {name: f"{name}${index}" for name in private_names if name in symbols or name in exported_names}
        for symbol in _list_symbols(unit):
            symbol = _rename_symbol(symbol, new_names)
            existing_symbol = symbols.setdefault(symbol.name, symbol)
            if (
                existing_symbol is not symbol
                and _get_linkage_strength(symbol) == _get_linkage_strength(existing_symbol) == 2
            ):
                raise PtxError(f"{symbol.name} is defined more than once")
            symbols[symbol.name] = max(existing_symbol, symbol, key=_get_linkage_strength)
    return Module(
        max(unit.version for unit in units),
        max(unit.target for unit in units),
        {name: symbol for name, symbol in symbols.items() if isinstance(symbol, Function)},
        {name: symbol for name, symbol in symbols.items() if isinstance(symbol, Variable)},
        any(unit.debug for unit in units),
    )


def find_reachable_symbols(module: Module, kernel: Function) -> list[Function | Variable]:
    """Return `kernel` and the functions and module variables that it references, directly or transitively."""
    reachable_symbols: list[Function | Variable] = [kernel]
    visited_names = {kernel.name}

    def visit_symbol(name: str) -> None:
        symbol = module.functions.get(name) or module.variables.get(name)
        if symbol and name not in visited_names:
            visited_names.add(name)
            reachable_symbols.append(symbol)

    has_indirect_call = False
    for symbol in reachable_symbols:
        for name in _list_referenced_names(symbol):
            visit_symbol(name)
        if not has_indirect_call and isinstance(symbol, Function) and _has_indirect_call(module, symbol):
            # Another kernel may have stored the function pointer, so every device function is a possible target.
            has_indirect_call = True
            for function in module.functions.values():
                if function.body is not None and not function.is_kernel:
                    visit_symbol(function.name)
    return reachable_symbols


def _has_indirect_call(module: Module, function: Function) -> bool:
    calls = (
        statement
        for statement in function.iterate_statements()
        if isinstance(statement, Instruction) and statement.opcode.startswith("call")
    )
    return any(isinstance(name, str) and name not in module.functions for call in calls for name in call.operands)


def _list_referenced_names(symbol: Function | Variable) -> list[str]:
    if isinstance(symbol, Variable):
        return [*iterate_names(symbol.values)]
    return [
        name
        for item in symbol.iterate_statements()
        if isinstance(item, Instruction)
        for name in iterate_names(item.operands)
    ]


def _list_symbols(unit: Module) -> list[Function | Variable]:
    return [*unit.functions.values(), *unit.variables.values()]


def _get_linkage_strength(symbol: Function | Variable) -> int:
    """Return 0 for a declaration, 1 for a weak or common definition, and 2 for a strong definition."""
    if symbol.linkage == "extern" or (isinstance(symbol, Function) and symbol.body is None):
        return 0
    return 1 if symbol.linkage in ("weak", "common") else 2


def _rename_symbol(symbol: Function | Variable, new_names: dict[str, str]) -> Function | Variable:
    def rename_operand(item: Operand) -> Operand:
        match item:
            case str():
                return new_names.get(item, item)
            case Address(str() as base, offset):
                return Address(new_names.get(base, base), offset)
            case MaskedAddress(mask, inner):
                return MaskedAddress(mask, rename_operand(inner))
            case list():
                return [*map(rename_operand, item)]
        return item

    def rename_statement(item: Statement) -> Statement:
        match item:
            case Instruction():
                return replace(item, operands=[*map(rename_operand, item.operands)])
            case list():
                return [*map(rename_statement, item)]
        return item

    name = new_names.get(symbol.name, symbol.name)
    if isinstance(symbol, Variable):
        return replace(symbol, name=name, values=[*map(rename_operand, symbol.values)])
    return replace(symbol, name=name, body=symbol.body and [*map(rename_statement, symbol.body)])
