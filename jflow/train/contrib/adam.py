"""Variations on Adam, which differ from it mostly in the rows that a sparse gradient changes."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.maths import casts
from jflow.train.optimizers import AdamOptimizer
from jflow.train.rows import ada_max, densified, row_totals, write_rows


def _typed(var: Any, *scalars: Any) -> list[Tensor]:
    return [casts.cast(scalar, var.dtype.base_dtype) for scalar in scalars]


class _RowwiseAdam(AdamOptimizer):
    def _moments(self, var: Any) -> list[Any]:
        return [self.get_slot(var, "m"), self.get_slot(var, "v")]

    def _step(self, var: Any, direction: Tensor, squares: Tensor) -> Tensor:
        scalars = self._lr_t, self._epsilon_t, *self._get_beta_accumulators()
        rate, epsilon, power1, power2 = _typed(var, *scalars)
        return (
            rate * raw.Sqrt(1 - power2) / (1 - power1) * direction / (raw.Sqrt(squares) + epsilon)
        )

    def _write_rows(self, var: Any, indices: Tensor, step: Tensor, *moments: Tensor) -> Operation:
        return write_rows(var, indices, step, *zip(self._moments(var), moments))


class LazyAdamOptimizer(_RowwiseAdam):
    """Adam in which a sparse gradient changes only its own rows, moments included."""

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        if indices is None:
            return super()._update(var, grad, None)
        grad = row_totals(grad, var, indices)
        beta1, beta2 = _typed(var, self._beta1_t, self._beta2_t)
        m, v = (moment.sparse_read(indices) for moment in self._moments(var))
        m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad * grad
        return self._write_rows(var, indices, self._step(var, m, v), m, v)


class NadamOptimizer(_RowwiseAdam):
    """Adam with Nesterov momentum (Dozat, 2016). A sparse gradient moves only its own rows."""

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        if indices is None:
            scalars = self._scalars()
            return self._apply("Adam", var, ["m", "v"], None, scalars, grad=grad, use_nesterov=True)
        grad = densified(grad, var, indices)
        beta1, beta2 = _typed(var, self._beta1_t, self._beta2_t)
        m, v = self._moments(var)
        m = m.assign(beta1 * m + (1 - beta1) * grad)
        v = v.assign(beta2 * v + (1 - beta2) * grad * grad)
        m, v, grad = (raw.GatherV2(x, indices, 0) for x in (m, v, grad))
        return self._write_rows(var, indices, self._step(var, beta1 * m + (1 - beta1) * grad, v))


class AdaMaxOptimizer(_RowwiseAdam):
    """Adam with the infinity norm (Kingma and Ba, 2015). Sparse updates are lazy."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_powers(self, first: Any) -> None:
        self._create_non_slot_variable(self._beta1, "beta1_power", first)

    def _get_beta_accumulators(self) -> Any:
        return (self._get_non_slot_variable("beta1_power", get_default_graph()),)

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        if indices is None:
            return self._apply("AdaMax", var, ["m", "v"], None, self._scalars(), grad=grad)
        scalars = {key: casts.cast(x, var.dtype.base_dtype) for key, x in self._scalars().items()}
        return ada_max(var, self._moments(var), grad, indices, **scalars)


class AdamGSOptimizer(AdamOptimizer):
    """Adam whose bias correction comes from the global step, and not from variables of its own."""

    def __init__(
        self,
        global_step: Any = 0,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        self._global_step = global_step

    def _create_powers(self, first: Any) -> None:
        pass

    def _get_beta_accumulators(self) -> Any:
        count = casts.cast(self._global_step, self._beta1_t.dtype) + 1
        return self._beta1_t**count, self._beta2_t**count

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        return basic.group(*update_ops, name=name_scope)


class LazyAdamGSOptimizer(AdamGSOptimizer, LazyAdamOptimizer):
    """`LazyAdamOptimizer` with the bias correction of `AdamGSOptimizer`."""
