# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A `numpy.recarray` subclass with faster field access, used for columns of nested structs."""

import numpy

from cpython.object cimport PyObject_GenericGetAttr

cdef object ndarray = numpy.ndarray, recarray = numpy.recarray, view = numpy.ndarray.view
# As in `numpy.recarray`, these attributes take precedence over a field of the same name.
cdef frozenset RECARRAY_ATTRIBUTES = frozenset(dir(recarray))
cdef dict record_dtypes = {}


class Columns(recarray):
    def __getattribute__(self, name):
        if name in RECARRAY_ATTRIBUTES:
            return PyObject_GenericGetAttr(self, name)
        base_array = view(self, ndarray)
        if name not in (base_array.dtype.names or ()):
            return recarray.__getattribute__(self, name)
        column = base_array[name]
        return column if column.dtype.names is None else as_columns(column)

    def __setattr__(self, name, value):
        if name not in RECARRAY_ATTRIBUTES and name in ((base_array := view(self, ndarray)).dtype.names or ()):
            base_array[name] = value
        else:
            recarray.__setattr__(self, name, value)

    def __reduce__(self):
        return view(self, recarray).__reduce__()


cpdef object as_columns(object array):
    dtype = record_dtypes.get(array.dtype)
    if dtype is None:
        dtype = record_dtypes[array.dtype] = numpy.dtype((numpy.record, array.dtype))
    return view(view(array, dtype), Columns)
