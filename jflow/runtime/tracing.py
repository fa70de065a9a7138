"""The context of a kernel while JAX traces it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jflow.graph.context import Array, Context, Untraceable, is_concrete
from jflow.runtime import costs
from jflow.runtime.evaluator import evaluate, was_skipped, with_spent_slots
from jflow.runtime.steps import Step
from jflow.runtime.store import Cell, uninitialized

_MIN_CAPACITY = 32


class TracedRef:
    """A variable inside a trace. Scatters are held back, so that the ok flag can guard them."""

    def __init__(self, cell: Cell, value: Array | None) -> None:
        self._cell = cell
        self._first = self._value = value
        self._scatters: list[tuple[tuple[Array, ...], Array, str]] = []

    @property
    def initialized(self) -> bool:
        return self._value is not None

    @property
    def shape(self) -> Any:
        return None if self._value is None else self._value.shape

    def read(self) -> Array:
        if self._value is None:
            raise uninitialized(self._cell.op)
        self._value, self._scatters = self._scattered(True), []
        return self._value

    def write(self, value: Array) -> None:
        if self._value is not None and value.shape != self._value.shape:
            raise Untraceable("changes the shape of a variable")
        self._value, self._scatters = jnp.asarray(value), []

    def rows(self, indices: Array) -> Array:
        return self.read().at[indices].get(mode="clip")

    def scatter(self, indices: tuple[Array, ...], updates: Array, mode: str = "set") -> None:
        if self._value is None:
            raise uninitialized(self._cell.op)
        self._scatters.append((indices, updates, mode))

    def outcome(self, ok: Any) -> Array | None:
        """Give the new value if `ok`, else the first. A scatter still costs only its rows."""
        if self._value is self._first:
            return self._scattered(ok)
        if ok is True or self._first is None:
            return self.read()
        return jnp.where(ok, self.read(), self._first)

    def _scattered(self, ok: Any) -> Array:
        table: Any = self._value
        for (first, *others), updates, mode in self._scatters:
            if ok is not True:
                first = jnp.where(ok, first, len(table))
            table = getattr(table.at[(first, *others)], mode)(updates, mode="drop")
        return table


class Trace(Context):
    """One function that JAX is tracing: a segment, a branch or a loop's body.

    Attributes:
      ok: whether every check so far has passed; True itself while there has been none.
      lengths: the longest that each loop has run, or None where no interpreter can take over.
      capacities: the guesses that the program relies on.
      saving: the estimated seconds that compiling saves on a run.
      longest_loops: the same for its loops at their most trips, which stands in for their time.
      ops: how many ops have been traced, and not folded away.
      transposes: see `narrow.py`.
    """

    xp = jnp
    traced = True

    def __init__(
        self,
        variables: Mapping[Cell, Array | None],
        platform: str,
        lengths: Mapping[Any, int] | None = None,
    ) -> None:
        self.platform = platform
        self.ok: Any = True
        self.lengths = lengths
        self.capacities: dict[Any, int] = {}
        self.saving, self.longest_loops, self.ops = 0.0, 0.0, 0
        self.transposes: dict[int, tuple[Array, Array]] = {}
        self._refs = {cell: TracedRef(cell, value) for cell, value in variables.items()}

    def ref(self, cell: Cell) -> TracedRef:
        return self._refs[cell]

    def require(
        self, condition: Array, message: str | Callable[[], str], error: Any = None
    ) -> None:
        if isinstance(condition, bool) or is_concrete(condition):
            if np.all(condition):
                return
        elif condition.size == 0:
            return
        passed = jnp.all(condition)
        self.ok = passed if self.ok is True else self.ok & passed

    def capacity(self, key: Any) -> int:
        if self.lengths is None:
            raise Untraceable("grows to a length that is not known in advance")
        longest = max(self.lengths.get(key, 0), _MIN_CAPACITY)
        return self.capacities.setdefault(key, 1 << (longest - 1).bit_length())

    def evaluate(self, steps: Sequence[Step], values: list[Array], live: Sequence[int]) -> None:
        """Trace the steps of a plan, leaving the slots `live` filled."""
        evaluate(self, with_spent_slots(steps, live), values, self.observe)

    def observe(self, step: Step, inputs: list[Array], outputs: Sequence[Array]) -> None:
        if was_skipped(inputs, outputs):
            return
        if not outputs or not all(map(is_concrete, outputs)):
            self.ops += step.size
            self.saving += costs.saving(step, self, inputs, outputs)

    def snapshot(self, cells: Iterable[Cell]) -> dict[Cell, Array | None]:
        """Read variables for a nested function, which must not close over a held-back scatter."""
        refs = ((cell, self._refs[cell]) for cell in cells)
        return {cell: ref.read() if ref.initialized else None for cell, ref in refs}

    def nested(self, variables: Mapping[Cell, Array | None]) -> Trace:
        inner = Trace(variables, self.platform, self.lengths)
        inner.capacities, inner.rewrite = self.capacities, self.rewrite
        return inner
