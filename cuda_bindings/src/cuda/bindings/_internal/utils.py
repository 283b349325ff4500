# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exception classes that all modules share."""


class FunctionNotFoundError(RuntimeError):
    """The installed library does not export the function."""


class NotSupportedError(RuntimeError):
    """The installed library or the platform does not support the operation."""


class ArgumentError(TypeError, ValueError):
    """An invalid argument for which some of NVIDIA's modules raise TypeError, and others ValueError."""


class MissingArrayError(TypeError, RuntimeError):
    """None for a nonempty array, for which some of NVIDIA's modules raise TypeError, and others RuntimeError."""
