"""Optimizers that scale their loss, and TensorFlow's other switches for mixed precision."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator

from jflow.client.precision import set_mixed_precision_rewrite
from jflow.graph import dtypes
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.maths.casts import cast
from jflow.ops.variables.scope import VariableScope, variable_scope
from jflow.ops.variables.variable import Variable
from jflow.train import loss_scales
from jflow.train.keras import loss_scaling
from jflow.train.keras.optimizer import OptimizerV2
from jflow.train.loss_scales import DynamicLossScale, LossScale, LossScaleManager, step_if, times
from jflow.train.optimizer import Optimizer, across_replicas

Pair = tuple[Gradient | None, Variable]


class _LossScaling(Optimizer):
    """Multiplies the loss before another optimizer differentiates it, and divides the gradients."""

    def __init__(self, opt: Optimizer, scale: Callable[[], Tensor | Variable]) -> None:
        if not isinstance(opt, Optimizer):
            raise ValueError(f"opt must be a tf.train.Optimizer, not a {type(opt).__name__}.")
        # A program's own optimizer, or a wrapper, may never have called `Optimizer.__init__`.
        super().__init__(getattr(opt, "_use_locking", False), getattr(opt, "_name", "LossScale"))
        self._optimizer, self._scale = opt, scale

    def compute_gradients(
        self,
        loss: Tensor | Callable[[], Tensor],
        var_list: object = None,
        gate_gradients: int = Optimizer.GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Tensor | None = None,
    ) -> list[Pair]:
        scale = convert(self._scale())

        def scaled() -> Tensor:
            return times(convert(self._call_if_callable(loss)), scale)

        pairs = self._optimizer.compute_gradients(
            scaled if callable(loss) else scaled(),
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        inverse = 1 / scale
        return [(None if g is None else self._unscaled(g, inverse), v) for g, v in pairs]

    def _unscaled(self, grad: Gradient, inverse: Tensor) -> Gradient:
        return times(convert(grad), inverse)

    def _apply_if(
        self, finite: Tensor, pairs: list[Pair], global_step: Variable | None, name: str | None
    ) -> Tensor:
        return step_if(finite, lambda: self._optimizer.apply_gradients(pairs, global_step, name))


class MixedPrecisionLossScaleOptimizer(_LossScaling):
    """`loss_scale` is a number, "dynamic" or a `LossScale`. Only a dynamic one skips steps.

    A skipped step changes no variable or slot, and does not count in `global_step`.
    """

    def __init__(self, opt: Optimizer, loss_scale: float | str | LossScale) -> None:
        super().__init__(opt, lambda: self._loss_scale())
        self._loss_scale: LossScale = loss_scales.required(loss_scale)

    def _unscaled(self, grad: Gradient, inverse: Tensor) -> Gradient:
        return times(grad, inverse)

    @across_replicas
    def apply_gradients(
        self,
        grads_and_vars: Iterable[Pair],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation:
        if not isinstance(self._loss_scale, DynamicLossScale):
            return self._optimizer.apply_gradients(grads_and_vars, global_step, name)
        pairs, name = list(grads_and_vars), name or self.get_name()
        adjust, finite = self._loss_scale.update([grad for grad, _ in pairs])
        step = self._apply_if(finite, pairs, global_step, f"{name}-wrapped")
        return basic.group(step, adjust, name=name)

    def _checkpoint_children(self) -> dict[str, object]:
        return {"base_optimizer": self._optimizer, "loss_scale": self._loss_scale}


class LossScaleOptimizer(_LossScaling):
    """tf.contrib's form. It skips a step under any manager, and makes sparse gradients dense."""

    def __init__(self, opt: Optimizer, loss_scale_manager: LossScaleManager) -> None:
        super().__init__(opt, loss_scale_manager.get_loss_scale)
        self._opt, self._loss_scale_manager = opt, loss_scale_manager

    @across_replicas
    def apply_gradients(
        self,
        grads_and_vars: Iterable[Pair],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation:
        pairs = list(grads_and_vars)
        finite = loss_scales.all_finite(grad for grad, _ in pairs)
        step = self._apply_if(finite, pairs, global_step, name)
        return basic.group(step, self._loss_scale_manager.update_loss_scale(finite))


def enable_mixed_precision_graph_rewrite(
    opt: Optimizer | OptimizerV2, loss_scale: float | str | LossScale = "dynamic"
) -> MixedPrecisionLossScaleOptimizer | OptimizerV2:
    """Give later sessions on an accelerator `precision="bfloat16"`, and scale the loss of `opt`."""
    if isinstance(opt, MixedPrecisionLossScaleOptimizer) or (
        type(opt).__name__ == LossScaleOptimizer.__name__
    ):
        raise ValueError("opt scales its loss already. Pass the optimizer that it wraps.")
    scaling = (
        loss_scaling.LossScaleOptimizer(opt, loss_scale)
        if isinstance(opt, OptimizerV2)
        else MixedPrecisionLossScaleOptimizer(opt, loss_scale)
    )
    set_mixed_precision_rewrite(True)
    return scaling


def disable_mixed_precision_graph_rewrite() -> None:
    set_mixed_precision_rewrite(False)


@contextlib.contextmanager
def bfloat16_scope() -> Iterator[VariableScope]:
    """Have `get_variable` keep in float32 what it is asked for in bfloat16, and give a cast."""

    def stored_wide(
        getter: Callable[..., Variable], *args: object, dtype: DType, **kwargs: object
    ) -> Variable | Tensor:
        if dtype != dtypes.bfloat16:
            return getter(*args, dtype=dtype, **kwargs)
        return cast(getter(*args, dtype=dtypes.float32, **kwargs), dtypes.bfloat16)

    with variable_scope("", custom_getter=stored_wide) as scope:
        yield scope
