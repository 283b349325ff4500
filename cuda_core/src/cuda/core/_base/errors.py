# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The exception classes, and the conversion of a CUDA status to an exception."""

import warnings

from cuda.bindings import driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")


class CUDAError(Exception):
    """A call into CUDA failed."""


class NVRTCError(CUDAError):
    """A compilation failed. The message includes the compiler's log."""


class CUDAOutOfMemoryError(CUDAError, MemoryError):
    """The device or the pool has insufficient free memory for an allocation."""


class CUDAWarning(RuntimeWarning):
    """An operation failed where no exception can be raised, such as in a finalizer."""


# Core reports the following mistakes with a class that also derives from each class that NVIDIA's cuda.core raises for
# them, so that an `except` clause for either implementation works. The first base is the documented one.


class InvalidValueError(ValueError, OverflowError, CUDAError):
    """An argument is out of range. NVIDIA's may leave the check to a C conversion or to the driver."""


class InvalidTypeError(TypeError, ValueError, AttributeError):
    """An argument has the wrong type. NVIDIA's may fail when it converts the argument or reads an attribute of it."""


class UnavailableAttributeError(RuntimeError, AttributeError):
    """A property does not apply to this object. hasattr() and tab completion skip it."""


class UnsupportedAttributeError(NotImplementedError, UnavailableAttributeError):
    """A property requires a newer driver or newer bindings."""


class FileAccessError(OSError, CUDAError):
    """A file cannot be opened. NVIDIA's passes the path to the driver."""


class MissingFileError(FileNotFoundError, FileAccessError):
    """A file or its directory does not exist."""


class MissingProtocolError(BufferError, AttributeError):
    """An object does not implement the array protocol that was requested."""


class UnloadableCodeError(RuntimeError, CUDAError):
    """Code must be linked before it is loaded. NVIDIA's passes it to the driver."""


KERNEL_FAULT_MESSAGE = "An earlier kernel faulted, so its context is unusable. Run under compute-sanitizer."
FORKED_PROCESS_MESSAGE = (
    "CUDA cannot be used in a process that was forked after its parent started using CUDA. "
    'Start it with spawn instead: multiprocessing.get_context("spawn").'
)
REMEDIES = {
    "CUDA_ERROR_NOT_INITIALIZED": f"Call Device() first, unless this is a forked process. {FORKED_PROCESS_MESSAGE}",
    "CUDA_ERROR_INVALID_CONTEXT": "Call Device().set_current() in this thread first.",
    "CUDA_ERROR_NO_DEVICE": "Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
    "CUDA_ERROR_NO_BINARY_FOR_GPU": 'Compile for this device: arch=f"sm_{Device().arch}".',
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": 'Compile to "cubin", or upgrade the driver: the PTX is newer.',
    "CUDA_ERROR_ILLEGAL_ADDRESS": KERNEL_FAULT_MESSAGE,
    "CUDA_ERROR_MISALIGNED_ADDRESS": KERNEL_FAULT_MESSAGE,
    "CUDA_ERROR_LAUNCH_FAILED": KERNEL_FAULT_MESSAGE,
}


def create_driver_error(status: int, operation: str, remedy: str = "") -> CUDAError:
    # The name comes from the bindings, because cuGetErrorName fails in a forked child.
    matching_names = (name for name, member in driver.CUresult.__members__.items() if member == status)
    name = next(matching_names, f"CUDA error {int(status)}")
    description = (driver.cuGetErrorString(status)[1] or b"unknown error").decode()
    cls = CUDAOutOfMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else CUDAError
    return cls(f"{name}: {operation} failed: {description}. {remedy or REMEDIES.get(name, '')}".rstrip())


def convert_file_error(error: OSError) -> FileAccessError:
    cls = MissingFileError if isinstance(error, FileNotFoundError) else FileAccessError
    return cls(error.errno, error.strerror, error.filename)


def handle_return(result: "tuple[Any, ...]", operation: str = "a CUDA call") -> "Any":
    """Check a binding's `(status, *outputs)`, and return None, its single output, or a tuple of its outputs."""
    status = result[0]
    if status:
        if isinstance(status, driver.CUresult):
            raise create_driver_error(status, operation)
        raise (NVRTCError if status.name.startswith("NVRTC_") else CUDAError)(f"{status.name}: {operation} failed.")
    return result[1:] if len(result) > 2 else result[1] if len(result) == 2 else None


def is_driver_function_available(function: str, version: int) -> bool:
    """Whether the bindings declare `function` and the driver's CUDA version is at least `version`, such as 13010."""
    return hasattr(driver, function) and handle_return(driver.cuDriverGetVersion()) >= version


def require_driver(function: str, version: int, feature: str, error_type: type[RuntimeError] = RuntimeError) -> None:
    if not is_driver_function_available(function, version):
        required_version, bindings_version, driver_version = (
            f"{number // 1000}.{number % 1000 // 10}"
            for number in (version, driver.CUDA_VERSION, handle_return(driver.cuDriverGetVersion()))
        )
        raise error_type(
            f"{feature} needs CUDA {required_version} or later, "
            f"but cuda-bindings is for {bindings_version} and the driver for {driver_version}."
        )


def warn_from_finalizer(operation: str, error: BaseException) -> None:
    warnings.warn(f"{operation} failed: {type(error).__name__}: {error}", CUDAWarning, stacklevel=2)


def convert_options(cls: "type[T]", options: object) -> "T":
    """Convert `options`, which may also be None or a dict of fields, to an instance of the dataclass `cls`."""
    if isinstance(options, cls):
        return options
    if options is None or isinstance(options, dict):
        return cls(**(options or {}))
    raise InvalidTypeError(f"options must be a {cls.__name__}, a dict or None, not {type(options).__name__}")
