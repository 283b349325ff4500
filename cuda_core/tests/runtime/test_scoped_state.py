# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A pushed context and a changed capture mode are restored on every path."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.differs_from_nvidia

SOURCES = sorted(Path(__file__).parents[2].glob("src/**/*.pyx"))
RESTORING_CALL = re.compile(r"( +)(pop_context_if_pushed|pop_context|restore_capture_mode|exit_explicit_close)\(")


def find_enclosing_blocks(lines, index):
    indentation = len(RESTORING_CALL.match(lines[index])[1])
    for line in reversed(lines[:index]):
        if line.strip() and len(line) - len(line.lstrip()) < indentation:
            indentation = len(line) - len(line.lstrip())
            yield line.strip()


def test_every_restoring_call_is_in_a_finally_block():
    calls = {
        f"{path.name}:{index + 1}": "finally:" in find_enclosing_blocks(lines, index)
        for path in SOURCES
        for lines in [path.read_text("utf-8").splitlines()]
        for index, line in enumerate(lines)
        if RESTORING_CALL.match(line)
    }
    assert len(calls) > 50
    assert [location for location, is_in_finally in calls.items() if not is_in_finally] == []


FAILING_CALL = """
    import sys
    from cuda.bindings import driver
    from cuda.core import Device

    device = Device(1)
    Device(0).set_current()
    expected = driver.cuCtxGetCurrent()[1]

    def raise_error(*arguments):
        raise RuntimeError("not supported by this driver")

    setattr(driver, sys.argv[1], raise_error)
    try:
        eval(sys.argv[2])
    except RuntimeError as error:
        print(error, driver.cuCtxGetCurrent()[1] == expected)
"""


@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("cuCtxGetStreamPriorityRange", "device.create_stream(options={'priority': 0})"),
        ("cuMemGetInfo", "device.allocate(2**50, stream=device.create_stream())"),
    ],
)
def test_context_is_restored_when_a_binding_raises(run_python, function, call):
    pytest.importorskip("lark", reason="needs cuda-bindings[simulator]")
    output = run_python(FAILING_CALL, function, call, CUDA_PYTHON_SIMULATE="1", CUDA_PYTHON_SIMULATE_DEVICES="2")
    assert output == "not supported by this driver True"
