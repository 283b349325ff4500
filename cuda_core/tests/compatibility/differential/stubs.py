# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stubs of what the simulated device lacks, or what must not run on a real GPU: NVML, checkpointing and OpenGL."""

import ctypes
import functools
import re
import zlib

from bindings_support.recorder import Recorder, read_memory, write_memory
from cuda import core
from cuda.bindings import cydriver, driver
from cuda.bindings._internal.libraries import SimulatedDriverSymbolProvider

from differential.fixtures import define_fixtures

DEVICE_HANDLE = 0x5000
ILLEGAL_STATE, INSUFFICIENT_SIZE = 401, 7
SCALAR_LAYOUTS = {"int": "i", "unsigned int": "I", "unsigned long": "Q", "unsigned long long": "Q", "void*": "Q"}
ENABLE_STATE_FUNCTION = re.compile(r"(mig|display|persistence)_mode|display_active|nvlink_state|clocks_enabled")
process_state = [0]
retained_objects = []


def change_process_state(required_state, new_state, *arguments):
    if process_state[0] != required_state:
        return ILLEGAL_STATE
    process_state[0] = new_state
    return 0


@functools.cache
def get_mapped_address():
    return int(driver.cuMemAlloc(16)[1])


DRIVER_STUBS = {
    "cuCheckpointProcessLock": functools.partial(change_process_state, 0, 1),
    "cuCheckpointProcessCheckpoint": functools.partial(change_process_state, 1, 2),
    "cuCheckpointProcessRestore": functools.partial(change_process_state, 2, 1),
    "cuCheckpointProcessUnlock": functools.partial(change_process_state, 1, 0),
    "cuCheckpointProcessGetState": lambda pid, out, *_: write_memory(out, "i", process_state[0]),
    "cuCheckpointProcessGetRestoreThreadId": lambda pid, out, *_: write_memory(out, "i", 78),
    "cuGraphicsGLRegisterBuffer": lambda out, *_: write_memory(out, "Q", 0x6000),
    "cuGraphicsGLRegisterImage": lambda out, *_: write_memory(out, "Q", 0x6000),
    "cuGraphicsResourceGetMappedPointer_v2": lambda address, size, *_: (
        write_memory(address, "Q", get_mapped_address()) or write_memory(size, "Q", 16)
    ),
    **dict.fromkeys(
        ["cuGraphicsMapResources", "cuGraphicsUnmapResources", "cuGraphicsUnregisterResource"], lambda *_: 0
    ),
}


class StubSymbolProvider(SimulatedDriverSymbolProvider):
    def resolve_symbol(self, symbol, version, per_thread_version):
        if symbol not in DRIVER_STUBS:
            return super().resolve_symbol(symbol, version, per_thread_version)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 3)
        retained_objects.append(prototype(lambda *arguments: DRIVER_STUBS[symbol](*arguments) or 0))
        return ctypes.cast(retained_objects[-1], ctypes.c_void_p).value


def write_nvml_outputs(manifest, name, *arguments):
    """Fill each output with small numbers that depend on the function and the position, so that a mix-up shows."""
    pairs = list(zip(manifest["functions"][name]["parameters"], arguments, strict=True))
    for index, (parameter, address) in enumerate(pairs):
        number = 1 + (zlib.crc32(name.encode()) + index) % 3
        number = 1 if ENABLE_STATE_FUNCTION.search(name) else 10 if "ancestor" in name else number
        kind, type_name = parameter["kind"], parameter["type"]
        if kind == "text_output":
            text = f"GPU-{core.Device().uuid}" if name == "device_get_uuid" else f"580.{number}.06"
            write_memory(address, f"{len(text) + 1}s", text.encode())
        elif kind == "output_capacity":
            has_capacity = read_memory(address, "I") > 0
            write_memory(address, "I", 1)
            if not has_capacity and "topology" not in name:
                return INSUFFICIENT_SIZE
        elif kind in ("output", "array_output", "variable_length_output") and address:
            if type_name in SCALAR_LAYOUTS:
                write_memory(address, SCALAR_LAYOUTS[type_name], DEVICE_HANDLE if type_name == "void*" else number)
            else:
                word_count = manifest["types"][type_name][1] // 4
                write_memory(address, f"{word_count}I", *[1 + word % 3 for word in range(word_count)])
    return 0


def write_field_values(device, count, values):
    for index in range(count):
        write_memory(values + 40 * index + 24, "III", 1, 0, 2)


def write_system_event(request):
    write_memory(read_memory(request + 16, "Q"), "QI", 1, 0x13B02)
    write_memory(request + 28, "I", 1)


def install_stubs():
    cydriver._table.set_provider(StubSymbolProvider())
    recorder = Recorder("nvml")
    message = ctypes.create_string_buffer(b"an error")
    for name in recorder.manifest["functions"]:
        recorder.handlers[name] = functools.partial(write_nvml_outputs, recorder.manifest, name)
    recorder.handlers |= {
        "error_string": lambda status: ctypes.addressof(message),
        "device_get_field_values": write_field_values,
        "device_set_mig_mode": lambda device, mode, status: write_memory(status, "I", 0),
        "event_set_wait_v2": lambda events, out, timeout: write_memory(out, "QQQII", DEVICE_HANDLE, 8, 79, 3, 4),
        "system_event_set_wait": write_system_event,
    }
    retained_objects.append(recorder.install())
    retained_objects[-1].__enter__()

    def get_last_inputs(name):
        """Return the integer inputs of the last call of the NVML function `name`."""
        _, *arguments = next(call for call in reversed(recorder.calls) if call[0] == name)
        pairs = zip(recorder.manifest["functions"][name]["parameters"], arguments, strict=True)
        return [argument for parameter, argument in pairs if parameter["kind"] == "value"]

    def create_process():
        process_state[0] = 0
        return core.checkpoint.Process(77)

    define_fixtures(
        get_last_inputs=lambda: get_last_inputs,
        process=create_process,
        gpu=lambda: core.system.Device(index=0),
        clock=lambda gpu: gpu.get_clock("sm"),
        gl_buffer=lambda: core.GraphicsResource.from_gl_buffer(1),
    )
