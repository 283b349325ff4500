# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Awaiting a stream or an event.

One thread polls the awaited events with exponential backoff and notifies their event loops. Host callbacks would need
no polling, but each wait would occupy a stream. Streams share a few hardware queues, so a wait would delay unrelated
work, and with a hundred pending waits the driver blocks the event loop.
"""

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport is_context_alive
from cuda.core._runtime.event_handle cimport EventHandle, complete_event, new_event_handle, record_event_handle
from cuda.core._runtime.process cimport check_status, enter_relaxed_capture_mode, restore_capture_mode
from cuda.core._runtime.stream_state cimport StreamState, is_capturing

import asyncio
import contextlib
import threading
import time
from queue import SimpleQueue

MIN_POLL_INTERVAL, MAX_POLL_INTERVAL = 20e-6, 2e-3
cdef object requests = SimpleQueue()


cdef cy.CUresult query_event(EventHandle event) except *:
    if not is_context_alive(event.context):
        return cy.CUDA_ERROR_CONTEXT_IS_DESTROYED
    with nogil:
        status = cy.cuEventQuery(event.handle)
    return status


cdef bint poll_event(EventHandle event, object future) except -1:
    """Resolve `future` if `event` is complete. Return whether polling can stop."""
    loop = future.get_loop()
    if future.done() or loop.is_closed():
        return True
    status = query_event(event)
    if status != cy.CUDA_ERROR_NOT_READY:
        with contextlib.suppress(RuntimeError):  # The loop was closed after the check above.
            loop.call_soon_threadsafe(_resolve_future, future, <int>status)
    return status != cy.CUDA_ERROR_NOT_READY


def _resolve_future(future: asyncio.Future[int], status: int) -> None:
    if not future.done():
        future.set_result(status)


def _poll_events() -> None:
    enter_relaxed_capture_mode()
    pending_waits, interval = [], MIN_POLL_INTERVAL
    while True:
        while not (pending_waits and requests.empty()):
            pending_waits.append(requests.get())
            interval = MIN_POLL_INTERVAL
        start_time = time.thread_time()
        pending_waits = [wait for wait in pending_waits if not poll_event(wait[0], wait[1])]
        # The sleep scales with the polling time, which limits this thread to a tenth of a CPU core.
        time.sleep(max(interval, 10 * (time.thread_time() - start_time)) if pending_waits else 0)
        interval = min(1.2 * interval, MAX_POLL_INTERVAL)


threading.Thread(target=_poll_events, name="cuda.core await", daemon=True).start()


async def wait_for_event(event_handle: object, operation: str = "waiting for an event") -> None:
    mode = enter_relaxed_capture_mode()
    try:
        status = query_event(<EventHandle?>event_handle)
    finally:
        restore_capture_mode(mode)
    if status == cy.CUDA_ERROR_NOT_READY:
        future = asyncio.get_running_loop().create_future()
        requests.put((event_handle, future))
        status = <cy.CUresult><int>await future
    check_status(status, operation)
    complete_event(<EventHandle>event_handle)


async def wait_for_stream(state: object) -> None:
    cdef StreamState stream_state = <StreamState?>state
    if is_capturing(stream_state):
        raise RuntimeError("A stream cannot be awaited while its work is being captured in a graph.")
    cdef EventHandle end = new_event_handle(stream_state.context, cy.CU_EVENT_DISABLE_TIMING)
    check_status(record_event_handle(end, stream_state), "recording an event")
    await wait_for_event(end, "waiting for a stream")
