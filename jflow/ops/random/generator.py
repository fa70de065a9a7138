"""`tf.random.experimental.Generator`: a Philox stream whose state is an ordinary variable."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.random import deviates, distributions, streams
from jflow.ops.variables.assignment import require_value
from jflow.ops.variables.variable import Variable

_PHILOX, _THREEFRY = 1, 2
_STATE_SIZES = {_PHILOX: 3, _THREEFRY: 2}


def create_rng_state(seed: Any, algorithm: int) -> np.ndarray:
    """Make a state, which is a counter and then a key, from an integer or a vector of them."""
    if algorithm not in _STATE_SIZES:
        raise ValueError(f"Unknown algorithm {algorithm!r}: use 1, which is Philox.")
    size = _STATE_SIZES[algorithm]
    words = [seed >> 64 * index for index in range(size)] if isinstance(seed, int) else seed[:size]
    padded = [0] * (size - len(words)) + [int(word) % 2**64 for word in words]
    return np.array(padded, np.uint64).view(np.int64)


class Generator:
    """Draws TensorFlow's values. Initialise, save and restore `state` like any other variable."""

    def __init__(self, copy_from: Any = None, state: Any = None, alg: int | None = None) -> None:
        if copy_from is not None:
            state, alg = copy_from.state, copy_from.algorithm
        if state is None or alg is None:
            raise ValueError("A Generator needs copy_from, or both state and alg.")
        if copy_from is not None or not isinstance(state, Variable):
            state = Variable(cast(state, dtypes.int64), trainable=False, use_resource=True)
        state.shape.assert_is_compatible_with([_STATE_SIZES.get(alg)])
        self.state, self.algorithm = state, alg

    @classmethod
    def from_state(cls, state: Any, alg: int) -> Generator:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: int | None = None) -> Generator:
        return cls.from_state(create_rng_state(seed, alg or _PHILOX), alg or _PHILOX)

    @classmethod
    def from_non_deterministic_state(cls, alg: int | None = None) -> Generator:
        return cls.from_seed(int.from_bytes(os.urandom(24), "little"), alg)

    @classmethod
    def from_key_counter(cls, key: TensorLike, counter: TensorLike, alg: int) -> Generator:
        return cls.from_state(_joined(key, counter), alg)

    def reset(self, state: TensorLike) -> Any:
        return self.state.assign(cast(state, dtypes.int64))

    def reset_from_seed(self, seed: Any) -> Any:
        return self.reset(create_rng_state(seed, self.algorithm))

    def reset_from_key_counter(self, key: TensorLike, counter: TensorLike) -> Any:
        return self.reset(_joined(key, counter))

    @property
    def key(self) -> Tensor:
        return self.state[-1]

    def _op(self, op_type: str) -> Callable[..., Any]:
        return lambda *inputs, **options: raw.build(
            op_type, self.state.handle, self.algorithm, *inputs, **options
        )

    def skip(self, delta: TensorLike) -> Any:
        """Move on as if `delta` numbers had been drawn."""
        return self._op("RngSkip")(delta)

    def normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        standard = self._op("StatefulStandardNormalV2")
        with name_scope(name, "stateful_normal", [shape, mean, stddev]) as scope:
            return distributions.rescaled(standard, shape, mean, stddev, dtype, scope)

    def truncated_normal(
        self,
        shape: TensorLike,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        standard = self._op("StatefulTruncatedNormal")
        with name_scope(name, "truncated_normal", [shape, mean, stddev]) as scope:
            return distributions.rescaled(standard, shape, mean, stddev, dtype, scope)

    def uniform(
        self,
        shape: TensorLike,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        with name_scope(name, "stateful_uniform", [shape, minval, maxval]) as scope:
            shape, low, high = distributions.uniform_arguments(shape, minval, maxval, dtype)
            if low.dtype.is_integer:
                return self._op("StatefulUniformInt")(shape, low, high, name=scope)
            fractions = self._op("StatefulUniform")(shape, dtype=dtype)
            return raw.Add(fractions * (high - low), low, name=scope)

    def uniform_full_int(
        self, shape: TensorLike, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        name = name or "stateful_uniform_full_int"
        return self._op("StatefulUniformFullInt")(shape, dtype=dtype, name=name)

    def make_seeds(self, count: int = 1) -> Tensor:
        """Draw a seed for a stateless op in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return raw.Pack([keys, raw.ZerosLike(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        keys = raw.Unpack(self.uniform_full_int([count], dtypes.int64), num=count)
        return [self.from_key_counter(key, [0, 0], self.algorithm) for key in keys]


def _joined(key: TensorLike, counter: TensorLike) -> Tensor:
    return raw.ConcatV2([cast(counter, dtypes.int64), [cast(key, dtypes.int64)]], 0)


# A generator's variable belongs to one graph, so each graph has a global generator of its own.
_GLOBAL_KEY = ("__global_generator",)


def get_global_generator() -> Generator:
    if not get_default_graph().get_collection(_GLOBAL_KEY):
        set_global_generator(Generator.from_non_deterministic_state())
    return get_default_graph().get_collection(_GLOBAL_KEY)[0]


def set_global_generator(generator: Generator) -> None:
    generator.state.graph.get_collection_ref(_GLOBAL_KEY)[:] = [generator]


def _advance(
    cx: Context, state: Ref, algorithm: Array, count: Any, op: Operation
) -> streams.Stream:
    require_value(state, op)
    cx.require(algorithm == _PHILOX, "supports only algorithm 1, Philox.")
    if len(state.shape) != 1 or state.shape[0] < 3:
        raise errors.invalid("needs a state of three integers.")
    xp, value = cx.xp, state.read()
    words = streams.halves(cx, value.astype(np.uint64))
    stream = streams.PhiloxStream(cx, words[4:6], words[:4])
    moved = stream.counter_at(xp.asarray(count, np.int64) * distributions.BLOCKS_EACH)
    state.write(xp.concatenate([xp.stack(moved).astype(np.int64), value[2:]]))
    return stream


def _drawn_shape(state: Operand, algorithm: Operand, shape: Operand, *bounds: Operand) -> Shape:
    return distributions.drawn_shape(shape, algorithm, *bounds)


def _register(op_type: str, draw: Callable[..., Array]) -> None:
    @kernel(op_type, shape=_drawn_shape, concrete=["shape"], writes=["resource"])
    def compute(
        cx: Context, state: Ref, algorithm: Array, shape: Array, *bounds: Array, op: Operation
    ) -> Array:
        sizes = shape.tolist()
        stream = _advance(cx, state, algorithm, math.prod(sizes), op)
        return draw(stream, sizes, *(bounds or [op._attrs["dtype"]._numpy]))

    no_gradient(op_type)


_register("StatefulUniform", deviates.uniform)
_register("StatefulUniformInt", deviates.integers)
_register("StatefulUniformFullInt", deviates.bits)
_register("StatefulStandardNormalV2", deviates.normal)
_register("StatefulTruncatedNormal", deviates.truncated_normal)


def _skip_shape(state: Operand, algorithm: Operand, delta: Operand) -> None:
    shape_rules.with_rank(algorithm, 0)
    shape_rules.with_rank(delta, 0)


@kernel("RngSkip", shape=_skip_shape, writes=["resource"])
def _skip(cx: Context, state: Ref, algorithm: Array, delta: Array, *, op: Operation) -> tuple[()]:
    _advance(cx, state, algorithm, delta, op)
    return ()
