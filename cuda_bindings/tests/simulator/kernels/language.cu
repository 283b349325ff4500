// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// Each kernel tests one feature of C++ or CUDA C++.

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
struct Triangle : Shape {
    int side;
    __device__ Triangle(int side) : side(side) {}
    __device__ int area() const override { return side * (side + 1) / 2; }
};

KERNEL virtual_calls(int* x) {
    int t = threadIdx.x;
    Shape* volatile shape = t % 2 ? (Shape*)new Square(x[t]) : new Triangle(x[t]);
    x[t] = shape->area();
    delete shape;
}

__device__ __noinline__ int double_value(int x) { return 2 * x; }
__device__ __noinline__ int negate_value(int x) { return -x; }
__device__ int (*table[2])(int) = {double_value, negate_value};
KERNEL function_pointers(int* x) { x[threadIdx.x] = table[threadIdx.x % 2](x[threadIdx.x]); }

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL recursion(int* x) { x[threadIdx.x] = fibonacci(x[threadIdx.x] % 12); }

KERNEL jump_table(int* x) {
    int value = x[threadIdx.x];
    switch (value % 9) {
        case 0: value += 7;
        case 1: value *= 3; break;
        case 2: value = double_value(value); break;
        case 3: value ^= 0x55; break;
        case 4: return;
        case 5: value /= 5; break;
        case 6: value = negate_value(value); break;
        default: value = 0;
    }
    x[threadIdx.x] = value;
}

struct Record {
    char tag;
    double weight;
    short parts[5];
};
__device__ __noinline__ Record update_record(Record record, int part) {
    record.parts[part] += record.tag;
    record.weight *= 2;
    return record;
}
KERNEL structs_by_value(int* x) {
    int t = threadIdx.x;
    Record record = update_record({(char)t, x[t] + 0.5, {1, 2, 3, 4, 5}}, t % 5);
    x[t] = (int)record.weight + record.parts[x[t] % 5];
}

__device__ __noinline__ void add_space_id(int* generic) { *generic += __isShared(generic) + 2 * __isLocal(generic) + 4 * __isGlobal(generic); }
KERNEL generic_pointers(int* x) {
    __shared__ int shared[64];
    int t = threadIdx.x, local = 100;
    shared[t] = 10;
    add_space_id(t % 3 == 0 ? shared + t : t % 3 == 1 ? &local : x + t);
    x[t] += shared[t] + local;
}

__device__ int primes[] = {2, 3, 5, 7};
__device__ int* second_prime = primes + 1;
__device__ const char* words[] = {"zero", "one"};
struct __attribute__((packed)) Packed {
    char tag;
    int* target;
};
__device__ Packed packed = {9, primes + 2};
KERNEL initializers(int* x) { x[threadIdx.x] += second_prime[threadIdx.x % 3] + words[threadIdx.x % 2][1] + *packed.target; }

KERNEL heap(int* x) {
    int n = x[threadIdx.x] % 20 + 1, *squares = (int*)malloc(n * sizeof(int)), sum = 0;
    for (int i = 0; i < n; i++) squares[i] = i * i;
    __syncthreads();
    for (int i = 0; i < n; i++) sum += squares[i];
    free(squares);
    x[threadIdx.x] = sum;
}

// The first warp produces and the second consumes, through named barriers.
KERNEL named_barriers(int* x) {
    __shared__ int slot[32];
    int t = threadIdx.x, sum = 0;
    for (int round = 1; round <= 3; round++)
        if (t < 32) {
            slot[t] = x[t] * round;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            sum += slot[t - 32];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    if (t >= 32) x[t] = sum;
}

KERNEL early_exit(int* x) {
    __shared__ int values[64];
    int t = threadIdx.x;
    if (t >= 40) return;
    values[t] = x[t];
    __syncthreads();
    x[t] = values[39 - t];
}

KERNEL votes(int* x) {
    int t = threadIdx.x, odd = x[t] % 2, same;
    unsigned half = t % 32 < 16 ? 0xFFFF : 0xFFFF0000;
    __match_all_sync(half, t / 16, &same);
    x[t] = __popc(__ballot_sync(half, odd)) + 100 * __any_sync(half, t == 5) + 1000 * __all_sync(half, t != 20) + 10000 * same;
}

struct Weights {
    int values[16];
};
KERNEL grid_constant(int* x, const __grid_constant__ Weights weights) { x[threadIdx.x] = weights.values[x[threadIdx.x] % 16]; }

KERNEL print_formats(const char* text, const double* numbers) {
    char local[] = {'h', 'i', 0};
    printf("%d %5.2f|%-6s|%c %#llx %e %% %s %u %hd %*.2s\n", -3, numbers[0], text, 'x', 1ull << 40, numbers[1], local, ~0u, 70000, 5, text);
}
