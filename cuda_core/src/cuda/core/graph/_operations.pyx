# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Validates and encodes the CUgraphNodeParams of each node type, for any NodeTarget."""

from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memset

cimport cuda.bindings.cydriver as cy
from cuda.core._event cimport Event, get_event_handle
from cuda.core._launch.argument_packer cimport PackedArguments, pack_arguments, release_packed_arguments
from cuda.core._launch.config cimport MAX_LAUNCH_ATTRIBUTES, LaunchConfig, fill_config
from cuda.core._launch.host_launch cimport HostCall, create_host_call
from cuda.core._launch.kernel cimport Kernel, ensure_shared_memory_limit, get_argument_packer, initialize_library
from cuda.core._launch.launcher cimport retain_launch_arguments
from cuda.core._memory.buffer cimport Buffer, get_allocation, parse_fill_pattern, to_byte_count
from cuda.core._memory.driver_structs cimport set_device_access, set_location
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport ContextState, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.event_handle cimport EventHandle
from cuda.core._runtime.process cimport check_status, raise_driver_error
from cuda.core._runtime.stream_state cimport get_default_stream_state
from cuda.core.graph._condition cimport GraphCondition
from cuda.core.graph._hierarchy cimport (
    GraphState,
    clone_graph_state,
    collect_retained_objects,
    create_graph_state,
    seal_attachment_batches,
)

import operator

from cuda.bindings import driver
from cuda.core._base.errors import InvalidTypeError, InvalidValueError, require_driver
from cuda.core.typing import GraphMemoryType

CONDITIONAL_TYPES = ("if", "while", "switch")  # indexed by CUgraphConditionalNodeType


cdef inline int init_node_params(
    NodeTarget target, cy.CUgraphNodeParams* params, cy.CUgraphNodeType node_type
) except -1:
    memset(params, 0, sizeof(cy.CUgraphNodeParams))
    params.type = node_type
    return target.check_valid()


cdef ContextState require_context(NodeTarget target):
    cdef ContextState context = target.get_context()
    if context is None:
        raise_driver_error(cy.CUDA_ERROR_INVALID_CONTEXT, "adding work to a graph")
    return context


cdef NodeState apply_in_context(
    NodeTarget target, cy.CUgraphNodeParams* params, ContextState context, list retained_objects
):
    cdef bint is_pushed = context is not None and push_context_if_needed(context)
    try:
        return target.apply_params(params, context, retained_objects, None)
    finally:
        pop_context_if_pushed(is_pushed)


cpdef NodeState apply_kernel_params(NodeTarget target, object config, object kernel, object args):
    """Add or update a kernel node. If `args` is None, the existing node at `target` keeps its arguments."""
    cdef cy.CUgraphNodeParams params
    cdef cy.CUDA_KERNEL_NODE_PARAMS previous_params
    cdef cy.CUlaunchConfig launch_config
    cdef cy.CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES]
    cdef PackedArguments packed
    cdef list retained_objects = []
    if not isinstance(config, LaunchConfig) or not isinstance(kernel, Kernel):
        raise TypeError(
            f"expected a LaunchConfig and a Kernel, got {type(config).__name__} and {type(kernel).__name__}"
        )
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_KERNEL)
    cdef ContextState context = require_context(target)
    cdef tuple values = None if args is None else tuple(args)
    fill_config(<LaunchConfig>config, &launch_config, attributes)
    params.kernel.kern, params.kernel.ctx = (<Kernel>kernel).kernel, context.handle
    params.kernel.gridDimX, params.kernel.blockDimX = launch_config.gridDimX, launch_config.blockDimX
    params.kernel.gridDimY, params.kernel.blockDimY = launch_config.gridDimY, launch_config.blockDimY
    params.kernel.gridDimZ, params.kernel.blockDimZ = launch_config.gridDimZ, launch_config.blockDimZ
    params.kernel.sharedMemBytes = launch_config.sharedMemBytes
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        initialize_library(<Kernel>kernel, context)
        ensure_shared_memory_limit(<Kernel>kernel, launch_config.sharedMemBytes, context.device_id)
        if values is None:
            with nogil:
                status = cy.cuGraphKernelNodeGetParams(target.node_state.handle, &previous_params)
            check_status(status, "reading a kernel node")
            params.kernel.kernelParams, params.kernel.extra = previous_params.kernelParams, previous_params.extra
            return target.apply_params(
                &params, context, target.node_state.retained_objects or [kernel], <LaunchConfig>config
            )
        packer = get_argument_packer(<Kernel>kernel)
        stream_state = get_default_stream_state(<cy.CUstream>cy.CU_STREAM_LEGACY, context)
        try:
            pack_arguments(packer, PySequence_Fast_ITEMS(values), len(values), stream_state, &packed)
            retain_launch_arguments(retained_objects, <Kernel>kernel, &packed, context.device_id, True)
            params.kernel.kernelParams = packed.pointers
            return target.apply_params(&params, context, retained_objects, <LaunchConfig>config)
        finally:
            release_packed_arguments(&packed)
    finally:
        pop_context_if_pushed(is_pushed)


cdef object resolve_operand(object value, object owner, object size, str name, cy.CUdeviceptr* address):
    """Store the address of `value` in `address`, check that `size` bytes fit, and return the owner to retain."""
    cdef Allocation allocation
    if isinstance(value, Buffer):
        if owner is not None:
            raise ValueError(f"{name}_owner cannot be used when {name} is a Buffer, which owns its memory")
        owner, address[0] = value, get_allocation(<Buffer>value).address
    elif isinstance(value, driver.CUdeviceptr) or hasattr(type(value), "__index__"):
        address[0] = int(value)
    else:
        raise TypeError(f"{name} must be a Buffer or an address, not a {type(value).__name__}")
    if isinstance(owner, Buffer):
        owner = get_allocation(<Buffer>owner)
    if isinstance(owner, Allocation):
        allocation = <Allocation>owner
        if allocation.address <= address[0] <= allocation.address + allocation.size:
            available_bytes = allocation.address + allocation.size - address[0]
            if size > available_bytes:
                raise InvalidValueError(f"the node accesses {size} bytes of {name}, which has {available_bytes} bytes")
    return owner


cpdef NodeState apply_memset_params(
    NodeTarget target, object dst, object value, size_t width, size_t height, size_t pitch, object owner
):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_MEMSET)
    cdef ContextState context = require_context(target)
    params.memset.elementSize = parse_fill_pattern(value, &params.memset.value)
    row_bytes = <object>width * params.memset.elementSize
    if not width or not height or (height > 1 and pitch < row_bytes):
        raise InvalidValueError(f"invalid memset of {height} rows of {row_bytes} bytes with pitch={pitch}")
    size = row_bytes + <object>pitch * (height - 1)
    retained_objects = [resolve_operand(dst, owner, size, "dst", &params.memset.dst)]
    params.memset.width, params.memset.height, params.memset.pitch = width, height, pitch
    params.memset.ctx = context.handle
    return apply_in_context(target, &params, context, retained_objects)


cpdef NodeState apply_memcpy_params(
    NodeTarget target, object dst, object src, size_t size, object dst_owner, object src_owner
):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_MEMCPY)
    cdef ContextState context = require_context(target)
    cdef cy.CUDA_MEMCPY3D* copy_params = &params.memcpy.copyParams
    retained_objects = [
        resolve_operand(dst, dst_owner, size, "dst", &copy_params.dstDevice),
        resolve_operand(src, src_owner, size, "src", &copy_params.srcDevice),
    ]
    copy_params.dstMemoryType = copy_params.srcMemoryType = cy.CU_MEMORYTYPE_UNIFIED
    copy_params.WidthInBytes, copy_params.Height, copy_params.Depth = size, 1, 1
    params.memcpy.copyCtx = context.handle
    return apply_in_context(target, &params, context, retained_objects)


cpdef NodeState apply_host_params(NodeTarget target, object fn, object user_data):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_HOST)
    cdef HostCall call = create_host_call(fn, user_data)
    params.host.fn, params.host.userData = call.function, call.data
    return apply_in_context(target, &params, target.get_context(), [call])


cpdef NodeState apply_event_params(NodeTarget target, object event, bint is_record):
    cdef cy.CUgraphNodeParams params
    if not isinstance(event, Event):
        raise TypeError(f"event must be an Event, not a {type(event).__name__}")
    cdef EventHandle event_handle = get_event_handle(<Event>event)
    if is_record:
        init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_EVENT_RECORD)
        params.eventRecord.event, event_handle.is_recorded_externally = event_handle.handle, True
    else:
        init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_WAIT_EVENT)
        params.eventWait.event = event_handle.handle
    return apply_in_context(target, &params, target.get_context(), [event_handle])


cpdef NodeState apply_child_params(NodeTarget target, object child):
    cdef cy.CUgraphNodeParams params
    cdef cy.CUgraph clone = NULL, top_level_copy = NULL
    cdef NodeState node_state
    if not isinstance(child, NodeTarget) or (<NodeTarget>child).node_state is not None:
        raise InvalidTypeError(f"child must be a GraphDefinition, not a {type(child).__name__}")
    cdef NodeTarget source = <NodeTarget>child
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_GRAPH)
    source.check_valid()
    params.graph.graph = source.graph_state.handle
    retained_objects = collect_retained_objects(source.graph_state)
    seal_attachment_batches()
    if source.graph_state is not source.graph_owner.root_state:
        # The driver rejects a nested graph as a child, but accepts its clone. The clone also stays valid while an
        # update destroys the previous child graph, which `child` may be part of.
        with nogil:
            status = cy.cuGraphClone(&top_level_copy, source.graph_state.handle)
        check_status(status, "cloning a nested graph")
        params.graph.graph = top_level_copy
    try:
        node_state = apply_in_context(target, &params, target.get_context(), retained_objects)
    finally:
        if top_level_copy != NULL:
            with nogil:
                cy.cuGraphDestroy(top_level_copy)
    if node_state is None:
        return None
    with nogil:
        status = cy.cuGraphChildGraphNodeGetGraph(node_state.handle, &clone)
    check_status(status, "querying the graph of a child graph node")
    # With a raw handle, another library may have changed or cloned either graph, so objects are retained per graph.
    cdef bint is_exported = source.graph_owner.is_handle_exported or target.graph_owner.is_handle_exported
    # cuGraphNodeFindInClone does not find a node in the clone of a clone.
    cdef GraphState child_state = None
    if not is_exported and top_level_copy == NULL:
        child_state = clone_graph_state(source.graph_state, clone)
    if child_state is None:
        child_state = create_graph_state(clone, source.graph_state.context, retained_objects)
    else:
        node_state.retained_objects = None
    node_state.child_states = (child_state,)
    return node_state


cdef NodeState apply_empty_params(NodeTarget target):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_EMPTY)
    return target.apply_params(&params, None, None, None)


cdef NodeState apply_allocation_params(
    NodeTarget target, object size, object device, object memory_type, object peer_access
):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    cdef ContextState context = require_context(target)
    cdef int device_id = context.device_id if device is None else resolve_device_id(device)
    cdef cy.CUmemPoolProps* pool_properties = &params.alloc.poolProps
    cdef Py_ssize_t index
    if memory_type is None:
        memory_type = "device"
    if memory_type not in tuple(GraphMemoryType):
        raise ValueError(f"Invalid memory_type {memory_type!r}: it must be 'device', 'host' or 'managed'")
    pool_properties.allocType = cy.CU_MEM_ALLOCATION_TYPE_PINNED
    if memory_type == "managed":
        require_driver("cuMemGetMemPool", 13000, "A node that allocates managed memory")
        managed_type = driver.CUmemAllocationType.__members__["CU_MEM_ALLOCATION_TYPE_MANAGED"]
        pool_properties.allocType = <cy.CUmemAllocationType><int>managed_type
    if memory_type == "host":
        set_location(&pool_properties.location, cy.CU_MEM_LOCATION_TYPE_HOST, 0)
    else:
        set_location(&pool_properties.location, cy.CU_MEM_LOCATION_TYPE_DEVICE, device_id)
    peer_ids = tuple([resolve_device_id(peer) for peer in peer_access or ()])
    storage = bytearray(len(peer_ids) * sizeof(cy.CUmemAccessDesc))
    cdef cy.CUmemAccessDesc* access_descs = <cy.CUmemAccessDesc*><char*>storage
    for index in range(len(peer_ids)):
        set_device_access(&access_descs[index], peer_ids[index], cy.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    params.alloc.accessDescs = access_descs if peer_ids else NULL
    params.alloc.accessDescCount = len(peer_ids)
    params.alloc.bytesize = to_byte_count(size)
    cdef NodeState node_state = apply_in_context(target, &params, context, None)
    node_state.metadata = device_id, GraphMemoryType(memory_type), peer_ids
    return node_state


cdef NodeState apply_free_params(NodeTarget target, object address):
    cdef cy.CUgraphNodeParams params
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_MEM_FREE)
    params.free.dptr = int(address) if isinstance(address, driver.CUdeviceptr) else operator.index(address)
    return apply_in_context(target, &params, target.get_context(), None)


cdef NodeState apply_conditional_params(
    NodeTarget target, object condition, str conditional_type, unsigned int body_count
):
    cdef cy.CUgraphNodeParams params
    if not isinstance(condition, GraphCondition):
        raise TypeError(f"condition must be a GraphCondition from create_condition(), not a {type(condition).__name__}")
    cdef GraphCondition typed_condition = <GraphCondition>condition
    init_node_params(target, &params, cy.CU_GRAPH_NODE_TYPE_CONDITIONAL)
    if typed_condition.graph_token is not target.graph_owner.graph_token:
        raise InvalidValueError("condition belongs to another graph. Call create_condition() on this graph.")
    if body_count == 0:
        raise InvalidValueError("count must be at least 1 for a switch node, not 0")
    if conditional_type == "switch" or body_count > 1:
        require_driver("cuGraphAddNode", 12080, "An if-else or a switch node")
    params.conditional.type = <cy.CUgraphConditionalNodeType><int>CONDITIONAL_TYPES.index(conditional_type)
    params.conditional.handle, params.conditional.ctx = typed_condition.value, typed_condition.context.handle
    params.conditional.size = body_count
    cdef NodeState node_state = apply_in_context(target, &params, typed_condition.context, None)
    node_state.child_states = tuple(
        [
            create_graph_state(params.conditional.phGraph_out[index], typed_condition.context, [])
            for index in range(body_count)
        ]
    )
    node_state.metadata = condition, conditional_type
    return node_state
