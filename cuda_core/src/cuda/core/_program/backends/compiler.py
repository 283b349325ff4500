# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The interface between Program and its compiler backends."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from cuda.core._launch.type_info import ParameterTypeInfo
from cuda.core._program.options import ProgramOptions
from cuda.core.typing import CompilerBackendType, PCHStatusType

if TYPE_CHECKING:
    from cuda.core._program.cache.dependencies import Dependencies


class CompileResult(NamedTuple):
    code: bytes
    symbols: dict[str, bytes]
    type_infos: dict[str, ParameterTypeInfo]
    log: str


class Compiler(ABC):
    """A source and a snapshot of its options, bound to one backend."""

    backend: CompilerBackendType
    targets: ClassVar[tuple[str, ...]]
    flags: list[bytes]
    name: str
    source: bytes
    # False if compiling has side effects or reads inputs that cannot be tracked.
    is_cacheable = True
    pch_status: PCHStatusType | None = None

    @property
    @abstractmethod
    def handle(self) -> Any: ...

    @abstractmethod
    def get_identity(self) -> tuple[str, Hashable]:
        """Return the compiler library's name, and the inputs other than source, name, flags and files."""

    @abstractmethod
    def run(
        self, target: str, expressions: Sequence[str], tracks_dependencies: bool
    ) -> "tuple[CompileResult, Dependencies | None]":
        """Compile to `target`. Return the result and its file dependencies.

        The dependencies may be None if `tracks_dependencies` is False, and are None if they cannot be determined.
        """

    def close(self) -> None:  # noqa: B027
        """Release resources without waiting for garbage collection."""

    def check_target(self, target: str) -> None:
        if target not in self.targets:
            raise ValueError(
                f'Unsupported target_type="{target}" for {self.backend}, which compiles to {", ".join(self.targets)}.'
            )


def get_program_name(options: ProgramOptions) -> str:
    name = options.name or "default_program"
    return name if type(name) is str else os.fsdecode(name)


def encode_source(code: object, language: str) -> bytes:
    if not isinstance(code, str):
        raise TypeError(f"{language} code must be a str, not {type(code).__name__}. Decode it first.")
    if "\0" in code and "\0" in (code := code.rstrip("\0")):
        raise ValueError("code contains a NUL character, which would truncate it. Check whether it is UTF-16.")
    return code.removeprefix("\ufeff").encode("utf-8", "surrogateescape")


def append_log(error: Exception, title: str, log: str) -> Exception:
    if log:
        error.args = (f"{error}\n{title}: {log}",)
    return error
