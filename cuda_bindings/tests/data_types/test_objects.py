# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handles, records and enums."""

import copy
import ctypes
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from bindings_support.recorder import MANIFESTS, read_memory, write_memory
from cuda.bindings import driver, runtime
from cuda.bindings._internal._fast_enum import FastEnum


def test_handles_compare_by_type_and_value():
    stream = driver.CUstream(5)
    assert (int(stream), hash(stream), repr(stream), [0] * stream) == (5, hash(5), "<CUstream 0x5>", [0] * 5)
    assert stream == driver.CUstream(init_value=5)
    assert stream not in (5, driver.CUevent(5), driver.CUstream(6))
    assert driver.CUstream()


def test_integer_typedefs_preserve_width_and_signedness():
    device = driver.CUdevice(-1)
    assert (int(device), repr(device), driver.sizeof(driver.CUdevice)) == (-1, "<CUdevice -1>", 4)
    assert len({driver.CUdeviceptr(5), driver.CUdeviceptr(5), driver.CUdeviceptr_v2(5)}) == 1
    assert not hasattr(device, "__index__")
    with pytest.raises(OverflowError):
        driver.cuuint32_t(2**32)


def test_handle_storage_is_writable_and_can_view_external_memory():
    pointer, slot = driver.CUdeviceptr(), ctypes.c_int(-3)
    write_memory(pointer.getPtr(), "Q", 2**63 + 1)
    view = driver.CUdevice(_ptr=ctypes.addressof(slot))
    slot.value = -4
    assert (int(pointer), int(view)) == (2**63 + 1, -4)


def test_objects_reject_new_attributes_but_support_subclassing(driver_recorder):
    for value in (driver.CUstream(), driver.CUuuid()):
        with pytest.raises(AttributeError):
            value.other = 1
        with pytest.raises(TypeError):
            weakref.ref(value)

    class Stream(driver.CUstream):
        pass

    class Copy(driver.CUDA_MEMCPY2D):
        def __init__(self):
            self.Height = 3

    driver.cuMemcpy2DAsync(record := Copy(), Stream(4))
    assert driver_recorder.calls == [("cuMemcpy2DAsync", record.getPtr(), 4)]
    assert record.Height == 3


def test_record_typedefs_subclass_the_struct_tag():
    assert driver.CUDA_MEMCPY2D.__mro__[1:3] == (driver.CUDA_MEMCPY2D_v2, driver.CUDA_MEMCPY2D_st)


def test_nested_members_are_views_that_retain_their_parent():
    properties = driver.CUmemAllocationProp()
    properties.location.id = 7
    assert read_memory(properties.getPtr() + 12, "i") == 7
    location, stream = properties.location, driver.CUlaunchConfig(hStream=9).hStream
    del properties
    _reallocations = [(driver.CUmemAllocationProp(), driver.CUlaunchConfig()) for _ in range(100)]
    assert (location.id, int(stream)) == (7, 9)


def test_assigning_a_record_copies_it():
    location = driver.CUmemLocation(id=1)
    access = driver.CUmemAccessDesc(location=location)
    location.id = 2
    assert access.location.id == 1


def test_rejected_value_leaves_the_member_unchanged():
    texture = driver.CUDA_TEXTURE_DESC(borderColor=[1, 2, 3, 4], flags=1)
    for name, value in [("borderColor", [5, 6, 7, "x"]), ("borderColor", [5]), ("flags", -1), ("flags", 0.5)]:
        with pytest.raises((TypeError, ValueError, OverflowError), match=name):
            setattr(texture, name, value)
    assert (texture.borderColor, texture.flags) == ([1, 2, 3, 4], 1)
    with pytest.raises(TypeError, match="no member 'flag'"):
        driver.CUDA_TEXTURE_DESC(flag=1)


def test_pointer_member_retains_its_buffer_across_record_copies():
    array = np.zeros(4)
    reference = weakref.ref(array)
    node = driver.CUgraphNodeParams()
    node.memcpy.copyParams = driver.CUDA_MEMCPY3D(srcHost=array)
    del array
    gc.collect()
    assert node.memcpy.copyParams.srcHost == reference().ctypes.data
    node.memcpy.copyParams = driver.CUDA_MEMCPY3D()
    assert reference() is None


def test_array_member_copies_elements_and_validates_its_count(driver_recorder):
    attribute = driver.CUlaunchAttribute()
    attribute.value.clusterDim.x = 2
    config = driver.CUlaunchConfig(attrs=[attribute])
    attribute.value.clusterDim.x = 3
    assert ([element.value.clusterDim.x for element in config.attrs], config.numAttrs) == ([2], 0)
    config.numAttrs = 2
    with pytest.raises(RuntimeError, match="attrs has 1 elements, but numAttrs is 2"):
        driver.cuLaunchKernelEx(config, 1, None, 0)
    with pytest.raises(TypeError, match="CUlaunchAttribute"):
        config.attrs = [1]
    assert driver_recorder.calls == []


def test_length_of_external_array_is_its_count_member():
    graphs = (ctypes.c_void_p * 3)(4, 5, 6)
    conditional = driver.CUDA_CONDITIONAL_NODE_PARAMS(size=2, phGraph_out=ctypes.addressof(graphs))
    assert conditional.phGraph_out == [driver.CUgraph(4), driver.CUgraph(5)]


def test_ipc_handles_expose_their_bytes_and_pickle():
    handle = driver.CUipcMemHandle(reserved=[-1, 255, *range(62)])
    assert pickle.loads(pickle.dumps(handle)).reserved == copy.copy(handle).reserved == bytes([255, 255, *range(62)])
    with pytest.raises(ValueError, match="exactly 64"):
        handle.reserved = b"short"
    for unpicklable in (driver.CUlaunchConfig(), driver.CUstream(1)):
        with pytest.raises(TypeError, match="outside its process"):
            pickle.dumps(unpicklable)


def test_tensor_maps_have_the_alignment_of_the_header():
    _, _, alignment, _ = MANIFESTS["driver"]["types"]["CUtensorMap_st"] if MANIFESTS else (0, 0, 64, 0)
    assert alignment >= 64
    assert {tensor_map.getPtr() % alignment for tensor_map in [driver.CUtensorMap() for _ in range(50)]} == {0}


def test_repr_has_one_line_for_each_member():
    access = driver.CUmemAccessDesc(flags=3)
    access.location.id = 1
    assert repr(access).startswith(
        "location :\n    type : <CUmemLocationType.CU_MEM_LOCATION_TYPE_INVALID: 0>\n    id : 1"
    )
    assert repr(driver.CUuuid(bytes=bytes(range(16)))) == "bytes : 000102030405060708090a0b0c0d0e0f"


def test_repr_of_every_record_accepts_arbitrary_bytes():
    records = [cls for cls in vars(driver).values() if isinstance(cls, type) and hasattr(cls, "getPtr")]
    assert len(records) > 200
    for cls in records:
        value = cls()
        ctypes.memset(value.getPtr(), 0x5A, driver.sizeof(cls))
        assert isinstance(repr(value), str)


def test_enum_supports_lookup_iteration_and_pickling():
    result = driver.CUresult
    member = result.CUDA_ERROR_INVALID_VALUE
    assert member is result(1) is result["CUDA_ERROR_INVALID_VALUE"] is pickle.loads(pickle.dumps(member))
    assert (member.name, member.value, str(member)) == ("CUDA_ERROR_INVALID_VALUE", 1, f"<CUresult.{member.name}: 1>")
    assert (member in result, 4242 in result, type(member | member), type(member.value)) == (True, False, int, int)
    assert len(result) == len(list(result)) == len(set(result.__members__.values()))
    with pytest.raises(ValueError, match="4242 is not a valid CUresult"):
        result(4242)


def test_combined_flags_round_trip_and_pickle():
    handle_types = driver.CUmemPoolProps(handleTypes=9).handleTypes
    assert (handle_types, pickle.loads(pickle.dumps(handle_types)), type(handle_types)) == (
        9,
        9,
        driver.CUmemAllocationHandleType,
    )


def test_fast_enum_can_be_subclassed():
    class Color(FastEnum):
        RED = 1
        GREEN = (2, "Go.")
        CRIMSON = 1

    assert (list(Color), Color.GREEN.__doc__, Color.CRIMSON.name) == ([1, 2], "Go.", "RED")


def test_constants_and_signatures_match_the_header():
    assert (driver.CU_STREAM_PER_THREAD, driver.CU_DEVICE_CPU, driver.CU_LAUNCH_PARAM_BUFFER_SIZE) == (2, -1, 2)
    assert str(inspect.signature(driver.cuGraphGetNodes)) == "(hGraph, numNodes=0)"
    with pytest.raises(TypeError):
        driver.sizeof(driver.CUuuid())


@pytest.mark.skipif(driver.CUDA_VERSION < 13050, reason="new in CUDA 13.5")
def test_parallel_array_setter_assigns_arrays_and_count():
    batch = driver.CUDA_MEMCPY_BATCH_NODE_PARAMS()
    batch.set_dsts_srcs([1, 2], srcs=[3, 4])
    with pytest.raises(ValueError, match="same length"):
        batch.set_dsts_srcs([5], [6, 7])
    assert ([*map(int, batch.dsts + batch.srcs)], batch.count) == ([1, 2, 3, 4], 2)


@pytest.mark.parametrize("cls", [driver.CUDA_CONDITIONAL_NODE_PARAMS, runtime.cudaConditionalNodeParams])
@pytest.mark.parametrize("size", [0, 1, 3])
def test_output_array_member_reads_as_null_handles_before_the_call(cls, size):
    graphs = cls(size=size).phGraph_out
    assert [(isinstance(graph, driver.CUgraph), int(graph)) for graph in graphs] == [(True, 0)] * size


@pytest.mark.parametrize(
    ("value", "expected"),
    [(b"a" * 256, b"a" * 256), ("é" * 128, "é".encode() * 128), (b"a\0b".ljust(256, b"c"), b"a"), (b"ab", b"ab")],
)
def test_text_member_can_fill_its_array(value, expected):
    properties = runtime.cudaDeviceProp(name=b"previous")
    properties.name = value
    assert (properties.name, properties.uuid.bytes) == (expected, bytes(16))
    with pytest.raises(ValueError, match="at most 256 bytes"):
        properties.name = b"a" * 257
