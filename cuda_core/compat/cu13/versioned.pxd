# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Functions whose unsuffixed names refer to an older ABI in CUDA 12. See cu12/versioned.pxd.
from cuda.bindings.cydriver cimport (
    cuGraphAddDependencies,
    cuGraphAddNode,
    cuGraphNodeGetDependencies,
    cuGraphNodeGetDependentNodes,
    cuGraphRemoveDependencies,
    cuStreamGetCaptureInfo,
    cuStreamUpdateCaptureDependencies,
)
