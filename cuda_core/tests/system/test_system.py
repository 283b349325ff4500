# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.core.system, tested with the recorder and compared with CUDA on a GPU. No setter runs on a real GPU."""

import ctypes
import gc
import inspect
from enum import StrEnum

import pytest
from bindings_support.recorder import MANIFESTS, Recorder, write_memory
from cuda.bindings import nvml
from cuda.core import system
from cuda.core.system import typing

HANDLE = 0x5000
NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 3, 4, 6
requires_nvml = pytest.mark.cuda_hardware("NVML is not simulated")


def create_string_writer(text):
    return lambda *arguments: write_memory(arguments[-2], f"{len(text) + 1}s", text.encode())


def create_struct_writer(layout, *values):
    return lambda *arguments: write_memory(arguments[-1], layout, *values)


@pytest.fixture
def nvml_recorder(pytestconfig):
    if pytestconfig.getoption("--nvidia"):
        pytest.skip("the recorder requires the function table of this project's bindings")
    if "nvml" not in MANIFESTS:
        pytest.skip("no recorder: run the tests through nox, which builds it")
    from cuda.core.system._library import ensure_nvml_initialized

    message = ctypes.create_string_buffer(b"an error")
    with Recorder("nvml").install() as recorder:
        recorder.handlers["device_get_handle_by_index_v2"] = lambda index, out: write_memory(out, "Q", HANDLE + index)
        recorder.handlers["error_string"] = lambda status: ctypes.addressof(message)
        yield recorder
        gc.collect()
    ensure_nvml_initialized.cache_clear()


@pytest.fixture
def gpu(nvml_recorder):
    return system.Device(0)


def get_property_names(nvml_object):
    return [name for name, member in inspect.getmembers(type(nvml_object)) if isinstance(member, property)]


def test_device_requires_exactly_one_identifier():
    for arguments in ({}, {"index": 0, "uuid": "GPU-0"}):
        with pytest.raises(ValueError, match="index"):
            system.Device(**arguments)


def test_exceptions_are_reexported_from_bindings():
    assert (system.NotFoundError, system.exceptions.NvmlError) == (nvml.NotFoundError, nvml.NvmlError)


@pytest.mark.differs_from_nvidia
def test_enum_members_map_to_distinct_nvml_values():
    from cuda.core.system._enum_codes import get_enum_codes

    if not hasattr(nvml, "device_get_addressing_mode"):
        pytest.skip("the bindings for CUDA 12 lack some NVML enums")
    for enum in (cls for cls in map(vars(typing).get, typing.__all__) if issubclass(cls, StrEnum)):
        # PROP is NVML's old name for PCI.
        assert len(set(get_enum_codes(enum).values())) == len(enum) - (enum is typing.GpuP2PCapsIndex), enum


def test_driver_versions_are_parsed(nvml_recorder):
    nvml_recorder.handlers["system_get_driver_version"] = create_string_writer("580.65.06")
    nvml_recorder.handlers["system_get_cuda_driver_version"] = create_struct_writer("i", 12090)
    assert (system.get_kernel_mode_driver_version(), system.get_user_mode_driver_version()) == ((580, 65, 6), (12, 9))


def test_every_property_queries_its_own_device_handle(nvml_recorder, gpu):
    nvml_recorder.handlers["device_get_num_fans"] = create_struct_writer("I", 2)
    nvml_recorder.handlers["device_get_nvlink_version"] = create_struct_writer("I", 6)
    nvml_objects = [gpu, gpu.mig, gpu.inforom, gpu.temperature, gpu.get_fan(1), system.NvlinkInfo(HANDLE, 0)]
    unavailable_names = set() if hasattr(nvml, "device_get_repair_status") else {"repair_status", "addressing_mode"}
    for nvml_object in nvml_objects:
        for name in set(get_property_names(nvml_object)) - {"mig", "inforom", "temperature"} - unavailable_names:
            nvml_recorder.calls.clear()
            repr(getattr(nvml_object, name))
            assert nvml_recorder.calls[0][1] == HANDLE, name


def test_structs_and_bitmasks_are_decoded(nvml_recorder, gpu):
    nvml_recorder.handlers["device_get_memory_info_v2"] = create_struct_writer("IQQQQ", 0, 100, 5, 60, 35)
    nvml_recorder.handlers["device_get_pci_info_ext"] = create_struct_writer(
        "8I32s", 0, 1, 59, 2, 0x233010DE, 7, 3, 2, b"00000001:3B:02.0"
    )
    nvml_recorder.handlers["device_get_current_clocks_event_reasons"] = create_struct_writer("Q", 0x45)
    nvml_recorder.handlers["device_get_performance_state"] = create_struct_writer("I", 32)
    nvml_recorder.handlers["device_get_cpu_affinity_within_scope"] = lambda device, count, out, scope: write_memory(
        out, "Q", 0b1010 << scope
    )
    pci = gpu.pci_info
    assert repr(gpu.memory_info) == "MemoryInfo(free=60, reserved=5, total=100, used=35)"
    assert (pci.bus, pci.device, pci.vendor_id, pci.device_id) == (59, 2, 0x10DE, 0x2330)
    assert gpu.current_clock_event_reasons == ["gpu_idle", "sw_power_cap", "hw_thermal_slowdown"]
    assert (gpu.performance_state, gpu.get_cpu_affinity(), gpu.get_cpu_affinity("socket")) == (None, [1, 3], [2, 4])


def test_enum_names_convert_to_nvml_values(nvml_recorder, gpu):
    gpu.get_clock("memory").get_current_mhz(typing.ClockId.CUSTOMER_BOOST_MAX)
    assert nvml_recorder.calls[-1][:4] == ("device_get_clock", HANDLE, 2, 3)
    nvml_recorder.handlers["device_get_p2p_status"] = create_struct_writer("I", 5)
    assert system.get_p2p_status(gpu, system.Device(1), "nvlink") == "not supported"
    assert nvml_recorder.calls[-1][1:4] == (HANDLE, HANDLE + 1, 2)
    with pytest.raises(ValueError, match=r"'core' is not a ClockType.*graphics"):
        gpu.get_clock("core")


def test_setters_call_nvml_with_their_arguments(nvml_recorder, gpu):
    nvml_recorder.handlers["device_get_num_fans"] = create_struct_writer("I", 2)
    fan = gpu.get_fan(1)
    nvml_recorder.calls.clear()
    fan.speed, gpu.is_persistence_mode_enabled, gpu.mig.mode = 70, True, True
    fan.set_default_speed()
    assert [call[:3] for call in nvml_recorder.calls] == [
        (f"device_set_{name}", HANDLE, 1)
        for name in ("fan_speed_v2", "persistence_mode", "mig_mode", "default_fan_speed_v2")
    ]
    assert nvml_recorder.calls[0][3] == 70
    nvml_recorder.handlers["device_set_mig_mode"] = create_struct_writer("I", NO_PERMISSION)
    with pytest.raises(system.NoPermissionError):
        gpu.mig.mode = False
    with pytest.raises(ValueError, match="fan 2 is out of range"):
        gpu.get_fan(2)


def test_each_field_value_has_its_own_type_and_status(nvml_recorder, gpu):
    def write_field_values(device, count, values):
        fields = [(0, 0, "d", 2.5), (4, 0, "q", -7), (1, NOT_SUPPORTED, "I", 0)]
        for index, (value_type, status, layout, value) in enumerate(fields):
            write_memory(values + 40 * index + 24, "II" + layout, value_type, status, value)

    nvml_recorder.handlers["device_get_field_values"] = write_field_values
    values = gpu.get_field_values([1, (2, 9), 3])
    assert ([field.value for field in list(values)[:2]], values[1].scope_id, len(values)) == ([2.5, -7], 9, 3)
    with pytest.raises(system.NotSupportedError):
        values.validate()


def test_mig_enumeration_skips_gaps_and_uuid_prefix_is_optional(nvml_recorder, gpu):
    nvml_recorder.handlers["device_get_max_mig_device_count"] = create_struct_writer("I", 3)
    nvml_recorder.handlers["device_get_mig_device_handle_by_index"] = lambda device, index, out: (
        NOT_FOUND if index == 1 else write_memory(out, "Q", HANDLE + 10 + index)
    )
    nvml_recorder.handlers["device_get_handle_by_uuid"] = lambda uuid, out: (
        write_memory(out, "Q", HANDLE + 12) if ctypes.string_at(uuid) == b"MIG-abc" else NOT_FOUND
    )
    assert list(gpu.mig.get_all_devices()) == [system.Device(10), system.Device(uuid=b"abc")]


def test_events_are_registered_read_and_freed(nvml_recorder, gpu):
    nvml_recorder.handlers["event_set_create"] = create_struct_writer("Q", 77)
    nvml_recorder.handlers["event_set_wait_v2"] = lambda events, out, timeout: write_memory(out, "QQQ", HANDLE, 8, 79)
    events = gpu.register_events(["xid_critical_error", typing.EventType.CLOCK])
    assert nvml_recorder.calls[-1] == ("device_register_events", HANDLE, 24, 77)
    event = events.wait(5)
    assert (event.device, event.event_type, event.event_data) == (gpu, "xid_critical_error", 79)
    del events
    assert nvml_recorder.calls[-1] == ("event_set_free", 77)


@pytest.mark.gpu
@requires_nvml
def test_nvml_and_cuda_report_same_device(device):
    gpu = device.to_system_device()
    assert (gpu.to_cuda_device(), gpu.uuid_without_prefix, gpu.name) == (device, device.uuid, device.name)
    assert gpu.cuda_compute_capability == device.compute_capability
    assert 0 < gpu.memory_info.used < gpu.memory_info.total
    assert gpu.get_clock("sm").get_max_mhz() >= gpu.get_clock("sm").get_current_mhz() > 0
    assert gpu.uuid in [other_gpu.uuid for other_gpu in system.Device.get_all_devices()]
