# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles a PTX kernel to host machine code with LLVM. The entry point is `kernel.compile_kernel`."""
