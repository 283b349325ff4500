# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kernel attributes (cuKernelGetAttribute)."""

from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.process cimport check_status

from collections import namedtuple
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.errors import UnsupportedAttributeError

if TYPE_CHECKING:
    from cuda.core._device import Device
    from cuda.core._launch.kernel import Kernel

# Defined here because pickles refer to it by this module's name.
MaxPotentialBlockSizeOccupancyResult = namedtuple(
    "MaxPotentialBlockSizeOccupancyResult", ["min_grid_size", "max_block_size"], module=__name__
)


cdef class KernelView:
    """The base of the objects that Kernel.attributes and Kernel.occupancy return."""

    def __init__(self, kernel: Kernel, handle: int, device_id: int = -1) -> None:
        self.kernel, self.handle, self.device_id = kernel, <cy.CUkernel><size_t>handle, device_id


cdef class AttributeDescriptor:
    """A descriptor that reads the CU_FUNC_ATTRIBUTE_* with the same name.

    The value is not cached, because cuKernelSetAttribute can change it at any time.
    """

    cdef int attribute_id
    cdef str name
    cdef object value_type

    def __init__(self, value_type: type) -> None:
        self.value_type = value_type

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.attribute_id = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name.upper()}", -1)

    def __get__(self, view: object, owner: object) -> Any:
        if view is None:
            return self
        cdef cy.CUkernel kernel = (<KernelView?>view).handle
        cdef int value = 0, device_id = (<KernelView>view).device_id
        if self.attribute_id < 0:
            raise UnsupportedAttributeError(f"{self.name} requires cuda-bindings for a newer CUDA version.")
        if device_id < 0 and cy.cuCtxGetDevice(&device_id) != cy.CUDA_SUCCESS:
            device_id = 0
        with nogil:
            status = cy.cuKernelGetAttribute(&value, <cy.CUfunction_attribute>self.attribute_id, kernel, device_id)
        if status == cy.CUDA_ERROR_INVALID_VALUE and self.name == "device_node_update_supported":
            raise UnsupportedAttributeError(f"{self.name} requires a newer driver.")
        if status != cy.CUDA_SUCCESS:
            check_status(status, f"reading a kernel's {self.name} on device {device_id}")
        return value != 0 if self.value_type is bool else value

    def __set__(self, view: object, value: object) -> None:
        raise AttributeError(f"KernelAttributes.{self.name} is read-only. Set it with cuKernelSetAttribute.")


def declare_attribute(value_type: type = int) -> Any:
    return AttributeDescriptor(value_type)


class KernelAttributes(KernelView):
    """The attributes of a kernel on the current device. Use `attributes[device]` for another device."""

    __slots__ = ()

    max_threads_per_block: int = declare_attribute()
    shared_size_bytes: int = declare_attribute()
    const_size_bytes: int = declare_attribute()
    local_size_bytes: int = declare_attribute()
    num_regs: int = declare_attribute()
    ptx_version: int = declare_attribute()
    binary_version: int = declare_attribute()
    cache_mode_ca: bool = declare_attribute(bool)
    max_dynamic_shared_size_bytes: int = declare_attribute()
    preferred_shared_memory_carveout: int = declare_attribute()
    cluster_size_must_be_set: bool = declare_attribute(bool)
    required_cluster_width: int = declare_attribute()
    required_cluster_height: int = declare_attribute()
    required_cluster_depth: int = declare_attribute()
    non_portable_cluster_size_allowed: bool = declare_attribute(bool)
    cluster_scheduling_policy_preference: int = declare_attribute()
    device_node_update_supported: bool = declare_attribute(bool)

    def __getitem__(self, device: Device | int) -> KernelAttributes:
        device_id = resolve_device_id(getattr(device, "device_id", device))
        return KernelAttributes((<KernelView>self).kernel, <size_t>(<KernelView>self).handle, device_id)

    def __repr__(self) -> str:
        return (
            f"<KernelAttributes {self.num_regs} registers, {self.shared_size_bytes} bytes shared, "
            f"{self.local_size_bytes} local, up to {self.max_threads_per_block} threads>"
        )
