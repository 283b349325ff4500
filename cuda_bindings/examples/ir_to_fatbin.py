# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compile LLVM IR to PTX with NVVM, link it to a cubin with nvJitLink, and pack both with nvFatbin. Needs no GPU."""

from cuda.bindings import nvfatbin, nvjitlink, nvvm, utils

IR = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-\
v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
define void @answer(i32* %out) {
  store i32 42, i32* %out
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @answer, !"kernel", i32 1}
!nvvmir.version = !{!1}
!1 = !{i32 2, i32 0}
"""

program = nvvm.create_program()
nvvm.add_module_to_program(program, IR.encode(), len(IR), "answer.ll")
nvvm.compile_program(program, 1, ["-arch=compute_80"])
ptx = bytearray(nvvm.get_compiled_result_size(program))
nvvm.get_compiled_result(program, ptx)
nvvm.destroy_program(program)
print("PTX", utils.get_ptx_ver(ptx.decode()))

linker = nvjitlink.create(1, ["-arch=sm_80"])
nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), "answer.ptx")
nvjitlink.complete(linker)
cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
nvjitlink.get_linked_cubin(linker, cubin)
nvjitlink.destroy(linker)

fatbin_builder = nvfatbin.create([], 0)
nvfatbin.add_cubin(fatbin_builder, cubin, len(cubin), "80", "answer")
nvfatbin.add_ptx(fatbin_builder, ptx, len(ptx), "80", "answer", "")
fatbin = bytearray(nvfatbin.size(fatbin_builder))
nvfatbin.get(fatbin_builder, fatbin)
nvfatbin.destroy(fatbin_builder)
print(f"a fatbin of {len(fatbin)} bytes")
