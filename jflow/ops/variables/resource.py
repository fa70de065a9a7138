"""`ResourceVariable`: its op gives a handle, and every use is a read of its own."""

from __future__ import annotations

import copy
from typing import Any, ClassVar

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import colocate_with, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.subscripts import Slicing
from jflow.ops.variables.initial_values import guarded
from jflow.ops.variables.variable import Arguments, Variable


class ResourceVariable(Variable):
    """An update returns a view of the variable whose reads wait for that update."""

    _is_resource = True
    _update_op: Operation | None = None
    _eager_kind: ClassVar[type[ResourceVariable]]

    def __new__(cls, *args: Any, **kwargs: Any) -> ResourceVariable:
        is_eager = cls is ResourceVariable and (args or kwargs) and get_default_graph()._is_eager
        return super().__new__(cls._eager_kind if is_eager else cls)

    def _build(self, given: Arguments, scope: str) -> None:
        initial = self._initial_value
        shape, dtype = initial._shape if given.shape is None else given.shape, initial.dtype
        self._variable = raw.VarHandleOp(
            dtype=dtype.base_dtype, shape=shape, shared_name=scope[:-1], name=scope
        )
        vars(self._variable.op)["_object"] = self
        with name_scope("IsInitialized"):
            self._is_initialized_op = self.is_initialized()
        with name_scope("Assign") as name:
            initial = guarded(initial, self.op.name)
            with colocate_with(self.op):
                self._initializer_op = raw.AssignVariableOp(self.handle, initial, name=name)
        with name_scope("Read"), colocate_with(self.op):
            self._snapshot = raw.ReadVariableOp(self.handle, dtype=dtype.base_dtype)

    @property
    def handle(self) -> Tensor:
        return self._variable

    _handle = handle

    @property
    def op(self) -> Operation:
        return self._update_op or self._variable.op

    @property
    def name(self) -> str:
        return (self._update_op or self._variable).name

    @property
    def create(self) -> Operation:
        return self._initializer_op

    def is_initialized(self, name: str | None = None) -> Tensor:
        return raw.VarIsInitializedOp(self.handle, name=name)

    def numpy(self) -> Any:
        raise NotImplementedError(f"'{self.name}' has a value only in a session: use session.run.")

    def _as_graph_element(self) -> Tensor:
        return self._snapshot

    def _read(self, op_type: str, *inputs: TensorLike, name: str | None = None) -> Tensor:
        with self.graph.control_dependencies([self._update_op] if self._update_op else []):
            return raw.build(op_type, self.handle, *inputs, dtype=self.dtype, name=name)

    def value(self) -> Tensor:
        value = self._read("ReadVariableOp")
        value.set_shape(self._snapshot._shape)
        return value

    def read_value(self) -> Tensor:
        with name_scope("Read", values=[self]):
            value = self.value()
        return raw.Identity(value)

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        with name_scope(name, "Gather", [self, indices]) as scope:
            rows = self._read("ResourceGather", indices, name=scope)
        return raw.Identity(rows)

    def gather_nd(self, indices: TensorLike, name: str | None = None) -> Tensor:
        with name_scope(name, "GatherNd", [self, indices]) as scope:
            elements = self._read("ResourceGatherNd", indices, name=scope)
        return raw.Identity(elements)

    def _after(self, update: Operation) -> ResourceVariable:
        view = copy.copy(self)
        view._update_op = update
        view._snapshot = view.value()
        return view

    def _update(self, op_type: str, value: Any, use_locking: Any, name: Any, read: bool) -> Any:
        with self.graph.as_default():
            value = convert(value, self.dtype)
        with self.graph.control_dependencies([self._update_op] if self._update_op else []):
            update = raw.build(f"{op_type}VariableOp", self.handle, value, name=name)
        return self._after(update) if read else update

    def _assign_slice(self, slicing: Slicing, value: TensorLike, name: str | None) -> Any:
        return self._after(super()._assign_slice(slicing, value, name))


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)
