# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Sessions that build both packages, then test, benchmark or demonstrate them."""

from collections.abc import Callable

import nox
from cudagen.variants import VARIANTS, Variant, get_selected_variant

from . import environment, wheels

VariantSession = Callable[[nox.Session, Variant], None]
# Selects the test session of the newest variant of every CUDA major version other than the selected one.
OTHER_MAJORS_TAG = "other-majors"


def run_tests(session: nox.Session, variant: Variant) -> None:
    """Build both packages and run their tests. Other arguments, such as --require-gpu, are passed to pytest."""
    session.run("python", "-m", "pytest", *environment.prepare_environment(session, variant, "test"))


def build_distribution(session: nox.Session, variant: Variant) -> None:
    """Build both wheels into dist/VARIANT. With --offline-kit, also download the other sessions' dependencies."""
    wheels.build_wheels(session, variant, wheels.get_dist_directory(variant))
    if "--offline-kit" in session.posargs:
        wheels.download_wheelhouse(session, variant)


def run_benchmarks(session: nox.Session, variant: Variant) -> None:
    """Benchmark calls against C and NVIDIA's wheels."""
    session.run("python", "-m", "benchmarks.run", *environment.prepare_environment(session, variant, "bench"))


def run_demo(session: nox.Session, variant: Variant) -> None:
    """Compile a kernel, launch it and check the result."""
    arguments = environment.prepare_environment(session, variant, "demo")
    arguments = [argument for argument in arguments if argument != "--require-gpu"]
    session.run("python", "cuda_core/examples/saxpy.py", *arguments)


@nox.session(name="sweep")
def run_sweep(session: nox.Session) -> None:
    """Benchmark every function and struct member against NVIDIA's wheel, on no-op libraries. No GPU is required."""
    session.run(
        "python", "-m", "benchmarks.sweep", *environment.prepare_environment(session, get_selected_variant(), "bench")
    )


def _register_session(name: str, function: VariantSession, variant: Variant, *, is_tagged: bool = False) -> None:
    def run(session: nox.Session) -> None:
        function(session, variant)

    run.__doc__ = f"CUDA {variant.name}: {function.__doc__}"
    nox.session(name=name, tags=[OTHER_MAJORS_TAG] if is_tagged else [])(run)


def _register_variant_sessions(name: str, function: VariantSession) -> None:
    """Register `name` for the selected variant, and `name`-VARIANT for every variant."""
    _register_session(name, function, get_selected_variant())
    for variant in VARIANTS.values():
        is_other_major = variant.major != get_selected_variant().major and variant is wheels.get_newest_variant(
            variant.major
        )
        _register_session(f"{name}-{variant.name}", function, variant, is_tagged=name == "test" and is_other_major)


_register_variant_sessions("test", run_tests)
_register_variant_sessions("wheels", build_distribution)
_register_variant_sessions("bench", run_benchmarks)
_register_variant_sessions("demo", run_demo)
