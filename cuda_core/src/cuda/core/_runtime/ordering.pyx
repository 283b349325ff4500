# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""What happens before and after work on memory: ordering with other streams, and recording the use.

A producer is a stream in which another library works on the memory. The work runs after what the producer has
submitted, and before what it submits next. Lists of producers are None when they are empty.
"""

cimport cython

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.framework_adapter cimport get_framework_stream_state
from cuda.core._runtime.stream_state cimport (
    get_foreign_stream_state,
    insert_stream_dependency,
    insert_use_dependency,
    is_capturing,
    is_ordered_after,
    resolve_foreign_stream,
)
from cuda.core._runtime.use_tracker cimport get_pending_uses
from cuda.core._runtime.user_object cimport find_core_capture, retain_in_foreign_capture


cdef list add_producer_stream(
    list producers, StreamState stream, FrameworkAdapter adapter, size_t handle, int device_id
):
    """Return `producers` with the stream `handle`, unless that is `stream`. `adapter` may be None."""
    cdef StreamState producer
    handle = resolve_foreign_stream(handle)
    if <size_t>stream.handle == handle and stream.context.device_id == device_id:
        return producers
    if producers is None:
        producers = []
    for producer in producers:
        if <size_t>producer.handle == handle and producer.context.device_id == device_id:
            return producers
    if adapter is None:
        producers.append(get_foreign_stream_state(handle, device_id))
    else:
        producers.append(get_framework_stream_state(adapter, handle, device_id))
    return producers


cdef list add_framework_stream(list producers, StreamState stream, FrameworkAdapter adapter, int device_id):
    """Add the framework's current stream for an array on `device_id`. For host memory, that of `stream`'s device."""
    if device_id < 0:
        if not adapter.is_active():
            return producers
        device_id = stream.context.device_id
    return add_producer_stream(producers, stream, adapter, adapter.get_current_stream(device_id), device_id)


cdef list add_allocation_producers(list producers, StreamState stream, Allocation allocation):
    """Also makes `stream` wait for the last call on `allocation` that was given no stream."""
    cdef StreamState implicit_stream
    cdef uint64_t sequence
    with cython.critical_section(allocation):
        implicit_stream, sequence = allocation.implicit_stream, allocation.implicit_sequence
    if implicit_stream is not None and not is_ordered_after(stream, implicit_stream, sequence):
        if not is_capturing(stream):
            insert_use_dependency(stream, implicit_stream, sequence)
    if allocation.adapter is None:
        return producers
    return add_framework_stream(producers, stream, allocation.adapter, allocation.framework_device_id)


cdef list wait_for_producers(StreamState stream, list producers):
    """Return the producers that `stream` now waits for.

    Captured work cannot wait for work outside the capture, and the legacy default stream cannot join a capture.
    """
    cdef StreamState producer
    cdef list result = None
    if producers is None:
        return None
    cdef bint is_captured = is_capturing(stream), is_legacy = <size_t>stream.handle == cy.CU_STREAM_LEGACY
    for producer in producers:
        if is_captured:
            if <size_t>producer.handle == cy.CU_STREAM_LEGACY or not is_capturing(producer):
                continue
        elif is_legacy and is_capturing(producer):
            continue
        insert_stream_dependency(stream, producer)
        if result is None:
            result = []
        result.append(producer)
    return result


cdef int order_producers_after(StreamState stream, list producers) except -1:
    for producer in producers:
        insert_stream_dependency(<StreamState>producer, stream)
    return 0


cdef int wait_for_pending_uses(StreamState stream, Allocation allocation) except -1:
    """Order `stream` after all the work that core has submitted on `allocation`, unless it is capturing."""
    cdef StreamState producer
    cdef uint64_t sequence
    # A call with no stream has already waited for the uses before it.
    if allocation.last_stream is stream and (
        not allocation.other_stream_uses
        or (allocation.implicit_stream is stream and allocation.implicit_sequence == allocation.last_sequence)
    ):
        return 0
    for producer, sequence in get_pending_uses(allocation):
        if not is_ordered_after(stream, producer, sequence):
            if is_capturing(stream):
                break
            insert_use_dependency(stream, producer, sequence)
    return 0


cdef int record_implicit_use(Allocation allocation, StreamState stream, uint64_t sequence) except -1:
    """The caller did not choose `stream` and cannot order other work after it, so later uses wait for this one."""
    if allocation.use_policy != FOLLOW_FRAMEWORK:
        with cython.critical_section(allocation):
            _previous = allocation.implicit_stream  # deallocated outside the critical section
            allocation.implicit_stream, allocation.implicit_sequence = stream, sequence
            allocation.requires_ordering = True
    return 0


cdef int retain_in_capture(StreamState stream, object objects) except -1:
    """Retain core's `objects` for the graph that `stream` is capturing.

    If another library began the capture, memory that a framework owns is left to that framework's capture rules.
    """
    cdef list retained_objects = find_core_capture(stream)
    if retained_objects is not None:
        retained_objects.extend(objects)
        return 0
    objects = [item for item in objects if type(item) is not Allocation or (<Allocation>item).adapter is None]
    return retain_in_foreign_capture(stream, objects) if objects else 0


cdef list begin_batch_use(StreamState stream, tuple allocations):
    """As begin_use(), for any number of allocations."""
    cdef list producers = None
    for allocation in allocations:
        if (<Allocation>allocation).requires_ordering:
            producers = add_allocation_producers(producers, stream, <Allocation>allocation)
    return wait_for_producers(stream, producers)


cdef int end_batch_use(StreamState stream, tuple allocations, list producers) except -1:
    cdef uint64_t sequence = 0
    cdef bint is_captured = is_capturing(stream)
    if is_captured:
        retain_in_capture(stream, allocations)
    else:
        for allocation in allocations:
            sequence = record_allocation_use(<Allocation>allocation, stream, sequence)
    if producers is not None:
        order_producers_after(stream, producers)
    if not is_captured:
        limit_pending_releases()
    return 0
