# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Build steps that the setup.py of both packages share. They import none of the code generation layers."""
