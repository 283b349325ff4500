# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Function: a callable kernel that selects its device and stream from its arguments."""

from cpython.sequence cimport PySequence_Fast_ITEMS

cimport cuda.bindings.cydriver as cy
from cuda.core._base.dlpack cimport kDLCUDA
from cuda.core._interop.array_import cimport View, get_view_allocation
from cuda.core._launch.config cimport create_config
from cuda.core._launch.kernel cimport Kernel
from cuda.core._launch.launcher cimport launch_in_stream
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._runtime.allocation cimport UNKNOWN_DEVICE, Allocation
from cuda.core._runtime.context_state cimport ContextState, get_current_context, get_primary_context
from cuda.core._runtime.framework_adapter cimport (
    FrameworkAdapter,
    find_adapter,
    get_active_adapters,
    get_framework_stream_state,
)
from cuda.core._runtime.stream_state cimport (
    StreamState,
    get_default_stream_state,
    is_default_stream,
    resolve_foreign_stream,
)
from cuda.core._stream cimport Stream, bind_stream, wrap_foreign_stream

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from cuda.core.typing import IsStreamType


cdef class Function:
    """A callable kernel. Create one with `module[name]`."""

    cdef object load_kernel
    cdef dict kernels
    cdef int device_id

    def __init__(self, load_kernel: Callable[[int], Kernel], device_id: int) -> None:
        self.load_kernel, self.device_id = load_kernel, device_id
        self.kernels = {device_id: load_kernel(device_id)}

    @property
    def kernel(self) -> Kernel:
        """The Kernel for the device that was current at creation, for use with launch() and graphs."""
        return self.kernels[self.device_id]

    def __call__(
        self,
        *arguments: object,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        shmem_size: int | None = None,
        stream: IsStreamType | None = None,
    ) -> None:
        """Launch the kernel. Arguments are checked and converted as in launch().

        If `stream` is None, the kernel runs on the device of the first array, after the pending work on its arguments.
        It uses the current stream of torch or CuPy if there is one, and otherwise the legacy default stream.
        """
        cdef StreamState stream_state
        if stream is None:
            stream_state = select_stream(arguments, self.device_id)
        else:
            stream_state = bind_stream(
                stream if isinstance(stream, Stream) else wrap_foreign_stream(stream), self.device_id
            )
        cdef int device_id = stream_state.context.device_id
        cdef Kernel kernel = self.kernels.get(device_id)
        if kernel is None:
            kernel = self.kernels.setdefault(device_id, self.load_kernel(device_id))
        config = create_config(grid, block, shmem_size)
        launch_in_stream(
            stream_state, config, kernel, PySequence_Fast_ITEMS(arguments), len(arguments), stream is None
        )

    def __repr__(self) -> str:
        return f"<Function {self.kernel.signature}>"


cdef StreamState select_stream(tuple arguments, int fallback_device_id):
    cdef FrameworkAdapter adapter = None
    cdef ContextState context = None
    cdef size_t handle = 0
    cdef int device_id = -1, value_device_id
    for value in arguments:
        if not isinstance(value, (int, float)):
            adapter = locate_argument(value, &value_device_id)
            device_id = value_device_id if device_id < 0 else device_id
            if adapter is not None and value_device_id == device_id >= 0:
                handle = adapter.get_current_stream(device_id)
                break
    else:
        # No argument is a framework array, but an address or a Buffer may refer to memory that a framework is using.
        context = get_current_context()
        if device_id < 0:
            device_id = fallback_device_id if context is None else context.device_id
        for adapter in get_active_adapters():
            if handle := adapter.get_current_stream(device_id):
                break
    if not is_default_stream(<cy.CUstream>handle):
        return get_framework_stream_state(adapter, handle, device_id)
    if context is None:
        context = get_current_context()
    if context is None or context.device_id != device_id:
        context = get_primary_context(device_id)
    return get_default_stream_state(<cy.CUstream>resolve_foreign_stream(handle), context)


cdef FrameworkAdapter locate_argument(object value, int* device_id):
    """Store the device of `value`, or -1, in `device_id`. Return the adapter whose current stream applies, or None."""
    cdef FrameworkAdapter adapter
    cdef Allocation allocation = None
    device_id[0] = -1
    if isinstance(value, Buffer):
        allocation = get_allocation(<Buffer>value)
        if allocation.adapter is None and allocation.size:
            device_id[0] = value.device_id if allocation.device_id == UNKNOWN_DEVICE else allocation.device_id
    elif (adapter := find_adapter(value)) is not None:
        device_id[0] = adapter.get_device_id(value)
        return adapter if adapter.has_current_stream else None
    elif hasattr(value, "__dlpack_device__"):
        device_type, ordinal = value.__dlpack_device__()
        device_id[0] = ordinal if device_type == kDLCUDA else -1
        if isinstance(value, View):
            allocation = get_view_allocation(<View>value)
    elif isinstance(tensor_map_allocation := getattr(value, "_allocation", None), Allocation):
        # `value` is a TensorMapDescriptor.
        allocation, device_id[0] = tensor_map_allocation, value.device.device_id
    if allocation is None or allocation.adapter is None:
        return None
    device_id[0] = allocation.framework_device_id
    return allocation.adapter
