"""Weight decay that does not pass through the gradient (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from typing import Any

from jflow.graph.composite import IndexedSlices
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.ops.maths import casts
from jflow.ops.variables.scatter import scatter_update
from jflow.train.optimizer import Optimizer, across_replicas
from jflow.train.optimizers import AdamOptimizer, MomentumOptimizer


class DecoupledWeightDecayExtension(Optimizer):
    """A mixin, listed before an optimizer, that first does `var -= weight_decay * var`.

    The learning rate does not scale the decay, and a sparse gradient decays only its own rows.
    """

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decay_var_list: set[Any] = set()

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = Optimizer.GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
        decay_var_list: Any = None,
    ) -> Operation:
        pairs = self.compute_gradients(
            loss,
            var_list,
            gate_gradients,
            aggregation_method,
            colocate_gradients_with_ops,
            grad_loss,
        )
        return self.apply_gradients(pairs, global_step, name, decay_var_list)

    @across_replicas
    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Any = None,
    ) -> Operation:
        """Decay the variables in `decay_var_list`, or all of them if it is empty."""
        self._decay_var_list = set(decay_var_list or ())
        return super().apply_gradients(grads_and_vars, global_step=global_step, name=name)

    def _update_variable(self, grad: Any, var: Any) -> Any:
        if self._decay_var_list and var not in self._decay_var_list:
            return super()._update_variable(grad, var)
        rate = casts.cast(self._call_if_callable(self._weight_decay), var.dtype.base_dtype)
        is_sparse = isinstance(grad, IndexedSlices)
        # The gradient must be that of the variable before it decays.
        with control_dependencies([grad.values if is_sparse else grad]):
            if is_sparse:
                rows = var.sparse_read(grad.indices)
                decay = scatter_update(var, grad.indices, rows - rate * rows)
            else:
                decay = var.assign_sub(rate * var)
        with control_dependencies([decay]):
            return super()._update_variable(grad, var)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """Make a subclass whose constructor takes `weight_decay` before the usual arguments."""
    bases = DecoupledWeightDecayExtension, base_optimizer
    return type("OptimizerWithDecoupledWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
