# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The cache stores that Program.compile() accepts, and make_program_cache_key()."""

import fcntl
import functools
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from cuda.core import ObjectCode, ProgramOptions
from cuda.core.utils import FileStreamProgramCache, InMemoryProgramCache, make_program_cache_key


@pytest.fixture(params=["memory", "files"])
def create_cache(request, tmp_path):
    return InMemoryProgramCache if request.param == "memory" else functools.partial(FileStreamProgramCache, tmp_path)


def test_cache_maps_keys_to_bytes(create_cache, tmp_path):
    (tmp_path / "k.cubin").write_bytes(b"file")
    with create_cache() as cache:
        cache.update({"é/..": bytearray(b"a"), b"code": ObjectCode.from_cubin(str(tmp_path / "k.cubin"))})
        assert (cache["é/..".encode()], cache["code"], cache.get("no", b"default"), len(cache)) == (
            (b"a", b"file", b"default", 2)
        )
        del cache["code"]
        with pytest.raises(KeyError):
            del cache["code"]
        cache.clear()
        assert (len(cache), (tmp_path / "k.cubin").exists()) == (0, True)


def test_invalid_input_is_rejected(create_cache):
    with pytest.raises(ValueError, match="positive"):
        create_cache(max_size_bytes=0)
    for key, value in [(1, b""), ("key", "text")]:
        with pytest.raises(TypeError):
            create_cache()[key] = value


@pytest.mark.differs_from_nvidia
def test_random_operations_match_lru_model(create_cache):
    generator, cache, model = random.Random(7), create_cache(max_size_bytes=100), {}
    for _ in range(400):
        key = str(generator.randrange(8))
        if generator.random() < 0.5:
            assert cache.get(key) == model.get(key)
            model |= {key: model.pop(key)} if key in model else {}
            continue
        cache[key] = value = generator.randbytes(generator.choice([1, 20, 30, 45, 101]))
        model.pop(key, None)
        model |= {key: value} if len(value) <= 100 else {}
        while sum(map(len, model.values())) > 100:
            del model[next(iter(model))]


WRITER = """
import itertools, sys
from cuda.core.utils import FileStreamProgramCache
cache = FileStreamProgramCache(sys.argv[1], max_size_bytes=1_000_000)
for n in itertools.count():
    cache[str(n % 8)] = bytes([n % 256]) * 200_000
    if n == 8:
        print(flush=True)
"""


@pytest.mark.differs_from_nvidia
def test_killed_writers_leave_complete_entries_within_limit(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE) for _ in range(2)]
    for writer in writers:
        with writer:
            writer.stdout.readline()
            time.sleep(0.03)
            writer.send_signal(signal.SIGKILL)
    cache = FileStreamProgramCache(tmp_path, max_size_bytes=1_000_000)
    values = [value for key in range(8) if (value := cache.get(str(key))) is not None]
    assert {(len(value), len(set(value))) for value in values} == {(200_000, 1)}
    cache["last"] = bytes(200_000)
    assert sum(file.stat().st_size for file in tmp_path.rglob("?" * 64 + "*")) <= 1_000_000


def get_total_size(directory):
    return sum(file.stat().st_size for file in directory.rglob("?" * 64))


@pytest.mark.differs_from_nvidia
def test_held_lock_does_not_block_writers(tmp_path):
    cache = FileStreamProgramCache(tmp_path, max_size_bytes=100)
    cache["old"] = bytes(60)
    for operation, expected in [(lambda: cache.update({"new": bytes(70)}), 70), (cache.clear, 0)]:
        with (tmp_path / "v1" / "total").open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            operation()
        assert get_total_size(tmp_path) == expected


STOPPING_WRITER = """
import os, signal, sys
from cuda.core.utils import FileStreamProgramCache
def stop_and_replace(*paths, replace=os.replace):
    os.kill(os.getpid(), signal.SIGSTOP)
    replace(*paths)
os.replace = stop_and_replace
FileStreamProgramCache(sys.argv[1], max_size_bytes=100)["stopped"] = b"s" * 40
"""


@pytest.mark.differs_from_nvidia
def test_stopped_writer_blocks_nothing_and_is_counted_after_it_resumes(tmp_path):
    cache = FileStreamProgramCache(tmp_path, max_size_bytes=100)
    writer = subprocess.Popen([sys.executable, "-c", STOPPING_WRITER, tmp_path])
    try:
        assert os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1])
        cache["running"] = b"r" * 40
        writer.send_signal(signal.SIGCONT)
        assert writer.wait(timeout=20) == 0
    finally:
        writer.kill()
    assert (cache["stopped"], cache["running"]) == (b"s" * 40, b"r" * 40)
    cache["last"] = bytes(40)
    assert get_total_size(tmp_path) == 80


def compute_key(code="", code_type="c++", target_type="cubin", name_expressions=(), extra_digest=None, **options):
    return make_program_cache_key(
        code=code,
        code_type=code_type,
        options=ProgramOptions(**{"arch": "sm_80", **options}),
        target_type=target_type,
        name_expressions=name_expressions,
        extra_digest=extra_digest,
    )


def test_every_input_changes_key():
    changes = [{}, {"code": " "}, {"code_type": "ptx"}, {"target_type": "ptx"}, {"name_expressions": ["f"]}]
    changes += [{"extra_digest": b"x"}, {"arch": "sm_90"}, {"ftz": True}, {"name": "a.cu"}, {"lineinfo": True}]
    keys = [compute_key(**change) for change in changes]
    assert keys == [compute_key(**change) for change in changes]
    assert (len(set(keys)), {*map(len, keys)}) == (len(changes), {32})


def test_equivalent_inputs_have_equal_keys():
    assert compute_key(code_type="C++", target_type="PTX", name=None) == compute_key(target_type="ptx")
    assert compute_key(code_type="PTX", target_type="Cubin") == compute_key(code_type="ptx")


@pytest.mark.parametrize(
    "arguments",
    [{"include_path": "a"}, {"time": "a"}, {"code_type": "c"}, {"code_type": "ptx", "target_type": "ltoir"}],
)
def test_uncacheable_options_are_rejected(arguments):
    with pytest.raises(ValueError, match=next(reversed(arguments))):
        compute_key(**arguments)
