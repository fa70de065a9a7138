"""`tf.keras.mixed_precision.experimental.Policy`, and the policy that new layers take."""

from __future__ import annotations

from jflow.graph import behavior
from jflow.layers.autocast import DtypePolicy
from jflow.layers.keras.state import floatx
from jflow.train import loss_scales
from jflow.train.keras.loss_scaling import LossScaleOptimizer
from jflow.train.keras.optimizer import OptimizerV2
from jflow.train.loss_scales import LossScale

_DEFAULT = "USE_DEFAULT"


class Policy(DtypePolicy):
    """Give it to a layer as its `dtype`. With "mixed_float16" the loss scale is "dynamic"."""

    def __init__(self, name: str, loss_scale: float | str | LossScale | None = _DEFAULT) -> None:
        super().__init__(name)
        if loss_scale == _DEFAULT:
            loss_scale = "dynamic" if name == "mixed_float16" else None
        self.loss_scale = loss_scales.get(loss_scale)

    def __repr__(self) -> str:
        return f'<Policy "{self.name}", loss_scale={self.loss_scale}>'


def global_policy() -> DtypePolicy:
    return DtypePolicy.default or Policy(floatx() if behavior.enabled.layer_dtypes else "infer")


def set_policy(policy: Policy | str | None) -> None:
    chosen = policy if isinstance(policy, Policy | None) else Policy(policy)
    if chosen and chosen.compute_dtype and not behavior.enabled.layer_dtypes:
        raise ValueError(
            f"The global policy can be {chosen.name!r} only after tf.enable_v2_behavior(). "
            "Otherwise use 'infer_float32_vars', and cast the model's inputs."
        )
    DtypePolicy.default = chosen


def scaled_for(policy: DtypePolicy | None, optimizer: object) -> object:
    """Have an optimizer scale its loss, if the policy of its model asks for that."""
    loss_scale = getattr(policy, "loss_scale", None)
    if loss_scale is None or isinstance(optimizer, LossScaleOptimizer):
        return optimizer
    if not isinstance(optimizer, OptimizerV2):
        raise ValueError(f"{policy} needs one of tf.keras.optimizers, not {optimizer!r}.")
    return LossScaleOptimizer(optimizer, loss_scale)
