# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The components of a GPU: clocks, fans, InfoROM, NVLinks, PCI and temperature. Each access queries NVML."""

import warnings
from functools import partial
from typing import Any

from cuda.bindings import nvml
from cuda.core._base.errors import InvalidValueError
from cuda.core.system._descriptors import NvmlObject, Record, define_field, define_property
from cuda.core.system._enum_codes import decode_enum, encode_enum
from cuda.core.system._records import ClockOffsets, ThermalSettings
from cuda.core.system.typing import ClockId, FanControlPolicy, InforomObject, TemperatureThresholds, ThermalTarget

PCIE_TX_COUNTER, PCIE_RX_COUNTER = 0, 1
# The (major, minor) version for each nvml.NvlinkVersion value.
NVLINK_VERSIONS = {1: (1, 0), 2: (2, 0), 3: (2, 2), 4: (3, 0), 5: (3, 1), 6: (4, 0), 7: (5, 0), 8: (6, 0)}


def validate_pstate(pstate: int) -> int:
    if not 0 <= pstate <= 15:
        raise InvalidValueError(f"pstate must be from 0 (highest performance) to 15, not {pstate}")
    return pstate


class ClockInfo(NvmlObject):
    """One clock domain, returned by Device.get_clock()."""

    def get_current_mhz(self, clock_id: ClockId | str = ClockId.CURRENT) -> int:
        """Return the current frequency, or the frequency setting that `clock_id` selects."""
        return nvml.device_get_clock(self._arguments[0], self._arguments[1], encode_enum(ClockId, clock_id))

    def get_max_mhz(self) -> int:
        """Return the maximum frequency."""
        return nvml.device_get_max_clock_info(*self._arguments)

    def get_max_customer_boost_mhz(self) -> int:
        """Return the maximum boost frequency that the board vendor defines."""
        return nvml.device_get_max_customer_boost_clock(*self._arguments)

    def get_min_max_clock_of_pstate_mhz(self, pstate: int) -> tuple[int, int]:
        """Return the minimum and maximum frequency in performance state `pstate`."""
        return nvml.device_get_min_max_clock_of_p_state(self._arguments[0], self._arguments[1], validate_pstate(pstate))

    def get_offsets(self, pstate: int) -> ClockOffsets:
        """Return the clock offset and its limits in performance state `pstate`."""
        return ClockOffsets(
            nvml.device_get_clock_offsets(self._arguments[0], self._arguments[1], validate_pstate(pstate))
        )


class FanInfo(NvmlObject):
    """One fan, returned by Device.get_fan()."""

    speed = define_property(
        "device_get_fan_speed_v2",
        int,
        "The speed in percent. Setting it disables automatic fan control until set_default_speed().",
        setter="device_set_fan_speed_v2",
    )
    speed_rpm = define_property("device_get_fan_speed_rpm", int, "The speed in revolutions per minute.")
    target_speed = define_property("device_get_target_fan_speed", int, "The driver's target speed in percent.")
    control_policy = define_property(
        "device_get_fan_control_policy_v2", partial(decode_enum, FanControlPolicy), "The fan control policy."
    )

    @property
    def min_max_speed(self) -> tuple[int, int]:
        """The minimum and maximum `speed` that can be set, in percent."""
        return nvml.device_get_min_max_fan_speed(self._arguments[0])

    def set_default_speed(self) -> None:
        """Restore automatic fan control."""
        nvml.device_set_default_fan_speed_v2(*self._arguments)


class InforomInfo(NvmlObject):
    """The InfoROM, the non-volatile memory that stores board information."""

    image_version = define_property("device_get_inforom_image_version", str, "The version of the InfoROM image.")
    configuration_checksum = define_property(
        "device_get_inforom_configuration_checksum",
        int,
        "The configuration checksum, which is equal for identically configured boards.",
    )
    bbx_flush_time = define_property(
        "device_get_last_bbx_flush_time",
        tuple,
        "The timestamp and the duration of the last flush of the BBX (black box) object.",
    )
    board_part_number = define_property("device_get_board_part_number", str, "The part number.")

    def get_version(self, inforom: InforomObject | str) -> str:
        """Return the version of the InfoROM object `inforom`."""
        return nvml.device_get_inforom_version(self._arguments[0], encode_enum(InforomObject, inforom))

    def validate(self) -> None:
        """Raise CorruptedInforomError if an InfoROM checksum is invalid."""
        nvml.device_validate_inforom(*self._arguments)


def decode_nvlink_version(code: int) -> tuple[int, int]:
    if code not in NVLINK_VERSIONS:
        raise RuntimeError(f"NVML returned the invalid NVLink version {code}. The link may be inactive.")
    return NVLINK_VERSIONS[code]


class DeprecatedMaxLinks:
    def __get__(self, instance: object, owner: type | None = None) -> int:
        warnings.warn("max_links is deprecated. Use Device.get_nvlink_count().", DeprecationWarning, stacklevel=2)
        return int(nvml.NVLINK_MAX_LINKS)


class NvlinkInfoMeta(type):
    max_links = DeprecatedMaxLinks()


class NvlinkInfo(NvmlObject, metaclass=NvlinkInfoMeta):
    """One NVLink, returned by Device.get_nvlink()."""

    def __init__(self, handle: int, link: int) -> None:
        super().__init__(handle, link)

    version = define_property("device_get_nvlink_version", decode_nvlink_version, "The (major, minor) NVLink version.")
    state = define_property("device_get_nvlink_state", bool, "Whether the link is active.")


class PciInfo(Record):
    """The PCI address and identifiers of a device, and the state of its PCIe link."""

    def __init__(self, record: Any, handle: int) -> None:
        self._record, self._arguments = record, (handle,)

    bus = define_field("bus", int, "The bus number, from 0 to 255.")
    bus_id = define_field("bus_id", str, "The address as domain:bus:device.function.")
    device = define_field("device_", int, "The device number, from 0 to 31.")
    domain = define_field("domain", int, "The PCI domain.")
    vendor_id = define_field("pci_device_id", lambda combined_id: int(combined_id) & 0xFFFF, "The PCI vendor ID.")
    device_id = define_field("pci_device_id", lambda combined_id: int(combined_id) >> 16, "The PCI device ID.")
    subsystem_id = define_field("pci_sub_system_id", int, "The PCI subsystem ID.")
    base_class = define_field("base_class", int, "The PCI base class code.")
    sub_class = define_field("sub_class", int, "The PCI subclass code.")
    link_generation = define_property(
        "device_get_max_pcie_link_generation", int, "The maximum PCIe generation of this GPU in this system."
    )
    max_link_generation = define_property(
        "device_get_gpu_max_pcie_link_generation", int, "The maximum PCIe generation that the GPU supports."
    )
    max_link_width = define_property(
        "device_get_max_pcie_link_width", int, "The maximum number of lanes of this GPU in this system."
    )
    current_link_generation = define_property(
        "device_get_curr_pcie_link_generation",
        int,
        "The current PCIe generation, which may be lower while the GPU is idle.",
    )
    current_link_width = define_property("device_get_curr_pcie_link_width", int, "The current number of lanes.")
    rx_throughput = define_property(
        "device_get_pcie_throughput", int, "The receive throughput in KB/s, sampled over 20 ms.", PCIE_RX_COUNTER
    )
    tx_throughput = define_property(
        "device_get_pcie_throughput", int, "The transmit throughput in KB/s, sampled over 20 ms.", PCIE_TX_COUNTER
    )
    replay_counter = define_property("device_get_pcie_replay_counter", int, "The number of retransmitted PCIe packets.")


class Temperature(NvmlObject):
    """The temperature sensors and thresholds of a device. All values are in degrees Celsius."""

    margin = define_property("device_get_margin_temperature", int, "The margin to the nearest slowdown threshold.")

    def get_sensor(self) -> int:
        """Return the temperature of the GPU die."""
        return nvml.device_get_temperature_v(self._arguments[0], 0)

    def get_threshold(self, threshold_type: TemperatureThresholds | str) -> int:
        """Return the temperature threshold `threshold_type`."""
        return nvml.device_get_temperature_threshold(
            self._arguments[0], encode_enum(TemperatureThresholds, threshold_type)
        )

    def get_thermal_settings(self, sensor_index: ThermalTarget | str) -> ThermalSettings:
        """Return the sensors that measure the thermal target `sensor_index`."""
        return ThermalSettings(
            nvml.device_get_thermal_settings(self._arguments[0], encode_enum(ThermalTarget, sensor_index))
        )
