# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers: one function for each kind of parameter, which emits the conversion between Python and C.

The keyword arguments of a marshaller are the options of a spec rule. No marshaller depends on a function name.
"""

# Importing these modules registers their marshallers.
from . import arrays, attributes, buffers, callbacks, structs, values, variable_length  # noqa: F401
