# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Device-side printf.

As in the real driver, the host C library formats each conversion, and `*` is supported for the width but not for the
precision.
"""

import ctypes
import re
import struct
from collections.abc import Callable

from ..ptx.syntax import align_up

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d{0,5})(?:\.(\d{0,5}))?(hh|h|ll|l|z|j|t)?([%cdiouxXpeEfFgGaAs])")
_MAX_WIDTH = 99_999
_snprintf = ctypes.CDLL(None).snprintf


def format_printf(
    template: bytes, read_arguments: Callable[[int, int], bytes], read_string: Callable[[int, int], bytes]
) -> tuple[bytes, int]:
    """Return the formatted output and the argument count.

    `read_arguments(offset, size)` reads the argument buffer, and `read_string(address, limit)` reads a C string.
    """
    offset = argument_count = 0

    def read_next_argument(struct_code: str) -> int:
        nonlocal offset, argument_count
        size = struct.calcsize(struct_code)
        offset, argument_count = align_up(offset, size) + size, argument_count + 1
        value: int = struct.unpack(struct_code, read_arguments(offset - size, size).ljust(size, b"\0"))[0]
        return value

    def format_conversion(match: re.Match[bytes]) -> bytes:
        flags, width, precision, length_modifier, conversion = match.groups()
        if conversion == b"%":
            return b"%"
        width = read_next_argument("i") if width == b"*" else int(width or 0)
        precision = -1 if precision is None else int(precision or 0)
        value: object
        if conversion == b"s":
            address, length_modifier = read_next_argument("Q"), None
            value = read_string(address, precision if precision >= 0 else 1 << 20) if address else b"(null)"
        elif conversion in b"eEfFgGaA":
            value, length_modifier = ctypes.c_double(read_next_argument("d")), None
        elif conversion == b"p" or (conversion != b"c" and length_modifier and length_modifier[:1] != b"h"):
            value, length_modifier = ctypes.c_uint64(read_next_argument("Q")), b"ll" * (conversion != b"p")
        else:
            value, length_modifier = read_next_argument("i"), length_modifier if conversion != b"c" else None
        width_and_precision = max(min(width, _MAX_WIDTH), -_MAX_WIDTH), precision
        arguments = b"%" + flags + b"*.*" + (length_modifier or b"") + conversion, *width_and_precision, value
        output = ctypes.create_string_buffer(_snprintf(None, ctypes.c_size_t(0), *arguments) + 1)
        _snprintf(output, ctypes.c_size_t(len(output)), *arguments)
        return output.raw[:-1]

    return _CONVERSION.sub(format_conversion, template), argument_count
