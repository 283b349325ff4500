// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

#pragma once

// bool, true and false are C++ keywords.
