# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The names that cases use: every public name of cuda.core, helper functions, and the fixtures."""

import ctypes
import functools
import io  # noqa: F401
import multiprocessing
import pickle
import pkgutil
import sys
import tempfile
import types
import uuid  # noqa: F401
import weakref  # noqa: F401

import numpy as np
from cuda import core
from cuda.bindings import driver
from cuda.core import LaunchConfig, Program, ProgramOptions, graph, texture, utils

from differential.surface import get_public_objects
from differential.worker import serve_case

globals().update(get_public_objects())
# Fixtures have these names.
graph_module, texture_module = graph, texture
del graph, texture

SOURCE = """
extern "C" __global__ void store(int* out, int value) { *out = value; }
extern "C" __global__ void no_op() {}
template <class T> __global__ void generic() {}
"""
NVVM_SOURCE = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i64:64-i128:128-v16:16-v32:32-n16:32:64"
define void @no_op() { ret void }
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""
FACTORIES = {}


def fixture(factory):
    FACTORIES[factory.__name__.removeprefix("create_")] = factory
    return factory


def define_fixtures(**factories):
    """Define fixtures. The parameters of a factory are the names of the fixtures that it needs."""
    FACTORIES.update(factories)


def start_process():
    core.Device(0).set_current()


def reset_device():
    """Make the primary context current, and return whether it is still usable."""
    core.Device(0).set_current()
    return not driver.cuCtxSynchronize()[0]


def closed(value):
    (value.destroy if isinstance(value, graph_module.GraphNode) else value.close)()
    return value


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def read_buffer(buffer, stream):
    host = core.LegacyPinnedMemoryResource().allocate(buffer.size)
    host.copy_from(buffer, stream=stream)
    stream.sync()
    return ctypes.string_at(int(host.handle), host.size)


def run_graph(graph, stream):
    graph.launch(stream)
    stream.sync()


def read_parameters(holder, *sizes):
    pointers = (ctypes.c_void_p * len(sizes)).from_address(holder.ptr)
    return [ctypes.string_at(pointer, size) for pointer, size in zip(pointers, sizes, strict=True)]


def get_key_length(**arguments):
    return len(utils.make_program_cache_key(**arguments))


def run_in_child(source, **values):
    """Send `values` to a spawned process, and return the outcome of the case `source` there."""
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    child = context.Process(target=serve_case, args=(sys.argv[2], child_connection))
    child.start()
    child_connection.close()
    connection.send((source, values))
    outcome = connection.recv()
    child.join()
    return outcome["value"]


def wrap_stream(description):
    return types.SimpleNamespace(__cuda_stream__=lambda: description)


@functools.cache
def compile_source(target_type, **options):
    arch = f"{'compute' if target_type == 'ptx' else 'sm'}_{core.Device().arch}"
    return Program(SOURCE, "c++", ProgramOptions(arch=arch, **options)).compile(target_type)


@functools.cache
def get_kernel(name):
    return compile_source("cubin").get_kernel(name)


class RecordingResource(core.MemoryResource):
    """A host resource that lists its deallocations."""

    is_device_accessible, is_host_accessible, device_id = False, True, -1

    def __init__(self):
        self.storage, self.freed_sizes = ctypes.create_string_buffer(64), []

    def allocate(self, size, *, stream=None):
        return core.Buffer.from_handle(ctypes.addressof(self.storage), size, mr=self)

    def deallocate(self, ptr, size, *, stream=None):
        self.freed_sizes.append(size)


@fixture
def create_buffer(device, stream):
    buffer = device.allocate(16, stream=stream)
    buffer.fill(0, stream=stream)
    return buffer


@fixture
def create_pinned():
    buffer = core.LegacyPinnedMemoryResource().allocate(16)
    ctypes.memmove(int(buffer.handle), bytes(range(16)), 16)
    return buffer


@fixture
def create_built(device, config, no_op):
    builder = device.create_graph_builder().begin_building()
    core.launch(builder, config, no_op)
    return builder.end_building()


@fixture
def create_child():
    child = graph_module.GraphDefinition()
    child.empty()
    return child


@fixture
def create_cuda_array(matrix_buffer):
    interface = {"shape": (4, 8), "typestr": "<f4", "data": (int(matrix_buffer.handle), False), "version": 3}
    return types.SimpleNamespace(__cuda_array_interface__=interface, owner=matrix_buffer)


ARRAY_OPTIONS = {"shape": (4, 2), "format": "uint8", "num_channels": 2, "is_surface_load_store": True}
define_fixtures(
    device=lambda: core.Device(0),
    arch=lambda device: f"sm_{device.arch}",
    stream=lambda device: device.create_stream(),
    foreign_stream=lambda stream: wrap_stream(stream.__cuda_stream__()),
    event=lambda stream: stream.record(),
    ipc_event=lambda stream: stream.record(options=core.EventOptions(ipc_enabled=True)),
    sm_group=lambda device: device.resources.sm.split(core.SMResourceOptions(count=8))[0][0],
    green_context=lambda device, sm_group: device.create_context(core.ContextOptions(resources=[sm_group])),
    pool=lambda device: core.DeviceMemoryResource(device, core.DeviceMemoryResourceOptions()),
    ipc_pool=lambda device: core.DeviceMemoryResource(device, {"ipc_enabled": True, "max_size": 1 << 25}),
    ipc_buffer=lambda ipc_pool, stream: ipc_pool.allocate(16, stream=stream),
    pinned_pool=lambda: core.PinnedMemoryResource({"ipc_enabled": True, "max_size": 1 << 25}),
    managed_pool=lambda: core.ManagedMemoryResource({}),
    managed=lambda managed_pool, stream: managed_pool.allocate(4096, stream=stream),
    virtual_resource=lambda device: core.VirtualMemoryResource(device),
    virtual=lambda virtual_resource: virtual_resource.allocate(16),
    user_resource=lambda: RecordingResource(),
    matrix_buffer=lambda device, stream: device.allocate(1024, stream=stream),
    host_array=lambda: np.arange(6, dtype="f4").reshape(2, 3),
    view=lambda matrix_buffer: utils.StridedMemoryView.from_buffer(matrix_buffer, (4, 8), dtype=np.dtype("f4")),
    cubin=lambda: compile_source("cubin"),
    ptx=lambda: compile_source("ptx", relocatable_device_code=True),
    ltoir=lambda: compile_source("ltoir", link_time_optimization=True),
    options=lambda arch: ProgramOptions(arch=arch),
    program=lambda options: Program("", "c++", options),
    linker=lambda ptx, arch: core.Linker(ptx, options=core.LinkerOptions(arch=arch)),
    directory=lambda: tempfile.mkdtemp(dir="."),
    memory_cache=lambda: utils.InMemoryProgramCache(),
    file_cache=lambda directory: utils.FileStreamProgramCache(directory),
    store=lambda: get_kernel("store"),
    no_op=lambda: get_kernel("no_op"),
    config=lambda: LaunchConfig(grid=1, block=1),
    ParamHolder=lambda: pkgutil.resolve_name("cuda.core._kernel_arg_handler:ParamHolder"),
    calls=lambda: [],
    callback=lambda calls: lambda: calls.append(1),
    c_callback=lambda calls: ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: calls.append(data is None)),
    builder=lambda device: device.create_graph_builder(),
    building=lambda device: device.create_graph_builder().begin_building(),
    capture_condition=lambda building: building.create_condition(1),
    graph=lambda built: built.complete(),
    definition=lambda: graph_module.GraphDefinition(),
    condition=lambda definition: definition.create_condition(1),
    node=lambda definition: definition.empty(),
    kernel_node=lambda definition, config, store, buffer: definition.launch(config, store, buffer, np.int32(1)),
    memset_node=lambda definition, buffer: definition.memset(buffer, 1, 16),
    memcpy_node=lambda definition, buffer, pinned: definition.memcpy(buffer, pinned, 16),
    host_node=lambda definition, callback: definition.callback(callback),
    record_node=lambda definition, event: definition.record(event),
    wait_node=lambda definition, event: definition.wait(event),
    child_node=lambda definition, child: definition.embed(child),
    instantiate=lambda definition: lambda node: definition.instantiate()[node],
    array=lambda device: device.create_opaque_array(texture_module.OpaqueArrayOptions(**ARRAY_OPTIONS)),
    mipmap=lambda device: device.create_mipmapped_array(
        texture_module.MipmappedArrayOptions(**ARRAY_OPTIONS, num_levels=2)
    ),
    descriptor=lambda array: texture_module.ResourceDescriptor.from_opaque_array(array),
)
