# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Wrappers for the structs that NVML queries return."""

from functools import partial
from typing import Any

from cuda.bindings import nvml
from cuda.core.system._descriptors import Record, RecordList, define_field
from cuda.core.system._enum_codes import decode_enum, decode_mask
from cuda.core.system.typing import CoolerControl, CoolerTarget, FieldId, ThermalController, ThermalTarget

# The member of the value union, indexed by nvml.ValueType.
UNION_MEMBER_NAMES = ["d_val", "ui_val", "ul_val", "ull_val", "sll_val", "si_val", "us_val"]


class MemoryInfo(Record):
    """The memory usage of a device, summed over all processes."""

    __slots__ = ()
    free = define_field("free", int, "Bytes that are not allocated.")
    total = define_field("total", int, "The total size in bytes.")
    used = define_field("used", int, "Bytes that are allocated.")
    reserved = define_field("reserved", int, "Bytes that are reserved for the driver and the firmware.")


class BAR1MemoryInfo(Record):
    """The usage of BAR1, the aperture through which the host and peer devices access device memory."""

    free = define_field("bar1_free", int, "Bytes that are not mapped.")
    total = define_field("bar1_total", int, "The total size in bytes.")
    used = define_field("bar1_used", int, "Bytes that are mapped.")


class Utilization(Record):
    """The utilization of a device."""

    __slots__ = ()
    gpu = define_field("gpu", int, "The percentage of the last period in which a kernel ran.")
    memory = define_field("memory", int, "The percentage of the last period in which memory was read or written.")


class ProcessInfo(Record):
    """A process that has a context on the device."""

    pid = define_field(
        "pid", int, "The process ID in the host's PID namespace, which differs from that of a container."
    )
    used_gpu_memory = define_field("used_gpu_memory", int, "The device memory that the process uses, in bytes.")
    gpu_instance_id = define_field("gpu_instance_id", int, "The GPU instance ID, or 0xFFFFFFFF without MIG.")
    compute_instance_id = define_field(
        "compute_instance_id", int, "The compute instance ID, or 0xFFFFFFFF without MIG."
    )


class DeviceAttributes(Record):
    """The resources of a MIG instance."""

    multiprocessor_count = define_field("multiprocessor_count", int, "The number of multiprocessors.")
    shared_copy_engine_count = define_field("shared_copy_engine_count", int, "The number of shared copy engines.")
    shared_decoder_count = define_field("shared_decoder_count", int, "The number of shared video decoders.")
    shared_encoder_count = define_field("shared_encoder_count", int, "The number of shared video encoders.")
    shared_jpeg_count = define_field("shared_jpeg_count", int, "The number of shared JPEG engines.")
    shared_ofa_count = define_field("shared_ofa_count", int, "The number of shared optical flow accelerators.")
    gpu_instance_slice_count = define_field("gpu_instance_slice_count", int, "The number of GPU instance slices.")
    compute_instance_slice_count = define_field(
        "compute_instance_slice_count", int, "The number of compute instance slices."
    )
    memory_size_mb = define_field("memory_size_mb", int, "The memory size in MiB.")


class ClockOffsets(Record):
    """The offset of a clock from its default frequency, in MHz."""

    clock_offset_mhz = define_field("clock_offset_m_hz", int, "The current offset.")
    max_offset_mhz = define_field("max_clock_offset_m_hz", int, "The maximum allowed offset.")
    min_offset_mhz = define_field("min_clock_offset_m_hz", int, "The minimum allowed offset.")


class CoolerInfo(Record):
    """A device's cooler."""

    signal_type = define_field("signal_type", partial(decode_enum, CoolerControl), "The control signal type, or None.")
    target = define_field("target", partial(decode_mask, CoolerTarget), "The components that the cooler cools.")


class RepairStatus(Record):
    """The repairs that are pending until the next reset."""

    channel_repair_pending = define_field(
        "b_channel_repair_pending", bool, "Whether a memory channel repair is pending."
    )
    tpc_repair_pending = define_field("b_tpc_repair_pending", bool, "Whether a TPC repair is pending.")


class GpuDynamicPstatesUtilization(Record):
    """The utilization of one domain that determines the performance state."""

    is_present = define_field("b_is_present", bool, "Whether this GPU has the domain.")
    percentage = define_field("percentage", int, "The percentage of the last second in which the domain was busy.")
    inc_threshold = define_field("inc_threshold", int, "The percentage above which performance may be raised.")
    dec_threshold = define_field("dec_threshold", int, "The percentage below which performance may be lowered.")


class GpuDynamicPstatesInfo(RecordList[GpuDynamicPstatesUtilization]):
    """The utilization of each domain."""

    def __init__(self, record: Any) -> None:
        super().__init__(map(GpuDynamicPstatesUtilization, record.utilization))


class ThermalSensor(Record):
    """One temperature sensor."""

    controller = define_field(
        "controller", partial(decode_enum, ThermalController), "The thermal controller of the sensor."
    )
    default_min_temp = define_field("default_min_temp", int, "The default minimum temperature in degrees Celsius.")
    default_max_temp = define_field("default_max_temp", int, "The default maximum temperature in degrees Celsius.")
    current_temp = define_field("current_temp", int, "The current temperature in degrees Celsius.")
    target = define_field(
        "target",
        lambda code: decode_enum(ThermalTarget, code) or ThermalTarget.NONE,
        "The component that the sensor measures.",
    )


class ThermalSettings(RecordList[ThermalSensor]):
    """The sensors that one thermal settings query returned."""

    def __init__(self, record: Any) -> None:
        super().__init__([*map(ThermalSensor, record.sensor)][: record.count])


class FieldValue(Record):
    """One field returned by Device.get_field_values()."""

    field_id = define_field("field_id", FieldId, "The ID of the field.")
    scope_id = define_field("scope_id", int, "The scope of the field, such as an NVLink index.")
    timestamp = define_field("timestamp", int, "The time of the reading, in microseconds since the Unix epoch.")
    latency_usec = define_field("latency_usec", int, "The time that NVML took to update the field, in microseconds.")

    @property
    def value(self) -> int | float:
        """The value of the field. Raises the NVML error for this field if it could not be read."""
        nvml.check_status(self._record.nvml_return)
        value: int | float = getattr(self._record.value, UNION_MEMBER_NAMES[self._record.value_type])[0].item()
        return value


class FieldValues(RecordList[FieldValue]):
    """The fields returned by Device.get_field_values(), in request order."""

    def validate(self) -> None:
        """Raise the NVML error of the first field that could not be read."""
        self.get_all_values()

    def get_all_values(self) -> list[int | float]:
        """Return the value of each field. Raises the NVML error of the first field that could not be read."""
        return [field_value.value for field_value in self._items]
