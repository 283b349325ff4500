# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Explains link errors that the headers in include/ can cause."""

import re

from cuda.core._launch.signature import demangle_symbol

UNDEFINED_SYMBOL = re.compile(r"Undefined reference to '(_Z[\w$]+)'")


def add_link_hint(error: Exception) -> None:
    """Append a remedy to the message of `error` if a symbol may be undefined because of the type of int64_t."""
    declarations = map(demangle_symbol, UNDEFINED_SYMBOL.findall(str(error)))
    if declaration := next((text for text in declarations if re.search(r"\blong\b", text)), None):
        error.args = (
            f"{error}\n{declaration} is undefined. If it is declared with int64_t or uint64_t, the inputs disagree on "
            'its symbol: int64_t is long long in NVRTC, but long in nvcc. Declare it extern "C", or with long long.',
        )
