# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Calls a function of a module with C names through the recorder, with seeded arguments, and checks every byte.

The manifest specifies how each parameter is marshalled. With these bindings, that verifies the generated code. With
NVIDIA's, it verifies that both implementations interpret each parameter identically.
"""

import ctypes
import importlib
import random
import struct

from bindings_support.recorder import read_memory, write_memory

COUNT = 3


class CallVerifier:
    """Verifies one function.

    Each `plan_<kind>` method returns (Python argument, handler, expected output) for one parameter. The handler
    receives the C argument, checks or writes it, and may return a status. With `use_reference_forms`, the arguments are
    restricted to those that NVIDIA's wheel accepts everywhere, such as 31-bit integers.
    """

    def __init__(self, recorder, name, use_reference_forms=False):
        self.recorder, self.name, self.use_reference_forms = recorder, name, use_reference_forms
        self.module = importlib.import_module(f"cuda.bindings.{recorder.name}")
        self.types, self.function_info = recorder.manifest["types"], recorder.manifest["functions"][name]
        self.parameters = {parameter["name"]: parameter for parameter in self.function_info["parameters"]}
        self.random = random.Random(name)
        self.fixed_values = {}
        for parameter in self.parameters.values():
            options = parameter["options"]
            self.fixed_values |= {options[key]: COUNT for key in ("count", "size") if isinstance(options.get(key), str)}
            self.fixed_values |= {options[key]: 1 for key in ("count_divisor", "rows", "offset") if key in options}
            self.fixed_values |= {options["selector"]: 0} if "count_selectors" in options else {}
            if parameter["kind"].startswith("attribute") and "selector" in options:
                self.fixed_values[options["selector"]] = self.choose_attribute(options["selector"])[0]
        self.plans = [
            getattr(self, f"plan_{parameter['kind']}")(parameter, **parameter["options"])
            for parameter in self.parameters.values()
        ]

    def choose_attribute(self, selector):
        """Return the first fixed-size attribute of the enum parameter `selector`, and the type of its value."""
        table = self.recorder.manifest["values"][self.parameters[selector]["type"]]
        return next((int(key), type) for key, type in table.items() if "[" not in type)

    def create_sample(self, key, number=None):
        """Return a Python value of the type `key`, and its C representation as bytes."""
        kind, *details = self.types[key]
        if kind == "imported":
            cls = getattr(importlib.import_module(f"cuda.bindings.{details[0]}"), details[1])
            number = self.random.randrange(2**63) if number is None else number
            return cls(number), number.to_bytes(8, "little")
        if kind.startswith("record"):
            value = getattr(self.module, key)()
            data = self.random.randbytes(self.module.sizeof(type(value)))
            ctypes.memmove(value.getPtr(), data, len(data))
            return value, data
        if kind == "float":
            value = self.random.randrange(1000) / 8
            return value, struct.pack("f" if details == [4] else "d", value)
        if kind == "string":
            value = b"text %d" % self.random.randrange(1000)
            return value, struct.pack("P", ctypes.cast(value, ctypes.c_void_p).value)
        if kind == "bool":
            return True, b"\1"
        if kind == "enum":
            cls = getattr(self.module, key)
            value = self.random.choice(list(cls)) if number is None else cls(number)
            return value, (value % 2**32).to_bytes(4, "little")
        size, signed = details[:2] if kind in ("integer", "scalar") else (8, False)
        if number is None and self.use_reference_forms:
            number = self.random.randrange(2 ** min(8 * size - 1, 31))
        if number is None and kind not in ("integer", "scalar"):
            number = self.random.randrange(2**62)
        data = self.random.randbytes(size) if number is None else number.to_bytes(size, "little")
        value = int.from_bytes(data, "little", signed=signed)
        return getattr(self.module, key)(value) if kind.startswith("scalar") else value, data

    def assert_memory_equals(self, key, address, value, data):
        if self.types[key][0] == "string":
            assert ctypes.string_at(read_memory(address, "P")) == value
        else:
            assert ctypes.string_at(address, len(data)) == data

    def get_array_length(self, count, count_subtrahend=0):
        return (count if isinstance(count, int) else COUNT) - count_subtrahend

    def plan_value(self, parameter, **_):
        key = parameter["type"]
        value, data = self.create_sample(key, self.fixed_values.get(parameter["name"]))

        def c_handler(word):
            if self.types[key][0].startswith("record"):
                self.assert_memory_equals(key, word, value, data)
            elif self.types[key][0] == "float":
                assert struct.unpack("d", struct.pack("Q", word)) == (value,)
            else:
                assert struct.pack("Q", word)[: len(data)] == data

        return value, c_handler, None

    plan_options_owner = plan_value

    def plan_output(self, parameter, **_):
        value, data = self.create_sample(parameter["type"], self.fixed_values.get(parameter["name"]))
        return None, lambda word: write_memory(word, f"{len(data)}s", data), value

    def plan_in_out(self, parameter, **_):
        argument, data = self.create_sample(parameter["type"], self.fixed_values.get(parameter["name"]))
        written, new_data = self.create_sample(
            parameter["type"], self.fixed_values.get(parameter["name"]) if self.use_reference_forms else None
        )

        def c_handler(word):
            self.assert_memory_equals(parameter["type"], word, argument, data)
            write_memory(word, f"{len(new_data)}s", new_data)

        return argument, c_handler, written

    def plan_reference(self, parameter, **_):
        value, _ = self.create_sample(parameter["type"])
        return value, self.expect_word(value.getPtr()), value

    def expect_word(self, expected):
        def c_handler(word):
            assert word == expected

        return c_handler

    def plan_text(self, parameter, **_):
        def c_handler(word):
            assert ctypes.string_at(word) == "näme".encode()

        return "näme" if self.recorder.manifest["error"] else "näme".encode(), c_handler, None

    def plan_address(self, parameter, size_from="", **_):
        buffer = bytearray(128)
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        if size_from:
            self.recorder.handlers[self.recorder.functions[size_from][0]] = lambda _, size: write_memory(size, "N", 8)
        # For many of these parameters, NVIDIA's wheel accepts an address but not a buffer.
        as_address = self.use_reference_forms and (parameter["kind"] == "address" or self.recorder.manifest["error"])
        return address if as_address else buffer, lambda word, _=buffer: self.expect_word(address)(word), None

    plan_output_buffer = plan_address

    def plan_sized_text(self, parameter, size):
        return None, lambda word: write_memory(word, "2s", b"a\0"), b"a\0".ljust(self.get_array_length(size))

    def plan_array(self, parameter, count, count_subtrahend=0, **_):
        key = parameter["type"]
        samples = [
            self.create_sample(key, self.fixed_values.get(parameter["name"]))
            for _ in range(self.get_array_length(count, count_subtrahend))
        ]
        if parameter["name"] == "dataSizes":
            samples = [self.create_sample(key, 4)] * COUNT

        def c_handler(word):
            for index, (value, data) in enumerate(samples):
                self.assert_memory_equals(key, word + index * len(data), value, data)

        return [value for value, _ in samples], c_handler, None

    def plan_array_output(self, parameter, count=COUNT, count_from=""):
        if count_from:
            self.recorder.handlers[count_from] = lambda number: write_memory(number, "i", COUNT)
        values, data = zip(
            *[self.create_sample(parameter["type"]) for _ in range(self.get_array_length(count))], strict=True
        )
        return None, lambda word: write_memory(word, f"{len(data) * len(data[0])}s", b"".join(data)), list(values)

    plan_count_then_fetch = plan_array_output

    def plan_borrowed_array(self, parameter, count):
        _, write_array, values = self.plan_array_output(parameter)
        memory = ctypes.create_string_buffer(1024)
        write_array(ctypes.addressof(memory))
        return None, lambda word: write_memory(word, "P", ctypes.addressof(memory)), values

    def plan_attribute(self, parameter, selector, or_address=False):
        key = self.choose_attribute(selector)[1]
        value, data = self.create_sample(key, 1)
        return 1 if or_address else value, lambda word: self.assert_memory_equals(key, word, value, data), None

    def plan_attribute_output(self, parameter, selector, **_):
        return self.plan_output({"type": self.choose_attribute(selector)[1], "name": ""})

    def plan_attribute_size(self, parameter, subject, returned=False):
        size = len(self.create_sample(self.choose_attribute(self.parameters[subject]["options"]["selector"])[1])[1])
        return None, lambda word: self.assert_memory_equals("size_t", word, size, struct.pack("N", size)), size

    def plan_attribute_outputs(self, parameter, selector, **_):
        outputs = [self.plan_attribute_output(parameter, selector) for _ in range(COUNT)]

        def c_handler(word):
            for address, (_, write, _) in zip(read_memory(word, f"{COUNT}P"), outputs, strict=True):
                write(address)

        return None, c_handler, [value for _, _, value in outputs]

    def plan_option_keys(self, parameter, subject):
        table = self.recorder.manifest["values"][parameter["type"]]
        self.fixed_values[parameter["name"]] = next(int(key) for key, type in table.items() if type == "unsigned int")
        return self.plan_array(parameter, COUNT)

    def plan_options(self, parameter, **_):
        def c_handler(word):
            assert read_memory(word, "3P") == [7, 8, 9]

        return [7, 8, 9], c_handler, None

    def plan_kernel_params(self, parameter):
        def c_handler(word):
            first, second = read_memory(word, "2P")
            assert (read_memory(first, "h"), read_memory(second, "d")) == (-5, 2.5)

        return ((-5, 2.5), (ctypes.c_short, ctypes.c_double)), c_handler, None

    def plan_callback(self, parameter, with_gil=False, **_):
        # A non-null `with_gil` callback is wrapped in a trampoline, which test_callbacks.py tests.
        address = 0 if with_gil else self.random.randrange(1, 2**47)
        return address, self.expect_word(address), None

    def plan_callback_data(self, parameter):
        return 77, self.expect_word(77), None

    def get_arguments(self):
        """Return the Python arguments by keyword. A `unpacked_struct` parameter contributes several."""
        arguments = {}
        for parameter, (argument, _, _) in zip(self.parameters.values(), self.plans, strict=True):
            keywords = parameter["keywords"]
            arguments.update(
                zip(keywords, argument if parameter["kind"] == "unpacked_struct" else [argument], strict=False)
            )
        return arguments

    def run_handlers(self, words):
        return [handler(word) for word, (_, handler, _) in zip(words, self.plans, strict=True)]

    def call_function(self, status=0, by_keyword=False):
        def c_handler(*words):
            self.call_count += 1
            statuses = self.run_handlers(words)
            return status or max(filter(None, statuses), default=0) or self.get_direct_result()[0]

        self.call_count = 0
        self.recorder.handlers[self.recorder.functions[self.function_info["symbol"]][0]] = c_handler
        function = getattr(self.module, self.name)
        return function(**self.get_arguments()) if by_keyword else function(*self.get_arguments().values())

    def get_direct_result(self):
        """Return the C return value of a successful call, and the Python outputs that correspond to it."""
        if self.function_info["result"] in ("status", "void"):
            return 0, []
        if self.function_info["result"] == "const char*":
            text = "result" if self.recorder.manifest["error"] else b"result"
            return ctypes.cast(b"result", ctypes.c_void_p).value, [text]
        if self.types.get(self.function_info["result"], "-")[0] == "record":
            value = getattr(self.module, self.function_info["result"])()
            write_memory(value.getPtr(), "i", 5)
            return 5, [value]
        return 5, [5]

    def get_expected_outputs(self):
        pairs = zip(self.parameters.values(), self.plans, strict=True)
        return [(parameter, output) for parameter, (_, _, output) in pairs if parameter["is_returned"]]

    def to_comparable(self, value):
        if isinstance(value, list):
            return [self.to_comparable(item) for item in value]
        if hasattr(value, "getPtr"):
            sizeof = importlib.import_module(type(value).__module__).sizeof
            return type(value), ctypes.string_at(value.getPtr(), sizeof(type(value)))
        return type(value), value

    def check_success(self):
        outputs = self.get_direct_result()[1] + [output for _, output in self.get_expected_outputs()]
        for by_keyword in (False, True):
            status, *returned = self.call_function(by_keyword=by_keyword)
            assert (status is type(status)(0), self.call_count) == (True, 1)
            assert self.to_comparable(returned) == self.to_comparable(outputs)

    def check_failure(self):
        if self.function_info["result"] == "status":
            status, *returned = self.call_function(status=1)
            assert status is type(status)(1)
            retained_outputs = [
                output if parameter["options"].get("is_diagnostic") else None
                for parameter, output in self.get_expected_outputs()
            ]
            assert self.to_comparable(returned) == self.to_comparable(retained_outputs)
