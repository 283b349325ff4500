# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from cudagen import generate, spec, variants
from cudagen.build_support.extensions import setup_package

variant = variants.get_selected_variant()
specs = spec.load_buildable_specs()
toolkit_requirement = variant.format_toolkit_requirement(["nvrtc", "nvjitlink", "nvvm", "nvfatbin", "cufile"])

setup_package(
    "cuda-bindings",
    variant,
    generate_files=lambda: generate.generate_bindings(specs, variant),
    generated_modules=generate.get_module_names(specs),
    static_libraries=generate.get_static_libraries(specs),
    # -O1 halves the compile time of this module, and its calls take the same time as with -O2.
    module_flags={"cuda.bindings._v2.driver": ["-O1"]},
    package_directory="cuda/bindings",
    extras_require={"all": [f"{toolkit_requirement}=={variant.major}.*"], "simulator": ["lark>=1.2", "llvmlite>=0.45"]},
    setup_requires=variant.get_requirements({extra for library in spec.load_all_specs() for extra in library.extras}),
)
