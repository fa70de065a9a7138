"""What the optimizers have in common whose whole update is one Apply op."""

from __future__ import annotations

import contextvars
from collections.abc import Iterable, Sequence
from typing import Any

from jflow.graph import raw, signatures
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.arrays import filling
from jflow.ops.maths import casts
from jflow.ops.updates.forms import SUM_DUPLICATES
from jflow.ops.variables import initializers
from jflow.train import slots
from jflow.train.optimizer import UpdateRule

_SUMS = contextvars.ContextVar("sums_duplicates", default=False)


class FusedUpdates(UpdateRule):
    """Routes dense and sparse gradients, of both kinds of variable, to one `_update` method."""

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        """Apply `grad` to the rows `indices` of `var`, or to the whole of it."""
        raise NotImplementedError

    def _apply_dense(self, grad: Tensor, var: Any) -> Operation:
        return self._update(var, grad, None)

    def _resource_apply_dense(self, grad: Tensor, var: Any) -> Operation:
        return self._update(var, grad, None)

    def _apply_sparse(self, grad: IndexedSlices, var: Any) -> Operation:
        return self._update(var, grad.values, grad.indices)

    def _resource_apply_sparse(self, grad: Tensor, var: Any, indices: Tensor) -> Operation:
        return self._update(var, grad, indices)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Any) -> Any:
        if self._needs_unique_indices("_apply_sparse"):
            return super()._apply_sparse_duplicate_indices(grad, var)
        return self._update_summed(var, grad.values, grad.indices)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, var: Any, indices: Tensor
    ) -> Any:
        if self._needs_unique_indices("_resource_apply_sparse"):
            return super()._resource_apply_sparse_duplicate_indices(grad, var, indices)
        return self._update_summed(var, grad, indices)

    def _needs_unique_indices(self, method: str) -> bool:
        """Say whether a subclass has its own sparse update, which may rely on distinct rows."""
        return getattr(type(self), method) is not getattr(FusedUpdates, method)

    def _update_summed(self, var: Any, grad: Tensor, indices: Tensor) -> Operation:
        token = _SUMS.set(True)
        try:
            return self._update(var, grad, indices)
        finally:
            _SUMS.reset(token)

    def _apply(
        self,
        formula: str,
        var: Any,
        slot_names: Iterable[str],
        indices: Tensor | None,
        scalars: dict[str, Any],
        **others: Any,
    ) -> Operation:
        variables: list[Any] = [var, *(self.get_slot(var, name) for name in slot_names)]
        scalars = {name: casts.cast(x, var.dtype.base_dtype) for name, x in scalars.items()}
        locking = bool(self._use_locking)
        return build_update(
            formula, variables, indices, _SUMS.get(), use_locking=locking, **scalars, **others
        )

    def _scalar(self, value: Any, name: str) -> Tensor:
        return convert(self._call_if_callable(value), name=name)

    def _filled_slot(self, var: Any, value: float, slot_name: str, op_name: Any = None) -> None:
        dtype = var.dtype.base_dtype
        if var.shape.is_fully_defined():
            initial: Any = initializers.Constant(value)
        else:
            initial = filling.fill(raw.Shape(var.initialized_value()), convert(value, dtype))
        op_name = op_name or self._name
        self._get_or_make_slot_with_initializer(var, initial, var.shape, dtype, slot_name, op_name)


def build_update(
    formula: str,
    variables: Sequence[Any],
    indices: Tensor | None,
    summed: bool = False,
    **inputs: Any,
) -> Operation:
    """Build the form of the op Apply`formula` that suits the variables and the gradient."""
    op_type, is_resource = f"Apply{formula}", slots.is_resource(variables[0])
    if indices is not None:
        op_type, inputs["indices"] = f"Sparse{op_type}", indices
    if not is_resource and not signatures.exists(op_type):
        raise AttributeError(
            f"'{variables[0].name}' has no handle, which the update {formula} needs. Make it with "
            "use_resource=True, or call tf.enable_resource_variables() first."
        )
    targets = [variable.handle for variable in variables] if is_resource else variables
    if summed and indices is not None:
        inputs[SUM_DUPLICATES] = True
    return raw.build_op("Resource" * is_resource + op_type, *targets, **inputs)


def require_positive(or_zero: bool = False, **arguments: float) -> None:
    for name, value in arguments.items():
        if value < 0 or (value == 0 and not or_zero):
            raise ValueError(f"{name} must be positive{' or zero' * or_zero}, not {value}.")
