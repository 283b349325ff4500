# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Selects the verifier for a function, and runs the verifiers on a module of NVIDIA's wheel."""

import ctypes
import os
import signal
import traceback

from bindings_support.c_style_calls import CallVerifier
from bindings_support.recorder import Recorder
from bindings_support.snake_case_calls import SnakeCaseCallVerifier


def create_verifier(recorder, name, use_reference_forms=False):
    recorder.handlers["error_string"] = lambda _: ctypes.cast(b"reason", ctypes.c_void_p).value
    return (SnakeCaseCallVerifier if recorder.manifest["error"] else CallVerifier)(recorder, name, use_reference_forms)


def verify_module(library):
    """Return the failure message, or "", for each function of `library` that NVIDIA's wheel has.

    Each function runs in a forked process, because it may crash.
    """
    recorder = Recorder(library)
    recorder.install_in_capsules()
    module = __import__(f"cuda.bindings.{library}", fromlist=["_"])
    failure_messages = {}
    for name in filter(lambda name: hasattr(module, name), recorder.manifest["functions"]):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            try:
                verifier = create_verifier(recorder, name, use_reference_forms=True)
                verifier.check_success()
                verifier.check_failure()
            except BaseException as error:
                recorder.errors.append(error)
            os.write(
                writer,
                "".join(traceback.format_exception(*recorder.errors[:1])[-2:]).encode() if recorder.errors else b"",
            )
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            failure_messages[name] = pipe.read()
        if status := os.waitpid(child, 0)[1]:
            failure_messages[name] = f"crashed with wait status {status}"
    return failure_messages
