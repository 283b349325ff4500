# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cpdef int copy_allocations(object stream, tuple sources, tuple targets, list copy_options) except -1
