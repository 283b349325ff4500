# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Each layer imports only from itself and from earlier layers. cimports and function-level imports count.

Imports under `if TYPE_CHECKING:` do not, because they never run. docs/architecture.md describes the layers.
"""

import functools
import itertools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# By package: its source directory, and the top-level names in each layer, lowest first.
PACKAGES = {
    "cuda.core": (
        "cuda_core/src/cuda/core",
        [
            "typing _base",
            "_runtime",
            "_context _event _stream _host _async_wait _device_properties _device_resources _sm_resource",
            "_memory _dlpack",
            "_interop _layout _memoryview _tensor_map",
            "_launch",
            "_program",
            "graph texture system checkpoint _jit",
            "_device utils _utils _module _kernel_arg_handler _doctor __main__ __init__",
        ],
    ),
    "cuda.bindings._simulator": (
        "cuda_bindings/src/cuda/bindings/_simulator",
        ["ptx", "cubin", "executor", "codegen", "model", "toolchain", "driver_api", "__init__"],
    ),
    "cudagen": (
        "cuda_bindings/cudagen",
        [
            *(
                "__init__ variants shared",
                "toolkit spec model",
                "frontend",
                "layouts",
                "marshalling",
                "emit",
                "generate",
            ),
            "build_support",
        ],
    ),
    "tools": ("tools", ["__init__ common", "backport release checks docs", "sessions", "tests"]),
    "benchmarks": (
        "benchmarks",
        [
            "__init__ harness",
            "cases",
            "compile_cache pytest_cases report run simulator sweep sweep_worker update_docs",
            "tests",
        ],
    ),
}
# Pairs of names that may not import one another although the layers allow it.
INDEPENDENT_NAMES = {
    "cudagen": [("build_support", name) for name in ("frontend", "layouts", "marshalling", "emit", "generate")],
    "tools": list(itertools.permutations(["backport", "release", "checks", "docs"], 2)),
}
MAX_CYCLE_SIZE = 3
STRING_OR_COMMENT = re.compile(r'""".*?"""|"(?:\\.|[^"\\\n])*"|#[^\n]*', re.S)
TYPE_CHECKING_BLOCK = re.compile(r"^if TYPE_CHECKING:\n(?:(?: .*)?\n)*", re.M)
IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?c?import (\([^)]*\)|.*)", re.M)


def parse_imports(source, package):
    """Yield every dotted name that `source` imports. `from a import b` yields `a.b`."""
    for module, names in IMPORT.findall(TYPE_CHECKING_BLOCK.sub("", STRING_OR_COMMENT.sub("", source))):
        if level := len(module) - len(module.lstrip(".")):
            module = f"{package.rsplit('.', level - 1)[0]}.{module[level:]}".rstrip(".")
        for name in re.findall(r"([\w.*]+)(?: as \w+)?", names):
            yield f"{module}.{name}" if module else name


def build_import_graph(directory, package):
    """Return the modules of `package` that each of its modules imports. A package is named `....__init__`."""
    imports = {}
    for path in directory.rglob("*"):
        if path.suffix in (".py", ".pyx", ".pxd", ".pxi"):
            module = ".".join([package, *path.relative_to(directory).with_suffix("").parts])
            imports.setdefault(module, set()).update(parse_imports(path.read_text("utf-8"), module.rpartition(".")[0]))

    def resolve_module(name):
        # The build generates _version.
        if name.startswith(f"{package}._version."):
            return None
        candidates = (name, f"{name}.__init__", (parent := name.rpartition(".")[0]), f"{parent}.__init__")
        return next((candidate for candidate in candidates if candidate in imports), None)

    return {module: {*map(resolve_module, names)} - {None, module} for module, names in imports.items()}


def find_upward_imports(graph, package, layers):
    layer_indices = {name: index for index, layer in enumerate(layers) for name in layer.split()}
    indices = {module: layer_indices[module.removeprefix(f"{package}.").partition(".")[0]] for module in graph}
    return sorted((module, target) for module in graph for target in graph[module] if indices[target] > indices[module])


def find_cycles(graph):
    """Return the strongly connected components that have more than one module."""

    @functools.cache
    def find_reachable(start):
        reachable, pending = {start}, [start]
        while pending:
            targets = graph[pending.pop()] - reachable
            reachable |= targets
            pending += targets
        return reachable

    components = {
        tuple(sorted(other for other in find_reachable(module) if module in find_reachable(other))) for module in graph
    }
    return sorted(component for component in components if len(component) > 1)


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_to_lower_layers(package):
    directory, layers = PACKAGES[package]
    graph = build_import_graph(ROOT / directory, package)
    assert sum(map(len, graph.values())) > len(layers)
    assert find_upward_imports(graph, package, layers) == []


@pytest.mark.parametrize("package", INDEPENDENT_NAMES)
def test_independent_subpackages_do_not_import_one_another(package):
    graph = build_import_graph(ROOT / PACKAGES[package][0], package)
    pairs = {(module.split(".")[1], target.split(".")[1]) for module in graph for target in graph[module]}
    assert pairs & set(INDEPENDENT_NAMES[package]) == set()


@pytest.mark.parametrize("package", PACKAGES)
def test_import_cycles_have_at_most_three_modules(package):
    cycles = find_cycles(build_import_graph(ROOT / PACKAGES[package][0], package))
    assert [cycle for cycle in cycles if len(cycle) > MAX_CYCLE_SIZE] == []


def test_core_imports_by_string_only_in_lazy_import():
    """Any other dynamic import would be invisible to the tests above."""
    pattern = re.compile(r"""import_module|__import__|modules\[f?["']cuda\.core""")
    sources = [path for path in (ROOT / PACKAGES["cuda.core"][0]).rglob("*") if path.suffix in (".py", ".pyx")]
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == ["lazy_import.py"]


@pytest.mark.parametrize(
    ("file_name", "source", "is_upward"),
    [
        ("low.pyx", "from package.high cimport (\n    a,\n    b,\n)\n", True),
        ("low.pxd", "cimport package.high as high\n", True),
        ("low.py", "def f():\n    from package import high\n", True),
        ("low.py", "if TYPE_CHECKING:\n    import a\n\nfrom .high import a as b\n", True),
        ("low.py", "if TYPE_CHECKING:\n    import a\n\n    from package.high import a\n", False),
        ("low.py", '"""\nimport package.high\n"""\n', False),
    ],
)
def test_every_form_of_import_is_detected(tmp_path, file_name, source, is_upward):
    (tmp_path / file_name).write_text(source, "utf-8")
    (tmp_path / "high.py").write_text("import package.low\n", "utf-8")
    graph = build_import_graph(tmp_path, "package")
    assert find_upward_imports(graph, "package", ["low", "high"]) == [("package.low", "package.high")] * is_upward
    assert find_cycles(graph) == [("package.high", "package.low")] * is_upward
