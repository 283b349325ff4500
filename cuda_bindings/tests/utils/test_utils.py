# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import random

import pytest
from bindings_support.recorder import write_memory
from cuda.bindings import driver, nvrtc, runtime, utils


def test_native_handle_accepts_only_driver_and_runtime_handles():
    class EventSubclass(driver.CUevent):
        pass

    handles = driver.CUstream(5), runtime.cudaArray_t(2**63), EventSubclass(7), driver.CUstream()
    assert [*map(utils.get_cuda_native_handle, handles)] == [5, 2**63, 7, 0]
    for other in (5, driver.CUdeviceptr(5), nvrtc.nvrtcProgram(5), None):
        with pytest.raises(TypeError, match="driver or runtime handle"):
            utils.get_cuda_native_handle(other)


def test_ptx_version_of_nvrtc_output_maps_to_its_cuda_version():
    _, program = nvrtc.nvrtcCreateProgram("__global__ void k() {}", "k.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, 0, None)
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    _, major, minor = nvrtc.nvrtcVersion()
    assert (
        utils.get_minimal_required_cuda_ver_from_ptx_ver(utils.get_ptx_ver(ptx.decode())) == 1000 * major + 10 * minor
    )
    assert [*map(utils.get_minimal_required_cuda_ver_from_ptx_ver, ("1.0", "6.3", "8.6"))] == [1000, 10000, 12070]
    with pytest.raises(ValueError, match=r"'8\.9' is not a PTX ISA version"):
        utils.get_minimal_required_cuda_ver_from_ptx_ver("8.9")


def test_ptx_version_in_a_comment_is_ignored():
    rng = random.Random(0)
    prefix_fragments = [
        "// .version 1.0\n",
        "/* .version 2.0\n */",
        "\r\n",
        "\t",
        "/* // */",
        "// /*\n",
        "\ufeff",
        "// é\r\n",
    ]
    for _ in range(300):
        prefix = "".join(rng.choices(prefix_fragments, k=rng.randrange(6)))
        assert utils.get_ptx_ver(f"{prefix}.version \t8.10\r\n.version 3.0") == "8.10"
        with pytest.raises(ValueError, match=r"no \.version"):
            utils.get_ptx_ver(prefix + "/* " * 1000)


def test_nvvm_options_are_validated():
    option_lists = [], ["-arch=compute_80"], ["-arch=compute_10"], ["-no-such-option"]
    assert [*map(utils.check_nvvm_compiler_options, option_lists)] == [True, True, False, False]
    with pytest.raises(TypeError, match="a list"):
        utils.check_nvvm_compiler_options("-g")


@pytest.mark.parametrize(("version_gap", "setting", "warning_count"), [(1000, "", 1), (1000, "1", 0), (0, "", 0)])
def test_older_driver_warns_once(driver_recorder, monkeypatch, recwarn, version_gap, setting, warning_count):
    driver_recorder.handlers["cuDriverGetVersion"] = lambda out: write_memory(
        out, "i", driver.CUDA_VERSION // 1000 * 1000 - version_gap
    )
    monkeypatch.setenv("CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING", setting)
    utils.warn_if_cuda_major_version_mismatch.cache_clear()
    for _ in range(2):
        utils.warn_if_cuda_major_version_mismatch()
    assert [warning.category for warning in recwarn] == [UserWarning] * warning_count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, True) for text in ("1", "2", "-1", "007", "0x10", "true", "TRUE", " yes ", "on")],
        *[(text, False) for text in ("0", "00", "0x0", "false", "No", "off\r\n")],
    ],
)
def test_envvar_bool_parses_integers_and_keywords(monkeypatch, text, expected):
    monkeypatch.setenv("FLAG", text)
    assert utils.envvar_bool("FLAG", not expected) is expected


@pytest.mark.parametrize("default", [False, True])
def test_envvar_bool_returns_default_if_unset_or_blank(monkeypatch, default):
    monkeypatch.delenv("FLAG", raising=False)
    assert utils.envvar_bool("FLAG", default) is default
    monkeypatch.setenv("FLAG", " ")
    assert utils.envvar_bool("FLAG", default) is default


@pytest.mark.parametrize("text", ["n", "disabled", "0.0"])
def test_envvar_bool_rejects_other_values(monkeypatch, text):
    monkeypatch.setenv("FLAG", text)
    with pytest.raises(ValueError, match=f"FLAG='{text}'"):
        utils.envvar_bool("FLAG")
