# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for strings and untyped memory."""

from .parameter_binding import ParameterBinding
from .registry import register_marshaller


@register_marshaller
def marshal_text(binding: ParameterBinding, or_address: bool = False, optional: bool = False, owner: str = "") -> None:
    """Pass a string or path, or with `or_address` an address. If `optional`, None is NULL.

    A copy is retained for the lifetime of the handle `owner`.
    """
    name, label = binding.name, binding.argument_label
    binding.input_annotation, address = "_Text", f"to_text({name}, &scratch, {label})"
    if or_address:
        binding.input_annotation += " | int"
        address = f"to_address({name}, 0, False, &scratch, {label}) if isinstance({name}, int) else {address}"
    if optional:
        binding.input_annotation += " | None"
        address = f"NULL if {name} is None else {address}"
    binding.pass_pointer(binding.independent_conversions, address)
    if owner:
        string, handle = binding.object_variable, binding.format_integer_option(owner)
        binding.final_conversions += [
            f"{string} = <bytes><char*>{binding.c_variable}",
            f"{string} = strings_by_handle.setdefault({handle}, {{}}).setdefault({string}, {string})",
            f"{binding.c_variable} = <char*>{string}",
        ]


@register_marshaller
def marshal_address(
    binding: ParameterBinding,
    size: str | int = 0,
    count: str = "",
    rows: str = "",
    pitch: str | int = 0,
    offset: str = "",
    written: bool = False,
) -> None:
    """Pass an address or a buffer, which must be writable if `written`.

    A buffer must hold `size` bytes starting at `offset`, or `rows` rows of `size` bytes with a stride of `pitch`, or
    `count` elements of the pointee type.
    """
    binding.input_annotation = "_Address"
    required_size = binding.format_integer_option(size)
    if count:
        element_size = f"sizeof({binding.module.format_cython_type(binding.pointee_type)})"
        required_size = f"get_pitched_size({element_size}, {binding.format_integer_option(count)}, {element_size})"
    if rows:
        row_count, stride = binding.format_integer_option(rows), binding.format_integer_option(pitch)
        required_size = f"get_pitched_size({required_size}, {row_count}, {stride})"
    if offset:
        required_size = f"get_pitched_size({required_size}, 2, {binding.format_integer_option(offset)})"
    address = f"to_address({binding.name}, {required_size}, {written}, &scratch, {binding.argument_label})"
    reads_pointer = str(count or size).startswith("*")
    binding.pass_pointer(binding.final_conversions if reads_pointer else binding.dependent_conversions, address)


@register_marshaller
def marshal_output_buffer(binding: ParameterBinding, size: str = "", size_from: str = "") -> None:
    """Pass the caller's buffer for C to fill.

    Its minimum size is `size`, or the output of the C function `size_from` when called with the first argument.
    """
    binding.input_annotation = "_Address"
    if size_from:
        first_parameter = binding.function.prototype.parameters[0]
        required_size = binding.emit_size_query(size_from, "size_t", f"c_{first_parameter.name}, ")
    else:
        required_size = binding.format_integer_option(size)
    converter = "to_writable_buffer" if binding.module.spec.is_snake_case else "to_output_buffer"
    address = f"{converter}({binding.name}, {required_size}, &scratch, {binding.argument_label})"
    binding.pass_pointer(binding.dependent_conversions, address)


@register_marshaller
def marshal_sized_text(binding: ParameterBinding, size: str | int, pads_with_nul: bool = False) -> None:
    """Return exactly `size` bytes: the string that C writes, padded with spaces unless `pads_with_nul`."""
    length = binding.format_integer_option(size)
    binding.output_annotation, binding.result = "bytes", f"(<char*>{binding.c_variable})[:{length}]"
    allocator = "allocate_text_buffer" if pads_with_nul else "allocate_padded_text"
    binding.pass_pointer(binding.dependent_conversions, f"{allocator}({length}, &scratch, {binding.argument_label})")
