# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Validation of compiler options against the installed NVVM."""

from collections.abc import Sequence

EMPTY_KERNEL = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-\
v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
define void @empty() {{
  ret void
}}
!nvvmir.version = !{{!0}}
!0 = !{{i32 {}, i32 {}, i32 {}, i32 {}}}
"""


def check_nvvm_compiler_options(options: Sequence[str]) -> bool:
    """Return whether NVVM compiles a module with `options`. Return False if NVVM is not installed."""
    from cuda.bindings import nvvm
    from cuda.pathfinder import DynamicLibNotFoundError

    if isinstance(options, str | bytes):
        raise TypeError(f"options must be a list of options, such as [{options!r}]")
    try:
        program = nvvm.create_program()
    except DynamicLibNotFoundError:
        return False
    try:
        module = EMPTY_KERNEL.format(*nvvm.ir_version()).encode()
        nvvm.add_module_to_program(program, module, len(module), "empty")
        nvvm.compile_program(program, len(options), [*options])
    except nvvm.nvvmError:
        return False
    finally:
        nvvm.destroy_program(program)
    return True
