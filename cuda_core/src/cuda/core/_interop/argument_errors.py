# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Errors whose message continues the phrase "argument N", such as "is not C-contiguous".

The argument packer prepends the kernel's signature and the argument's position, and raises `builtin_type` instead.
"""


class ArgumentError(Exception):
    builtin_type: type[Exception]


class ArgumentTypeError(ArgumentError, TypeError):
    builtin_type = TypeError


class ArgumentValueError(ArgumentError, ValueError):
    builtin_type = ValueError


class ArgumentOverflowError(ArgumentError, OverflowError):
    builtin_type = OverflowError


class ArgumentBufferError(ArgumentError, BufferError):
    builtin_type = BufferError
