# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Access to the address stored in a handle."""

from cuda.bindings._internal.scalars cimport Handle, Scalar, load_scalar

cdef set handle_classes = set()


def get_cuda_native_handle(obj):
    """get_cuda_native_handle(obj)\n--\n\nReturn the address stored in the driver or runtime handle `obj`."""
    if type(obj) not in handle_classes:
        if not isinstance(obj, Handle) or not type(obj)._ctype.cls.__module__.endswith((".driver", ".runtime")):
            raise TypeError(
                f"get_cuda_native_handle() argument 'obj' must be a driver or runtime handle, not {type(obj).__name__}"
            )
        handle_classes.add(type(obj)._ctype.cls)
    return load_scalar(<Scalar>obj)
