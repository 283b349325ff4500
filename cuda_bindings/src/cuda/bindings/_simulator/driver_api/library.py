# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Library Management section of cuda.h."""

import ctypes

from cuda.bindings import driver

from ..model.context import get_current_context
from ..model.device import Device
from ..model.errors import DriverError, raise_unless
from ..model.library import Function, Kernel, Library, Module
from ..model.program import Program, load_program, read_image_file
from ..model.state import state
from ..model.structs import get_enum_name
from .arguments import Pointer, intern_c_string, read_array
from .dispatch import export_function


def load_with_jit_options(image: bytes | int, count: int, options: Pointer | None, values: Pointer | None) -> Program:
    """Load `image`. The log buffers are the only JIT options that have an effect."""
    option_indices = {
        get_enum_name(driver.CUjit_option, option): index for index, option in enumerate(read_array(options, count))
    }
    logs = {"INFO": "", "ERROR": ""}
    try:
        return load_program(image)
    except DriverError as error:
        logs["ERROR"] = error.detail
        raise
    finally:
        for log, text in logs.items():
            buffer_index = option_indices.get(f"{log}_LOG_BUFFER")
            size_index = option_indices.get(f"{log}_LOG_BUFFER_SIZE_BYTES")
            if (
                values
                and buffer_index is not None
                and size_index is not None
                and values[buffer_index]
                and values[size_index] % 2**32
            ):
                data = text.encode()[: values[size_index] % 2**32 - 1]
                ctypes.memmove(values[buffer_index], data + b"\0", len(data) + 1)
                values[size_index] = len(data)


@export_function
def cuLibraryLoadData(
    image: int,
    options: Pointer | None,
    values: Pointer | None,
    count: int,
    library_options: int,
    library_option_values: int,
    library_option_count: int,
) -> Library:
    return Library(load_with_jit_options(image, count, options, values))


@export_function
def cuLibraryLoadFromFile(
    path: bytes,
    options: Pointer | None,
    values: Pointer | None,
    count: int,
    library_options: int,
    library_option_values: int,
    library_option_count: int,
) -> Library:
    return Library(load_with_jit_options(read_image_file(path), count, options, values))


@export_function
def cuLibraryUnload(library: Library) -> None:
    library.unload()


@export_function
def cuLibraryGetKernel(library: Library, name: bytes) -> Kernel:
    kernel_name = name.decode(errors="replace")
    kernel = library.kernels.get(kernel_name)
    if kernel is None:
        available_names = ", ".join([*library.kernels][:20]) or "none"
        raise DriverError("NOT_FOUND", f"the module has no kernel {kernel_name!r}; its kernels are: {available_names}")
    return kernel


@export_function
def cuLibraryGetKernelCount(library: Library) -> int:
    return len(library.kernels)


@export_function
def cuLibraryEnumerateKernels(result: Pointer, count: int, library: Library) -> None:
    for index, kernel in zip(range(count), library.kernels.values(), strict=False):
        result[index] = kernel


@export_function
def cuLibraryGetModule(library: Library) -> Module:
    return library.get_module(get_current_context())


@export_function
def cuLibraryGetGlobal(library: Library, name: bytes) -> tuple[int, int]:
    return cuLibraryGetModule(library).get_global_range(name)


@export_function
def cuLibraryGetManaged(library: Library, name: bytes) -> tuple[int, int]:
    address, size = cuLibraryGetGlobal(library, name)
    raise_unless(state.address_space.get_allocation(address).kind == "managed", "NOT_FOUND")
    return address, size


@export_function
def cuKernelGetFunction(kernel: Kernel) -> Function:
    return Function.resolve(kernel.handle)


@export_function
def cuKernelGetLibrary(kernel: Kernel) -> Library:
    return kernel.library


@export_function
def cuKernelGetName(kernel: Kernel) -> int:
    return intern_c_string(kernel.name.encode())


@export_function
def cuKernelGetParamCount(kernel: Kernel) -> int:
    return len(kernel.layout.parameter_offsets)


@export_function
def cuKernelGetParamInfo(kernel: Kernel, index: int) -> tuple[int, int]:
    return cuKernelGetFunction(kernel).get_parameter_info(index)


@export_function
def cuKernelGetAttribute(attribute: str, kernel: Kernel, device: Device) -> int:
    return kernel.get_attributes(device).get(attribute, 0)


@export_function
def cuKernelSetAttribute(attribute: str, value: int, kernel: Kernel, device: Device) -> None:
    kernel.attribute_overrides.setdefault(device, {})[attribute] = kernel.validate_attribute(attribute, value)


@export_function
def cuKernelSetCacheConfig(kernel: Kernel, config: str, device: Device) -> None:
    """Do nothing: caches are not simulated."""
