# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Calls every function of every module through the recorder, with valid and invalid arguments."""

import importlib
import random

import numpy
import pytest
from bindings_support.c_style_calls import COUNT
from bindings_support.recorder import MANIFESTS
from bindings_support.verification import create_verifier

FUNCTIONS = [(library, name) for library, manifest in MANIFESTS.items() for name in manifest["functions"]]
# Functions that do not call a library.
NON_LIBRARY_FUNCTIONS = {"sizeof", "check_status", "check_status_size", "op_status_error"}
NON_LIBRARY_FUNCTIONS |= {"make_cudaExtent", "make_cudaPitchedPtr", "make_cudaPos"}
ARGUMENT_ERRORS = (TypeError, ValueError, OverflowError, RuntimeError)


@pytest.mark.parametrize(("library", "name"), FUNCTIONS)
def test_arguments_reach_c_and_outputs_are_returned(install_recorder, library, name):
    verifier = create_verifier(install_recorder(library), name)
    verifier.check_success()
    verifier.check_failure()


@pytest.mark.parametrize("library", MANIFESTS)
def test_manifest_lists_every_function_of_the_module(library):
    module = importlib.import_module(f"cuda.bindings.{library}")
    functions = {name for name, value in vars(module).items() if type(value) is type(len) and name[0] != "_"}
    assert functions - NON_LIBRARY_FUNCTIONS == set(MANIFESTS[library]["functions"])


def generate_invalid_values(verifier, parameter, valid_value, rng):
    """Return values that a parameter of this kind and type must reject."""
    kind, options = parameter["kind"], parameter["options"]
    type_info = verifier.types[parameter["type"]]
    out_of_range = [rng.randrange(2**64, 2**90), -rng.randrange(2**63 + 1, 2**90)]
    invalid_values = [object(), {}, 1j]
    if kind in ("value", "in_out", "by_pointer", "options_owner") and not type_info[0].startswith("record"):
        invalid_values += ["1", b"1", [1]]
        if type_info[0] != "float":
            invalid_values += [*out_of_range, rng.random() / 2 + 0.1, float("nan"), float("inf")]
        if (
            type_info[0] in ("integer", "scalar")
            and type_info[1] < 8
            and not (type_info[2] and verifier.recorder.manifest["error"])
        ):
            bits, signed = 8 * type_info[1], type_info[2]
            invalid_values += [2 ** (bits - signed), -(2 ** (bits - 1)) - 1 if signed else -1]
    elif kind in ("address", "output_buffer"):
        invalid_values += ["text", -1, *out_of_range, numpy.zeros(64)[::2]]
        invalid_values += [bytearray(1)] * bool(options.get("size") or options.get("size_from"))
    elif kind == "text":
        invalid_values += [None, -1, "a\0b", b"a\0b"]
    elif kind in ("array", "option_keys", "options"):
        invalid_values += ["text", -1]
        if isinstance(valid_value, list):
            invalid_values += [valid_value[:-1]] * (len(valid_value) > 1)
            invalid_values += [
                [*valid_value[:index], object(), *valid_value[index + 1 :]]
                for index in [rng.randrange(len(valid_value))]
            ]
    elif kind == "kernel_params":
        invalid_values += [
            valid_value[:1],
            (valid_value[0], valid_value[1][:1]),
            ((2**15, 0.0), valid_value[1]),
            (list(valid_value[0]), list(valid_value[1])),
        ]
    elif kind == "callback_data":
        return []
    elif kind in ("unpacked_struct", "struct_array"):
        return [object(), 1j]
    else:
        invalid_values += ["text", -1.5]
    return invalid_values


@pytest.mark.parametrize("library", MANIFESTS)
def test_invalid_argument_is_named_and_never_reaches_c(install_recorder, library):
    recorder, rng, attempt_count = install_recorder(library), random.Random(library), 0
    for name, function_info in recorder.manifest["functions"].items():
        verifier = create_verifier(recorder, name)
        valid_arguments = verifier.get_arguments()
        recorder.calls.clear()
        for parameter in function_info["parameters"]:
            for keyword in parameter["keywords"]:
                for value in generate_invalid_values(verifier, parameter, valid_arguments.get(keyword), rng):
                    with pytest.raises(ARGUMENT_ERRORS, match=rf"^{name}\(\) argument") as exception_info:
                        getattr(verifier.module, name)(**valid_arguments | {keyword: value})
                    assert f"'{keyword}'" in str(exception_info.value) or parameter["kind"] == "option_keys"
                    attempt_count += 1
        assert recorder.functions[function_info["symbol"]][0] not in [entry[0] for entry in recorder.calls]
    assert attempt_count > 5 * COUNT
