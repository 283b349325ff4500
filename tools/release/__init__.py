# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Create maintenance branches, and validate, build, tag, publish and index releases."""
