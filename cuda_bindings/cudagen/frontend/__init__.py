# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The front end: preprocesses and parses the headers of one library into a `model.Library`."""
