// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// Reductions, scans, sorts, matrix products, stencils and histograms. Every size parameter is a long long.

typedef long long ll;
#define INDEX ((ll)blockIdx.x * blockDim.x + threadIdx.x)
#define GRID_STRIDE_LOOP(i, n) for (ll i = INDEX; i < (n); i += (ll)gridDim.x * blockDim.x)

KERNEL saxpy(float a, const float* x, float* y, ll n) { GRID_STRIDE_LOOP(i, n) y[i] = fmaf(a, x[i], y[i]); }

KERNEL sum_tree(const float* x, float* partial, ll n) {
    extern __shared__ float terms[];
    terms[threadIdx.x] = INDEX < n ? x[INDEX] : 0;
    for (int half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) terms[threadIdx.x] += terms[threadIdx.x + half];
    }
    if (!threadIdx.x) partial[blockIdx.x] = terms[0];
}

KERNEL sum_shuffle(const int* x, int* total, ll n) {
    int sum = 0;
    GRID_STRIDE_LOOP(i, n) sum += x[i];
    for (int delta = 16; delta; delta /= 2) sum += __shfl_down_sync(~0u, sum, delta);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// Warp-synchronous reduction: the last warp uses volatile shared memory instead of a barrier.
KERNEL sum_volatile(const int* x, int* total, ll n) {
    __shared__ volatile int terms[64];
    int sum = 0, t = threadIdx.x;
    GRID_STRIDE_LOOP(i, n) sum += x[i];
    terms[t] = sum;
    __syncthreads();
    if (t >= 32) return;
    for (int half = 32; half; half /= 2) terms[t] += terms[t + half];
    if (!t) atomicAdd(total, terms[0]);
}

__device__ unsigned finished;
KERNEL sum_last_block(const int* x, int* total, ll n) {
    __shared__ int sum;
    __shared__ bool last;
    if (!threadIdx.x) sum = 0;
    __syncthreads();
    GRID_STRIDE_LOOP(i, n) atomicAdd_block(&sum, x[i]);
    __syncthreads();
    if (!threadIdx.x) {
        total[1 + blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
        for (int b = 0; last && b < gridDim.x; b++) total[0] += ((volatile int*)total)[1 + b];
    }
}

KERNEL sum_redux(const int* x, int* total, ll n) {
    int sum = 0;
    GRID_STRIDE_LOOP(i, n) sum += x[i];
    sum = __reduce_add_sync(~0u, sum);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// Uses a spin lock instead of an atomic add, so the threads of a warp contend for the lock.
KERNEL sum_spin_lock(const int* x, int* total, ll n) {
    int sum = 0;
    GRID_STRIDE_LOOP(i, n) sum += x[i];
    while (atomicCAS(total + 1, 0, 1)) {}
    __threadfence();
    *(volatile int*)total += sum;
    __threadfence();
    atomicExch(total + 1, 0);
}

KERNEL sum_ticket_lock(const int* x, int* total, ll n) {
    int sum = 0;
    GRID_STRIDE_LOOP(i, n) sum += x[i];
    int ticket = atomicAdd(total + 1, 1);
    while (((volatile int*)total)[2] != ticket) __nanosleep(20);
    *(volatile int*)total += sum;
    __threadfence();
    atomicAdd(total + 2, 1);
}

KERNEL argmax(const float* x, unsigned long long* best, ll n) {
    GRID_STRIDE_LOOP(i, n) atomicMax(best, (unsigned long long)__float_as_uint(x[i]) << 32 | ~(unsigned)i);
}

KERNEL scan_hillis_steele(int* x) {
    __shared__ int rows[2][256];
    int t = threadIdx.x, buffer = 0;
    rows[0][t] = x[t];
    for (int step = 1; step < 256; step *= 2, buffer ^= 1) {
        __syncthreads();
        rows[buffer ^ 1][t] = rows[buffer][t] + (t >= step ? rows[buffer][t - step] : 0);
    }
    x[t] = rows[buffer][t];
}

KERNEL scan_blelloch(int* x) {
    __shared__ int tree[256];
    int t = threadIdx.x, input = tree[t] = x[t];
    for (int step = 1; step < 256; step *= 2) {
        __syncthreads();
        if ((t + 1) % (2 * step) == 0) tree[t] += tree[t - step];
    }
    if (t == 255) tree[t] = 0;
    for (int step = 128; step; step /= 2) {
        __syncthreads();
        if ((t + 1) % (2 * step) == 0) {
            int left = tree[t - step];
            tree[t - step] = tree[t];
            tree[t] += left;
        }
    }
    __syncthreads();
    x[t] = tree[t] + input;
}

__device__ int warp_scan(int value) {
    for (int step = 1; step < 32; step *= 2) {
        int below = __shfl_up_sync(~0u, value, step);
        if (threadIdx.x % 32 >= step) value += below;
    }
    return value;
}

__device__ __noinline__ int block_scan(int value) {
    __shared__ int totals[32];
    value = warp_scan(value);
    if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < 32) totals[threadIdx.x] = warp_scan(threadIdx.x < blockDim.x / 32 ? totals[threadIdx.x] : 0);
    __syncthreads();
    value += threadIdx.x >= 32 ? totals[threadIdx.x / 32 - 1] : 0;
    __syncthreads();
    return value;
}

KERNEL scan_shuffle(int* x) { x[threadIdx.x] = block_scan(x[threadIdx.x]); }

// Each block waits for the block with the next higher index, so all blocks must be resident.
KERNEL scan_chained(int* x, volatile ll* totals) {
    __shared__ int prefix;
    int tile = gridDim.x - 1 - blockIdx.x, *element = x + tile * blockDim.x + threadIdx.x, value = block_scan(*element);
    if (threadIdx.x == blockDim.x - 1) {
        ll observed = 0;
        while (tile && !(observed = totals[tile - 1])) {}
        prefix = (int)observed;
        totals[tile] = 1ll << 32 | (unsigned)(prefix + value);
    }
    __syncthreads();
    *element = value + prefix;
}

KERNEL sort_bitonic(int* x) {
    __shared__ int keys[256];
    int t = threadIdx.x;
    keys[t] = x[t];
    for (int size = 2; size <= 256; size *= 2)
        for (int step = size / 2; step; step /= 2) {
            __syncthreads();
            int other = t ^ step, a = keys[t], b = keys[other];
            __syncthreads();
            keys[t] = (t < other) == !(t & size) ? min(a, b) : max(a, b);
        }
    x[t] = keys[t];
}

KERNEL sort_odd_even(int* x) {
    int t = threadIdx.x, phases_without_swap = 0;
    for (int phase = 0; phases_without_swap < 2; phase ^= 1) {
        bool swap = t % 2 == phase && t < 255 && x[t] > x[t + 1];
        if (swap) {
            int first = x[t];
            x[t] = x[t + 1], x[t + 1] = first;
        }
        phases_without_swap = __syncthreads_or(swap) ? 0 : phases_without_swap + 1;
    }
}

KERNEL sort_radix(int* x) {
    __shared__ unsigned keys[256];
    int t = threadIdx.x;
    unsigned key = x[t] ^ 0x80000000u;
    for (int bit = 0; bit < 32; bit++) {
        int one = key >> bit & 1, ones = block_scan(one), zeros = __syncthreads_count(!one);
        keys[one ? zeros + ones - 1 : t - ones] = key;
        __syncthreads();
        key = keys[t];
    }
    x[t] = key ^ 0x80000000u;
}

KERNEL sort_merge(int* x) {
    __shared__ int runs[256];
    int t = threadIdx.x;
    runs[t] = x[t];
    for (int size = 1; size < 256; size *= 2) {
        __syncthreads();
        int key = runs[t], *other = runs + ((t / size) ^ 1) * size, low = 0, high = size;
        while (low < high) {
            int middle = (low + high) / 2;
            if (other[middle] < key || (t & size && other[middle] == key)) low = middle + 1;
            else high = middle;
        }
        __syncthreads();
        runs[t / (2 * size) * 2 * size + t % size + low] = key;
    }
    __syncthreads();
    x[t] = runs[t];
}

__device__ void quicksort(int* x, int n) {
    if (n < 2) return;
    int pivot = x[n / 2], i = 0, j = n - 1;
    for (; i <= j; i++, j--) {
        while (x[i] < pivot) i++;
        while (x[j] > pivot) j--;
        if (i > j) break;
        int first = x[i];
        x[i] = x[j], x[j] = first;
    }
    quicksort(x, j + 1);
    quicksort(x + i, n - i);
}

KERNEL sort_recursive(int* x) {
    if (!threadIdx.x) quicksort(x, 256);
}

KERNEL sort_in_local_memory(int* x) {
    int keys[256];
    for (int i = 0; i < 256; i++) {
        int key = x[i], j = i;
        for (; j && keys[j - 1] > key; j--) keys[j] = keys[j - 1];
        keys[j] = key;
    }
    __syncthreads();
    x[threadIdx.x] = keys[threadIdx.x];
}

KERNEL matmul_naive(const float* a, const float* b, float* c, ll n) {
    ll row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum = fmaf(a[row * n + k], b[k * n + column], sum);
    c[row * n + column] = sum;
}

template <class T> __device__ void tiled(const T* a, const T* b, T* c, int n) {
    __shared__ T left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    T sum = 0;
    for (int offset = 0; offset < n; offset += 16) {
        left[y][x] = row < n && offset + x < n ? a[row * n + offset + x] : 0;
        right[y][x] = column < n && offset + y < n ? b[(offset + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum = fma(left[y][k], right[k][x], sum);
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

KERNEL matmul_tiled(const float* a, const float* b, float* c, ll n) { tiled(a, b, c, n); }
KERNEL matmul_double(const double* a, const double* b, double* c, ll n) { tiled(a, b, c, n); }

KERNEL matmul_int8(const char4* a, const char4* b_transposed, int* c, ll n) {
    int sum = 0;
    for (int k = 0; k < n / 4; k++) sum = __dp4a(a[blockIdx.x * n / 4 + k], b_transposed[threadIdx.x * n / 4 + k], sum);
    c[blockIdx.x * n + threadIdx.x] = sum;
}

KERNEL transpose(const short* from, short* to, ll rows, ll columns) {
    __shared__ short tile[32][33];
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (blockIdx.y * 32 + y < rows && blockIdx.x * 32 + threadIdx.x < columns)
            tile[y][threadIdx.x] = from[(blockIdx.y * 32 + y) * columns + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (blockIdx.x * 32 + y < columns && blockIdx.y * 32 + threadIdx.x < rows)
            to[(blockIdx.x * 32 + y) * rows + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][y];
}

KERNEL sparse_rows(const int* starts, const int* columns, const double* values, const double* x, double* y) {
    double sum = 0;
    for (int k = starts[blockIdx.x] + threadIdx.x; k < starts[blockIdx.x + 1]; k += 32) sum = fma(values[k], x[columns[k]], sum);
    for (int bit = 16; bit; bit /= 2) sum += __shfl_xor_sync(~0u, sum, bit);
    y[blockIdx.x] = sum;
}

__constant__ float taps[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
KERNEL stencil_1d(const float* x, float* y, ll n) {
    __shared__ float tile[128 + 4];
    for (int k = threadIdx.x; k < 132; k += 128) {
        ll offset = blockIdx.x * 128ll + k - 2;
        tile[k] = offset >= 0 && offset < n ? x[offset] : 0;
    }
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 5; k++) sum = fmaf(taps[k], tile[threadIdx.x + k], sum);
    if (INDEX < n) y[INDEX] = sum;
}

KERNEL stencil_3d(const double* u, double* v, ll n) {
    ll x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    ll z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
    if (min(x, min(y, z)) > 0 && max(x, max(y, z)) < n - 1)
        v[i] = (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]) / 6;
}

KERNEL life(const unsigned char* old, unsigned char* next) {
    int n = blockDim.x, neighbours = 0, cell = blockIdx.x * n + threadIdx.x;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) neighbours += old[(blockIdx.x + dy + n) % n * n + (threadIdx.x + dx + n) % n];
    next[cell] = neighbours == 3 || (neighbours == 4 && old[cell]);
}

KERNEL histogram_global(const unsigned char* x, unsigned* bins, ll n) { GRID_STRIDE_LOOP(i, n) atomicAdd(bins + x[i], 1); }

KERNEL histogram_shared(const uchar4* x, unsigned* bins, ll n) {
    __shared__ unsigned block_bins[256];
    block_bins[threadIdx.x] = 0;
    __syncthreads();
    GRID_STRIDE_LOOP(i, n / 4) {
        uchar4 four = x[i];
        atomicAdd(block_bins + four.x, 1), atomicAdd(block_bins + four.y, 1);
        atomicAdd(block_bins + four.z, 1), atomicAdd(block_bins + four.w, 1);
    }
    __syncthreads();
    atomicAdd(bins + threadIdx.x, block_bins[threadIdx.x]);
}

KERNEL histogram_match(const unsigned char* x, unsigned* bins, ll n) {
    GRID_STRIDE_LOOP(i, n) {
        unsigned peers = __match_any_sync(__activemask(), x[i]);
        if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(bins + x[i], __popc(peers));
    }
}

KERNEL compact(const int* x, int* selected, int* count, ll n) {
    if (INDEX >= n || x[INDEX] % 3) return;
    unsigned active = __activemask(), lane = threadIdx.x % 32, leader = __ffs(active) - 1;
    int start = lane == leader ? atomicAdd(count, __popc(active)) : 0;
    selected[__shfl_sync(active, start, leader) + __popc(active & ((1u << lane) - 1))] = x[INDEX];
}

KERNEL hash_set(const int* x, int* table, ll n) {
    GRID_STRIDE_LOOP(i, n) {
        unsigned slot = x[i] * 2654435761u >> 20;
        for (int observed; (observed = atomicCAS(table + slot, -1, x[i])) != -1 && observed != x[i];) slot = (slot + 1) % 4096;
    }
}

KERNEL mandelbrot(int* steps) {
    double cx = threadIdx.x / 16.0 - 2.5, cy = blockIdx.x / 16.0 - 1, x = 0, y = 0;
    int step = 0;
    for (; step < 200 && __dadd_rn(__dmul_rn(x, x), __dmul_rn(y, y)) <= 4; step++) {
        double next = __dadd_rn(__dsub_rn(__dmul_rn(x, x), __dmul_rn(y, y)), cx);
        y = __dadd_rn(__dmul_rn(2 * x, y), cy), x = next;
    }
    steps[INDEX] = step;
}

KERNEL collatz(int* steps) {
    int count = 0;
    for (unsigned long long n = INDEX + 1; n != 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
    steps[INDEX] = count;
}

KERNEL crc32(const unsigned char* rows, unsigned* sums, ll length) {
    unsigned sum = ~0u;
    for (ll i = 0; i < length; i++) {
        sum ^= rows[INDEX * length + i];
        for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320 : 0);
    }
    sums[INDEX] = ~sum;
}

KERNEL power_modulo(unsigned long long* x, unsigned long long exponent, unsigned long long modulus) {
    unsigned __int128 result = 1, base = x[INDEX];
    for (; exponent; exponent /= 2, base = base * base % modulus)
        if (exponent & 1) result = result * base % modulus;
    x[INDEX] = result;
}

KERNEL softmax(float* rows) {
    float x = rows[INDEX], maximum = x;
    for (int bit = 16; bit; bit /= 2) maximum = fmaxf(maximum, __shfl_xor_sync(~0u, maximum, bit));
    float weight = expf(x - maximum), total = weight;
    for (int bit = 16; bit; bit /= 2) total += __shfl_xor_sync(~0u, total, bit);
    rows[INDEX] = weight / total;
}

KERNEL gravity(const float4* bodies, float4* accelerations, ll n) {
    float4 body = bodies[INDEX], force = {};
    for (ll j = 0; j < n; j++) {
        float4 other = __ldg(bodies + j);
        float dx = other.x - body.x, dy = other.y - body.y, dz = other.z - body.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), scale = other.w * inverse * inverse * inverse;
        force.x += dx * scale, force.y += dy * scale, force.z += dz * scale;
    }
    accelerations[INDEX] = force;
}
