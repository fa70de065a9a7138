"""`RepeatedProgram`: a loop around a program, which takes each trip's inputs from a stack."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.backends.cells import Memory
from jflow.backends.xla import x64
from jflow.backends.xla.device_map import DeviceMap
from jflow.backends.xla.program import Program
from jflow.graph.context import Array, Untraceable
from jflow.ir.blocks import Block
from jflow.ir.values import Value
from jflow.passes.target import Target

_COUNT = Value(np.dtype(np.int32), ())


class RepeatedProgram(Program):
    """It has room for `steps` runs of a block, whose variables all have values."""

    _may_coalesce = False
    _extra_inputs = (_COUNT,)

    def __init__(
        self,
        block: Block,
        target: Target,
        inputs: Sequence[Array],
        concrete: Sequence[int],
        device_map: DeviceMap,
        memory: Memory,
        steps: int,
    ) -> None:
        self._steps = steps
        stacks = [np.broadcast_to(value, (steps, *value.shape)) for value in inputs]
        super().__init__(block, target, stacks, concrete, device_map, memory)
        if self.has_guards:
            raise Untraceable("has sizes that depend on values")

    def _inputs(self, given: Sequence[Array], count: int = 0) -> list[Array]:
        return [*super()._inputs(given), np.int32(count)]

    def _step(self, donated: list[Array], others: list[Array]) -> tuple[object, ...]:
        first = len(self._kept) + len(self._constants)
        shared, (*stacks, count) = others[:first], others[first:]
        once = super()._step

        @jax.jit  # So that asking for the shapes of its results does not trace it twice.
        def step(state: list[Array], index: Array) -> tuple[list[Array], list[Array], Array]:
            inputs = [lax.dynamic_index_in_dim(x, index, keepdims=False) for x in stacks]
            state, results, ok = once(state, shared + inputs)
            return state, results[: len(self._computed)], np.True_ if ok is None else ok

        def trip(carry: tuple[Array, Array, list[Array], list[Array]]) -> tuple[Array, ...]:
            index, _, state, histories = carry
            state, results, ok = step(state, index)
            pairs = zip(histories, results)
            histories = [lax.dynamic_update_index_in_dim(*pair, index, 0) for pair in pairs]
            return index + ok, ok, state, histories

        zero = np.int32(0)
        types = jax.eval_shape(step, donated, zero)[1]
        empty = [jnp.zeros((self._steps, *each.shape), each.dtype) for each in types]
        done, _, state, histories = lax.while_loop(
            lambda carry: (carry[0] < count) & carry[1], trip, (zero, np.True_, donated, empty)
        )
        return state, histories, done

    def run_steps(self, stacks: Sequence[Array], count: int) -> list[list[Array]]:
        """Give the results of each of `count` steps, or of those before one whose check fails."""
        try:
            with x64.enabled():
                histories, done = self._call(self._inputs(stacks, count))
                done, histories = int(np.asarray(done)), list(map(np.array, histories))
        except jax.errors.JaxRuntimeError as error:
            raise self._device_error(error) from None
        return [self._with_known([each[at, ...] for each in histories]) for at in range(done)]
