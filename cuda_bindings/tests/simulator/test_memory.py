# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the statuses and outputs of valid and invalid memory calls with those recorded from a real driver."""

import os

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulator.harness import (
    check_result,
    create_access_descriptors,
    create_location,
    download_array,
    get_status_name,
    get_status_names,
    summarize_results,
    to_json_value,
)

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

POINTER, POOL = cu.CUpointer_attribute, cu.CUmemPool_attribute
RANGE, ADVICE = cu.CUmem_range_attribute, cu.CUmem_advise
MIB = 1 << 20


def create_pool(pool_location=None, **members):
    properties = cu.CUmemPoolProps()
    properties.allocType, properties.location = 1, pool_location or create_location()
    for name, value in members.items():
        setattr(properties, name, value)
    return cu.cuMemPoolCreate(properties)


def test_allocation_calls_match_gpu(assert_matches_gpu):
    pointer, pinned, managed = map(
        int, map(check_result, (cu.cuMemAlloc(100), cu.cuMemAllocHost(100), cu.cuMemAllocManaged(100, 1)))
    )
    array = np.zeros(2 * MIB, np.uint8)
    assert_matches_gpu(
        aligned=pointer % 256 == 0,
        pitch=check_result(cu.cuMemAllocPitch(100, 3, 4))[1],
        range=check_result(cu.cuMemGetAddressRange(pointer + 5))[1],
        **summarize_results(host_flags=cu.cuMemHostGetFlags(pinned), empty_host=cu.cuMemAllocHost(0)),
        **get_status_names(
            empty=cu.cuMemAlloc(0),
            huge=cu.cuMemAlloc(1 << 45),
            empty_managed=cu.cuMemAllocManaged(0, 1),
            managed_flags=cu.cuMemAllocManaged(8, 0),
            bad_host_flags=cu.cuMemHostAlloc(8, 0x100),
            bad_element=cu.cuMemAllocPitch(100, 3, 3),
            free_null=cu.cuMemFree(0),
            free_inside=cu.cuMemFree(pointer + 8),
            free_pinned_as_device=cu.cuMemFree(pinned),
            free_device_as_pinned=cu.cuMemFreeHost(pointer),
            free_pageable=cu.cuMemFreeHost(array),
            range_of_pageable=cu.cuMemGetAddressRange(array.ctypes.data),
            device_pointer_of_pageable=cu.cuMemHostGetDevicePointer(array, 0),
            register=cu.cuMemHostRegister(array, MIB, 0),
            register_twice=cu.cuMemHostRegister(array[4096:], MIB, 0),
            register_pinned=cu.cuMemHostRegister(pinned, 100, 0),
            register_zero_size=cu.cuMemHostRegister(array[MIB + 8192 :], 0, 0),
            unregister_inside=cu.cuMemHostUnregister(array[8192:]),
            unregister=cu.cuMemHostUnregister(array),
            unregister_twice=cu.cuMemHostUnregister(array),
            free=cu.cuMemFree(pointer),
            free_twice=cu.cuMemFree(pointer),
            free_managed=cu.cuMemFree(managed),
            free_pinned=cu.cuMemFreeHost(pinned),
        ),
    )


@pytest.mark.parametrize("kind", ["device", "pinned", "managed", "pool", "pageable"])
def test_pointer_attributes_match_gpu(kind, assert_matches_gpu, stream):
    array = np.zeros(100, np.uint8)
    allocators = {
        "device": cu.cuMemAlloc,
        "pinned": cu.cuMemAllocHost,
        "managed": lambda size: cu.cuMemAllocManaged(size, 1),
    }
    allocators |= {"pool": lambda size: cu.cuMemAllocAsync(size, stream), "pageable": lambda _: (0, array.ctypes.data)}
    start = int(check_result(allocators[kind](100)))
    value_names = {start: "start", start + 8: "address", int(check_result(cu.cuCtxGetCurrent())): "context"}
    value_names[int(check_result(cu.cuDeviceGetMemPool(0)))] = "pool"
    actual = {}
    names = (
        "CONTEXT MEMORY_TYPE DEVICE_POINTER HOST_POINTER IS_MANAGED DEVICE_ORDINAL RANGE_START_ADDR RANGE_SIZE MAPPED"
    )
    for name in f"{names} SYNC_MEMOPS ACCESS_FLAGS MEMPOOL_HANDLE IS_LEGACY_CUDA_IPC_CAPABLE".split():
        attribute = POINTER[f"CU_POINTER_ATTRIBUTE_{name}"]
        single_result = cu.cuPointerGetAttribute(attribute, start + 8)
        batch_result = cu.cuPointerGetAttributes(1, [attribute], start + 8)
        values = [
            get_status_name(result) if result[0] else np.ravel(to_json_value(result[1])).item()
            for result in (single_result, batch_result)
        ]
        actual[name] = [value_names.get(value, value) for value in values]
    assert_matches_gpu(**actual)


def create_copy_2d(source, target, width, height, pitch):
    copy = cu.CUDA_MEMCPY2D()
    copy.srcMemoryType, copy.srcHost, copy.srcPitch, copy.srcXInBytes, copy.srcY = 1, source, 16, 2, 1
    copy.dstMemoryType, copy.dstDevice, copy.dstPitch = 2, target, pitch
    copy.WidthInBytes, copy.Height = width, height
    return copy


def test_memcpy_and_memset_match_gpu(assert_matches_gpu, stream):
    size = 2 * MIB
    pointer, host = int(check_result(cu.cuMemAlloc(size))), np.arange(2 * size).astype(np.uint8)
    actual = get_status_names(
        fill=cu.cuMemsetD8(pointer, 1, size),
        fill_16=cu.cuMemsetD16(pointer + 2, 0xABCD, 3),
        fill_32_rows=cu.cuMemsetD2D32(pointer + 16, 16, 0x01020304, 2, 2),
        copy_2d=cu.cuMemcpy2D(create_copy_2d(host, pointer + 512, 5, 3, 8)),
        device_to_device=cu.cuMemcpyDtoD(pointer + 100, pointer, 24),
        zero_size=cu.cuMemcpyHtoD(pointer, host, 0),
        zero_size_at_null=cu.cuMemcpyDtoD(0, 0, 0),
        to_null=cu.cuMemcpyHtoD(0, host, 4),
        past_the_end=cu.cuMemcpyHtoD(pointer + 8, host, size),
        from_past_the_end=cu.cuMemcpyDtoH(host, pointer + 8, size),
        to_pageable_as_device=cu.cuMemcpyHtoD(host.ctypes.data, host, 4),
        pageable_both_ways=cu.cuMemcpy(host.ctypes.data + 999, host.ctypes.data, 4),
        fill_misaligned=cu.cuMemsetD32(pointer + 2, 0, 1),
        fill_past_the_end=cu.cuMemsetD32(pointer + 4, 0, size // 4),
        fill_pageable=cu.cuMemsetD8(host.ctypes.data, 0, 1),
        fill_zero_size=cu.cuMemsetD8(0, 0, 0),
        narrow_pitch=cu.cuMemcpy2D(create_copy_2d(host, pointer, 5, 3, 4)),
        async_past_the_end=cu.cuMemcpyAsync(pointer + 8, host.ctypes.data, size, stream),
    )
    assert_matches_gpu(**actual, memory=download_array(pointer, np.uint8, 1024), host=host)


def test_memory_pool_calls_match_gpu(assert_matches_gpu, stream):
    pool = check_result(create_pool())
    small = check_result(create_pool(maxSize=MIB))
    default = check_result(cu.cuDeviceGetDefaultMemPool(0))
    pointer = check_result(cu.cuMemAllocFromPoolAsync(1000, pool, stream))
    host_pool = check_result(create_pool(create_location("HOST_NUMA")))
    assert_matches_gpu(
        **summarize_results(
            used=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
            reserved=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
            threshold=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD),
            reuse=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC),
            set_used=cu.cuMemPoolSetAttribute(pool, POOL.CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0),
            set_high=cu.cuMemPoolSetAttribute(pool, POOL.CU_MEMPOOL_ATTR_USED_MEM_HIGH, 5),
            access=cu.cuMemPoolGetAccess(pool, create_location()),
            access_to_host_pool=cu.cuMemPoolGetAccess(host_pool, create_location()),
            revoke_own_access=cu.cuMemPoolSetAccess(pool, create_access_descriptors(0), 1),
            access_of_bad_device=cu.cuMemPoolSetAccess(pool, create_access_descriptors(3, 99), 1),
            empty=cu.cuMemAllocFromPoolAsync(0, pool, stream),
            beyond_limit=cu.cuMemAllocFromPoolAsync(64 * MIB, small, stream),
            huge=cu.cuMemAllocAsync(1 << 45, stream),
            bad_device=create_pool(create_location(id=99)),
            bad_type=create_pool(allocType=0),
            export_private=cu.cuMemPoolExportToShareableHandle(pool, 1, 0),
            export_pointer_of_private=cu.cuMemPoolExportPointer(pointer),
            destroy_default=cu.cuMemPoolDestroy(default),
            host_pool_for_device=cu.cuDeviceSetMemPool(0, host_pool),
            free_inside=cu.cuMemFreeAsync(int(pointer) + 8, stream),
            free_null=cu.cuMemFreeAsync(0, stream),
            free_mem_alloc_pointer=cu.cuMemFreeAsync(check_result(cu.cuMemAlloc(8)), stream),
            free=cu.cuMemFreeAsync(pointer, stream),
            synchronize=cu.cuStreamSynchronize(stream),
            used_after=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
            high_after=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_USED_MEM_HIGH),
            reserved_after=cu.cuMemPoolGetAttribute(pool, POOL.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
            free_twice=cu.cuMemFreeAsync(pointer, stream),
        )
    )


def test_virtual_memory_calls_match_gpu(assert_matches_gpu):
    properties, chunk_size = cu.CUmemAllocationProp(), 2 * MIB
    properties.type, properties.location = 1, create_location()
    start = int(check_result(cu.cuMemAddressReserve(3 * chunk_size, 0, 0, 0)))
    memory = check_result(cu.cuMemCreate(chunk_size, properties, 0))
    actual = summarize_results(
        granularity=cu.cuMemGetAllocationGranularity(properties, 0),
        unaligned_size=cu.cuMemCreate(1000, properties, 0),
        unaligned_reservation=cu.cuMemAddressReserve(1000, 0, 0, 0),
        unaligned_address=cu.cuMemMap(start + 4096, chunk_size, 0, memory, 0),
        size_exceeds_allocation=cu.cuMemMap(start, 2 * chunk_size, 0, memory, 0),
        map=cu.cuMemMap(start, chunk_size, 0, memory, 0),
        map_overlapping=cu.cuMemMap(start, chunk_size, 0, memory, 0),
        alias=cu.cuMemMap(start + chunk_size, chunk_size, 0, memory, 0),
        no_access_yet=cu.cuMemGetAccess(create_location(), start),
        copy_without_access=cu.cuMemcpyHtoD(start, b"abcd", 4),
        access_to_unmapped_range=cu.cuMemSetAccess(start, 3 * chunk_size, create_access_descriptors(3), 1),
        set_access=cu.cuMemSetAccess(start, 2 * chunk_size, create_access_descriptors(3), 1),
        copy_across=cu.cuMemcpyHtoD(start + chunk_size - 2, b"abcd", 4),
        export_private=cu.cuMemExportToShareableHandle(memory, 1, 0),
        release=cu.cuMemRelease(memory),
    )
    actual["through_alias"] = download_array(start, np.uint8, 2).tolist()
    actual |= summarize_results(
        free_with_mem_free=cu.cuMemFree(start),
        free_while_mapped=cu.cuMemAddressFree(start, 3 * chunk_size),
        unmap_part=cu.cuMemUnmap(start, 4096),
        unmap=cu.cuMemUnmap(start, 2 * chunk_size),
        free_part=cu.cuMemAddressFree(start, chunk_size),
        free=cu.cuMemAddressFree(start, 3 * chunk_size),
    )
    assert_matches_gpu(**actual)


def test_managed_memory_advice_matches_gpu(assert_matches_gpu, stream):
    page = os.sysconf("SC_PAGESIZE")
    pointer, suffix = int(check_result(cu.cuMemAllocManaged(4 * page, 1))), "_v2" * (cu.CUDA_VERSION < 13000)
    advise, prefetch = getattr(cu, f"cuMemAdvise{suffix}"), getattr(cu, f"cuMemPrefetchAsync{suffix}")

    def get_range_attribute(name, pages, size=4):
        return cu.cuMemRangeGetAttribute(size, RANGE[f"CU_MEM_RANGE_ATTRIBUTE_{name}"], pointer, pages * page)

    assert_matches_gpu(
        **summarize_results(
            no_preferred_location=get_range_attribute("PREFERRED_LOCATION", 4),
            never_prefetched=get_range_attribute("LAST_PREFETCH_LOCATION", 4),
            set_read_mostly=advise(pointer, 2 * page, ADVICE.CU_MEM_ADVISE_SET_READ_MOSTLY, create_location()),
            read_mostly=get_range_attribute("READ_MOSTLY", 2),
            partly_read_mostly=get_range_attribute("READ_MOSTLY", 3),
            prefer_host=advise(pointer, 4 * page, ADVICE.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, create_location("HOST")),
            preferred=get_range_attribute("PREFERRED_LOCATION", 4),
            preferred_type=get_range_attribute("PREFERRED_LOCATION_TYPE", 4),
            set_accessed=advise(pointer, page, ADVICE.CU_MEM_ADVISE_SET_ACCESSED_BY, create_location()),
            accessed=get_range_attribute("ACCESSED_BY", 1, 8),
            prefetch=prefetch(pointer, page, create_location(), 0, stream),
            synchronize=cu.cuStreamSynchronize(stream),
            prefetched=get_range_attribute("LAST_PREFETCH_LOCATION", 1),
            bad_device=prefetch(pointer, page, create_location(id=99), 0, stream),
            not_managed=advise(
                check_result(cu.cuMemAlloc(page)), page, ADVICE.CU_MEM_ADVISE_SET_READ_MOSTLY, create_location()
            ),
        )
    )
