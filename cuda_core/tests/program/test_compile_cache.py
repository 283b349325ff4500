# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The compile cache returns the same result as a new compilation. These tests need no GPU."""

import io
import os
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cuda.bindings import nvrtc
from cuda.core import NVRTCError, Program, ProgramOptions
from cuda.core._program.cache import cached_compile, line_search
from cuda.core._program.cache.api import InMemoryProgramCache, make_program_cache_key

pytestmark = pytest.mark.differs_from_nvidia

KERNEL = "\n__global__ void k(int* out) { *out = N; }\n"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Start with an empty cache and an empty working directory. Return the cache directory."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_PYTHON_COMPILE_CACHE", raising=False)
    (tmp_path / "wörk dir").mkdir()
    monkeypatch.chdir(tmp_path / "wörk dir")
    return tmp_path / "cache" / "cuda-python" / "compile-cache"


@pytest.fixture
def compile_calls(monkeypatch):
    """Return a list that records the arguments of each nvrtcCompileProgram call."""
    calls, original = [], nvrtc.nvrtcCompileProgram

    def record_call(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(nvrtc, "nvrtcCompileProgram", record_call)
    return calls


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Path(name).unlink()
        else:
            Path(name).write_text(text)


def compile_value(source="#define N 1001", cache=None, **options):
    """Compile `source` and return the value of the macro N in the resulting PTX."""
    code = Program(source + KERNEL, "c++", {"arch": "compute_80", **options}).compile("ptx", cache=cache).code
    return int(re.search(rb"mov\.[ub]32\s+%r\d+, (\d+);", code)[1])


DEFINE_1001, DEFINE_1002 = "#define N 1001\n", "#define N 1002\n"
HAS_INCLUDE_TEMPLATE = "#if __has_include({})\n" + DEFINE_1002 + "#else\n" + DEFINE_1001 + "#endif"
GUARDED = "#ifndef G\n#define G\n" + DEFINE_1001 + "#endif\n"
CHANGES = {
    "edited": ("#include <n.h>", {"a/n.h": DEFINE_1001}, {"a/n.h": DEFINE_1002}),
    "absolute": ('#include "{cwd}/n.h"', {"n.h": DEFINE_1001}, {"n.h": DEFINE_1002}),
    "nested": ("#include <x/h.h>", {"a/x/h.h": '#include "../n.h"', "a/n.h": DEFINE_1001}, {"a/n.h": DEFINE_1002}),
    "named by a macro": ("#define S(x) #x\n#include S(n.h)", {"b/n.h": DEFINE_1001}, {"a/n.h": DEFINE_1002}),
    "comments inside the directive": (
        "/* x */ # /**/ incl\\\nude /**/ <n.h>",
        {"b/n.h": DEFINE_1001},
        {"a/n.h": DEFINE_1002},
    ),
    "split over lines": ("#incl\\\nude <n.h>", {"b/n.h": DEFINE_1001}, {"a/n.h": DEFINE_1002}),
    "shadowed": ("#include <x/y/n.h>", {"b/x/y/n.h": DEFINE_1001}, {"a/x/y/n.h": DEFINE_1002}),
    "shadowed in the source's directory": ('#include "n.h"', {"a/n.h": DEFINE_1001}, {"n.h": DEFINE_1002}),
    "shadowed in a header's directory": (
        "#include <x/h.h>",
        {"b/x/h.h": '#include "n.h"', "a/n.h": DEFINE_1001},
        {"b/x/n.h": DEFINE_1002},
    ),
    "shadowed where a guard skipped it": (
        "#include <n.h>\n#include <x/h.h>",
        {"a/n.h": GUARDED, "a/x/h.h": '#include "n.h"'},
        {"a/x/n.h": "#undef N\n" + DEFINE_1002},
    ),
    "a toolkit header shadowed": (
        "#include <stdbool.h>\n#ifndef N\n" + DEFINE_1001 + "#endif",
        {},
        {"b/stdbool.h": DEFINE_1002},
    ),
    "unshadowed": ("#include <n.h>", {"a/n.h": DEFINE_1001, "b/n.h": DEFINE_1002}, {"a/n.h": None}),
    "empty before": ("#include <n.h>\n#ifndef N\n" + DEFINE_1001 + "#endif", {"a/n.h": ""}, {"a/n.h": DEFINE_1002}),
    "__has_include": (HAS_INCLUDE_TEMPLATE.format("<n.h>"), {}, {"b/n.h": ""}),
    "__has_include in quotes": ("#include <x/h.h>", {"a/x/h.h": HAS_INCLUDE_TEMPLATE.format('"n.h"')}, {"a/x/n.h": ""}),
    "__has_include in an elif": ("#if 0\n#el" + HAS_INCLUDE_TEMPLATE.format("<n.h>")[1:], {}, {"b/n.h": ""}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_header_change_invalidates_entry(change, compile_calls):
    source, before, after = CHANGES[change]
    source = source.replace("{cwd}", str(Path.cwd()))
    write_files(before)
    assert [compile_value(source, include_path=["a", Path("b").absolute()]) for _ in range(3)] == [1001] * 3
    write_files(after)
    assert [compile_value(source, include_path=["a", Path("b").absolute()]) for _ in range(2)] == [1002, 1002]
    assert len(compile_calls) == 2


@pytest.mark.parametrize(
    "source",
    [
        "#define H <n.h>\n" + HAS_INCLUDE_TEMPLATE.format("H"),
        "#define ASK __has_include\n" + HAS_INCLUDE_TEMPLATE.format("<n.h>").replace("__has_include", "ASK"),
        DEFINE_1001 + "__device__ char now[] = __TIME__;",
    ],
)
def test_untrackable_source_is_not_cached(source, compile_calls):
    assert [compile_value(source), compile_value(source), len(compile_calls)] == [1001, 1001, 2]


def test_pre_include_is_resolved_in_working_directory(monkeypatch):
    write_files({"n.h": DEFINE_1001, "other/n.h": DEFINE_1002})
    assert compile_value("", pre_include="n.h") == 1001
    monkeypatch.chdir("other")
    assert compile_value("", pre_include="n.h") == 1002


def test_header_content_invalidates_entry_and_mtime_does_not(compile_calls):
    write_files({"n.h": DEFINE_1001})
    before = Path("n.h").stat()
    compile_value('#include "n.h"')
    write_files({"n.h": DEFINE_1001, "unrelated.h": ""})
    assert (compile_value('#include "n.h"'), len(compile_calls)) == (1001, 1)
    write_files({"n.h": DEFINE_1002})
    os.utime("n.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compile_value('#include "n.h"') == 1002


def test_header_modified_during_compilation_is_not_cached(monkeypatch):
    write_files({"n.h": DEFINE_1001})
    original = nvrtc.nvrtcCompileProgram

    def compile_and_modify_header(*arguments):
        result = original(*arguments)
        write_files({"n.h": DEFINE_1002})
        return result

    with monkeypatch.context() as patch:
        patch.setattr(nvrtc, "nvrtcCompileProgram", compile_and_modify_header)
        assert compile_value('#include "n.h"') == 1001
    assert compile_value('#include "n.h"') == 1002


def test_deleted_header_raises_despite_cached_entry():
    write_files({"n.h": DEFINE_1001})
    compile_value('#include "n.h"')
    write_files({"n.h": None})
    with pytest.raises(NVRTCError, match=r"n\.h"):
        compile_value('#include "n.h"')


def test_options_are_part_of_key():
    assert [compile_value("", define_macro=("N", n)) for n in (1001, 1002, 1001)] == [1001, 1002, 1001]


@pytest.mark.parametrize("cache", [None, InMemoryProgramCache()])
def test_cache_hit_restores_symbols_log_and_signatures(cache, compile_calls):
    source = (
        'struct S { int a[3]; }; extern "C" __global__ void k(S*) { int unused; } template <int> __global__ void f() {}'
    )

    def compile_source():
        logs = io.StringIO()
        code = Program(source, "c++", {"arch": "sm_80"}).compile("cubin", ["f<1>"], logs, cache=cache)
        return code.code, code.symbol_mapping, code._type_infos, logs.getvalue()

    expected, count = compile_source(), len(compile_calls)
    assert (compile_source(), len(compile_calls)) == (expected, count)
    assert [(type.target.size, type.target.alignment) for type in expected[2]["k"].cxx_types] == [(12, 4)]
    assert "unused" in expected[3]


def test_explicit_cache_stores_binary_under_public_key(cache_directory):
    cache, options = InMemoryProgramCache(), ProgramOptions(arch="sm_80")
    code = Program(DEFINE_1001 + KERNEL, "c++", options).compile("cubin", cache=cache)
    key = make_program_cache_key(code=DEFINE_1001 + KERNEL, code_type="c++", options=options, target_type="cubin")
    assert (len(cache), cache[key], cache_directory.exists()) == (1, code.code, False)


def test_handle_refers_to_compiled_program_after_cache_hit():
    for _ in range(2):
        program = Program(DEFINE_1001 + KERNEL, "c++", {"arch": "compute_80"})
        code = program.compile("ptx").code
        assert nvrtc.nvrtcGetPTXSize(program.handle)[1] == len(code)


def test_option_with_output_file_bypasses_cache():
    for _ in range(2):
        compile_value(time="times.csv")
        Path("times.csv").unlink()


def test_corrupt_entry_is_recompiled(cache_directory, compile_calls):
    generator = random.Random(5)
    compile_value()
    for iteration in range(12):
        file = generator.choice(sorted(cache_directory.rglob("?" * 64 + "*")))
        data = bytearray(file.read_bytes())
        index = generator.randrange(len(data))
        file.write_bytes(
            [data[:index], data + b"x", data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]][iteration % 3]
        )
        (cache_directory / "v1" / "total").write_bytes(generator.randbytes(iteration))
        cached_compile.validated_entries.clear()
        assert (compile_value(), compile_value(), len(compile_calls)) == (1001, 1001, iteration + 2)


def test_fuzzed_entry_is_rejected():
    generator, cache = random.Random(11), InMemoryProgramCache()
    compile_value(cache=cache)
    valid_entries = dict(cache._entries)
    key = min(valid_entries, key=len)
    for _ in range(3000):
        name = generator.choice([*valid_entries])
        data = bytearray(valid_entries[name])
        index = generator.randrange(len(data))
        data[index : index + generator.choice([0, 1, 40, 9999])] = generator.randbytes(generator.randrange(3))
        cache.update(valid_entries | {name: data})
        assert (cached_compile._load_entry(cache, key) is None) == (data != valid_entries[name])


def test_modified_binary_invalidates_validated_metadata(compile_calls):
    cache = InMemoryProgramCache()
    assert [compile_value(cache=cache) for _ in range(3)] == [1001] * 3
    (key,) = [key for key in cache._entries if len(key) == 32]
    cache[key] = cache[key].replace(b"1001", b"1002")
    assert (compile_value(cache=cache), len(compile_calls)) == (1001, 2)


def test_validated_entry_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cached_compile, "MAX_VALIDATED_BYTES", 8000)
    assert [compile_value(f"#define N {n}") for n in range(1000, 1004) for _ in range(2)][::2] == [*range(1000, 1004)]
    assert 1 <= len(cached_compile.validated_entries) <= 2


def test_deleted_cache_directory_is_recreated(cache_directory, compile_calls):
    compile_value()
    shutil.rmtree(cache_directory)
    assert (compile_value(), compile_value(), len(compile_calls)) == (1001, 1001, 2)


def test_line_search_matches_naive_search():
    generator = random.Random(10)
    for _ in range(3000):
        text = bytes(generator.choices(b"ab\n\0L ", k=generator.randrange(40)))
        lines = text.split(b"\n")
        expected = [line for n, line in enumerate(lines) if b"ab" in line or (n and line.startswith(b"L "))]
        assert line_search.find_matching_lines(text, (b"\nL ", b"ab")).split(b"\n") == [b"", *expected, b""]


def test_compilation_succeeds_with_unwritable_cache(monkeypatch, cache_directory):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert (compile_value(), [file.name for file in (cache_directory / "v1").iterdir()]) == (1001, ["total"])
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert compile_value() == 1001


def test_cache_is_private_and_ignored_if_writable_by_others(cache_directory, compile_calls):
    compile_value()
    assert {file.stat().st_mode & 0o77 for file in (cache_directory, *cache_directory.rglob("*"))} == {0}
    cache_directory.chmod(0o777)
    assert (compile_value(), len(compile_calls)) == (1001, 2)


def test_environment_variable_and_no_cache_disable_cache(cache_directory, monkeypatch):
    compile_value(no_cache=True)
    monkeypatch.setenv("CUDA_PYTHON_COMPILE_CACHE", "0")
    compile_value()
    assert not cache_directory.exists()


def test_threads_track_dependencies_independently():
    def compile_in_threads():
        with ThreadPoolExecutor(4) as pool:
            return [*pool.map(lambda index: compile_value(f'#include "{index}.h"'), range(4))]

    for base in (1000, 2000):
        write_files({f"{index}.h": f"#define N {base + index}" for index in range(4)})
        assert compile_in_threads() == compile_in_threads() == [*range(base, base + 4)]


def test_cache_is_shared_by_processes_but_separate_for_simulator(run_python):
    code = """
        from cuda.core import Program
        from cuda.bindings import nvrtc
        original = nvrtc.nvrtcCompileProgram
        def report_call(*arguments):
            print("compiled")
            return original(*arguments)
        nvrtc.nvrtcCompileProgram = report_call
        Program("#include <stdint.h>", "c++", {"arch": "sm_80"}).compile("cubin")
    """
    assert [run_python(code, CUDA_PYTHON_SIMULATE=value) for value in "010"] == ["compiled", "compiled", ""]
