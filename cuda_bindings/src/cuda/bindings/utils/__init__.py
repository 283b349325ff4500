# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Utility functions for handles, PTX versions, NVVM options and environment variables."""

from cuda.bindings._internal.environment import envvar_bool
from cuda.bindings.utils._handles import get_cuda_native_handle
from cuda.bindings.utils._nvvm import check_nvvm_compiler_options
from cuda.bindings.utils._ptx import get_minimal_required_cuda_ver_from_ptx_ver, get_ptx_ver
from cuda.bindings.utils._version_check import warn_if_cuda_major_version_mismatch

__all__ = [
    "check_nvvm_compiler_options",
    "envvar_bool",
    "get_cuda_native_handle",
    "get_minimal_required_cuda_ver_from_ptx_ver",
    "get_ptx_ver",
    "warn_if_cuda_major_version_mismatch",
]
