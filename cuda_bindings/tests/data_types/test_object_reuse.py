# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handles, records and result tuples are reused after deallocation. A reused object must have no stale state."""

import ctypes
import gc
import random
import re
import sys
import tomllib
import weakref
from pathlib import Path

import numpy as np
import pytest
from bindings_support.recorder import write_memory
from cuda.bindings import driver, nvml

ROOT = Path(__file__).parents[3]
PACKAGE_SOURCES = ROOT / "cuda_bindings/src/cuda/bindings"
TESTED_VERSIONS = tomllib.loads((ROOT / "ci/variants.toml").read_text("utf-8"))["pythons"]
# The ABI flags are empty except in free-threaded and debug builds. AddressSanitizer does not disable reuse.
EXPECTS_REUSE = f"3.{sys.version_info.minor}" in TESTED_VERSIONS and not sys.abiflags


def test_retained_result_is_never_modified(driver_recorder):
    rng, retained_results = random.Random(1), []
    for number in range(1, 300):
        driver_recorder.handlers["cuEventCreate"] = lambda out, _, number=number: write_memory(out, "P", number)
        driver_recorder.handlers["cuDeviceGetCount"] = lambda out, number=number: write_memory(out, "i", 1000 + number)
        function, expected = rng.choice(
            [(lambda: driver.cuEventCreate(0), driver.CUevent(number)), (driver.cuDeviceGetCount, 1000 + number)]
        )
        assert hash(function()) == hash((0, expected))
        if rng.random() < 0.3:
            retained_results.append((function(), (0, expected)))
        if rng.random() < 0.3:
            retained_results.append((function()[1], expected))
    assert len(retained_results) > 100
    assert [actual for actual, _ in retained_results] == [expected for _, expected in retained_results]


def test_cached_result_does_not_retain_objects_assigned_to_an_output(driver_recorder):
    array = np.zeros(4)
    reference = weakref.ref(array)
    driver.cuGraphMemcpyNodeGetParams(1)[1].srcHost = array
    del array
    assert reference() is None


def test_new_handle_has_its_own_storage_after_views_are_freed():
    config, slot = driver.CUlaunchConfig(hStream=7), ctypes.c_uint64(8)
    assert [int(config.hStream), int(driver.CUstream(_ptr=ctypes.addressof(slot)))] == [7, 8]
    streams = [driver.CUstream(number) for number in range(40)]
    assert ([*map(int, streams)], int(config.hStream), slot.value) == ([*range(40)], 7, 8)


def test_new_record_is_zeroed_and_has_its_own_memory():
    parent = driver.CUmemAccessDesc()
    parent.location.id = 5
    for _ in range(3):
        records = [type(parent.location)() for _ in range(40)]
        assert {(record.type, record.id) for record in records} == {(0, 0)}
        assert len({parent.getPtr(), *(record.getPtr() for record in records)}) == 41
        for record in records:
            record.type, record.id = 1, -1
    assert parent.location.id == 5


def test_new_struct_is_single_and_writable_after_arrays_and_views_are_freed():
    storage = nvml.FieldValue(4)
    for _ in range(20):
        assert len(storage[1:]) + len(nvml.FieldValue(0)) + len(nvml.FieldValue.from_ptr(storage.ptr, 1, True)) == 4
        assert nvml.FieldValue(field_id=3)._data["field_id"].tolist() == [3]
    for struct in (nvml.FieldValue(), storage[2], nvml.FieldValue.from_ptr(storage.ptr)):
        struct.scope_id = 9
        assert (len(struct), struct.field_id, struct._data["scope_id"].tolist()) == (1, 0, [9])


def test_reference_cycle_through_a_view_is_collected():
    class Argument(ctypes.Structure):
        _fields_ = (("number", ctypes.c_int),)

    node, argument = driver.CUgraphNodeParams(), Argument()
    assert node.kernel.kernelParams == 0
    argument.view, reference = node.kernel, weakref.ref(argument)
    node.kernel.kernelParams = (argument,), (None,)
    del node, argument
    assert reference() is not None
    gc.collect()
    assert reference() is None


def test_overwriting_a_pointer_member_releases_its_buffer():
    array = np.zeros(4)
    reference, record = weakref.ref(array), driver.CUDA_MEMCPY2D(srcHost=array)
    del array
    record.srcHost = 64
    assert (reference(), record.srcHost) == (None, 64)


def test_subclass_can_override_a_member_and_is_never_reused():
    class Access(driver.CUmemAccessDesc):
        location = "overridden"

    class Stream(driver.CUstream):
        pass

    assert (Access().location, int(Stream(3))) == ("overridden", 3)
    assert (type(driver.CUmemAccessDesc()), type(driver.CUstream())) == (driver.CUmemAccessDesc, driver.CUstream)
    with pytest.raises(TypeError, match="immutable"):
        driver.CUmemAccessDesc.location = None


def test_member_descriptor_rejects_other_classes():
    field = driver.CUDA_MEMCPY2D.Height
    for other in (driver.CUuuid(), driver.CUuuid.__new__(driver.CUuuid), nvml.Memory(), driver.CUstream(), 3):
        with pytest.raises(TypeError, match="Height"):
            field.__set__(other, 1)
    assert driver.CUmemAccessDesc.__new__(driver.CUmemAccessDesc).location.id == 0


def test_reassigning_a_list_member_preserves_copies_and_updates_retained_objects():
    def get_location_ids(params):
        return [descriptor.location.id for descriptor in params.accessDescs]

    def create_descriptors(*numbers):
        return [driver.CUmemAccessDesc(location=driver.CUmemLocation(id=number)) for number in numbers]

    params = driver.CUDA_MEM_ALLOC_NODE_PARAMS_v2(accessDescs=create_descriptors(1, 2), accessDescCount=2)
    params.accessDescs = create_descriptors(3, 4)
    with pytest.raises(TypeError, match="accessDescs"):
        params.accessDescs = [*create_descriptors(5), 6]
    node = driver.CUgraphNodeParams(alloc=params)
    params.accessDescs = create_descriptors(7, 8)
    assert (get_location_ids(node.alloc), get_location_ids(params)) == ([3, 4], [7, 8])
    params.accessDescs = create_descriptors(9)
    assert get_location_ids(params) == [9]

    config, attribute, array = (
        driver.CUlaunchConfig(attrs=[driver.CUlaunchAttribute()]),
        driver.CUlaunchAttribute(),
        np.zeros(4),
    )
    attribute.value.accessPolicyWindow.base_ptr, reference = array, weakref.ref(array)
    config.attrs = [attribute]
    del attribute, array
    assert reference() is not None
    config.attrs = [driver.CUlaunchAttribute()]
    assert reference() is None


@pytest.mark.parametrize("cls", [driver.CUstream, driver.CUuuid, nvml.Memory])
def test_free_list_retains_objects_only_on_tested_python_versions(cls):
    """Each live or free-listed instance holds a reference to its class. The capacity of a free list is 16."""
    instances = [cls() for _ in range(100)]
    reference_count = sys.getrefcount(cls)
    instances.clear()
    deallocated_count = reference_count - sys.getrefcount(cls)
    assert deallocated_count == (84 if EXPECTS_REUSE else 100)


def test_result_tuple_is_cached_only_on_tested_python_versions(driver_recorder):
    result = driver.cuDeviceGetCount()
    uncached_result = (*result,)
    assert sys.getrefcount(result) - sys.getrefcount(uncached_result) == int(EXPECTS_REUSE)


def test_reuse_is_limited_to_the_newest_python_version_in_ci():
    source = (PACKAGE_SOURCES / "_internal/cpython.pxd").read_text("utf-8")
    last_minor_version = int(re.search(r"#define LAST_TESTED_MINOR_VERSION (\d+)", source)[1])
    assert [f"3.{minor}" for minor in range(11, last_minor_version + 1)] == TESTED_VERSIONS


def test_cpython_internals_are_used_in_one_file():
    pattern = re.compile(r"\b(tp_[a-z]+|ob_[a-z]+|_Py[A-Z_]\w*|Py_(SET_)?REFCNT|PyThreadState)\b")
    paths = [path for suffix in ("pyx", "pxd", "h") for path in PACKAGE_SOURCES.rglob(f"*.{suffix}")]
    matches = [
        path.name for path in paths if "_simulator" not in path.parts and pattern.search(path.read_text("utf-8"))
    ]
    assert matches == ["cpython.pxd"]
