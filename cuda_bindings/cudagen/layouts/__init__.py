# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Python names and type layouts: the data from which a generated module creates its classes at import time."""
