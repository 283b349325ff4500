# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Every public name imports with only the packages that cuda-core's metadata requires."""

import pytest


@pytest.mark.differs_from_nvidia
def test_public_names_import_only_declared_dependencies(run_python):
    code = """
        import importlib, re, sys
        from importlib import metadata

        requirements = [line for line in metadata.requires("cuda-core") if "extra ==" not in line]
        declared = {"cuda", *sys.stdlib_module_names, *[re.match(r"[\\w-]+", line)[0] for line in requirements]}

        class UndeclaredImportBlocker:
            def find_spec(self, name, path, target=None):
                if name.partition(".")[0] not in declared and not name.startswith("_sysconfigdata"):
                    raise ModuleNotFoundError(f"{name} is not a dependency of cuda-core", name=name)

        sys.meta_path.insert(0, UndeclaredImportBlocker())
        for suffix in ("", ".utils", ".graph", ".texture", ".system", ".checkpoint", ".typing"):
            exec(f"from cuda.core{suffix} import *")
        print(StridedMemoryView.__name__, TensorMapDescriptor.__name__)
    """
    assert run_python(code) == "StridedMemoryView TensorMapDescriptor"
