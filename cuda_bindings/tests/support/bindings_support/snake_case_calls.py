# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The CallVerifier for snake-case modules, which return only their outputs and raise on failure."""

import ctypes
import struct

from bindings_support.c_style_calls import COUNT, CallVerifier
from bindings_support.recorder import read_memory, write_memory


class SnakeCaseCallVerifier(CallVerifier):
    def get_type_size(self, key):
        kind, *details = self.types[key]
        return details[0] if kind in ("struct", "integer", "float", "str") else 8

    def get_struct_version(self, key):
        return self.types[key][5] if self.types[key][0] == "struct" else 0

    def find_member(self, key, name):
        """Return the offset and type key of the member of struct `key` whose C name is `name`."""
        members = self.recorder.manifest["members"][key]
        return next((offset, type) for member, offset, type, *_ in members if member.replace("_", "") == name.lower())

    def create_sample(self, key, number=None):
        if self.types[key][0] == "struct":
            value, data = getattr(self.module, key)(), self.random.randbytes(self.get_type_size(key))
            ctypes.memmove(value.ptr, data, len(data))
            return value, data
        if self.types[key][0] in ("str", "str_pointer"):
            text = f"text {self.random.randrange(1000)}"
            return text, text.encode() + b"\0"
        return super().create_sample(key, number)

    def create_array_sample(self, key, count=COUNT):
        """Return a Python array of `count` elements of the type `key`, and its C representation as bytes."""
        values, data = zip(*[self.create_sample(key) for _ in range(count)], strict=True)
        if self.types[key][0] == "struct":
            values = getattr(self.module, key)(count)
            ctypes.memmove(values.ptr, b"".join(data), count * len(data[0]))
        return values if self.types[key][0] == "struct" else list(values), b"".join(data)

    def assert_memory_equals(self, key, address, value, data):
        super().assert_memory_equals(
            key, read_memory(address, "P") if self.types[key][0] == "str_pointer" else address, value, data
        )

    def assert_version(self, key, word):
        if self.get_struct_version(key):
            assert read_memory(word, "I") == self.get_struct_version(key)

    def plan_output(self, parameter, **_):
        _, write, value = super().plan_output(parameter)

        def c_handler(word):
            self.assert_version(parameter["type"], word)
            write(word)

        return None, c_handler, value

    def plan_by_pointer(self, parameter, **_):
        value, data = self.create_sample(parameter["type"])
        return value, lambda word: self.assert_memory_equals(parameter["type"], word, value, data), None

    def plan_reference(self, parameter):
        if not hasattr(self.module, parameter["type"]):
            buffer = ctypes.create_string_buffer(self.get_type_size(parameter["type"]))
            return ctypes.addressof(buffer), lambda word: self.expect_word(ctypes.addressof(buffer))(word), None
        value = getattr(self.module, parameter["type"])()
        return value, self.expect_word(value.ptr), value

    def plan_in_out_struct(self, parameter):
        _, handler, value = self.plan_output(parameter)
        return None, handler, value

    def get_arguments(self):
        omitted_keywords = [
            entry["keywords"][0] for entry in self.parameters.values() if entry["kind"] == "in_out_struct"
        ]
        return {name: value for name, value in super().get_arguments().items() if name not in omitted_keywords}

    def plan_text(self, parameter, or_address=False, **_):
        return self.plan_address(parameter) if or_address and self.use_reference_forms else super().plan_text(parameter)

    def plan_array(self, parameter, count):
        if self.types[parameter["type"]][0] != "struct":
            values = [self.create_sample(parameter["type"])[0] for _ in range(COUNT)]

            def c_handler(word):
                assert [ctypes.string_at(pointer).decode() for pointer in read_memory(word, f"{COUNT}P")] == values

            return values, c_handler, None
        values, _ = self.create_array_sample(parameter["type"])
        return values, self.expect_word(values.ptr), None

    def plan_constant(self, parameter, value):
        return None, self.expect_word(value), None

    def plan_text_output(self, parameter, **_):
        return None, lambda word: write_memory(word, "3s", "é".encode()), "é"

    def plan_variable_length_output(self, parameter, count, in_bytes=False, **_):
        key = parameter["type"]
        if in_bytes:
            value, data = self.create_sample(key)
        else:
            value, data = ("ab", b"ab\0") if key == "char" else self.create_array_sample(key)
        self.fixed_values["required_count"] = len(data) if in_bytes else COUNT

        def c_handler(word):
            if (
                self.words[count]
                and read_memory(self.words[count], "I") >= self.fixed_values["required_count"]
                and word
            ):
                write_memory(word, f"{len(data)}s", data)

        return None, c_handler, value

    def plan_output_capacity(self, parameter):
        """Emulate NVML's count protocol. The handler runs last, so that array handlers see the input capacity."""

        def write_required_count(word):
            capacity = read_memory(word, "I")
            write_memory(word, "I", self.fixed_values["required_count"])
            return (
                self.recorder.manifest["insufficient_size_status"]
                if capacity < self.fixed_values["required_count"]
                else 0
            )

        self.final_handler = lambda: write_required_count(self.words[parameter["name"]])
        return None, lambda word: None, None

    def plan_union_output(self, parameter, **_):
        return None, lambda word: write_memory(word, "I", 7), 7

    def plan_struct_array(self, parameter, **_):
        values, data = self.create_array_sample(parameter["type"])
        return values, lambda word: self.assert_memory_equals(parameter["type"], word, values, data), values

    def plan_struct_array_length(self, parameter, subject):
        return None, self.expect_word(COUNT), None

    def plan_unpacked_struct(self, parameter, inputs=(), outputs=None, resized_member="", **_):
        key, arguments, input_bytes, output_bytes, results = parameter["type"], [], [], [], []
        count_offset = None
        if resized_member:
            array_offset, (_, element, _, _, (count_distance, _)) = (
                self.find_member(key, resized_member)[0],
                self.types[self.find_member(key, resized_member)[1]],
            )
            count_offset, (items, items_data) = array_offset + count_distance, self.create_array_sample(element)
        for entry in inputs:
            offset, type = self.find_member(key, entry.rpartition("=")[2])
            if self.types[type][0] == "items":
                _, element, _, length, _ = self.types[type]
                value, data = self.create_array_sample(element, min(length, 32) or COUNT)
                value = data if element == "unsigned char" else value
                input_bytes.append((offset, not length, data))
            else:
                value, data = self.create_sample(
                    type, COUNT if offset == count_offset else 1 if entry == "type" else None
                )
                input_bytes.append((offset, False, data))
            arguments.append(value)
        for entry in outputs or ():
            name, _, count = entry.partition(":")
            offset, type = self.find_member(key, name)
            if name == resized_member:
                results.append(items_data if element == "unsigned char" else items)
                output_bytes += [(self.find_member(key, count)[0], struct.pack("I", COUNT))] if count else []
            elif self.types[type][0] == "items":
                results.append(arguments[-1])
            else:
                value, data = self.create_sample(type)
                results.append(value)
                output_bytes.append((offset, data))
        if outputs is None:
            results = [
                lambda actual: self.assert_struct_equals(
                    actual, key, input_bytes, resized_member and (resized_member, items)
                )
            ]

        def c_handler(word):
            self.assert_version(key, word)
            for offset, indirect, data in input_bytes:
                assert (
                    ctypes.string_at(read_memory(word + offset, "P") if indirect else word + offset, len(data)) == data
                )
            for offset, data in output_bytes:
                write_memory(word + offset, f"{len(data)}s", data)
            if resized_member:
                capacity = read_memory(word + count_offset, "I")
                write_memory(word + count_offset, "I", COUNT)
                if capacity < COUNT or not read_memory(word + array_offset, "P"):
                    return self.recorder.manifest["insufficient_size_status"]
                write_memory(read_memory(word + array_offset, "P"), f"{len(items_data)}s", items_data)
            return None

        return arguments, c_handler, tuple(results) if len(results) > 1 else (results or [None])[0]

    def assert_struct_equals(self, actual, key, input_bytes, variable_length_member):
        assert type(actual).__name__ == key
        for offset, _, data in input_bytes:
            assert ctypes.string_at(actual.ptr + offset, len(data)) == data
        if variable_length_member:
            name = next(
                member for member in dir(actual) if member.replace("_", "") == variable_length_member[0].lower()
            )
            assert self.to_comparable(getattr(actual, name)) == self.to_comparable(variable_length_member[1])

    def run_handlers(self, words):
        self.words = dict(zip(self.parameters, words, strict=True))
        statuses = super().run_handlers(words)
        return [*statuses, self.final_handler()] if hasattr(self, "final_handler") else statuses

    def to_comparable(self, value):
        if hasattr(value, "ptr"):
            count = len(value) if hasattr(value, "__len__") else 1
            return type(value).__name__, ctypes.string_at(value.ptr, count * self.get_type_size(type(value).__name__))
        if isinstance(value, tuple):
            return tuple(map(self.to_comparable, value))
        return list(map(int, value)) if hasattr(value, "__len__") and not isinstance(value, str | bytes) else value

    def check_success(self):
        outputs = self.get_direct_result()[1] + [output for _, output in self.get_expected_outputs()]
        for by_keyword in (False, True):
            returned = self.call_function(by_keyword=by_keyword)
            assert self.call_count
            if outputs and callable(outputs[0]):
                outputs[0](returned)
            else:
                expected = tuple(outputs) if len(outputs) > 1 else (outputs or [None])[0]
                assert self.to_comparable(returned) == self.to_comparable(expected)

    def check_failure(self):
        if self.function_info["result"] in ("status", "count"):
            code = 5001 if self.recorder.name == "cufile" else 1

            try:
                self.call_function(status=code if self.function_info["result"] == "status" else 2**64 - code)
            except getattr(self.module, self.recorder.manifest["error"]) as error:
                status = error.status
            else:
                status = None
            assert status == code
