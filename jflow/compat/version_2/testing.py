"""`tf.compat.v2.test`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.compat.testing import assertions, gradient_checker
from jflow.compat.version_2.parameters import rearranged
from jflow.eager.tape import GradientTape
from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.tensor import Tensor, TensorLike

assert_equal_graph_def = rearranged(
    assertions.assert_equal_graph_def,
    "expected actual",
    checkpoint_v2=True,
    hash_table_shared_name=True,
)

_Jacobians = tuple[np.ndarray, ...]


def compute_gradient(
    f: Callable[..., Tensor], x: list[TensorLike], delta: float = 1e-3
) -> tuple[_Jacobians, ...]:
    """Give the Jacobians of `f` from its gradient, and those from central differences.

    Each has a row for each element of an argument, and a column for each of the result.
    """
    if not isinstance(x, list):
        raise ValueError(f"x must be a list of the arguments of f, not a {type(x).__name__}.")
    tensors = [convert(each) for each in x]
    check = _eagerly if executing_eagerly() else _in_session
    return tuple(zip(*(check(f, tensors, index, delta) for index in range(len(x)))))


def _in_session(f: Callable[..., Tensor], xs: list[Tensor], index: int, delta: float) -> _Jacobians:
    values = [x.eval() for x in xs]
    inputs = [raw.Placeholder(dtype=x.dtype, shape=np.shape(v)) for x, v in zip(xs, values)]
    y, feeds, start = f(*inputs), dict(zip(inputs, values)), values[index]
    shapes = np.shape(start), np.shape(y.eval(feeds))
    return gradient_checker.compute_gradient(
        inputs[index], shapes[0], y, shapes[1], start, delta, extra_feed_dict=feeds
    )


def _eagerly(f: Callable[..., Tensor], xs: list[Tensor], index: int, delta: float) -> _Jacobians:
    def forward(value: TensorLike) -> Tensor:
        return f(*xs[:index], convert(value), *xs[index + 1 :])

    with GradientTape(persistent=True) as tape:
        tape.watch(xs[index])
        y = forward(xs[index])

    def backward(seed: np.ndarray) -> Tensor:
        return convert(tape.gradient(y, xs[index], convert(seed), unconnected_gradients="zero"))

    start = np.asarray(xs[index])
    return gradient_checker.jacobians(forward, backward, start, np.zeros_like(np.asarray(y)), delta)
