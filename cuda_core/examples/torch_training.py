# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0
# Needs a real GPU: torch cannot use the simulated device

"""Train a model whose normalization and activation are CUDA C++ kernels: eagerly, in a CUDA graph and compiled.

Each run is compared with the same model on torch's built-in operators.
"""

import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from cuda.core import Module

SOURCE = """
// Each row has one block of 256 threads.
__device__ float average_row(float value, int width) {
    __shared__ float sums[8];
    for (int offset = 16; offset; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
    __syncthreads();
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    float total = 0;
    for (float sum : sums) total += sum;
    return total / width;
}

#define FOR_EACH_IN_ROW(i) for (int i = blockIdx.x * width + threadIdx.x; i < (blockIdx.x + 1) * width; i += 256)

__device__ float get_inverse_rms(const float* x, int width) {
    float squares = 0;
    FOR_EACH_IN_ROW(i) squares += x[i] * x[i];
    return rsqrtf(average_row(squares, width) + 1e-6f);
}

__global__ void rms_norm_forward(float* y, const float* x, int width) {
    float scale = get_inverse_rms(x, width);
    FOR_EACH_IN_ROW(i) y[i] = x[i] * scale;
}

__global__ void rms_norm_backward(float* dx, const float* x, const float* dy, int width) {
    float scale = get_inverse_rms(x, width), product = 0;
    FOR_EACH_IN_ROW(i) product += x[i] * dy[i];
    product = average_row(product, width);
    FOR_EACH_IN_ROW(i) dx[i] = scale * (dy[i] - x[i] * scale * scale * product);
}

__global__ void silu_forward(float* y, const float* x, int width) {
    FOR_EACH_IN_ROW(i) y[i] = x[i] / (1 + expf(-x[i]));
}

__global__ void silu_backward(float* dx, const float* x, const float* dy, int width) {
    FOR_EACH_IN_ROW(i) {
        float sigmoid = 1 / (1 + expf(-x[i]));
        dx[i] = dy[i] * sigmoid * (1 + x[i] * (1 - sigmoid));
    }
}
"""
ROW_COUNT, WIDTH, LAYER_COUNT, STEP_COUNT, WARMUP_STEP_COUNT = 2048, 512, 8, 12, 3
MODES = ("eager", "torch.cuda.graph", "reduce-overhead")
Operator = Callable[[torch.Tensor], torch.Tensor]


def define_operator(module: Module, name: str) -> Operator:
    """Return a differentiable custom operator. Its kernels run in torch's current stream."""
    forward_kernel, backward_kernel = module[f"{name}_forward"], module[f"{name}_backward"]

    @torch.library.custom_op(f"example::{name}", mutates_args=())
    def forward(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        forward_kernel(y, x, x.shape[1], grid=len(x), block=256)
        return y

    @torch.library.custom_op(f"example::{name}_backward", mutates_args=())
    def backward(x: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
        dx = torch.empty_like(x)
        backward_kernel(dx, x, dy.contiguous(), x.shape[1], grid=len(x), block=256)
        return dx

    def save_input(ctx: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs)

    forward.register_fake(lambda x: torch.empty_like(x))
    backward.register_fake(lambda x, dy: torch.empty_like(x))
    forward.register_autograd(lambda ctx, dy: backward(*ctx.saved_tensors, dy), setup_context=save_input)
    return forward


def train_model(mode: str, uses_kernels: bool) -> tuple[list[float], int]:
    """Return the loss of each step, and the peak of allocated bytes."""
    torch.manual_seed(0)
    if uses_kernels:
        module = Module(SOURCE)
        normalize, activate = define_operator(module, "rms_norm"), define_operator(module, "silu")
    else:
        normalize = functools.partial(torch.nn.functional.rms_norm, normalized_shape=(WIDTH,), eps=1e-6)
        activate = torch.nn.functional.silu
    layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2 * LAYER_COUNT)).cuda()
    optimizer = torch.optim.SGD(layers.parameters(), lr=0.5, momentum=0.9)
    inputs = torch.randn(ROW_COUNT, WIDTH, device="cuda")
    targets = inputs.roll(1, dims=1)

    def compute_loss(x: torch.Tensor) -> torch.Tensor:
        for index in range(LAYER_COUNT):
            x = x + layers[2 * index + 1](activate(layers[2 * index](normalize(x))))
        return torch.nn.functional.mse_loss(x, targets)

    model = torch.compile(compute_loss, mode=mode, fullgraph=True) if mode == "reduce-overhead" else compute_loss

    def run_step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(inputs)
        loss.backward()
        optimizer.step()
        return loss.detach()

    if mode != "torch.cuda.graph":
        return [run_step().item() for _ in range(STEP_COUNT)], torch.cuda.max_memory_allocated()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        losses = [run_step().item() for _ in range(WARMUP_STEP_COUNT)]
    with torch.cuda.graph(graph, stream=stream):
        captured_loss = run_step()
    while len(losses) < STEP_COUNT:
        graph.replay()
        losses.append(captured_loss.item())
    return losses, torch.cuda.max_memory_allocated()


def main() -> None:
    # Each run uses a new process, so that its peak memory excludes the allocations of other runs.
    with ProcessPoolExecutor(2 * len(MODES), multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        runs = {
            mode: [executor.submit(train_model, mode, uses_kernels) for uses_kernels in (True, False)] for mode in MODES
        }
        results = {mode: (actual.result(), reference.result()) for mode, (actual, reference) in runs.items()}
    for mode, ((losses, peak_bytes), (expected_losses, expected_peak_bytes)) in results.items():
        print(
            f"{mode}: the loss goes from {losses[0]:.5f} to {losses[-1]:.5f} (torch: {expected_losses[-1]:.5f}), "
            f"with a peak of {peak_bytes / 2**20:.1f} MiB (torch: {expected_peak_bytes / 2**20:.1f})"
        )
    for (losses, peak_bytes), (expected_losses, expected_peak_bytes) in results.values():
        torch.testing.assert_close(losses, expected_losses, rtol=1e-4, atol=0)
        assert losses[-1] < losses[0]
        assert peak_bytes <= 1.05 * expected_peak_bytes


if __name__ == "__main__":
    main()
