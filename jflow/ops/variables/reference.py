"""`RefVariable`, the default kind: its op gives a mutable tensor."""

from __future__ import annotations

from jflow.graph import raw, shape_rules
from jflow.graph.scopes import colocate_with, device
from jflow.ops.variables.initial_values import guarded
from jflow.ops.variables.variable import Arguments, Variable


class RefVariable(Variable):
    def _build(self, given: Arguments, scope: str) -> None:
        initial, shape = self._initial_value, given.shape
        if given.validate_shape and not shape_rules.is_known(initial._shape):
            raise ValueError(
                f"The initial_value of variable '{scope[:-1]}' must have a shape specified, but "
                f"'{initial.name}' has shape {shape_rules.show(initial._shape)}. Give it static "
                "sizes, or pass validate_shape=False."
            )
        if shape is None and given.validate_shape:
            shape = initial._shape
        self._variable = raw.VariableV2(shape=shape, dtype=initial.dtype.base_dtype, name=scope)
        initial = guarded(initial, self.op.name)
        with colocate_with(self.op):
            assigned = raw.Assign(self._variable, initial, validate_shape=given.validate_shape)
        self._initializer_op = assigned.op
        cache = given.caching_device
        with colocate_with(self.op) if cache is None else device(cache):
            self._snapshot = raw.Identity(self._variable, name="read")
