# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# In CUDA 12 the unsuffixed names of these functions refer to an older ABI, so alias the versions that match CUDA 13.
from cuda.bindings.cydriver cimport cuGraphAddDependencies_v2 as cuGraphAddDependencies
from cuda.bindings.cydriver cimport cuGraphAddNode_v2 as cuGraphAddNode
from cuda.bindings.cydriver cimport cuGraphNodeGetDependencies_v2 as cuGraphNodeGetDependencies
from cuda.bindings.cydriver cimport cuGraphNodeGetDependentNodes_v2 as cuGraphNodeGetDependentNodes
from cuda.bindings.cydriver cimport cuGraphRemoveDependencies_v2 as cuGraphRemoveDependencies
from cuda.bindings.cydriver cimport cuStreamGetCaptureInfo_v3 as cuStreamGetCaptureInfo
from cuda.bindings.cydriver cimport cuStreamUpdateCaptureDependencies_v2 as cuStreamUpdateCaptureDependencies
