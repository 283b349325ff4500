# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs case files on one implementation, and writes one JSON record per case.

Usage: python -m differential.worker OUTPUT_PATH PACKAGES CASE_FILE..., where PACKAGES says which packages are NVIDIA's:
"none", "core" or "both". The cases run in a forked child, which is replaced after a crash, a hang or a sticky error.
"""

import ast
import importlib
import inspect
import json
import mmap
import os
import resource
import signal
import sys
import warnings
from functools import partial
from pathlib import Path

CASE_TIMEOUT_SECONDS = 60


def select_packages(packages):
    import cuda

    if packages == "core":
        importlib.import_module("cuda.bindings")
    if packages != "none":
        cuda.__path__ = [str(Path(os.environ["CUDA_PYTHON_REFERENCE_NEWEST"], "cuda")), *cuda.__path__]
    for name in ("bindings", "core"):
        version = importlib.import_module(f"cuda.{name}").__version__
        assert ("independent" not in version) == (packages in (name, "both")), version


class CallTracer(ast.NodeTransformer):
    """Rewrites `f(...)` to `trace_function(f)(...)`, and `x.f(...)` to `trace_method(x, "f")(...)`."""

    def visit_Call(self, node):
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute):
            tracer_name, operands = "trace_method", [node.func.value, ast.Constant(node.func.attr)]
        else:
            tracer_name, operands = "trace_function", [node.func]
        node.func = ast.Call(ast.Name(tracer_name, ast.Load()), operands, [])
        return node


class CaseNamespace(dict):
    """The globals of one case. It creates fixtures on first use, and records which callables the case calls."""

    def __init__(self, surface, fixtures):
        super().__init__(vars(fixtures), trace_function=self.trace_function, trace_method=self.trace_method)
        self.surface, self.factories = surface, fixtures.FACTORIES
        self.called, self.returned_classes = set(), set()

    def __missing__(self, name):
        factory = self.factories[name]
        self[name] = factory(*map(self.__getitem__, inspect.signature(factory).parameters))
        return self[name]

    def trace_function(self, function):
        if hasattr(function, "__qualname__") and hasattr(function, "__module__"):
            self.called.add(self.surface.get_qualified_name(function))
        return function

    def trace_method(self, receiver, name):
        cls = receiver if isinstance(receiver, type) else type(receiver)
        if owner := self.surface.get_public_members(cls).get(name):
            self.called.add(f"{owner}.{name}")
        return self.trace_function(getattr(receiver, name))

    def evaluate(self, source):
        module = ast.fix_missing_locations(CallTracer().visit(ast.parse(source)))
        result = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, "<case>", "exec"), self)
        return result and eval(compile(ast.Expression(result), "<case>", "eval"), self)

    def get_outcome(self, function, name=""):
        try:
            value = function()
            if self.surface.is_core_class(type(value)):
                self.returned_classes.add(type(value))
            return value, {"value": self.surface.describe_value(value, name)}
        except Exception as error:
            # NVIDIA's core propagates the ArgumentError of our bindings, where NVIDIA's bindings raise its base class.
            class_names = [cls.__name__ for cls in type(error).__mro__ if cls.__name__ != "ArgumentError"]
            return None, {"error": class_names, "message": str(error)[:200]}


def run_case(case, surface, fixtures):
    namespace = CaseNamespace(surface, fixtures)
    result_name = "handle" if case.source.endswith(".__cuda_stream__()") else ""
    value, outcome = namespace.get_outcome(lambda: namespace.evaluate(case.source), result_name)
    outcomes = {case.source: outcome}
    if case.kind == "properties":
        for name in surface.get_property_names(value):
            outcomes[f"{case.source}.{name}"] = namespace.get_outcome(partial(getattr, value, name), name)[1]
    methods = set().union(*map(surface.get_methods, namespace.returned_classes))
    del value
    namespace.clear()
    return {"outcomes": outcomes, "called": sorted(namespace.called), "required": sorted(methods)}


def serve_case(packages, connection):
    """The main function of a process that fixtures.run_in_child() spawns."""
    select_packages(packages)
    from differential import fixtures, surface

    fixtures.start_process()
    source, values = connection.recv()
    namespace = CaseNamespace(surface, fixtures)
    namespace.update(values)
    connection.send(namespace.get_outcome(lambda: namespace.evaluate(source))[1])


def write_record(output, record):
    print(json.dumps(record), file=output, flush=True)


def run_cases(cases, progress, output, surface, fixtures):
    """Run the cases from index `progress[0]`, until the end or until a case leaves the device unusable."""
    fixtures.start_process()
    while progress[0] < len(cases):
        signal.alarm(CASE_TIMEOUT_SECONDS)
        record = run_case(cases[progress[0]], surface, fixtures)
        is_usable = fixtures.reset_device()
        write_record(output, record)
        progress[0] += 1
        if not is_usable:
            break


def main(output_path, packages, *case_files):
    select_packages(packages)
    from differential import case_files as case_reader
    from differential import fixtures, surface

    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if "stubbed" in case_files:
        from differential import stubs

        stubs.install_stubs()
    cases = [case for name in case_files for case in case_reader.read_cases(name)]
    progress = memoryview(mmap.mmap(-1, 8)).cast("q")
    with Path(output_path).open("a", encoding="utf-8") as output:
        write_record(output, {"outcomes": {}, "called": [], "required": sorted(surface.get_required_callables([]))})
        while progress[0] < len(cases):
            if (pid := os.fork()) == 0:
                run_cases(cases, progress, output, surface, fixtures)
                os._exit(0)
            if exit_code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
                assert exit_code < 0, f"the worker failed in {cases[progress[0]]}"
                write_record(output, {"outcomes": {cases[progress[0]].source: {}}, "called": [], "required": []})
                progress[0] += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
