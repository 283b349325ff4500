# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Source that does not use the runtime API compiles identically with NVRTC's --minimal. These tests need no GPU."""

import io
import re

import pytest
from cuda.core import Program, ProgramOptions
from cuda.core._program.backends.nvrtc import MINIMAL, NEEDS_RUNTIME, NvrtcProgram

pytestmark = pytest.mark.differs_from_nvidia
SOURCES = [
    'extern "C" __global__ void k(double* x) { int unused; printf("%f", sin(*x)); atomicAdd(x, 1.); assert(*x); }',
    "__global__ void k(cudaTextureObject_t t, float* x) { *x = tex1D<float>(t, 0); }",
    "__global__ void k(int* x) { *x = sizeof(libraryPropertyType); }",
    "__global__ void k(int* x) {\n#ifdef cudaStreamNonBlocking\n*x = 1;\n#endif\n}",
]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("options", [{}, {"debug": True}, {"relocatable_device_code": True, "use_fast_math": True}])
def test_code_and_log_equal_those_of_a_plain_compilation(source, options):
    options, log = ProgramOptions(name="k.cu", arch="sm_90", no_cache=True, **options), io.StringIO()
    code = Program(source, "c++", options).compile("ptx", logs=log).code
    reference = NvrtcProgram(source.encode(), "k.cu")
    assert reference.run(options.as_bytes("nvrtc"), []) == 0
    assert (code, log.getvalue()) == (reference.get_output("PTX"), reference.get_log())


def test_every_macro_that_minimal_omits_is_detected():
    def list_macros(*flags):
        listing = NvrtcProgram(b"", "empty").run_with_listing([b"-arch=sm_90", *flags], [])[1]
        return set(re.findall(rb"\nN\s*#\s*define\s+(\w+)", listing))

    differing = list_macros() ^ list_macros(MINIMAL)
    assert b"cudaStreamNonBlocking" in differing
    assert [name for name in differing if not NEEDS_RUNTIME.search(name)] == []
