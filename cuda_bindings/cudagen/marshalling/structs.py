# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for the struct parameters of snake-case modules."""

from collections.abc import Sequence

from .parameter_binding import ParameterBinding
from .registry import register_marshaller


@register_marshaller
def marshal_in_out_struct(binding: ParameterBinding) -> None:
    """Pass a struct that C reads and then fills, and return it. The default is a new zero-initialized struct."""
    name, label = binding.name, binding.argument_label
    ctype = binding.module.get_ctype(binding.pointee_type)
    annotation = binding.module.get_annotation(binding.pointee_type)
    binding.input_annotation, binding.default = f"{annotation} | None", "None"
    binding.output_annotation, binding.result = annotation, name
    binding.independent_conversions += [
        f"if {name} is None:",
        f"    {name} = new_record({ctype})",
        f"{name} = to_structs({ctype}, {name}, (), True, {label})",
    ]
    binding.pass_pointer(binding.independent_conversions, f"to_struct({ctype}, {name}, {label})")


@register_marshaller
def marshal_struct_array(
    binding: ParameterBinding, count: str, members: Sequence[str] = (), returned: bool = False
) -> None:
    """Pass an array of structs, and its length as `count`. A list element may hold just the leading `members`."""
    module, structs = binding.module, binding.object_variable
    ctype, annotation = module.get_ctype(binding.pointee_type), module.get_annotation(binding.pointee_type)
    member_names = tuple(map(module.names.get_member_name, members))
    binding.input_annotation = f"{annotation} | Sequence[Any]"
    binding.variables.append(f"Struct {structs}")
    binding.independent_conversions.append(
        f"{structs} = to_structs({ctype}, {binding.name}, {member_names}, {bool(members)}, {binding.argument_label})"
    )
    binding.pass_pointer(binding.independent_conversions, f"{structs}.address")
    if returned:
        binding.output_annotation, binding.result = annotation, structs


@register_marshaller
def marshal_struct_array_length(binding: ParameterBinding, subject: str) -> None:
    """Pass the length of the struct array parameter `subject`. There is no Python parameter."""
    binding.declare_variable(binding.parameter.type)
    array_name = binding.module.names.get_parameter_name(subject)
    binding.dependent_conversions.append(f"{binding.c_variable} = {array_name}_object.length")


@register_marshaller
def marshal_unpacked_struct(
    binding: ParameterBinding,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] | None = None,
    resized_member: str = "",
) -> None:
    """Allocate a struct whose members are individual Python parameters and results.

    `inputs` lists the members that Python passes; `parameter=member` sets the name of the parameter. `outputs` lists
    the members that are returned; `array:count` truncates an array to a count member. Without `outputs`, the struct is
    returned. The array `resized_member` is reallocated, and the call retried, while its count exceeds its capacity.
    """
    module, layouts = binding.module, binding.module.layouts
    struct, address, conversions = binding.object_variable, binding.c_variable, binding.independent_conversions
    ctype, struct_key = module.get_ctype(binding.pointee_type), layouts.register_type(binding.pointee_type)
    member_layouts = {name: (offset, key) for name, offset, key, *_ in layouts.members[struct_key]}

    def find_member(c_name: str) -> tuple[str, int, str, bool]:
        """Return (Python name, offset, type key, is an array) for the member `c_name`."""
        name = module.names.get_member_name(c_name)
        if name not in member_layouts:
            raise SystemExit(
                f"{binding.function.name}: the rule for {binding.name} refers to {c_name}, which is not a member."
            )
        offset, key = member_layouts[name]
        return name, offset, key, layouts.descriptors[key][0] == "items"

    input_members = [entry.rpartition("=")[::2] for entry in inputs]
    output_members = [entry.partition(":")[::2] for entry in outputs or ()]
    accessed_members = [member for _, member in input_members] + [member for member, _ in output_members]
    accesses_array = any(find_member(member)[3] for member in accessed_members)
    if outputs is None or accesses_array or resized_member:
        binding.variables.append(f"Struct {struct}")
        conversions.append(f"{struct} = new_structs({ctype}, 1)")
        binding.pass_pointer(conversions, f"set_default_version({ctype}, {struct}.address)")
    else:
        binding.variables.append(module.format_cython_type(binding.pointee_type, struct))
        binding.pass_pointer(conversions, f"set_default_version({ctype}, memset(&{struct}, 0, sizeof({struct})))")

    for parameter, member in input_members:
        name, offset, key, is_array = find_member(member)
        parameter = parameter or module.names.get_parameter_name(member)
        binding.additional_inputs[parameter] = "Any" if is_array else module.get_member_annotation(key, is_input=True)
        label = binding.format_argument_label(parameter)
        member_address, member_ctype = f"<char*>{address} + {offset}", module.get_ctype_by_key(key)
        if is_array:
            conversions.append(f"assign_member({struct}, {member_address}, {member_ctype}, {parameter}, {label})")
        else:
            conversions.append(f"if not try_write_fast({member_ctype}, {member_address}, {parameter}):")
            conversions.append(f"    {member_ctype}.write({member_address}, {parameter}, &scratch, {label})")
    if resized_member:
        _, offset, key, _ = find_member(resized_member)
        binding.retry_condition = f"(<ArrayMemberType>{module.get_ctype_by_key(key)}).grow_to_count({struct}, {offset})"
        binding.dependent_conversions.append(binding.retry_condition)

    annotations_by_result = {struct: module.get_annotation(binding.pointee_type)} if outputs is None else {}
    for member, count in output_members:
        name, offset, key, is_array = find_member(member)
        annotation = module.get_member_annotation(key)
        if not is_array:
            result = f"{module.get_ctype_by_key(key)}.read(<char*>{address} + {offset})"
        elif layouts.descriptors[key][2] == "B":
            result, annotation = (
                f"(<ArrayMemberType>{module.get_ctype_by_key(key)}).to_bytes({struct}, {offset})",
                "bytes",
            )
        else:
            result = f"{struct}.{name}"
        if count:
            result += f"[:{struct}.{find_member(count)[0]}]"
        annotations_by_result[result] = annotation
    if annotations_by_result:
        annotations = ", ".join(annotations_by_result.values())
        binding.result = ", ".join(annotations_by_result)
        binding.output_annotation = f"tuple[{annotations}]" if len(annotations_by_result) > 1 else annotations
