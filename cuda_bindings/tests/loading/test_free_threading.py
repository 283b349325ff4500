# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Every extension module must declare that it does not need the GIL. Otherwise, importing it enables the GIL."""

import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import cuda.bindings
import pytest
from cudagen.build_support import flags

PACKAGE_ROOT = Path(__file__).parents[2]


def test_build_declares_every_module_free_threading_compatible():
    """Cython emits the Py_mod_gil slot only for free-threaded Python, so other builds can check only the directive."""
    directives = dict(directive.split("=") for directive in flags.CYTHON_DIRECTIVES.split(","))
    assert directives.get("freethreading_compatible") == "True"
    # A `# cython:` comment in a handwritten or generated module, or an argument in setup.py, could override it.
    sources = [PACKAGE_ROOT / "setup.py", *PACKAGE_ROOT.glob("src/**/*.pyx"), *PACKAGE_ROOT.glob("cudagen/**/*.py")]
    assert [path.name for path in sources if "freethreading_compatible" in path.read_text("utf-8")] == ["flags.py"]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_importing_every_extension_module_leaves_the_gil_disabled(run_python, monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    directory, suffix = Path(cuda.bindings.__path__[0]), EXTENSION_SUFFIXES[0]
    relative_paths = [str(path.relative_to(directory)) for path in directory.rglob(f"*{suffix}")]
    modules = ["cuda.bindings." + path.removesuffix(suffix).replace("/", ".") for path in relative_paths]
    assert "cuda.bindings.driver" in modules
    code = """
        import importlib, sys
        for name in sys.argv[1:]:
            importlib.import_module(name)
        print(sys._is_gil_enabled())
    """
    assert run_python(code, *modules) == "False"
