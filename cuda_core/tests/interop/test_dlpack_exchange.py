# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""DLPack's C exchange API on StridedMemoryView, called through ctypes and by apache-tvm-ffi."""

import ctypes
import weakref
from ctypes import POINTER, PYFUNCTYPE, byref, c_char_p, c_int, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest
from cuda.core import Buffer, LaunchConfig, Stream, launch
from cuda.core.utils import StridedMemoryView

gpu, differs_from_nvidia = pytest.mark.gpu, pytest.mark.differs_from_nvidia


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    def describe(self):
        layout = self.shape[: self.ndim], self.strides[: self.ndim]
        return self.data + self.byte_offset, self.device[:], (self.code, self.bits, self.lanes), *layout


class ManagedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


ErrorCallback = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


class Table(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("previous_table", c_void_p),
        # CFUNCTYPE releases the GIL, which a consumer need not hold for the allocator and the deleter.
        ("allocate_tensor", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, ErrorCallback)),
        ("export_owning_tensor", PYFUNCTYPE(c_int, ctypes.py_object, c_void_p)),
        ("import_owning_tensor", PYFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("export_borrowed_tensor", PYFUNCTYPE(c_int, ctypes.py_object, c_void_p)),
        ("query_work_stream", PYFUNCTYPE(c_int, c_int, c_int, c_void_p)),
    )


@pytest.fixture
def table():
    get_pointer = PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Table.from_address(get_pointer(StridedMemoryView.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))


@pytest.fixture
def tvm_ffi():
    return pytest.importorskip("tvm_ffi")


def export_tensor(table, view):
    managed = POINTER(ManagedTensor)()
    assert table.export_owning_tensor(view, byref(managed)) == 0
    return managed


def import_tensor(table, managed):
    result = ctypes.py_object()
    assert table.import_owning_tensor(managed, byref(result)) == 0
    view = result.value
    PYFUNCTYPE(None, ctypes.py_object)(("Py_DecRef", ctypes.pythonapi))(view)
    return view


def allocate_tensor(table, device, shape):
    prototype = Tensor(device=device, ndim=len(shape), code=2, bits=32, lanes=1, shape=(c_int64 * len(shape))(*shape))
    managed, errors = POINTER(ManagedTensor)(), []
    status = table.allocate_tensor(
        byref(prototype), byref(managed), 7, ErrorCallback(lambda *error: errors.append(error))
    )
    assert (status, len(errors)) == ((0, 0) if managed else (-1, 1))
    return managed or errors[0]


def test_both_exports_describe_the_view(table):
    array = np.zeros((3, 8), "i2")[1:, ::2]
    view, borrowed = StridedMemoryView.from_dlpack(array, -1), [Tensor(), Tensor()]
    managed = export_tensor(table, view)
    assert [table.export_borrowed_tensor(view, byref(tensor)) for tensor in borrowed] == [0, 0]
    for tensor in (managed[0].tensor, *borrowed):
        assert tensor.describe() == (array.ctypes.data, [1, 0], (0, 16, 1), [2, 4], [8, 2])
    assert (table.version[0], table.previous_table, managed[0].version[0], managed[0].flags) == (1, None, 1, 0)
    managed[0].deleter(managed)


@differs_from_nvidia
def test_round_trip_retains_the_array_and_its_read_only_flag(table):
    array = np.arange(4)
    array.flags.writeable, reference = False, weakref.ref(array)
    view = import_tensor(table, export_tensor(table, StridedMemoryView.from_dlpack(array)))
    del array
    assert (type(view), view.readonly, np.from_dlpack(view).tolist()) == (StridedMemoryView, True, [0, 1, 2, 3])
    assert reference() is not None
    del view
    assert reference() is None


def test_invalid_arguments_raise(table):
    output = Tensor()
    for function in (table.export_owning_tensor, table.export_borrowed_tensor):
        with pytest.raises(TypeError):
            function(3, byref(output))
    with pytest.raises(RuntimeError):
        table.import_owning_tensor(None, byref(output))
    with pytest.raises(RuntimeError):
        table.query_work_stream(2, 0, None)


@differs_from_nvidia
def test_caller_owns_tensor_after_failed_import(table):
    array = np.arange(4)
    managed, reference = export_tensor(table, StridedMemoryView.from_dlpack(array)), weakref.ref(array)
    del array
    managed[0].tensor.bits = 4
    with pytest.raises(BufferError, match="4 bits"):
        import_tensor(table, managed)
    assert reference() is not None
    managed[0].deleter(managed)
    assert reference() is None


@differs_from_nvidia
@pytest.mark.parametrize("device_type", [1, pytest.param(2, marks=gpu)])
def test_allocator_returns_aligned_contiguous_memory(table, device_type):
    view = import_tensor(table, allocate_tensor(table, (device_type, 0), (2, 3)))
    assert (view.ptr % 256, view.shape, view.strides, view.dtype) == (0, (2, 3), (3, 1), np.float32)
    assert view.__dlpack_device__() == (device_type, 0)
    expected, actual = np.arange(6, dtype="f4").reshape(2, 3), np.zeros((2, 3), "f4")
    if device_type == 1:
        np.from_dlpack(view)[:] = expected
        actual = np.from_dlpack(view)
    else:
        StridedMemoryView.from_dlpack(expected).copy_to(view)
        view.copy_to(StridedMemoryView.from_dlpack(actual))
    assert actual.tolist() == expected.tolist()


@differs_from_nvidia
def test_allocator_reports_errors_through_the_callback(table):
    assert allocate_tensor(table, (7, 0), (2,))[:2] == (7, b"BufferError")
    assert allocate_tensor(table, (1, 0), (-2, -2))[:2] == (7, b"ValueError")


def test_tvm_ffi_converts_views_in_both_directions(tvm_ffi):
    array = np.arange(12, dtype="f4").reshape(3, 4)[:, 1:3]
    result = tvm_ffi.convert(lambda tensor: tensor)(StridedMemoryView.from_dlpack(array, -1))
    assert (type(result), result.ptr, result.strides) == (StridedMemoryView, array.ctypes.data, (4, 1))
    assert np.from_dlpack(result).tolist() == array.tolist()


@gpu
@differs_from_nvidia
def test_tvm_ffi_work_is_ordered_with_other_uses(tvm_ffi, compile_kernel, device, stream, delay_stream, read_buffer):
    kernel, config = compile_kernel('extern "C" __global__ void k(int* x) { *x *= 2; }'), LaunchConfig(grid=1, block=1)
    buffer = device.allocate(4, stream=stream)

    def double_value(tensor):
        work_stream = Stream.from_handle(tvm_ffi.get_raw_stream(tensor.device) or 1)
        delay_stream(work_stream)
        launch(work_stream, config, kernel, tensor.data_ptr())

    # The first iteration loads the kernels, which may synchronize the device.
    for _ in range(2):
        delay_stream(stream, 0.2)
        buffer.fill(np.int32(3), stream=stream)
        tvm_ffi.convert(double_value)(StridedMemoryView.from_buffer(buffer, (1,), dtype="i4"))
        assert read_buffer(buffer, "i4", stream) == [6]


@gpu
@differs_from_nvidia
def test_imported_device_tensor_is_ordered_after_the_work_stream(table, device, stream, delay_stream):
    work_stream, result = Stream.from_handle(1), np.zeros(1, "f4")
    managed = allocate_tensor(table, (2, 0), (1,))
    delay_stream(work_stream, 0.2)
    Buffer.from_handle(managed[0].tensor.data, 4).fill(np.float32(5), stream=work_stream)
    import_tensor(table, managed).copy_to(StridedMemoryView.from_dlpack(result), stream)
    assert result.tolist() == [5]
