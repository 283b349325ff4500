# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The structs, arrays and errors of the snake-case modules."""

import ctypes
import errno
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from bindings_support.recorder import read_memory, write_memory
from cuda.bindings import cufile, nvml

INSUFFICIENT_SIZE = nvml.Return.ERROR_INSUFFICIENT_SIZE


@pytest.fixture
def nvml_recorder(install_recorder):
    recorder = install_recorder("nvml")
    recorder.handlers["error_string"] = lambda _: ctypes.cast(b"Reason", ctypes.c_void_p).value
    return recorder


def test_single_struct_has_scalar_members_and_value_equality():
    info = nvml.PciInfo(bus_id="0000:é", device_=7)
    assert (info.bus_id, info.device_, int(info), len(bytes(info))) == ("0000:é", 7, info.ptr, 68)
    assert info == pickle.loads(pickle.dumps(info)) == nvml.PciInfo.from_buffer(bytes(info)) != nvml.PciInfo()
    with pytest.raises(TypeError, match="unhashable"):
        hash(info)
    with pytest.raises(ValueError, match="at most 31 bytes"):
        info.bus_id = "x" * 32
    with pytest.raises(OverflowError, match=r"PciInfo\.bus"):
        info.bus = -1


def test_struct_array_shares_memory_with_its_columns_and_elements():
    values = nvml.FieldValue(3)
    values.field_id = [4, 5, 6]
    values[1].scope_id = 9
    values[-1].value.ull_val[0] = 2**63
    values[0] = values[1]
    assert values.field_id.tolist() == [5, 5, 6]
    assert (values[:2].scope_id.tolist(), values[::2].field_id.tolist()) == ([9, 9], [5, 6])
    assert read_memory(values.ptr + 2 * 40 + 32, "Q") == 2**63
    assert [element.field_id for element in pickle.loads(pickle.dumps(values))] == [5, 5, 6]
    assert nvml.FieldValue(0).field_id.tolist() == []
    with pytest.raises(IndexError):
        values[3]
    with pytest.raises(ValueError, match="must be one FieldValue, not 2"):
        values[0] = values[:2]


def test_from_data_shares_memory_and_checks_the_array():
    data = np.zeros(2, cufile.io_params_dtype)
    params = cufile.IOParams.from_data(data)
    params[1].u.batch.size_ = 4096
    assert (data["u"]["batch"]["size_"].tolist(), params.ptr) == ([0, 4096], data.ctypes.data)
    for invalid_data in (
        np.zeros(2),
        np.zeros(4, cufile.io_params_dtype)[::2],
        np.zeros((2, 2), cufile.io_params_dtype),
    ):
        with pytest.raises(ValueError, match="io_params_dtype"):
            cufile.IOParams.from_data(invalid_data)
    with pytest.raises(ValueError, match="one element"):
        nvml.Memory.from_data(np.zeros(2, nvml.memory_dtype))


def test_nested_struct_column_behaves_as_a_recarray():
    params = cufile.IOParams(3)
    expected = params._data["u"].view(np.recarray)
    params.u.batch.size_ = [1, 2, 3]
    params.u.batch[1].file_offset = 7
    params[2].u.batch.dev_ptr_offset = 9
    assert isinstance(params.u, np.recarray)
    assert (type(params.u.batch.size_), params.u.size, params.u.batch[2].size_) == (np.ndarray, 3, 3)
    assert params.u.batch.tolist() == expected.batch.tolist() == [(0, 0, 0, 1), (0, 7, 0, 2), (0, 0, 9, 3)]
    copy = pickle.loads(pickle.dumps(params.u))
    assert (type(copy), copy.batch.size_.tolist()) == (np.recarray, [1, 2, 3])
    with pytest.raises(AttributeError, match="sizes"):
        _ = params.u.batch.sizes
    with pytest.raises(ValueError, match="read-only"):
        cufile.IOParams.from_ptr(params.ptr, 3, readonly=True).u.batch.size_ = 0


def test_read_only_struct_rejects_every_write(nvml_recorder):
    storage = nvml.FieldValue(2)
    read_only_view = nvml.FieldValue.from_ptr(storage.ptr, 2, readonly=True, owner=storage)
    for write in (
        lambda: setattr(read_only_view, "field_id", 1),
        lambda: setattr(read_only_view[0], "field_id", 1),
        lambda: read_only_view.field_id.fill(1),
        lambda: read_only_view.__setitem__(0, nvml.FieldValue()),
        lambda: nvml.device_get_field_values(1, read_only_view),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_views_retain_their_memory():
    data = np.zeros(1, nvml.gpu_thermal_settings_dtype)
    reference = weakref.ref(data)
    column = nvml.GpuThermalSettings.from_data(data).sensor.current_temp
    del data
    gc.collect()
    column[2] = 60
    assert reference()["sensor"]["current_temp"].tolist() == [[0, 0, 60]]
    del column
    assert reference() is None


def test_pointer_member_owns_its_elements_and_sets_their_count(nvml_recorder):
    placements = nvml.VgpuPlacementList_v2(placement_ids=[1, 2, 3])
    first = placements.placement_ids
    placements.placement_ids = np.arange(100)
    gc.collect()
    assert (first.tolist(), placements.count, placements.placement_ids[-1]) == ([1, 2, 3], 100, 99)
    placements.count = 101
    assert len(placements.placement_ids) == 100
    assert nvml.VgpuPlacementList_v2().placement_ids == []


def test_fixed_array_is_truncated_to_its_count_member():
    hierarchy = nvml.BridgeChipHierarchy(bridge_chip_info=[nvml.BridgeChipInfo(fw_version=n) for n in (7, 8)])
    assert (hierarchy.bridge_count, hierarchy.bridge_chip_info.fw_version.tolist()) == (2, [7, 8])
    hierarchy.bridge_count = 255
    assert len(hierarchy.bridge_chip_info) == 128
    with pytest.raises(ValueError, match="capacity of 128 elements, but 129 were assigned"):
        hierarchy.bridge_chip_info = nvml.BridgeChipInfo(129)


def test_variable_length_output_is_retried_until_it_fits(nvml_recorder):
    lengths = iter([1, 4, 3])

    def c_handler(_, count, infos):
        capacity, length = read_memory(count, "I"), next(lengths)
        write_memory(count, "I", length)
        if capacity < length:
            return INSUFFICIENT_SIZE
        for index in range(length):
            write_memory(infos + 24 * index, "I", 100 + index)
        return 0

    nvml_recorder.handlers["device_get_compute_running_processes_v3"] = c_handler
    assert nvml.device_get_compute_running_processes_v3(1).pid.tolist() == [100, 101, 102]


def test_empty_list_needs_one_call_and_persistent_insufficient_size_raises(nvml_recorder):
    assert (len(nvml.device_get_accounting_pids(1)), len(nvml_recorder.calls)) == (0, 1)
    nvml_recorder.handlers["device_get_accounting_pids"] = lambda *_: INSUFFICIENT_SIZE
    with pytest.raises(nvml.InsufficientSizeError):
        nvml.device_get_accounting_pids(1)


def test_field_values_accept_ids_or_id_and_scope_pairs(nvml_recorder):
    values = nvml.device_get_field_values(1, [nvml.FieldId.DEV_ECC_CURRENT, (83, 2)])
    assert (values.field_id.tolist(), values.scope_id.tolist()) == ([1, 83], [0, 2])
    assert nvml_recorder.calls == [("device_get_field_values", 1, 2, values.ptr)]


def test_default_version_is_set_only_if_the_version_member_is_zero(nvml_recorder):
    assert nvml.device_get_memory_info_v2(1).version == 2 << 24 | 40
    assert bytes(nvml.device_get_c2c_mode_info_v(1)) == bytes(4)
    default_version, explicit_version = nvml.ClockOffset_v1(), nvml.ClockOffset_v1(version=5)
    for offsets in (default_version, explicit_version):
        nvml.device_set_clock_offsets(1, offsets)
    assert (default_version.version, explicit_version.version) == (1 << 24 | 24, 5)


def test_optional_struct_argument_passes_input_members(nvml_recorder):
    nvml_recorder.handlers["device_get_cooler_info"] = lambda _, info: write_memory(
        info + 8, "i", 10 + read_memory(info + 4, "I")
    )
    assert nvml.device_get_cooler_info(1).signal_type == 10
    assert nvml.device_get_cooler_info(1, nvml.CoolerInfo_v1(index=2)).signal_type == 12


def test_each_nvml_status_has_its_exception(nvml_recorder):
    nvml_recorder.handlers["init_v2"] = lambda: nvml.Return.ERROR_TIMEOUT
    with pytest.raises(nvml.TimeoutError, match=r"^ERROR_TIMEOUT \(10\): Reason$") as exception_info:
        nvml.init_v2()
    copy = pickle.loads(pickle.dumps(exception_info.value))
    assert (type(copy), copy.status, copy.args) == (nvml.NvmlTimeoutError, 10, exception_info.value.args)
    nvml.check_status_size(INSUFFICIENT_SIZE)
    with pytest.raises(nvml.NvmlError, match="UNKNOWN_777") as exception_info:
        nvml.check_status(777)
    assert type(exception_info.value) is nvml.NvmlError


def test_cufile_error_includes_the_driver_error_or_errno(install_recorder):
    recorder = install_recorder("cufile")
    recorder.handlers["driver_open"] = lambda: cufile.OpError.CUDA_DRIVER_ERROR | 100 << 32
    with pytest.raises(cufile.cuFileError, match=r"CUDA_DRIVER_ERROR \(5011\).*CUDA_ERROR_NO_DEVICE") as exception_info:
        cufile.driver_open()
    assert (exception_info.value.status, exception_info.value.cuda_error) == (5011, 100)

    # Called as the hook, fpathconf receives invalid arguments, so it returns -1 and sets errno.
    recorder.get_variable("hook", ctypes.c_void_p).value = ctypes.cast(
        ctypes.CDLL(None).fpathconf, ctypes.c_void_p
    ).value
    with pytest.raises(cufile.cuFileError, match=r"^\[Errno") as exception_info:
        cufile.read(1, 4096, 1, 0, 0)
    assert exception_info.value.status in (errno.EBADF, errno.EINVAL)


def test_cufile_read_rejects_a_short_host_buffer(install_recorder):
    install_recorder("cufile")
    assert cufile.read(1, bytearray(12), 8, 0, 4) == 0
    with pytest.raises(ValueError, match="has 11 bytes, but the call needs 12"):
        cufile.read(1, bytearray(11), 8, 0, 4)


def test_column_outlives_its_struct_without_a_leak():
    before = sys.getallocatedblocks()
    for number in range(1000):
        column = nvml.FieldValue(2, scope_id=number)[1:].value.ull_val
        ids = nvml.FieldValue(2, scope_id=number).scope_id
        assert (column.tolist(), ids.tolist()) == ([0], [number, number])
    gc.collect()
    assert sys.getallocatedblocks() - before < 500


def test_numpy_is_imported_at_first_dtype_use(run_python):
    code = """
        import sys
        from cuda.bindings import nvml
        print("memory_dtype" in dir(nvml), hasattr(nvml, "dtype"), "numpy" in sys.modules, nvml.memory_dtype.itemsize)
    """
    assert run_python(code) == "True False False 24"


def test_cudla_tensor_descriptors_are_returned_after_a_count_query(install_recorder):
    cudla = pytest.importorskip("cuda.bindings.cudla", reason="built only where the nvidia-cudla wheel is installed")
    attribute_types, size = cudla.ModuleAttributeType, cudla.module_tensor_descriptor_dtype.itemsize

    def c_handler(_, attribute_type, union):
        if attribute_type == attribute_types.NUM_OUTPUT_TENSORS:
            write_memory(union, "I", 2)
        else:
            write_memory(read_memory(union, "P") + size, "4s", b"last")

    install_recorder("cudla").handlers["module_get_attributes"] = c_handler
    assert [element.name for element in cudla.module_get_attributes(1, attribute_types.OUTPUT_TENSOR_DESCRIPTORS)] == [
        "",
        "last",
    ]


def test_count_larger_than_the_owned_array_never_reaches_c(nvml_recorder):
    if not hasattr(nvml, "NvlinkTelemetrySamples_v1"):
        pytest.skip("new in CUDA 13.4")
    request = nvml.NvlinkTelemetrySamples_v1(telemetry_samples=nvml.NvlinkTelemetrySample_v1(2))
    request.telemetry_count = 3
    with pytest.raises(RuntimeError, match="has 2 elements, but its count is 3"):
        nvml.device_get_nv_link_telemetry_samples_v1(1, request)
    assert nvml_recorder.calls == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("gpm_query_device_support", (1,)), ("gpm_metrics_get", ()), ("gpm_metrics_get", (nvml.GpmMetricsGet(),))],
)
def test_gpm_struct_is_passed_with_version_1(install_recorder, name, arguments):
    recorder, versions = install_recorder("nvml"), []
    recorder.handlers[name] = lambda *words: versions.append(read_memory(words[-1], "I"))
    getattr(nvml, name)(*arguments)
    assert versions == [1]
