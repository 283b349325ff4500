# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Registers the nox sessions, which tools/sessions/ defines."""

# ruff: noqa: E402, F401

import sys
from pathlib import Path

import nox

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parent / "cuda_bindings")]

from tools.sessions import compatibility, docs, free_threading, install, lint, maintenance, packages, sanitizers

nox.options.reuse_venv = "yes"
nox.options.sessions = ["test", "lint"]
