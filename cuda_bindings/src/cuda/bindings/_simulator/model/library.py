# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Loaded code. A Library and its Kernels are context-independent. A Module and its Functions belong to a context."""

from __future__ import annotations

import ctypes
import math
import struct

from ..codegen.layout import CODE_BASE_SYMBOL, FUNCTION_SPACING, KernelLayout
from ..ptx.syntax import Address, FloatLiteral, MaskedAddress, Operand, Variable
from .allocation import Allocation, allocate_memory
from .context import Context, get_current_context
from .device import ARCHITECTURE, DEVICE_ATTRIBUTES, Device
from .errors import DriverError, raise_unless
from .handle import Handle
from .program import Program
from .state import state

REGISTER_COUNT = 32  # Reported for every kernel, because only ptxas can determine the actual register count.
_CLUSTER_DIMENSION_ATTRIBUTES = ("REQUIRED_CLUSTER_WIDTH", "REQUIRED_CLUSTER_HEIGHT", "REQUIRED_CLUSTER_DEPTH")
_SETTABLE_ATTRIBUTES = {
    "PREFERRED_SHARED_MEMORY_CARVEOUT": range(-1, 101),
    "NON_PORTABLE_CLUSTER_SIZE_ALLOWED": range(2),
    "CLUSTER_SCHEDULING_POLICY_PREFERENCE": range(3),
    **dict.fromkeys(_CLUSTER_DIMENSION_ATTRIBUTES, range(17)),
}


class Library(Handle):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.kernels = {name: Kernel(self, name) for name in program.kernels}
        self.modules: dict[Context, Module] = {}
        self.managed_variables: dict[str, Allocation] = {}

    def get_module(self, context: Context) -> Module:
        if context not in self.modules:
            self.modules[context] = Module(self, context)
        return self.modules[context]

    def unload(self) -> None:
        for module in [*self.modules.values()]:
            module.context.wait_until_idle()
            module.unload()
        for allocation in self.managed_variables.values():
            state.address_space.remove(allocation, "unloading its library")
        for handle in (self, *self.kernels.values()):
            handle.unregister()


class Kernel(Handle):
    def __init__(self, library: Library, name: str) -> None:
        super().__init__()
        self.library, self.name = library, name
        self.attribute_overrides: dict[Device, dict[str, int]] = {}

    @property
    def layout(self) -> KernelLayout:
        return self.library.program.get_layout(self.name)

    def get_attributes(self, device: Device) -> dict[str, int]:
        layout, program = self.layout, self.library.program
        directives = layout.kernel.directives
        max_threads = math.prod(directives.get("reqntid") or directives.get("maxntid") or [1024])
        cluster_dims = [*directives["reqnctapercluster"], 1, 1] if directives.get("reqnctapercluster") else [0, 0, 0]
        return {
            "MAX_THREADS_PER_BLOCK": min(max_threads, 1024),
            "SHARED_SIZE_BYTES": layout.static_shared_size,
            "CONST_SIZE_BYTES": program.constant_size,
            "LOCAL_SIZE_BYTES": layout.local_size,
            "NUM_REGS": REGISTER_COUNT,
            "PTX_VERSION": program.module.target,
            "BINARY_VERSION": ARCHITECTURE,
            "MAX_DYNAMIC_SHARED_SIZE_BYTES": DEVICE_ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK"]
            - layout.static_shared_size,
            "PREFERRED_SHARED_MEMORY_CARVEOUT": -1,
            "CLUSTER_SIZE_MUST_BE_SET": "explicitcluster" in directives,
            **dict(zip(_CLUSTER_DIMENSION_ATTRIBUTES, cluster_dims, strict=False)),
            **self.attribute_overrides.get(device, {}),
        }

    def validate_attribute(self, attribute: str, value: int) -> int:
        max_dynamic_shared_size = (
            DEVICE_ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] - self.layout.static_shared_size
        )
        allowed_values = (
            _SETTABLE_ATTRIBUTES | {"MAX_DYNAMIC_SHARED_SIZE_BYTES": range(max_dynamic_shared_size + 1)}
        ).get(attribute, ())
        raise_unless(value in allowed_values, detail=f"{attribute} cannot be set to {value}")
        raise_unless(
            attribute not in _CLUSTER_DIMENSION_ATTRIBUTES or "reqnctapercluster" not in self.layout.kernel.directives,
            "NOT_PERMITTED",
        )
        return value


class Module(Handle):
    def __init__(self, library: Library, context: Context) -> None:
        super().__init__()
        self.library, self.context, self.program = library, context, library.program
        self.functions = {name: Function(self, kernel) for name, kernel in library.kernels.items()}
        self.variables: dict[str, Allocation] = {}
        self.code_address = state.address_space.reserve(FUNCTION_SPACING * len(self.program.module.functions))
        context.finalizers[self] = self.unload

    def unload(self) -> None:
        for allocation in self.variables.values():
            state.address_space.remove(allocation, "unloading its module")
        self.context.finalizers.pop(self, None)
        del self.library.modules[self.context]
        for handle in (self, *self.functions.values()):
            handle.unregister()

    def get_symbol_address(self, name: str) -> int:
        functions = self.program.module.functions
        if name == CODE_BASE_SYMBOL or name in functions:
            return self.code_address + FUNCTION_SPACING * (0 if name == CODE_BASE_SYMBOL else [*functions].index(name))
        return self.get_variable(name).start

    def get_variable(self, name: str) -> Allocation:
        """Return the variable `name`, allocating it on first use: a module that includes libcu++ declares thousands."""
        declaration = self.program.module.variables.get(name)
        if not declaration or declaration.space not in ("global", "const") or declaration.linkage == "extern":
            raise DriverError("NOT_FOUND", f"the module has no variable {name}")
        allocations = self.library.managed_variables if declaration.managed else self.variables
        if name not in allocations:
            allocations[name] = allocate_memory(
                max(declaration.size, 1),
                "managed" if declaration.managed else "device",
                f"the variable {name}",
                self.context.device,
                alignment=max(declaration.alignment, 256),
                context=None if declaration.managed else self.context,
                writable=declaration.space != "const",
            )
            data = b"".join(self._encode_element(declaration, value) for value in declaration.values)
            ctypes.memset(allocations[name].host_address, 0, declaration.size)
            ctypes.memmove(allocations[name].host_address, data, len(data))
        return allocations[name]

    def get_global_range(self, name: bytes) -> tuple[int, int]:
        """Return the address and size of the variable `name`."""
        variable = self.get_variable(name.decode(errors="replace"))
        return variable.start, variable.size

    def _encode_element(self, variable: Variable, value: Operand) -> bytes:
        size = variable.element_size
        if isinstance(value, FloatLiteral) and value.width != 8 * size:
            raise_unless(
                size in (4, 8),
                "INVALID_PTX",
                f"{variable.name} has a float initializer, but its elements are {size} bytes",
            )
            (number,) = struct.unpack(
                "<f" if value.width == 32 else "<d", value.bits.to_bytes(value.width // 8, "little")
            )
            return bytes(ctypes.c_float(number) if size == 4 else ctypes.c_double(number))
        return (self._evaluate_initializer(value) % (1 << 8 * size)).to_bytes(size, "little")

    def _evaluate_initializer(self, value: Operand) -> int:
        match value:
            case int():
                return value
            case FloatLiteral(bits):
                return bits
            case str():
                return self.get_symbol_address(value)
            case Address(str() as name, offset):
                return self.get_symbol_address(name) + offset
            case MaskedAddress(mask, inner):
                return (self._evaluate_initializer(inner) & mask) >> max(mask.bit_length() - 8, 0)
        raise DriverError("INVALID_PTX", "an initializer is neither a number nor an address")


class Function(Handle):
    def __init__(self, module: Module, kernel: Kernel) -> None:
        super().__init__()
        self.module, self.kernel = module, kernel
        self.attribute_overrides: dict[str, int] = {}

    @staticmethod
    def resolve(handle: int, context: Context | None = None) -> Function:
        """Return the function for a CUfunction, or for a CUkernel in `context` (by default the current context)."""
        instance = Handle.from_handle(handle)
        if isinstance(instance, Kernel):
            return instance.library.get_module(context or get_current_context()).functions[instance.name]
        return Function.from_handle(handle)

    def get_parameter_info(self, index: int) -> tuple[int, int]:
        """Return the offset and size of the kernel parameter `index`."""
        layout = self.kernel.layout
        raise_unless(index < len(layout.parameter_offsets))
        return layout.parameter_offsets[index], layout.kernel.parameters[index].size

    def get_attributes(self) -> dict[str, int]:
        return self.kernel.get_attributes(self.module.context.device) | self.attribute_overrides
