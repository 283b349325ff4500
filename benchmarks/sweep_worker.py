# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the sweep on the bindings that this process imports. `benchmarks.sweep` starts it.

For each input line `LIBRARY NAME`, where NAME is a function or a struct, it prints a JSON object of nanoseconds by
case. The call arguments come from the test helpers of the bindings, so `bindings_support` must be importable.
"""

import contextlib
import ctypes
import importlib
import json
import os
import signal
import sys
import threading
import timeit
from typing import Any

CALL_COUNT, ROUND_COUNT = 100, 15
recorder_module = importlib.import_module("bindings_support.recorder")
verification = importlib.import_module("bindings_support.verification")


def time_statement(statement: str, namespace: dict[str, Any]) -> float:
    """Return the nanoseconds per execution in the fastest round, minus those of an empty loop."""
    best = [
        min(timeit.repeat(code, number=CALL_COUNT, repeat=ROUND_COUNT, globals=namespace))
        for code in (statement, "pass")
    ]
    return (best[0] - best[1]) * 1e9 / CALL_COUNT


def time_function(recorder: Any, name: str) -> dict[str, float]:
    verifier = verification.create_verifier(recorder, name, use_reference_forms=True)
    arguments = verifier.get_arguments()
    result = getattr(verifier.module, name)(*arguments.values())
    # A failing call returns early, and would be reported as fast.
    assert recorder.manifest["error"] or result[0] == 0
    return {f"function {name}": time_statement(f"M.{name}({', '.join(arguments)})", arguments | {"M": verifier.module})}


def time_struct(recorder: Any, name: str) -> dict[str, float]:
    module = importlib.import_module(f"cuda.bindings.{recorder.name}")
    cls = getattr(module, name)
    times = {f"make {name}": time_statement(f"M.{name}()", {"M": module})}
    verifier = verification.create_verifier(
        recorder, next(iter(recorder.manifest["functions"])), use_reference_forms=True
    )
    for member, _, key, *_ in recorder.manifest["members"][name]:
        # In NVIDIA's bindings, some members are read-only or cannot be read from a zero-initialized struct.
        with contextlib.suppress(Exception):
            kind, *details = recorder.manifest["types"][key]
            source_struct = cls()
            namespace = {"struct": cls(), "value": getattr(source_struct, member)}
            if kind == "list":
                namespace["value"] = [verifier.create_sample(details[0])[0]]
                setattr(namespace["struct"], member, namespace["value"])
            times[f"read {name}.{member}"] = time_statement(f"struct.{member}", namespace)
            times[f"write {name}.{member}"] = time_statement(f"struct.{member} = value", namespace)
    return times


def time_in_child_process(recorder: Any, name: str, is_threaded: bool) -> bytes:
    """Return the times as JSON. NVIDIA's bindings can crash on outputs that a stub leaves uninitialized."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            # Always start a thread, as the CUDA driver does: glibc's locks, and so the GIL, are slower after that.
            thread = threading.Thread(target=threading.Event().wait if is_threaded else None, daemon=True)
            thread.start()
            thread.join(0 if is_threaded else None)
            times = (time_function if name in recorder.manifest["functions"] else time_struct)(recorder, name)
            os.write(writer, json.dumps(times).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    return output or b"{}"


def import_bindings(recorder: Any) -> None:
    importlib.import_module(f"cuda.bindings.{recorder.name}")
    if recorder.name != "runtime":
        pointers = importlib.import_module(f"cuda.bindings._internal.{recorder.name}")._inspect_function_pointers()
        stub_addresses = {
            ctypes.cast(recorder.library[symbol], ctypes.c_void_p).value for symbol in recorder.manifest["symbols"]
        }
        assert stub_addresses & {*pointers.values()}, f"the real {recorder.name} library was loaded"


def main(implementation: str, is_threaded: bool) -> None:
    version = importlib.import_module("cuda.bindings").__version__
    assert ("+independent" in version) == (implementation == "ours"), version
    importlib.import_module("numpy")
    recorders = {library: recorder_module.Recorder(library) for library in recorder_module.MANIFESTS}
    for recorder in recorders.values():
        # Preload the stub by its soname, so that both implementations resolve to it. The runtime is linked
        # statically, so its function pointers are replaced below.
        ctypes.CDLL(recorder.manifest["file"])
    if implementation == "ours":
        recorders["runtime"].function_table.set_provider(recorders["runtime"].create_provider())
    else:
        recorders["runtime"].install_in_capsules()
        recorders["runtime"].get_variable("hook", ctypes.c_void_p).value = None
    for recorder in recorders.values():
        with contextlib.suppress(ModuleNotFoundError):
            import_bindings(recorder)
    for line in sys.stdin:
        library, name = line.split()
        print(time_in_child_process(recorders[library], name, is_threaded).decode(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2] == "True")
