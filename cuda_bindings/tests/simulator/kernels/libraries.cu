// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// Cooperative groups, libcu++, CUB, and the half-precision headers.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/tuple>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL tile_reduce(int* x) { x[INDEX] = cg::reduce(cg::tiled_partition<8>(cg::this_thread_block()), x[INDEX], cg::greater<int>()); }
KERNEL tile_scan(int* x) { x[INDEX] = cg::inclusive_scan(cg::tiled_partition<16>(cg::this_thread_block()), x[INDEX]); }
KERNEL wide_tile(int* x) { x[INDEX] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), x[INDEX], cg::plus<int>()); }

KERNEL labeled(int* x) {
    auto group = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), x[INDEX] % 3);
    x[INDEX] = cg::reduce(group, x[INDEX], cg::plus<int>());
}

KERNEL coalesced(int* x) {
    if (x[INDEX] % 2) x[INDEX] = cg::coalesced_threads().thread_rank();
}

KERNEL grid_sync(int* x) {
    auto grid = cg::this_grid();
    for (int round = 0; round < 3; round++) {
        int next = x[(grid.thread_rank() + 65) % grid.size()];
        grid.sync();
        x[grid.thread_rank()] = next + 1;
        grid.sync();
    }
}

KERNEL cluster_exchange(int* x) {
    __shared__ int tile[64];
    auto cluster = cg::this_cluster();
    tile[threadIdx.x] = x[INDEX];
    cluster.sync();
    x[INDEX] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
    cluster.sync();
}

KERNEL group_copy(int* x) {
    __shared__ alignas(16) int tile[64];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x + 64 * blockIdx.x, sizeof tile);
    cg::wait(block);
    x[INDEX] = tile[63 - threadIdx.x];
}

KERNEL barrier_copy(int* x) {
    __shared__ alignas(16) int tile[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (!threadIdx.x) init(&barrier, blockDim.x);
    __syncthreads();
    cuda::memcpy_async(cg::this_thread_block(), tile, x + 64 * blockIdx.x, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    x[INDEX] = tile[63 - threadIdx.x];
}

KERNEL pipeline_copy(int* x) {
    __shared__ int tile[64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    pipeline.producer_acquire();
    cuda::memcpy_async(block, tile, x + 64 * blockIdx.x, sizeof tile, pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    x[INDEX] = tile[63 - threadIdx.x];
    pipeline.consumer_release();
}

KERNEL atomic_reference(int* x) {
    cuda::atomic_ref<int, cuda::thread_scope_device> sum(x[0]), maximum(x[1]);
    if (INDEX < 2) return;
    for (int expected = sum.load(); !sum.compare_exchange_weak(expected, expected + x[INDEX]);) {}
    maximum.fetch_max(x[INDEX], cuda::memory_order_relaxed);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> semaphore(1);
KERNEL guarded_sum(int* x) {
    if (!INDEX) return;
    semaphore.acquire();
    x[0] += x[INDEX];
    semaphore.release();
}

KERNEL containers(int* x) {
    cuda::std::array<int, 4> digits;
    for (int i = 0, rest = x[INDEX]; i < 4; i++, rest /= 10) digits[i] = rest % 10;
    auto [first, second] = cuda::std::make_tuple(digits[INDEX % 4], digits.back());
    x[INDEX] = 10 * first + second;
}

KERNEL cub_scan(int* x) {
    __shared__ cub::BlockScan<int, 64>::TempStorage storage;
    cub::BlockScan<int, 64>(storage).InclusiveSum(x[INDEX], x[INDEX]);
}

KERNEL cub_sort(int* x) {
    __shared__ cub::BlockRadixSort<int, 64, 1>::TempStorage storage;
    int keys[1] = {x[INDEX]};
    cub::BlockRadixSort<int, 64, 1>(storage).Sort(keys);
    x[INDEX] = keys[0];
}

KERNEL complex_exponential(cuda::std::complex<double>* z) { z[INDEX] = exp(z[INDEX]) / (z[INDEX] + 3.0); }

KERNEL half_arithmetic(const __half2* a, const __half2* b, __half2* c) {
    c[INDEX] = __hmax2(__hadd2_rn(__hmul2_rn(a[INDEX], b[INDEX]), __habs2(a[INDEX])), __lowhigh2highlow(b[INDEX]));
}

KERNEL bfloat_round_trip(float* x) {
    __nv_bfloat16 value = __float2bfloat16(x[INDEX]);
    x[INDEX] = __bfloat162float(__hmul(value, value));
}

KERNEL half_atomics(__half* total) { atomicAdd(total + threadIdx.x % 3, __float2half(0.5f)); }
