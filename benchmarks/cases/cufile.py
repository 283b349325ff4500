# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.cufile. I/O calls take microseconds in C, so these cases time only the batch parameter structs."""

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import cufile

    return {"cufile": cufile, "batch": cufile.IOParams(16)}


CASES = [
    BenchmarkCase("cufile: make a batch of 16", "cufile.IOParams(16)"),
    BenchmarkCase("cufile: set a member of a batch entry", "batch[3].opcode = 1"),
    BenchmarkCase("cufile: set a nested member of a batch entry", "batch[3].u.batch.size_ = 4096"),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, needs_gpu=False)
