# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Type probes: name expressions whose lowered names encode resolved C++ types.

An extern "C" symbol encodes no types, a template's symbol encodes them unresolved, and no symbol encodes the size of a
struct. A probe instantiates a template over the type of a function, so its lowered name has all of these. The template
is only declared, so the binary is unchanged.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cuda.core._launch.cxx_types import CxxType, create_named_type
from cuda.core._launch.mangling import Node, parse_function_symbol

# The prefix prevents collisions with the program's macros, and identifies diagnostics that a probe caused.
PREFIX = "cuda_core_"
PROBE_TEMPLATES = """

namespace @probe {
template <class...> struct @list {};
template <class @T, @T> struct @address {};
template <class, unsigned long, unsigned long, bool, bool> struct @layout {};
template <class @T, class = void> struct @measure { typedef @layout<@T, 0, 0, false, false> @type; };
template <class @T> struct @measure<@T, decltype(void(sizeof(@T)))> {
    typedef @layout<@T, sizeof(@T), alignof(@T), __is_enum(@T), __is_aggregate(@T)> @type;
};
template <class @T> struct @element : @measure<@T> {};
template <class @T, unsigned long @N> struct @element<@T[@N]> : @element<@T> {};
template <class @T> struct @value : @element<@T> {};
template <class @T> struct @value<@T*> : @element<@T> {};
template <class @T> struct @value<@T&> : @element<@T> {};
template <class... @T> __device__ @list<void(@T...), typename @value<@T>::@type...> @describe(void (*)(@T...));
__device__ void @describe(...);
template <class @T> __device__ @T @decay(@T);
template <class...> __global__ void @name_of();
}
""".replace("@", PREFIX)
DESCRIPTION = "decltype(@probe::@describe({0}))"
TYPE_PROBE = f"@probe::@name_of<{DESCRIPTION}>".replace("@", PREFIX)
# This also encodes which function the name refers to.
KERNEL_PROBE = f"@probe::@name_of<{DESCRIPTION}, @probe::@address<decltype(@probe::@decay({{0}})), {{0}}>>".replace(
    "@", PREFIX
)
# A qualified name resolves to one of these enumerators only if the program does not declare it, so probing a kernel
# that an #if excludes is not an error.
FALLBACK_DECLARATIONS = "namespace @absent { enum @name { %s }; } using namespace @absent;".replace("@", PREFIX)


class Probes(NamedTuple):
    """The code to append to a program, and the name expressions to add to it."""

    source: bytes = b""
    expressions: Sequence[str] = ()


class ProbeResult(NamedTuple):
    """`c_symbol` is the symbol of the probed function if it has C linkage and the probe was a KERNEL_PROBE."""

    parameters: tuple[Node, ...]
    user_types: dict[str, CxxType]
    c_symbol: str | None


def build_probes(
    kernel_probes: Mapping[tuple[str, ...], str], function_expressions: Iterable[str], name_expressions: Sequence[str]
) -> Probes:
    """Return probes for functions that must exist, and for kernels that may not.

    `kernel_probes` maps qualified names to TYPE_PROBE or KERNEL_PROBE. `name_expressions` are the program's own.
    """
    expressions = [probe.format("::" + "::".join(scopes)) for scopes, probe in kernel_probes.items()]
    expressions += map(TYPE_PROBE.format, function_expressions)
    if not expressions:
        return Probes()
    # A fallback enumerator with one of these names would make an unqualified name expression ambiguous.
    reserved_names = set(re.findall(r"\w+", " ".join(name_expressions)))
    names_by_namespace = defaultdict(list)
    for *namespaces, name in kernel_probes:
        if name not in reserved_names:
            names_by_namespace[tuple(namespaces)].append(name)
    lines = [PROBE_TEMPLATES]
    for scopes, names in names_by_namespace.items():
        opening = "".join([f"namespace {namespace} {{ " for namespace in scopes])
        lines.append(f"{opening}{FALLBACK_DECLARATIONS % ', '.join(names)}{' }' * len(scopes)}\n")
    return Probes("".join(lines).encode(errors="surrogateescape"), [*dict.fromkeys(expressions)])


def parse_probe_result(lowered_name: bytes) -> ProbeResult | None:
    """Return what a probe found, or None if it did not refer to a function or its types cannot be parsed."""
    function = parse_function_symbol(lowered_name.decode(errors="surrogateescape"))
    if function is None:
        return None
    description, *address = function.template_arguments[0].children
    if not description.children:
        return None
    function_type, *layouts = description.children[0].children
    user_types = {}
    for layout in {layout.text: layout for layout in layouts}.values():
        node, size, alignment, is_enum, is_aggregate = layout.children
        name = (node.children[0] if node.kind == "const" else node).text
        if node.kind in ("name", "const") and create_named_type(name).kind == "user":
            kind = "integer" if is_enum.text == "true" else "struct"
            user_types[name] = CxxType(
                name, kind, int(size.text), alignment=int(alignment.text), is_aggregate=is_aggregate.text == "true"
            )
    entity = address[0].children[1] if address else None
    return ProbeResult(
        function_type.children, user_types, entity.text if entity and entity.kind == "unmangled" else None
    )
