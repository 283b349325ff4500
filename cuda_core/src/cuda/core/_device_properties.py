# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Queries of a device's identity and attributes.

Each annotation of DeviceProperties defines a property that reads the CU_DEVICE_ATTRIBUTE_* of the same name.
"""

import functools
from typing import Any, NamedTuple

from cuda.bindings import driver
from cuda.core._base.errors import handle_return
from cuda.core._runtime.current_device import resolve_device_id

# These attributes can change while the process runs. All others are cached.
UNCACHED_ATTRIBUTES = {
    "clock_rate",
    "memory_clock_rate",
    "compute_mode",
    "kernel_exec_timeout",
    "single_to_double_precision_perf_ratio",
}
# The value of an attribute that the driver or the bindings do not support, if that value is not 0.
UNSUPPORTED_DEFAULTS = {"host_numa_id": -1, "numa_id": -1, "mem_sync_domain_count": 1}


class ComputeCapability(NamedTuple):
    major: int
    minor: int


# numba-cuda pickles it in its cache index, which both this package and NVIDIA's must be able to load.
ComputeCapability.__module__ = "cuda.core._utils.cuda_utils"


def query_name(device_id: int) -> str:
    return str(handle_return(driver.cuDeviceGetName(256, device_id)).partition(b"\0")[0], "utf-8")


def query_pci_bus_id(device_id: int) -> str:
    return str(handle_return(driver.cuDeviceGetPCIBusId(32, device_id)).partition(b"\0")[0], "utf-8")


def query_uuid(device_id: int) -> str:
    import uuid

    # In CUDA 12, the unversioned function returns the UUID of the parent GPU for a MIG instance.
    query = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return str(uuid.UUID(bytes=handle_return(query(device_id)).bytes))


def find_device_id(uuid: str) -> int | None:
    """Return the ID of the visible device with this UUID, or None."""
    resolve_device_id(0)  # Initializes the driver.
    device_ids = range(handle_return(driver.cuDeviceGetCount()))
    return next((device_id for device_id in device_ids if query_uuid(device_id) == uuid), None)


@functools.cache
def query_compute_capability(device_id: int) -> ComputeCapability:
    properties = DeviceProperties(device_id)
    return ComputeCapability(properties.compute_capability_major, properties.compute_capability_minor)


@functools.cache
def query_arch(device_id: int) -> str:
    """Return the compute capability as in "sm_90", without the prefix."""
    return "{}{}".format(*query_compute_capability(device_id))


class AttributeDescriptor:
    """A non-data descriptor, so a value that it caches in the instance dictionary takes precedence over it."""

    def __init__(self, name: str, value_type: type) -> None:
        self.name, self.value_type = name, value_type
        self.attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}", None)

    def __get__(self, properties: "DeviceProperties | None", owner: type | None = None) -> Any:
        if properties is None:
            return self
        value = UNSUPPORTED_DEFAULTS.get(self.name, 0)
        if self.attribute is not None:
            result = driver.cuDeviceGetAttribute(self.attribute, vars(properties)["_device_id"])
            if result[0] != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                value = handle_return(result, "reading a device's property")
        if self.name not in UNCACHED_ATTRIBUTES:
            vars(properties)[self.name] = self.value_type(value)
        return self.value_type(value)


class DeviceProperties:
    """The attributes of a device (cuDeviceGetAttribute). Obtain it from Device.properties."""

    async_engine_count: int
    can_flush_remote_writes: bool
    can_map_host_memory: bool
    can_tex2d_gather: bool
    can_use_64_bit_stream_mem_ops: bool
    can_use_host_pointer_for_registered_mem: bool
    can_use_stream_wait_value_nor: bool
    clock_rate: int
    cluster_launch: bool
    compute_capability_major: int
    compute_capability_minor: int
    compute_mode: int
    compute_preemption_supported: bool
    concurrent_kernels: bool
    concurrent_managed_access: bool
    cooperative_launch: bool
    d3d12_cig_supported: bool
    deferred_mapping_cuda_array_supported: bool
    direct_managed_mem_access_from_host: bool
    dma_buf_supported: bool
    ecc_enabled: bool
    generic_compression_supported: bool
    global_l1_cache_supported: bool
    global_memory_bus_width: int
    gpu_direct_rdma_flush_writes_options: int
    gpu_direct_rdma_supported: bool
    gpu_direct_rdma_with_cuda_vmm_supported: bool
    gpu_direct_rdma_writes_ordering: int
    gpu_overlap: bool
    gpu_pci_device_id: int
    gpu_pci_subsystem_id: int
    handle_type_fabric_supported: bool
    handle_type_posix_file_descriptor_supported: bool
    handle_type_win32_handle_supported: bool
    handle_type_win32_kmt_handle_supported: bool
    host_alloc_dma_buf_supported: bool
    host_memory_pools_supported: bool
    host_native_atomic_supported: bool
    host_numa_id: int
    host_numa_memory_pools_supported: bool
    host_numa_multinode_ipc_supported: bool
    host_numa_virtual_memory_management_supported: bool
    host_register_supported: bool
    host_virtual_memory_management_supported: bool
    integrated: bool
    ipc_event_supported: bool
    kernel_exec_timeout: bool
    l2_cache_size: int
    local_l1_cache_supported: bool
    managed_memory: bool
    max_access_policy_window_size: int
    max_block_dim_x: int
    max_block_dim_y: int
    max_block_dim_z: int
    max_blocks_per_multiprocessor: int
    max_grid_dim_x: int
    max_grid_dim_y: int
    max_grid_dim_z: int
    max_persisting_l2_cache_size: int
    max_pitch: int
    max_registers_per_block: int
    max_registers_per_multiprocessor: int
    max_shared_memory_per_block: int
    max_shared_memory_per_block_optin: int
    max_shared_memory_per_multiprocessor: int
    max_threads_per_block: int
    max_threads_per_multiprocessor: int
    maximum_surface1d_layered_layers: int
    maximum_surface1d_layered_width: int
    maximum_surface1d_width: int
    maximum_surface2d_height: int
    maximum_surface2d_layered_height: int
    maximum_surface2d_layered_layers: int
    maximum_surface2d_layered_width: int
    maximum_surface2d_width: int
    maximum_surface3d_depth: int
    maximum_surface3d_height: int
    maximum_surface3d_width: int
    maximum_surfacecubemap_layered_layers: int
    maximum_surfacecubemap_layered_width: int
    maximum_surfacecubemap_width: int
    maximum_texture1d_layered_layers: int
    maximum_texture1d_layered_width: int
    maximum_texture1d_linear_width: int
    maximum_texture1d_mipmapped_width: int
    maximum_texture1d_width: int
    maximum_texture2d_gather_height: int
    maximum_texture2d_gather_width: int
    maximum_texture2d_height: int
    maximum_texture2d_layered_height: int
    maximum_texture2d_layered_layers: int
    maximum_texture2d_layered_width: int
    maximum_texture2d_linear_height: int
    maximum_texture2d_linear_pitch: int
    maximum_texture2d_linear_width: int
    maximum_texture2d_mipmapped_height: int
    maximum_texture2d_mipmapped_width: int
    maximum_texture2d_width: int
    maximum_texture3d_depth: int
    maximum_texture3d_depth_alternate: int
    maximum_texture3d_height: int
    maximum_texture3d_height_alternate: int
    maximum_texture3d_width: int
    maximum_texture3d_width_alternate: int
    maximum_texturecubemap_layered_layers: int
    maximum_texturecubemap_layered_width: int
    maximum_texturecubemap_width: int
    mem_decompress_algorithm_mask: int
    mem_decompress_maximum_length: int
    mem_sync_domain_count: int
    memory_clock_rate: int
    memory_pools_supported: bool
    mempool_supported_handle_types: int
    mps_enabled: bool
    multi_gpu_board: bool
    multi_gpu_board_group_id: int
    multicast_supported: bool
    multiprocessor_count: int
    numa_config: int
    numa_id: int
    only_partial_host_native_atomic_supported: bool
    pageable_memory_access: bool
    pageable_memory_access_uses_host_page_tables: bool
    pci_bus_id: int
    pci_device_id: int
    pci_domain_id: int
    read_only_host_register_supported: bool
    reserved_shared_memory_per_block: int
    single_to_double_precision_perf_ratio: int
    sparse_cuda_array_supported: bool
    stream_priorities_supported: bool
    surface_alignment: int
    tcc_driver: bool
    tensor_map_access_supported: bool
    texture_alignment: int
    texture_pitch_alignment: int
    timeline_semaphore_interop_supported: bool
    total_constant_memory: int
    unified_addressing: bool
    unified_function_pointers: bool
    virtual_memory_management_supported: bool
    vulkan_cig_supported: bool
    warp_size: int

    def __init__(self, device_id: int) -> None:
        vars(self)["_device_id"] = device_id

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a device's properties are read-only, so {name} cannot be set")

    def __repr__(self) -> str:
        return f"<DeviceProperties of device {vars(self)['_device_id']}>"


for _name, _value_type in DeviceProperties.__annotations__.items():
    setattr(DeviceProperties, _name, AttributeDescriptor(_name, _value_type))
