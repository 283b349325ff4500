# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The registry of marshallers, keyed by the `kind` of a spec rule."""

from collections.abc import Callable

MARSHALLERS: dict[str, Callable[..., None]] = {}


def register_marshaller(function: Callable[..., None]) -> Callable[..., None]:
    """Register the function `marshal_NAME` for rules with `kind = "NAME"`."""
    MARSHALLERS[function.__name__.removeprefix("marshal_")] = function
    return function
