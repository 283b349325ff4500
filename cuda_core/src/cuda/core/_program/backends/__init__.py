# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiler and linker backends: NVRTC, libNVVM, PTX, nvJitLink and the driver's linker."""
