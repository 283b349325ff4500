# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Helpers for tests that run on a real or simulated device."""

# Every supported driver can compile this PTX, independently of the installed NVRTC.
PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 out, .param .u32 value) {
    .reg .b64 %rd; .reg .b32 %r;
    ld.param.u64 %rd, [out]; ld.param.u32 %r, [value]; st.u32 [%rd], %r; ret;
}
"""


def check_status(result):
    """Assert that the result tuple has a success status, and return its outputs."""
    status, *outputs = result
    assert status == 0, status
    return outputs[0] if len(outputs) == 1 else outputs
