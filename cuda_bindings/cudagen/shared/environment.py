# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Parsing of environment variables."""

import os


def envvar_bool(name: str, default: bool = False) -> bool:
    """Return the environment variable `name` as a bool, or `default` if it is unset or blank.

    `true`, `yes`, `on` and nonzero integers are true; `false`, `no`, `off` and zero are false. Case and surrounding
    whitespace are ignored. Any other value raises ValueError.
    """
    text = os.environ.get(name, "").strip().lower()
    if not text:
        return default
    if text in ("true", "yes", "on", "false", "no", "off"):
        return text in ("true", "yes", "on")
    try:
        return int(text, 10 if text.isdigit() else 0) != 0
    except ValueError:
        raise ValueError(f"{name}={text!r} is neither true nor false. Set it to 1 or 0.") from None
