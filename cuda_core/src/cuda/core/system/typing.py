# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The enums of cuda.core.system. Wherever a string enum is accepted, so is its string value."""

from enum import IntEnum, StrEnum, auto

from cuda.bindings.nvml import FieldId

__all__ = [
    "AddressingMode",
    "AffinityScope",
    "ClockId",
    "ClockType",
    "ClocksEventReasons",
    "CoolerControl",
    "CoolerTarget",
    "DeviceArch",
    "EventType",
    "FanControlPolicy",
    "FieldId",
    "GpuP2PCapsIndex",
    "GpuP2PStatus",
    "GpuTopologyLevel",
    "InforomObject",
    "SystemEventType",
    "TemperatureThresholds",
    "ThermalController",
    "ThermalTarget",
]


class DeviceArch(IntEnum):
    """A GPU architecture."""

    KEPLER = 2
    MAXWELL = 3
    PASCAL = 4
    VOLTA = 5
    TURING = 6
    AMPERE = 7
    ADA = 8
    HOPPER = 9
    BLACKWELL = 10
    UNKNOWN = 0xFFFFFFFF


class AddressingMode(StrEnum):
    """The mode in which a GPU accesses pageable host memory."""

    HMM = auto()
    ATS = auto()


class AffinityScope(StrEnum):
    """The scope of an affinity query: a NUMA node or a processor socket."""

    NODE = auto()
    SOCKET = auto()


class ClockId(StrEnum):
    """The frequency setting of a clock to query."""

    CURRENT = auto()
    CUSTOMER_BOOST_MAX = auto()


class ClockType(StrEnum):
    """A clock domain of a GPU."""

    GRAPHICS = auto()
    SM = auto()
    MEMORY = auto()
    VIDEO = auto()


class ClocksEventReasons(StrEnum):
    """A reason for reduced clock frequencies."""

    NONE = auto()
    GPU_IDLE = auto()
    APPLICATIONS_CLOCKS_SETTING = auto()
    SW_POWER_CAP = auto()
    HW_SLOWDOWN = auto()
    SYNC_BOOST = auto()
    SW_THERMAL_SLOWDOWN = auto()
    HW_THERMAL_SLOWDOWN = auto()
    HW_POWER_BRAKE_SLOWDOWN = auto()
    DISPLAY_CLOCK_SETTING = auto()
    BOARD_LIMIT = auto()
    RELIABILITY = auto()


class CoolerControl(StrEnum):
    """The control signal type of a cooler."""

    TOGGLE = auto()
    VARIABLE = auto()


class CoolerTarget(StrEnum):
    """A component that a cooler cools."""

    NONE = auto()
    GPU = auto()
    MEMORY = auto()
    POWER_SUPPLY = auto()


class EventType(StrEnum):
    """The type of a GPU event."""

    NONE = auto()
    SINGLE_BIT_ECC_ERROR = auto()
    DOUBLE_BIT_ECC_ERROR = auto()
    PSTATE = auto()
    XID_CRITICAL_ERROR = auto()
    CLOCK = auto()
    POWER_SOURCE_CHANGE = auto()
    MIG_CONFIG_CHANGE = auto()
    SINGLE_BIT_ECC_ERROR_STORM = auto()
    DRAM_RETIREMENT_EVENT = auto()
    DRAM_RETIREMENT_FAILURE = auto()
    NON_FATAL_POISON_ERROR = auto()
    FATAL_POISON_ERROR = auto()
    GPU_UNAVAILABLE_ERROR = auto()
    GPU_RECOVERY_ACTION = auto()


class FanControlPolicy(StrEnum):
    """The control policy of a fan."""

    TEMPERATURE_CONTROLLED = auto()
    MANUAL = auto()


class GpuP2PCapsIndex(StrEnum):
    """A peer-to-peer capability between two GPUs."""

    READ = auto()
    WRITE = auto()
    NVLINK = auto()
    ATOMICS = auto()
    PCI = auto()
    PROP = auto()
    UNKNOWN = auto()


class GpuP2PStatus(StrEnum):
    """The status of a peer-to-peer capability."""

    OK = auto()
    CHIPSET_NOT_SUPPORTED = "chipset not supported"
    GPU_NOT_SUPPORTED = "GPU not supported"
    IOH_TOPOLOGY_NOT_SUPPORTED = "IOH topology not supported"
    DISABLED_BY_REGKEY = "disabled by regkey"
    NOT_SUPPORTED = "not supported"
    UNKNOWN = auto()


class GpuTopologyLevel(StrEnum):
    """A level of the system topology that two GPUs may share."""

    INTERNAL = auto()
    SINGLE = auto()
    MULTIPLE = auto()
    HOSTBRIDGE = auto()
    NODE = auto()
    SYSTEM = auto()


class InforomObject(StrEnum):
    """An object in the InfoROM."""

    OEM = auto()
    ECC = auto()
    POWER = auto()
    DEN = auto()


class SystemEventType(StrEnum):
    """The type of a system event."""

    UNBIND = auto()
    BIND = auto()


class TemperatureThresholds(StrEnum):
    """A temperature threshold."""

    SHUTDOWN = auto()
    SLOWDOWN = auto()
    MEM_MAX = auto()
    GPU_MAX = auto()
    ACOUSTIC_MIN = auto()
    ACOUSTIC_CURR = auto()
    ACOUSTIC_MAX = auto()
    GPS_CURR = auto()


class ThermalController(StrEnum):
    """The controller of a thermal sensor."""

    GPU_INTERNAL = auto()
    ADM1032 = auto()
    ADT7461 = auto()
    MAX6649 = auto()
    MAX1617 = auto()
    LM99 = auto()
    LM89 = auto()
    LM64 = auto()
    G781 = auto()
    ADT7473 = auto()
    SBMAX6649 = auto()
    VBIOSEVT = auto()
    OS = auto()
    NVSYSCON_CANOAS = auto()
    NVSYSCON_E551 = auto()
    MAX6649R = auto()
    ADT7473S = auto()
    UNKNOWN = auto()


class ThermalTarget(StrEnum):
    """The component that a thermal sensor measures."""

    NONE = auto()
    GPU = auto()
    MEMORY = auto()
    POWER_SUPPLY = auto()
    BOARD = auto()
    VCD_BOARD = auto()
    VCD_INLET = auto()
    VCD_OUTLET = auto()
    ALL = auto()
