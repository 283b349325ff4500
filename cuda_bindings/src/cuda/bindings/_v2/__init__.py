# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Snake-case versions of `driver` and `nvrtc`, whose functions raise instead of returning a status."""
