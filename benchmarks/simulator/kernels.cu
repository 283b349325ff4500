// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

extern "C" __global__ void saxpy(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += 2 * x[i];
}

extern "C" __global__ void block_sum(const float* x, float* sums, int n) {
    __shared__ float terms[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    terms[t] = i < n ? x[i] : 0;
    for (int stride = 128; stride; stride /= 2) {
        __syncthreads();
        if (t < stride) terms[t] += terms[t + stride];
    }
    if (t == 0) sums[blockIdx.x] = terms[0];
}

extern "C" __global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float result = 0;
    for (int offset = 0; offset < n; offset += 16) {
        left[y][x] = a[row * n + offset + x];
        right[y][x] = b[(offset + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) result += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = result;
}
