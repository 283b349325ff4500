# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiler options of every extension module. This module imports no build tool, so that tests can read it."""

CYTHON_DIRECTIVES = "language_level=3,binding=False,auto_pickle=False,freethreading_compatible=True"
C_FLAGS = ["-O2", "-g0", "-Wall", "-fno-strict-aliasing", "-fno-plt", "-fvisibility=hidden", "-DNDEBUG"]
