# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stream ordering and use tracking for the objects that a graph launch accesses."""

cimport cython

from cuda.core._launch.kernel cimport Kernel
from cuda.core._launch.launcher cimport GraphArrays
from cuda.core._runtime.allocation cimport FOLLOW_FRAMEWORK, Allocation
from cuda.core._runtime.deferred_release cimport create_retention, defer_release
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter, find_adapter
from cuda.core._runtime.ordering cimport add_allocation_producers, add_framework_stream, record_allocation_use
from cuda.core._runtime.stream_state cimport record_submission


@cython.final
cdef class LaunchRequirements:
    """The retained objects of a graph, grouped by the tracking that each launch performs for them."""


cdef LaunchRequirements find_launch_requirements(list objects):
    cdef LaunchRequirements requirements = LaunchRequirements.__new__(LaunchRequirements)
    cdef FrameworkAdapter adapter
    cdef dict allocations = {}, framework_streams = {}
    requirements.other_objects = []
    for item in objects:
        if type(item) is Allocation and (<Allocation>item).use_policy == FOLLOW_FRAMEWORK:
            framework_streams[(<Allocation>item).adapter, (<Allocation>item).framework_device_id] = None
        elif type(item) is Allocation:
            allocations[item] = None
        elif type(item) is GraphArrays:
            for array in (<GraphArrays>item).arrays:
                adapter = find_adapter(array)
                if adapter is not None and adapter.has_current_stream:
                    framework_streams[adapter, adapter.get_device_id(array)] = None
            if (<GraphArrays>item).retentions is not None:
                requirements.other_objects.append(item)
        # A Kernel needs no retention, because unloading its code synchronizes the device.
        elif item is not None and type(item) is not Kernel:
            requirements.other_objects.append(item)
    requirements.allocations, requirements.framework_streams = list(allocations), list(framework_streams)
    return requirements


cdef list add_graph_producers(list producers, StreamState stream, LaunchRequirements requirements):
    for adapter, device_id in requirements.framework_streams:
        producers = add_framework_stream(producers, stream, <FrameworkAdapter>adapter, device_id)
    for allocation in requirements.allocations:
        if (<Allocation>allocation).requires_ordering:
            producers = add_allocation_producers(producers, stream, <Allocation>allocation)
    return producers


cdef uint64_t record_graph_uses(LaunchRequirements requirements, StreamState stream, uint64_t sequence) except? 0:
    """`sequence` and the result are as for record_allocation_use()."""
    for allocation in requirements.allocations:
        sequence = record_allocation_use(<Allocation>allocation, stream, sequence)
    if requirements.other_objects:
        sequence = sequence or record_submission(stream)
        defer_release(create_retention(requirements.other_objects, 0, 0), stream, sequence)
    return sequence
