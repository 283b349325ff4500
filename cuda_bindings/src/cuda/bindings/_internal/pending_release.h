// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// Queues the release of a callback from the destructor of a CUDA user object. The destructor may hold a driver lock,
// so it must not acquire the GIL: it pushes onto a lock-free list, which the main thread processes in a pending call.

#pragma once
#include <Python.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct PendingRelease {
    struct PendingRelease *next;
    size_t token;
    int (*process)(void *);
} PendingRelease;

static _Atomic(PendingRelease *) pending_releases;

static PendingRelease *new_pending_release(size_t token, int (*process)(void *)) {
    PendingRelease *release = malloc(sizeof *release);
    if (release) *release = (PendingRelease){NULL, token, process};
    return release;
}

static void push_pending_release(void *data) {
    PendingRelease *release = data;
    int (*process)(void *) = release->process;
    release->next = atomic_load(&pending_releases);
    while (!atomic_compare_exchange_weak(&pending_releases, &release->next, release)) {}
    // If Py_AddPendingCall fails because its queue is full, a queued or later call processes this entry.
    if (Py_IsInitialized()) Py_AddPendingCall(process, NULL);
}

// Removes and returns all entries.
static PendingRelease *pop_pending_releases(void) { return atomic_exchange(&pending_releases, NULL); }
