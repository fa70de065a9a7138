"""`tf.contrib.eager`'s functions that turn a function into its gradient, by way of a tape."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from jflow.eager.tape import GradientTape
from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import TensorLike
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.variables.variable import Variable

Function = Callable[..., object]
Parameters = Sequence[int] | Sequence[str] | None
Gradients = list[Gradient | None]
Pairs = list[tuple[Gradient | None, Variable]]


def _positions(f: Function, params: Parameters, count: int) -> Sequence[int]:
    if params is None:
        return range(count)
    if all(isinstance(param, str) for param in params):
        return list(map(list(inspect.signature(f).parameters).index, params))  # type: ignore[arg-type]
    if not all(isinstance(param, int) for param in params):
        raise ValueError(f"params must be all names or all positions, not {params!r}.")
    return params  # type: ignore[return-value]


def _value(f: Function, *args: object, **kwargs: object) -> object:
    if (value := f(*args, **kwargs)) is None:
        raise ValueError(f"Cannot differentiate {f!r}, which returned None. Return the loss.")
    return value


def value_and_gradients_function(
    f: Function, params: Parameters = None
) -> Callable[..., tuple[object, Gradients]]:
    """Differentiate `f` by the arguments that `params` names or numbers, or by all of them."""

    def differentiated(*args: object, dy: TensorLike = None, **others: object) -> tuple:
        if others:
            raise ValueError(f"Pass {', '.join(others)} by position to differentiate a function.")
        given = list(args)
        positions = _positions(f, params, len(args))
        with GradientTape(watch_accessed_variables=False) as tape:
            for at in positions:
                # One tensor that is passed twice has a gradient for each place.
                given[at] = args[at] if isinstance(args[at], Variable) else raw.Identity(args[at])
            sources = [given[at] for at in sorted(positions)]
            tape.watch(sources)
            value = _value(f, *given)
        return value, tape.gradient(value, sources, dy if dy is None else convert(dy))

    return differentiated


def gradients_function(f: Function, params: Parameters = None) -> Callable[..., Gradients]:
    both = value_and_gradients_function(f, params)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def implicit_value_and_gradients(f: Function) -> Callable[..., tuple[object, Pairs]]:
    """Differentiate `f` by each trainable variable that it uses, as `apply_gradients` takes."""

    def differentiated(*args: object, **kwargs: object) -> tuple[object, Pairs]:
        with GradientTape() as tape:
            value = _value(f, *args, **kwargs)
        if not (variables := tape.watched_variables()):
            raise ValueError(f"{f!r} used no trainable variable, so it has no implicit gradients.")
        return value, list(zip(tape.gradient(value, variables), variables))

    return differentiated


def implicit_gradients(f: Function) -> Callable[..., Pairs]:
    both = implicit_value_and_gradients(f)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]
