# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Installs the recorder, a stub library, in the function tables and reports the C arguments of each call."""

import ctypes
import importlib
import json
import os
import struct
from contextlib import contextmanager
from pathlib import Path

RECORDER_DIRECTORY = Path(os.environ.get("CUDA_PYTHON_RECORDER", ""))
MANIFESTS = {
    path.stem: json.loads(path.read_text()) for path in RECORDER_DIRECTORY.glob("*.json") if RECORDER_DIRECTORY.name
}
# Environment variables that make a subprocess load the recorder instead of the real libraries.
RECORDER_ENVIRONMENT = {"LD_LIBRARY_PATH": str(RECORDER_DIRECTORY), "CUDA_PYTHON_SIMULATE": "0"}
HOOK_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))


def read_memory(address, layout):
    """Return the values at `address`, unpacked with the `struct` format `layout`."""
    values = struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))
    return values[0] if len(values) == 1 and len(layout) == 1 else list(values)


def write_memory(address, layout, *values):
    data = struct.pack(layout, *values)
    ctypes.memmove(address, data, len(data))


class Recorder:
    """The stub of one library. `calls` lists every call.

    `handlers[name]`, if present, receives the C arguments as 64-bit words and returns the status.
    """

    def __init__(self, name):
        self.manifest = MANIFESTS[name]
        self.path = str(RECORDER_DIRECTORY / self.manifest["file"])
        self.library = ctypes.CDLL(self.path)
        self.name = name
        self.functions = {
            function_info["symbol"]: (key, function_info)
            for key, function_info in reversed(self.manifest["functions"].items())
        }
        self.handlers = {}
        self.calls = []
        self.errors = []

    def get_variable(self, name, type=ctypes.c_int):
        return type.in_dll(self.library, f"recorder_{name}")

    def dispatch_call(self, index, words):
        name, function_info = self.functions[self.manifest["symbols"][index]]
        arguments = words[: len(function_info["parameters"])]
        self.calls.append((name, *arguments))
        try:
            return int(self.handlers[name](*arguments) or 0) if name in self.handlers else 0
        except BaseException as error:
            self.errors.append(error)
            return 999

    @property
    def function_table(self):
        return importlib.import_module(f"cuda.bindings.cy{self.name}")._table

    def create_provider(self):
        from cuda.bindings._internal import function_table, libraries

        if self.name == "driver":
            return libraries.DriverSymbolProvider(self.path)
        return libraries.SymbolProvider(self.name, function_table.open_library(os.fsencode(self.path)))

    def install_in_capsules(self):
        """Install the recorder in the Cython capsules of NVIDIA's wheel, which links some libraries statically.

        Call this before the Python module of the library is imported.
        """
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
            ("PyCapsule_New", ctypes.pythonapi)
        )
        capsules = importlib.import_module(f"cuda.bindings.cy{self.name}").__pyx_capi__
        self.retained_objects = [HOOK_PROTOTYPE(self.dispatch_call)]
        self.get_variable("hook", ctypes.c_void_p).value = ctypes.cast(self.retained_objects[0], ctypes.c_void_p).value
        for function_info in self.manifest["functions"].values():
            if function_info["capsule"] in capsules:
                self.retained_objects.append(repr(capsules[function_info["capsule"]]).split('"')[1].encode())
                capsules[function_info["capsule"]] = new_capsule(
                    self.library[function_info["symbol"]], self.retained_objects[-1], None
                )

    @contextmanager
    def install(self, hooked=True):
        slot, hook = self.get_variable("hook", ctypes.c_void_p), HOOK_PROTOTYPE(self.dispatch_call)
        self.function_table.set_provider(self.create_provider())
        slot.value = ctypes.cast(hook, ctypes.c_void_p).value if hooked else None
        try:
            yield self
        finally:
            slot.value, self.get_variable("status").value = None, 0
            self.function_table.set_provider(None)
            if self.errors:
                raise self.errors[0]
