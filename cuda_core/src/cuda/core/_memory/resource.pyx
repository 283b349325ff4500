# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The base classes of memory resources."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuda.core._memory.buffer import Buffer
    from cuda.core._stream import Stream
    from cuda.core.typing import DevicePointerType

# Keyed by `deallocate` method, so that a subclass that overrides the method is treated as a user-defined resource.
cdef dict free_policies = {}


cdef int register_free_policy(object resource_class, FreePolicy policy) except -1:
    free_policies[resource_class.deallocate] = policy
    return 0


def register_synchronous_resource(resource_class: type[MemoryResource]) -> None:
    """Declare that `resource_class.deallocate` may synchronize with the device and accepts `stream=None`."""
    register_free_policy(resource_class, FREE_SYNCHRONOUSLY)


cdef class MemoryResource:
    """The base class of allocators. A subclass returns Buffer.from_handle(..., mr=self) from allocate()."""

    def __cinit__(self):
        self.free_policy = free_policies.get(type(self).deallocate, CALL_DEALLOCATE)

    def allocate(self, size: int, *, stream: Stream) -> Buffer:
        """Allocate `size` bytes, usable by work submitted to `stream` after this call."""
        raise TypeError(f"{type(self).__name__} must implement allocate()")

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Stream) -> None:
        """Free `size` bytes at `ptr`, ordered after the work already submitted to `stream`."""
        raise TypeError(f"{type(self).__name__} must implement deallocate()")

    @property
    def is_device_accessible(self) -> bool:
        raise TypeError(f"{type(self).__name__} must implement is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        raise TypeError(f"{type(self).__name__} must implement is_host_accessible")

    @property
    def is_managed(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        """The ordinal of the device that holds the memory, or -1 for host memory."""
        raise TypeError(f"{type(self).__name__} must implement device_id")


cdef class DeviceAccessibleResource(MemoryResource):
    """A resource of device-accessible memory. `location` is a device ordinal, or -1 for host memory."""

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return self.location < 0

    @property
    def device_id(self) -> int:
        return self.location
