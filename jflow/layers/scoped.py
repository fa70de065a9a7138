"""`ScopedLayer`, which is `tf.layers.Layer`: a layer whose variables come from `get_variable`."""

from __future__ import annotations

import copy
from typing import Any, Self

from jflow.graph import nest
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.tensor import Operators, Tensor
from jflow.layers import naming
from jflow.layers.base import Call, Layer
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.ops.variables.scope import VariableScope, get_variable, variable_scope
from jflow.ops.variables.variable import VariableAggregation, VariableSynchronization

_IN_GRAPH = (Call, Operation, Operators, PartitionedVariable, VariableScope)


class ScopedLayer(Layer):
    """Keeps the variable scope of its first call, and adds to the graph's collections.

    That scope is the layer's name, numbered if it is taken. With `_reuse` it is not numbered, and
    `_scope` fixes it at once. List it after a `Layer` subclass to make the tf.layers form of that.
    """

    _scope: Any = None
    _follows_version_2 = _takes_default_policy = False

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        scope, self._reuse = kwargs.pop("_scope", None), kwargs.pop("_reuse", None)
        super().__init__(trainable=trainable, name=name, dtype=dtype, **kwargs)
        if scope:
            self._set_scope(scope)

    def _init_set_name(self, name: Any) -> None:
        default = naming.snake_case(type(self).__name__)
        self._base_name = name.name if isinstance(name, VariableScope) else name or default
        is_named = name and not isinstance(name, VariableScope)
        self._name = name if is_named else naming.numbered(default, zero_based=False)

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"Layer {self.name} has no variable scope until it is first called.")
        return self._scope.name

    def _set_scope(self, scope: Any = None) -> None:
        if self._scope is None:
            if scope is None and self._reuse:
                scope = self._base_name
            with variable_scope(scope, self._base_name) as self._scope:
                pass

    def _own_scope(self) -> variable_scope:
        return variable_scope(
            self._scope, reuse=self.built or self._reuse, auxiliary_name_scope=False
        )

    def _counted(self, kind: type) -> list[Any]:
        """Unlike a Keras layer, this one has only what `add_weight` and its relatives add."""
        return []

    def _name_scope(self) -> str:
        return self._scope.original_name_scope

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "_reuse"):
            raise AttributeError(f"{type(self).__name__}.__init__ must call super().__init__().")
        self._set_scope(kwargs.pop("scope", None))
        with self._own_scope() as scope:
            if "scope" in self._call_parameters:
                kwargs["scope"] = scope
            outputs = super().__call__(inputs, *args, **kwargs)
        for update in () if executing_eagerly_outside_functions() else self.updates:
            if update not in update.graph.get_collection_ref(GraphKeys.UPDATE_OPS):
                update.graph.add_to_collection(GraphKeys.UPDATE_OPS, update)
        return outputs

    def add_weight(  # type: ignore[override]
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Differs from the method of Keras only in where `partitioner` stands."""
        leading = name, shape, dtype, initializer, regularizer, trainable, constraint
        return super().add_weight(
            *leading, partitioner, use_resource, synchronization, aggregation, **kwargs
        )

    def _make_variable(
        self, name: Any, shape: Any, dtype: Any, initializer: Any, regularizer: Any, **options: Any
    ) -> Any:
        self._set_scope()
        options["trainable"] = options["trainable"] and self.trainable
        start = get_default_graph().version
        with self._own_scope():
            variable = get_variable(name, shape, dtype, initializer, **options)
        # A variable that is being reused has its loss already.
        for part in variable if isinstance(variable, PartitionedVariable) else [variable]:
            if _is_newer(part, start):
                self._regularize(part, regularizer)
        return variable

    def _keep_loss(self, loss: Tensor, conditional: bool) -> None:
        super()._keep_loss(loss, conditional)
        if not executing_eagerly_outside_functions():
            loss.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the settings and the sublayers, but nothing that belongs to the graph."""
        memo[id(self)] = twin = copy.copy(self)
        for key, value in vars(self).items():
            if not any(isinstance(x, _IN_GRAPH) for x in nest.flatten(value)):
                setattr(twin, key, copy.deepcopy(value, memo))
        return twin


def _is_newer(variable: Any, version: int) -> bool:
    """Say whether a variable, or the one behind what a custom getter gave, is that recent."""
    pending = [variable.op]
    while pending:
        op = pending.pop()
        if op._id > version:
            if op.type in VARIABLE_OPS:
                return True
            pending += [tensor.op for tensor in op.inputs]
    return False
