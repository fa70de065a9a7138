"""`GraphFunction`: part of a graph as a JAX function on flat lists, with the graph's gradients."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.dtypes import canonicalize_dtype

from jflow.backends.xla import x64
from jflow.backends.xla.exact import exact
from jflow.backends.xla.support import Support
from jflow.graph.context import DEAD, Array
from jflow.graph.conversion import convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.interop.leaves import is_key
from jflow.interop.linear_maps import linear_map
from jflow.interop.pure_trace import Effects, PureTrace, Refusal, check
from jflow.ir.lowering import lower
from jflow.ops.basic import placeholder
from jflow.ops.gradients.accumulation import value_dtype
from jflow.ops.gradients.backprop import gradients, is_differentiable
from jflow.passes import pipeline
from jflow.passes.target import Target
from jflow.runtime.store import Store


class GraphFunction:
    """Maps the values of `sources` and a random key to the outputs, and then the new variables.

    Attributes:
      variables: the ops of the variables that it uses.
      written: those that it returns.
      sources: the inputs, and then a tensor for each variable.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        constants: Mapping[Tensor, Array],
        updates: Sequence[Operation] | None,
        precision: str,
    ) -> None:
        self.inputs, self.outputs, self._constants = list(inputs), list(outputs), constants
        self._may_write = updates is not None
        block = lower(Store(), [*inputs, *constants], outputs, updates or ())
        for node in block.nodes:
            check(node, block.analysis(Support).host, Effects(writes=self._may_write))
        disabled = pipeline.disabled_by_environment()
        self._target = Target(
            fetches=set(outputs), has_mesh=True, precision=precision, disabled=disabled
        )
        self._block = pipeline.run(pipeline.PLAN | pipeline.SEGMENT, block, self._target)
        for tensor in (*inputs, *outputs):
            if tensor.dtype._numpy.hasobject:
                raise Refusal(tensor.op, f"is of type {tensor.dtype.name}, which JAX lacks.")
        self._counters = block.counters
        self._cells = {cell.op: cell for cell in block.reads}
        self.variables = [op for op in self._cells if op.type != "TemporaryVariable"]
        changed = {cell.op for cell in block.writes}
        self.written = [op for op in self.variables if op in changed and self._may_write]
        self.sources = [*inputs, *(op.outputs[0] for op in self.variables)]
        self._derivatives: dict[Any, tuple[GraphFunction, list[int]]] = {}

    def trace(self, values: Sequence[Array], key: Any, platform: str) -> list[Array]:
        """Compute in the graph's own dtypes, which needs 64-bit types to be enabled."""
        if key is not None and jnp.ndim(key) == 0 and not is_key(key):
            raise TypeError("key must be a JAX key, and not a seed. Use jax.random.key(seed).")
        function = functools.partial(self._evaluate, platform=platform)
        if pipeline.EXACT in self._target.disabled:
            return function(values, key)
        return exact(function, platform)(values, key)

    def _evaluate(self, values: Sequence[Array], key: Array, platform: str) -> list[Array]:
        count = len(self.inputs)
        state: dict[Any, Any] = dict.fromkeys(self._cells.values())
        state.update(zip(map(self._cells.get, self.variables), values[count:]))
        for cell in self._counters:
            state[cell] = jnp.asarray(cell.read()) if key is None else _stream(key, cell)
        cx = PureTrace(state, platform, Effects(key is not None, self._may_write))
        given = [*values[:count], *self._constants.values()]
        results = cx.evaluate(self._block, dict(zip(self._block.parameters, given)))
        for tensor, value in zip(self.outputs, results):
            if value is DEAD:
                raise Refusal(tensor.op, "has no value: it is in a branch that is not taken.")
        return [
            *map(jnp.asarray, results),
            *(cx.ref(self._cells[op]).read() for op in self.written),
        ]

    def __call__(self, values: Sequence[Array], key: Any) -> list[Array]:
        """Compute on values whose dtypes follow the caller's 64-bit setting, as the results do."""
        return self._differentiable(list(values), key)

    @functools.cached_property
    def _differentiable(self) -> Any:
        compiled = jax.jit(lambda values, key: self.trace(values, key, jax.default_backend()))
        wide = [value_dtype(tensor)._numpy for tensor in self.sources]

        @jax.custom_jvp
        def function(values: list[Array], key: Any) -> list[Array]:
            is_wide = jax.config.jax_enable_x64
            with x64.enabled():
                results = compiled([v.astype(dtype) for v, dtype in zip(values, wide)], key)
                with x64.enabled(is_wide):
                    narrow = [canonicalize_dtype(result.dtype) for result in results]
                return [result.astype(dtype) for result, dtype in zip(results, narrow)]

        function.defjvp(self._forward, symbolic_zeros=True)
        return function

    def _forward(
        self, primals: tuple[list[Array], Array | None], tangents: tuple[list[Array], object]
    ) -> tuple[list[Array], list[Array]]:
        values, key = primals
        results = self(values, key)
        varied = tuple(at for at, t in enumerate(tangents[0]) if not isinstance(t, SymbolicZero))
        smooth = [at for at, tensor in enumerate(self.outputs) if is_differentiable(tensor)]
        found = {}
        if varied and smooth:
            transpose = functools.partial(self._backward, varied, smooth)
            fixed = values if key is None else [*values, key]
            like, given = [results[at] for at in smooth], [tangents[0][at] for at in varied]
            found = dict(zip(smooth, linear_map(transpose, fixed, like, given)))
        zeros = (zero_from_primal(result, symbolic_zeros=True) for result in results)
        return results, [found.get(at, zero) for at, zero in enumerate(zeros)]

    def _backward(
        self,
        varied: tuple[int, ...],
        smooth: Sequence[int],
        fixed: Sequence[Array],
        given: Sequence[Array | None],
    ) -> list[Array | None]:
        """Run the gradient's nodes. They repeat the forward ones, which XLA merges under `jit`."""
        values, key = fixed[: len(self.sources)], next(iter(fixed[len(self.sources) :]), None)
        cotangents = {at: value for at, value in zip(smooth, given) if value is not None}
        if not (seeded := tuple(cotangents)):
            return [None] * len(varied)
        choice = varied, seeded
        if choice not in self._derivatives:
            self._derivatives[choice] = self._derivative(*choice)
        derivative, places = self._derivatives[choice]
        # JAX's cotangents of complex values are the conjugates of TensorFlow's gradients.
        known = dict(zip(self.sources, values))
        known.update(
            zip(derivative.inputs[len(self.inputs) :], (cotangents[at].conj() for at in seeded))
        )
        found = dict(zip(places, derivative([known[t] for t in derivative.sources], key)))
        return [found[at].conj() if at in found else None for at in varied]

    def _derivative(
        self, varied: Sequence[int], seeded: Sequence[int]
    ) -> tuple[GraphFunction, list[int]]:
        """Add the nodes of a gradient to the graph, and say which sources it reaches."""
        graph: Graph = self.outputs[0].graph
        ys, xs = [self.outputs[at] for at in seeded], [self.sources[at] for at in varied]
        with graph._lock, graph.as_default(), graph.name_scope(None):
            was_finalized, graph._finalized = graph.finalized, False
            try:
                with graph.control_dependencies(None), graph.name_scope("to_jax"):
                    seeds = [placeholder(y.dtype.base_dtype, y._shape, "cotangent") for y in ys]
                    stops = [*self.inputs, *self._constants]
                    grads = gradients(ys, xs, seeds, stop_gradients=stops)
                    found = {at: convert(g) for at, g in zip(varied, grads) if g is not None}
            finally:
                graph._finalized = was_finalized
        inputs, outputs = [*self.inputs, *seeds], list(found.values())
        derivative = GraphFunction(inputs, outputs, self._constants, [], self._target.precision)
        return derivative, list(found)


def _stream(key: Any, counter: Any) -> Array:
    """Give a random op a state of its own, which is the same wherever a gradient repeats the op."""
    return jax.random.bits(jax.random.fold_in(key, counter.op._id), counter.shape, jnp.uint32)
