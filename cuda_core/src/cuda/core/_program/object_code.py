# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""ObjectCode: compiled code that is loaded into the driver on first use."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cuda.bindings import driver
from cuda.core._base.errors import UnloadableCodeError, convert_file_error, create_driver_error, handle_return
from cuda.core._launch.kernel import Kernel, Library
from cuda.core._launch.type_info import (
    ParameterTypeInfo,
    deserialize_type_infos,
    parse_ptx_type_infos,
    serialize_type_infos,
)
from cuda.core._program import images
from cuda.core._program.signatures import cubin_trailer
from cuda.core.typing import ObjectCodeFormatType

PICKLE_FORMAT = 4
MIN_PICKLE_FORMAT = 2
FORMATS = {str(code_type): code_type for code_type in ObjectCodeFormatType}
Code = bytes | str | os.PathLike[str]


def _create_constructor(code_type: ObjectCodeFormatType) -> Callable[..., "ObjectCode"]:
    def construct(module: Code, *, name: str = "", symbol_mapping: Mapping[str, bytes] | None = None) -> "ObjectCode":
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        code = module
        if type(code) is not bytes:
            code = os.fspath(code) if isinstance(code, str | os.PathLike) else bytes(memoryview(code))
        return create_object_code(code, code_type.value, name, dict(symbol_mapping or {}), None)

    construct.__name__ = f"from_{code_type}"
    construct.__doc__ = (
        f"Create an ObjectCode from {code_type} bytes or a file path. `symbol_mapping` maps names to mangled symbols."
    )
    return staticmethod(construct)


class ObjectCode:
    """Compiled code. Create one with Program.compile(), Linker.link() or a from_* method.

    Pickling preserves the kernel signatures and does not require a driver.
    """

    __slots__ = (
        *("_code", "_code_type", "_name", "_symbols", "_type_infos", "_type_info_json"),
        *("_library", "_kernels", "_lock", "__weakref__"),
    )

    _code: bytes | str
    _code_type: str
    _name: str
    _symbols: dict[str, bytes]
    # Two representations of the same data. Each is derived from the other on first use.
    _type_infos: dict[str, ParameterTypeInfo] | None
    _type_info_json: str | None
    _library: Library | None
    _kernels: dict[str | bytes, Kernel]
    _lock: threading.Lock

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("An ObjectCode cannot be created directly. Use Program.compile() or a from_* method.")

    from_cubin = _create_constructor(ObjectCodeFormatType.CUBIN)
    from_ptx = _create_constructor(ObjectCodeFormatType.PTX)
    from_ltoir = _create_constructor(ObjectCodeFormatType.LTOIR)
    from_fatbin = _create_constructor(ObjectCodeFormatType.FATBIN)
    from_object = _create_constructor(ObjectCodeFormatType.OBJECT)
    from_library = _create_constructor(ObjectCodeFormatType.LIBRARY)

    @property
    def code(self) -> bytes | str:
        """The code as bytes, or the path of the file that contains it."""
        return self._code

    @property
    def code_type(self) -> ObjectCodeFormatType:
        """The format of the code, such as "cubin" or "ptx"."""
        return FORMATS[self._code_type]

    @property
    def name(self) -> str:
        """The name from the compile options, the link options or the from_* call."""
        return self._name

    @property
    def symbol_mapping(self) -> dict[str, bytes]:
        """The mangled symbol of each name expression."""
        return dict(self._symbols)

    @property
    def handle(self) -> driver.CUlibrary:
        """The CUlibrary. Reading it loads the code and makes the caller responsible for unloading, as in numba-cuda."""
        library = self._load_library()
        library.is_handle_exported = True
        return library.handle

    def get_kernel(self, name: str | bytes) -> Kernel:
        """Return the kernel with this symbol or name expression."""
        try:
            return self._kernels[name]
        except (KeyError, TypeError):
            pass
        if not isinstance(name, str | bytes):
            raise TypeError(f"name must be str or bytes, not {type(name).__name__}")
        symbol = os.fsencode(self._symbols.get(os.fsdecode(name), name))
        symbol_name = os.fsdecode(symbol)
        if symbol_name not in self._kernels:
            self._kernels.setdefault(
                symbol_name,
                self._load_library().get_kernel(symbol, self._get_type_infos().get(symbol_name, ParameterTypeInfo())),
            )
        return self._kernels.setdefault(os.fsdecode(name), self._kernels[symbol_name])

    def get_module(self) -> driver.CUmodule:
        """Return the CUmodule of this code in the current context."""
        module: driver.CUmodule = handle_return(
            driver.cuLibraryGetModule(self.handle), f"getting the module of {self!r}"
        )
        return module

    def _load_library(self) -> Library:
        if self._code_type not in ("cubin", "ptx", "fatbin"):
            raise UnloadableCodeError(
                f'Unsupported code type "{self._code_type}": link it to a cubin before it is loaded.'
            )
        with self._lock:
            if self._library is None:
                code = self._read_image()
                self._type_infos = self._get_type_infos(code)
                if self._code_type == "ptx":
                    code = self._make_ptx_loadable(code)
                self._library = Library(code, repr(self))
            return self._library

    def _read_bytes(self) -> bytes:
        try:
            return Path(self._code).read_bytes() if isinstance(self._code, str) else self._code
        except OSError as error:
            raise convert_file_error(error) from None

    def _read_image(self) -> bytes:
        """Return the code, validated and normalized for the driver and the linkers."""
        code = self._read_bytes()
        if self._code_type == "ptx":
            # The driver and the linkers report a byte order mark as a syntax error.
            return code.removeprefix(images.BOM).rstrip(b"\0") + b"\0"
        images.check_not_truncated(code, repr(self))
        return code

    def _get_type_infos(self, image: bytes | None = None) -> dict[str, ParameterTypeInfo]:
        """Return the parameter types by kernel symbol. Pass `image` to avoid reading the file again."""
        if self._type_infos is not None:
            return self._type_infos
        if self._type_info_json is not None:
            self._type_infos = deserialize_type_infos(self._type_info_json)
        elif isinstance(self._code, str):
            # Do not cache the result: the file may change before it is loaded.
            return self._parse_type_infos(image or self._read_bytes())
        else:
            self._type_infos = self._parse_type_infos(self._code)
        return self._type_infos

    def _parse_type_infos(self, code: bytes) -> dict[str, ParameterTypeInfo]:
        if self._code_type == "ptx":
            return parse_ptx_type_infos(code)
        text = cubin_trailer.read_trailer(code, repr(self)) if self._code_type == "cubin" else None
        return deserialize_type_infos(text) if text else {}

    def _make_ptx_loadable(self, ptx: bytes) -> bytes:
        """Return `ptx`, or a cubin that nvJitLink builds from it if the PTX version is too new for the driver.

        A driver loads cubins from any toolkit of its major version, but not PTX that is newer than the driver.
        """
        from cuda.core._program import toolkit

        cuda_version, version = toolkit.get_driver_version(), images.parse_ptx_version(ptx)
        if version <= images.get_max_ptx_version(cuda_version):
            return ptx
        from cuda.bindings import nvjitlink
        from cuda.core._program.backends.nvjitlink import NvJitLinkSession, get_nvjitlink_version
        from cuda.core._program.options import LinkerOptions

        cause = None
        if (
            (linker_version := get_nvjitlink_version())
            and linker_version[0] == cuda_version[0]
            and version <= images.get_max_ptx_version(linker_version)
        ):
            try:
                session = NvJitLinkSession(LinkerOptions())
                session.add_input(ptx, "ptx", self._name or "unnamed")
                return session.complete("cubin")
            except nvjitlink.nvJitLinkError as error:
                cause = error
        raise create_driver_error(
            driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
            f"loading {self!r}",
            f"The code is PTX {toolkit.format_version(version)}, but the driver, "
            f"for CUDA {toolkit.format_version(cuda_version)}, supports up to "
            f"{toolkit.format_version(images.get_max_ptx_version(cuda_version))}. "
            'Compile to "cubin", upgrade the driver, or install an nvJitLink that supports it: '
            f'pip install --upgrade "cuda-toolkit[nvjitlink]=={cuda_version[0]}.*"',
        ) from cause

    def __reduce__(self) -> tuple[Any, ...]:
        # Type information from a file is not pickled, because the file may change before it is unpickled.
        if self._type_info_json is None and self._type_infos is not None and type(self._code) is bytes:
            self._type_info_json = serialize_type_infos(self._type_infos)
        return restore, (PICKLE_FORMAT, self._code, self._code_type, self._name, self._symbols, self._type_info_json)

    @staticmethod
    def _reduce_helper(code: bytes | str, code_type: str, name: str, symbols: dict[str, bytes]) -> "ObjectCode":
        """Unpickle an ObjectCode that NVIDIA's cuda.core pickled."""
        return create_object_code(code, str(code_type), name, symbols, None)

    def __repr__(self) -> str:
        source = repr(self._code) if isinstance(self._code, str) else f"{len(self._code)} bytes"
        return f"<ObjectCode {self._name or 'unnamed'}: {self._code_type}, {source}>"


def create_object_code(
    code: bytes | str,
    code_type: str,
    name: str,
    symbols: dict[str, bytes],
    type_infos: dict[str, ParameterTypeInfo] | None,
) -> ObjectCode:
    """Create an ObjectCode. `symbols` and `type_infos` are not copied and must not be modified afterwards."""
    object_code = object.__new__(ObjectCode)
    object_code._code, object_code._code_type, object_code._name = code, code_type, name
    object_code._symbols, object_code._type_infos, object_code._type_info_json = symbols, type_infos, None
    object_code._library, object_code._kernels, object_code._lock = None, {}, threading.Lock()
    return object_code


def restore(
    version: int,
    code: bytes | str,
    code_type: str,
    name: str,
    symbols: dict[str, bytes],
    type_info_json: Any,
    *newer_fields: object,
) -> ObjectCode:
    """Unpickle an ObjectCode. Stored pickles refer to this function by name."""
    if not MIN_PICKLE_FORMAT <= version <= PICKLE_FORMAT:
        supported = f"{MIN_PICKLE_FORMAT} to {PICKLE_FORMAT}"
        raise ValueError(f"This ObjectCode was pickled in format {version}, but this cuda-core supports {supported}.")
    object_code = create_object_code(code, code_type, name, symbols, None)
    object_code._type_info_json = type_info_json
    return object_code
