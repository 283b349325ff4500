# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# cudagen generates this module. PROTOTYPES maps each driver symbol to the CUDA version that introduced it and the type
# codes of its parameters.
PROTOTYPES: dict[str, tuple[int, list[str]]]
