# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tasks that own graphs: child graph nodes, and conditional IF, WHILE and SWITCH nodes."""

from __future__ import annotations

import ctypes
import time
from typing import Any

from cuda.bindings import driver

from .commands import CommandSteps, ManualEvent
from .context import Context
from .errors import raise_unless
from .graph import CallableTask, Graph, Task, run_tasks
from .handle import Handle
from .state import state
from .structs import get_enum_member, get_enum_name

_CHILD_GRAPH_OWNERSHIP_MOVE = 1
_GRAPH_ARRAY_OFFSET = 16  # of phGraph_out in CUDA_CONDITIONAL_NODE_PARAMS


class ConditionalHandle(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, default_value: int | None) -> None:
        super().__init__()
        self.default_value, self.value, self.is_assigned = default_value, default_value or 0, False


class ChildGraphTask(Task):
    node_type = "GRAPH"

    def __init__(self, graph: Graph, *, move: bool = False) -> None:
        forbidden_types = {"CONDITIONAL"} if move else {"CONDITIONAL", "MEM_ALLOC", "MEM_FREE"}
        raise_unless(
            not graph.collect_node_types() & forbidden_types,
            "NOT_SUPPORTED",
            "a child graph cannot contain conditional nodes, or memory nodes unless its ownership is moved",
        )
        raise_unless(not (move and graph.parent))
        self.graphs = (graph if move else graph.clone(),)

    def bind_to_launch(self, manual_events: list[ManualEvent]) -> Task:
        launch_tasks = self.graphs[0].create_launch_tasks(manual_events)
        return CallableTask(lambda: run_tasks(launch_tasks))

    @classmethod
    def from_params(cls, parameters: Any) -> ChildGraphTask:
        return cls(
            Graph.from_handle(int(parameters.graph)), move=int(parameters.ownership) == _CHILD_GRAPH_OWNERSHIP_MOVE
        )

    def write_params(self, parameters: Any) -> None:
        parameters.graph = self.graphs[0].handle


class ConditionalTask(Task):
    node_type = "CONDITIONAL"

    def __init__(self, condition: ConditionalHandle, conditional_type: str, body_count: int, context: Context) -> None:
        raise_unless(0 < body_count <= {"IF": 2, "WHILE": 1}.get(conditional_type, 1 << 16))
        raise_unless(not condition.is_assigned, detail="the conditional handle is already associated with a node")
        condition.is_assigned = True
        self.condition, self.conditional_type, self.context = condition, conditional_type, context
        self.graphs = tuple(Graph() for _ in range(body_count))
        self._returned_arrays: list[object] = []

    def bind_to_launch(self, manual_events: list[ManualEvent]) -> Task:
        body_tasks = [graph.create_launch_tasks(manual_events) for graph in self.graphs]

        def run_selected_body() -> CommandSteps:
            body_index = self.condition.value if self.conditional_type == "SWITCH" else not self.condition.value
            if body_index < len(body_tasks):
                yield from run_tasks(body_tasks[body_index])

        def run_loop() -> CommandSteps:
            with self.context.error_state.track_interruptible("a conditional WHILE node"):
                while self.condition.value:
                    yield from run_tasks(body_tasks[0])
                    state.lock.call_unlocked(time.sleep, 0)
                    yield None

        return CallableTask(run_loop if self.conditional_type == "WHILE" else run_selected_body)

    @classmethod
    def from_params(cls, parameters: Any) -> ConditionalTask:
        conditional_type = get_enum_name(driver.CUgraphConditionalNodeType, parameters.type)
        task = cls(
            ConditionalHandle.from_handle(int(parameters.handle)),
            conditional_type,
            parameters.size,
            Context.resolve(int(parameters.ctx)),
        )
        task.write_params(parameters)
        return task

    def write_params(self, parameters: Any) -> None:
        parameters.handle = self.condition.handle
        parameters.ctx = self.context.handle
        parameters.size = len(self.graphs)
        parameters.type = get_enum_member(driver.CUgraphConditionalNodeType, self.conditional_type)
        # The node owns the array. Assigning the member would tie it to `parameters`, a view of the caller's memory.
        handles = (ctypes.c_void_p * len(self.graphs))(*[graph.handle for graph in self.graphs])
        self._returned_arrays.append(handles)
        ctypes.c_void_p.from_address(parameters.getPtr() + _GRAPH_ARRAY_OFFSET).value = ctypes.addressof(handles)
