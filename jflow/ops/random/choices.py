"""Random choices among given things: categories, orders and crops."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.registry import inline, kernel, no_gradient
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring, sorting
from jflow.ops.arrays.stable_order import stable_order, traced_sort
from jflow.ops.control.kernel_loops import repeat
from jflow.ops.random import deviates, distributions, seeds, streams
from jflow.ops.random.seeds import random_kernel
from jflow.ops.random.streams import Stream
from jflow.platform.loops import loop

# Up to this many samples a row, comparing each with every class beats a binary search.
_FEW_SAMPLES = 16
_MOST_TRANSPOSED, _LEAST_TRANSPOSED_ROWS = 32, 256

no_gradient("Multinomial", "StatelessMultinomial")


def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw class numbers for each row of unnormalised log-probabilities."""
    with name_scope(name, "categorical", [logits]):
        logits = convert(logits, name="logits")
        return seeds.build("Multinomial", logits, num_samples, output_dtype=dtype, seed=seed)


def multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """Draw class indices with replacement from each row of logits, as `[batch, num_samples]`."""
    return categorical(logits, num_samples, output_dtype, seed, name or "multinomial")


def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stateless_categorical", [logits, seed]):
        logits = convert(logits, name="logits")
        return raw.StatelessMultinomial(logits, num_samples, seed, output_dtype=dtype)


def stateless_multinomial(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    output_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    name = name or "stateless_multinomial"
    return stateless_categorical(logits, num_samples, seed, output_dtype, name)


def _samples_shape(logits: Operand, num_samples: Operand, *seed: Operand) -> Shape:
    rows, _ = shape_rules.with_rank(logits, 2)
    shape_rules.with_rank(num_samples, 0)
    if seed:
        distributions.check_seed(*seed)
    return (rows, *(shape_rules.shape_from(num_samples) or [None]))


@random_kernel("Multinomial", shape=_samples_shape, concrete=["num_samples"])
def _multinomial(
    cx: Context, state: Ref, logits: Array, num_samples: Array, *, output_dtype: DType
) -> Array:
    count = int(num_samples)
    reserved = 2 * logits.shape[0] * (count + -count % 4)
    stream = streams.advance(cx, state, distributions.BLOCKS_EACH * reserved)
    return _pick(stream, logits, count).astype(output_dtype._numpy)


@kernel("StatelessMultinomial", shape=_samples_shape, concrete=["num_samples"])
def _stateless_multinomial(
    cx: Context, logits: Array, num_samples: Array, seed: Array, *, output_dtype: DType
) -> Array:
    return _pick(streams.stateless(cx, seed), logits, int(num_samples)).astype(output_dtype._numpy)


def _pick(stream: Stream, logits: Array, count: int) -> Array:
    """Invert each row's CDF. A row with no finite logit gives the number of classes."""
    xp, (rows, classes) = stream.cx.xp, logits.shape
    if not classes:
        raise errors.invalid("needs at least one class, but the logits have no columns.")
    # NumPy would start a loop for each of many short rows.
    axis = int(stream.cx.traced or classes > _MOST_TRANSPOSED or rows < _LEAST_TRANSPOSED_ROWS)
    logits = logits.astype(np.float64) if axis else logits.T.astype(np.float64, order="C")
    finite = xp.isfinite(logits)
    if stream.cx.traced or not finite.all():
        top = xp.where(finite, logits, -np.inf).max(axis, keepdims=True)
        masses = xp.where(finite, xp.exp(logits - top), 0)
    else:
        logits -= logits.max(axis, keepdims=True)
        masses = np.exp(logits, out=logits)
    if axis:
        cdf = masses.cumsum(1)
    else:
        cdf = inline(stream.cx, "Cumsum", masses, np.int32(0), exclusive=False, reverse=False).T
    targets = deviates.uniform(stream, (rows, count), np.float64) * cdf[:, -1:]
    if count <= _FEW_SAMPLES or not rows:
        return (cdf[:, None, :] <= targets[:, :, None]).sum(2)
    return sorting.search_rows(stream.cx, cdf, targets, "right")


def random_shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """Put the rows of `value` in a random order. As in TensorFlow, this has no gradient."""
    return seeds.build("RandomShuffle", value, seed=seed, name=name)


@random_kernel("RandomShuffle", shape=shape_rules.unchanged)
def _shuffle(cx: Context, state: Ref, value: Array) -> Array:
    if np.size(value) <= 1 or len(value) == 1:
        return value
    count = len(value)
    stream = streams.advance(cx, state, (count + 2) // 4)
    if stream.exact:
        order = _fisher_yates(cx, stream.words(0, count - 1))
    else:
        # The hash is a bijection, so no two keys tie.
        keys = stream.words(0, count)
        if cx.traced:
            order = traced_sort(keys.astype(np.int64) - (1 << 31), is_narrow=True)[1]
        else:
            order = stable_order(keys)
    return cx.xp.take(value, order, 0, mode="clip")


def _fisher_yates(cx: Context, words: Array) -> Array:
    count = len(words) + 1
    positions = cx.xp.arange(count - 1)
    partners = positions + words % (count - positions)
    if cx.traced:

        def swap(i: Array, order: Array) -> tuple[Array, Array]:
            pair = cx.xp.stack([i, partners[i]])
            return i + 1, order.at[pair].set(order[pair[::-1]])

        return repeat(cx, lambda i, _: i < count - 1, swap, 0, cx.xp.arange(count))[1]
    order = np.arange(count)
    _swap_in_turn(order, partners)
    return order


@loop(steps=lambda order, partners: len(order) // 4)
def _swap_in_turn(order: np.ndarray, partners: np.ndarray) -> None:
    for at, partner in enumerate(partners):
        order[at], order[partner] = order[partner], order[at]


def random_crop(
    value: TensorLike, size: TensorLike, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Cut a piece of shape `size` from a uniformly chosen place in `value`."""
    with name_scope(name, "random_crop", [value, size]) as scope:
        value, size = convert(value, name="value"), convert(size, dtypes.int32, "size")
        shape = raw.Shape(value)
        problem = ["Need value.shape >= size, got ", shape, size]
        with control_dependencies([raw.Assert(raw.All(shape >= size, 0), problem, summarize=1000)]):
            places = shape - size + 1
        draws = distributions.random_uniform(
            measuring.shape(shape), 0, 2**31 - 1, dtypes.int32, seed
        )
        return raw.Slice(value, draws % places, size, name=scope)
