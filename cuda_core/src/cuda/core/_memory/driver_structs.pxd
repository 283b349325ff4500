# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.string cimport memset

cimport cuda.bindings.cydriver as cy


# The members of these structs differ between CUDA versions, so only these functions initialize them, never a struct
# literal.
cdef inline void set_location(
    cy.CUmemLocation* location, cy.CUmemLocationType location_type, int location_id
) noexcept nogil:
    memset(location, 0, sizeof(cy.CUmemLocation))
    location.type = location_type
    location.id = location_id


cdef inline void set_device_access(
    cy.CUmemAccessDesc* access, int device_id, cy.CUmemAccess_flags flags
) noexcept nogil:
    memset(access, 0, sizeof(cy.CUmemAccessDesc))
    set_location(&access.location, cy.CU_MEM_LOCATION_TYPE_DEVICE, device_id)
    access.flags = flags


cdef inline void set_pool_properties(
    cy.CUmemPoolProps* properties,
    cy.CUmemAllocationType allocation_type,
    cy.CUmemLocationType location_type,
    int location_id,
    size_t max_size,
) noexcept nogil:
    memset(properties, 0, sizeof(cy.CUmemPoolProps))
    set_location(&properties.location, location_type, location_id)
    properties.allocType = allocation_type
    properties.maxSize = max_size
