"""`EagerVariable`: a resource variable that has had its value since it was made."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from jflow.graph import raw
from jflow.graph.context import Array
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor, WithValue, executing_eagerly, graph_mode, require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import init_scope, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.variable import Arguments


class EagerVariable(WithValue, ResourceVariable):
    """Its handle is symbolic, so that functions and Keras's graphs can use the same variable."""

    _in_graph_mode = False
    _initializer_op = None  # type: ignore[assignment]

    def _collect(self, collections: list[str]) -> None:
        """No collection may keep it alive, though there is only ever one global step."""
        super()._collect([key for key in collections if key == GraphKeys.GLOBAL_STEP])

    def _convert_initial_value(self, given: Arguments) -> Tensor:
        return get_default_graph()._first_value(super()._convert_initial_value(given))  # type: ignore[attr-defined]

    def _build(self, given: Arguments, scope: str) -> None:
        initial, self._initial_value = self._initial_value, None
        shape = initial._shape if given.shape is None else given.shape
        self._variable = raw.VarHandleOp(dtype=initial.dtype, shape=shape, name=scope)
        vars(self._variable.op)["_object"] = self
        raw.AssignVariableOp(self._variable, initial)
        self.graph._store.note_new(self._variable.op)  # type: ignore[attr-defined]
        with graph_mode(), name_scope(scope):
            self._snapshot = raw.ReadVariableOp(
                self._variable, dtype=initial.dtype, name="Read/ReadVariableOp"
            )

    def _on_host(self) -> Array:
        if not executing_eagerly():
            raise NotImplementedError(
                f"'{self.name}' has no value while a function is traced. Use it as a tensor."
            )
        return np.asarray(self.graph._read(self._variable))  # type: ignore[attr-defined]

    def value(self) -> Tensor:
        scopes = self._variable.op.graph._scopes
        if not scopes.is_eager:
            return super().value()
        if scopes.recorders:
            return raw.ReadVariableOp(self._variable, dtype=self._snapshot.dtype)
        return EagerTensor(self.graph._read(self._variable), self._snapshot.dtype)  # type: ignore[attr-defined]

    def read_value(self) -> Tensor:
        return self.value() if executing_eagerly() else super().read_value()

    def initialized_value(self) -> Tensor:
        return self.read_value()

    @property
    def initial_value(self) -> Tensor:
        raise RuntimeError(f"'{self.name}' is eager, and has not kept its initial value.")

    @property
    def name(self) -> str:
        return self._variable.name

    def to_proto(self, export_scope: str | None = None) -> object:
        require_graph("Variable.to_proto", "Save with tf.train.Checkpoint")
        return super().to_proto(export_scope)

    def _after(self, update: Operation | None) -> ResourceVariable:
        return self if executing_eagerly() else super()._after(update)  # type: ignore[arg-type]

    def _update(
        self, op_type: str, value: TensorLike, use_locking: object, name: object, read: bool
    ) -> ResourceVariable | Operation | None:
        if not executing_eagerly():
            return super()._update(op_type, value, use_locking, name, read)
        value = convert(value, self.dtype)
        if op_type == "Assign" and not self.shape.is_compatible_with(value._shape):
            raise ValueError(f"Shapes {self.shape} and {value.shape} are incompatible.")
        raw.build(f"{op_type}VariableOp", self._variable, value)
        return self if read else None

    def load(self, value: TensorLike, session: object = None) -> None:
        with init_scope():
            self.assign(value)

    def eval(self, session: object = None) -> Array:
        with init_scope():
            return self.numpy()

    def __bool__(self) -> bool:
        return bool(self.value())

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.value())

    def __format__(self, specification: str) -> str:
        return super().__format__(specification) if specification else str(self)

    def __copy__(self) -> EagerVariable:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view

    def __reduce__(self) -> tuple[object, ...]:
        return ResourceVariable, (self.eval(), self.trainable, None, True, None, self._shared_name)

    def __deepcopy__(self, memo: dict[int, object]) -> ResourceVariable:
        twin = ResourceVariable(self.value(), self.trainable, name=f"{self._shared_name}/")
        twin._constraint = copy.deepcopy(self._constraint, memo)
        return twin

    def __repr__(self) -> str:
        text = super().__repr__()
        if not executing_eagerly():
            return text
        value = self.numpy()
        shown = repr(value) if np.ndim(value) else str(value)
        return f"{text[:-1]}, numpy={chr(10) * (chr(10) in shown)}{shown}>"


ResourceVariable._eager_kind = EagerVariable
