"""Building one replica that stands for all, which the pass `replicate` spreads over a mesh."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from jflow.graph import nest, raw, registry
from jflow.graph.composite import CompositeTensor, ValuesComposite
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.replication import STRATEGY, Replication, replication_of
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import group
from jflow.ops.replicas import markers
from jflow.train.strategies.context import ReplicaContext
from jflow.train.strategies.values import PerReplica

if TYPE_CHECKING:
    from jflow.train.strategies.strategy import Strategy

Function = Callable[[TensorLike], TensorLike]


def can_run(given: TensorLike) -> bool:
    """Say whether a graph is being built, on inputs that have one shape in all replicas."""
    varying = [leaf for leaf in nest.flatten(given) if isinstance(leaf, PerReplica)]
    return bool(varying) and not executing_eagerly() and all(leaf.is_even for leaf in varying)


class _Stack(ReplicaContext):
    def __init__(self, strategy: Strategy) -> None:
        super().__init__(strategy)
        self._graph = get_default_graph()
        name = self._graph.unique_name(STRATEGY).rpartition("/")[2]
        self.replication = Replication(name, strategy.num_replicas_in_sync)

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return self.entered(PerReplica(range(self.num_replicas_in_sync)))

    def entered(self, value: TensorLike) -> TensorLike:
        if not isinstance(value, PerReplica):
            return value
        if isinstance(value.primary, CompositeTensor):
            parts = zip(*(each._components() for each in value.values))
            return value.primary._with_components([self.entered(PerReplica(p)) for p in parts])
        with self._graph._scopes.changed(replication=None):
            if isinstance(value.primary, Operation):
                return group(value.values)
            marker = raw.TPUReplicatedInput(list(map(convert, value.values)))
        with markers.inside(self.replication):
            return raw.Identity(marker)

    def left(self, value: TensorLike) -> TensorLike:
        """Give each replica's form of a value, to code that is outside them."""
        count = self.num_replicas_in_sync
        if isinstance(value, ValuesComposite) and replication_of(value.op):
            parts = [markers.of_each_replica(self._inside(x), count) for x in value._components()]
            return PerReplica([value._with_components(own) for own in zip(*parts)])
        if type(value) is Tensor and replication_of(value.op):
            return PerReplica(markers.of_each_replica(value, count))
        return value

    def _inside(self, tensor: Tensor) -> Tensor:
        with markers.inside(self.replication):
            return raw.Identity(tensor)

    def _meet(self, merge: Function, given: TensorLike) -> TensorLike:
        with self._graph._scopes.changed(replication=None):
            result = merge(nest.map_structure(self.left, given))
        return nest.map_structure(self.entered, result)

    def _own_term(self, change: Tensor) -> Tensor:
        return markers.cross_replica_sum(change)


def run(strategy: Strategy, function: Function, given: TensorLike) -> TensorLike:
    stack, graph = _Stack(strategy), get_default_graph()
    given = nest.map_structure(stack.entered, given)
    inside = graph._scopes.changed(replica=stack, replication=stack.replication)
    with inside, graph._recording() as ops:
        result = function(given)
    for op in ops:
        if replication_of(op) and registry.traits(op).scatters:
            problem = "changes rows of a variable inside a replica.\nDo that in merge_call."
            raise NotImplementedError(op._explain(problem))
    return nest.map_structure(stack.left, result)
