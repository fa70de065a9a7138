"""Comparing the Jacobian that `tf.gradients` gives with one from central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import defaults, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import TensorLike
from jflow.ops.gradients.backprop import gradients


def _reals(array: Any) -> np.ndarray:
    """Flatten a copy of `array`, with each complex number as two real ones."""
    flat = np.array(array).ravel()
    return flat.view(flat.real.dtype)


def _check_empty_gradient(gradient: np.ndarray, shape: tuple[int, ...]) -> None:
    if gradient.shape != shape:
        raise ValueError(f"Empty gradient has wrong shape: it is {gradient.shape}, not {shape}.")
    if gradient.any():
        raise ValueError("Empty tensor with nonzero gradients: an empty `y` must give only zeros.")


def _jacobians(
    x: Any, x_shape: Any, y: Any, y_shape: Any, start: Any, delta: float, feeds: dict[Any, Any]
) -> tuple[np.ndarray, np.ndarray]:
    for tensor in (x, y):
        if not (tensor.dtype.is_floating or tensor.dtype.is_complex):
            raise TypeError(f"Cannot differentiate '{tensor.name}', which is {tensor.dtype.name}.")
    session = defaults.session_for(y.graph, None, "compute a gradient")
    x_type, y_type = x.dtype.as_numpy_dtype, y.dtype.as_numpy_dtype
    if start is None:
        start = np.random.random_sample(x_shape)
        start = start + 1j * np.random.random_sample(x_shape) if x.dtype.is_complex else start
    elif list(np.shape(start)) != list(x_shape):
        raise ValueError(f"x_init_value has shape {np.shape(start)}, but x_shape is {x_shape}.")
    start, no_seed = np.asarray(start, x_type), np.zeros(y_shape, y_type)
    with y.graph.as_default():
        seed = raw.Placeholder(dtype=y.dtype.base_dtype, shape=y_shape)
        (gradient,) = gradients(y, x, seed)
        if gradient is None:
            # TensorFlow asserts on the gradient, but fetches it unchecked if `y` is empty.
            raise (AssertionError if no_seed.size else TypeError)(
                f"dx = None: '{y.name}' has no gradient with respect to '{x.name}'."
            )
        backward = convert(gradient)

    def pull_back(weights: np.ndarray) -> np.ndarray:
        return session.run(backward, {**feeds, x: start, seed: weights})

    if not no_seed.size:
        _check_empty_gradient(pull_back(no_seed), tuple(x_shape))
    return jacobians(lambda at: session.run(y, {**feeds, x: at}), pull_back, start, no_seed, delta)


def jacobians(
    forward: Callable[[np.ndarray], TensorLike],
    backward: Callable[[np.ndarray], TensorLike],
    start: np.ndarray,
    no_seed: np.ndarray,
    delta: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Differentiate at `start` by `backward`, which takes a seed like `no_seed`, and by steps."""

    def moved(array: np.ndarray, index: int, step: float) -> np.ndarray:
        reals = _reals(array)
        reals[index] += step
        return reals.view(array.dtype).reshape(array.shape)

    point = _reals(start)
    symbolic, numeric = np.zeros((2, point.size, _reals(no_seed).size), point.dtype)
    for column in range(symbolic.shape[1]):
        symbolic[:, column] = _reals(backward(moved(no_seed, column, 1)))
    for row in range(point.size):
        above, below = (_reals(forward(moved(start, row, step))) for step in (delta, -delta))
        numeric[row] = (above - below) / (2 * delta)
    return symbolic, numeric


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """Return both Jacobians, each `[size of x, size of y]`, or a pair for each `x` of a list."""
    for target in init_targets or ():
        target.run()
    feeds = extra_feed_dict or {}
    if not isinstance(x, list):
        return _jacobians(x, x_shape, y, y_shape, x_init_value, delta, feeds)
    starts = [None] * len(x) if x_init_value is None else x_init_value
    return [
        _jacobians(source, shape, y, y_shape, start, delta, feeds)
        for source, shape, start in zip(x, x_shape, starts)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """Return the largest difference between the two Jacobians."""
    found = compute_gradient(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    pairs = found if isinstance(x, list) else [found]
    return np.max([np.abs(symbolic - numeric).max(initial=0) for symbolic, numeric in pairs])
