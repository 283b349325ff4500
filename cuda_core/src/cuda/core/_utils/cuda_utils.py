# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Names that third-party packages import from this module, and that NVIDIA's pickles refer to."""

from cuda.core._base.errors import CUDAError, NVRTCError, handle_return
from cuda.core._device_properties import ComputeCapability

__all__ = ["CUDAError", "ComputeCapability", "NVRTCError", "handle_return"]
