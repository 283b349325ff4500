# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""LaunchConfig and its conversion to CUlaunchConfig."""

from libc.stdint cimport UINT32_MAX, int64_t, uint64_t
from libc.string cimport memset

from cuda.core._base.cpython cimport read_small_int
from cuda.core._runtime.context_state cimport get_current_context, get_primary_context
from cuda.core._stream cimport validate_priority

import operator

from cuda.core._base.errors import InvalidValueError

FIELD_NAMES = (
    "grid",
    "cluster",
    "block",
    "shmem_size",
    "is_cooperative",
    "programmatic_stream_serialization",
    "cluster_scheduling_policy_preference",
    "priority",
)
CLUSTER_SCHEDULING_POLICIES = ("DEFAULT", "SPREAD", "LOAD_BALANCING")


cdef class LaunchConfig:
    """The dimensions and attributes of a kernel launch.

    `grid`, `cluster` and `block` are each an int or a tuple of up to three ints. If `cluster` is set, `grid` is in
    clusters instead of blocks. `shmem_size` is the dynamic shared memory per block in bytes, up to the device's opt-in
    limit.
    """

    def __init__(
        self,
        grid: int | tuple[int, ...] | None = None,
        cluster: int | tuple[int, ...] | None = None,
        block: int | tuple[int, ...] | None = None,
        shmem_size: int | None = None,
        is_cooperative: bool = False,
        programmatic_stream_serialization: bool = False,
        cluster_scheduling_policy_preference: str | None = None,
        priority: int | None = None,
    ) -> None:
        set_dimensions(self, grid, block, shmem_size)
        self.is_cooperative, self.programmatic_stream_serialization = is_cooperative, programmatic_stream_serialization
        if cluster is not None:
            self.cluster = cluster
        if cluster_scheduling_policy_preference is not None:
            self.cluster_scheduling_policy_preference = cluster_scheduling_policy_preference
        if priority is not None:
            self.priority = priority

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.grid_size[0], self.grid_size[1], self.grid_size[2]

    @grid.setter
    def grid(self, value: int | tuple[int, ...]) -> None:
        parse_dimensions(self.grid_size, value, "grid")

    @property
    def block(self) -> tuple[int, int, int]:
        return self.block_size[0], self.block_size[1], self.block_size[2]

    @block.setter
    def block(self, value: int | tuple[int, ...]) -> None:
        parse_dimensions(self.block_size, value, "block")

    @property
    def cluster(self) -> tuple[int, int, int] | None:
        return (self.cluster_size[0], self.cluster_size[1], self.cluster_size[2]) if self.cluster_size[0] else None

    @cluster.setter
    def cluster(self, value: int | tuple[int, ...] | None) -> None:
        if value is None:
            self.cluster_size[0] = 0
        else:
            parse_dimensions(self.cluster_size, value, "cluster")

    @property
    def shmem_size(self) -> int:
        return self.shared_bytes

    @shmem_size.setter
    def shmem_size(self, value: int | None) -> None:
        if not 0 <= operator.index(value or 0) < 2**32:
            raise InvalidValueError(f"LaunchConfig.shmem_size must be from 0 to 2**32 - 1, not {value}")
        self.shared_bytes = value or 0

    @property
    def priority(self) -> int:
        return self.launch_priority

    @priority.setter
    def priority(self, value: int | None) -> None:
        self.launch_priority = validate_priority(get_current_context() or get_primary_context(0), value) if value else 0

    @property
    def cluster_scheduling_policy_preference(self) -> str | None:
        return None if self.cluster_policy < 0 else CLUSTER_SCHEDULING_POLICIES[self.cluster_policy]

    @cluster_scheduling_policy_preference.setter
    def cluster_scheduling_policy_preference(self, value: str | None) -> None:
        if value is not None and value not in CLUSTER_SCHEDULING_POLICIES:
            raise ValueError(
                f"cluster_scheduling_policy_preference must be one of {CLUSTER_SCHEDULING_POLICIES} or None, "
                f"not {value!r}"
            )
        self.cluster_policy = -1 if value is None else CLUSTER_SCHEDULING_POLICIES.index(value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LaunchConfig):
            return NotImplemented
        return get_field_values(self) == get_field_values(other)

    def __hash__(self) -> int:
        return hash(get_field_values(self))

    def __repr__(self) -> str:
        return f"LaunchConfig({', '.join([f'{name}={getattr(self, name)!r}' for name in FIELD_NAMES])})"


cdef LaunchConfig create_config(object grid, object block, object shmem_size):
    cdef LaunchConfig config = LaunchConfig.__new__(LaunchConfig)
    set_dimensions(config, grid, block, shmem_size)
    return config


cdef inline int set_dimensions(LaunchConfig config, object grid, object block, object shmem_size) except -1:
    parse_dimensions(config.grid_size, grid, "grid")
    parse_dimensions(config.block_size, block, "block")
    config.cluster_policy = -1
    if shmem_size is not None:
        config.shmem_size = shmem_size
    return 0


cdef tuple get_field_values(object config):
    return tuple([getattr(config, name) for name in FIELD_NAMES])


cdef inline int parse_dimensions(unsigned int* size, object value, str name) except -1:
    cdef int64_t extents[3]
    cdef Py_ssize_t axis
    extents[0] = extents[1] = extents[2] = 1
    if isinstance(value, tuple) and len(<tuple>value) <= 3:
        for axis in range(len(<tuple>value)):
            if not read_small_int((<tuple>value)[axis], &extents[axis]):
                extents[axis] = 0
    elif not read_small_int(value, &extents[0]):
        extents[0] = 0
    for axis in range(3):
        if not 1 <= extents[axis] <= <int64_t>UINT32_MAX:
            raise ValueError(
                f"LaunchConfig.{name} must be an int from 1 to 2**32 - 1, or a tuple of up to 3 ints, not {value!r}"
            )
    size[0], size[1], size[2] = extents[0], extents[1], extents[2]
    return 0


cdef int fill_config(LaunchConfig config, cy.CUlaunchConfig* native, cy.CUlaunchAttribute* attributes) except -1:
    """Fill every field of `native` except hStream. `attributes` must have MAX_LAUNCH_ATTRIBUTES elements."""
    cdef cy.CUlaunchAttributeValue* value
    native.gridDimX, native.gridDimY, native.gridDimZ = config.grid_size[0], config.grid_size[1], config.grid_size[2]
    native.blockDimX, native.blockDimY = config.block_size[0], config.block_size[1]
    native.blockDimZ = config.block_size[2]
    native.sharedMemBytes, native.attrs, native.numAttrs = config.shared_bytes, attributes, 0
    if config.cluster_size[0]:
        native.gridDimX, native.gridDimY = get_grid_blocks(config, 0), get_grid_blocks(config, 1)
        native.gridDimZ = get_grid_blocks(config, 2)
        value = append_attribute(native, cy.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        value.clusterDim.x, value.clusterDim.y, value.clusterDim.z = config.cluster
    if config.is_cooperative:
        append_attribute(native, cy.CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1
    if config.programmatic_stream_serialization:
        value = append_attribute(native, cy.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        value.programmaticStreamSerializationAllowed = 1
    if config.cluster_policy >= 0:
        value = append_attribute(native, cy.CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        value.clusterSchedulingPolicyPreference = <cy.CUclusterSchedulingPolicy>config.cluster_policy
    if config.launch_priority:
        append_attribute(native, cy.CU_LAUNCH_ATTRIBUTE_PRIORITY).priority = config.launch_priority
    return 0


cdef unsigned int get_grid_blocks(LaunchConfig config, int axis) except 0:
    cdef uint64_t count = <uint64_t>config.grid_size[axis] * config.cluster_size[axis]
    if not 0 < count <= UINT32_MAX:
        raise ValueError(
            f"grid={config.grid} with cluster={config.cluster} exceeds 2**32 - 1 blocks along axis {axis}"
        )
    return count


cdef cy.CUlaunchAttributeValue* append_attribute(cy.CUlaunchConfig* native, cy.CUlaunchAttributeID id) noexcept:
    cdef cy.CUlaunchAttribute* attribute = &native.attrs[native.numAttrs]
    memset(attribute, 0, sizeof(cy.CUlaunchAttribute))
    attribute.id = id
    native.numAttrs += 1
    return &attribute.value
