# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Accept a strided matrix from any array library: StridedMemoryView provides its pointer, shape and strides."""

import numpy as np
from cuda.core import Device, LegacyPinnedMemoryResource, Module, Stream
from cuda.core.utils import StridedMemoryView

SOURCE = """
__global__ void add_scalar(float* matrix, longlong2 strides, float value) {
    matrix[blockIdx.x * strides.x + threadIdx.x * strides.y] += value;
}
"""
kernel = Module(SOURCE)["add_scalar"]


def add_scalar(matrix: object, value: float, stream: Stream) -> None:
    view = StridedMemoryView.from_any_interface(matrix, stream)
    # A raw pointer argument is not type-checked, and does not keep its array alive.
    if view.dtype != np.float32:
        raise TypeError(f"matrix has dtype {view.dtype}, expected float32")
    row_count, column_count = view.shape
    kernel(view.ptr, view.strides or (column_count, 1), value, grid=row_count, block=column_count, stream=stream)
    stream.sync()


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    matrix = np.from_dlpack(LegacyPinnedMemoryResource().allocate(4 * 24)).view(np.float32).reshape(4, 6)
    matrix[:] = expected = np.zeros((4, 6))

    for value, index in {1: np.s_[:], 10: np.s_[1:3, ::2], 100: np.s_[::-3, 4:]}.items():
        add_scalar(matrix[index], value, stream)
        expected[index] += value
    np.testing.assert_array_equal(matrix, expected)
    print(matrix)


if __name__ == "__main__":
    main()
