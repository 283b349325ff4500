# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles a kernel, and every function that it can call, to host machine code."""

import functools
import weakref
from dataclasses import dataclass

from llvmlite import binding as llvm  # type: ignore[import-untyped]

from ..executor import grid, rounding
from ..ptx.syntax import UnsupportedError
from . import comparisons, control_flow, floats, integers, memory, synchronization  # noqa: F401 - registers handlers
from .function import CompilationUnit, FunctionCompiler, InstructionLocation
from .layout import KernelLayout

# The device system calls that the driver provides, with their parameter counts.
SYSTEM_CALLS = {"vprintf": 2, "__assertfail": 5, "malloc": 1, "free": 1, "cudaGraphSetConditional": 2}
MAX_LOCAL_SIZE = 512 * 1024
# Local memory for recursion, in addition to one frame per function. The default GPU stack size limit is 1 KiB.
RECURSION_LOCAL_SIZE = 64 * 1024
# For a function with more IR lines than this, the optimizing register allocator takes seconds, so LLVM's linear-time
# allocator is used instead.
_MAX_OPTIMIZED_LINES = 5000


@dataclass(eq=False)
class CompiledKernel:
    layout: KernelLayout
    address: int
    locations: list[InstructionLocation]
    constants: list[str]
    local_size: int
    call_frame_size: int
    stack_size: int
    stack_margin: int  # The maximum host stack usage of one frame and the executor functions that it calls.


def compile_kernel(layout: KernelLayout) -> CompiledKernel:
    """Compile the kernel of `layout`. Raise PtxError for invalid PTX, and UnsupportedError for unsimulated features."""
    unit = CompilationUnit(layout)
    bodies, frame_sizes = [], []
    for function in layout.functions:
        if function.is_kernel and function is not layout.kernel:
            continue
        if function.body is None and SYSTEM_CALLS.get(function.name) != len(function.parameters):
            raise UnsupportedError(f"the external function {function.name}")
        compiler = FunctionCompiler(unit, function)
        bodies.append(compiler.compile())
        # In the worst case, LLVM spills every value to its own stack slot.
        frame_sizes.append(16 * compiler.builder.name_count + 1024)
    local_size = sum(frame.size for frame in layout.frames.values()) + unit.call_frame_size
    if local_size > MAX_LOCAL_SIZE:
        raise UnsupportedError(f"{local_size} bytes of local memory (a thread has at most {MAX_LOCAL_SIZE})")
    recursion_size = RECURSION_LOCAL_SIZE * (len(bodies) > 1)
    ir_text = "\n".join([*bodies, *unit.declarations.values(), '!0 = !{!"branch_weights", i32 1, i32 2000}'])
    context = llvm.create_context()
    engine = _create_engine(ir_text, context, optimize=max(body.count("\n") for body in bodies) < _MAX_OPTIMIZED_LINES)
    kernel = CompiledKernel(
        layout=layout,
        address=engine.get_function_address(f"f{unit.function_indices[layout.kernel.name]}"),
        locations=unit.locations,
        constants=[*unit.constants],
        local_size=local_size + recursion_size,
        call_frame_size=unit.call_frame_size,
        stack_size=sum(frame_sizes) + 8 * recursion_size,
        stack_margin=max(frame_sizes) + 16384,
    )
    # The engine must be closed before its context, and the garbage collector does not guarantee that order.
    weakref.finalize(kernel, _close_engine, engine, context).atexit = False
    return kernel


def _close_engine(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    engine.close()
    context.close()


@functools.cache
def _initialize_native_target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in (grid.RUNTIME_FUNCTIONS | rounding.RUNTIME_FUNCTIONS).items():
        llvm.add_symbol(f"simulator.{name}", address)
    return llvm.Target.from_triple(llvm.get_process_triple())


def _create_engine(ir_text: str, context: llvm.ContextRef, *, optimize: bool) -> llvm.ExecutionEngine:
    features = llvm.get_host_cpu_features().flatten()
    target_machine = _initialize_native_target().create_target_machine(
        llvm.get_host_cpu_name(), features, opt=int(optimize), jit=True
    )
    module = llvm.parse_assembly(ir_text, context)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    if optimize:
        passes.add_simplify_cfg_pass()
    passes.add_dead_code_elimination_pass()
    passes.run(module, llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, target_machine)
    engine.finalize_object()
    return engine
