// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

#pragma once

// Under NVRTC, libcu++ also declares the global C names, so separate declarations would conflict.
// It defines int64_t as long long, whereas glibc defines it as long.
#include <cuda/std/cstdint>
