# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Pickles that earlier releases wrote must still load."""

import pickle

from cuda.bindings import driver, nvjitlink, nvml


def test_record_pickled_in_format_1_loads():
    stored = b"ccuda.bindings._internal.records\nrestore\n(I1\nccuda.bindings.driver\nCUuuid\nC\x100123456789abcdeftR."
    assert pickle.loads(stored).bytes == b"0123456789abcdef"


def test_pickled_struct_array_loads():
    stored = (
        b"ccuda.bindings._internal.structs\njoined\nccuda.bindings.nvml\nBridgeChipInfo\nq\x00]("
        b"ccuda.bindings._internal.records\nrestore\nq\x01K\x01h\x00C\x08\x00\x00\x00\x00\x07\x00\x00\x00\x87R"
        b"h\x01K\x01h\x00C\x08\x00\x00\x00\x00\x08\x00\x00\x00\x87Re\x86R."
    )
    array = pickle.loads(stored)
    assert (type(array), array.fw_version.tolist()) == (nvml.BridgeChipInfo, [7, 8])


def test_pickled_status_error_loads():
    stored = (
        b"ccuda.bindings._internal.errors\n_restore\nccuda.bindings.nvjitlink\nnvJitLinkError\nVmessage\n\x85\x86R"
        b"}(Vstatus\nK\x01Vcuda_error\nNub."
    )
    error = pickle.loads(stored)
    assert (type(error), error.status, str(error)) == (nvjitlink.nvJitLinkError, 1, "message")


def test_pickled_flag_combination_loads():
    stored = b"cbuiltins\ngetattr\nccuda.bindings.driver\nCUmemAllocationHandleType\nV_from_c\n\x86RK\t\x85R."
    flags = pickle.loads(stored)
    assert (type(flags), flags) == (driver.CUmemAllocationHandleType, 9)
