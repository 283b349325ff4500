# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# The list of public names, for type checkers and for _base/lazy_import.py.

from cuda.core._interop.view_arguments import args_viewable_as_strided_memory as args_viewable_as_strided_memory
from cuda.core._memory.copies import copy_batch as copy_batch
from cuda.core._memory.copy_options import CopyOptions as CopyOptions
from cuda.core._memory.copy_options import MemcpyOverlapMode as MemcpyOverlapMode
from cuda.core._memory.copy_options import MemcpySrcAccessOrder as MemcpySrcAccessOrder
from cuda.core._memory.managed import discard_batch as discard_batch
from cuda.core._memory.managed import discard_prefetch_batch as discard_prefetch_batch
from cuda.core._memory.managed import prefetch_batch as prefetch_batch
from cuda.core._memoryview import StridedMemoryView as StridedMemoryView
from cuda.core._program.cache.api import FileStreamProgramCache as FileStreamProgramCache
from cuda.core._program.cache.api import InMemoryProgramCache as InMemoryProgramCache
from cuda.core._program.cache.api import ProgramCacheResource as ProgramCacheResource
from cuda.core._program.cache.api import make_program_cache_key as make_program_cache_key
from cuda.core._runtime.deferred_release import get_pending_release_statistics as get_pending_release_statistics
