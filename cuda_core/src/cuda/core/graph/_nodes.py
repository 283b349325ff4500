# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The GraphNode subclasses. Properties query the driver, so they also work for captured and cloned nodes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from cuda.bindings import driver
from cuda.core._base.errors import InvalidValueError, handle_return
from cuda.core._event import Event
from cuda.core._launch.config import LaunchConfig
from cuda.core._launch.host_launch import get_python_callback
from cuda.core._launch.kernel import Kernel
from cuda.core._memory.buffer import Buffer
from cuda.core.graph._condition import GraphCondition
from cuda.core.graph._definition import NODE_CLASSES, GraphDefinition, GraphNode, get_node_handle
from cuda.core.graph._kernel_attributes import get_kernel_attributes
from cuda.core.graph._node_access import (
    contains_node,
    create_update_target,
    find_kernel_or_event,
    get_child_graphs,
    get_node_metadata,
    get_retained_object,
    has_same_owner,
)
from cuda.core.graph._operations import (
    apply_child_params,
    apply_event_params,
    apply_host_params,
    apply_kernel_params,
    apply_memcpy_params,
    apply_memset_params,
)
from cuda.core.typing import GraphConditionalType, GraphMemoryType

NodeClass = TypeVar("NodeClass", bound=type)


def _register_node_class(node_type: str) -> Callable[[NodeClass], NodeClass]:
    """Return a class decorator. `node_type` is the suffix of a CUgraphNodeType name, or a conditional type."""

    def register_class(cls: NodeClass) -> NodeClass:
        NODE_CLASSES[getattr(driver.CUgraphNodeType, f"CU_GRAPH_NODE_TYPE_{node_type}", node_type)] = cls
        return cls

    return register_class


def _query_node(getter: Callable[[Any], tuple[Any, ...]], node: GraphNode) -> Any:
    return handle_return(getter(get_node_handle(node)), f"reading a {type(node).__name__}")


def _select_operand(
    name: str, value: Any, owner: object, previous_address: int, previous_owner: object
) -> tuple[Any, object]:
    if value is None and owner is not None:
        raise ValueError(f"{name}_owner requires {name}")
    return (previous_address, previous_owner) if value is None else (value, owner)


@_register_node_class("EMPTY")
class EmptyNode(GraphNode):
    """A node that performs no work and only carries dependencies."""

    __slots__ = ()


@_register_node_class("KERNEL")
class KernelNode(GraphNode):
    __slots__ = ()
    _repr_attributes = ("grid", "block")

    def update(
        self, *, config: LaunchConfig | None = None, kernel: Kernel | None = None, args: Iterable[object] | None = None
    ) -> None:
        """Replace the parameters that are not None. A new `kernel` requires `args`, which may be `()`."""
        if kernel is not None and args is None:
            raise ValueError("changing kernel requires args: pass args=() if it has no parameters")
        config = self.config if config is None else config
        apply_kernel_params(create_update_target(self), config, self.kernel if kernel is None else kernel, args)

    @property
    def grid(self) -> tuple[int, int, int]:
        """The grid size in blocks, even for a cluster launch."""
        params = _query_node(driver.cuGraphKernelNodeGetParams, self)
        return params.gridDimX, params.gridDimY, params.gridDimZ

    @property
    def block(self) -> tuple[int, int, int]:
        params = _query_node(driver.cuGraphKernelNodeGetParams, self)
        return params.blockDimX, params.blockDimY, params.blockDimZ

    @property
    def shmem_size(self) -> int:
        """The dynamic shared memory per block, in bytes."""
        return int(_query_node(driver.cuGraphKernelNodeGetParams, self).sharedMemBytes)

    @property
    def kernel(self) -> Kernel:
        handle = int(_query_node(driver.cuGraphKernelNodeGetParams, self).kern)
        kernel: Kernel = find_kernel_or_event(self, handle) or Kernel.from_handle(handle)
        return kernel

    @property
    def config(self) -> LaunchConfig:
        """The grid size, block size and launch attributes of the node."""
        attributes: dict[str, Any] = get_kernel_attributes(self)
        grid = tuple(blocks // size for blocks, size in zip(self.grid, attributes["cluster"] or (1, 1, 1), strict=True))
        return LaunchConfig(grid=grid, block=self.block, shmem_size=self.shmem_size, **attributes)


@_register_node_class("MEMSET")
class MemsetNode(GraphNode):
    __slots__ = ()
    _repr_attributes = ("value", "width", "height")

    def update(
        self,
        *,
        dst: Buffer | int | None = None,
        value: object = None,
        width: int | None = None,
        height: int | None = None,
        pitch: int | None = None,
        dst_owner: object = None,
    ) -> None:
        """Replace the parameters that are not None."""
        previous = _query_node(driver.cuGraphMemsetNodeGetParams, self)
        destination, owner = _select_operand("dst", dst, dst_owner, int(previous.dst), get_retained_object(self, 0))
        apply_memset_params(
            create_update_target(self),
            destination,
            previous.value.to_bytes(4, "little")[: previous.elementSize] if value is None else value,
            previous.width if width is None else width,
            previous.height if height is None else height,
            previous.pitch if pitch is None else pitch,
            owner,
        )

    @property
    def dptr(self) -> int:
        """The destination address."""
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).dst)

    @property
    def value(self) -> int:
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).value)

    @property
    def element_size(self) -> int:
        """The size of `value` in bytes: 1, 2 or 4."""
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).elementSize)

    @property
    def width(self) -> int:
        """The row width in elements."""
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).width)

    @property
    def height(self) -> int:
        """The number of rows."""
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).height)

    @property
    def pitch(self) -> int:
        """The row stride in bytes."""
        return int(_query_node(driver.cuGraphMemsetNodeGetParams, self).pitch)


@_register_node_class("MEMCPY")
class MemcpyNode(GraphNode):
    __slots__ = ()
    _repr_attributes = ("size",)

    def update(
        self,
        *,
        dst: Buffer | int | None = None,
        src: Buffer | int | None = None,
        size: int | None = None,
        dst_owner: object = None,
        src_owner: object = None,
    ) -> None:
        """Replace the parameters that are not None. The node must be a one-dimensional copy."""
        previous = _query_node(driver.cuGraphMemcpyNodeGetParams, self)
        uses_array = driver.CUmemorytype.CU_MEMORYTYPE_ARRAY in (previous.dstMemoryType, previous.srcMemoryType)
        if uses_array or previous.Height > 1 or previous.Depth > 1 or previous.dstY or previous.srcY:
            raise NotImplementedError("Only a one-dimensional copy between addresses can be updated.")
        previous_dst, previous_src = _get_copy_address(previous, "dst"), _get_copy_address(previous, "src")
        destination, dst_owner = _select_operand("dst", dst, dst_owner, previous_dst, get_retained_object(self, 0))
        source, src_owner = _select_operand("src", src, src_owner, previous_src, get_retained_object(self, 1))
        apply_memcpy_params(
            create_update_target(self), destination, source, self.size if size is None else size, dst_owner, src_owner
        )

    @property
    def dst(self) -> int:
        return _get_copy_address(_query_node(driver.cuGraphMemcpyNodeGetParams, self), "dst")

    @property
    def src(self) -> int:
        return _get_copy_address(_query_node(driver.cuGraphMemcpyNodeGetParams, self), "src")

    @property
    def size(self) -> int:
        """The number of bytes copied."""
        params = _query_node(driver.cuGraphMemcpyNodeGetParams, self)
        return int(params.WidthInBytes * params.Height * params.Depth)


def _get_copy_address(copy_params: driver.CUDA_MEMCPY3D, prefix: str) -> int:
    is_host_memory = getattr(copy_params, f"{prefix}MemoryType") == driver.CUmemorytype.CU_MEMORYTYPE_HOST
    base_address = int(getattr(copy_params, prefix + ("Host" if is_host_memory else "Device")))
    return base_address + int(getattr(copy_params, f"{prefix}XInBytes"))


@_register_node_class("MEM_ALLOC")
class AllocNode(GraphNode):
    __slots__ = ()
    _repr_attributes = ("bytesize", "memory_type")

    @property
    def dptr(self) -> int:
        """The address of the allocation, which is the same in every launch."""
        return int(_query_node(driver.cuGraphMemAllocNodeGetParams, self).dptr)

    @property
    def bytesize(self) -> int:
        return int(_query_node(driver.cuGraphMemAllocNodeGetParams, self).bytesize)

    @property
    def device_id(self) -> int:
        return self._get_allocation_info()[0]

    @property
    def memory_type(self) -> GraphMemoryType:
        return self._get_allocation_info()[1]

    @property
    def peer_access(self) -> tuple[int, ...]:
        """The IDs of the peer devices that can access the allocation."""
        return self._get_allocation_info()[2]

    def _get_allocation_info(self) -> tuple[int, GraphMemoryType, tuple[int, ...]]:
        if get_node_metadata(self) is not None:
            return get_node_metadata(self)  # type: ignore[no-any-return]
        params = _query_node(driver.cuGraphMemAllocNodeGetParams, self)
        location, memory_type = params.poolProps.location, GraphMemoryType.MANAGED
        if params.poolProps.allocType == driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED:
            is_device_memory = location.type == driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            memory_type = GraphMemoryType.DEVICE if is_device_memory else GraphMemoryType.HOST
        peers = [access.location.id for access in params.accessDescs] if params.accessDescCount else []
        return location.id, memory_type, tuple(peer for peer in peers if peer != location.id)


@_register_node_class("MEM_FREE")
class FreeNode(GraphNode):
    __slots__ = ()

    @property
    def dptr(self) -> int:
        """The address that is freed."""
        return int(_query_node(driver.cuGraphMemFreeNodeGetParams, self))


@_register_node_class("GRAPH")
class ChildGraphNode(GraphNode):
    __slots__ = ()

    def update(self, child: GraphDefinition) -> None:
        """Replace the child graph with a clone of `child`. The previous `child_graph` and its nodes become invalid."""
        if has_same_owner(self, child) and contains_node(child, self):
            raise InvalidValueError("child contains this node: a graph cannot be nested in itself")
        apply_child_params(create_update_target(self), child)

    @property
    def child_graph(self) -> GraphDefinition:
        """The clone of the embedded graph that this node owns."""
        return get_child_graphs(self)[0]


def _get_node_event(getter: Callable[[Any], tuple[Any, ...]], node: GraphNode) -> Event:
    event: Event | None = find_kernel_or_event(node, int(_query_node(getter, node)))
    if event is None:
        raise RuntimeError(f"The event of {node} is owned by another library. Query it with cuda.bindings.")
    return event


@_register_node_class("EVENT_RECORD")
class EventRecordNode(GraphNode):
    __slots__ = ()

    def update(self, event: Event) -> None:
        apply_event_params(create_update_target(self), event, True)

    @property
    def event(self) -> Event:
        return _get_node_event(driver.cuGraphEventRecordNodeGetEvent, self)


@_register_node_class("WAIT_EVENT")
class EventWaitNode(GraphNode):
    __slots__ = ()

    def update(self, event: Event) -> None:
        apply_event_params(create_update_target(self), event, False)

    @property
    def event(self) -> Event:
        return _get_node_event(driver.cuGraphEventWaitNodeGetEvent, self)


@_register_node_class("HOST")
class HostCallbackNode(GraphNode):
    __slots__ = ()
    _repr_attributes = ("callback",)

    def update(self, fn: Callable[..., object], *, user_data: object = None) -> None:
        """Replace the callback. `fn` and `user_data` are as in host_launch()."""
        apply_host_params(create_update_target(self), fn, user_data)

    @property
    def callback(self) -> Callable[[], object] | None:  # type: ignore[override]
        """The Python callable, or None for a ctypes function.

        This property shadows GraphNode.callback(). To add a dependent callback node, use `node.join().callback(fn)`.
        """
        params = _query_node(driver.cuGraphHostNodeGetParams, self)
        return get_python_callback(int(params.fn), int(params.userData))


@_register_node_class("CONDITIONAL")
class ConditionalNode(GraphNode):
    """A conditional node. If another library added it, its properties require CUDA 13.2 or later."""

    __slots__ = ()
    _repr_attributes = ("condition",)

    @property
    def condition(self) -> GraphCondition | None:
        """The node's condition, or None if another library added the node and it cannot be queried."""
        return get_node_metadata(self)[0] if get_node_metadata(self) else None

    @property
    def cond_type(self) -> GraphConditionalType | None:
        return GraphConditionalType(get_node_metadata(self)[1]) if get_node_metadata(self) else None

    @property
    def branches(self) -> tuple[GraphDefinition, ...]:
        """The body graphs of the node."""
        return get_child_graphs(self)


@_register_node_class("if")
class IfNode(ConditionalNode):
    __slots__ = ()

    @property
    def then(self) -> GraphDefinition:
        """The body that runs if the condition is nonzero."""
        return get_child_graphs(self)[0]


@_register_node_class("if_else")
class IfElseNode(ConditionalNode):
    __slots__ = ()

    @property
    def then(self) -> GraphDefinition:
        """The body that runs if the condition is nonzero."""
        return get_child_graphs(self)[0]

    @property
    def else_(self) -> GraphDefinition:
        """The body that runs if the condition is 0."""
        return get_child_graphs(self)[1]


@_register_node_class("while")
class WhileNode(ConditionalNode):
    __slots__ = ()

    @property
    def body(self) -> GraphDefinition:
        """The body that repeats while the condition is nonzero."""
        return get_child_graphs(self)[0]


@_register_node_class("switch")
class SwitchNode(ConditionalNode):
    __slots__ = ()
