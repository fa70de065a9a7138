"""`ReplicaContext`: what a function sees of the other replicas, and how it changes variables.

There is one copy of each variable. So where TensorFlow keeps a copy for each replica and combines
them when they are read, the replicas' changes are combined as they are written.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from jflow.graph import nest
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.gradients.custom import custom_gradient
from jflow.ops.maths.casts import cast
from jflow.ops.variables.variable import Variable, VariableAggregation, VariableSynchronization
from jflow.train.strategies.values import ReduceOp, reduced, selected

if TYPE_CHECKING:
    from jflow.train.strategies.strategy import Strategy

Result = TypeVar("Result")
Pair = tuple[TensorLike, Variable]


class ReplicaContext:
    """By itself it is that of an only replica. `towers.py` and `stacking.py` have those of many."""

    def __init__(self, strategy: Strategy, replica_id_in_sync_group: TensorLike = 0) -> None:
        self.strategy, self._id = strategy, replica_id_in_sync_group
        scopes = get_default_graph()._scopes
        self._start = scopes.region, scopes.given

    @property
    def num_replicas_in_sync(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> TensorLike:
        return constant(self._id) if self.strategy._is_chosen else self._id

    @property
    def devices(self) -> tuple[str, ...]:
        workers = self.strategy.extended.worker_devices
        return (workers[self._id % len(workers)],)

    def merge_call(
        self,
        merge_fn: Callable[..., TensorLike],
        args: Sequence[TensorLike] = (),
        kwargs: Mapping[str, TensorLike] | None = None,
    ) -> TensorLike:
        """Call `merge_fn(strategy, ...)` once, on the arguments of all the replicas."""
        if self.num_replicas_in_sync > 1 and not self._can_merge():
            raise RuntimeError(
                "The replicas cannot meet inside a loop, a branch or a nested tf.function. Move "
                "merge_call, all_reduce, apply_gradients or assign out of it."
            )

        def merge(given: TensorLike) -> TensorLike:
            with get_default_graph()._scopes.changed(replica=None):
                return merge_fn(self.strategy, *given[0], **given[1])

        return self._meet(merge, (list(args), dict(kwargs or {})))

    def all_reduce(self, reduce_op: ReduceOp | str, value: TensorLike) -> TensorLike:
        """Give every replica the sum or the mean of each tensor in a nest."""

        def merged(x: Tensor) -> Tensor:
            return self.merge_call(lambda strategy, x: strategy.reduce(reduce_op, x, None), [x])

        if self.num_replicas_in_sync == 1:
            return value
        return nest.map_structure(custom_gradient(lambda x: (merged(x), merged)), value)

    def _meet(self, merge: Callable[[TensorLike], TensorLike], given: TensorLike) -> TensorLike:
        return merge(given)

    def _can_merge(self) -> bool:
        scopes = get_default_graph()._scopes
        return scopes.region is self._start[0] and scopes.given is self._start[1]

    def _own_term(self, change: Tensor) -> Tensor:
        """Give what this replica must add to a variable, for it to gain the sum of all changes."""
        return change

    # What variables and optimizers ask

    def _update(
        self, variable: Variable, op_type: str, value: TensorLike, write: Callable[..., Result]
    ) -> Result:
        count = self.num_replicas_in_sync
        if count == 1:
            return write(value)
        how, value = _aggregation(variable, op_type), convert(value, variable.dtype.base_dtype)
        is_sum, is_mean = how is VariableAggregation.SUM, how is VariableAggregation.MEAN
        if op_type != "Assign" and (is_sum or is_mean) and not self._can_merge():
            return write(self._own_term(value if is_sum else value / count))

        def merge(strategy: Strategy, values: TensorLike) -> Result:
            if not (is_sum or is_mean):
                return write(selected(values, 0))
            return write(cast(reduced(how.name, values, count), value.dtype))

        return self.merge_call(merge, [value])

    def _apply_gradients(
        self, pairs: Iterable[Pair], apply: Callable[[list[Pair]], Result]
    ) -> Result:
        pairs, count = list(pairs), self.num_replicas_in_sync
        if count == 1:
            return apply(pairs)

        def merge(strategy: Strategy, grads: list[TensorLike]) -> Result:
            totals = [None if grad is None else reduced("SUM", grad, count) for grad in grads]
            return apply([(total, variable) for total, (_, variable) in zip(totals, pairs)])

        return self.merge_call(merge, [[grad for grad, _ in pairs]])

    def _loss_to_differentiate(self, loss: TensorLike) -> TensorLike:
        """Under an Estimator, have the sum of the gradients be that of the mean loss."""
        graph, count = get_default_graph(), self.num_replicas_in_sync
        graph._is_loss_scaled = self.strategy._loss_reduction() is ReduceOp.MEAN and count > 1
        if not graph._is_loss_scaled:
            return loss
        return functools.wraps(loss)(lambda: loss() / count) if callable(loss) else loss / count


def _aggregation(variable: Variable, op_type: str) -> VariableAggregation:
    how = variable.aggregation
    if variable._strategy is None and how is VariableAggregation.NONE:
        # Every replica changes an ordinary variable in turn.
        is_added = op_type != "Assign"
        return VariableAggregation.SUM if is_added else VariableAggregation.ONLY_FIRST_REPLICA
    if how is VariableAggregation.NONE:
        raise ValueError(
            f"Several replicas change '{variable.name}', so it needs an aggregation. Make it with "
            "aggregation=tf.VariableAggregation.SUM, MEAN or ONLY_FIRST_REPLICA."
        )
    is_total = variable.synchronization is VariableSynchronization.ON_READ
    if is_total and how is VariableAggregation.SUM and op_type == "Assign":
        raise NotImplementedError(
            f"jflow keeps only the total of the replicas' copies of '{variable.name}'. Use "
            "assign_add inside a replica, and assign outside."
        )
    return how
