# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The objects of the simulated driver. `state.state` is the root of all of their mutable state."""
