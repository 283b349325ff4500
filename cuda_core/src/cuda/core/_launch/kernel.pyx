# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Library (CUlibrary) and Kernel (CUkernel). Both are context-independent."""

cimport cython

from cuda.core._runtime.backpressure cimport limit_pending_unloads
from cuda.core._runtime.deferred_release cimport UNLOADING, submit_release
from cuda.core._runtime.owned_handle cimport HandleRelease, create_handle_release
from cuda.core._runtime.process cimport can_release, check_status, ensure_driver_initialized, require_same_process

import warnings
from collections import namedtuple
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import create_driver_error, handle_return
from cuda.core._launch.signature import build_signature, demangle_symbol
from cuda.core._launch.type_info import ParameterTypeInfo

if TYPE_CHECKING:
    from cuda.core._launch.attributes import KernelAttributes
    from cuda.core._launch.occupancy import KernelOccupancy
    from cuda.core._launch.signature import Signature
    from cuda.core._program.object_code import ObjectCode

ParamInfo = namedtuple("ParamInfo", ["offset", "size"], module=__name__)


cdef cy.CUresult unload_library(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    # The status is ignored: cuLibraryUnload synchronizes every context that loaded the library, and returns the errors
    # of unrelated kernels.
    cy.cuLibraryUnload(<cy.CUlibrary>handle)
    return cy.CUDA_SUCCESS


cdef class Library(Resource):
    """A CUlibrary. It is never unloaded once a raw handle is exported, because the receiver may use or unload it."""

    def __init__(self, code: bytes, name: str) -> None:
        ensure_driver_initialized()
        limit_pending_unloads()
        self.code_size = len(code)
        result = driver.cuLibraryLoadData(code, [], [], 0, [], [], 0)
        self.library = <cy.CUlibrary><size_t>int(handle_return(result, f"loading {name}"))

    def __dealloc__(self):
        if self.library != NULL and not self.is_handle_exported and can_release(self):
            release = create_handle_release(HandleRelease, unload_library, self.library, None, "unloading code")
            release.size, release.cost = self.code_size, UNLOADING
            submit_release(release)

    @property
    def handle(self) -> driver.CUlibrary:
        require_same_process(self)
        return driver.CUlibrary(<size_t>self.library)

    def get_kernel(self, symbol: bytes, type_info: ParameterTypeInfo) -> Kernel:
        status, handle = driver.cuLibraryGetKernel(self.handle, symbol)
        if status == cy.CUDA_ERROR_NOT_FOUND:
            raise create_driver_error(status, f"looking up the kernel {symbol.decode()!r}", self.format_kernel_list())
        check_status(status, f"looking up the kernel {symbol.decode()!r}")
        return create_kernel(int(handle), self, type_info)

    def format_kernel_list(self) -> str:
        count = handle_return(driver.cuLibraryGetKernelCount(self.handle))
        kernels = handle_return(driver.cuLibraryEnumerateKernels(count, self.handle)) if count else []
        symbols = sorted([handle_return(driver.cuKernelGetName(kernel)).decode() for kernel in kernels])
        names = [
            symbol if demangle_symbol(symbol) == symbol else f"{symbol} ({demangle_symbol(symbol)})"
            for symbol in symbols
        ]
        remedy = 'Declare a kernel extern "C", or pass its name to compile() in name_expressions.'
        return f"Available kernels: {', '.join(names) or 'none'}. {remedy}"


cdef class Kernel:
    """A device function that launch() can run. Create one with ObjectCode.get_kernel()."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Kernel cannot be created directly. Use ObjectCode.get_kernel() or Kernel.from_handle().")

    @staticmethod
    def from_handle(handle: int | driver.CUkernel, mod: ObjectCode | None = None) -> Kernel:
        """Wrap a CUkernel without taking ownership. `mod`, the ObjectCode that contains it, is kept alive."""
        if not isinstance(handle, (int, driver.CUkernel)):
            raise TypeError(f"handle must be an integer or a CUkernel, not {type(handle).__name__}")
        ensure_driver_initialized()
        library = handle_return(driver.cuKernelGetLibrary(handle), f"looking up the kernel {int(handle):#x}")
        if mod is None:
            return create_kernel(int(handle), None, ParameterTypeInfo())
        if not hasattr(mod, "_load_library"):
            raise TypeError(f"mod must be an ObjectCode or None, not {type(mod).__name__}")
        if int(library) != int(mod._load_library().handle):
            warnings.warn("mod does not contain the kernel, so it does not keep the kernel loaded.", stacklevel=1)
            return create_kernel(int(handle), None, ParameterTypeInfo())
        return mod.get_kernel(handle_return(driver.cuKernelGetName(handle)))

    @property
    def handle(self) -> driver.CUkernel:
        if self.library is not None:
            self.library.is_handle_exported = True
        return driver.CUkernel(<size_t>self.kernel)

    @property
    def signature(self) -> Signature:
        """The parameter types that launch() uses to check and convert arguments."""
        return get_argument_packer(self).signature

    @property
    def attributes(self) -> KernelAttributes:
        """The kernel's attributes on the current device, such as its register count and shared memory size."""
        if self.cached_attributes is None:
            from cuda.core._launch.attributes import KernelAttributes

            attributes = KernelAttributes(copy_kernel(self), <size_t>self.kernel)
            with cython.critical_section(self):
                if self.cached_attributes is None:
                    self.cached_attributes = attributes
        return self.cached_attributes

    @property
    def occupancy(self) -> KernelOccupancy:
        """Occupancy queries for this kernel."""
        if self.cached_occupancy is None:
            from cuda.core._launch.occupancy import KernelOccupancy

            occupancy = KernelOccupancy(copy_kernel(self), <size_t>self.kernel)
            with cython.critical_section(self):
                if self.cached_occupancy is None:
                    self.cached_occupancy = occupancy
        return self.cached_occupancy

    @property
    def num_arguments(self) -> int:
        return get_argument_packer(self).count

    @property
    def arguments_info(self) -> list[ParamInfo]:
        """The offset and size of each parameter, in bytes."""
        return [ParamInfo(parameter.offset, parameter.size) for parameter in self.signature.parameters]

    def _ensure_shared_memory_limit(self, size: int, device_id: int) -> None:
        ensure_shared_memory_limit(self, size, device_id)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel):
            return NotImplemented
        return self.kernel == (<Kernel>other).kernel

    def __hash__(self) -> int:
        return hash(<size_t>self.kernel)

    def __repr__(self) -> str:
        return f"<Kernel {self.signature}>"


def get_kernel_handle(kernel: Kernel) -> int:
    """Return the CUkernel without marking it as exported, which would prevent the library from being unloaded."""
    return <size_t>(<Kernel?>kernel).kernel


cdef Kernel copy_kernel(Kernel kernel):
    """Return a copy for a KernelView that `kernel` caches. A reference cycle would delay unloading the library."""
    cdef Kernel copy = create_kernel(<size_t>kernel.kernel, kernel.library, kernel.type_info)
    copy.shared_memory_limits = kernel.shared_memory_limits
    return copy


cdef Kernel create_kernel(size_t handle, Library library, object type_info):
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.kernel, kernel.library = <cy.CUkernel>handle, library
    kernel.type_info, kernel.shared_memory_limits = type_info, {}
    return kernel


cdef int ensure_shared_memory_limit(Kernel kernel, size_t size, int device_id) except -1:
    if size and size > <size_t>kernel.shared_memory_limits.get(device_id, 0):
        from cuda.core._launch.shared_memory import opt_in_shared_memory

        limit = opt_in_shared_memory(<size_t>kernel.kernel, kernel.signature.name, size, device_id)
        kernel.shared_memory_limits[device_id] = limit
    return 0


cdef ArgumentPacker get_argument_packer(Kernel kernel):
    if kernel.packer is not None:
        return kernel.packer
    ensure_driver_initialized()
    layout = []
    handle = get_kernel_handle(kernel)
    while (result := driver.cuKernelGetParamInfo(handle, len(layout)))[0] != cy.CUDA_ERROR_INVALID_VALUE:
        layout.append(handle_return(result, "reading a kernel's parameters"))
    symbol = handle_return(driver.cuKernelGetName(handle), "reading a kernel's name").decode()
    packer = ArgumentPacker(build_signature(symbol, layout, kernel.type_info))
    # Never replace an existing packer: another thread may already be launching with it.
    with cython.critical_section(kernel):
        if kernel.packer is None:
            kernel.packer = packer
    return kernel.packer
