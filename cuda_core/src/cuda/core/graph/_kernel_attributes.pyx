# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The launch attributes of kernel nodes."""

from cuda.core._launch.config cimport MAX_LAUNCH_ATTRIBUTES, fill_config
from cuda.core._runtime.process cimport raise_driver_error
from cuda.core.graph._hierarchy cimport NodeState

from cuda.bindings import driver
from cuda.core._launch.config import CLUSTER_SCHEDULING_POLICIES

ATTRIBUTE_NAMES = ("cluster", "is_cooperative", "cluster_scheduling_policy_preference", "priority")


cdef int set_kernel_attributes(cy.CUgraphNode node, LaunchConfig config) except -1:
    cdef cy.CUlaunchConfig launch_config
    cdef cy.CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES]
    cdef unsigned int index
    fill_config(config, &launch_config, attributes)
    for index in range(launch_config.numAttrs):
        # Programmatic stream serialization belongs to an edge, not a node. It only permits overlap with the preceding
        # kernel, so omitting it is safe.
        if attributes[index].id != cy.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
            with nogil:
                status = cy.cuGraphKernelNodeSetAttribute(node, attributes[index].id, &attributes[index].value)
            if status != cy.CUDA_SUCCESS:
                raise_driver_error(status, f"setting the kernel node attributes of {config}")
    return 0


def get_kernel_attributes(target: NodeTarget) -> dict[str, object]:
    """Return the launch attributes of a kernel node as keyword arguments for LaunchConfig."""

    def get_attribute(name):
        attribute = getattr(driver.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        status, value = driver.cuGraphKernelNodeGetAttribute(<size_t>(<NodeTarget>target).node_state.handle, attribute)
        # The query for a cluster attribute fails on a device without cluster support.
        return driver.CUlaunchAttributeValue() if status else value

    (<NodeTarget?>target).check_valid()
    cluster_size = get_attribute("CLUSTER_DIMENSION").clusterDim
    policy = int(get_attribute("CLUSTER_SCHEDULING_POLICY_PREFERENCE").clusterSchedulingPolicyPreference)
    values = (
        (cluster_size.x, cluster_size.y, cluster_size.z) if cluster_size.x else None,
        bool(get_attribute("COOPERATIVE").cooperative),
        CLUSTER_SCHEDULING_POLICIES[policy] if policy else None,
        get_attribute("PRIORITY").priority,
    )
    return dict(zip(ATTRIBUTE_NAMES, values))


cdef int check_attributes_unchanged(NodeTarget target, LaunchConfig config, bint is_exec_update) except -1:
    """Raise ValueError if `config` changes a launch attribute that a node update cannot change.

    No update can change `cluster` or `is_cooperative`. An update of an executable graph cannot change any attribute.
    """
    cdef NodeState node_state = target.node_state
    if node_state.metadata is None:
        node_state.metadata = get_kernel_attributes(target)
    cdef dict current_attributes = node_state.metadata
    if not (config.cluster_size[0] or config.is_cooperative or config.launch_priority or config.cluster_policy > 0):
        if current_attributes["cluster"] is None and current_attributes["is_cooperative"] is False:
            return 0
    for index, name in enumerate(ATTRIBUTE_NAMES):
        value = getattr(config, name)
        is_immutable = index < 2 or (is_exec_update and value not in (None, 0, "DEFAULT"))
        if is_immutable and value != current_attributes[name]:
            raise ValueError(
                f"an update cannot change {name} from {current_attributes[name]} to {value}. Add a new node instead."
            )
    return 0
