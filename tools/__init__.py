# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The programs that the nox sessions run.

A subpackage imports only from earlier layers: common < backport, release, checks, docs < sessions.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# cudagen defines the CUDA variants and the version scheme, and is not installed in any environment.
sys.path.append(str(ROOT / "cuda_bindings"))
