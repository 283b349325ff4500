# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Marshallers for function pointers."""

from .parameter_binding import ParameterBinding
from .registry import register_marshaller


@register_marshaller
def marshal_callback(
    binding: ParameterBinding, data: str = "", once: bool = False, stream: str = "", with_gil: bool = False
) -> None:
    """Pass a C function or a Python callable. `data` is the user data parameter.

    With `once`, a callable is unregistered after its first call. With `stream`, the same applies unless that stream is
    capturing, in which case the callable stays registered for the lifetime of the graph. With `with_gil`, a C function
    is also called with the GIL held.
    """
    name, label, pointer = binding.name, binding.argument_label, binding.c_variable
    binding.input_annotation = "_Callback"
    ctype = binding.module.get_ctype_by_key(binding.module.layouts.register_callback(binding.parameter.type))
    if not data:
        binding.pass_pointer(binding.independent_conversions, f"to_callback({ctype}, {name}, &scratch, {label})")
        return
    user_data, token = binding.module.names.get_parameter_name(data), f"{name}_token"
    runs_once = f"not (graph := get_capture_graph({binding.format_integer_option(stream)}))" if stream else once
    binding.variables.append(f"size_t {token} = 0")
    binding.pass_pointer(binding.final_conversions, f"to_function_pointer({ctype}, {name}, {with_gil}, {label})")
    binding.final_conversions += [
        f"if {pointer} == NEEDS_TRAMPOLINE:",
        f"    {pointer} = register_callback({ctype}, {name}, {user_data}, {runs_once}, &{token})",
        f"    c_{data} = <void*>{token}",
        "else:",
        f"    c_{data} = to_address({user_data}, 0, False, &scratch, {label})",
    ]
    binding.after_call += [f"if status != 0 and {token}:", f"    unregister_callback({token})"]
    if stream:
        binding.variables.append("size_t graph = 0")
        binding.after_call += ["elif graph:", f"    unregister_on_graph_destruction(graph, {token})"]


@register_marshaller
def marshal_callback_data(binding: ParameterBinding) -> None:
    """Declare the user data parameter of a callback. `marshal_callback` assigns its value."""
    binding.input_annotation = "Any"
    binding.pass_pointer(binding.independent_conversions, "NULL")
