# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The memset task."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from .allocation import READ_WRITE
from .commands import CommandSteps
from .errors import raise_unless
from .graph import Task
from .memcpy import MemcpyOperand, resolve_host_spans, validate_operand


@dataclass(frozen=True)
class MemsetTask(Task):
    address: int
    pitch: int
    value: int
    element_size: int
    width: int
    height: int

    node_type = "MEMSET"

    @property
    def _region(self) -> tuple[MemcpyOperand, tuple[int, int, int]]:
        return MemcpyOperand("DEVICE", self.address, self.pitch), (self.width * self.element_size, self.height, 1)

    def validate(self) -> MemsetTask:
        operand, shape = self._region
        raise_unless(
            self.element_size in (1, 2, 4) and not self.address % self.element_size,
            detail="the element size must be 1, 2 or 4, and the address must be aligned to it",
        )
        raise_unless(self.height <= 1 or (self.pitch >= shape[0] and not self.pitch % self.element_size))
        if all(shape):
            validate_operand(operand, shape, READ_WRITE)
        return self

    def run(self) -> CommandSteps:
        operand, shape = self._region
        element = (self.value % (1 << 8 * self.element_size)).to_bytes(self.element_size, "little")
        pattern = element * min(self.width, 1 << 16)
        for row in operand.iterate_row_addresses(shape):
            for start, size in resolve_host_spans(row, shape[0], READ_WRITE):
                for offset in range(0, size, len(pattern)):
                    ctypes.memmove(start + offset, pattern, min(len(pattern), size - offset))
        yield from ()

    @classmethod
    def from_params(cls, parameters: Any) -> MemsetTask:
        raise_unless(parameters.width and parameters.height)
        return cls(
            int(parameters.dst),
            parameters.pitch,
            parameters.value,
            parameters.elementSize,
            parameters.width,
            parameters.height,
        ).validate()

    def write_params(self, parameters: Any) -> None:
        parameters.dst, parameters.pitch, parameters.value = self.address, self.pitch, self.value
        parameters.elementSize, parameters.width, parameters.height = self.element_size, self.width, self.height
