# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graphs: nodes, the tasks that they hold, dependency edges and user objects."""

from __future__ import annotations

import copy
import ctypes
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, TypeAlias

from .commands import CommandSteps, ManualEvent, enqueue_host_call
from .errors import raise_unless
from .handle import Handle


class Task:
    """An immutable unit of work that can be submitted to a stream or stored in a graph node."""

    node_type: ClassVar[str] = "EMPTY"  # An unprefixed CUgraphNodeType name.
    graphs: tuple[Graph, ...] = ()  # The child graphs that the task owns.

    def run(self) -> CommandSteps:
        yield from ()

    def write_params(self, parameters: Any) -> None:
        """Write the task to `parameters`, the parameter struct of its node type."""

    def with_graphs(self, graphs: Iterable[Graph]) -> Task:
        """Return an equivalent task that owns `graphs` instead of `self.graphs`."""
        if not self.graphs:
            return self
        duplicate = copy.copy(self)
        duplicate.graphs = tuple(graphs)
        return duplicate

    def __str__(self) -> str:
        return self.node_type

    def bind_to_launch(self, manual_events: list[ManualEvent]) -> Task:
        """Return a snapshot of the task for one graph launch.

        Append each ManualEvent that the snapshot signals to `manual_events`, so that the launch can signal it if the
        snapshot never runs.
        """
        return self


# Maps each dependency of a node to its CUgraphEdgeData bytes, which are empty for a default edge.
Edges: TypeAlias = "dict[Node, bytes]"


class Node(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, graph: Graph, task: Task, local_id: int) -> None:
        super().__init__()
        self.graph, self.task, self.local_id = graph, task, local_id
        self.dependencies: Edges = {}
        self.dependents: dict[Node, None] = {}
        self.enabled = True

    def add_dependencies(self, edges: Edges) -> None:
        self.dependencies.update(edges)
        for node in edges:
            node.dependents[self] = None

    def set_task(self, task: Task) -> None:
        for graph in self.task.graphs:
            graph.destroy()
        self.task = task
        for graph in task.graphs:
            graph.parent = self

    def destroy(self) -> None:
        for node in self.dependencies:
            del node.dependents[self]
        for node in self.dependents:
            del node.dependencies[self]
        del self.graph.nodes[self]
        self.set_task(Task())
        self.unregister()


class UserObject(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, destructor: int, user_data: int, reference_count: int) -> None:
        super().__init__()
        self.reference_count = reference_count
        self._destroy = partial(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destructor), user_data)

    def release(self, count: int) -> None:
        raise_unless(0 < count <= self.reference_count)
        self.reference_count -= count
        if not self.reference_count:
            self.unregister()
            enqueue_host_call(self._destroy)


class UserObjectReferences:
    """The references to user objects that a graph or a graph launch holds."""

    def __init__(self, counts: Counter[UserObject] | None = None) -> None:
        self.counts = +(counts or Counter())
        for user_object, count in self.counts.items():
            user_object.reference_count += count

    def release(self) -> None:
        while self.counts:
            user_object, count = self.counts.popitem()
            if count:
                user_object.release(count)


class Graph(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[Node, None] = {}
        self.parent: Node | None = None
        self.user_objects = UserObjectReferences()
        self.conditions: list[Any] = []
        # In a cloned graph, maps each node of the original graph to its clone.
        self.cloned_nodes: dict[Node, Node] = {}
        self._local_ids = itertools.count()

    def add(self, task: Task, dependencies: Edges) -> Node:
        raise_unless(
            all(node in self.nodes for node in dependencies), detail="a dependency belongs to a different graph"
        )
        node = Node(self, Task(), next(self._local_ids))
        node.set_task(task)
        node.add_dependencies(dependencies)
        self.nodes[node] = None
        return node

    def clone(self) -> Graph:
        clone = Graph()
        clone.user_objects, clone.conditions = UserObjectReferences(self.user_objects.counts), [*self.conditions]
        clone.cloned_nodes = {
            node: clone.add(node.task.with_graphs(map(Graph.clone, node.task.graphs)), {}) for node in self.nodes
        }
        for node, cloned_node in clone.cloned_nodes.items():
            cloned_node.add_dependencies(
                {clone.cloned_nodes[dependency]: edge_data for dependency, edge_data in node.dependencies.items()}
            )
        return clone

    def walk_graphs(self) -> Iterator[Graph]:
        yield self
        for node in self.nodes:
            for graph in node.task.graphs:
                yield from graph.walk_graphs()

    def collect_node_types(self) -> set[str]:
        return {node.task.node_type for graph in self.walk_graphs() for node in graph.nodes}

    def sort_topologically(self) -> list[Node]:
        """Return the nodes in topological order, preferring the most recently added node among those that are ready.

        This order exposes a missing dependency, because the dependent node was usually added later.
        """
        dependency_counts = {node: len(node.dependencies) for node in self.nodes}
        ready, ordered = [node for node in self.nodes if not node.dependencies], []
        while ready:
            ordered.append(ready.pop())
            for node in ordered[-1].dependents:
                dependency_counts[node] -= 1
                if not dependency_counts[node]:
                    ready.append(node)
        raise_unless(len(ordered) == len(self.nodes), detail="the graph has a cycle")
        return ordered

    def create_launch_tasks(self, manual_events: list[ManualEvent]) -> list[Task]:
        return [node.task.bind_to_launch(manual_events) for node in self.sort_topologically() if node.enabled]

    def destroy(self) -> None:
        for node in [*self.nodes]:
            node.destroy()
        self.user_objects.release()
        self.cloned_nodes = {}
        self.unregister()


class CallableTask(Task):
    def __init__(self, create_steps: Callable[[], CommandSteps]) -> None:
        self.run = create_steps  # type: ignore[method-assign]


def run_tasks(launch_tasks: list[Task]) -> CommandSteps:
    for task in launch_tasks:
        yield from task.run()
