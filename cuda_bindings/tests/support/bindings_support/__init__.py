# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Helpers for the tests of cuda.bindings. The pytest option `pythonpath` makes this package importable."""
