# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The empty kernels that the launch cases of the bindings and of cuda.core share."""

# The C parameter types of each kernel, by case name.
SIGNATURES = {
    "0 arguments": [],
    "3 arguments": ["float*", "float", "int"],
    "16 arguments": ["float*", "float", "int", "double"] * 4,
    "512 ints": ["int"] * 512,
    "512 floats": ["float"] * 512,
    "512 pointers": ["float*"] * 512,
}
PTX_TYPES = {"float*": "u64", "float": "f32", "int": "u32", "double": "f64"}


def format_kernel_source(c_types: list[str]) -> str:
    return f'extern "C" __global__ void k({", ".join(c_types)}) {{}}'


def format_kernel_ptx(c_types: list[str]) -> bytes:
    parameters = ", ".join(f".param .{PTX_TYPES[c_type]} p{index}" for index, c_type in enumerate(c_types))
    return f".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k({parameters}) {{ ret; }}\n".encode()


def format_c_launch(c_types: list[str]) -> str:
    """Return the C baseline of a launch. It packs the arguments in its untimed setup."""
    return f"""
        static long long words[513]; static void *pointers[513];
        for (int i = 0; i < {len(c_types)}; i++) pointers[i] = &words[i]
        ---
        cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, stream, pointers, 0)
    """
