# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A device's multiprocessors and work queues, and the partitions from which green contexts are created."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from cuda.bindings import driver
from cuda.core._base.errors import convert_options, handle_return, require_driver
from cuda.core._runtime import factories
from cuda.core._sm_resource import STRUCTURED_SPLIT, SMResource, copy_sm_resource
from cuda.core._sm_resource import SMResourceOptions as SMResourceOptions  # NVIDIA's core defines it in this module.
from cuda.core.typing import DeviceResourcesType, WorkqueueSharingScopeType

if TYPE_CHECKING:
    from cuda.core._context import Context
    from cuda.core._device import Device

SHARING_SCOPES = [WorkqueueSharingScopeType.DEVICE_CTX, WorkqueueSharingScopeType.GREEN_CTX_BALANCED]


@dataclass
class ContextOptions:
    """The `resources` of a green context: groups from one SMResource.split(), and optionally a WorkqueueResource."""

    resources: DeviceResourcesType


@dataclass
class WorkqueueResourceOptions:
    """`concurrency_limit` is the expected number of concurrent streams. None leaves a setting unchanged."""

    sharing_scope: WorkqueueSharingScopeType | str | None = None
    concurrency_limit: int | None = None

    def __post_init__(self) -> None:
        if self.sharing_scope is not None and self.sharing_scope not in SHARING_SCOPES:
            raise ValueError(f"sharing_scope must be one of {[*map(str, SHARING_SCOPES)]}, not {self.sharing_scope!r}")
        if self.concurrency_limit is not None and operator.index(self.concurrency_limit) < 1:
            raise ValueError(f"concurrency_limit must be >= 1, not {self.concurrency_limit}")


class ResourceWrapper:
    """The base class of the resource wrappers, which users cannot construct."""

    __slots__ = ("_device_id", "_native")
    _device_id: int
    _native: Any

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"{type(self).__name__} cannot be created directly. Use Device.resources.")

    @classmethod
    def _wrap(cls, native: object, device_id: int) -> Self:
        wrapper = object.__new__(cls)
        wrapper._native, wrapper._device_id = native, device_id
        return wrapper


class WorkqueueResource(ResourceWrapper):
    """The hardware queues that a green context's streams share."""

    __slots__ = ()

    def configure(self, options: WorkqueueResourceOptions | dict[str, object]) -> None:
        """Change the configuration for contexts that are later created from this resource."""
        if options is None:
            raise TypeError("options must be a WorkqueueResourceOptions or a dict, not None")
        settings = convert_options(WorkqueueResourceOptions, options)
        if settings.sharing_scope is not None:
            scope = SHARING_SCOPES.index(WorkqueueSharingScopeType(settings.sharing_scope))
            self._native.wqConfig.sharingScope = driver.CUdevWorkqueueConfigScope(scope)
        if settings.concurrency_limit is not None:
            self._native.wqConfig.wqConcurrencyLimit = settings.concurrency_limit

    @property
    def handle(self) -> int:
        """The address of the CUdevResource."""
        return int(self._native.getPtr())

    @property
    def sharing_scope(self) -> WorkqueueSharingScopeType:
        """The set of contexts that share the queues."""
        return SHARING_SCOPES[int(self._native.wqConfig.sharingScope)]

    @property
    def concurrency_limit(self) -> int:
        """The expected number of concurrent streams."""
        return int(self._native.wqConfig.wqConcurrencyLimit)

    @property
    def device(self) -> Device:
        """The device that owns the queues."""
        device: Device = factories.Device(self._device_id)
        return device

    def __repr__(self) -> str:
        return f"<WorkqueueResource {self.sharing_scope} concurrency_limit={self.concurrency_limit}>"


class DeviceResources(ResourceWrapper):
    """The resources of a device, or the partition that a context or a stream uses."""

    __slots__ = ()

    @property
    def sm(self) -> SMResource:
        """The multiprocessors."""
        require_driver("cuDeviceGetDevResource", 12040, "Partitioning a device")
        return copy_sm_resource(self._query_resource(driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM), self._device_id)

    @property
    def workqueue(self) -> WorkqueueResource:
        """The work queues. Requires CUDA 13.1 or later."""
        require_driver(*STRUCTURED_SPLIT, "A WorkqueueResource")
        native = self._query_resource(driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG)
        return WorkqueueResource._wrap(native, self._device_id)

    def _query_resource(self, resource_type: Any) -> Any:
        context: Context | None = self._native
        if context is None:
            return handle_return(
                driver.cuDeviceGetDevResource(self._device_id, resource_type), "reading a device's resources"
            )
        if context.handle is None:
            raise RuntimeError("This Context has been closed.")
        return handle_return(driver.cuCtxGetDevResource(context.handle, resource_type), "reading a context's resources")

    def __repr__(self) -> str:
        return f"<DeviceResources of {self._native or factories.Device(self._device_id)}>"


def get_device_resources(device_id: int, context: Context | None) -> DeviceResources:
    return DeviceResources._wrap(context, device_id)


def create_resource_descriptor(options: object, device_id: int) -> int:
    """Return the CUdevResourceDesc for a green context with these ContextOptions."""
    resources: Any = () if options is None else convert_options(ContextOptions, options).resources
    if not resources:
        raise ValueError(
            "a green context needs resources: ContextOptions(resources=[group]), from resources.sm.split()"
        )
    for resource in resources:
        if not issubclass(type(resource), SMResource | WorkqueueResource):
            raise TypeError(f"a resource must be an SMResource or a WorkqueueResource, not {type(resource).__name__}")
        if not getattr(resource, "_is_usable", True):
            raise ValueError("a dry-run SMResource cannot create a context: split again without dry_run")
        if resource._device_id != device_id:
            raise ValueError(
                f"a resource of device {resource._device_id} cannot create a context on device {device_id}"
            )
        if not getattr(resource, "sm_count", True):
            raise ValueError("this SMResource is the remainder of a split that left no multiprocessors")
    native_resources = [resource._native for resource in resources]
    return int(
        handle_return(
            driver.cuDevResourceGenerateDesc(native_resources, len(native_resources)), "combining a context's resources"
        )
    )
