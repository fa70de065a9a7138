"""The context of a kernel while JAX traces it."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jflow.backends import costs
from jflow.backends.cells import uninitialized
from jflow.backends.xla import control_flow
from jflow.backends.xla.support import Support
from jflow.graph.context import Array, Context, Ref, Untraceable, is_concrete
from jflow.graph.shape_rules import Shape, is_known
from jflow.graph.symbolic import Size, is_symbolic
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment, evaluate
from jflow.ir.op import Op
from jflow.ir.values import SMALL, Value, Variable

if TYPE_CHECKING:
    from jflow.backends.xla.bounded.bounds import Bounds

_MIN_CAPACITY = 32


class TracedRef:
    """A variable inside a trace. Scatters are held back, so that the ok flag can guard them."""

    def __init__(self, cell: Variable, value: Array | None, platform: str) -> None:
        self._cell, self._platform = cell, platform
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
        is_fixed = not any(map(is_symbolic, value.shape))
        if not is_fixed or (self._value is not None and value.shape != self._value.shape):
            raise Untraceable("changes the shape of a variable")
        self._value, self._scatters = jnp.asarray(value), []

    def rows(self, indices: Array) -> Array:
        return _gathered_once(self.read().at[indices].get(mode="clip"), self._platform)

    def holds(self, value: Array) -> bool:
        return value is self._value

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
      mesh: the mesh that the program is for, if any.
      bounds: its symbolic sizes, if it is a trace that can have any.
      ranges: by their ids, the vectors of symbolic length that hold 0, 1, 2 and so on.
      lengths: the longest that each loop has run, or None where no interpreter can take over.
      capacities: the guesses that the program relies on.
      trips: those of each loop of this function whose ample room is such a guess.
      arguments: the large constants that the program takes as arguments.
      saving: the estimated seconds that compiling saves on a run.
      longest_loops: the same for its loops at their most trips, which stands in for their time.
      ops: how many ops have been traced, and not folded away.
    """

    xp = jnp
    traced = True
    mesh: Mesh | None = None
    bounds: Bounds | None = None
    analysis: type[Support] = Support

    def __init__(
        self,
        variables: Mapping[Variable, Array | None],
        platform: str,
        lengths: Mapping[Any, int] | None = None,
    ) -> None:
        self.platform = platform
        self.lengths = lengths
        self.capacities: dict[Any, int] = {}
        self.arguments: dict[Value, Array] = {}
        self.host: dict[Node, str] = {}
        self.concrete: dict[Node, Sequence[Value]] = {}
        self.ranges: dict[int, Array] = {}
        self._folded: set[Node] = set()
        self._start(variables)

    def _start(self, variables: Mapping[Variable, Array | None]) -> None:
        self.ok: Any = True
        self.trips: dict[Any, Array] = {}
        self.saving, self.longest_loops, self.ops = 0.0, 0.0, 0
        self._refs = {cell: TracedRef(cell, v, self.platform) for cell, v in variables.items()}

    def nested(self, variables: Mapping[Variable, Array | None]) -> Self:
        """Begin the trace of a branch or a body, which has checks and variables of its own."""
        inner = copy.copy(self)
        inner._start(variables)
        return inner

    def ref(self, cell: Variable) -> TracedRef:
        return self._refs[cell]

    @contextlib.contextmanager
    def wrapping_refs(self, wrap: Callable[[Ref], Ref]) -> Iterator[None]:
        """Have the nodes that are traced meanwhile reach each variable through a wrapper."""
        refs = self._refs
        self._refs = {cell: wrap(ref) for cell, ref in refs.items()}  # type: ignore[misc]
        try:
            yield
        finally:
            self._refs = refs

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

    def size(self, count: Array, key: Hashable, most: Size | None = None) -> Size:
        if not is_concrete(count):
            raise Untraceable("has a number of rows that depends on values")
        return int(count)

    def is_range(self, indices: Array) -> bool:
        return id(indices) in self.ranges or super().is_range(indices)

    def unpacked(self, value: Array) -> Array:
        """Give an array that has passed through control flow its own shape again."""
        return value

    def localized(self, outer: Environment) -> Environment:
        """Give the values around a conditional as one of its branches is to see them."""
        return outer

    def capacity(self, key: Any) -> int:
        if self.lengths is None:
            raise Untraceable("grows to a length that is not known in advance")
        longest = max(self.lengths.get(key, 0), _MIN_CAPACITY)
        return self.capacities.setdefault(key, 1 << (longest - 1).bit_length())

    def constrain(self, value: Array, axes: Iterable[tuple[str, ...] | None]) -> Array:
        """Split each dimension over the mesh axes given for it. None leaves that one to XLA."""
        spec = (PartitionSpec.UNCONSTRAINED if names is None else names or None for names in axes)
        return lax.with_sharding_constraint(value, NamedSharding(self.mesh, PartitionSpec(*spec)))

    def evaluate(
        self, block: Block, env: Environment, support: Support | None = None
    ) -> list[Array]:
        """Trace a block, given its parameters and captures."""
        support = support or block.analysis(self.analysis)
        self.concrete.update(support.concrete)
        self._folded.update(support.folded)
        self.host.update(support.host)
        given = {
            value: self.arguments[value] for value in block.constants if value in self.arguments
        }
        return evaluate(self, block, given | env, type(self).apply)

    def apply(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        op = node.op
        if node.blocks:
            self.ops += op.size
            return control_flow.trace(self, node, inputs)
        variables = [self.ref(each).shape for each in op.refs.values()]
        shapes = op.infer([getattr(value, "shape", None) for value in inputs], inputs, variables)
        if op.pure and op.dtypes and (node in self._folded or all(map(_may_be_small, shapes))):  # noqa: SIM102
            if op.definition.shape_only or all(map(is_concrete, inputs[: op.arity])):
                return op.fold(inputs)
        outputs = op.compute(self, inputs)
        if op.definition.gathers and any(ref.holds(inputs[0]) for ref in self._refs.values()):
            outputs = [_gathered_once(outputs[0], self.platform)]
        # Only a trace that an interpreter stands behind has a tier to choose.
        if self.lengths is not None:
            self._estimate(op, inputs, outputs)
        return outputs

    def _estimate(self, op: Op, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if not (outputs and all(map(is_concrete, outputs))):
            self.ops += op.size
            self.saving += costs.saving(op, inputs, outputs, self.platform == "cpu")

    def snapshot(self, cells: Iterable[Variable]) -> dict[Variable, Array | None]:
        """Read variables for a nested function, which must not close over a held-back scatter."""
        refs = ((cell, self._refs[cell]) for cell in cells)
        return {cell: ref.read() if ref.initialized else None for cell, ref in refs}


def _gathered_once(rows: Array, platform: str) -> Array:
    """For an accelerator, XLA would gather a variable's rows again wherever they are used.

    It then has to copy the whole table, if one of those uses may come after the table's update.
    """
    return rows if platform == "cpu" or is_concrete(rows) else lax.optimization_barrier(rows)


def _may_be_small(shape: Shape) -> bool:
    return not is_known(shape) or math.prod(shape) <= SMALL
