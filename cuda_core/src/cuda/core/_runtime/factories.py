# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Late-bound constructors of upper layers, for a method that returns an object of one, such as Stream.device.

This table is the only way in which a layer refers to a higher one. Each name is imported on first use, and is a plain
attribute of this module afterwards.
"""

from collections.abc import Callable
from typing import Any

from cuda.core._base.lazy_import import create_module_getattr

FACTORY_MODULES = {
    "CupyAdapter": "cuda.core._interop.cupy_adapter",
    "Device": "cuda.core._device",
    "JaxAdapter": "cuda.core._interop.jax_adapter",
    "TorchAdapter": "cuda.core._interop.torch_adapter",
    "create_builder": "cuda.core.graph._builder",
    "create_green_stream": "cuda.core._stream",
    "create_mipmapped_array": "cuda.core.texture._arrays",
    "create_opaque_array": "cuda.core.texture._arrays",
    "create_surface_object": "cuda.core.texture._objects",
    "create_texture_object": "cuda.core.texture._objects",
}

__getattr__: Callable[[str], Any] = create_module_getattr(globals(), FACTORY_MODULES)
