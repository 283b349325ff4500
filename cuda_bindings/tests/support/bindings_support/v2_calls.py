# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Calls every function of a `_v2` module on the recorder, and reports what C received and what Python returned.

It runs unchanged on NVIDIA's wheel. The arguments are derived from the manifest of the module with C names, so they do
not depend on the rules of the `_v2` spec.
"""

import array
import ctypes
import importlib
import inspect
import random
import re

import numpy

from bindings_support.recorder import Recorder, read_memory, write_memory

COUNT = 3
RESULT_TEXT = ctypes.create_string_buffer(b"result")
RESULT_ADDRESS = ctypes.addressof(RESULT_TEXT)
INVALID_VALUES = {"object": object(), "str": "text", "2**70": 2**70, "[object]": [object()] * COUNT, "None": None}
# Struct classes that are passed by value or in an array of unspecified length, keyed by C type.
STRUCT_CLASSES = {
    "CUipcEventHandle": "IpcEventHandle_v1",
    "CUipcMemHandle": "IpcMemHandle_v1",
    "CUmemLocation": "MemLocation_v1",
    "CUmemcpyAttributes": "MemCpyAttributes_v1",
}
OUTPUT_ARRAY_KINDS = ("array_output", "count_then_fetch")


def normalize_name(name):
    return name.replace("_", "").lower()


def describe_value(value):
    """Return `value` as JSON. An `array.array` and a Cython memory view are both an "array"."""
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(describe_value, value)]
    if isinstance(value, numpy.ndarray):
        return ["ndarray", value.itemsize, value.tobytes().hex()]
    if isinstance(value, array.array) or type(value).__name__ == "_memoryviewslice":
        return ["array", *value]
    if hasattr(value, "from_ptr"):
        return [type(value).__name__, ctypes.string_at(value.ptr, get_struct_size(value)).hex()]
    return repr(int(value) if type(value) is bool else value)


def get_struct_size(struct):
    module = importlib.import_module(type(struct).__module__)
    dtype_names = {normalize_name(name): name for name in dir(module)}
    dtype = getattr(module, dtype_names[normalize_name(f"{type(struct).__name__}_dtype")])
    return dtype.itemsize * (len(struct) if hasattr(struct, "__len__") else 1)


def describe_outcome(function, /, *arguments, **keywords):
    try:
        return describe_value(function(*arguments, **keywords))
    except Exception as error:
        bases = [cls.__name__ for cls in type(error).__mro__ if issubclass(cls, Exception)]
        return {"raises": bases, "status": getattr(error, "status", None)}


class CallTracer:
    """Traces the calls of one function."""

    def __init__(self, recorder, module, name, function_info):
        self.recorder, self.module, self.function = recorder, module, getattr(module, name)
        self.types, self.function_info = recorder.manifest["types"], function_info
        self.parameters = function_info["parameters"]
        self.keywords = {normalize_name(keyword): keyword for keyword in inspect.signature(self.function).parameters}
        self.random = random.Random(name)
        self.memory = {parameter["name"]: self.allocate_memory() for parameter in self.parameters}
        self.labels = {memory.ctypes.data: name for name, memory in self.memory.items()}
        options = [parameter["options"] for parameter in self.parameters]
        self.count_names = {option.get(key) for option in options for key in ("count", "size", "count_divisor")}
        self.selector = next((option["selector"] for option in options if "selector" in option), None)
        self.attribute, self.status, self.c_calls = 0, 0, []

    def allocate_memory(self):
        return numpy.frombuffer(bytearray(self.random.randbytes(1024)), "u1")

    def get_size(self, key):
        kind, *details = self.types[key]
        if kind.endswith("_alias"):
            return self.get_size(details[0])
        return details[0] if kind in ("integer", "scalar", "record", "float") else 4 if kind == "enum" else 8

    def get_attribute_types(self):
        """Return the type key of each attribute's value, or one placeholder if the function has no attribute."""
        selectors = [parameter for parameter in self.parameters if parameter["name"] == self.selector]
        return self.recorder.manifest["values"][selectors[0]["type"]] if selectors else {"0": None}

    def create_argument(self, parameter):
        name, kind, key = parameter["name"], parameter["kind"], parameter["type"]
        address = self.memory[name].ctypes.data
        if name == self.selector:
            return [self.attribute] * COUNT if kind == "array" else self.attribute
        if kind == "value" and key in STRUCT_CLASSES:
            return getattr(self.module, STRUCT_CLASSES[key]).from_ptr(address)
        if kind in ("value", "options_owner") or (kind == "in_out" and "buffer" not in self.keywords):
            if self.types[key][0].startswith("record"):
                return address
            if name in self.count_names:
                return 8 if name == "dataSize" else COUNT
            return random.Random(name).randrange(2 ** min(8 * self.get_size(key) - 1, 31))
        if kind == "text":
            takes_str = self.recorder.name == "nvrtc" and name not in ("src", "name")
            return f"{name} é" if takes_str else f"{name} é".encode()
        if kind == "array" and normalize_name(str(parameter["options"]["count"])) not in self.keywords:
            return self.create_array(parameter)
        if kind == "attribute" and self.selector == "attrib":
            return b"path" if "[" in self.get_attribute_types()[str(self.attribute)] else 1
        if kind == "reference" and self.types[key][0] == "scalar" and key != "VdpGetProcAddress":
            return address if "buffer" in self.keywords else 12345
        return address

    def create_array(self, parameter):
        """Return an array for a parameter whose length is not an argument."""
        key, memory = parameter["type"], self.memory[parameter["name"]]
        if isinstance(parameter["options"]["count"], int):
            return memory.ctypes.data
        if key == "const char*":
            return [f"{parameter['name']} {index}".encode() for index in range(COUNT)]
        if parameter["name"] == "dataSizes":
            return [8] * COUNT
        if key in STRUCT_CLASSES:
            return memory[: COUNT * self.get_size(key)].view(self.module.mem_cpy_attributes_v1_dtype)
        return memory.view(f"{'i' if self.types[key][0] == 'scalar' else 'u'}{self.get_size(key)}")[:COUNT]

    def handle_parameter(self, parameter, word):
        """Write the output that `word` points to. Return a description of the input that `word` is or points to."""
        name, kind, key = parameter["name"], parameter["kind"], parameter["type"]
        if word in self.labels and kind not in ("array", "value"):
            return f"address of {self.labels[word]}"
        size, data = self.get_size(key), self.memory[name].tobytes()
        if word == 0 or (kind in ("value", "options_owner") and not self.types[key][0].startswith("record")):
            return word % 2 ** (8 * size) if self.types[key][0] != "float" else word
        if kind == "text":
            return ctypes.string_at(word).decode()
        if kind == "array" and key == "const char*":
            return [ctypes.string_at(address).decode() for address in read_memory(word, f"{COUNT}P")]
        if kind in ("value", "array") or (kind == "reference" and name != "pCudaResource"):
            is_array = kind == "array" and "count_divisor" not in parameter["options"]
            return ctypes.string_at(word, size * (COUNT if is_array else 1)).hex()
        if kind == "attribute":
            return ctypes.string_at(word).hex()
        if kind == "borrowed_array" or (key == "void*" and kind == "output" and "sizeOut" in self.memory):
            write_memory(word, "P", self.memory[name].ctypes.data)
        elif kind == "attribute_outputs":
            for address in read_memory(word, f"{COUNT}P"):
                write_memory(address, "B", 1)
        elif kind == "attribute_output":
            write_memory(word, "B" if self.get_attribute_types()[str(self.attribute)] == "bool" else "I", 1)
        elif kind in ("sized_text", "output_buffer"):
            ctypes.memmove(word, b"ab\0cdefg", 8 if name == "luid" else COUNT)
        elif kind in OUTPUT_ARRAY_KINDS:
            # NVIDIA's binding of this function allocates only one element.
            count = 1 if "p2p" in self.function.__name__ else parameter["options"].get("count")
            ctypes.memmove(word, data * 2, min(size * (count if isinstance(count, int) else COUNT), 2048))
        elif key == "const char*":
            write_memory(word, "P", RESULT_ADDRESS)
        elif name in self.count_names or name in ("sizeOut", "pCudaDeviceCount"):
            write_memory(word, "I" if size == 4 else "Q", COUNT)
        elif kind != "attribute_size":
            is_record = self.types[key][0].startswith("record")
            ctypes.memmove(word, data if is_record else data[:3].ljust(8, b"\0"), size)
        return "pointer"

    def handle_call(self, *words):
        if self.status == 0:
            self.c_calls.append([*map(self.handle_parameter, self.parameters, words)])
        if self.function_info["result"] == "const char*":
            return RESULT_ADDRESS
        return self.status

    def get_arguments(self):
        parameters = {normalize_name(parameter["name"]): parameter for parameter in self.parameters}
        return {keyword: self.create_argument(parameters[name]) for name, keyword in self.keywords.items()}

    def trace_call(self, status, /, *arguments, **keywords):
        self.status, self.c_calls = status, []
        return [describe_outcome(self.function, *arguments, **keywords), self.c_calls]

    def trace_cases(self):
        """Yield the name and the trace of each case. C fails for an invalid argument, so that none is dereferenced."""
        for attribute in self.get_attribute_types():
            self.attribute = int(attribute)
            yield f"valid {attribute}", self.trace_call(0, *self.get_arguments().values())
        arguments = self.get_arguments()
        yield "keywords", self.trace_call(0, **arguments)
        yield "failure", self.trace_call(self.random.choice(list(self.module.Result)[1:]), **arguments)
        yield "excess argument", self.trace_call(1, *arguments.values(), 0)
        for keyword in arguments:
            for label, value in INVALID_VALUES.items():
                yield f"{keyword}={label}", self.trace_call(1, **arguments | {keyword: value})


def create_size_handler(function_info):
    """Return a handler for a size query, which writes COUNT to its output."""

    def write_count(*words):
        for parameter, word in zip(function_info["parameters"], words, strict=True):
            if parameter["kind"] == "output":
                write_memory(word, "N" if parameter["type"] == "size_t" else "I", COUNT)

    return write_count


def trace_module(library):
    """Return the trace of each case of each function of `cuda.bindings._v2.<library>`, keyed by "function: case"."""
    recorder = Recorder(library)
    recorder.install_in_capsules()
    module = importlib.import_module(f"cuda.bindings._v2.{library}")
    functions = recorder.manifest["functions"]
    infos = {normalize_name(name): info for name, info in functions.items()}
    infos |= {normalize_name(info["symbol"]): info for info in functions.values()}
    default_handlers = {
        name: create_size_handler(info)
        for name, info in functions.items()
        if re.search("Get.*(Size|Count|Archs)$", name)
    }
    default_handlers["nvrtcGetErrorString"] = lambda _: RESULT_ADDRESS
    traces = {}
    for name in dir(module):
        function = getattr(module, name)
        if name[0] != "_" and callable(function) and not isinstance(function, type) and name != "check_status":
            function_info = infos[normalize_name(("cu" if library == "driver" else library) + name)]
            tracer = CallTracer(recorder, module, name, function_info)
            recorder.handlers = default_handlers | {recorder.functions[function_info["symbol"]][0]: tracer.handle_call}
            traces |= {f"{name}: {case}": trace for case, trace in tracer.trace_cases()}
    if recorder.errors:
        raise recorder.errors[0]
    return traces


def describe_members(struct, member_names):
    """Return the value of each member, with nested structs expanded and arrays as lists."""
    values = {}
    for name in member_names:
        value = getattr(struct, name)
        if hasattr(value, "from_ptr"):
            value = describe_members(value, get_member_names(type(value)))
        values[name] = (
            value.tolist() if isinstance(value, numpy.ndarray) else value.hex() if type(value) is bytes else value
        )
    return values


def get_member_names(cls):
    """Return the members of the struct class `cls`, except for padding, which NVIDIA's classes hide."""
    return [
        name
        for name in dir(cls)
        if not re.fullmatch(r"_.*|getPtr|ptr|from_(ptr|data|buffer)|(reserved|pad|padding)\d*", name)
    ]


def trace_structs(library):
    """Return the members of each struct class over seeded bytes, and the bytes after each number is assigned."""
    module, traces = importlib.import_module(f"cuda.bindings._v2.{library}"), {}
    for name in dir(module):
        if name[0] != "_" and hasattr(cls := getattr(module, name), "from_ptr"):
            # Bytes below 0x7F form neither a NaN nor an address that NVIDIA's classes read as negative.
            data = random.Random(name).choices(range(1, 0x7F), k=get_struct_size(cls()))
            values = describe_members(cls.from_buffer(bytearray(data)), get_member_names(cls))
            copy = cls()
            for member, value in values.items():
                if isinstance(value, int | float | list):
                    setattr(copy, member, value)
            traces[name] = [values, describe_value(copy)]
    return traces
