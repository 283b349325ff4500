# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Groups of a device's multiprocessors."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

cimport cuda.bindings.cydriver as cy

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from cuda.bindings import cydriver, driver
from cuda.core._base.errors import convert_options, create_driver_error, is_driver_function_available, require_driver
from cuda.core._device_properties import query_compute_capability

# By minimum major compute capability: the minimum group size and the size alignment. CUDA 12 does not report them.
GRANULARITY = {9: (8, 8), 8: (4, 2), 0: (2, 2)}
STRUCTURED_SPLIT = "cuDevSmResourceSplit", 13010

# CU_DEV_SM_RESOURCE_GROUP_PARAMS and its function, which bindings before 13.1 do not declare. A field of 0 selects the
# driver's default, and the only flag is backfill.
cdef struct GroupParameters:
    unsigned int count, coscheduled, preferred, flags
    unsigned int reserved[12]

ctypedef cy.CUresult (*SplitFunction)(
    cy.CUdevResource*, unsigned int, const cy.CUdevResource*, cy.CUdevResource*, unsigned int, GroupParameters*
) except? cy.CUDA_ERROR_NOT_FOUND nogil

cdef SplitFunction split_structured = NULL
cdef bint is_split_function_resolved = False


@dataclass
class SMResourceOptions:
    """The options of a split. `count` is the size of one group or of each group; None selects the largest size.

    The other fields have one value for all groups or one for each. A group's multiprocessors form clusters of
    `coscheduled_sm_count`, or if possible `preferred_coscheduled_sm_count`; `backfill` adds any others up to `count`.
    """

    count: int | Sequence[int] | None = None
    coscheduled_sm_count: int | Sequence[int] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int] | None = None
    backfill: bool | Sequence[bool] = False


cdef class SMResource:
    """A subset of a device's multiprocessors."""

    cdef cy.CUdevResource resource
    cdef readonly int _device_id
    cdef readonly bint _is_usable

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("SMResource cannot be created directly. Use Device.resources.")

    def split(
        self, options: SMResourceOptions | dict[str, object], *, dry_run: bool = False
    ) -> tuple[list[SMResource], SMResource]:
        """Return disjoint groups and the remainder. The results of a `dry_run` cannot be used to create a context."""
        if options is None:
            raise TypeError("options must be an SMResourceOptions or a dict, not None")
        if type(options) is not SMResourceOptions:
            options = convert_options(SMResourceOptions, options)
        cdef list rows = get_group_rows(options)
        cdef size_t index, count = len(rows)
        cdef bint is_usable = not dry_run
        # One allocation holds `count` results, the remainder, and then the parameters of the groups.
        cdef cy.CUdevResource* results = <cy.CUdevResource*>PyMem_Calloc(
            count + 1, sizeof(cy.CUdevResource) + sizeof(GroupParameters)
        )
        if results == NULL:
            raise MemoryError
        cdef GroupParameters* groups = <GroupParameters*>(results + count + 1)
        try:
            for index in range(count):
                groups[index].count, groups[index].coscheduled, groups[index].preferred, backfill = <tuple>rows[index]
                groups[index].flags = 1 if backfill else 0
            if status := split_resource(results, &self.resource, groups, rows):
                raise create_driver_error(
                    status,
                    f"splitting {self.sm_count} multiprocessors into groups of {[row[0] for row in rows]}",
                    f"A group has at least {self.min_partition_size}, in multiples of {self.coscheduled_alignment}.",
                )
            resources = [new_resource(results + index, self._device_id, is_usable) for index in range(count)]
            return resources, new_resource(results + count, self._device_id, is_usable)
        finally:
            PyMem_Free(results)

    @property
    def handle(self) -> int:
        """The address of the CUdevResource."""
        return <size_t>&self.resource

    @property
    def sm_count(self) -> int:
        """The number of multiprocessors."""
        return self.resource.sm.smCount

    @property
    def min_partition_size(self) -> int:
        """The minimum size of a group in a split."""
        return getattr(self._native.sm, "minSmPartitionSize", 0) or get_granularity(self._device_id)[0]

    @property
    def coscheduled_alignment(self) -> int:
        """The alignment of group sizes."""
        return getattr(self._native.sm, "smCoscheduledAlignment", 0) or get_granularity(self._device_id)[1]

    @property
    def flags(self) -> int:
        """The flags of the split that created this resource, or 0 before CUDA 13.1."""
        return getattr(self._native.sm, "flags", 0)

    @property
    def _native(self) -> driver.CUdevResource:
        """A view of the CUdevResource, which does not retain this object."""
        return driver.CUdevResource(_ptr=self.handle)

    def __repr__(self) -> str:
        return f"<SMResource sm_count={self.sm_count} device={self._device_id}>"


def copy_sm_resource(native: driver.CUdevResource, device_id: int) -> SMResource:
    return new_resource(<cy.CUdevResource*><size_t>native.getPtr(), device_id, True)


cdef SMResource new_resource(cy.CUdevResource* resource, int device_id, bint is_usable):
    cdef SMResource result = SMResource.__new__(SMResource)
    result.resource, result._device_id, result._is_usable = resource[0], device_id, is_usable
    return result


cdef tuple get_granularity(int device_id):
    major = query_compute_capability(device_id).major
    return [sizes for min_major, sizes in GRANULARITY.items() if major >= min_major][0]


cdef inline bint is_scalar(value) except -1:
    return value is None or (isinstance(value, int) and value >= 0)


cdef list get_group_rows(options):
    """Return the four fields of `options` for each group, with 0 for None."""
    size, coscheduled = options.count, options.coscheduled_sm_count
    preferred, backfill = options.preferred_coscheduled_sm_count, options.backfill
    if is_scalar(size) and is_scalar(coscheduled) and is_scalar(preferred) and is_scalar(backfill):
        return [(size or 0, coscheduled or 0, preferred or 0, backfill)]
    cdef bint has_multiple_groups = is_sequence(size)
    count = len(size) if has_multiple_groups else 1
    if not count:
        raise ValueError("count must name at least one group")
    columns = []
    for name in ("count", "coscheduled_sm_count", "preferred_coscheduled_sm_count", "backfill"):
        values = getattr(options, name)
        if not is_sequence(values):
            values = [values] * count
        elif not has_multiple_groups:
            raise ValueError(f"{name} is a Sequence but count is scalar: count must have one entry for each group")
        column = [operator.index(value or 0) for value in values]
        if len(column) != count:
            raise ValueError(f"{name} has length {len(column)}, expected {count}: one entry for each of count")
        if min(column) < 0:
            raise ValueError(f"{name} must be non-negative, not {min(column)}")
        columns.append(column)
    return list(zip(*columns))


cdef bint is_sequence(value) except -1:
    return isinstance(value, (list, tuple)) or (not is_scalar(value) and isinstance(value, Sequence))


cdef int split_resource(
    cy.CUdevResource* results, cy.CUdevResource* source, GroupParameters* groups, list rows
) except -1:
    """Return the driver's status."""
    global split_structured, is_split_function_resolved
    cdef unsigned int count = len(rows), created_count = count
    cdef cy.CUresult status
    if not is_split_function_resolved:
        if is_driver_function_available(*STRUCTURED_SPLIT):
            capsule = cydriver.__pyx_capi__[STRUCTURED_SPLIT[0]]
            split_structured = <SplitFunction>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        is_split_function_resolved = True
    if split_structured != NULL:
        with nogil:
            status = split_structured(results, count, source, results + count, 0, groups)
        return status
    # cuDevSmResourceSplitByCount creates equal groups, and rounds their size up.
    if (count > 1 and len(set(rows)) > 1) or groups.coscheduled or groups.preferred:
        require_driver(*STRUCTURED_SPLIT, "A split with unequal groups or co-scheduling")
    with nogil:
        status = cy.cuDevSmResourceSplitByCount(results, &created_count, source, results + count, 0, groups.count)
    if status:
        return status
    if groups.flags and (created_count < count or results.sm.smCount != groups.count):
        require_driver(*STRUCTURED_SPLIT, "A split that needs backfill to reach its sizes")
    return cy.CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION if created_count < count else cy.CUDA_SUCCESS
