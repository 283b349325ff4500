# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from cudagen import generate, spec, variants
from cudagen.build_support.extensions import SOURCE_DIRECTORY, setup_package
from cudagen.build_support.pyx_stubs import generate_stubs

variant = variants.get_selected_variant()
driver_spec = spec.load_spec("driver")
dlpack_include_directory = Path(str(metadata.distribution("apache-tvm-ffi").locate_file("tvm_ffi/include")))

setup_package(
    "cuda-core",
    variant,
    generate_files=lambda: generate.generate_declarations([driver_spec], variant) | generate_stubs(SOURCE_DIRECTORY),
    generated_modules=[],
    package_directory="cuda/core",
    include_directories=(Path("compat", f"cu{variant.major}"), dlpack_include_directory),
    # annotation_typing is off because annotations are only for type checkers; C types are declared with cdef.
    # use_switch is off because Cython 3.3 miscompiles `a if x in (1, 2) else b` on Python objects, causing a crash.
    directives=(
        "annotation_typing=False",
        "embedsignature=True",
        "embedsignature.format=clinic",
        "optimize.use_switch=False",
    ),
    setup_requires=variant.get_requirements(driver_spec.extras),
)
