"""What a model function returns, and how it and the other functions of a user are called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jflow.estimator.signatures import with_default_output
from jflow.graph import nest, raw
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import constant
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import int32
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.keras.metrics.metric import Metric
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.managed.scaffold import Scaffold


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


class WarmStartSettings(NamedTuple):
    ckpt_to_initialize_from: Any
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None


_REQUIRED = {
    ModeKeys.TRAIN: ("loss", "train_op"),
    ModeKeys.EVAL: ("loss",),
    ModeKeys.PREDICT: ("predictions",),
}


class _Fields(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


class EstimatorSpec(_Fields):
    """What a `model_fn` returns: training needs `loss` and `train_op`, evaluation only `loss`."""

    __slots__ = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        fields = _Fields(*args, **kwargs)._asdict()
        mode = fields["mode"]
        for name in _REQUIRED.get(mode, ()):
            if fields[name] is None:
                raise ValueError(f"Missing {name}: an EstimatorSpec needs it in mode '{mode}'.")
        for name in ("predictions", "loss", "train_op"):
            if fields[name] is not None:
                _check_in_graph(name, fields[name], may_be_nested=name == "predictions")
        for name in [name for name in fields if name.endswith("hooks")]:
            fields[name] = checked_hooks(fields[name])
        if not isinstance(fields["scaffold"], Scaffold | None):
            raise TypeError(f"scaffold must be a tf.train.Scaffold, not {fields['scaffold']!r}.")
        if fields["predictions"] is None:
            fields["predictions"] = {}
        if mode == ModeKeys.PREDICT:
            outputs = with_default_output(fields["export_outputs"], fields["predictions"])
            fields["export_outputs"] = outputs
        fields["loss"] = _scalar_loss(fields["loss"])
        fields["eval_metric_ops"] = _checked_metrics(fields["eval_metric_ops"] or {})
        fields["scaffold"] = fields["scaffold"] or Scaffold()
        return super().__new__(cls, **fields)

    def _replace(self, **changes: Any) -> EstimatorSpec:
        return EstimatorSpec(**self._asdict() | changes)


def _check_in_graph(name: str, value: Any, may_be_nested: bool = True) -> None:
    for item in nest.flatten(value) if may_be_nested else [value]:
        if not (is_tensor(item) or isinstance(item, Operation)):
            raise TypeError(f"{name} must be a Tensor or an Operation, not {item!r}.")
        if item.graph is not get_default_graph():
            raise ValueError(
                f"{name} is from another graph. An Estimator makes a new graph for each call, so "
                "build every tensor and dataset inside model_fn or input_fn."
            )


def _scalar_loss(loss: Any) -> Any:
    if loss is None or loss.shape.rank == 0:
        return loss
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, not of shape {loss.shape}. Use tf.reduce_mean.")
    return raw.Reshape(loss, constant([], int32))


def _as_pair(name: str, metric: Metric) -> tuple[Tensor, Operation]:
    if not metric.updates:
        raise ValueError(f"The metric '{name}' measures nothing. Call its update_state first.")
    local = get_default_graph().get_collection_ref(GraphKeys.LOCAL_VARIABLES)
    local += [variable for variable in metric.variables if variable not in local]
    return metric.result(), metric.updates[0]


def _checked_metrics(metrics: Any) -> dict[str, Any]:
    if not isinstance(metrics, dict):
        raise TypeError(f"eval_metric_ops must be a dictionary, not {metrics!r}.")
    metrics = {
        name: _as_pair(name, x) if isinstance(x, Metric) else x for name, x in metrics.items()
    }
    for name, pair in metrics.items():
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise TypeError(
                f"The metric '{name}' must be a Metric or a (value, update_op), not {pair!r}."
            )
        _check_in_graph(f"The metric '{name}'", pair)
    return metrics


def checked_hooks(hooks: Iterable[Any] | None) -> tuple[Any, ...]:
    listed = tuple(hooks or ())
    for hook in listed:
        if not isinstance(hook, SessionRunHook):
            raise TypeError(f"Each hook must be a SessionRunHook, unlike {hook!r}.")
    return listed


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """Name the parameters that a call may fill, which those bound by `partial` are not."""
    found = inspect.signature(function).parameters.values()
    return [each.name for each in found if each.kind is each.POSITIONAL_OR_KEYWORD] + [
        each.name
        for each in found
        if each.kind is each.KEYWORD_ONLY and each.name not in getattr(function, "keywords", ())
    ]


def call_with_wanted(function: Callable[..., Any], **offered: Any) -> Any:
    """Call `function` with those of the arguments that it has parameters for."""
    wanted = parameters_of(function)
    return function(**{name: value for name, value in offered.items() if name in wanted})
