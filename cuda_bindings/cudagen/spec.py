# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Specs: per-library information that the headers do not contain. docs/generator.md describes the format."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

from .model import Function, Parameter, Prototype, format_declaration, parse_simple_type
from .variants import Variant

Rule = dict[str, Any]
SPEC_DIRECTORY = Path(__file__).with_name("specs")
CONDITION_KEYS = ("since", "until", "toolkit")


@dataclass(frozen=True)
class Spec:
    name: str
    soname: str
    extras: list[str]
    headers: list[str]
    status_type: str
    load_failure_status: str = ""
    insufficient_size_status: str = ""
    returns_status_as_value: list[str] = field(default_factory=list)
    returns_count: list[str] = field(default_factory=list)
    wheel: str = ""
    static_library: str = ""
    per_thread_define: str = ""
    inline_functions: list[str] = field(default_factory=list)
    omitted_functions: list[str] = field(default_factory=list)
    base_classes: dict[str, str] = field(default_factory=dict)
    prefix: str = ""
    exception_name: str = ""
    has_exception_subclasses: bool = False
    error_string_function: str = ""
    compound_words: list[str] = field(default_factory=list)
    name_overrides: dict[str, str] = field(default_factory=dict)
    enums: dict[str, Rule] = field(default_factory=dict)
    array_structs: list[str] = field(default_factory=list)
    dependency_headers: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    abi_types: dict[str, dict[str, str]] = field(default_factory=dict)
    version_headers: list[str] = field(default_factory=list)
    foreign_headers: list[str] = field(default_factory=list)
    foreign_types: dict[str, str] = field(default_factory=dict)
    redeclared_headers: list[str] = field(default_factory=list)
    holds_gil: list[str] = field(default_factory=list)
    holds_gil_if_single_threaded: list[str] = field(default_factory=list)
    functions: dict[str, dict[str, Rule]] = field(default_factory=dict)
    records: dict[str, dict[str, Rule]] = field(default_factory=dict)
    value_types: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_v2: bool = False
    kinds: dict[str, Rule] = field(default_factory=dict)
    unversioned_functions: list[str] = field(default_factory=list)

    @property
    def module_path(self) -> str:
        """The path of the Python module under cuda/bindings, without a suffix."""
        return f"_v2/{self.name}" if self.is_v2 else self.name

    @property
    def is_snake_case(self) -> bool:
        """True if the module has snake-case names and raises exceptions; False if it has C names and returns status."""
        return bool(self.exception_name)

    def apply_kind_overrides(self, rule: Rule) -> Rule:
        """Return `rule` with the keys that `kinds` sets for every rule of its kind."""
        return rule | self.kinds.get(rule.get("kind", ""), {})

    def get_abi_prototype(self, function: Function) -> Prototype:
        """Return the prototype of `function` with the overrides in `abi_types` applied.

        An override of the form `OLD -> NEW` applies only if the header declares the type OLD.
        """
        overrides = self.abi_types.get(function.name, {})
        parameters = []
        for parameter in function.prototype.parameters:
            old_type, _, new_type = overrides.get(parameter.name, "").rpartition(" -> ")
            is_overridden = new_type and old_type in ("", format_declaration(parameter.type))
            parameters.append(Parameter(parameter.name, parse_simple_type(new_type)) if is_overridden else parameter)
        return Prototype(function.prototype.result, tuple(parameters))


def load_spec(name: str) -> Spec:
    fields = tomllib.loads((SPEC_DIRECTORY / f"{name}.toml").read_text("utf-8-sig"))
    if "foreign_types_from" in fields:
        source_spec = load_spec(fields.pop("foreign_types_from"))
        fields |= {"foreign_headers": source_spec.foreign_headers, "foreign_types": source_spec.foreign_types}
    return Spec(name, **fields)


def load_v2_spec(spec: Spec) -> Spec | None:
    """Return the spec of the `_v2` module of the library `spec`, or None if it has no such module."""
    path = SPEC_DIRECTORY / "_v2" / f"{spec.name}.toml"
    if not path.exists():
        return None
    fields = tomllib.loads(path.read_text("utf-8-sig"))
    # The trailing space keeps a key distinct from the same key in `spec`, so the rule follows all inherited rules.
    functions = spec.functions | {f"{patterns} ": rules for patterns, rules in fields.pop("functions").items()}
    return replace(spec, is_v2=True, functions=functions, **fields)


def load_all_specs() -> list[Spec]:
    return [load_spec(path.stem) for path in sorted(SPEC_DIRECTORY.glob("*.toml"))]


def load_buildable_specs() -> list[Spec]:
    """Return all specs except those whose optional header `wheel` is not installed."""
    return [spec for spec in load_all_specs() if not spec.wheel or any(metadata.distributions(name=spec.wheel))]


def applies_to_variant(rule: Rule, variant: Variant) -> bool:
    """Return whether `variant` satisfies the `since`, `until` and `toolkit` conditions of `rule`."""

    def parse_version(version: str) -> list[int]:
        return [*map(int, version.split("."))]

    minimum, maximum = parse_version(rule.get("since", "0")), parse_version(rule.get("until", variant.name))
    return minimum <= parse_version(variant.name) <= maximum and variant.toolkit.startswith(rule.get("toolkit", ""))


def filter_by_variant(entries: Iterable[str], variant: Variant) -> list[str]:
    """Return the `entries` that apply to `variant`. The entry `NAME@13.4` is NAME in variant 13.4 and later."""
    partitioned = (entry.partition("@") for entry in entries)
    return [name for name, _, since in partitioned if applies_to_variant({"since": since or "0"}, variant)]


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether `name`, with or without its `_vN` suffix, matches one of the glob `patterns`."""
    unversioned_name = re.sub(r"_v\d+$", "", name)
    return any(fnmatchcase(name, pattern) or fnmatchcase(unversioned_name, pattern) for pattern in patterns)


class RuleTable:
    """The `[functions]` or `[records]` rules of a spec for one variant. Tracks which rules no lookup has matched."""

    def __init__(self, table: dict[str, dict[str, Rule]], variant: Variant) -> None:
        self.rules: list[tuple[str, str, Rule]] = [
            (patterns, item_name, {key: value for key, value in rule.items() if key not in CONDITION_KEYS})
            for patterns, rules in table.items()
            for item_name, rule in rules.items()
            if applies_to_variant(rule, variant)
        ]
        self.unused_rules = {(patterns, item_name) for patterns, item_name, _ in self.rules}

    def find_rule(self, owner_name: str, item_name: str) -> Rule | None:
        """Return the rule for the parameter or member `item_name` of `owner_name`. Later rules take precedence."""
        matching_rule = None
        for patterns, name, rule in self.rules:
            if name == item_name and matches_any(owner_name, patterns.split()):
                self.unused_rules.discard((patterns, item_name))
                matching_rule = rule
        return matching_rule

    def find_rules_by_kind(self, owner_name: str, kind: str) -> dict[str, Rule]:
        """Return the rules of `owner_name` that have `kind`, keyed by item name."""
        item_names = {name for _, name, rule in self.rules if rule.get("kind") == kind}
        return {name: rule for name in sorted(item_names) if (rule := self.find_rule(owner_name, name))}

    def format_unused_rules(self) -> list[str]:
        return [f"the rule for {name} in [{patterns}] matches nothing" for patterns, name in sorted(self.unused_rules)]
