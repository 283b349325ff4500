# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Driver Entry Point Access section of cuda.h."""

import re

from cuda.bindings import driver

from ..model.errors import raise_unless
from ..prototypes import PROTOTYPES
from .arguments import Pointer
from .dispatch import export_function, get_entry_point


@export_function
def cuGetProcAddress_v2(name: bytes, result: Pointer, version: int, flags: int, symbol_status: Pointer | None) -> None:
    raise_unless(flags <= 2 and version <= driver.CUDA_VERSION)
    pattern = re.compile(re.escape(name.decode("latin-1")) + r"(_v\d+)?")
    candidates = [
        (first_version, symbol) for symbol, (first_version, _) in PROTOTYPES.items() if pattern.fullmatch(symbol)
    ]
    compatible_versions = [candidate for candidate in candidates if candidate[0] <= version]
    result[0] = get_entry_point(max(compatible_versions)[1], flags == 2) if compatible_versions else 0
    if symbol_status:
        symbol_status[0] = 0 if compatible_versions else 2 if candidates else 1
