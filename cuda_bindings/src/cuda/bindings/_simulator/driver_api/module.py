# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Module Management section of cuda.h, which includes the linker."""

import ctypes

from cuda.bindings import driver

from .. import cubin
from ..model.context import get_current_context
from ..model.errors import raise_unless
from ..model.library import Function, Library, Module
from ..model.link_state import LinkState
from ..model.program import get_program, read_image_file
from ..model.structs import get_enum_member
from .arguments import Pointer
from .dispatch import export_as, export_function
from .library import cuLibraryGetKernel, load_with_jit_options


def _load_module(
    image: bytes | int, count: int = 0, options: Pointer | None = None, values: Pointer | None = None
) -> Module:
    context = get_current_context()
    library = Library(load_with_jit_options(image, count, options, values))
    for handle in (library, *library.kernels.values()):
        handle.unregister()
    return library.get_module(context)


@export_function
def cuModuleLoad(path: bytes) -> Module:
    return _load_module(read_image_file(path))


@export_as("cuModuleLoadData cuModuleLoadFatBinary")
def cuModuleLoadData(image: int) -> Module:
    return _load_module(image)


@export_function
def cuModuleLoadDataEx(image: int, count: int, options: Pointer | None, values: Pointer | None) -> Module:
    return _load_module(image, count, options, values)


@export_function
def cuModuleUnload(module: Module) -> None:
    raise_unless(not module.library.is_live, "NOT_PERMITTED", "the module is owned by a library; use cuLibraryUnload")
    module.library.unload()


@export_function
def cuModuleGetLoadingMode() -> int:
    return int(get_enum_member(driver.CUmoduleLoadingMode, "LAZY_LOADING"))


@export_function
def cuModuleGetFunction(module: Module, name: bytes) -> Function:
    return module.functions[cuLibraryGetKernel(module.library, name).name]


@export_function
def cuModuleGetFunctionCount(module: Module) -> int:
    return len(module.functions)


@export_function
def cuModuleEnumerateFunctions(result: Pointer, count: int, module: Module) -> None:
    for index, function in zip(range(count), module.functions.values(), strict=False):
        result[index] = function


@export_function
def cuModuleGetGlobal_v2(module: Module, name: bytes) -> tuple[int, int]:
    return module.get_global_range(name)


@export_function
def cuLinkCreate_v2(count: int, options: int, values: int, result: Pointer) -> None:
    get_current_context()
    result[0] = LinkState()


@export_function
def cuLinkAddData_v2(
    link_state: LinkState, input_type: int, data: int, size: int, name: int, count: int, options: int, values: int
) -> None:
    raise_unless(data and size)
    link_state.add_input(_get_input_type_name(input_type), ctypes.string_at(data, size))


@export_function
def cuLinkAddFile_v2(
    link_state: LinkState, input_type: int, path: bytes, count: int, options: int, values: int
) -> None:
    link_state.add_input(_get_input_type_name(input_type), read_image_file(path))


def _get_input_type_name(input_type: int) -> str:
    return {0: "CUBIN", 1: "PTX"}.get(input_type, str(input_type))


@export_function
def cuLinkComplete(link_state: LinkState) -> tuple[int, int]:
    raise_unless(link_state.units, detail="no input was added to the link")
    get_program(link_state.units)
    image = cubin.embed_ptx(cubin.EMPTY_CUBIN, link_state.units)
    link_state.output = ctypes.create_string_buffer(image, len(image))
    return ctypes.addressof(link_state.output), len(image)


@export_function
def cuLinkDestroy(link_state: LinkState) -> None:
    link_state.unregister()
