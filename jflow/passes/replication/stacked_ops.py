"""The ops on stacked values, whose first axis is over the replicas of a computation."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np

from jflow.graph import registry, shape_rules
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.registry import OpDefinition
from jflow.graph.shape_rules import Operand, Shape
from jflow.ir.op import Op
from jflow.ir.primitives import DATA, primitive

if TYPE_CHECKING:
    from jax.sharding import Mesh


class _Trace(Protocol):
    """What the context of a kernel also has while it is traced."""

    ok: Array
    mesh: Mesh | None

    def constrain(self, value: Array, axes: Iterable[tuple[str, ...] | None]) -> Array: ...


def stacked_shape(shape: Shape, replicas: int) -> Shape:
    return None if shape is None else (replicas, *shape)


def _dividing_mesh(cx: Context, replicas: int) -> Mesh | None:
    """Give the mesh of a trace, if the replicas divide evenly along its data axis."""
    mesh = cast(_Trace, cx).mesh if cx.traced else None
    devices = 1 if mesh is None else mesh.shape.get(DATA, 1)
    return mesh if devices > 1 and replicas % devices == 0 else None


def _spread(cx: Context, x: Array) -> Array:
    if _dividing_mesh(cx, len(x)) is None or is_concrete(x) or not x.size:
        return x
    return cast(_Trace, cx).constrain(x, [(DATA,), *[None] * (x.ndim - 1)])


@primitive("Forward", shape=shape_rules.unchanged, forwards=True)
def FORWARD(cx: Context, x: Array) -> list[Array]:
    """Stand where a marker stood, and wait for what it did."""
    return [x]


@primitive("Spread", shape=shape_rules.unchanged)
def SPREAD(cx: Context, x: Array) -> list[Array]:
    return [_spread(cx, x)]


@primitive("Replica", shape=lambda x: x.shape and x.shape[1:])
def REPLICA(cx: Context, x: Array, *, index: int) -> list[Array]:
    return [x[index, ...]]


@primitive("ToEach", shape=lambda x, *, replicas: stacked_shape(x.shape, replicas), fills=True)
def TO_EACH(cx: Context, x: Array, *, replicas: int) -> list[Array]:
    """Stack a value that the replicas share."""
    return [_spread(cx, cx.xp.broadcast_to(x, (replicas, *x.shape)))]


@primitive("SwapAxes", shape=lambda x: x.shape and (*x.shape[1::-1], *x.shape[2:]))
def SWAP_AXES(cx: Context, x: Array) -> list[Array]:
    """Exchange the axis over the replicas and that over the elements of a TensorArray."""
    return [cx.xp.swapaxes(x, 0, 1)]


def _position(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"has no axis {axis} in a tensor of rank {rank}.")
    return axis % rank


def _shards_shape(x: Operand, *, axis: int, replicas: int) -> Shape:
    if x.shape is None:
        return None
    sizes, axis = list(x.shape), _position(axis, len(x.shape))
    if sizes[axis] is not None:
        if sizes[axis] % replicas != 0:
            raise ValueError(
                f"cannot split {sizes[axis]} evenly among {replicas} shards.\n"
                f"Make axis {axis} a multiple of {replicas}, as drop_remainder=True does."
            )
        sizes[axis] //= replicas
    return (replicas, *sizes)


@primitive("SplitShards", shape=_shards_shape)
def SPLIT_SHARDS(cx: Context, x: Array, *, axis: int, replicas: int) -> list[Array]:
    """Stack the equal parts of an axis, which for the first axis moves nothing."""
    axis %= x.ndim
    parts = x.reshape(*x.shape[:axis], replicas, x.shape[axis] // replicas, *x.shape[axis + 1 :])
    return [_spread(cx, cx.xp.moveaxis(parts, axis, 0))]


def _whole_shape(shape: tuple[int | None, ...], axis: int) -> Shape:
    replicas, *sizes = shape
    axis = _position(axis, len(sizes))
    size = sizes[axis]
    sizes[axis] = None if replicas is None or size is None else replicas * size
    return tuple(sizes)


@primitive("JoinShards", shape=lambda x, *, axis: x.shape and _whole_shape(x.shape, axis))
def JOIN_SHARDS(cx: Context, x: Array, *, axis: int) -> list[Array]:
    return [cx.xp.moveaxis(x, 0, axis % (x.ndim - 1)).reshape(_whole_shape(x.shape, axis))]


@primitive("GroupSums", shape=shape_rules.unchanged)
def GROUP_SUMS(cx: Context, x: Array, *, groups: tuple[tuple[int, ...], ...]) -> list[Array]:
    """Give each replica the sum over its group."""
    order = np.ravel(groups)
    in_order = (order == np.arange(len(order))).all()
    grouped = (x if in_order else x[order]).reshape(*np.shape(groups), *x.shape[1:])
    sums = registry.inline(cx, "Sum", grouped, np.int32(1), keep_dims=True)
    each = cx.xp.broadcast_to(sums, grouped.shape).reshape(x.shape)
    return [_spread(cx, each if in_order else each[np.argsort(order)])]


class Mapped(Op):
    """An op that runs another for each replica. Only the inputs at `places` are stacked."""

    def __init__(self, each: Op, places: tuple[int, ...], replicas: int) -> None:
        attrs = {**each.attrs, "stacked": places, "replicas": replicas, "_each": each}
        super().__init__(_mapped(each.definition), each.source, attrs, each.arity, each.dtypes)
        self.pure, self.concrete = each.pure, each.concrete
        self.refs, self.reads = each.refs, each.reads
        self._each, self._places, self._replicas = each, places, replicas

    def infer(
        self, shapes: list[Shape], values: list[Array], variable_shapes: Sequence[Shape] = ()
    ) -> list[Shape]:
        shapes, values = list(shapes), list(values)
        for place in self._places:
            shape = shapes[place]
            shapes[place], values[place] = shape and shape[1:], None
        found = self._each.infer(shapes, values, variable_shapes)
        return [stacked_shape(shape, self._replicas) for shape in found]

    def _with_rows(self, inputs: Sequence[Array], rows: Iterable[Array]) -> list[Array]:
        given = dict(zip(self._places, rows))
        return [given.get(place, value) for place, value in enumerate(inputs[: self.arity])]

    def compute(self, cx: Context, inputs: Sequence[Array]) -> list[Array]:
        stacks = [inputs[place] for place in self._places]
        if cx.traced:
            return self._traced(cx, inputs, stacks)
        results = [
            self._each.run(cx, self._with_rows(inputs, [x[replica, ...] for x in stacks]))
            for replica in range(self._replicas)
        ]
        return [np.stack(each) for each in zip(*results)]

    def _traced(self, cx: Context, inputs: Sequence[Array], stacks: list[Array]) -> list[Array]:
        import jax

        def one(*rows: Array) -> tuple[list[Array], Array]:
            # A replica's checks must leave `vmap` as a result, and so need a flag of their own.
            inner = cast(_Trace, copy.copy(cx))
            inner.ok = True
            results = self._each.compute(inner, self._with_rows(inputs, rows))
            return results, None if inner.ok is True else inner.ok

        # `vmap` makes these a convolution in groups, which is slow, and which XLA cannot split.
        is_grouped = self.definition.convolves and len(stacks) > 1
        results, passed = (_in_turn(cx, one, self._replicas) if is_grouped else jax.vmap(one))(
            *stacks
        )
        if passed is not None:
            cx.require(passed, "")
        return [_spread(cx, result) for result in results]


def _in_turn(cx: Context, one: Callable[..., Array], replicas: int) -> Callable[..., Array]:
    """Map a function as `vmap` does, by having each device call it for each of its replicas."""
    import jax

    def each(*stacks: Array) -> Array:
        results = [one(*(x[at] for x in stacks)) for at in range(len(stacks[0]))]
        return jax.tree.map(lambda *rows: cx.xp.stack(rows), *results)

    if (mesh := _dividing_mesh(cx, replicas)) is None:
        return each
    rows = jax.sharding.PartitionSpec(DATA)
    return jax.shard_map(each, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)


@functools.cache
def _mapped(traits: OpDefinition) -> OpDefinition:
    return OpDefinition(
        f"Mapped{traits.type}",
        traits.kernel,
        flops=traits.flops and _flops,
        peeks=traits.peeks,
        convolves=traits.convolves,
    )


def _flops(*given: Array, _each: Op, stacked: tuple[int, ...], replicas: int) -> float:
    def row(x: Array) -> Array:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape[1:])

    *inputs, outputs = given
    inputs = [row(x) if place in stacked else x for place, x in enumerate(inputs)]
    rule = registry.bind(_each.definition.flops, _each.source, _each.attrs)  # type: ignore[arg-type]
    return replicas * rule(*_each.arguments(inputs), list(map(row, outputs)))


def on_stacked_elements(op: Op, replicas: int) -> Op:
    """Make an op on a TensorArray or a history expect elements with an axis over the replicas."""
    names = op.attrs.keys() & {"element_shape", "shape"}
    if not names:
        return op
    # These kernels read their attributes from the operation.
    source = copy.copy(op.source)
    source._attrs = {**op.attrs, **{n: stacked_shape(op.attrs[n], replicas) for n in names}}
    made = Op(op.definition, source, source._attrs, op.arity, op.dtypes)
    made.tensors = op.tensors
    return made
