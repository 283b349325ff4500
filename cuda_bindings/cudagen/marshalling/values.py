# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for parameters that hold a single value."""

from ..model import Category
from .parameter_binding import ParameterBinding
from .registry import register_marshaller


@register_marshaller
def marshal_value(binding: ParameterBinding, default: int | None = None, or_address: bool = False) -> None:
    """Pass a number, enum, handle or record by value. With `or_address`, a nonzero int is the address of a record."""
    module, type = binding.module, binding.parameter.type
    binding.default = None if default is None else str(default)
    binding.input_annotation = module.get_annotation(type, is_input=True)
    if module.library.get_category(type) is Category.RECORD:
        address = f"to_record({binding.name}, {module.get_ctype(type)}, {binding.argument_label})"
        if or_address:
            binding.input_annotation += " | int"
            pointer = f"to_struct({module.get_ctype(type)}, {binding.name}, {binding.argument_label})"
            address = f"{pointer} if type({binding.name}) is int and {binding.name} else {address}"
        binding.pass_pointer(binding.independent_conversions, address)
        binding.call_argument = f"(<{module.format_cython_type(type)}*>{binding.c_variable})[0]"
    else:
        binding.declare_variable(type)
        binding.independent_conversions.append(f"{binding.c_variable} = {binding.format_conversion(type)}")


@register_marshaller
def marshal_output(
    binding: ParameterBinding, is_diagnostic: bool = False, returned: bool = True, as_bytes: bool = False
) -> None:
    """Return the single value that C writes, unless it is not `returned` because only another output uses it.

    With `is_diagnostic`, it is also available on failure. With `as_bytes`, a string is not decoded.
    """
    module, type = binding.module, binding.pointee_type
    binding.is_diagnostic = is_diagnostic
    if module.library.get_category(type) is Category.RECORD:
        binding.output_annotation, binding.result = module.get_annotation(type), binding.object_variable
        binding.holds_no_references = not module.layouts.may_hold_references(module.layouts.register_type(type))
        binding.dependent_conversions.append(f"{binding.result} = new_record({module.get_ctype(type)})")
        address = f"(<Record>{binding.result}).address"
        if module.spec.is_snake_case:
            address = f"set_default_version({module.get_ctype(type)}, {address})"
        binding.pass_pointer(binding.dependent_conversions, address)
    else:
        binding.declare_variable(type, by_address=True)
        binding.call_argument = binding.cast_to_abi_type(binding.call_argument)
        binding.independent_conversions.append(f"{binding.c_variable} = <{module.format_cython_type(type)}><size_t>0")
        if as_bytes:
            binding.output_annotation = "bytes"
            binding.result = f'(<bytes>{binding.c_variable} if {binding.c_variable} != NULL else b"")'
        elif returned:
            binding.set_value_result(type)


@register_marshaller
def marshal_in_out(binding: ParameterBinding, default: int | None = None, optional: bool = False) -> None:
    """Pass a pointer to a number or enum, and return the value with which C overwrites it.

    If the parameter is `optional`, None is passed as NULL, and the result is 0.
    """
    type = binding.pointee_type
    binding.input_annotation = binding.module.get_annotation(type, is_input=True)
    binding.default = None if default is None else str(default)
    binding.declare_variable(type, by_address=True)
    conversion = binding.format_conversion(type)
    binding.set_value_result(type)
    if optional:
        is_none = f"{binding.name} is None"
        conversion = f"0 if {is_none} else {conversion}"
        binding.call_argument = f"{binding.name}_pointer"
        binding.variables.append(binding.module.format_cython_type(binding.parameter.type, binding.call_argument))
        binding.dependent_conversions.append(f"{binding.call_argument} = NULL if {is_none} else &{binding.c_variable}")
        binding.input_annotation += " | None"
    binding.independent_conversions.append(f"{binding.c_variable} = {conversion}")


@register_marshaller
def marshal_by_pointer(binding: ParameterBinding, releases_strings: bool = False) -> None:
    """Pass a pointer to a copy of a number or handle.

    With `releases_strings`, release the strings that `marshal_text` retained for the handle.
    """
    marshal_in_out(binding)
    if releases_strings:
        # Remove the entry before the call, because afterwards another thread can create a handle at the same address.
        # The local variable keeps the strings alive until the call returns.
        binding.final_conversions.append(
            f"{binding.object_variable} = strings_by_handle.pop(<size_t>{binding.c_variable}, None)"
        )
    binding.output_annotation = None


@register_marshaller
def marshal_reference(binding: ParameterBinding, returned: bool = False, optional: bool = False) -> None:
    """Pass the address of the caller's record or handle, or NULL for None.

    A snake-case module also accepts an address, and accepts None only if the parameter is `optional`.
    """
    module, name, label = binding.module, binding.name, binding.argument_label
    annotation, ctype = module.get_annotation(binding.pointee_type), module.get_ctype(binding.pointee_type)
    binding.input_annotation = f"{annotation} | {'int' if module.spec.is_snake_case else 'None'}"
    if module.spec.is_snake_case:
        binding.input_annotation += " | None" * optional
        address = f"NULL if {name} is None else " * optional + f"to_struct({ctype}, {name}, {label})"
    elif module.library.get_category(binding.pointee_type) is Category.RECORD:
        address = f"NULL if {name} is None else to_record({name}, {ctype}, {label})"
    else:
        address = f"NULL if {name} is None else {ctype}.get_array_address({name}, 1, {label})"
    binding.pass_pointer(binding.independent_conversions, address)
    if returned:
        binding.output_annotation, binding.result = binding.input_annotation, name


@register_marshaller
def marshal_kernel_params(binding: ParameterBinding) -> None:
    """Pass kernel arguments from a (values, types) tuple, a buffer or an address."""
    binding.input_annotation = "_KernelParams"
    binding.pass_pointer(
        binding.independent_conversions, f"to_kernel_params({binding.name}, &scratch, {binding.argument_label})"
    )
