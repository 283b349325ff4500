# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Selects the kind of each parameter, from a spec rule or else from its type, and runs the marshaller of that kind."""

import re
from dataclasses import dataclass, replace

from ..layouts.names import NameConverter
from ..layouts.snake_case import SnakeCaseLayoutTable
from ..layouts.table import LayoutTable
from ..layouts.v2 import V2LayoutTable
from ..model import Category, Function, Library, Name, Parameter, Pointer, format_declaration, parse_simple_type
from ..spec import Rule, RuleTable, Spec, matches_any
from ..variants import Variant
from .module_context import ModuleContext
from .parameter_binding import ParameterBinding
from .registry import MARSHALLERS

COUNT_NAME_PATTERN = re.compile(r"count|(num|nb)[A-Z]\w*")


@dataclass
class FunctionBinding:
    name: str
    function: Function
    parameters: list[ParameterBinding]


@dataclass
class ModuleBinding:
    context: ModuleContext
    functions: list[FunctionBinding]


def bind_library(library: Library, spec: Spec, variant: Variant) -> ModuleBinding:
    """Bind every function. Raise SystemExit listing each parameter that lacks a rule and each unused rule."""
    variant = variant.resolve_library_variant(spec.name)
    if spec.is_snake_case:
        layouts = (V2LayoutTable if spec.is_v2 else SnakeCaseLayoutTable)(library, spec, variant)
        module = ModuleContext(spec, library, layouts, layouts.names)
    else:
        module = ModuleContext(spec, library, LayoutTable(library, spec, variant), NameConverter())
    rule_table = RuleTable(spec.functions, variant)
    spec_errors = list(module.layouts.spec_errors)
    functions = [
        _bind_function(module, function, rule_table, spec_errors) for function in _select_functions(library, spec)
    ]
    spec_errors += rule_table.format_unused_rules()
    spec_errors += [
        f"{pattern} in holds_gil or holds_gil_if_single_threaded matches nothing"
        for pattern in spec.holds_gil + spec.holds_gil_if_single_threaded
        if not any(matches_any(function.symbol, [pattern]) for function in library.functions)
    ]
    if spec_errors:
        summary = f"specs/{spec.module_path}.toml does not match the headers of CUDA {variant.name}:"
        raise SystemExit("\n  ".join([summary, *spec_errors]))
    return ModuleBinding(module, functions)


def _select_functions(library: Library, spec: Spec) -> list[Function]:
    """Return the functions of `library`, and the newest version of each of `spec.unversioned_functions`."""
    functions = [function for function in library.functions if function.symbol not in spec.unversioned_functions]
    for name in spec.unversioned_functions:
        versions = [function for function in library.functions if matches_any(function.symbol, [name])]
        functions.append(replace(max(versions, key=lambda function: function.symbol), symbol=name))
    return functions


def _bind_function(
    module: ModuleContext, function: Function, rule_table: RuleTable, spec_errors: list[str]
) -> FunctionBinding:
    """Bind `function`, and append a message to `spec_errors` for each parameter that has no valid kind."""
    parameters = function.prototype.parameters
    rules = {
        parameter.name: module.spec.apply_kind_overrides(rule)
        for parameter in parameters
        if (rule := rule_table.find_rule(function.symbol, parameter.name))
    }
    for name, explicit_rule in list(rules.items()):
        rules = _get_implied_rules(name, explicit_rule) | rules
    bindings = []
    for index, parameter in enumerate(parameters):
        rule = rules.get(parameter.name) or _get_default_rule(
            module.library, parameter, _has_adjacent_count(function, index, rules)
        )
        if rule is None or rule.get("kind") not in MARSHALLERS:
            declaration = format_declaration(parameter.type, parameter.name)
            spec_errors.append(f"{function.symbol}: {declaration} requires a rule with a valid kind")
            continue
        if parameter.name not in rules:
            rule = module.spec.apply_kind_overrides(rule)
        options = {key: option for key, option in rule.items() if key not in ("kind", "type")}
        if "type" in rule:
            parameter = Parameter(parameter.name, Pointer(parse_simple_type(rule["type"])))
        binding = ParameterBinding(module, function, parameter, rule["kind"], options)
        MARSHALLERS[binding.kind](binding, **options)
        bindings.append(binding)
    return FunctionBinding(module.get_function_name(function), function, bindings)


def _get_implied_rules(parameter_name: str, rule: Rule) -> dict[str, Rule]:
    """Return the rules that `rule`, the rule of `parameter_name`, implies for other parameters."""
    match rule:
        case {"kind": "count_then_fetch", "count": count}:
            return {count: {"kind": "in_out", "default": 0}}
        case {"kind": "options", "keys": keys}:
            return {keys: {"kind": "option_keys", "subject": parameter_name}}
        case {"kind": "callback", "data": data}:
            return {data: {"kind": "callback_data"}}
        case {"kind": "text_output", "size": size, "capacity": capacity}:
            return {size: {"kind": "constant", "value": capacity}}
        case {"kind": "variable_length_output", "count": count}:
            return {count: {"kind": "output_capacity"}}
        case {"kind": "queried_output", "count": count}:
            return {count: {"kind": "output_length", "subject": parameter_name}}
        case {"kind": "struct_array", "count": count}:
            return {count: {"kind": "struct_array_length", "subject": parameter_name}}
    return {}


def _has_adjacent_count(function: Function, index: int, rules: dict[str, Rule]) -> bool:
    """Return whether a parameter adjacent to `index` is named like an array length and no rule refers to it."""
    referenced_names = {*rules, *(rule.get("count") for rule in rules.values())}
    return any(
        COUNT_NAME_PATTERN.fullmatch(other.name) and isinstance(other.type, Name) and other.name not in referenced_names
        for other in function.prototype.parameters[max(index - 1, 0) : index + 2]
    )


def _get_default_rule(library: Library, parameter: Parameter, has_adjacent_count: bool) -> Rule | None:
    """Return the rule that the type of `parameter` implies, or None if the spec must provide one."""
    match parameter.type:
        case type if library.get_callback_prototype(type):
            return None
        case Name():
            return {"kind": "value"}
        case Pointer(Name("void")):
            return {"kind": "address"}
        case Pointer(Name("char", const)):
            return {"kind": "text"} if const else None
        case Pointer() if has_adjacent_count:
            # The pointer may be an array, and binding it as a single value would overflow the buffer.
            return None
        case Pointer(Name(_, True) as target):
            return {"kind": "reference"} if library.get_category(target) is Category.RECORD else None
        case Pointer(Name() | Pointer(Name("void") | Name("char", True), False)):
            return {"kind": "output"}
    return None
