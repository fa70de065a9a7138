"""Choosing which functions to convert, and making each one's converted twin."""

from __future__ import annotations

import dis
import functools
import inspect
import os
import weakref
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import TypeVar, cast

import numpy as np

from jflow.autograph import options as settings
from jflow.autograph.options import USUAL, ConversionError, ConversionOptions, Feature
from jflow.autograph.syntax import OPERATORS
from jflow.graph.composite import is_tensor
from jflow.graph.dtypes import DType
from jflow.graph.errors import OperatorNotAllowedInGraphError
from jflow.graph.scopes import name_scope

Result = TypeVar("Result")

_PACKAGES = frozenset(
    """
    absl flax h5py IPython jax jflow jflow_2019 matplotlib mock numpy optax pandas PIL pytest
    _pytest scipy six tensorflow tensorflow_probability tqdm wrapt
    """.split()  # noqa: SIM905
)
_STANDARD_LIBRARY = (os.path.dirname(inspect.__file__) + os.sep, "<frozen ")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_DECIDING = frozenset([*dis.hasjrel, *dis.hasjabs, dis.opmap["UNARY_NOT"]])
_OVERLOADED = frozenset(["enumerate", "float", "int", "len", "range", "zip"])

# By identity, since code objects of different files can be equal. A string says why there is none.
_translations: dict[int, dict[ConversionOptions, CodeType | str]] = {}


def call_converted(function: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
    """Call a dataset's or a layer's function, converted unless AutoGraph is switched off here."""
    if settings.status.is_enabled and not _is_straight(function, [*args, *kwargs.values()]):
        function = converted(function)
    return function(*args, **kwargs)


def converted(
    function: Callable[..., Result], options: ConversionOptions = USUAL, is_asked: bool = False
) -> Callable[..., Result]:
    """Convert anything callable that is the user's own code, and give all else back.

    A function that `is_asked` for, as by `tf.function`, may be TensorFlow Probability's too.
    """
    if type(function) is FunctionType:
        is_wanted = is_asked and str(function.__module__).startswith("tensorflow_probability.")
        if not (is_wanted or is_convertible(function)):
            return function
        try:
            return twin_of(function, options)
        except ConversionError as error:
            return functools.partial(_call_unconverted, function, str(error))
    if type(function) is MethodType:
        inner = converted(function.__func__, options)
        return function if inner is function.__func__ else MethodType(inner, function.__self__)
    if type(function) is functools.partial:
        return functools.partial(
            converted(function.func, options), *function.args, **function.keywords
        )
    if callable(function) and not isinstance(function, type):
        method = next(vars(c)["__call__"] for c in type(function).__mro__ if "__call__" in vars(c))
        if type(method) is FunctionType and is_convertible(method):
            return MethodType(converted(method, options), function)
    return function


def is_convertible(function: FunctionType) -> bool:
    code = function.__code__
    if code.co_flags & _SUSPENDS or OPERATORS in code.co_freevars:
        return False
    path = code.co_filename
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" + os.sep not in path
    return not (is_standard or _is_library(function.__globals__.get("__name__")))


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _PACKAGES


def twin_of(function: FunctionType, options: ConversionOptions) -> FunctionType:
    """Make a function of the converted code, with the same globals, closure and defaults."""
    from jflow.autograph.operators import Operators

    code = _translation(function, options)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    cells[OPERATORS] = CellType(Operators(options, converted))
    closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
    twin = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    if not options.uses(Feature.NAME_SCOPES):
        return twin

    @functools.wraps(twin)
    def in_scope(*args: object, **kwargs: object) -> object:
        name = "lambda_" if code.co_name == "<lambda>" else code.co_name
        with name_scope(f"fn{name}" if name.startswith("_") else name):
            return twin(*args, **kwargs)

    return cast(FunctionType, in_scope)


def _translation(function: FunctionType, options: ConversionOptions) -> CodeType:
    from jflow.autograph.translation import translate

    code = function.__code__
    if id(code) not in _translations:
        weakref.finalize(code, _translations.pop, id(code), None).atexit = False
    known = _translations.setdefault(id(code), {})
    if options not in known:
        try:
            known[options] = translate(function, options)
        except ConversionError as error:
            known[options] = f"AutoGraph could not convert {code.co_qualname}, since {error}."
            settings.log(1, str(known[options]))
    if isinstance(found := known[options], str):
        raise ConversionError(found)
    return found


def _call_unconverted(
    function: Callable[..., Result], reason: str, /, *args: object, **kwargs: object
) -> Result:
    try:
        return function(*args, **kwargs)
    except OperatorNotAllowedInGraphError as error:
        error.args = (f"{error}\n  {reason}",)
        raise


def _is_straight(function: object, arguments: Iterable[object]) -> bool:
    """Tell from its bytecode that a function decides nothing, and reaches no code that might."""
    if type(function) is not FunctionType:
        return False
    code, names = function.__code__, function.__globals__
    if not (_DECIDING.isdisjoint(code.co_code[::2]) and _OVERLOADED.isdisjoint(code.co_names)):
        return False
    try:
        reached = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        return False
    reached += [names[name] for name in code.co_names if name in names]
    reached += [*arguments, *code.co_consts, function.__defaults__, function.__kwdefaults__]
    return dis.opmap["IMPORT_NAME"] not in code.co_code[::2] and all(map(_is_data, reached))


def _is_data(value: object, depth: int = 3) -> bool:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        is_plain = type(value) in (list, tuple, dict) or _is_library(type(value).__module__)
        is_small = depth > 0 and len(items) <= 256
        return is_plain and is_small and all(_is_data(item, depth - 1) for item in items)
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    return isinstance(value, int | float | str | bytes | np.ndarray | DType | None) or is_tensor(
        value
    )
