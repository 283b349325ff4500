# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The state of the driver's linker. Its output is a cubin that contains the PTX of its inputs and no machine code."""

from __future__ import annotations

import ctypes

from .errors import raise_not_supported
from .handle import Handle
from .program import extract_ptx_units, get_program


class LinkState(Handle):
    def __init__(self) -> None:
        super().__init__()
        self.units: list[bytes] = []
        self.output = ctypes.create_string_buffer(0)

    def add_input(self, input_type: str, image: bytes) -> None:
        if input_type not in ("PTX", "CUBIN"):
            raise_not_supported(f"linking an input of type {input_type}")
        units = extract_ptx_units(image)[0]
        get_program(units)
        self.units += units
