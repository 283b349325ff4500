# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Capture a memset and a copy into a graph with the runtime API, and launch it."""

from typing import Any

import numpy as np
from cuda.bindings import runtime


def check_status(result: tuple[Any, ...]) -> Any:
    status, *outputs = result
    if status:
        raise RuntimeError(f"{status.name}: {status.__doc__}")
    return outputs[0] if len(outputs) == 1 else outputs


host = np.zeros(4096, np.uint8)
memory, stream = check_status(runtime.cudaMalloc(host.nbytes)), check_status(runtime.cudaStreamCreate())

check_status(runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal))
check_status(runtime.cudaMemsetAsync(memory, 7, host.nbytes, stream))
check_status(runtime.cudaMemcpyAsync(host, memory, host.nbytes, runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost, stream))
graph = check_status(runtime.cudaStreamEndCapture(stream))

executable = check_status(runtime.cudaGraphInstantiate(graph, 0))
check_status(runtime.cudaGraphLaunch(executable, stream))
check_status(runtime.cudaStreamSynchronize(stream))
print(check_status(runtime.cudaGraphGetNodes(graph))[1], "nodes wrote", host[-1])

check_status(runtime.cudaGraphExecDestroy(executable))
check_status(runtime.cudaGraphDestroy(graph))
check_status(runtime.cudaStreamDestroy(stream))
check_status(runtime.cudaFree(memory))
