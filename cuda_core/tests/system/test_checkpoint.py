# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Checkpointing, with stubs for the driver functions: the real ones would release the GPU of a process."""

import ctypes
import uuid

import pytest
from cuda.bindings import driver
from cuda.core import CUDAError
from cuda.core.checkpoint import Process

pytestmark = pytest.mark.differs_from_nvidia

STATE_TRANSITIONS = {"Lock": (0, 1), "Checkpoint": (1, 2), "Restore": (2, 1), "Unlock": (1, 0)}


@pytest.fixture
def driver_calls(monkeypatch):
    """Return the arguments of each successful stub call. The stubs enforce the driver's state transitions."""
    state, calls = [0], {}

    def create_stub(name):
        def stub(pid, arguments):
            if state[0] != STATE_TRANSITIONS[name][0]:
                return (driver.CUresult.CUDA_ERROR_ILLEGAL_STATE,)
            state[0], calls[name] = STATE_TRANSITIONS[name][1], (pid, arguments)
            return (driver.CUresult.CUDA_SUCCESS,)

        return stub

    for name in STATE_TRANSITIONS:
        monkeypatch.setattr(driver, f"cuCheckpointProcess{name}", create_stub(name))
    monkeypatch.setattr(driver, "cuCheckpointProcessGetState", lambda pid: (0, driver.CUprocessState(state[0])))
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (0, driver.CUDA_VERSION))
    monkeypatch.setattr(driver, "cuGetErrorString", lambda status: (0, b"illegal state"))
    return calls


def test_lock_checkpoint_restore_unlock_cycles_through_states(driver_calls):
    process, states = Process(77), []
    for method in (lambda: process.lock(250), process.checkpoint, process.restore, process.unlock):
        method()
        states.append(process.state)
    assert states == ["locked", "checkpointed", "locked", "running"]
    assert (driver_calls["Lock"][0], driver_calls["Lock"][1].timeoutMs) == (77, 250)


def test_out_of_order_call_reports_required_order(driver_calls):
    with pytest.raises(CUDAError, match=r"checkpointing process 77.*The required order is lock"):
        Process(77).checkpoint()


def test_gpu_mapping_is_passed_as_uuid_pairs(driver_calls):
    process, (old_uuid, new_uuid) = Process(77), (uuid.UUID(int=number << 64) for number in (1, 2))
    process.lock()
    process.checkpoint()
    if driver.CUDA_VERSION < 13000:
        with pytest.raises(RuntimeError, match=r"needs CUDA 13\.0"):
            process.restore({old_uuid: new_uuid})
        return
    process.restore({f"GPU-{old_uuid}": new_uuid, str(new_uuid): old_uuid.hex})
    arguments = driver_calls["Restore"][1]
    pairs = ctypes.string_at(ctypes.c_void_p.from_address(arguments.getPtr()).value, 32 * arguments.gpuPairsCount)
    assert pairs == old_uuid.bytes + new_uuid.bytes + new_uuid.bytes + old_uuid.bytes


@pytest.mark.parametrize(("pid", "error"), [(0, ValueError), (True, TypeError), ("1", TypeError)])
def test_pid_must_be_positive_int(pid, error):
    with pytest.raises(error, match="pid"):
        Process(pid)
