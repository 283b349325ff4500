# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._interop.view_import cimport StridedView

cdef object export_view(StridedView view, object max_version, object stream)
