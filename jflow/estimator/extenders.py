"""`contrib.estimator`'s wrappers for an optimizer, a model function or an Estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from jflow.estimator.estimator import Estimator
from jflow.estimator.signatures import PredictOutput
from jflow.estimator.specs import EstimatorSpec, ModeKeys, call_with_wanted
from jflow.graph.arguments import listed
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.layers.losses import Reduction
from jflow.ops.maths.clipping import clip_by_global_norm
from jflow.ops.sparse.construction import sparse_tensor_to_dense
from jflow.train.contrib.wrappers import Forwarding
from jflow.train.optimizer import Optimizer


class TowerOptimizer(Forwarding):
    """Leaves everything to its optimizer, since there is only one tower."""

    def __init__(self, optimizer_or_optimizer_fn: Any) -> None:
        given = optimizer_or_optimizer_fn
        super().__init__(given() if callable(given) else given, False, "TowerOptimizer")


def replicate_model_fn(
    model_fn: Callable[..., EstimatorSpec],
    loss_reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    devices: Any = None,
) -> Callable[..., EstimatorSpec]:
    """Give the whole batch to one tower, which a mesh can spread over devices."""
    if loss_reduction == Reduction.NONE:
        raise ValueError("loss_reduction must combine the towers' losses, so it cannot be NONE.")
    if devices and len(devices) > 1:
        raise NotImplementedError(
            "replicate_model_fn builds one tower. Leave out devices=, and run with "
            "`jflow run --mesh`."
        )

    def replicated(
        features: Any, labels: Any, mode: str, params: Any = None, config: Any = None
    ) -> EstimatorSpec:
        return call_with_wanted(
            model_fn, features=features, labels=labels, mode=mode, params=params, config=config
        )

    return replicated


class _Clipping(Forwarding):
    def __init__(self, optimizer: Optimizer, clip_norm: Any) -> None:
        super().__init__(optimizer, False, "ClipByNorm" + optimizer.get_name())
        self._clip_norm = clip_norm

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        grads, variables = zip(*grads_and_vars)
        clipped, _ = clip_by_global_norm(grads, self._clip_norm)
        return super().apply_gradients(list(zip(clipped, variables)), global_step, name)


def clip_gradients_by_norm(optimizer: Optimizer, clip_norm: Any) -> Optimizer:
    """Make an optimizer that limits the global norm of the gradients before it applies them."""
    return _Clipping(optimizer, clip_norm)


def forward_features(
    estimator: Estimator, keys: Any = None, sparse_default_values: Any = None
) -> Estimator:
    """Make an Estimator whose predictions also hold the features in `keys`, by default all."""
    if keys is not None and not all(isinstance(key, str) for key in listed(keys)):
        raise TypeError(f"keys must be a string or a list of strings, not {keys!r}.")

    def forwarded(key: str, features: dict[str, Any]) -> Any:
        if key not in features:
            raise ValueError(f"Cannot forward '{key}': the features are {sorted(features)}.")
        if not isinstance(features[key], SparseTensor):
            return convert(features[key])
        if key not in (sparse_default_values or ()):
            raise ValueError(f"'{key}' is sparse. Give its filling in sparse_default_values.")
        return sparse_tensor_to_dense(features[key], sparse_default_values[key])

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if isinstance(spec.predictions, dict) and not spec.predictions:
            return spec
        if not isinstance(spec.predictions, dict):
            raise ValueError("forward_features needs model_fn to give a dictionary of predictions.")
        added = {key: forwarded(key, features) for key in listed(keys or list(features))}
        if shared := added.keys() & spec.predictions.keys():
            raise ValueError(f"Cannot forward {sorted(shared)}: predictions have the same names.")
        predictions, outputs = spec.predictions | added, dict(spec.export_outputs or {})
        for name in {"predict", "serving_default"}.intersection(outputs):
            if isinstance(outputs[name], PredictOutput):
                outputs[name] = PredictOutput(outputs[name].outputs | added)
        return spec._replace(predictions=predictions, export_outputs=outputs)

    return Estimator(model_fn, None, estimator.config, None, estimator._warm_start_settings)


def export_saved_model_for_mode(
    estimator: Estimator,
    export_dir_base: str,
    input_receiver_fn: Callable[[], object],
    assets_extra: dict[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: str | None = None,
    mode: str = ModeKeys.PREDICT,
) -> bytes:
    options = assets_extra, as_text, checkpoint_path
    return estimator.export_saved_model(export_dir_base, input_receiver_fn, *options, mode)


def export_all_saved_models(
    estimator: Estimator,
    export_dir_base: str,
    input_receiver_fn_map: Mapping[str, Callable[[], object]],
    assets_extra: dict[str, str] | None = None,
    as_text: bool = False,
    checkpoint_path: str | None = None,
) -> bytes:
    return estimator.experimental_export_all_saved_models(
        export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
    )
