"""`tf.autograph`: converting a function by hand, or keeping one from being converted."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType

from jflow.autograph import options as settings
from jflow.autograph.conversion import converted, is_convertible, twin_of
from jflow.autograph.options import ConversionError, ConversionOptions, Feature, Features
from jflow.eager.function import with_effects
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly
from jflow.graph.tensor import TensorLike

AnyFunction = Callable[..., object]


def to_graph(
    entity: AnyFunction,
    recursive: bool = True,
    arg_values: object = None,
    arg_types: object = None,
    experimental_optional_features: Features = None,
) -> AnyFunction:
    """Convert a function, or a class's methods. A bound method needs `self` passed again."""
    options = ConversionOptions(recursive, optional_features=experimental_optional_features)
    if isinstance(entity, type):
        methods = {
            name: to_graph(method, recursive, None, None, experimental_optional_features)
            for owner in reversed(entity.__mro__)
            for name, method in vars(owner).items()
            if type(method) is FunctionType and is_convertible(method)
        }
        return type(f"Tf{entity.__name__}", (entity,), methods)
    function = _plain_function(entity)
    twin = twin_of(function, options) if is_convertible(function) else function
    return functools.wraps(function)(lambda *args, **kwargs: _call(twin, options, args, kwargs))


def to_graph_v2(
    entity: AnyFunction, recursive: bool = True, experimental_optional_features: Features = None
) -> AnyFunction:
    return to_graph(entity, recursive, None, None, experimental_optional_features)


def to_code(
    entity: AnyFunction,
    recursive: bool = True,
    arg_values: object = None,
    arg_types: object = None,
    indentation: str = "  ",
    experimental_optional_features: Features = None,
) -> str:
    """Show what a function is converted to."""
    from jflow.autograph.translation import rewritten

    options = ConversionOptions(recursive, optional_features=experimental_optional_features)
    return ast.unparse(rewritten(_plain_function(entity), options)) + "\n"


def to_code_v2(
    entity: AnyFunction, recursive: bool = True, experimental_optional_features: Features = None
) -> str:
    return to_code(entity, recursive, experimental_optional_features=experimental_optional_features)


def _plain_function(entity: object) -> FunctionType:
    function = entity.__func__ if isinstance(entity, MethodType) else entity
    if not isinstance(function, FunctionType):
        raise ConversionError(
            f"AutoGraph converts Python functions, and {entity!r} is not one. For a tf.function, "
            "pass its python_function."
        )
    return function


def _call(
    function: AnyFunction,
    options: ConversionOptions,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    with settings.enabled(True):
        if options.uses(Feature.AUTO_CONTROL_DEPS) and not executing_eagerly():
            return with_effects(lambda: function(*args, **kwargs))
        return function(*args, **kwargs)


def converted_call(
    f: AnyFunction,
    options: ConversionOptions,
    args: Sequence[object],
    kwargs: Mapping[str, object] | None,
    caller_fn_scope: object = None,
) -> object:
    """Call anything, converted if it can be."""
    from jflow.autograph.overloads import OVERLOADS

    return _call(OVERLOADS.get(id(f)) or converted(f, options), options, args, kwargs or {})


def convert(
    recursive: bool = False, optional_features: Features = None, user_requested: bool = True
) -> Callable[[AnyFunction], AnyFunction]:
    """Decorate a function, to convert it when it is first called."""
    options = ConversionOptions(recursive, optional_features=optional_features)
    return lambda f: functools.wraps(f)(lambda *a, **k: converted_call(f, options, a, k))


def do_not_convert(func: AnyFunction | None = None) -> AnyFunction:
    """Decorate a function to run as it is written, as do the datasets and layers that it uses."""
    if func is None:
        return do_not_convert

    @functools.wraps(func, updated=())
    def unconverted(*args: object, **kwargs: object) -> object:
        with settings.enabled(False):
            return func(*args, **kwargs)

    return unconverted


def set_loop_options(
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: TensorLike = None,
) -> None:
    """Do nothing. TensorFlow 1.15 accepts these options in a loop's body, and ignores them."""


def set_element_type(entity: object, dtype: DType, shape: Sequence[int] | None = None) -> None:
    """With `Feature.LISTS`, make a list one of the graph. Conversion replaces the call."""


def trace(*args: object) -> None:
    """Print while the graph is built, even where `print` is converted."""
    print(*args)
