# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for array parameters."""

from ..model import Name, Pointer
from .parameter_binding import ParameterBinding
from .registry import register_marshaller
from .values import marshal_output


@register_marshaller
def marshal_array(
    binding: ParameterBinding,
    count: str | int,
    count_subtrahend: int = 0,
    count_divisor: str = "",
    optional: bool = False,
    written: bool = False,
    updated: bool = False,
    defaults_to_none: bool = False,
) -> None:
    """Pass a sequence of at least ceil((`count` - `count_subtrahend`) / `count_divisor`) elements.

    An `optional` sequence may be empty. With `updated`, the elements are copied back to the sequence after the call.
    With `written`, the elements are pointers to memory that C writes.
    """
    module, label = binding.module, binding.argument_label
    binding.input_annotation = f"_SequenceOrItem[{module.get_annotation(binding.pointee_type, is_input=True)}]"
    if module.spec.is_snake_case:
        binding.input_annotation += " | _Address"
    binding.default = "None" if defaults_to_none else None
    ctype, length = module.get_ctype(binding.pointee_type), binding.format_integer_option(count)
    if written:
        ctype = module.get_ctype_by_key(module.layouts.register_output_address())
    if count_subtrahend:
        length = f"({length} - {count_subtrahend} if {length} > {count_subtrahend} else 0)"
    if count_divisor:
        length = f"divide_rounding_up({length}, {binding.format_integer_option(count_divisor)})"
    address = f"to_c_array({ctype}, {binding.name}, {length}, {optional}, &scratch, {label})"
    binding.pass_pointer(binding.dependent_conversions, address)
    if updated:
        binding.after_call.append(
            f"copy_array_to_records({ctype}, {binding.name}, {binding.c_variable}, {length}, {label})"
        )


@register_marshaller
def marshal_array_length(binding: ParameterBinding, arrays: list[str]) -> None:
    """Pass the common length of the array parameters `arrays`. There is no Python parameter."""
    names = [binding.module.names.get_parameter_name(array) for array in arrays]
    label = binding.format_argument_label("', '".join(names))
    binding.declare_variable(binding.parameter.type)
    binding.independent_conversions.append(f"{binding.c_variable} = get_common_length(({', '.join(names)},), {label})")


@register_marshaller
def marshal_array_output(
    binding: ParameterBinding,
    count: str | int = 0,
    count_from: str = "",
    count_divisor: str = "",
    filled_count: str = "",
    container: str = "",
) -> None:
    """Return an array that C fills, truncated to the output parameter `filled_count`.

    Its capacity is ceil(`count` / `count_divisor`), or the output of the C function `count_from`.
    """
    ctype, length = binding.module.get_ctype(binding.pointee_type), binding.length_variable
    if count_from:
        binding.emit_size_query(count_from, "int")
    else:
        binding.variables.append(f"size_t {length}")
        binding.dependent_conversions.append(f"{length} = {binding.format_integer_option(count)}")
    if count_divisor:
        divisor = binding.format_integer_option(count_divisor)
        binding.dependent_conversions.append(f"{length} = divide_rounding_up({length}, {divisor})")
    binding.pass_pointer(binding.dependent_conversions, f"allocate_zeroed_array(&scratch, {length}, {ctype}.size)")
    if filled_count:
        length = f"min({length}, {binding.format_integer_option(filled_count)})"
    binding.set_array_result(binding.pointee_type, length, container)


@register_marshaller
def marshal_count_then_fetch(binding: ParameterBinding, count: str) -> None:
    """Like `marshal_array_output`, but `count` defaults to 0 and is returned as the number of available elements."""
    marshal_array_output(binding, count)


@register_marshaller
def marshal_borrowed_array(binding: ParameterBinding, count: str, container: str = "") -> None:
    """Return a copy of an array, or of untyped bytes, that the library owns. The output `count` holds the length."""
    assert isinstance(binding.pointee_type, Pointer)
    marshal_output(binding, returned=False)
    element = binding.pointee_type.target
    length = f"({binding.format_integer_option(count)} if {binding.c_variable} != NULL else 0)"
    if element == Name("void"):
        binding.output_annotation, binding.result = "bytes", f"(<char*>{binding.c_variable})[:{length}]"
    else:
        binding.set_array_result(element, length, container)
