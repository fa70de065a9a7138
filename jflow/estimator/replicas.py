"""Building an Estimator's model once for each replica of a strategy."""

from __future__ import annotations

from collections.abc import Callable

from jflow.data.dataset import Dataset
from jflow.estimator.input_functions import StartIterator, features_and_labels
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph.defaults import get_default_graph
from jflow.graph.scopes import device
from jflow.graph.tensor import TensorLike
from jflow.ops.basic import group
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.strategies.inputs import InputContext
from jflow.train.strategies.strategy import Strategy
from jflow.train.strategies.values import ReduceOp, selected


def build(
    strategy: Strategy,
    make_dataset: Callable[[InputContext], Dataset],
    model: Callable[[TensorLike, TensorLike], EstimatorSpec],
    mode: str,
) -> tuple[EstimatorSpec, list[SessionRunHook]]:
    """Give each replica a batch of its own. The hooks and the scaffold are the first replica's."""
    specs: list[EstimatorSpec] = []  # Replicas end in order.

    def replica(batch: TensorLike) -> TensorLike:
        specs.append(spec := model(*features_and_labels(batch)[:2]))
        metrics = spec.eval_metric_ops if mode == ModeKeys.EVAL else {}
        return spec.loss, spec.train_op, {name: list(pair) for name, pair in metrics.items()}

    with device("/cpu:0"):
        iterator = strategy.make_input_fn_iterator(make_dataset)
        batches = iterator.get_next()
    strategy._averages_loss = mode == ModeKeys.TRAIN
    try:
        losses, steps, metrics = strategy.experimental_run_v2(replica, [batches])
        is_sum = mode == ModeKeys.TRAIN and not get_default_graph()._is_loss_scaled
    finally:
        strategy._averages_loss = False
    spec = specs[0]._replace(
        loss=strategy.reduce(ReduceOp.SUM if is_sum else ReduceOp.MEAN, losses),
        train_op=None if steps is None else group(strategy.group(steps)),
        eval_metric_ops={
            name: (selected(value, 0), group(strategy.group(update)))
            for name, (value, update) in metrics.items()
        },
    )
    return spec, [StartIterator(iterator)]
