# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Cython code fragments that a marshaller emits for one parameter of one function."""

from dataclasses import dataclass, field
from typing import Any

from ..layouts.snake_case import SnakeCaseLayoutTable
from ..model import Category, Function, Name, Parameter, Pointer, Type
from .module_context import ModuleContext


@dataclass
class ParameterBinding:
    """A marshaller fills in these fields, and `emit.python_api` assembles them into a function."""

    module: ModuleContext
    function: Function
    parameter: Parameter
    kind: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    # The Python signature.
    input_annotation: str | None = None  # None if there is no corresponding Python parameter.
    default: str | None = None
    additional_inputs: dict[str, str] = field(default_factory=dict)  # Python parameter name -> annotation.
    output_annotation: str | None = None  # None if the parameter is not an output.

    # The function body, in execution order.
    variables: list[str] = field(default_factory=list)
    independent_conversions: list[str] = field(default_factory=list)  # These read no other parameter.
    dependent_conversions: list[str] = field(default_factory=list)  # These may read the independent conversions.
    final_conversions: list[str] = field(default_factory=list)  # These run last, so they may have side effects.
    before_each_attempt: list[str] = field(default_factory=list)
    call_argument: str = ""
    call_condition: str = ""  # If this expression is false, the call is skipped and succeeds.
    retry_condition: str = ""  # An expression that is true if the output buffer was too small.
    before_retry: list[str] = field(default_factory=list)
    after_call: list[str] = field(default_factory=list)  # These run on success and on failure.
    result: str = ""

    holds_no_references: bool = False  # True if `result` is a number, enum, string, handle or pointer-free record.
    is_diagnostic: bool = False  # True if `result` describes a failure, and is therefore also returned on failure.

    @property
    def name(self) -> str:
        return self.module.names.get_parameter_name(self.parameter.name)

    @property
    def c_variable(self) -> str:
        return f"c_{self.parameter.name}"

    @property
    def object_variable(self) -> str:
        """The local variable for a Python object that owns the memory passed to C."""
        return f"{self.name}_object"

    @property
    def length_variable(self) -> str:
        return f"{self.name}_length"

    @property
    def inputs(self) -> list[tuple[str, str, str | None]]:
        """The name, annotation and default value of each Python parameter."""
        inputs = [(self.name, self.input_annotation, self.default)] if self.input_annotation else []
        return inputs + [(name, annotation, None) for name, annotation in self.additional_inputs.items()]

    @property
    def function_name(self) -> str:
        return self.module.get_function_name(self.function)

    @property
    def argument_label(self) -> str:
        return self.format_argument_label(self.name)

    @property
    def pointee_type(self) -> Type:
        """The type that the parameter points to, without `const`."""
        assert isinstance(self.parameter.type, Pointer), f"{self.function.name}: {self.name} is not a pointer"
        target = self.parameter.type.target
        return Name(target.name) if isinstance(target, Name) else target

    def format_argument_label(self, parameter_name: str) -> str:
        """Return a bytes literal that identifies the Python parameter `parameter_name` in error messages."""
        return f"b\"{self.function_name}() argument '{parameter_name}'\""

    def find_parameter(self, name: str) -> Parameter:
        for parameter in self.function.prototype.parameters:
            if parameter.name == name:
                return parameter
        raise SystemExit(f"{self.function.name}: the rule for {self.name} refers to {name}, which is not a parameter.")

    def format_integer_option(self, option: str | int) -> str:
        """Return the Cython expression for `option`: an integer, a macro name, a parameter name or `*PARAMETER`."""
        if str(option).startswith("*"):
            pointer = self.find_parameter(str(option)[1:])
            cython_type = self.module.format_cython_type(pointer.type)
            return f"(<size_t>(<{cython_type}>c_{pointer.name})[0] if c_{pointer.name} else 0)"
        value = self.module.library.constants.get(str(option), option)
        return str(value) if isinstance(value, int) else f"<size_t>c_{self.find_parameter(value).name}"

    def get_selector_key(self, selector: str) -> str:
        """Return the type key of the enum that the parameter `selector` holds or points to."""
        type = self.find_parameter(selector).type
        return self.module.layouts.get_class_name(type.target if isinstance(type, Pointer) else type)

    def get_value_types_variable(self, selector: str) -> str:
        """Return the name of the module variable that maps the enum values of parameter `selector` to types."""
        return f"value_types_{self.get_selector_key(selector)}"

    def emit_size_query(self, function_name: str, size_type: str, leading_arguments: str = "") -> str:
        """Call `function_name` to get a size, and return the variable that holds it, which is 0 if the call fails."""
        self.variables.append(f"{size_type} {self.length_variable} = 0")
        call = f"cy.{function_name}({leading_arguments}&{self.length_variable})"
        self.dependent_conversions += self.module.wrap_in_nogil(function_name, [call])
        return self.length_variable

    def declare_variable(self, type: Type, *, by_address: bool = False) -> None:
        """Declare `c_variable` with `type`, and pass it or its address to C."""
        mutable_type = Name(type.name) if isinstance(type, Name) else type
        self.variables.append(self.module.format_cython_type(mutable_type, self.c_variable))
        self.call_argument = f"&{self.c_variable}" if by_address else self.c_variable

    def pass_pointer(self, statements: list[str], address: str) -> None:
        """Append an assignment of the expression `address` to `statements`, and pass that pointer to C."""
        self.variables.append(f"void* {self.c_variable}")
        statements.append(f"{self.c_variable} = {address}")
        self.call_argument = self.cast_to_abi_type(self.c_variable)

    def cast_to_abi_type(self, pointer: str) -> str:
        parameters = self.module.spec.get_abi_prototype(self.function).parameters
        abi_types = {parameter.name: parameter.type for parameter in parameters}
        return f"<{self.module.format_cython_type(abi_types[self.parameter.name])}>{pointer}"

    def format_conversion(self, type: Type) -> str:
        """Return an expression that converts the Python argument to `type`, which is a number, enum or handle."""
        module, label = self.module, self.argument_label
        cython_type, category = module.format_cython_type(type), module.library.get_category(type)
        if category is Category.FLOAT:
            return f"<{cython_type}>to_double({self.name}, sizeof({cython_type}), {label})"
        if category is Category.ENUM:
            return f"<{cython_type}>to_enum({self.name}, {label})"
        if category is Category.SCALAR and not module.spec.is_snake_case:
            return f"<{cython_type}>to_scalar({self.name}, {module.get_ctype(type)}, {label})"
        size, is_signed = module.library.get_integer_format(type)
        return f"<{cython_type}>to_integer({self.name}, {size}, {is_signed}, {label})"

    def set_array_result(self, element: Type, count: str, container: str = "") -> None:
        """Make the result a copy of the `count` values of type `element` at `c_variable`.

        `container` is "list" or "numpy". By default, a snake-case module returns a struct array or an `array.array`.
        """
        module, arguments = self.module, f"<void*>{self.c_variable}, {count}"
        self.holds_no_references = False
        if container == "list" or not module.spec.is_snake_case:
            self.output_annotation = f"list[{module.get_annotation(element)}]"
            self.result = f"from_c_array({module.get_ctype(element)}, {arguments})"
            return
        assert isinstance(module.layouts, SnakeCaseLayoutTable)
        is_struct = module.library.get_category(element) is Category.RECORD
        type_code = None if is_struct else module.layouts.get_numpy_format(element)
        self.output_annotation = module.get_annotation(element) if is_struct else "_array[int]"
        self.result = f"copy_elements({module.get_ctype(element)}, {type_code!r}, {arguments})"
        if container == "numpy":
            self.output_annotation, self.result = "Any", f"to_numpy({self.result})"

    def set_value_result(self, type: Type) -> None:
        """Make the result the Python value of `c_variable`, whose `type` is a number, enum, handle or pointer."""
        module = self.module
        self.output_annotation, self.holds_no_references = module.get_annotation(type), True
        match module.library.get_category(type):
            case Category.INTEGER | Category.FLOAT:
                self.result = self.c_variable
            case Category.ENUM if module.spec.is_snake_case:
                self.result = f"<int>{self.c_variable}"
            case Category.SCALAR if module.spec.is_snake_case:
                _, is_signed = module.library.get_integer_format(type)
                self.result = f"<{'int64_t' if is_signed else 'uint64_t'}>{self.c_variable}"
            case Category.SCALAR:
                self.result = f"new_scalar({module.get_ctype(type)}, <uint64_t>{self.c_variable})"
            case _:
                self.result = f"{module.get_ctype(type)}.read(<void*>&{self.c_variable})"
