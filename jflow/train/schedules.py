"""Learning rates that change with the step. Each has the dtype of its `learning_rate`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, ParamSpec

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert, convert_n_to_tensor
from jflow.graph.eager import executing_eagerly
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts
from jflow.ops.random import distributions

Settings = ParamSpec("Settings")
Rate = Callable[[], Tensor]


def _deferred(formula: Callable[Settings, Tensor]) -> Callable[Settings, Tensor | Rate]:
    """Under eager execution give a function, which an optimizer calls for each step's rate."""

    @functools.wraps(formula)
    def schedule(*args: Settings.args, **kwargs: Settings.kwargs) -> Tensor | Rate:
        rate = functools.partial(formula, *args, **kwargs)
        return rate if executing_eagerly() else rate()

    return schedule


@contextlib.contextmanager
def _schedule(name: str, learning_rate: TensorLike, step: Any, *others: Any) -> Iterator[list[Any]]:
    """Enter a name scope. Give it, then the rate, then the other numbers in the rate's dtype."""
    if step is None:
        raise ValueError(f"{name} needs a global_step: use tf.train.get_or_create_global_step().")
    with name_scope(name, values=[learning_rate, step]) as scope:
        rate = convert(learning_rate, name="learning_rate")
        yield [scope, rate, *(casts.cast(x, rate.dtype.base_dtype) for x in (step, *others))]


def _periods(step: Tensor, length: Tensor, staircase: bool) -> Tensor:
    return raw.Floor(step / length) if staircase else step / length


def _cosine(half_turns: Tensor) -> Tensor:
    return 0.5 * (1.0 + raw.Cos(math.pi * half_turns))


@_deferred
def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate * decay_rate ** (global_step / decay_steps)`"""
    numbers = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "ExponentialDecay", *numbers) as (scope, rate, step, length, decay):
        return raw.Mul(rate, raw.Pow(decay, _periods(step, length, staircase)), name=scope)


@_deferred
def natural_exp_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate * exp(-decay_rate * global_step / decay_steps)`"""
    base = raw.Exp(raw.Neg(decay_rate))
    formula = inspect.unwrap(exponential_decay)
    return formula(learning_rate, global_step, decay_steps, base, staircase, name)


@_deferred
def inverse_time_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate / (1 + decay_rate * global_step / decay_steps)`"""
    numbers = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "InverseTimeDecay", *numbers) as (scope, rate, step, length, decay):
        return raw.RealDiv(rate, 1 + decay * _periods(step, length, staircase), name=scope)


@_deferred
def polynomial_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    end_learning_rate: TensorLike = 0.0001,
    power: TensorLike = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """Fall to `end_learning_rate` at `decay_steps` or, with `cycle`, at its next multiple."""
    numbers = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name or "PolynomialDecay", *numbers) as (scope, rate, step, length, end, power):
        if cycle:
            length *= raw.Maximum(raw.Ceil(step / length), 1)
        else:
            step = raw.Minimum(step, length)
        return raw.Add((rate - end) * raw.Pow(1 - step / length, power), end, name=scope)


@_deferred
def cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Fall along half a cosine to `alpha * learning_rate` (Loshchilov and Hutter, 2017)."""
    numbers = learning_rate, global_step, decay_steps
    with _schedule(name or "CosineDecay", *numbers) as (_, rate, step, length):
        return raw.Mul(rate, (1 - alpha) * _cosine(raw.Minimum(step, length) / length) + alpha)


@_deferred
def cosine_decay_restarts(
    learning_rate: TensorLike,
    global_step: TensorLike,
    first_decay_steps: TensorLike,
    t_mul: TensorLike = 2.0,
    m_mul: TensorLike = 1.0,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Repeat `cosine_decay`, each time `t_mul` times as long and `m_mul` times as high."""
    numbers = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name or "SGDRDecay", *numbers) as (scope, rate, step, length, *factors):
        t_mul, m_mul, alpha = factors
        time, even = step / length, raw.Equal(t_mul, 1)
        # Periods grow as a geometric series, whose formula is 0 / 0 if they are all of one length.
        periods = raw.Log(1 - time * (1 - t_mul)) / raw.Log(t_mul)
        restarts = raw.Floor(raw.Select(even, time, periods))
        stretch = t_mul**restarts
        start = raw.Select(even, restarts, (1 - stretch) / (1 - t_mul))
        height = m_mul**restarts * _cosine((time - start) / stretch)
        return raw.Mul(rate, (1 - alpha) * height + alpha, name=scope)


@_deferred
def linear_cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    num_periods: TensorLike = 0.5,
    alpha: TensorLike = 0.0,
    beta: TensorLike = 0.001,
    name: str | None = None,
) -> Tensor:
    """Multiply a falling line by a cosine (Bello and others, 2017)."""
    numbers = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    with _schedule(name or "LinearCosineDecay", *numbers) as (scope, rate, *rest):
        return raw.Mul(rate, _linear_cosine(*rest), name=scope)


@_deferred
def noisy_linear_cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    initial_variance: TensorLike = 1.0,
    variance_decay: TensorLike = 0.55,
    num_periods: TensorLike = 0.5,
    alpha: TensorLike = 0.0,
    beta: TensorLike = 0.001,
    name: str | None = None,
) -> Tensor:
    """Like `linear_cosine_decay`, with normal noise of a shrinking variance added to the line."""
    numbers = [learning_rate, global_step, decay_steps, initial_variance, variance_decay]
    numbers += [num_periods, alpha, beta]
    with _schedule(name or "NoisyLinearCosineDecay", *numbers) as (scope, rate, *rest):
        step, length, variance, decay, periods, alpha, beta = rest
        deviation = raw.Sqrt(variance / (1 + raw.Minimum(step, length)) ** decay)
        noise = distributions.random_normal(raw.Shape(step), 0, deviation, rate.dtype.base_dtype)
        return raw.Mul(rate, _linear_cosine(step, length, periods, alpha + noise, beta), name=scope)


def _linear_cosine(
    step: Tensor, length: Tensor, periods: Tensor, alpha: Tensor, beta: Tensor
) -> Tensor:
    done = raw.Minimum(step, length) / length
    return (alpha + (1 - done)) * _cosine(2 * periods * done) + beta


@_deferred
def piecewise_constant(
    x: TensorLike,
    boundaries: Iterable[TensorLike],
    values: Iterable[TensorLike],
    name: str | None = None,
) -> Tensor:
    """Give `values[i]` while `boundaries[i - 1] < x <= boundaries[i]`."""
    boundaries, values = list(boundaries), list(values)
    require_one_more_value(boundaries, values)
    with name_scope(name, "PiecewiseConstant", [x, *boundaries, *values]):
        x = convert(x)
        result, *later = convert_n_to_tensor(values)
        for boundary, value in zip(convert_n_to_tensor(boundaries), later):
            if (boundary.dtype, x.dtype.base_dtype) == (dtypes.int32, dtypes.int64):
                boundary = casts.cast(boundary, dtypes.int64)
            _require_one_dtype("x and the boundaries", x, boundary)
            _require_one_dtype("the values", result, value)
            result = raw.Select(x > boundary, value, result)
        return result


def require_one_more_value(boundaries: Sized, values: Sized) -> None:
    if len(boundaries) != len(values) - 1:
        raise ValueError(
            f"A piecewise constant needs one more value than its {len(boundaries)} boundaries, "
            f"but has {len(values)}."
        )


def _require_one_dtype(what: str, a: Tensor, b: Tensor) -> None:
    if a.dtype.base_dtype is not b.dtype.base_dtype:
        raise ValueError(
            f"piecewise_constant needs {what} to have one dtype, not {a.dtype.base_dtype.name} "
            f"and {b.dtype.base_dtype.name}. Write them all as integers, or all as floats."
        )
