"""`Stage`: one op type's shape rule and kernel, as a part of a fused or quantized op."""

from __future__ import annotations

from typing import cast

from jflow.graph import registry, signatures
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape


class Stage:
    """Stands for an op of `op_type`, with those attributes of `whole` that the type has."""

    def __init__(self, whole: Operation, op_type: str, **attrs: object) -> None:
        declared = signatures.signature(op_type).attributes
        self.type, self.name = op_type, whole.name
        self._attrs = {name: whole._attrs.get(name, a.default) for name, a in declared.items()}
        self._attrs.update(attrs)

    def shape(self, *operands: Operand | list[Operand]) -> Shape:
        """Apply the type's shape rule."""
        return registry.bind(registry.OPS[self.type].shape, cast(Operation, self))(*operands)

    def __call__(self, cx: Context, *inputs: Array) -> Array:
        definition, op = registry.OPS[self.type], cast(Operation, self)
        if cx.traced:
            return registry.bind_traced(definition, cx.platform, op, self._attrs)(cx, *inputs)
        return registry.bind(definition.kernel, op)(cx, *inputs)
