# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The data classes that define a benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# The global variables of a timed statement.
Namespace = dict[str, Any]
NamespaceFactory = Callable[[Namespace], Namespace]


@dataclass(frozen=True)
class BenchmarkCase:
    """A Python statement, and a C baseline that makes the same CUDA calls.

    Attributes:
        name: The key in results.json. `--compare` matches cases by it, so renaming a case discards its history.
        statement: The Python statement to time.
        c_baseline: C code. It can use the namespace's handles, integers and structs (as pointers) by name, and a
            `cuda.core` object as its handle. If it is empty, the statement's entire time counts as overhead.
        prepare: Returns additional variables, from the namespace of the suite.
        alternative: Labels another implementation of the case with the same `name`, such as "Triton". The label
            "nvidia" replaces the unlabelled case on NVIDIA's packages.
        call_count: The number of executions of `statement` in one round.
        is_library_bound: The library's run time varies by more than the overhead. Such a case has no C baseline,
            and is reported separately by its total time.
    """

    name: str
    statement: str
    c_baseline: str = ""
    prepare: NamespaceFactory | None = None
    alternative: str = ""
    call_count: int = 200
    is_library_bound: bool = False


@dataclass(frozen=True)
class BenchmarkSuite:
    """Cases that share a namespace.

    Attributes:
        package: "bindings" or "core".
        prepare: Returns the namespace. It is called once per process.
        teardown: A statement that runs untimed after each round, so that work does not accumulate in a stream.
        header: The header that the C baselines include.
    """

    package: str
    prepare: Callable[[], Namespace]
    cases: list[BenchmarkCase]
    teardown: str = "pass"
    needs_gpu: bool = True
    header: str = "cuda.h"
