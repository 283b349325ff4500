# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for outputs whose buffer the binding allocates, so that Python passes no buffer."""

from ..model import Category, Name, Pointer
from .parameter_binding import ParameterBinding
from .registry import register_marshaller


@register_marshaller
def marshal_constant(binding: ParameterBinding, value: str | int) -> None:
    """Pass the integer `value`. There is no Python parameter."""
    binding.call_argument = binding.format_integer_option(value)


@register_marshaller
def marshal_text_output(binding: ParameterBinding, size: str = "", capacity: str | int = 0) -> None:
    """Return a string from a buffer of `capacity` bytes. Without `capacity`, Python passes the parameter `size`."""
    length = binding.format_integer_option(capacity or size)
    binding.pass_pointer(
        binding.dependent_conversions, f"allocate_text_buffer({length}, &scratch, {binding.argument_label})"
    )
    binding.output_annotation, binding.result = "str", f"copy_text({binding.c_variable}, {length})"


@register_marshaller
def marshal_variable_length_output(
    binding: ParameterBinding, count: str, capacity: str | int = 0, in_bytes: bool = False
) -> None:
    """Return a complete array or string, or with `in_bytes` a struct that has trailing data.

    The buffer initially holds `capacity` elements. The call is retried while it sets `count` to a larger number.
    """
    module, element, buffer = binding.module, binding.pointee_type, binding.c_variable
    ctype, capacity_variable = module.get_ctype(element), f"{count}_capacity"
    element_size = 1 if in_bytes else f"{ctype}.size"
    binding.pass_pointer(
        binding.before_each_attempt, f"allocate_zeroed_array(&scratch, {capacity_variable}, {element_size})"
    )
    if in_bytes:
        binding.output_annotation = module.get_annotation(element)
        binding.result = f"copy_variable_size_struct({ctype}, {buffer}, {capacity_variable})"
    elif element == Name("char"):
        binding.output_annotation, binding.result = "str", f"copy_text({buffer}, {capacity_variable})"
    else:
        binding.set_array_result(element, f"min(<size_t>c_{count}, {capacity_variable})")
    initial_capacity = f"{ctype}.size" if in_bytes else binding.format_integer_option(capacity)
    binding.dependent_conversions.append(f"{capacity_variable} = {initial_capacity}")


@register_marshaller
def marshal_output_capacity(binding: ParameterBinding) -> None:
    """Pass the `count` of a variable-length output: the capacity on input and the required length on output."""
    count, capacity = binding.c_variable, f"{binding.parameter.name}_capacity"
    binding.declare_variable(binding.pointee_type, by_address=True)
    binding.variables.append(f"size_t {capacity}")
    binding.before_each_attempt.append(f"{count} = {capacity}")
    # Some functions report an insufficient size for a capacity of 0 even if the result is empty.
    binding.retry_condition = f"<size_t>{count} > {capacity} or (status != 0 and {capacity} == 0)"
    binding.before_retry.append(f"{capacity} = {count} or 1")


@register_marshaller
def marshal_queried_output(binding: ParameterBinding, size_from: str, count: str = "") -> None:
    """Return bytes or an array whose length is the output of the C function `size_from`, and pass it as `count`.

    `size_from` receives the parameters that have the same names as its own. If the length is 0, C is not called.
    """
    module, element, length = binding.module, binding.pointee_type, binding.length_variable
    query = next(function for function in module.library.functions if function.name == size_from)
    arguments = []
    for parameter in query.prototype.parameters:
        if isinstance(parameter.type, Pointer):
            binding.variables.append(f"{module.format_cython_type(parameter.type.target, length)} = 0")
        arguments.append(f"&{length}" if isinstance(parameter.type, Pointer) else f"c_{parameter.name}")
    conversions = binding.dependent_conversions
    conversions += module.wrap_in_nogil(size_from, [f"status = cy.{size_from}({', '.join(arguments)})"])
    conversions += ["if status != 0:", "    raise create_exception(status)"]
    binding.call_condition = f"{length} != 0"
    if element == Name("char"):
        binding.output_annotation, binding.result = "bytes", binding.object_variable
        conversions.append(f"{binding.result} = PyBytes_FromStringAndSize(NULL, {length})")
        binding.pass_pointer(conversions, f"<char*>{binding.result}")
    else:
        binding.pass_pointer(
            conversions, f"allocate_zeroed_array(&scratch, {length}, {module.get_ctype(element)}.size)"
        )
        binding.set_array_result(element, length)


@register_marshaller
def marshal_output_length(binding: ParameterBinding, subject: str) -> None:
    """Pass the length of the queried output `subject`. There is no Python parameter."""
    binding.call_argument = f"{binding.module.names.get_parameter_name(subject)}_length"


@register_marshaller
def marshal_union_output(
    binding: ParameterBinding, selector: str, count_selectors: dict[str, str], element: str
) -> None:
    """Return a union as an integer, or as a list of `element` structs if `selector` is a key of `count_selectors`.

    The length of the list is the result of the same function for the enumerator `count_selectors[selector]`.
    """
    module, first_parameter = binding.module, binding.function.prototype.parameters[0]
    assert module.library.get_category(binding.pointee_type) is Category.RECORD
    ctype, union, structs = module.get_ctype(Name(element)), f"{binding.name}_union", binding.object_variable
    binding.variables += [f"uint64_t {union} = 0", f"object {structs} = None"]
    for array_selector, count_selector in count_selectors.items():
        count_query = f"{binding.function_name}(<size_t>c_{first_parameter.name}, cy.{count_selector})"
        binding.dependent_conversions += [
            f"if c_{selector} == cy.{array_selector}:",
            f"    {structs} = new_structs({ctype}, {count_query})",
            f"    {union} = <size_t>(<Struct>{structs}).address",
        ]
    binding.pass_pointer(binding.dependent_conversions, f"&{union}")
    binding.output_annotation = f"int | list[{module.get_annotation(Name(element))}]"
    binding.result = f"<uint32_t>{union} if {structs} is None else list({structs})"
