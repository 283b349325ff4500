# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for attributes and options: parameters whose C type is selected by an enum parameter."""

from .parameter_binding import ParameterBinding
from .registry import register_marshaller
from .values import marshal_value


@register_marshaller
def marshal_attribute(binding: ParameterBinding, selector: str, or_address: bool = False) -> None:
    """Pass a value of the type that the enum parameter `selector` selects.

    With `or_address`, any argument other than a flag is interpreted as the address of the value.
    """
    name, label = binding.name, binding.argument_label
    binding.input_annotation = "Any"
    ctype = _emit_type_lookup(binding, selector)
    address = f"to_attribute({ctype}, {name}, &scratch, {label})"
    if or_address:
        address += f" if is_boolean_value({name}) else to_address({name}, {ctype}.size, False, &scratch, {label})"
    binding.pass_pointer(binding.dependent_conversions, address)


@register_marshaller
def marshal_attribute_output(binding: ParameterBinding, selector: str, size: str | int = 0) -> None:
    """Return a value of the type that the enum parameter `selector` selects, from a buffer of at least `size` bytes."""
    ctype, minimum_size = _emit_type_lookup(binding, selector), binding.format_integer_option(size)
    binding.pass_pointer(binding.dependent_conversions, f"allocate_attribute_buffer({ctype}, {minimum_size}, &scratch)")
    binding.output_annotation, binding.result = "Any", f"from_attribute({ctype}, {binding.c_variable}, {minimum_size})"
    layouts = binding.module.layouts
    keys = layouts.value_types[binding.get_selector_key(selector)].values()
    binding.holds_no_references = all(
        layouts.descriptors[key][0] != "array" and not layouts.may_hold_references(key) for key in keys
    )


def _emit_type_lookup(binding: ParameterBinding, selector: str) -> str:
    """Look up the `CType` for the value of parameter `selector`, and return the variable that holds it."""
    variable, value_types = f"{binding.name}_ctype", binding.get_value_types_variable(selector)
    binding.variables.append(f"CType {variable}")
    binding.dependent_conversions.append(
        f"{variable} = {value_types}.get_value_type(c_{selector}, {binding.argument_label})"
    )
    return variable


@register_marshaller
def marshal_attribute_size(binding: ParameterBinding, subject: str) -> None:
    """Pass a pointer to the size of the attribute parameter `subject`. There is no Python parameter."""
    binding.declare_variable(binding.pointee_type, by_address=True)
    binding.final_conversions.append(f"{binding.c_variable} = {subject}_ctype.size")


@register_marshaller
def marshal_attribute_outputs(binding: ParameterBinding, selector: str, count: str, sizes: str = "") -> None:
    """Return one value for each of the `count` attributes in the array `selector`. `sizes` has their buffer sizes."""
    value_types, label = binding.get_value_types_variable(selector), binding.argument_label
    size_array = f"c_{sizes}" if sizes else "NULL"
    arguments = f"{value_types}, <int*>c_{selector}, <size_t*>{size_array}, {binding.format_integer_option(count)}"
    binding.pass_pointer(binding.final_conversions, f"allocate_attribute_buffers({arguments}, &scratch, {label})")
    binding.output_annotation = "list[Any]"
    binding.result = f"from_attributes({arguments}, <void**>{binding.c_variable}, {label})"


@register_marshaller
def marshal_option_keys(binding: ParameterBinding, subject: str) -> None:
    """Pass the keys of the option values parameter `subject`. `marshal_options` converts them."""
    binding.input_annotation = "_SequenceOrItem[SupportsInt]"
    binding.pass_pointer(binding.final_conversions, f"{binding.module.names.get_parameter_name(subject)}_object.keys")


@register_marshaller
def marshal_options(binding: ParameterBinding, keys: str, count: str, owner: str = "") -> None:
    """Pass `count` option values, whose types the parameter `keys` selects, and copy output options back.

    The C arrays are retained for the lifetime of the handle `owner`, because later calls on it write to them.
    """
    binding.input_annotation = "_SequenceOrItem[Any]"
    options, value_types = binding.object_variable, binding.get_value_types_variable(keys)
    binding.variables.append(f"OptionArrays {options}")
    keys_name = binding.module.names.get_parameter_name(keys)
    arguments = f"{keys_name}, {binding.name}, {binding.format_integer_option(count)}, {binding.argument_label}"
    binding.dependent_conversions.append(f"{options} = to_option_arrays({value_types}, {arguments})")
    binding.pass_pointer(binding.dependent_conversions, f"{options}.values")
    binding.after_call.append(f"{options}.write_back()")
    if owner:
        binding.after_call += [
            "if status == 0:",
            f"    {options}.retain_for_handle({binding.format_integer_option(owner)})",
        ]


@register_marshaller
def marshal_options_owner(binding: ParameterBinding, destroyed: bool = False) -> None:
    """Pass a handle that retains options, and copy its output options back. With `destroyed`, release them too."""
    marshal_value(binding)
    binding.after_call.append(f"update_handle_options(<size_t>{binding.c_variable}, {destroyed} and status == 0)")
