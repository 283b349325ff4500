# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Needs a real GPU: torch cannot use the simulated device

"""Define a torch.autograd.Function with two kernels. They run in torch's current stream, without synchronization."""

from typing import Any

import torch
from cuda.core import Module

SOURCE = """
__global__ void forward(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / (1 + fabsf(x[i]));
}
__global__ void backward(const float* x, const float* dy, float* dx, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) dx[i] = dy[i] / ((1 + fabsf(x[i])) * (1 + fabsf(x[i])));
}
"""
module = Module(SOURCE)
forward, backward = module["forward"], module["backward"]


class Softsign(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(x)
        y = torch.empty_like(x)
        forward(x, y, x.numel(), grid=(x.numel() + 255) // 256, block=256)
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> torch.Tensor:
        (x,) = context.saved_tensors
        dx = torch.empty_like(x)
        backward(x, dy.contiguous(), dx, x.numel(), grid=(x.numel() + 255) // 256, block=256)
        return dx


def main() -> None:
    x = torch.linspace(-4, 4, 10_000, device="cuda", requires_grad=True)
    actual, expected = Softsign.apply(x), torch.nn.functional.softsign(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))
    print(f"All {len(x)} values and gradients match torch's softsign.")


if __name__ == "__main__":
    main()
