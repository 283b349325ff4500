# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Emits <library>.pyx, the Python API. A function returns (status, *outputs), or returns its outputs and raises."""

import marshal
from collections.abc import Iterator

from ..marshalling.classify import FunctionBinding, ModuleBinding
from ..marshalling.module_context import ModuleContext, indent_lines
from ..marshalling.parameter_binding import ParameterBinding
from ..model import Category, Name, Parameter, Pointer, Record, Type
from ..spec import matches_any
from .abi import CYTHON_DIRECTIVES

SUPPORT_MODULES = [
    "arrays",
    "attributes",
    "callbacks",
    "ctype",
    "kernel_params",
    "memory",
    "numbers",
    "records",
    "scalars",
]
PRELUDE = """from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.errno cimport errno
from libc.stdint cimport *
from libc.string cimport memset

cimport cuda.bindings.cy{name} as cy
from cuda.bindings._internal.cpython cimport is_only_thread, make_result_2, make_result_3, make_result_4
from cuda.bindings._internal.cpython cimport raise_if_error_set
from cuda.bindings._internal.layout_table cimport define_types
{cimports}
cdef extern from *:
    \"""
    static const unsigned char layout_table[] = {{{table}}};
    \"""
    const unsigned char layout_table[]
"""
C_STYLE_PRELUDE = """from cuda.bindings._internal.layout_table import sizeof

cdef dict ctypes_by_key = define_types(globals(), layout_table, {size}, {{}})
cdef EnumType status_ctype = ctypes_by_key["{status}"]
cdef object SUCCESS = status_ctype.cls(0)
cdef tuple SUCCESS_TUPLE = (SUCCESS,)
"""
SNAKE_CASE_PRELUDE = """from cuda.bindings._internal import errors as _errors

cdef dict ctypes_by_key = define_types(globals(), layout_table, {size}, {constructors})
cdef object create_exception
"""
# The constructor name in a type descriptor -> the `CType` subclass with which its module variable is declared.
CTYPE_CLASSES = {
    "scalar": "ScalarType",
    "scalar_alias": "ScalarType",
    "record": "RecordType",
    "record_alias": "RecordType",
    "struct": "StructType",
    "callback": "CallbackType",
}


def emit_module(module_binding: ModuleBinding) -> str:
    module = module_binding.context
    spec, layouts = module.spec, module.layouts
    function_lines = [line for binding in module_binding.functions for line in _emit_function(binding, module)]
    tables = (
        layouts.descriptors,
        layouts.members,
        layouts.setters,
        layouts.class_names,
        layouts.value_types,
        layouts.constants,
    )
    serialized_tables = marshal.dumps(tables)
    has_structs = spec.is_v2 or (spec.is_snake_case and bool(layouts.members))
    support_modules = SUPPORT_MODULES + ["array_members", "structs"] * has_structs
    error_convention = (
        f"A failure raises {spec.exception_name}."
        if spec.is_snake_case
        else "Each function returns (status, *outputs)."
    )
    status_key = layouts.get_class_name(_get_status_enum(module))
    lines = [
        CYTHON_DIRECTIVES,
        f'"""The functions, types and constants of {spec.headers[0]}. {error_convention}"""',
        PRELUDE.format(
            name=spec.name,
            cimports="".join(f"from cuda.bindings._internal.{name} cimport *\n" for name in support_modules),
            table=",".join(map(str, serialized_tables)),
        ),
        (SNAKE_CASE_PRELUDE if spec.is_snake_case else C_STYLE_PRELUDE).format(
            size=len(serialized_tables),
            status=status_key,
            constructors='{"struct": StructType, "items": ArrayMemberType}' if has_structs else {},
        ),
        *(
            f'cdef {CTYPE_CLASSES.get(layouts.descriptors[key][0], "CType")} {variable} = ctypes_by_key["{key}"]'
            for key, variable in module.ctype_variables.items()
        ),
        *(f'cdef AttributeTypes value_types_{key} = ctypes_by_key["values of {key}"]' for key in layouts.value_types),
    ]
    if any("strings_by_handle" in line for line in function_lines):
        lines.append("cdef dict strings_by_handle = {}")
    lines += [*function_lines, ""]
    error_string_function = spec.error_string_function and module.names.get_function_name(spec.error_string_function)
    if spec.is_snake_case:
        lines += _emit_status_checker("check_status", ["0"], spec.exception_name)
        if spec.insufficient_size_status:
            accepted_statuses = ["0", f"cy.{spec.insufficient_size_status}"]
            lines += _emit_status_checker("check_status_size", accepted_statuses, spec.exception_name)
        arguments = f'"{spec.exception_name}", ctypes_by_key["{status_key}"].cls, "{error_string_function}"'
        lines.append(
            f"create_exception = _errors.define_exception_classes(globals(), {arguments}, {layouts.exception_names})"
        )
    elif error_string_function:
        lines.append(f"status_ctype.cls._set_description_source({error_string_function})")
    if has_structs:
        lines.append("from cuda.bindings._internal.structs import export_dtypes as _export_dtypes")
        lines.append("_export_dtypes(globals(), ctypes_by_key)")
    return "\n".join(lines) + "\n"


def bind_return_value(binding: FunctionBinding, module: ModuleContext) -> ParameterBinding | None:
    """Bind the C return value as an output. Return None if it is void or reports the status of the call."""
    result_type, spec = binding.function.prototype.result, module.spec
    is_status_or_void = result_type in (Name(spec.status_type), Name("void"))
    if is_status_or_void and not matches_any(binding.function.symbol, spec.returns_status_as_value):
        return None
    return_value = ParameterBinding(module, binding.function, Parameter("return_value", result_type))
    return_value.declare_variable(result_type)
    return_value.set_value_result(result_type)
    return return_value


def returns_status(binding: FunctionBinding, module: ModuleContext) -> bool:
    """Return whether the Python function returns a tuple that starts with a status."""
    return not (module.spec.is_snake_case or binding.function.inline)


def _get_status_enum(module: ModuleContext) -> Type:
    """Return the enum of status codes. If the status type is a struct, that is the type of its first member."""
    status_type = Name(module.spec.status_type)
    definition = module.library.get_definition(status_type)
    return definition.members[0].type if isinstance(definition, Record) and definition.members else status_type


def _emit_status_checker(name: str, accepted_statuses: list[str], exception_name: str) -> list[str]:
    description = " or ".join(accepted_statuses).replace("cy.", "")
    return [
        f"def {name}(status):",
        f'    """{name}(status)\\n--\\n\\nRaises {exception_name} for a status other than {description}."""',
        f"    if status not in ({', '.join(accepted_statuses)},):",
        "        raise create_exception(status)",
    ]


def _emit_function(binding: FunctionBinding, module: ModuleContext) -> Iterator[str]:
    name, parameters, spec = binding.name, binding.parameters, module.spec
    return_value, has_status = bind_return_value(binding, module), returns_status(binding, module)
    outputs = [output for output in (return_value, *parameters) if output and output.output_annotation]
    inputs = [python_input for parameter in parameters for python_input in parameter.inputs]
    signature = ", ".join(input_name + (f"={default}" if default else "") for input_name, _, default in inputs)
    summary = ", ".join(
        [spec.status_type] * has_status + [f"{output.name}: {output.output_annotation}" for output in outputs]
    )
    summary = f"({summary})" if has_status or len(outputs) > 1 else summary or "None"

    variables, call, status_check = _emit_call(binding, module, return_value, outputs)
    variables += [line for parameter in parameters for line in parameter.variables]
    body = [line for parameter in parameters for line in parameter.independent_conversions]
    body += [line for parameter in parameters for line in parameter.dependent_conversions]
    body += [line for parameter in parameters for line in parameter.final_conversions]
    attempt = [line for parameter in parameters for line in parameter.before_each_attempt]
    attempt += module.wrap_in_nogil(binding.function.symbol, call)
    retry_conditions = [parameter.retry_condition for parameter in parameters if parameter.retry_condition]
    if retry_conditions:
        size_status = spec.insufficient_size_status
        has_failed = f"status not in (0, cy.{size_status})" if size_status else "status != 0"
        attempt += [f"if {has_failed} or not ({' or '.join(retry_conditions)}):", "    break"]
        attempt += [line for parameter in parameters for line in parameter.before_retry]
        attempt = ["while True:", *indent_lines(attempt)]
    for condition in filter(None, (parameter.call_condition for parameter in parameters)):
        attempt = [f"if {condition}:", *indent_lines(attempt)]
    body += [*attempt, *(line for parameter in parameters for line in parameter.after_call), *status_check]
    results = ["SUCCESS"] * has_status + [output.result for output in outputs]
    if not outputs:
        body.append("return SUCCESS_TUPLE" if has_status else "return None")
    elif 2 <= len(results) <= 4 and all(output.holds_no_references for output in outputs):
        body.append(f"return make_result_{len(results)}({', '.join(results)})")
    else:
        body.append(f"return {', '.join(results)}")

    if any("&scratch" in line for line in body):
        variables.append("Scratch scratch")
        body = ["begin_scratch(&scratch)", "try:", *indent_lines(body), "finally:", "    end_scratch(&scratch)"]
    yield from ("", "", f"def {name}({signature}):")
    yield f'    """{name}({signature})\\n--\\n\\nCalls {binding.function.symbol}. Returns {summary}."""'
    yield from indent_lines([*(f"cdef {variable}" for variable in variables), *body])


def _emit_call(
    binding: FunctionBinding,
    module: ModuleContext,
    return_value: ParameterBinding | None,
    outputs: list[ParameterBinding],
) -> tuple[list[str], list[str], list[str]]:
    """Return the declarations of the result variables, the statements that call C, and the status check."""
    spec, library, function = module.spec, module.library, binding.function
    arguments = ", ".join(parameter.call_argument for parameter in binding.parameters)
    call = f"cy.{function.name}({arguments})"
    if return_value and matches_any(function.symbol, spec.returns_count):
        count = return_value.c_variable
        status_check = [
            f"if {count} < 0:",
            f"    raise _errors.create_exception_from_count(create_exception, {count}, saved_errno)",
        ]
        return [*return_value.variables, "int saved_errno"], [f"{count} = {call}", "saved_errno = errno"], status_check
    if return_value:
        return [*return_value.variables], [f"{return_value.c_variable} = {call}"], []
    # A function that returns void or a struct is `except *`, so Cython would acquire the GIL inside the nogil block to
    # check for an exception. The cast to a noexcept function pointer leaves that check to raise_if_error_set().
    pointer_type = module.format_cython_type(Pointer(spec.get_abi_prototype(function)))
    unchecked_call = f"(<{pointer_type}><void*>cy.{function.name})({arguments})"
    if library.get_category(function.prototype.result) is Category.VOID:
        return [], [unchecked_call], ["raise_if_error_set()"]
    if isinstance(status_struct := library.get_definition(Name(spec.status_type)), Record):
        members = [f"<int>status.{member.name}" for member in status_struct.members or ()]
        status_check = [
            "raise_if_error_set()",
            f"if {members[0]} != 0:",
            f"    raise create_exception({', '.join(members)})",
        ]
        return [f"cy.{spec.status_type} status"], [f"status = {unchecked_call}"], status_check
    diagnostics = ", ".join(f"{output.name}={output.result}" for output in outputs if output.is_diagnostic)
    if spec.is_snake_case and diagnostics:
        on_failure = f"raise _errors.add_outputs(create_exception(status), {diagnostics})"
    elif spec.is_snake_case:
        on_failure = "raise create_exception(status)"
    elif diagnostics:
        results = ", ".join(output.result if output.is_diagnostic else "None" for output in outputs)
        on_failure = f"return status_ctype.read(&status), {results}"
    else:
        on_failure = f"return make_failure_result(status_ctype, status, {len(outputs)})"
    return ["int status"], [f"status = {call}"], ["if status != 0:", f"    {on_failure}"]
