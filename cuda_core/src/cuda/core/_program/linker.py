# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Linker, which uses nvJitLink if it is installed and the driver's linker otherwise."""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda.bindings import driver
from cuda.core._base.errors import convert_options
from cuda.core._launch.type_info import ParameterTypeInfo
from cuda.core._program.backends.driver_link import DriverLinkSession
from cuda.core._program.backends.nvjitlink import NvJitLinkSession, get_nvjitlink_version
from cuda.core._program.link_hints import add_link_hint
from cuda.core._program.object_code import ObjectCode, create_object_code
from cuda.core._program.options import LinkerOptions
from cuda.core._program.signatures import cubin_trailer
from cuda.core.typing import CompilerBackendType


class LinkInput(NamedTuple):
    code: bytes
    code_type: str
    name: str


class Linker:
    """Links ObjectCodes into one, preserving the name expressions and signatures of their kernels."""

    def __init__(self, *object_codes: ObjectCode, options: LinkerOptions | dict[str, Any] | None = None) -> None:
        if not object_codes:
            raise ValueError("At least one ObjectCode must be passed to Linker.")
        for object_code in object_codes:
            if not isinstance(object_code, ObjectCode):
                raise TypeError(
                    f"object_codes must be ObjectCodes, not {type(object_code).__name__}. Use ObjectCode.from_*()."
                )
        self._options = convert_options(LinkerOptions, options)._resolve_defaults()
        self._inputs = [
            LinkInput(object_code._read_image(), object_code._code_type, object_code._name or "unnamed")
            for object_code in object_codes
        ]
        self._symbols = _merge_consistent([object_code._symbols for object_code in object_codes])
        self._type_infos: dict[str, ParameterTypeInfo] = _merge_consistent(
            [
                object_code._get_type_infos(link_input.code)
                for object_code, link_input in zip(object_codes, self._inputs, strict=True)
            ]
        )
        self._lock, self._logs = threading.RLock(), {"info": "", "error": ""}
        self._session: NvJitLinkSession | DriverLinkSession | None = None
        self._create_session(self._options)

    @staticmethod
    def which_backend() -> CompilerBackendType:
        """Return the backend that links: nvJitLink if it is installed, otherwise the driver."""
        return CompilerBackendType.NVJITLINK if get_nvjitlink_version() else CompilerBackendType.DRIVER

    def _create_session(self, options: LinkerOptions) -> NvJitLinkSession | DriverLinkSession:
        session = self._session = NvJitLinkSession(options) if get_nvjitlink_version() else DriverLinkSession(options)
        self._is_used = True
        for link_input in self._inputs:
            session.add_input(*link_input)
        self._is_used = False
        return session

    def link(self, target_type: str) -> ObjectCode:
        """Link to "cubin" or, with link_time_optimization, to "ptx" or "ltoir"."""
        options, target = self._options, str(target_type)
        with self._lock:
            session = self._session
            if session is None:
                raise RuntimeError("This Linker has been closed.")
            if target not in ("cubin", "ptx", "ltoir"):
                raise ValueError(f"Unsupported target type: {target}. It must be cubin, ptx or ltoir.")
            if target != "cubin" and not options.link_time_optimization:
                raise ValueError(f"{target.upper()} output requires link_time_optimization=True, and inputs in LTO IR.")
            if target == "ptx" and options.incremental:
                raise ValueError("PTX output is not supported for incremental linking. Link to cubin or ltoir.")
            # A session can be completed only once, and its output type (PTX or cubin) is fixed at creation.
            if self._is_used or bool(options.ptx) != (target == "ptx"):
                session = self._create_session(dataclasses.replace(options, ptx=target == "ptx"))
            self._is_used = True
            try:
                code = session.complete(target)
            except Exception as error:
                add_link_hint(error)
                raise
            if target == "cubin":
                code = cubin_trailer.append_trailer(code, self._type_infos)
            return create_object_code(code, target, options.name or "", self._symbols, self._type_infos)

    def get_error_log(self) -> str:
        """Return the error log of the last link."""
        return self._get_log("error")

    def get_info_log(self) -> str:
        """Return the info log of the last link: warnings, and the output of the `verbose` and `time` options."""
        return self._get_log("info")

    def _get_log(self, log_type: str) -> str:
        with self._lock:
            return self._logs[log_type] if self._session is None else self._session.get_log(log_type)

    def close(self) -> None:
        """Destroy the linker handle. The logs remain readable."""
        with self._lock:
            self._logs = {log_type: self._get_log(log_type) for log_type in self._logs}
            self._session, self._inputs = None, []

    @property
    def is_closed(self) -> bool:
        """Whether close() has been called."""
        return self._session is None

    @property
    def handle(self) -> int | driver.CUlinkState:
        """The nvJitLinkHandle or CUlinkState, or 0 after close()."""
        return 0 if self._session is None else self._session.handle

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A Linker cannot be pickled. Pickle the ObjectCode that link() returns.")

    def __repr__(self) -> str:
        state = "closed" if self.is_closed else f"of {', '.join(link_input.name for link_input in self._inputs)}"
        return f"<Linker for {self._options.arch} {state}>"


def _merge_consistent(mappings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Merge `mappings`, omitting every key that has conflicting values."""
    if len(mappings) == 1:
        return mappings[0]
    merged = {name: value for mapping in mappings for name, value in mapping.items()}
    conflicting_names = {name for mapping in mappings for name, value in mapping.items() if merged[name] != value}
    return {name: value for name, value in merged.items() if name not in conflicting_names}
