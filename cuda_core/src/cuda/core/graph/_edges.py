# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A mutable set of the predecessors or successors of a node."""

from collections.abc import Iterable, Iterator, MutableSet, Set
from typing import Any, Self

from cuda.core.graph._definition import GraphNode, check_dependency, get_adjacent_nodes
from cuda.core.graph._dependencies import add_edge, count_adjacent_nodes, has_edge, remove_edge


class AdjacencySetProxy(MutableSet[GraphNode]):
    """A live view of the edges of one node. Binary set operators return built-in sets."""

    __slots__ = ("_is_outgoing", "_node")

    def __init__(self, node: GraphNode, is_outgoing: bool) -> None:
        self._node, self._is_outgoing = node, is_outgoing

    @classmethod
    def _from_iterable(cls, nodes: Iterable[Any]) -> set[Any]:
        return set(nodes)

    def __contains__(self, node: object) -> bool:
        return isinstance(node, GraphNode) and has_edge(*self._orient_edge(node))

    def __iter__(self) -> Iterator[GraphNode]:
        return iter(get_adjacent_nodes(self._node, self._is_outgoing))

    def __len__(self) -> int:
        return count_adjacent_nodes(self._node, self._is_outgoing)

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}"

    def add(self, value: GraphNode) -> None:
        self.update([value])

    def discard(self, value: GraphNode) -> None:
        self._remove_all([value])

    def clear(self) -> None:
        self._remove_all(self)

    def update(self, *others: Iterable[GraphNode]) -> None:
        new_nodes = dict.fromkeys(check_dependency(self._node, node) for nodes in others for node in nodes)
        # Listing the existing edges once is faster than one search for each of many new nodes.
        existing_nodes = set(self) if len(new_nodes) > 1 and len(new_nodes) >= len(self) else self
        for node in new_nodes:
            if node not in existing_nodes:
                add_edge(*self._orient_edge(node))

    def __ior__(self, nodes: Set[Any]) -> Self:  # type: ignore[misc]
        self.update(nodes)
        return self

    def __isub__(self, nodes: Set[Any]) -> Self:
        self._remove_all(nodes)
        return self

    def _remove_all(self, nodes: Iterable[object]) -> None:
        for node in list(nodes):
            if isinstance(node, GraphNode):
                remove_edge(*self._orient_edge(node))

    def _replace_all(self, nodes: Iterable[GraphNode]) -> None:
        new_nodes = list(nodes)
        self.update(new_nodes)
        self._remove_all(set(self).difference(new_nodes))

    def _orient_edge(self, other: GraphNode) -> tuple[GraphNode, GraphNode]:
        return (self._node, other) if self._is_outgoing else (other, self._node)
