# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph Management: user objects."""

from ...model.commands import start_worker_threads
from ...model.errors import raise_unless
from ...model.graph import Graph, UserObject
from ..dispatch import export_function

_USER_OBJECT_MOVE = 1


@export_function
def cuUserObjectCreate(user_data: int, destructor: int, reference_count: int, flags: int) -> UserObject:
    raise_unless(destructor and 0 < reference_count < 2**31 and flags == 1)
    start_worker_threads()
    return UserObject(destructor, user_data, reference_count)


@export_function
def cuUserObjectRetain(user_object: UserObject, count: int) -> None:
    raise_unless(0 < count < 2**31)
    user_object.reference_count += count


@export_function
def cuUserObjectRelease(user_object: UserObject, count: int) -> None:
    user_object.release(count)


@export_function
def cuGraphRetainUserObject(graph: Graph, user_object: UserObject, count: int, flags: int) -> None:
    raise_unless(0 < count < 2**31 and flags <= _USER_OBJECT_MOVE)
    user_object.reference_count += 0 if flags else count
    graph.user_objects.counts[user_object] += count


@export_function
def cuGraphReleaseUserObject(graph: Graph, user_object: UserObject, count: int) -> None:
    raise_unless(0 < count <= graph.user_objects.counts[user_object])
    graph.user_objects.counts[user_object] -= count
    user_object.release(count)
