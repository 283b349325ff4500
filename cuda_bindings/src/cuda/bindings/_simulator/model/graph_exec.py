# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Executable graphs: instantiation, update and launch."""

from __future__ import annotations

from collections.abc import Iterator

from cuda.bindings import driver

from .commands import Command, CommandSteps, ManualEvent, run_action
from .context import get_current_context
from .errors import DriverError, raise_not_supported, raise_unless
from .graph import Graph, Node, UserObjectReferences, run_tasks
from .graph_memory import MemAllocTask, MemFreeTask
from .handle import Handle
from .state import state
from .stream import Stream
from .structs import get_enum_member

_AUTO_FREE_ON_LAUNCH, INSTANTIATE_FLAG_UPLOAD, _DEVICE_LAUNCH = 1, 2, 4
_SINGLE_INSTANCE_NODE_TYPES = {"MEM_ALLOC", "MEM_FREE", "CONDITIONAL"}
_CONDITIONAL_BODY_NODE_TYPES = {"KERNEL", "MEMCPY", "MEMSET", "EMPTY", "GRAPH", "CONDITIONAL"}


class GraphExec(Handle):
    invalid_status = "INVALID_VALUE"
    source: Graph

    def __init__(self, source: Graph, flags: int) -> None:
        get_current_context()
        if flags & _DEVICE_LAUNCH:
            raise_not_supported("launching a graph from the device")
        raise_unless(flags < 16)
        for graph in source.walk_graphs():
            graph.sort_topologically()
            raise_unless(
                all(condition.is_assigned for condition in graph.conditions),
                detail="a conditional handle is not associated with a node",
            )
            if graph.parent and graph.parent.task.node_type == "CONDITIONAL":
                raise_unless(
                    graph.collect_node_types() <= _CONDITIONAL_BODY_NODE_TYPES,
                    detail="a conditional body cannot contain host, event or memory nodes",
                )
        if source.collect_node_types() & _SINGLE_INSTANCE_NODE_TYPES:
            is_only_instance = all(other.source is not source for other in GraphExec.list_live())
            raise_unless(
                is_only_instance,
                "NOT_SUPPORTED",
                "a graph with memory or conditional nodes can have only one executable graph at a time",
            )
        super().__init__()
        self.source, self.graph, self.flags = source, source.clone(), flags & ~INSTANTIATE_FLAG_UPLOAD
        self.last_launch: Command | None = None

    def find_cloned_node(self, node: Node) -> Node:
        for graph in self.graph.walk_graphs():
            if node in graph.cloned_nodes:
                return graph.cloned_nodes[node]
        raise DriverError(detail="the node is not in the graph that was instantiated")

    def update(
        self, target: Graph, source: Graph, result: driver.CUgraphExecUpdateResultInfo, failure_status: str
    ) -> None:
        def create_update_error(reason: str, node: Node | None = None) -> DriverError:
            result.result = get_enum_member(driver.CUgraphExecUpdateResult, f"ERROR_{reason}")
            result.errorNode = int(node or 0)
            return DriverError(failure_status, reason.lower().replace("_", " "))

        def match_graphs(old_graph: Graph, new_graph: Graph) -> Iterator[tuple[Graph, Graph]]:
            if len(old_graph.nodes) != len(new_graph.nodes):
                raise create_update_error("TOPOLOGY_CHANGED")
            yield old_graph, new_graph
            old_nodes = dict(zip(new_graph.nodes, old_graph.nodes, strict=True))
            for new_node, old_node in old_nodes.items():
                if [old_nodes[node] for node in new_node.dependencies] != [*old_node.dependencies]:
                    raise create_update_error("TOPOLOGY_CHANGED", new_node)
                if new_node.task.node_type != old_node.task.node_type:
                    raise create_update_error("NODE_TYPE_CHANGED", new_node)
                if len(new_node.task.graphs) != len(old_node.task.graphs):
                    raise create_update_error("PARAMETERS_CHANGED", new_node)
                for child_graphs in zip(old_node.task.graphs, new_node.task.graphs, strict=True):
                    yield from match_graphs(*child_graphs)

        result.result = get_enum_member(driver.CUgraphExecUpdateResult, "SUCCESS")
        result.errorNode = result.errorFromNode = 0
        for old_graph, new_graph in [*match_graphs(target, source)]:
            for old_node, new_node in zip(old_graph.nodes, new_graph.nodes, strict=True):
                old_node.task = new_node.task.with_graphs(old_node.task.graphs)
            old_user_objects = old_graph.user_objects
            old_graph.user_objects = UserObjectReferences(new_graph.user_objects.counts)
            old_graph.conditions = new_graph.conditions
            old_user_objects.release()

    def launch(self, stream: Stream) -> None:
        stream.check_can_submit()
        graphs = [*self.graph.walk_graphs()]
        tasks = [node.task for graph in graphs for node in graph.nodes]
        allocated = {task.address for task in tasks if isinstance(task, MemAllocTask)}
        freed = {task.address for task in tasks if isinstance(task, MemFreeTask)}
        still_allocated = allocated & state.unfreed_graph_allocations
        raise_unless(
            not still_allocated or self.flags & _AUTO_FREE_ON_LAUNCH,
            detail="a graph allocation from the previous launch has not been freed",
        )
        raise_unless(
            freed <= allocated | state.unfreed_graph_allocations, detail="the graph frees memory that is not allocated"
        )
        state.unfreed_graph_allocations.update(allocated)
        state.unfreed_graph_allocations.difference_update(freed)
        manual_events: list[ManualEvent] = []
        launch_tasks = self.graph.create_launch_tasks(manual_events)
        user_objects = [UserObjectReferences(graph.user_objects.counts) for graph in graphs]
        conditions = [
            condition for graph in graphs for condition in graph.conditions if condition.default_value is not None
        ]

        def run_graph() -> CommandSteps:
            for address in still_allocated:
                state.address_space.remove(state.address_space.get_allocation(address), "the next launch of its graph")
            for condition in conditions:
                condition.value = condition.default_value
            yield from run_tasks(launch_tasks)

        def finish_launch() -> None:
            for manual_event in manual_events:
                if not manual_event.completed_at:
                    manual_event.resolve_dependency()
            for references in user_objects:
                references.release()

        stream.enqueue(run_graph(), dependencies=[self.last_launch])
        self.last_launch = stream.enqueue(run_action(finish_launch), runs_after_fault=True)
