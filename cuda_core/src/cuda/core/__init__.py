# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Pythonic access to CUDA. An independent implementation, not NVIDIA's product."""

from cuda.core._base import lazy_import as _lazy_import
from cuda.core._base import pickle_paths as _pickle_paths
from cuda.core._base.version_check import __version__ as __version__

_lazy_import.install_lazy_exports(globals())
_pickle_paths.register_released_modules()
