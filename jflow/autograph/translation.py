"""Compiling a function's rewritten source to code that can take the place of its own.

The new code keeps the file, lines and name of the old, so tracebacks and errors need no mapping.
"""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import itertools
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType

from jflow.autograph import options as settings
from jflow.autograph.options import ConversionError, ConversionOptions
from jflow.autograph.rewriting import BLOCKS, rewrite
from jflow.autograph.sources import Definition, definition_of
from jflow.autograph.syntax import OPERATORS, at, define, parameters

# Under its own name, a function that calls itself would look for itself in its closure.
_NAME = "function__"
_WITH_MEANINGFUL_ARGUMENT = set(map(dis.opmap.get, ["BINARY_OP", "COMPARE_OP", "LOAD_SMALL_INT"]))


def translate(function: FunctionType, options: ConversionOptions) -> CodeType:
    definition = rewritten(function, options)
    name = function.__code__.co_qualname
    settings.log(1, f"AutoGraph converted {name}.")
    if settings.verbosity() >= 2:
        settings.log(2, ast.unparse(definition))
    return _renamed(_compile(definition, function.__code__), function.__code__, is_outermost=True)


def rewritten(function: FunctionType, options: ConversionOptions) -> Definition:
    code, definition = function.__code__, definition_of(function)
    _check_source(definition, code)
    if isinstance(definition, ast.FunctionDef):
        definition.decorator_list = []
    try:
        rewrite(definition, options, _class_name(code))
    except RecursionError:
        raise ConversionError("its statements are nested too deeply") from None
    return ast.fix_missing_locations(definition)


def _class_name(code: CodeType) -> str:
    """Name the innermost class in which the code was written, if there is one."""
    parts = code.co_qualname.split(".")
    names = [
        name for name, after in itertools.pairwise(parts) if "<" not in name and after != "<locals>"
    ]
    return names[-1] if names else ""


def _compile(definition: Definition, like: CodeType) -> CodeType:
    """Compile a function within stand-ins for the class and the function that held it."""
    # Defaults and annotations belong to the function object.
    inner, old = copy.copy(definition), definition.args
    inner.args = parameters([])
    for kind in ("posonlyargs", "args", "kwonlyargs"):
        setattr(inner.args, kind, [ast.arg(each.arg) for each in getattr(old, kind)])
    inner.args.vararg = old.vararg and ast.arg(old.vararg.arg)
    inner.args.kwarg = old.kwarg and ast.arg(old.kwarg.arg)
    inner.args.kw_defaults = [None] * len(old.kwonlyargs)
    vars(inner).update(name=_NAME, decorator_list=[], returns=None, type_params=[])
    statement = inner if isinstance(inner, ast.FunctionDef) else ast.Expr(inner)
    outer = at(inner, define("outer", dict.fromkeys([OPERATORS, *like.co_freevars]), [statement]))
    class_name = _class_name(like)
    module = ast.parse(f"class {class_name or '_'}: pass")
    vars(module.body[0])["body"] = [outer]
    flags = like.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.fix_missing_locations(module), like.co_filename, "exec", flags, True)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ConversionError(f"its rewritten code does not compile: {error}") from None
    for _ in ("class", "outer function", "function"):
        code = next(value for value in code.co_consts if isinstance(value, CodeType))
    return code


def _renamed(code: CodeType, like: CodeType, is_outermost: bool = False) -> CodeType:
    """Give the functions that were blocks the name of the function that they were part of."""
    if is_outermost or code.co_name in BLOCKS:
        code = code.replace(co_name=like.co_name, co_qualname=like.co_qualname)
    else:
        code = code.replace(co_qualname=f"{like.co_qualname}.<locals>.{code.co_name}")
    inner = (_renamed(x, code) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=tuple(inner))


def _check_source(definition: Definition, code: CodeType) -> None:
    """Refuse a file that was edited after it was imported, if its words or operators differ."""
    # pytest compiles assertions to other instructions than their source gives.
    has_assertions = any(isinstance(node, ast.Assert) for node in ast.walk(definition))
    written, loaded = set(_words(_compile(definition, code))), set(_words(code))
    if has_assertions:
        is_same = {word for word in written if word[0] == "name"} <= loaded
    else:
        is_same = written == loaded
    if not is_same:
        raise ConversionError("its file has changed since it was loaded")


def _words(code: CodeType) -> Iterator[tuple[str, object]]:
    for name in (*code.co_names, *code.co_varnames, *code.co_cellvars):
        yield "name", name
    instructions = zip(code.co_code[::2], code.co_code[1::2])
    yield from (("operator", pair) for pair in instructions if pair[0] in _WITH_MEANINGFUL_ARGUMENT)
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _words(value)
        # The qualified name of a class within is a constant, and depends on what is around it.
        elif isinstance(value, int | float | str) and "<locals>" not in str(value):
            yield "constant", repr(value)
