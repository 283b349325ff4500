# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Which kernels may use a texture or a surface.

A kernel receives one as an integer, possibly through memory. So every kernel that is launched while it exists counts
as a use. An event for the whole context would be simpler, but would invalidate every capture in progress.
"""

from cuda.core._runtime.context_state cimport is_context_alive
from cuda.core._runtime.ordering cimport retain_in_capture
from cuda.core._runtime.stream_state cimport get_weak_reference, is_capturing
from cuda.core._runtime.use_tracker cimport UseTracker, clear_uses, get_pending_uses

live_textures = {}
cdef UseTracker kernel_uses = UseTracker()
# Weak references to the streams that have captured a kernel since the last texture was released.
cdef set capturing_streams = set()


cdef int record_texture_use(StreamState stream, bint is_captured) except -1:
    if not is_captured:
        record_stream_use(kernel_uses, stream, record_submission(stream))
    elif stream.allows_lazy_event_record:
        capturing_streams.add(get_weak_reference(stream))
    return 0


cdef list find_texture_uses(int device_id, uint64_t creation_sequence, object retained_object):
    """Return the uses of a texture that is being released. Captures in progress retain `retained_object`."""
    cdef StreamState stream
    for reference in capturing_streams.copy():
        # Removed first, so that a concurrent launch adds it again.
        capturing_streams.discard(reference)
        stream = reference()
        if stream is not None and is_context_alive(stream.context) and is_capturing(stream):
            capturing_streams.add(reference)
            if stream.context.device_id == device_id:
                retain_in_capture(stream, (retained_object,))
    return [
        (stream, sequence)
        for stream, sequence in get_pending_uses(kernel_uses)
        if sequence > creation_sequence and stream.context.device_id == device_id
    ]


cdef int unregister_texture(object key, object reference) except -1:
    # After a context reset, a new texture may have the same key.
    if live_textures.get(key) is reference:
        live_textures.pop(key, None)
    if not live_textures:
        clear_uses(kernel_uses)
    return 0
