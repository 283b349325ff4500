# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The cubin trailer preserves kernel signatures when only the code bytes are saved."""

import pickle
import random
import struct
import zlib

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import LaunchConfig, Linker, ObjectCode, Program, launch
from cuda.core._launch.signature import build_signature
from cuda.core._program import images
from cuda.core._program.signatures import cubin_trailer

pytestmark = pytest.mark.differs_from_nvidia
SOURCE = 'extern "C" __global__ void k(float* out, float a, int b) { *out = a + b; }'


def compile_cubin(**options):
    return Program(SOURCE, "c++", {"arch": "sm_90", **options}).compile("cubin").code


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["bytes", "file", "pickled file", "linked before", "linked after", "from PTX"])
def test_saved_cubin_converts_and_checks_arguments(stream, allocate_pinned, tmp_path, route):
    code = Program(SOURCE, "c++", {"relocatable_device_code": "linked" in route}).compile("cubin")
    if route == "linked before":
        code = Linker(code).link("cubin")
    elif route == "from PTX":
        code = Program(Program(SOURCE, "c++").compile("ptx").code.decode(), "ptx").compile("cubin")
    (file := tmp_path / "my kérnel.cubin").write_bytes(code.code)
    code = ObjectCode.from_cubin(file if "file" in route else file.read_bytes())
    if route == "linked after":
        code = Linker(code).link("cubin")
    elif route == "pickled file":
        code = pickle.loads(pickle.dumps(code))
    (out, view), config = allocate_pinned("f4"), LaunchConfig(grid=1, block=1)
    launch(stream, config, code.get_kernel("k"), out, 2, 3.0)
    stream.sync()
    assert view[0] == 5
    if route != "from PTX":
        with pytest.raises(TypeError, match="the kernel reads float32"):
            launch(stream, config, code.get_kernel("k"), view.view(np.int32), 2, 3)


@pytest.mark.gpu
def test_driver_loads_and_links_cubin_with_trailer(device):
    executable = Program(SOURCE, "c++").compile("cubin").code
    relocatable = Program(SOURCE, "c++", {"relocatable_device_code": True}).compile("cubin").code
    (load_status, module), (_, link) = driver.cuModuleLoadData(executable), driver.cuLinkCreate(0, [], [])
    (add_status,) = driver.cuLinkAddData(
        link, driver.CUjitInputType.CU_JIT_INPUT_CUBIN, relocatable, len(relocatable), b"k", 0, [], []
    )
    assert cubin_trailer.MAGIC in executable
    statuses = load_status, driver.cuModuleGetFunction(module, b"k")[0], add_status, driver.cuLinkComplete(link)[0]
    assert statuses == (0,) * 4
    driver.cuLinkDestroy(link)
    driver.cuModuleUnload(module)


def test_trailer_of_embedded_cubin_is_ignored():
    data = ",".join(map(str, compile_cubin()))
    outer = Program(f"__device__ unsigned char inner[] = {{{data}}};", "c++", {"arch": "sm_90"}).compile("cubin").code
    assert (cubin_trailer.MAGIC in outer, cubin_trailer.read_trailer(outer, "cubin")) == (True, None)


def test_newer_trailer_format_is_rejected():
    newer = compile_cubin().replace(
        cubin_trailer.MAGIC + struct.pack("<H", 3), cubin_trailer.MAGIC + struct.pack("<H", 4)
    )
    with pytest.raises(ValueError, match="format 4"):
        ObjectCode.from_cubin(newer).get_kernel("k")


@pytest.mark.parametrize(("version", "stores"), [(1, b""), (2, b",[1]")])
def test_older_trailer_format_is_read(version, stores):
    text = b'{"k":[["Box const*","float4*","Colour"],[".u64",".u64",".u32"],[[32,8],[16,16],[0,0]]%s]}' % stores
    trailer = cubin_trailer.MAGIC + struct.pack("<HI", version, zlib.crc32(text)) + text
    code = ObjectCode.from_cubin(compile_cubin().partition(cubin_trailer.MAGIC)[0] + trailer)
    signature = build_signature("k", [(0, 8), (8, 8), (16, 4)], code._get_type_infos()["k"])
    box, vector, colour = signature.parameters
    assert str(signature) == "k(const Box*, float4*, Colour)"
    assert (box.pointee, vector.pointee, colour.element) == (("opaque", 8, 4), ("float", 4, 4), ("integer", 4, 1))
    assert (box.is_written, vector.is_written, vector.has_stores) == (False, True, version == 2)


def test_corrupt_trailer_is_rejected_and_padding_is_accepted():
    generator, code = random.Random(5), compile_cubin()
    start = images.get_declared_size(code) + len(cubin_trailer.MAGIC)
    assert '"float*"' in cubin_trailer.read_trailer(code + bytes(7), "cubin")
    for size in range(start, len(code)):
        with pytest.raises(ValueError, match="truncated"):
            cubin_trailer.read_trailer(code[:size], "cubin")
    for _ in range(2000):
        corrupted = bytearray(code)
        corrupted[generator.randrange(start + 2, len(code))] ^= generator.randrange(1, 256)
        with pytest.raises(ValueError, match="corrupt"):
            cubin_trailer.read_trailer(bytes(corrupted), "cubin")
