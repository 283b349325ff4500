# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""launch(): argument packing, stream ordering and the call to cuLaunchKernelEx."""

from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport uint64_t

from cuda.core._base.cpython cimport PyMethodDef, create_fastcall_function
from cuda.core._interop.array_import cimport ExternalArrayArguments
from cuda.core._interop.element_type cimport OPAQUE, STRUCT, ElementType, is_integer
from cuda.core._launch.argument_packer cimport ArgumentPacker, pack_arguments, release_packed_arguments
from cuda.core._launch.config cimport MAX_LAUNCH_ATTRIBUTES, fill_config
from cuda.core._launch.kernel cimport ensure_shared_memory_limit, get_argument_packer, initialize_library
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.backpressure cimport limit_pending_releases
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport PendingRelease, announce_launch, defer_release
from cuda.core._runtime.ordering cimport (
    add_allocation_producers,
    order_producers_after,
    record_allocation_use,
    record_implicit_use,
    wait_for_pending_uses,
    wait_for_producers,
)
from cuda.core._runtime.stream_state cimport is_default_stream, record_submission
from cuda.core._runtime.texture_registry cimport get_texture_key, live_textures, record_launch
from cuda.core._runtime.user_object cimport find_core_capture, retain_in_foreign_capture
from cuda.core._stream cimport Stream, bind_stream, wrap_foreign_stream

import warnings
from typing import TYPE_CHECKING

from cuda.core._launch.launch_errors import create_launch_error

if TYPE_CHECKING:
    from cuda.core.graph import GraphBuilder


cdef class GraphArrays:
    """The arrays of other libraries that a graph's kernel node uses."""


cdef int validate_and_launch(
    object stream, object config, object kernel, PyObject** values, Py_ssize_t count
) except -1:
    if not isinstance(config, LaunchConfig) or not isinstance(kernel, Kernel):
        raise TypeError(
            "config must be a LaunchConfig and kernel must be a Kernel, "
            f"not {type(config).__name__} and {type(kernel).__name__}"
        )
    cdef StreamState stream_state = bind_stream(stream if isinstance(stream, Stream) else convert_stream(stream), -1)
    return launch_in_stream(stream_state, <LaunchConfig>config, <Kernel>kernel, values, count, False)


cdef int launch_in_stream(
    StreamState stream, LaunchConfig config, Kernel kernel, PyObject** values, Py_ssize_t count, bint is_implicit
) except -1:
    """If `is_implicit`, core selected `stream`, and orders the launch after other recorded uses of the arguments."""
    cdef PackedArguments packed
    cdef ArgumentPacker packer = kernel.packer
    cdef bint is_pushed = False
    # A default stream needs a current context. For any other stream, the driver uses the stream's context.
    if packer is None or is_default_stream(stream.handle):
        is_pushed = push_context_if_needed(stream.context)
    try:
        if packer is None:
            packer = get_argument_packer(kernel)
        try:
            pack_arguments(packer, values, count, stream, &packed)
            return enqueue_kernel(stream, config, kernel, &packed, is_implicit and packed.allocation_count != 0)
        finally:
            release_packed_arguments(&packed)
    finally:
        pop_context_if_pushed(is_pushed)


cdef int enqueue_kernel(
    StreamState stream, LaunchConfig config, Kernel kernel, PackedArguments* packed, bint is_implicit
) except -1:
    cdef cy.CUlaunchConfig native
    cdef cy.CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES]
    cdef cy.CUstreamCaptureStatus capture_status = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef PyObject* arrays = packed.external_arrays
    cdef list producers = None if arrays == NULL else (<ExternalArrayArguments>arrays).producers
    cdef bint is_captured = stream.retained_objects is not None
    fill_config(config, &native, attributes)
    native.hStream = stream.handle
    initialize_library(kernel, stream.context)
    if native.sharedMemBytes:
        ensure_shared_memory_limit(kernel, native.sharedMemBytes, stream.context.device_id)
    if producers is not None or packed.requires_ordering or is_implicit:
        producers = wait_for_arguments(stream, packed, producers, is_implicit)
    announce_launch()
    with nogil:
        status = cy.cuLaunchKernelEx(&native, <cy.CUfunction>kernel.kernel, packed.pointers, NULL)
        if status == cy.CUDA_SUCCESS and not is_captured:
            cy.cuStreamIsCapturing(native.hStream, &capture_status)
            is_captured = capture_status != cy.CU_STREAM_CAPTURE_STATUS_NONE
    if status != cy.CUDA_SUCCESS:
        raise_launch_error(status, stream, config, kernel)
    record_launch(stream, is_captured)
    if is_captured:
        retain_captured_arguments(stream, kernel, packed)
    elif packed.allocation_count or (arrays != NULL and (<ExternalArrayArguments>arrays).retentions is not None):
        record_argument_uses(stream, packed, is_implicit)
    if producers is not None:
        order_producers_after(stream, producers)
    if arrays != NULL and (<ExternalArrayArguments>arrays).written_arrays is not None:
        (<ExternalArrayArguments>arrays).writing_adapter.mark_written((<ExternalArrayArguments>arrays).written_arrays)
    if not is_captured:
        limit_pending_releases()
    return 0


cdef int raise_launch_error(cy.CUresult status, StreamState stream, LaunchConfig config, Kernel kernel) except -1:
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        raise create_launch_error(status, kernel, config, stream.context.device_id, "launching")
    finally:
        pop_context_if_pushed(is_pushed)


cdef list wait_for_arguments(StreamState stream, PackedArguments* packed, list producers, bint is_implicit):
    """Order `stream` after the producers of the arguments. Return the producer streams to order after the launch."""
    cdef Py_ssize_t index
    for index in range(packed.allocation_count):
        allocation = <Allocation>packed.allocations[index]
        if is_implicit:
            wait_for_pending_uses(stream, allocation)
        if allocation.requires_ordering:
            producers = add_allocation_producers(producers, stream, allocation)
    return wait_for_producers(stream, producers)


cdef int record_argument_uses(StreamState stream, PackedArguments* packed, bint is_implicit) except -1:
    cdef Py_ssize_t index
    cdef uint64_t sequence = 0
    for index in range(packed.allocation_count):
        sequence = record_allocation_use(<Allocation>packed.allocations[index], stream, sequence)
        if is_implicit:
            record_implicit_use(<Allocation>packed.allocations[index], stream, sequence)
    if packed.external_arrays != NULL and (retentions := (<ExternalArrayArguments>packed.external_arrays).retentions):
        sequence = sequence or record_submission(stream)
        for retention in retentions:
            defer_release(<PendingRelease>retention, stream, sequence)
    return 0


cdef int retain_captured_arguments(StreamState stream, Kernel kernel, PackedArguments* packed) except -1:
    cdef list retained = find_core_capture(stream)
    if retained is not None:
        return retain_launch_arguments(retained, kernel, packed, stream.context.device_id, True)
    retained = []
    retain_launch_arguments(retained, kernel, packed, stream.context.device_id, False)
    return retain_in_foreign_capture(stream, retained)


cdef int retain_launch_arguments(
    list retained, Kernel kernel, PackedArguments* packed, int device_id, bint includes_foreign
) except -1:
    """Append core's objects in this launch to `retained`, and also other libraries' arrays if `includes_foreign`."""
    cdef Py_ssize_t index
    cdef GraphArrays graph_arrays
    retained.append(kernel)
    for index in range(packed.allocation_count):
        if includes_foreign or (<Allocation>packed.allocations[index]).adapter is None:
            retained.append(<object>packed.allocations[index])
    if includes_foreign and packed.external_arrays != NULL:
        graph_arrays = GraphArrays.__new__(GraphArrays)
        graph_arrays.arrays = (<ExternalArrayArguments>packed.external_arrays).arrays
        graph_arrays.retentions = (<ExternalArrayArguments>packed.external_arrays).retentions
        retained.append(graph_arrays)
    if live_textures:
        retain_textures(retained, kernel.packer, packed, device_id)
    return 0


cdef int retain_textures(list retained, ArgumentPacker packer, PackedArguments* packed, int device_id) except -1:
    """Append to `retained` each texture or surface object whose handle equals a 64-bit word of the arguments.

    A handle is a plain integer and may be a struct member, so the parameter type cannot identify it.
    """
    cdef Py_ssize_t index, word_index
    cdef bint is_surface
    cdef ElementType* element
    for index in range(packer.count):
        element = &packer.converters[index].element
        if not (is_integer(element.kind) or element.kind in (OPAQUE, STRUCT)):
            continue
        for word_index in range(element.size * element.lanes // 8):
            for is_surface in range(2):
                key = get_texture_key((<uint64_t*>packed.pointers[index])[word_index], device_id, is_surface)
                if (reference := live_textures.get(key)) is not None:
                    retained.append(reference())
    return 0


cdef object convert_stream(object stream):
    capture_stream = getattr(stream, "_capture_stream", None)
    if capture_stream is not None:
        return capture_stream
    if not hasattr(stream, "__cuda_stream__"):
        return stream
    warnings.warn(
        "Pass a Stream to launch(): Device().create_stream(foreign_stream).", DeprecationWarning, stacklevel=1
    )
    return wrap_foreign_stream(stream)


def launch(stream: Stream | GraphBuilder, config: LaunchConfig, kernel: Kernel, *kernel_args: object) -> None:
    """Launch `kernel` in `stream`. Each argument is checked against `kernel.signature` and converted to its type.

    A pointer parameter accepts a Buffer, an array (torch, CuPy, DLPack or the CUDA array interface), an address or
    None. If this function raises, no work was enqueued.
    """
    validate_and_launch(stream, config, kernel, PySequence_Fast_ITEMS(kernel_args), len(kernel_args))


cdef object launch_fastcall(PyObject* unused, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
    """The METH_FASTCALL entry point of launch(). A def with *args would copy the arguments into two tuples."""
    cdef Py_ssize_t index
    if keywords == NULL and count >= 3:
        validate_and_launch(<object>arguments[0], <object>arguments[1], <object>arguments[2], arguments + 3, count - 3)
        return None
    names = () if keywords == NULL else <tuple>keywords
    values = [<object>arguments[index] for index in range(count + len(names))]
    return generic_launch(*values[:count], **dict(zip(names, values[count:])))


cdef object generic_launch = launch
cdef PyMethodDef method_definition
globals()["launch"] = create_fastcall_function(generic_launch, launch_fastcall, &method_definition)
