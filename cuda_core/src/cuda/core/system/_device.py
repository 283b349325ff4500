# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The NVML view of a GPU and of its MIG instances."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from cuda.bindings import nvml
from cuda.core._runtime import factories
from cuda.core.system._components import ClockInfo, FanInfo, InforomInfo, NvlinkInfo, PciInfo, Temperature
from cuda.core.system._descriptors import NvmlObject, define_property
from cuda.core.system._enum_codes import decode_enum, decode_mask, encode_enum
from cuda.core.system._library import ensure_nvml_initialized
from cuda.core.system._machine import get_num_devices
from cuda.core.system._records import (
    BAR1MemoryInfo,
    CoolerInfo,
    DeviceAttributes,
    FieldValue,
    FieldValues,
    GpuDynamicPstatesInfo,
    MemoryInfo,
    ProcessInfo,
    RepairStatus,
    Utilization,
)
from cuda.core.system.typing import (
    AddressingMode,
    AffinityScope,
    ClocksEventReasons,
    ClockType,
    DeviceArch,
    EventType,
    FieldId,
    GpuP2PCapsIndex,
    GpuP2PStatus,
    GpuTopologyLevel,
)

if TYPE_CHECKING:
    import cuda.core
    from cuda.core.system._events import DeviceEvents

# The names of the nvml.BrandType values, starting at 1.
BRANDS = """Quadro, Tesla, NVS, GRID, GeForce, Titan, NVIDIA vApps, NVIDIA VPC, NVIDIA VCS, NVIDIA VWS, \
NVIDIA Cloud Gaming, Quadro RTX, NVIDIA RTX, NVIDIA, GeForce RTX, Titan RTX, NVIDIA DLA, NVIDIA vGameDev, NVIDIA NPU"""
ARCHITECTURES = defaultdict(lambda: DeviceArch.UNKNOWN, {arch.value: arch for arch in DeviceArch})
UNKNOWN_PSTATE = 32
MAX_NUMA_NODES = 1024

decode_clock_event_reasons = partial(decode_mask, ClocksEventReasons)


def get_brand_name(code: int) -> str:
    return dict(enumerate(BRANDS.split(", "), 1)).get(code, "Unknown")


def to_str(value: bytes | str) -> str:
    if not isinstance(value, bytes | str):
        raise TypeError(f"uuid and pci_bus_id must be str or bytes, not {type(value).__name__}")
    return value.decode() if isinstance(value, bytes) else value


def get_set_bit_indices(words: Iterable[int]) -> list[int]:
    return [64 * index + bit for index, word in enumerate(words) for bit in range(64) if int(word) >> bit & 1]


def get_handle_by_uuid(uuid: str) -> int:
    """Return the NVML handle for `uuid`. CUDA omits the "GPU-" or "MIG-" prefix, so try both if it is missing."""
    if not uuid.startswith(("GPU-", "MIG-")):
        with contextlib.suppress(nvml.NotFoundError):
            return nvml.device_get_handle_by_uuid(f"GPU-{uuid}")
        uuid = f"MIG-{uuid}"
    return nvml.device_get_handle_by_uuid(uuid)


def wrap_device_handle(handle: int) -> Device:
    device = Device.__new__(Device)
    device._arguments = (int(handle),)
    return device


class Device(NvmlObject):
    """A GPU, selected by exactly one of `index`, `uuid` and `pci_bus_id`. `index` may differ from the CUDA ordinal."""

    def __init__(
        self, index: int | None = None, *, uuid: bytes | str | None = None, pci_bus_id: bytes | str | None = None
    ) -> None:
        if (index, uuid, pci_bus_id).count(None) != 2:
            raise ValueError("exactly one of index, uuid and pci_bus_id must be specified")
        ensure_nvml_initialized()
        if index is not None:
            self._arguments = (nvml.device_get_handle_by_index_v2(index),)
        elif uuid is not None:
            self._arguments = (get_handle_by_uuid(to_str(uuid)),)
        elif pci_bus_id is not None:
            self._arguments = (nvml.device_get_handle_by_pci_bus_id_v2(to_str(pci_bus_id)),)

    index = define_property("device_get_index", int, "The NVML index, which may change after a reboot.")
    uuid = define_property("device_get_uuid", str, 'The UUID, with its "GPU-" or "MIG-" prefix.')
    uuid_without_prefix = define_property(
        "device_get_uuid", lambda uuid: str(uuid)[4:], "The UUID in the format of cuda.core.Device.uuid."
    )
    pci_bus_id = define_property(
        "device_get_pci_info_ext", lambda pci: str(pci.bus_id), "The PCI address as domain:bus:device.function."
    )
    numa_node_id = define_property(
        "device_get_numa_node_id", int, "The NUMA node ID, on systems where the GPU is a NUMA node."
    )
    arch = define_property("device_get_architecture", ARCHITECTURES.__getitem__, "The GPU architecture.")
    name = define_property("device_get_name", str, "The product name.")
    brand = define_property("device_get_brand", get_brand_name, 'The product line, or "Unknown".')
    serial = define_property("device_get_serial", str, "The serial number that is printed on the board.")
    module_id = define_property("device_get_module_id", int, "The module ID on the baseboard.")
    minor_number = define_property("device_get_minor_number", int, "The minor number N of /dev/nvidiaN.")
    is_c2c_enabled = define_property(
        "device_get_c2c_mode_info_v",
        lambda mode: bool(mode.is_c2c_enabled),
        "Whether the chip-to-chip (C2C) interconnect is enabled.",
    )
    is_persistence_mode_enabled = define_property(
        "device_get_persistence_mode",
        bool,
        "Whether the driver stays loaded without clients. Setting it requires root.",
        setter="device_set_persistence_mode",
    )
    cuda_compute_capability = define_property(
        "device_get_cuda_compute_capability", tuple, "The (major, minor) compute capability."
    )
    addressing_mode = define_property(
        "device_get_addressing_mode",
        lambda mode: decode_enum(AddressingMode, mode.value),
        "The mode in which the GPU accesses pageable host memory, or None if unsupported.",
    )
    is_auto_boosted_clocks_enabled = define_property(
        "device_get_auto_boosted_clocks_enabled",
        lambda states: tuple(map(bool, states)),
        "The current and the default state of auto boost.",
    )
    current_clock_event_reasons = define_property(
        "device_get_current_clocks_event_reasons",
        decode_clock_event_reasons,
        "The reasons for which the clocks are currently reduced.",
    )
    supported_clock_event_reasons = define_property(
        "device_get_supported_clocks_event_reasons",
        decode_clock_event_reasons,
        "The clock event reasons that the device can report.",
    )
    cooler = define_property(
        "device_get_cooler_info", CoolerInfo, "The control signal type and the targets of the cooler."
    )
    attributes = define_property("device_get_attributes_v2", DeviceAttributes, "The resources of a MIG instance.")
    is_display_connected = define_property("device_get_display_mode", bool, "Whether a physical display is connected.")
    is_display_active = define_property(
        "device_get_display_active", bool, "Whether device memory is allocated for a display."
    )
    num_fans = define_property("device_get_num_fans", int, "The number of fans.")
    bar1_memory_info = define_property("device_get_bar1_memory_info", BAR1MemoryInfo, "The BAR1 memory usage.")
    memory_info = define_property(
        "device_get_memory_info_v2", MemoryInfo, "The memory usage, summed over all processes."
    )
    performance_state = define_property(
        "device_get_performance_state",
        lambda state: None if state == UNKNOWN_PSTATE else int(state),
        "The performance state from 0 (highest) to 15, or None if unknown.",
    )
    dynamic_pstates_info = define_property(
        "device_get_dynamic_pstates_info",
        GpuDynamicPstatesInfo,
        "The utilization of the domains that determine the performance state.",
    )
    supported_pstates = define_property(
        "device_get_supported_performance_states",
        lambda states: [int(state) for state in states if state != UNKNOWN_PSTATE],
        "The supported performance states.",
    )
    compute_running_processes = define_property(
        "device_get_compute_running_processes_v3",
        lambda processes: [*map(ProcessInfo, processes)],
        "The processes that have a compute context on the device.",
    )
    repair_status = define_property("device_get_repair_status", RepairStatus, "The pending repairs.")
    utilization = define_property("device_get_utilization_rates", Utilization, "The GPU and memory utilization.")

    @property
    def mig(self) -> MigInfo:
        """The MIG mode and instances of the device."""
        return MigInfo(*self._arguments)

    @property
    def inforom(self) -> InforomInfo:
        """The InfoROM of the board."""
        return InforomInfo(*self._arguments)

    @property
    def temperature(self) -> Temperature:
        """The temperature sensors and thresholds."""
        return Temperature(*self._arguments)

    @property
    def pci_info(self) -> PciInfo:
        """The PCI address and the state of the PCIe link."""
        return PciInfo(nvml.device_get_pci_info_ext(*self._arguments), *self._arguments)

    @classmethod
    def get_device_count(cls) -> int:
        """Return the number of GPUs in the system."""
        return get_num_devices()

    @classmethod
    def get_all_devices(cls) -> Iterable[Device]:
        """Return all GPUs in the system, in NVML index order."""
        return map(cls, range(get_num_devices()))

    @classmethod
    def get_all_devices_with_cpu_affinity(cls, cpu_index: int) -> Iterable[Device]:
        """Return the GPUs that have affinity with CPU `cpu_index`."""
        ensure_nvml_initialized()
        return map(wrap_device_handle, nvml.system_get_topology_gpu_set(cpu_index))

    def to_cuda_device(self) -> cuda.core.Device:
        """Return the cuda.core.Device that has the same UUID."""
        uuid = self.uuid_without_prefix
        devices: Iterable[cuda.core.Device] = factories.Device.get_all_devices()
        for device in devices:
            if device.uuid == uuid:
                return device
        raise RuntimeError(f"{self.uuid} is not visible to CUDA. Check CUDA_VISIBLE_DEVICES and the MIG mode.")

    def get_memory_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """Return the NUMA nodes that have memory affinity with the device within `scope`."""
        code = encode_enum(AffinityScope, scope)
        return get_set_bit_indices(nvml.device_get_memory_affinity(self._arguments[0], MAX_NUMA_NODES // 64, code))

    def get_cpu_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """Return the CPUs that have affinity with the device within `scope`."""
        word_count, code = os.sysconf("SC_NPROCESSORS_CONF") // 64 + 1, encode_enum(AffinityScope, scope)
        return get_set_bit_indices(nvml.device_get_cpu_affinity_within_scope(self._arguments[0], word_count, code))

    def set_cpu_affinity(self) -> None:
        """Bind the calling thread to the CPUs that have affinity with the device."""
        nvml.device_set_cpu_affinity(*self._arguments)

    def clear_cpu_affinity(self) -> None:
        """Clear the CPU affinity of the calling thread."""
        nvml.device_clear_cpu_affinity(*self._arguments)

    def get_clock(self, clock_type: ClockType | str) -> ClockInfo:
        """Return the clock domain `clock_type`, such as "sm" or "memory"."""
        return ClockInfo(*self._arguments, encode_enum(ClockType, clock_type))

    def get_fan(self, fan: int = 0) -> FanInfo:
        """Return the fan with index `fan`, which must be less than `num_fans`."""
        return FanInfo(*self._arguments, validate_index(fan, self.num_fans, "fan"))

    def get_nvlink_count(self) -> int:
        """Return the number of NVLinks."""
        return int(self.get_field_values([FieldId.DEV_NVLINK_LINK_COUNT])[0].value)

    def get_nvlink(self, link: int) -> NvlinkInfo:
        """Return the NVLink with index `link`."""
        return NvlinkInfo(self._arguments[0], validate_index(link, self.get_nvlink_count(), "link"))

    def get_nvlinks(self) -> Iterable[NvlinkInfo]:
        """Return all NVLinks of the device."""
        return (NvlinkInfo(self._arguments[0], link) for link in range(self.get_nvlink_count()))

    def get_topology_nearest_gpus(self, level: GpuTopologyLevel | str) -> Iterable[Device]:
        """Return the GPUs that are nearest to this device at topology level `level`."""
        return map(
            wrap_device_handle,
            nvml.device_get_topology_nearest_gpus(self._arguments[0], encode_enum(GpuTopologyLevel, level)),
        )

    def register_events(self, events: EventType | str | list[EventType | str]) -> DeviceEvents:
        """Subscribe to `events`. The subscription ends when the result is finalized."""
        from cuda.core.system._events import DeviceEvents

        return DeviceEvents(self._arguments[0], events)

    def get_supported_event_types(self) -> list[EventType]:
        """Return the event types that register_events() supports on this device."""
        return decode_mask(EventType, nvml.device_get_supported_event_types(*self._arguments))

    def get_field_values(self, field_ids: list[int | tuple[int, int]]) -> FieldValues:
        """Return the values of `field_ids`, each a FieldId or a (FieldId, scope ID) pair.

        Accessing the `value` of a field that NVML could not read raises its error.
        """
        values = nvml.device_get_field_values(self._arguments[0], field_ids) if len(field_ids) else ()
        return FieldValues(map(FieldValue, values))

    def clear_field_values(self, field_ids: list[int | tuple[int, int]]) -> None:
        """Reset the counters `field_ids`."""
        if len(field_ids):
            nvml.device_clear_field_values(self._arguments[0], field_ids)

    def __eq__(self, other: object) -> bool:
        return self._arguments == other._arguments if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A system.Device is local to its process. Send its uuid and call Device(uuid=...) instead.")

    def __repr__(self) -> str:
        return f"<system.Device {self.uuid} ({self.name})>"


def validate_index(index: int, count: int, parameter_name: str) -> int:
    if not 0 <= index < count:
        raise ValueError(f"{parameter_name} {index} is out of range: this device has {count}")
    return index


class MigInfo(NvmlObject):
    """The Multi-Instance GPU (MIG) mode and instances of a device."""

    is_mig_device = define_property(
        "device_is_mig_device_handle", bool, "Whether the device is a MIG instance rather than a physical GPU."
    )
    device_count = define_property("device_get_max_mig_device_count", int, "The maximum number of MIG instances.")
    parent = define_property(
        "device_get_device_handle_from_mig_device_handle", wrap_device_handle, "The physical GPU of a MIG instance."
    )

    @property
    def mode(self) -> bool:
        """Whether MIG is enabled. Setting it requires root, and may take effect only after a reset."""
        return bool(nvml.device_get_mig_mode(*self._arguments)[0])

    @mode.setter
    def mode(self, mode: bool) -> None:
        # The call succeeds once the mode is pending. It returns the activation status, which is checked separately.
        nvml.check_status(nvml.device_set_mig_mode(self._arguments[0], int(mode)))

    @property
    def pending_mode(self) -> bool:
        """The mode after the next reset."""
        return bool(nvml.device_get_mig_mode(*self._arguments)[1])

    def get_device_by_index(self, index: int) -> Device:
        """Return the MIG instance with `index`, which must be less than `device_count`."""
        return wrap_device_handle(nvml.device_get_mig_device_handle_by_index(self._arguments[0], index))

    def get_all_devices(self) -> Iterable[Device]:
        """Return the existing MIG instances."""
        for index in range(self.device_count):
            with contextlib.suppress(nvml.NotFoundError):
                yield self.get_device_by_index(index)


def get_device_handle(device: Device) -> int:
    if not isinstance(device, Device):
        raise TypeError(f"device1 and device2 must be system.Device objects, not {type(device).__name__}")
    return int(device._arguments[0])


def get_p2p_status(device1: Device, device2: Device, index: GpuP2PCapsIndex | str) -> GpuP2PStatus:
    """Return the status of the peer-to-peer capability `index` between `device1` and `device2`."""
    code = nvml.device_get_p2p_status(
        get_device_handle(device1), get_device_handle(device2), encode_enum(GpuP2PCapsIndex, index)
    )
    return decode_enum(GpuP2PStatus, code) or GpuP2PStatus.UNKNOWN


def get_topology_common_ancestor(device1: Device, device2: Device) -> GpuTopologyLevel:
    """Return the lowest topology level that `device1` and `device2` share."""
    code = nvml.device_get_topology_common_ancestor(get_device_handle(device1), get_device_handle(device2))
    return decode_enum(GpuTopologyLevel, code) or GpuTopologyLevel.SYSTEM
