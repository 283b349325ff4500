# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Data that a released version stored still loads. Each sample is assembled from the format's definition.

Never update an expectation here to follow a refactoring: add a migration instead.
"""

import hashlib
import pickle
import struct
import zlib

import pytest
from cuda import core
from cuda.bindings import driver
from cuda.core import Event, LaunchConfig, ObjectCode, Program, launch
from cuda.core.utils import FileStreamProgramCache

pytestmark = pytest.mark.differs_from_nvidia

# A pickle names a class by the module that defined it. These are the modules of the released version.
RELEASED_CLASSES = {
    "_errors": "CUDAError CUDAOutOfMemoryError CUDAWarning NVRTCError",
    "_event": "EventOptions",
    "_host": "Host",
    "_launch.attributes": "MaxPotentialBlockSizeOccupancyResult",
    "_launch.kernel": "ParamInfo",
    "_memory.copy_options": "CopyOptions MemcpyOverlapMode MemcpySrcAccessOrder",
    "_memory.managed": "ManagedMemoryResourceOptions",
    "_memory.pools": "DeviceMemoryResourceOptions PinnedMemoryResourceOptions",
    "_memory.virtual": "VirtualMemoryResource VirtualMemoryResourceOptions",
    "_multiprocessors": "SMResourceOptions",
    "_partitions": "ContextOptions WorkqueueResourceOptions",
    "_program.options": "LinkerOptions ProgramOptions",
    "_properties": "DeviceProperties",
    "_stream": "StreamOptions",
    "_tensor_map": "TensorMapDataType TensorMapDescriptorOptions TensorMapSwizzle",
    "_utils.cuda_utils": "ComputeCapability",
    "graph._options": "GraphCompleteOptions GraphDebugPrintOptions",
    "system.typing": "ClockType",
    "texture._options": "MipmappedArrayOptions OpaqueArrayOptions TextureObjectOptions",
    "typing": "ArrayFormatType VirtualMemoryHandleType",
}
SOURCE = 'extern "C" __global__ void store(float* x, float value) { *x = value; }'
SIGNATURES = '{"store":[["float*","float"],[".u64",".f32"],[[4,4],[0,0]]]}'
SIGNATURES_WITH_STORES = SIGNATURES.replace("]]]}", "]],[0]]}")
SIGNATURES_WITH_TYPE_TABLE = (
    '[[["float","float",4,1,false,0,false,null,null],["float*","pointer",8,1,false,0,false,0,null]],'
    '{"store":[[1,0],[".u64",".f32"],[0],["x","value"]]}]'
)
TRAILER_MAGIC = b"\0cuda-core signatures\0"


def encode_global(module, name):
    return f"c{module}\n{name}\n".encode()


def load_call(module, name, *arguments):
    """Load the pickle of a call to `module.name`."""
    return pickle.loads(encode_global(module, name) + pickle.dumps(arguments, 0)[:-1] + pickle.REDUCE + pickle.STOP)


def load_instance(module, name, **state):
    """Load the pickle of an instance with these attributes."""
    instance = encode_global(module, name) + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    return pickle.loads(instance + pickle.dumps(state, 0)[:-1] + pickle.BUILD + pickle.STOP)


def test_every_released_class_path_loads_in_a_new_process(run_python):
    paths = [f"cuda.core.{module}:{name}" for module, names in RELEASED_CLASSES.items() for name in names.split()]
    code = """
        import pickle, sys
        for path in sys.argv[1:]:
            print(pickle.loads("c{}\\n{}\\n.".format(*path.split(":")).encode()).__name__)
    """
    assert run_python(code, *paths).split() == [path.partition(":")[2] for path in paths]


@pytest.mark.parametrize(
    ("module", "name", "state"),
    [
        ("_program.options", "ProgramOptions", {"arch": "sm_90", "std": "c++20"}),
        ("_program.options", "LinkerOptions", {"arch": "sm_90"}),
        ("_stream", "StreamOptions", {"nonblocking": False, "priority": -1}),
        ("_event", "EventOptions", {"timing_enabled": True, "blocking_sync": False, "ipc_enabled": False}),
        ("_memory.pools", "DeviceMemoryResourceOptions", {"ipc_enabled": False, "max_size": 1 << 21}),
        ("_partitions", "WorkqueueResourceOptions", {"sharing_scope": "device_ctx", "concurrency_limit": 2}),
    ],
)
def test_options_pickle_loads(module, name, state):
    assert load_instance(f"cuda.core.{module}", name, **state) == getattr(core, name)(**state)


def test_exception_and_host_pickles_load():
    error = load_call("cuda.core._errors", "CUDAError", "text")
    assert (type(error), str(error)) == (core.CUDAError, "text")
    assert load_call("cuda.core._host", "Host", 1) is core.Host(1)


def test_struct_pickle_in_format_1_loads():
    cls = driver.CUDA_ARRAY_DESCRIPTOR
    descriptor = load_call("cuda.bindings._internal.records", "restore", 1, cls, struct.pack("<QQII", 5, 7, 1, 4))
    assert (type(descriptor), descriptor.Width, descriptor.Height, descriptor.NumChannels) == (cls, 5, 7, 4)


@pytest.mark.gpu
def test_device_and_resource_pickles_in_format_1_load(device):
    assert load_call("cuda.core._device", "restore", 1, device.uuid) is device
    options = core.VirtualMemoryResourceOptions(handle_type=None)
    resource = load_call("cuda.core._memory.descriptors", "restore", 1, core.VirtualMemoryResource, device, options)
    assert (type(resource), resource.device_id) == (core.VirtualMemoryResource, device.device_id)


@pytest.mark.gpu
def test_event_pickle_in_format_1_loads(device, stream):
    event = stream.record(options={"ipc_enabled": True})
    _, (_, handle, _, _, export_id) = event.ipc_descriptor.__reduce__()
    descriptor = load_call("cuda.core._event", "restore_descriptor", 1, handle, False, device.uuid, export_id)
    assert Event.from_ipc_descriptor(descriptor) == load_call("cuda.core._event", "restore_event", descriptor) == event


@pytest.mark.gpu
@pytest.mark.parametrize("container", ["ObjectCode pickle", "cubin trailer"])
@pytest.mark.parametrize(
    ("trailer_version", "pickle_version", "signatures"),
    [(1, 2, SIGNATURES), (2, 3, SIGNATURES_WITH_STORES), (3, 4, SIGNATURES_WITH_TYPE_TABLE)],
    ids=["type names", "stores", "type table"],
)
def test_stored_signatures_convert_and_check_arguments(
    stream, allocate_pinned, container, trailer_version, pickle_version, signatures
):
    cubin = Program(SOURCE, "c++").compile("cubin").code.partition(TRAILER_MAGIC)[0]
    if container == "cubin trailer":
        header = struct.pack("<HI", trailer_version, zlib.crc32(signatures.encode()))
        code = ObjectCode.from_cubin(cubin + TRAILER_MAGIC + header + signatures.encode())
    else:
        code = load_call(
            "cuda.core._program.object_code", "restore", pickle_version, cubin, "cubin", "name", {}, signatures
        )
    buffer, result = allocate_pinned("f4")
    launch(stream, LaunchConfig(grid=1, block=1), code.get_kernel("store"), buffer, 3)
    stream.sync()
    assert result[0] == 3.0
    with pytest.raises(TypeError, match="the kernel reads float32"):
        launch(stream, LaunchConfig(grid=1, block=1), code.get_kernel("store"), result.view("i4"), 3)


def test_file_cache_in_format_1_loads(tmp_path):
    (tmp_path / "v1").mkdir(mode=0o700)
    (tmp_path / "v1" / hashlib.sha256(b"user key").hexdigest()).write_bytes(b"user value")
    (tmp_path / "v1" / "total").write_bytes(b"%020d" % 10)
    assert FileStreamProgramCache(tmp_path)[b"user key"] == b"user value"
