# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The memory layout of a kernel's parameters and variables. Attribute queries use it without compiling the kernel."""

from typing import NamedTuple

from ..ptx.linker import find_reachable_symbols
from ..ptx.syntax import Function, Module, Variable, align_up, compute_offsets

# The driver reserves this much shared memory per block, which Cooperative Groups uses as scratch space.
RESERVED_SHARED_SIZE = 1024
# An unmapped guard region after each shared variable, so that an overrun cannot access the next variable.
SHARED_GUARD_SIZE = 4096
PARAMETER_WINDOW = 0x1F20_0000_0000
CODE_BASE_SYMBOL = "<code>"  # The launch constant that holds the address of the module's first function.
FUNCTION_SPACING = 16


class Frame(NamedTuple):
    """The local memory of a function: results and parameters (except in a kernel), then local variables."""

    offsets: dict[int, int]  # Keyed by `id(variable)`.
    size: int


class KernelLayout:
    def __init__(self, module: Module, kernel: Function) -> None:
        self.module, self.kernel = module, kernel
        symbols = find_reachable_symbols(module, kernel)
        self.functions = [symbol for symbol in symbols if isinstance(symbol, Function)]
        self.parameter_offsets, self.parameter_size = compute_offsets(kernel.parameters)

        declared = {
            function.name: [item for item in function.iterate_statements() if isinstance(item, Variable)]
            for function in self.functions
        }
        variables = [item for item in symbols if isinstance(item, Variable)]
        variables += [item for group in declared.values() for item in group]
        shared = [item for item in variables if item.space == "shared"]
        self.dynamic_shared = [item for item in shared if item.linkage == "extern" and not item.size]
        self.static_shared = [item for item in shared if item.linkage != "extern" or item.size]
        self.static_shared_size = compute_offsets(self.static_shared)[1]
        self.shared_offsets: dict[int, int] = {}
        end = RESERVED_SHARED_SIZE
        for variable in self.static_shared:
            self.shared_offsets[id(variable)] = align_up(end + SHARED_GUARD_SIZE, max(variable.alignment, 16))
            end = self.shared_offsets[id(variable)] + variable.size
        self.dynamic_offset = align_up(
            end + SHARED_GUARD_SIZE, max([1024, *(item.alignment for item in self.dynamic_shared)])
        )
        self.shared_offsets |= {id(variable): self.dynamic_offset for variable in self.dynamic_shared}

        self.local_size = compute_offsets([item for item in declared[kernel.name] if item.space == "local"])[1]
        frame_variables = {
            function.name: _list_frame_variables(function, declared[function.name]) for function in self.functions
        }
        alignment = max([16, *(variable.alignment for group in frame_variables.values() for variable in group)])
        self.frames: dict[str, Frame] = {}
        for name, group in frame_variables.items():
            offsets, size = compute_offsets(group)
            self.frames[name] = Frame(dict(zip(map(id, group), offsets, strict=True)), align_up(size, alignment))


def _list_frame_variables(function: Function, declared: list[Variable]) -> list[Variable]:
    call_parameters = [] if function.is_kernel else function.results + function.parameters
    # Local arrays come last, so that an overrun is outside the frame and is detected.
    return call_parameters + [item for space in ("param", "local") for item in declared if item.space == space]
