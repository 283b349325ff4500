# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.nvvm."""

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import nvvm

    return {"nvvm": nvvm}


CASES = [
    BenchmarkCase("nvvm: IR version", "nvvm.ir_version()", "int n[4]; nvvmIRVersion(n, n + 1, n + 2, n + 3)"),
    BenchmarkCase(
        "nvvm: a program with one module",
        "p = nvvm.create_program(); nvvm.add_module_to_program(p, b'; empty', 7, 'm'); nvvm.destroy_program(p)",
        'nvvmProgram p; nvvmCreateProgram(&p); nvvmAddModuleToProgram(p, "; empty", 7, "m"); nvvmDestroyProgram(&p)',
    ),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, needs_gpu=False, header="nvvm.h")
