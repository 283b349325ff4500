# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The manual's programs run, its links resolve, and the API reference is complete."""

import html
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.differs_from_nvidia

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# On these pages, a block with no import continues the previous block. On the others it is a fragment.
PAGES_WITH_CONTINUED_BLOCKS = {"tutorial", "launching", "devices", "memory", "arrays", "graphs", "textures"}
MODULES = ["", "graph", "texture", "utils", "checkpoint", "typing", "system", "system.typing", "system.exceptions"]


def extract_programs(page):
    programs = []
    for skipped, block in re.findall(r"(<!-- Not run: [^\n]*\n)?```python\n(.*?)```", page.read_text("utf-8"), re.S):
        if not skipped and block.startswith(("import ", "from ")):
            programs.append(block)
        elif not skipped and page.stem in PAGES_WITH_CONTINUED_BLOCKS:
            programs[-1] += block
    for number, program in enumerate(programs, 1):
        hardware_import = re.search(r"\bimport .*\b(torch|cupy|nvml|system)\b", program)
        marks = (
            [pytest.mark.cuda_hardware(f"{hardware_import[1]} cannot use the simulated device")]
            if hardware_import
            else []
        )
        yield pytest.param(program, id=f"{page.stem}-{number}", marks=marks)


@pytest.mark.gpu
@pytest.mark.parametrize("program", [item for page in PAGES for item in extract_programs(page)])
def test_documented_program_runs(program, run_python, request):
    for name in re.findall(r"^import (torch|cupy)", program, re.M):
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    if "resources.sm" in program:
        request.getfixturevalue("_true_partition_size")
    calls = [f"{name}()" for name in re.findall(r"^def (test_\w+)", program, re.M)]
    calls += [f"import asyncio; asyncio.run({name}())" for name in re.findall(r"^async def (\w+)", program, re.M)]
    assert run_python("\n".join([program, *calls, "print('The end')"])).endswith("The end")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", item.lower()).replace(" ", "-") for item in headings]


def test_tutorial_lists_every_example():
    listed = re.findall(r"`(\w+\.py)`", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("cuda_core/examples/*.py"))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """Return a function that reads the page of a module."""
    pytest.importorskip("pdoc")
    output_directory = tmp_path_factory.mktemp("reference")
    subprocess.run([sys.executable, ROOT / "tools/docs/reference.py", output_directory], check=True)
    return lambda name: (output_directory / f"{name.replace('.', '/')}.html").read_text("utf-8")


@pytest.mark.parametrize("name", [f"cuda.core.{item}".strip(".") for item in MODULES])
def test_reference_has_every_public_name_and_member(reference, name):
    module = importlib.import_module(name)
    expected = set(module.__all__)
    for item in module.__all__:
        cls = getattr(module, item)
        if isinstance(cls, type) and cls.__module__.startswith("cuda.core"):
            expected |= {f"{item}.{member}" for member in vars(cls) if not member.startswith("_")}
    assert expected - set(re.findall(r' id="([\w.]+)"', reference(name))) == set()


def test_reference_has_cython_signatures_and_returned_types(reference):
    def read_page_text(name):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reference(name))).split())

    assert "def fill(self, value: object, *, stream: Stream) -> None:" in read_page_text("cuda.core")
    assert "scale<float>" in read_page_text("cuda.core")
    for member in ("max_potential_block_size", "multiprocessor_count", "num_regs", "class MemoryInfo"):
        assert member in read_page_text("cuda.core.returned_types")
