"""`pfor`, `for_loop` and `vectorized_map`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence

from jflow.graph import dtypes, nest, raw, shape_rules, static
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, graph_mode, is_symbolic
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.measuring import as_type
from jflow.ops.control import loops
from jflow.ops.parallel_for.body import Body, Item, collected, counted_loop, lifted, trip_by_trip
from jflow.ops.parallel_for.site import Size, prefixed

Nest = TensorLike
"""Tensors, in any nesting of lists, tuples and dictionaries."""


class PForConfig:
    """Lets the function of a `pfor` use the values that a tensor has on all trips."""

    def __init__(self, trips: Size) -> None:
        self._trips = trips if isinstance(trips, int) else None
        self._joined: dict[Tensor, Tensor] = {}

    def reduce_concat(self, x: TensorLike) -> Tensor:
        """Stack the values of `x` on all trips."""
        x = convert(x)
        shape = None if x._shape is None else (self._trips, *x._shape)
        self._joined[stack := raw.Placeholder(dtype=x.dtype.base_dtype, shape=shape)] = x
        return stack

    def reduce_mean(self, x: TensorLike) -> Tensor:
        """Average `x` over the trips."""
        return raw.Mean(self.reduce_concat(x), 0)

    def reduce_sum(self, x: TensorLike) -> Tensor:
        """Add up `x` over the trips."""
        return raw.Sum(self.reduce_concat(x), 0)


def _as_size(iters: TensorLike) -> Size:
    count = as_type(convert(iters), dtypes.int32)
    known = static.constant_value(count)
    return raw.Reshape(count, convert([], dtypes.int32)) if known is None else int(known)


def _leaves(results: Nest) -> list[Item]:
    found = (leaf for leaf in nest.flatten(results) if leaf is not None)
    return [leaf if isinstance(leaf, Operation) else convert(leaf) for leaf in found]


def _nested_as(results: Nest, leaves: Sequence[object]) -> Nest:
    remaining = iter(leaves)
    return nest.map_structure(lambda leaf: None if leaf is None else next(remaining), results)


def for_loop(
    loop_fn: Callable[[Tensor], Nest],
    loop_fn_dtypes: Nest,
    iters: TensorLike,
    parallel_iterations: int | None = None,
) -> Nest:
    """Stack `loop_fn(i)` for each `i` below `iters`, one trip after another."""
    kinds = nest.flatten(loop_fn_dtypes)
    results: list[TensorLike] = []

    def trip(index: Tensor) -> list[Tensor]:
        results[:] = nest.flatten(loop_fn(index))
        if len(results) != len(kinds):
            raise ValueError(
                f"loop_fn gave {len(results)} results, but loop_fn_dtypes lists {len(kinds)}."
            )
        return [convert(x, kind) for x, kind in zip(results, kinds) if x is not None]

    stacks = trip_by_trip(trip, _as_size(iters))
    stacks = _nested_as(results, stacks) or [convert([], kind) for kind in kinds]
    return nest.pack_sequence_as(loop_fn_dtypes, stacks)


def pfor(
    loop_fn: Callable[..., Nest], iters: TensorLike, parallel_iterations: int | None = None
) -> Nest:
    """Stack `loop_fn(i)` for each `i` below `iters`, doing `parallel_iterations` trips at once."""
    if parallel_iterations is not None and parallel_iterations < 2:
        raise ValueError("parallel_iterations must be None, or 2 or more. For 1, use for_loop.")
    trips = _as_size(iters)
    config = PForConfig(trips)
    extra = {"pfor_config": config} if _takes_config(loop_fn) else {}
    if isinstance(trips, int) and trips < (parallel_iterations or 0):
        parallel_iterations = None
    return _map(lambda index: loop_fn(index, **extra), None, config, trips, parallel_iterations)


def _takes_config(function: Callable[..., Nest]) -> bool:
    try:
        return "pfor_config" in inspect.signature(function).parameters
    except ValueError:
        return False


def vectorized_map(fn: Callable[[Nest], Nest], elems: Nest) -> Nest:
    """Stack `fn(row)` for each row of `elems`, with ops that take all the rows at once."""
    if not callable(fn):
        raise TypeError("fn must be callable.")
    elems = nest.map_structure(convert, elems)
    tensors = nest.flatten(elems)
    if any(x._shape == () for x in tensors):
        raise ValueError("elems must be tensors of rank 1 or more, not scalars.")
    lengths = (x._shape and x._shape[0] for x in tensors)
    known = shape_rules.merge_sizes(*lengths, what="lengths of elems")
    trips = raw.Shape(tensors[0])[0] if known is None else known
    return _map(fn, elems, PForConfig(trips), trips, None)


def _map(
    function: Callable[[Nest], Nest],
    elems: Nest,
    config: PForConfig,
    trips: Size,
    at_once: int | None,
) -> Nest:
    """Build a function of the rows of `elems`, or else of the index, and vectorize it."""
    graph, stacks = get_default_graph(), [] if elems is None else nest.flatten(elems)

    def argument(index: Tensor) -> Nest:
        if elems is None:
            return index
        return nest.map_structure(lambda x: raw.GatherV2(x, index, 0), elems)

    with name_scope("loop_body", values=stacks) as scope, graph_mode():
        loop, index = counted_loop(scope[:-1], trips)
        loop.lift = functools.partial(lifted, loop)
        with graph._inside(loop):
            given = argument(index)
            leaves = _leaves(results := function(given))
    body = Body(loop, leaves, nest.flatten(given), config._joined)
    if config._joined and (at_once or body.obstacle):
        reason = body.obstacle and f"with the {body.obstacle.type} op '{body.obstacle.name}'"
        raise ValueError(
            f"The reductions of pfor_config cannot be used {reason or 'with parallel_iterations'}."
        )

    def vectorized(start: Size, count: Size) -> list[Item]:
        values = stacks or [raw.Range(start, start + count, 1)]
        return body.vectorized(leaves, dict(zip(nest.flatten(given), values)), count)

    is_symbolic_call = not executing_eagerly() or any(map(is_symbolic, [*stacks, trips]))
    with name_scope("pfor"), graph._scopes.changed(is_eager=not is_symbolic_call):
        if not (is_symbolic_call or trips):
            found = list(map(_no_rows, leaves))
        elif body.obstacle is None:
            is_whole = at_once is None or not all(isinstance(x, Tensor) for x in leaves)
            found = vectorized(0, trips) if is_whole else _in_parts(vectorized, trips, at_once or 0)
        elif is_symbolic_call:
            found = [_from_loop(loop, index, leaf, trips) for leaf in leaves]
        else:
            found = trip_by_trip(lambda at: _leaves(function(argument(at))), trips)  # type: ignore[assignment, arg-type, return-value]
    return _nested_as(results, found)


def _no_rows(leaf: Item) -> Item:
    if isinstance(leaf, Operation):
        return raw.NoOp()
    return zeros([0, *(size or 0 for size in leaf._shape or ())], leaf.dtype.base_dtype)


def _from_loop(loop: loops.Loop, index: Tensor, leaf: Item, trips: Size) -> Item:
    if isinstance(leaf, Tensor):
        return collected(loop, index, leaf, trips)
    with get_default_graph()._inside(loop), control_dependencies([leaf]):
        done = raw.Identity(index)
    return collected(loop, index, done, trips).op


def _in_parts(vectorized: Callable[[Size, Size], list[Item]], trips: Size, size: int) -> list[Item]:
    """Do so many trips at once, which bounds the memory that they need."""
    rest = trips % size

    def part(number: Tensor) -> list[Tensor]:
        return list(map(convert, vectorized(rest + number * size, size)))

    firsts = list(map(convert, vectorized(0, rest)))
    found = []
    for first, others in zip(firsts, trip_by_trip(part, trips // size)):
        others = raw.Reshape(others, prefixed(trips - rest, raw.Shape(first)[1:]))
        found.append(raw.ConcatV2([first, others], 0))
    return found
