# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Formatters that convert option values to compiler and linker flags."""

import os
from collections.abc import Callable

cdef extern from "Python.h":
    bytes PyUnicode_EncodeFSDefault(object text)

cdef object PathLike = os.PathLike


def format_flags(
    options: dict[str, object],
    arch: str | None,
    flag_specs: dict[str, tuple[int, Callable[[str, object], list[str]], str]],
) -> list[bytes]:
    """Return the flags for `options`. `flag_specs` maps each option name to its sort index, formatter and flag."""
    cdef list flags = [PyUnicode_EncodeFSDefault(f"-arch={arch}")], selected = []
    for name, value in (<dict?>options).items():
        if value is not None and (spec := (<dict?>flag_specs).get(name)) is not None:
            selected.append(<tuple?>spec + (value,))
    selected.sort()
    for _, formatter, flag, value in selected:
        for text in <list?>formatter(flag, value):
            flags.append(PyUnicode_EncodeFSDefault(text))
    return flags


def format_switch(flag: str, value: object) -> list[str]:
    return [flag] if value else []


def format_boolean(flag: str, value: object) -> list[str]:
    return [f"{flag}=true" if value else f"{flag}=false"]


def format_bit(flag: str, value: object) -> list[str]:
    return [f"{flag}=1" if value else f"{flag}=0"]


def format_level(flag: str, value: object) -> list[str]:
    return [f"{flag}{value}"]


def format_opt_level(flag: str, value: object) -> list[str]:
    return [f"{flag}=3" if value else f"{flag}=0"]


def format_values(flag: str, value: object) -> list[str]:
    flags = []
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(item, bool) or not (isinstance(item, (str, bytes, int)) or isinstance(item, PathLike)):
            raise TypeError(f"{flag} must be a string, a number or a path, or a list of them, not {item!r}")
        flags.append(f"{flag}={to_string(item)}")
    return flags


def format_thread_count(flag: str, value: object) -> list[str]:
    return format_values(flag, int(value) if isinstance(value, bool) else value)


def format_paths(flag: str, value: object) -> list[str]:
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if not (isinstance(item, (str, bytes)) or isinstance(item, PathLike)):
            raise TypeError(f"{flag} must be a path or a list of them, not {item!r}")
    return format_values(flag, value)


def format_macros(flag: str, value: object) -> list[str]:
    flags = []
    is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    for item in value if isinstance(value, (list, tuple)) and not is_pair else [value]:
        if isinstance(item, tuple) and len(item) == 2:
            definition = str(item[1]).lower() if isinstance(item[1], bool) else to_string(item[1])
            flags.append(f"{flag}={item[0]}={definition}")
        elif isinstance(item, str):
            flags.append(f"{flag}={item}")
        else:
            raise TypeError(f"define_macro must be a name, a (name, value) pair, or a list of them, not {item!r}")
    return flags


cdef object to_string(value):
    if isinstance(value, (str, int)) or not (isinstance(value, bytes) or isinstance(value, PathLike)):
        return str(value)
    return os.fsdecode(value)
