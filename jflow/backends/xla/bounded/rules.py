"""What each of JAX's primitives does with padded operands.

A rule gives results whose real elements are right. The padder then fits them to their bounds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from jflow.backends.xla.bounded.padded import Padded, Values, as_starts, fit, positions
from jflow.graph.context import Array, Untraceable
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import is_symbolic
from jflow.ops.maths import precision


def bind(
    primitive: core.Primitive, arrays: Sequence[Array], params: Mapping[str, Array]
) -> list[Array]:
    results = primitive.bind(*arrays, **primitive.get_bind_params(params))
    return list(results) if primitive.multiple_results else [results]


class Equation:
    """One use of a primitive. `shape` is that of its first result, and `rooms` has its bounds."""

    def __init__(self, eqn: core.JaxprEqn, values: Values) -> None:
        self._primitive, self.params, self.values = eqn.primitive, eqn.params, values
        self.name, self.shape = eqn.primitive.name, eqn.outvars[0].aval.shape
        self.rooms = values.bounds.of_shape(self.shape)

    def bind(self, *arrays: Array, **changes: object) -> list[Array]:
        return bind(self._primitive, arrays, {**self.params, **changes})

    def require(self, is_supported: bool) -> None:
        if not is_supported:
            raise Untraceable(f"has sizes that change, and this {self.name} cannot be padded")


Rule = Callable[..., Sequence[Array]]
RULES: dict[str, Rule] = {}


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


@_rule(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e
    bitcast_convert_type cbrt ceil clamp clz complex conj convert_element_type copy cos cosh digamma
    div eq eq_to erf erf_inv erfc exp exp2 expm1 floor ge gt imag integer_pow is_finite le le_to
    lgamma log log1p logistic lt lt_to max min mul ne neg nextafter not optimization_barrier or
    population_count pow real reduce_precision rem round rsqrt select_n sharding_constraint
    shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt square squeeze stack
    stop_gradient sub tan tanh transpose unstack xor"""
)
def _keeps_apart(eqn: Equation, *operands: Padded) -> list[Array]:
    return eqn.bind(*(x.data for x in operands))


@_rule("igamma igammac igamma_grad_a polygamma regularized_incomplete_beta zeta")
def _iterates(eqn: Equation, *operands: Padded) -> list[Array]:
    return eqn.bind(*(x.masked(range(len(x.shape)), 1) for x in operands))


@_rule("broadcast_in_dim iota")
def _filled(eqn: Equation, *operands: Padded) -> list[Array]:
    return eqn.bind(*(x.data for x in operands), shape=eqn.rooms)


# Reductions


def _identity(name: str, dtype: np.dtype) -> Array:
    if name.endswith(("max", "top_k", "logsumexp")):
        return False if dtype == np.bool_ else precision.lowest(dtype)
    if name.endswith("min"):
        return True if dtype == np.bool_ else precision.highest(dtype)
    return ~np.zeros((), dtype) if name.endswith("and") else int(name.endswith("prod"))


@_rule("reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or argmax argmin")
def _reduction(eqn: Equation, x: Padded) -> list[Array]:
    return eqn.bind(x.masked(eqn.params["axes"], _identity(eqn.name, x.data.dtype)))


@_rule("reduce")
def _general_reduction(eqn: Equation, *operands: Padded) -> list[Array]:
    firsts = [x.data for x in operands[len(operands) // 2 :]]
    masked = [x.masked(eqn.params["dimensions"], first) for x, first in zip(operands, firsts)]
    return eqn.bind(*masked, *firsts)


@_rule("cumsum cumprod cummax cummin cumlogsumexp")
def _running(eqn: Equation, x: Padded) -> list[Array]:
    return eqn.bind(x.masked([eqn.params["axis"]], _identity(eqn.name, x.data.dtype)))


@_rule("top_k")
def _top_k(eqn: Equation, x: Padded) -> list[Array]:
    axis = eqn.params["axis"]
    x = Padded(fit(x.data, np.maximum(x.data.shape, eqn.rooms).tolist()), x.shape, x.values)
    return eqn.bind(x.masked([axis], _identity(eqn.name, x.data.dtype)), k=eqn.rooms[axis])


@_rule("sort")
def _sort(eqn: Equation, *operands: Padded) -> list[Array]:
    arrays = [x.data for x in operands]
    if (is_real := operands[0].is_real([eqn.params["dimension"]])) is None:
        return eqn.bind(*arrays)
    if len(arrays) == 1 and precision.is_integer(arrays[0]):
        return eqn.bind(
            operands[0].masked([eqn.params["dimension"]], precision.highest(arrays[0].dtype))
        )
    is_padding = jnp.broadcast_to(~is_real, eqn.rooms)
    return eqn.bind(is_padding, *arrays, num_keys=eqn.params["num_keys"] + 1)[1:]


@_rule("dot_general")
def _product(eqn: Equation, a: Padded, b: Padded) -> list[Array]:
    (left, right), _ = eqn.params["dimension_numbers"]
    return eqn.bind(a.masked(left), b.masked(right))


@_rule("fft")
def _fft(eqn: Equation, x: Padded) -> list[Array]:
    eqn.require(not any(map(is_symbolic, eqn.params["fft_lengths"])))
    return eqn.bind(x.data)


# Windows


def _reach(counts: Shape, strides: Shape, sizes: Shape, rates: Shape) -> list[int]:
    axes = zip(counts, strides, sizes, rates)
    return [(count - 1) * stride + (size - 1) * rate + 1 for count, stride, size, rate in axes]


@_rule("conv_general_dilated")
def _convolution(eqn: Equation, x: Padded, w: Padded) -> list[Array]:
    params = eqn.params
    (_, channels, *axes), (_, depth, *taps), (_, _, *places) = params["dimension_numbers"]
    kernel, gaps = w.masked([depth, *taps]), params["lhs_dilation"]
    counts, sizes = [eqn.rooms[at] for at in places], [kernel.shape[at] for at in taps]
    reach = _reach(counts, params["window_strides"], sizes, params["rhs_dilation"])
    befores = [before for before, _ in params["padding"]]
    if not any(map(is_symbolic, befores)):
        lengths = [(x.data.shape[at] - 1) * gap + 1 for at, gap in zip(axes, gaps)]
        padding = tuple((a, n - a - length) for a, n, length in zip(befores, reach, lengths))
        return eqn.bind(x.masked([channels, *axes]), kernel, padding=padding)
    margins, rooms = [(0, 0)] * x.data.ndim, list(x.data.shape)
    for axis, before, gap, room in zip(axes, befores, gaps, reach):
        margins[axis], rooms[axis] = (before, gap - 1), room
    plain = {"padding": ((0, 0),) * len(axes), "lhs_dilation": (1,) * len(axes)}
    return eqn.bind(x.spread(0, margins, rooms), kernel, **plain)


def _pooled_area(eqn: Equation, x: Padded, counts: Shape, fill: Array) -> Array:
    """Write out the padding of a pool, so that the pool itself needs none."""
    params, ones = eqn.params, (1,) * len(counts)
    sizes, gaps = params["window_dimensions"], params.get("base_dilation", ones)
    eqn.require(not any(map(is_symbolic, sizes)))
    reach = _reach(counts, params["window_strides"], sizes, params.get("window_dilation", ones))
    return x.spread(fill, [(a, gap - 1) for (a, _), gap in zip(params["padding"], gaps)], reach)


@_rule("reduce_window_sum reduce_window_max reduce_window_min")
def _pool(eqn: Equation, x: Padded) -> list[Array]:
    area = _pooled_area(eqn, x, eqn.rooms, _identity(eqn.name, x.data.dtype))
    return eqn.bind(area, padding=((0, 0),) * area.ndim, base_dilation=(1,) * area.ndim)


@_rule("select_and_scatter_add")
def _max_pool_gradient(eqn: Equation, grad: Padded, x: Padded) -> list[Array]:
    eqn.require(eqn.params["select_prim"] is lax.ge_p)
    area = _pooled_area(eqn, x, grad.data.shape, precision.lowest(x.data.dtype))
    (spread,) = eqn.bind(grad.masked(range(area.ndim)), area, padding=((0, 0),) * area.ndim)
    starts = [eqn.values.of(before) for before, _ in eqn.params["padding"]]
    return [Padded(spread, area.shape, eqn.values).window(starts, x.shape)]


# Moving elements


@_rule("pad")
def _pad(eqn: Equation, x: Padded, fill: Padded) -> list[Array]:
    margins = [(before, between) for before, _, between in eqn.params["padding_config"]]
    return [x.spread(fill.data, margins, eqn.rooms)]


@_rule("slice")
def _slice(eqn: Equation, x: Padded) -> list[Array]:
    starts, limits = eqn.params["start_indices"], eqn.params["limit_indices"]
    sizes = [limit - start for start, limit in zip(starts, limits)]
    box = x.window(list(map(eqn.values.of, starts)), sizes)
    return [lax.slice(box, [0] * box.ndim, box.shape, eqn.params["strides"])]


@_rule("split")
def _split(eqn: Equation, x: Padded) -> list[Array]:
    axis, start, parts = eqn.params["axis"], 0, []
    for size in eqn.params["sizes"]:
        starts = [eqn.values.of(start) if at == axis else 0 for at in range(x.data.ndim)]
        parts.append(x.window(starts, (*x.shape[:axis], size, *x.shape[axis + 1 :])))
        start = start + size
    return parts


def _clamped(x: Padded, starts: Sequence[Padded], sizes: Shape) -> list[Array]:
    spares = (x.values.of(total - size) for total, size in zip(x.shape, sizes))
    return [
        0 if type(spare) is int and not spare else jnp.clip(start.data.astype(np.int64), 0, spare)
        for start, spare in zip(starts, spares)
    ]


@_rule("dynamic_slice")
def _dynamic_slice(eqn: Equation, x: Padded, *starts: Padded) -> list[Array]:
    return [x.window(_clamped(x, starts, eqn.shape), eqn.shape)]


@_rule("dynamic_update_slice")
def _dynamic_update(eqn: Equation, x: Padded, update: Padded, *given: Padded) -> list[Array]:
    starts, data, new = _clamped(x, given, update.shape), x.data, update.data
    partial = [at for at, size in enumerate(update.shape) if size != x.shape[at]]
    if (is_real := update.is_real(partial)) is not None:
        new = jnp.where(is_real, new, x.window(starts, update.shape))
        data = fit(data, [n + new.shape[at] * (at in partial) for at, n in enumerate(data.shape)])
    data = fit(data, np.maximum(data.shape, new.shape).tolist())
    return [lax.dynamic_update_slice(data, new, as_starts(starts), allow_negative_indices=False)]


@_rule("concatenate")
def _concatenate(eqn: Equation, *parts: Padded) -> list[Array]:
    return [_joined(parts, eqn.params["dimension"], eqn.rooms)]


def _joined(parts: Sequence[Padded], axis: int, rooms: Shape) -> Array:
    """Write each part over the padding of those before it, in place if the first has the room."""
    if not any(is_symbolic(part.shape[axis]) for part in parts[:-1]):
        return lax.concatenate([part.data for part in parts], axis)
    lengths = [part.data.shape[axis] for part in parts]
    has_padding = any(is_symbolic(part.shape[axis]) for part in parts[1:])
    room = sum(lengths) if has_padding else max(rooms[axis], *lengths)
    result = fit(parts[0].data, (*rooms[:axis], room, *rooms[axis + 1 :]))
    start = parts[0].shape[axis]
    for part in parts[1:]:
        starts = as_starts(part.values.of(start) if at == axis else 0 for at in range(len(rooms)))
        result = lax.dynamic_update_slice(result, part.data, starts, allow_negative_indices=False)
        start = start + part.shape[axis]
    return result


@_rule("tile")
def _tile(eqn: Equation, x: Padded) -> list[Array]:
    data = x.data
    for axis, (count, size) in enumerate(zip(eqn.params["reps"], x.shape)):
        if size == 1:
            data = jnp.broadcast_to(data, (*eqn.rooms[: axis + 1], *data.shape[axis + 1 :]))
        elif count != 1:
            places = jnp.arange(eqn.rooms[axis]) % jnp.maximum(eqn.values.of(size), 1)
            data = jnp.take(data, places, axis, mode="clip")
    return [data]


@_rule("rev")
def _reverse(eqn: Equation, x: Padded) -> list[Array]:
    axes = eqn.params["dimensions"]
    pairs = enumerate(zip(x.data.shape, x.shape))
    starts = [room - eqn.values.of(size) if at in axes else 0 for at, (room, size) in pairs]
    return [Padded(lax.rev(x.data, axes), x.shape, x.values).window(starts, x.shape)]


@_rule("reshape")
def _reshape(eqn: Equation, x: Padded) -> list[Array]:
    data, order = x.data, eqn.params["dimensions"] or range(len(x.shape))
    if eqn.params["dimensions"]:
        data = lax.transpose(data, order)
    old, new = (
        [n for n in shape if n != 1] for shape in ([x.shape[at] for at in order], eqn.shape)
    )
    bounds, outer, inner = eqn.values.bounds, 1, 1
    while old and new and old[0] == new[0]:
        outer, old, new = outer * bounds.of(old[0]), old[1:], new[1:]
    while old and new and old[-1] == new[-1]:
        inner, old, new = inner * bounds.of(old[-1]), old[:-1], new[:-1]
    if not data.size:
        return [jnp.zeros(eqn.rooms, data.dtype)]
    if not any(map(is_symbolic, old[1:] + new[1:])):
        # All the padding of what is merged or split lies at its end, and stays there.
        rows = fit(data.reshape(outer, -1, inner), (outer, math.prod(bounds.of_shape(new)), inner))
        return [rows.reshape(eqn.rooms)]
    row = math.gcd(_merge_fixed_end(old), _merge_fixed_end(new))
    old[-1], new[-1] = old[-1] // row, new[-1] // row
    sources = _sources(eqn.values, old, new)
    return [
        jnp.take(data.reshape(outer, -1, row * inner), sources, 1, mode="clip").reshape(eqn.rooms)
    ]


def _merge_fixed_end(shape: list[Array]) -> int:
    """Replace the fixed sizes at the end of a shape by their product, and give that."""
    product = 1
    while shape and not is_symbolic(shape[-1]):
        product *= shape.pop()
    shape.append(product)
    return product


def _sources(values: Values, old: Shape, new: Shape) -> Array:
    """For each place of the padded `new`, find the same element in the padded `old`."""

    def real(size: Array) -> Array:
        return jnp.maximum(values.of(size), 1).astype(np.int32)

    rooms = values.bounds.of_shape(new)
    flat = functools.reduce(
        lambda n, at: n * real(new[at]) + positions(rooms, at), range(len(new)), 0
    )
    source, stride = 0, 1
    for size in reversed(old):
        source, flat = source + lax.rem(flat, real(size)) * stride, lax.div(flat, real(size))
        stride *= values.bounds.of(size)
    return source.ravel()  # type: ignore[attr-defined]


# Indexing


def _in_real_range(eqn: Equation, x: Padded, indices: Array, axes: Shape, sizes: Shape) -> Array:
    """Clip or drop by the real shape, where XLA would do so by the padded one."""
    spares = [x.shape[axis] - sizes[axis] for axis in axes]
    indices = indices.astype(np.int64) if indices.dtype.kind == "u" else indices
    if not axes:
        return indices
    most = jnp.stack([jnp.asarray(eqn.values.of(spare)).astype(indices.dtype) for spare in spares])
    if eqn.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        return jnp.where(indices > most, -1, indices) if any(map(is_symbolic, spares)) else indices
    return jnp.clip(indices, 0, most)


_IN_ANY_ORDER = {"unique_indices": False, "indices_are_sorted": False}


@_rule("gather")
def _gather(eqn: Equation, x: Padded, indices: Padded) -> list[Array]:
    sizes, axes = eqn.params["slice_sizes"], eqn.params["dimension_numbers"].start_index_map
    rooms = eqn.values.bounds.of_shape(sizes)
    reach = [
        max(old, room) + room * (at in axes and is_symbolic(size))
        for at, (old, room, size) in enumerate(zip(x.data.shape, rooms, sizes))
    ]
    places = _in_real_range(eqn, x, indices.data, axes, sizes)
    return eqn.bind(fit(x.data, reach), places, slice_sizes=rooms, **_IN_ANY_ORDER)


@_rule("scatter scatter-add scatter-sub scatter-mul scatter-min scatter-max")
def _scatter(eqn: Equation, x: Padded, indices: Padded, updates: Padded) -> list[Array]:
    numbers = eqn.params["dimension_numbers"]
    window = iter(updates.shape[at] for at in numbers.update_window_dims)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    sizes = [1 if at in single else next(window) for at in range(len(x.shape))]
    eqn.require(all(size == total or not is_symbolic(size) for size, total in zip(sizes, x.shape)))
    places = _in_real_range(eqn, x, indices.data, numbers.scatter_dims_to_operand_dims, sizes)
    if (is_real := indices.is_real(range(places.ndim))) is not None:
        eqn.require(places.shape[-1] > 0)
        places = jnp.where(is_real, places, -1)
    dropping = lax.GatherScatterMode.FILL_OR_DROP
    return eqn.bind(x.data, places, updates.data, mode=dropping, **_IN_ANY_ORDER)
