"""The bodies of the linear and deep estimators, as functions for a model function to call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jflow.estimator.canned.bodies import Activation, Columns, Deep, Partitioner, linear
from jflow.estimator.config import RunConfig
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.specs import ModeKeys, call_with_wanted
from jflow.graph.tensor import Tensor


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Sequence[int],
    feature_columns: Columns,
    activation_fn: Activation,
    dropout: float | None,
    input_layer_partitioner: Partitioner,
    batch_norm: bool,
) -> Callable[[Inputs, str], Tensor]:
    if not isinstance(units, int):
        raise ValueError(f"units must be an integer, not {units!r}.")
    network = hidden_units, activation_fn, dropout, batch_norm, input_layer_partitioner
    body = Deep("Adagrad", None, list(feature_columns), *network)
    return lambda features, mode: body.logits(features, units, mode)


def linear_logit_fn_builder(
    units: int, feature_columns: Columns, sparse_combiner: str = "sum"
) -> Callable[[Inputs], Tensor]:
    body = linear(feature_columns, "Ftrl", sparse_combiner)
    return lambda features: body.logits(features, units, ModeKeys.PREDICT)


def call_logit_fn(
    logit_fn: Callable[..., object], features: Inputs, mode: str, params: object, config: RunConfig
) -> Tensor | dict[str, Tensor]:
    """Call `logit_fn` with the features, and whichever of the other arguments it takes."""
    found = call_with_wanted(logit_fn, features=features, mode=mode, params=params, config=config)
    is_named = isinstance(found, dict) and all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in found.items()
    )
    if not (is_named or isinstance(found, Tensor)):
        raise ValueError(f"logit_fn must give a tensor, or tensors by name, not {found!r}.")
    return found  # type: ignore[return-value]
