# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Options for instantiating and printing a graph. Each boolean maps to the driver flag of the same name."""

from dataclasses import dataclass

from cuda.bindings import driver
from cuda.core._base.errors import convert_options
from cuda.core._stream import Stream


@dataclass
class GraphCompleteOptions:
    """Options for instantiating a graph.

    `auto_free_on_launch` frees the memory that the previous launch left allocated. `upload_stream` uploads the graph in
    that stream during instantiation.
    """

    auto_free_on_launch: bool = False
    upload_stream: Stream | None = None
    device_launch: bool = False
    """Allow kernels to launch the graph."""
    use_node_priority: bool = False
    """Run each kernel at the priority of its node instead of the priority of the launch stream."""


@dataclass
class GraphDebugPrintOptions:
    """Selects the details to write in addition to the nodes and edges. `verbose` selects all of them."""

    verbose: bool = False
    runtime_types: bool = False
    kernel_node_params: bool = False
    memcpy_node_params: bool = False
    memset_node_params: bool = False
    host_node_params: bool = False
    event_node_params: bool = False
    ext_semas_signal_node_params: bool = False
    ext_semas_wait_node_params: bool = False
    kernel_node_attributes: bool = False
    handles: bool = False
    mem_alloc_node_params: bool = False
    mem_free_node_params: bool = False
    batch_mem_op_node_params: bool = False
    extra_topo_info: bool = False
    conditional_node_params: bool = False


def get_instantiation_flags(options: GraphCompleteOptions) -> int:
    option_values = {**vars(options), "upload": options.upload_stream is not None, "upload_stream": False}
    return _combine_flags(driver.CUgraphInstantiate_flags, "CUDA_GRAPH_INSTANTIATE_FLAG_", option_values)


def get_debug_print_flags(options: object) -> int:
    option_values = vars(convert_options(GraphDebugPrintOptions, options))
    return _combine_flags(driver.CUgraphDebugDot_flags, "CU_GRAPH_DEBUG_DOT_FLAGS_", option_values)


def _combine_flags(flag_enum: type, prefix: str, option_values: dict[str, object]) -> int:
    return sum(getattr(flag_enum, prefix + name.upper()) for name, value in option_values.items() if value)
