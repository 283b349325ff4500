# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Build the API reference of the installed cuda.core with pdoc: python tools/docs/reference.py DIRECTORY

pdoc inspects the imported objects. Cython objects have no annotations, so their signatures come from the type stubs.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import sys
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pdoc import doc, doc_pyi, render

SUBPACKAGES = ["graph", "texture", "utils", "checkpoint", "typing", "system", "system.typing", "system.exceptions"]
MODULES = [importlib.import_module(name) for name in ["cuda.core", *(f"cuda.core.{name}" for name in SUBPACKAGES)]]
# cuda.core and cuda.core.system both export Device. In a stub, the name resolves to the earlier module in MODULES.
QUALIFIED_NAMES = {name: f"{module.__name__}.{name}" for module in MODULES[::-1] for name in module.__all__}
RETURNED_TYPES_MODULE = "cuda.core.returned_types"
OPERATORS = {"__call__", "__getitem__", "__await__", "__sub__"}


class StubExpression:
    """An expression from a type stub. Its repr uses fully qualified names, which pdoc converts to links."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return re.sub(r"(?<![\w.'])[A-Z]\w+", lambda name: QUALIFIED_NAMES.get(name[0], name[0]), self.text)


@functools.cache
def load_stub_functions(module: str) -> dict[str, ast.FunctionDef]:
    """Return the functions, methods and property getters in the type stub of `module`, by qualified name."""
    path = doc_pyi.find_stub_file(module)
    statements = ast.parse(path.read_bytes()).body if path else []
    scopes = [
        ("", statements),
        *((f"{node.name}.", node.body) for node in statements if isinstance(node, ast.ClassDef)),
    ]
    return {scope + node.name: node for scope, body in scopes for node in body[::-1] if type(node) is ast.FunctionDef}


def build_signature(function: ast.FunctionDef) -> inspect.Signature:
    def format_node(node: ast.expr | None) -> object:
        return StubExpression(ast.unparse(node)) if node else inspect.Parameter.empty

    arguments, parameter_kinds = function.args, inspect.Parameter
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(positional[::-1], arguments.defaults[::-1], strict=False))
    defaults |= {
        argument: value for argument, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if value
    }
    groups: dict[Any, list[Any]] = {
        parameter_kinds.POSITIONAL_ONLY: arguments.posonlyargs,
        parameter_kinds.POSITIONAL_OR_KEYWORD: arguments.args,
        parameter_kinds.VAR_POSITIONAL: [arguments.vararg],
        parameter_kinds.KEYWORD_ONLY: arguments.kwonlyargs,
        parameter_kinds.VAR_KEYWORD: [arguments.kwarg],
    }
    parameters = [
        inspect.Parameter(
            argument.arg, kind, default=format_node(defaults.get(argument)), annotation=format_node(argument.annotation)
        )
        for kind, group in groups.items()
        for argument in filter(None, group)
        if argument.arg != "cls"
    ]
    return inspect.Signature(parameters, return_annotation=format_node(function.returns))


def annotate_from_stub(item: doc.Doc[Any]) -> Iterator[str]:
    """Add stub annotations to `item` and its members, and yield the identifiers in their value and return types."""
    module, name = item.taken_from
    stub_function = load_stub_functions(module).get(name)
    # Markdown would parse a C++ template argument list as an HTML tag.
    item.docstring = re.sub(r'"\w+<\w+>"', r"`\g<0>`", item.docstring)
    if isinstance(item, doc.Variable):
        item.annotation = build_signature(stub_function).return_annotation if stub_function else item.annotation
        yield from re.findall(r"\w+", str(item.annotation))
    elif isinstance(item, doc.Function):
        item.signature = build_signature(stub_function) if stub_function else item.signature
        if isinstance(item.obj, types.WrapperDescriptorType):
            # CPython replaces the docstring of a slot wrapper with a generic one.
            item.docstring = (stub_function and ast.get_docstring(stub_function)) or ""
        if item.name in OPERATORS:
            item.docstring += "\n@public"
        yield from re.findall(r"\w+", str(item.signature.return_annotation))
    elif isinstance(item, doc.Class):
        # A private base class has no page, so its members are documented on the subclass.
        item.own_members = [member for member in item.members.values() if is_documented(member, item)]
        for member in item.own_members:
            if isinstance(value := inspect.getattr_static(item.obj, member.name, None), property):
                member.docstring = inspect.cleandoc(value.__doc__ or "")
            yield from annotate_from_stub(member)


def is_documented(member: doc.Doc[Any], owner: doc.Class) -> bool:
    module, name = member.taken_from
    bases = [base for base in owner.obj.__mro__[1:] if base.__name__ in QUALIFIED_NAMES]
    if not module.startswith("cuda.") or any(
        getattr(base, member.name, bases) is getattr(owner.obj, member.name, None) for base in bases
    ):
        return False
    if member.name == "__init__":
        # Omit the constructor of a factory-only class: one that is not exported, or whose __init__(*args) raises.
        stub_function = load_stub_functions(module).get(name)
        parameters = (build_signature(stub_function) if stub_function else inspect.signature(member.obj)).parameters
        return owner.modulename != RETURNED_TYPES_MODULE and "args" not in parameters
    return member.name in OPERATORS or not member.name.startswith("_")


def collect_pages() -> dict[str, doc.Module]:
    """Return a page for each module in MODULES, and one for the classes that are returned but not exported."""
    for module in MODULES:
        # Resolve the lazily imported names, because pdoc reads only the module's __dict__.
        vars(module).update({name: getattr(module, name) for name in module.__all__})
    pages = {module.__name__: doc.Module(module) for module in MODULES}
    pending_names = [
        name for page in pages.values() for item in page.members.values() for name in annotate_from_stub(item)
    ]
    unexported_classes = {
        name: value
        for module_info in pkgutil.walk_packages(MODULES[0].__path__, "cuda.core.")
        if not module_info.name.endswith("__main__")
        for module in [importlib.import_module(module_info.name)]
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and name not in QUALIFIED_NAMES
    }
    # The properties that return NVML records are generated without annotations, so those classes are added explicitly.
    pending_names += [
        name
        for name, cls in unexported_classes.items()
        if cls.__module__.endswith(("system._records", "system._events"))
    ]
    module = types.ModuleType(
        RETURNED_TYPES_MODULE, "Classes that are returned but not exported. This module cannot be imported."
    )
    page = pages[module.__name__] = doc.Module(module)
    members = {}
    while pending_names:
        if cls := unexported_classes.pop(name := pending_names.pop(), None):
            members[name] = doc.Class(module.__name__, name, cls, (cls.__module__, name))
            QUALIFIED_NAMES[name] = f"{module.__name__}.{name}"
            pending_names += annotate_from_stub(members[name])
    page.members = dict(sorted(members.items()))
    return pages


def build_reference(output_directory: Path) -> None:
    warnings.filterwarnings("ignore", "Error parsing type annotation|Cannot determine where")
    render.configure(docformat="markdown", show_source=False)
    pages = collect_pages()
    files = {f"{name.replace('.', '/')}.html": render.html_module(page, pages) for name, page in pages.items()}
    for name, text in (
        files | {"index.html": render.html_index(pages), "search.js": render.search_index(pages)}
    ).items():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    build_reference(Path(sys.argv[1]))
