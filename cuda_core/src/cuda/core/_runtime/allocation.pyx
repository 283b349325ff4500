# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A range of memory, and the work that uses it."""

cimport cython
from cpython.object cimport PyObject

from cuda.core._runtime.deferred_release cimport create_retention, submit_release
from cuda.core._runtime.framework_adapter cimport find_adapter
from cuda.core._runtime.stream_state cimport assign_sequence_number
from cuda.core._runtime.use_tracker cimport get_pending_uses, record_stream_use

cdef extern from "Python.h":
    bint PyObject_IS_GC(PyObject* instance)


cdef int set_pending_uses(PendingRelease release, UseTracker tracker) except -1:
    release.uses = get_pending_uses(tracker)
    if release.context is None and release.uses:
        release.context = (<StreamState>release.uses[0][0]).context
    return 0


cdef class Allocation(UseTracker):
    """Buffers, views, exports and graphs share it. When the last of them is gone, `release` goes to the queue."""

    # Not __dealloc__: in cyclic garbage, only a finalizer runs before the collector clears the fields.
    def __del__(self):
        if self.release is not None:
            submit_release(detach_release(self))


cdef Allocation create_allocation(cy.CUdeviceptr address, size_t size, int device_id):
    cdef Allocation allocation = Allocation.__new__(Allocation)
    allocation.address, allocation.size, allocation.device_id = address, size, device_id
    return allocation


cdef int set_owner(Allocation allocation, object owner, object array) except -1:
    """`owner` keeps the memory alive. If `array` is a framework's, its rules apply to the memory."""
    cdef FrameworkAdapter adapter = find_adapter(array)
    allocation.owner, allocation.release = owner, create_retention(owner, allocation.address, allocation.size)
    if PyObject_IS_GC(<PyObject*>owner):
        allocation.use_policy = RECORD_AND_RETAIN_OWNER
    if adapter is not None and adapter.has_current_stream:
        allocation.adapter, allocation.framework_array, allocation.requires_ordering = adapter, array, True
        allocation.framework_device_id = adapter.get_device_id(array)
        if allocation.framework_device_id >= 0:
            allocation.use_policy = FOLLOW_FRAMEWORK
    return 0


cdef PendingRelease detach_release(Allocation allocation):
    """Return the allocation's release, with the uses that it must wait for."""
    cdef PendingRelease release = allocation.release
    allocation.release = None
    cdef StreamState stream = allocation.last_stream
    if stream is None:
        return release
    if stream is not release.stream or not stream.allows_lazy_event_record or allocation.other_stream_uses:
        set_pending_uses(release, allocation)
    return release


cdef int record_consumer_uses(Allocation allocation) except -1:
    """Count the work that live DLPack consumers have submitted, for memory that is returned while they exist."""
    cdef dict streams = {}
    with cython.critical_section(allocation):
        if allocation.consumer_streams is not None:
            streams.update(allocation.consumer_streams)
    for stream in streams:
        record_stream_use(allocation, <StreamState>stream, assign_sequence_number(<StreamState>stream))
    return 0
