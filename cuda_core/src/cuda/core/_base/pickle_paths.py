# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Keeps stored pickles loadable after a class has moved: a pickle names the module that defined its class."""

import sys

from cuda.core._base.lazy_import import create_module_getattr

# For each module of a released version that no longer exists: the present module of each of its picklable classes.
RELEASED_MODULES = {
    "cuda.core._errors": dict.fromkeys(["CUDAError", "CUDAOutOfMemoryError", "CUDAWarning", "NVRTCError"], "cuda.core"),
    "cuda.core._multiprocessors": {"SMResourceOptions": "cuda.core"},
    "cuda.core._partitions": dict.fromkeys(["ContextOptions", "WorkqueueResourceOptions"], "cuda.core"),
    "cuda.core._properties": {"DeviceProperties": "cuda.core._device_properties"},
}


def register_released_modules() -> None:
    for name, exports in RELEASED_MODULES.items():
        module = sys.modules[name] = type(sys)(name)
        vars(module)["__getattr__"] = create_module_getattr(vars(module), exports)
