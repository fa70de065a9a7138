"""`tf.keras.mixed_precision.experimental.LossScaleOptimizer`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.keras import state
from jflow.ops import basic
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.variables.variable import Variable
from jflow.train import loss_scales
from jflow.train.keras.common import CLIPPING
from jflow.train.keras.optimizer import OptimizerV2, Pair, Update
from jflow.train.loss_scales import LossScale, step_if, times
from jflow.train.optimizer import across_replicas


def _of_inner(name: str) -> Any:
    return property(
        lambda self: getattr(self._optimizer, name),
        lambda self, value: setattr(self._optimizer, name, value),
    )


class LossScaleOptimizer(OptimizerV2):
    """Scales the loss in `minimize` and `get_gradients`, and skips a step that overflows."""

    iterations = _of_inner("iterations")
    learning_rate = lr = _of_inner("learning_rate")
    weights = _of_inner("weights")

    def __init__(self, opt: OptimizerV2, loss_scale: float | str | LossScale) -> None:
        if not isinstance(opt, OptimizerV2):
            raise ValueError(f"opt must be one of tf.keras.optimizers, not a {type(opt).__name__}.")
        for key in filter(vars(opt).__contains__, CLIPPING):
            raise ValueError(f"opt has a {key}, which would clip scaled gradients. Leave it out.")
        super().__init__(opt._name)
        self._optimizer = self._track_trackable(opt, "base_optimizer")
        self._loss_scale = self._track_trackable(loss_scales.required(loss_scale), "loss_scale")
        for variable in self._loss_scale._checkpoint_children().values():
            state.track_variable(variable)

    @property
    def loss_scale(self) -> LossScale:
        return self._loss_scale

    def get_scaled_loss(self, loss: Any) -> Any:
        """Scale a tensor, or the result of a function."""
        scale = self._loss_scale()
        return (lambda: times(loss(), scale)) if callable(loss) else times(loss, scale)

    def get_unscaled_gradients(self, grads: Iterable[Gradient | None]) -> list[Any]:
        inverse = 1 / self._loss_scale()
        return [None if grad is None else times(grad, inverse) for grad in grads]

    def _compute_gradients(
        self,
        loss: Callable[[], Tensor],
        var_list: Sequence[Variable] | Callable[[], Sequence[Variable]],
        grad_loss: Tensor | None = None,
    ) -> list[Pair]:
        pairs = self._optimizer._compute_gradients(self.get_scaled_loss(loss), var_list, grad_loss)
        grads = self.get_unscaled_gradients(grad for grad, _ in pairs)
        return [(grad, variable) for grad, (_, variable) in zip(grads, pairs)]

    def get_gradients(self, loss: Tensor, params: Sequence[Variable]) -> list[Gradient]:
        scaled = self._optimizer.get_gradients(self.get_scaled_loss(loss), params)
        return self.get_unscaled_gradients(scaled)

    @across_replicas
    def apply_gradients(self, grads_and_vars: Iterable[Pair], name: str | None = None) -> Update:
        pairs = list(grads_and_vars)
        adjust, finite = self._loss_scale.update([grad for grad, _ in pairs])
        step = step_if(finite, lambda: self._optimizer.apply_gradients(pairs, name))
        return basic.group(step, adjust)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(
            "A LossScaleOptimizer has no configuration. Save with include_optimizer=False."
        )
