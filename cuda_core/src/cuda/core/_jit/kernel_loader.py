# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles a Module's source for one architecture, and finds its kernels by name."""

import functools
import os
import threading
from collections import defaultdict
from typing import TYPE_CHECKING

from cuda.core._base.errors import NVRTCError
from cuda.core._launch.kernel import Kernel
from cuda.core._launch.mangling import ANONYMOUS_NAMESPACE, parse_function_symbol
from cuda.core._launch.signature import demangle_symbol
from cuda.core._program.object_code import ObjectCode, create_object_code
from cuda.core._program.options import LinkerOptions, ProgramOptions
from cuda.core._program.program import Program

if TYPE_CHECKING:
    from cuda.core._jit.variable_registry import VariableRegistry

CONST_ASSERTION_TEMPLATES = """
template <class T> struct cuda_core_is_const { static constexpr bool value = false; };
template <class T> struct cuda_core_is_const<const T> { static constexpr bool value = true; };
"""


class KernelLoader:
    """The constructor compiles `source` with `expressions`. Any other instantiation is compiled on first use."""

    def __init__(self, source: str, options: ProgramOptions, expressions: list[str]) -> None:
        self._source, self._options = source, options
        self._target = "ptx" if str(options.arch).startswith("compute_") else "cubin"
        # A Program owns the temporary source file that its line information refers to.
        self._programs = [Program(source, "c++", options)]
        self.code = self._link_if_relocatable(self._programs[0].compile(self._target, expressions))
        self._instantiations = dict.fromkeys(expressions, self.code)
        self._lock = threading.Lock()
        self._registry: VariableRegistry | None = None

    def load_kernel(self, name: str, device_id: int) -> Kernel:
        if "<" in name:
            return (self._instantiations.get(name) or self._instantiate(name, device_id)).get_kernel(name)
        symbols = self._symbols_by_name.get(name) or [self._resolve_name(name)]
        if len(symbols) > 1 and name not in symbols:
            choices = ", ".join(f"{symbol} for {demangle_symbol(symbol)}" for symbol in symbols)
            raise ValueError(f"{name} is overloaded. Use one of these symbols: {choices}.")
        return self.code.get_kernel(symbols[0] if len(symbols) == 1 else name)

    @functools.cached_property
    def _symbols_by_name(self) -> dict[str, list[str]]:
        symbols = defaultdict(list)
        for symbol in self.code._get_type_infos():
            declaration = parse_function_symbol(symbol)
            name = declaration.name if declaration else symbol
            for spelling in {name, name.replace(f"{ANONYMOUS_NAMESPACE}::", "")}:
                symbols[spelling].append(symbol)
        return symbols

    @functools.cached_property
    def _unqualified_names(self) -> set[str]:
        return {name.rpartition("::")[2] for name in self._symbols_by_name}

    def _resolve_name(self, name: str) -> str:
        """Return the symbol that the compiler finds for `name`, such as through an inline namespace, or `name`."""
        if name.rpartition("::")[2] not in self._unqualified_names:
            return name
        try:
            code = Program(self._source, "c++", self._options).compile(self._target, [name])
        except NVRTCError:
            return name
        return os.fsdecode(code.symbol_mapping[name])

    def _instantiate(self, name: str, device_id: int) -> ObjectCode:
        program = Program(self._source, "c++", self._options)
        compile_target = functools.cache(lambda target: program.compile(target, [name]))
        registry = self._get_registry()
        # The compilation that is most likely needed runs outside the lock, so that threads can compile in parallel.
        compile_target("ptx" if registry else self._target)
        with self._lock:
            if name in self._instantiations:
                return self._instantiations[name]
            if registry and (redirected := registry.redirect_variables(compile_target("ptx"), name, self._are_const)):
                ptx, address_table = redirected
                code = self._assemble(ptx, compile_target("ptx"))
                address_table.attach(code._load_library(), device_id)
            else:
                code = self._link_if_relocatable(compile_target(self._target))
            registry.register(code)
            self._programs.append(program)
            return self._instantiations.setdefault(name, code)

    def _get_registry(self) -> "VariableRegistry":
        from cuda.core._jit.variable_registry import VariableRegistry

        with self._lock:
            if self._registry is None:
                registry = VariableRegistry()
                # If the source has only templates, the first instantiation can own the variables.
                if self.code._get_type_infos():
                    registry.register(self.code)
                self._registry = registry
            return self._registry

    def _assemble(self, ptx: str, original: ObjectCode) -> ObjectCode:
        """Return `ptx` in the target format, with the symbols and signatures of `original`."""
        image = os.fsencode(ptx) if self._target == "ptx" else Program(ptx, "ptx", self._options).compile("cubin").code
        return self._replace_image(original, image)

    def _link_if_relocatable(self, code: ObjectCode) -> ObjectCode:
        """Link a relocatable cubin, in which cuLibraryGetGlobal would find no variable."""
        if self._target != "cubin" or not self._options.relocatable_device_code:
            return code
        from cuda.core._program.linker import Linker

        linker = Linker(code, options=LinkerOptions(arch=self._options.arch))
        return self._replace_image(code, linker.link("cubin").code)

    def _replace_image(self, original: ObjectCode, image: bytes | str) -> ObjectCode:
        return create_object_code(
            image, self._target, original.name, original.symbol_mapping, original._get_type_infos()
        )

    def _are_const(self, names: list[str]) -> bool:
        assertions = [f'static_assert(cuda_core_is_const<decltype(::{name})>::value, "");' for name in names]
        source = "\n".join([self._source, CONST_ASSERTION_TEMPLATES, *assertions])
        try:
            Program(source, "c++", self._options).compile("ptx")
        except NVRTCError:
            return False
        return True
