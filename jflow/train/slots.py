"""Slots: variables that follow another variable, such as its momentum or its moving average."""

from __future__ import annotations

import contextlib
from typing import Any

from jflow.graph import raw
from jflow.graph.scopes import colocate_with
from jflow.graph.shapes import as_shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays import filling
from jflow.ops.variables import initializers, scope
from jflow.ops.variables.scope import get_variable
from jflow.ops.variables.variable import Variable


def is_resource(variable: Any) -> bool:
    return isinstance(variable, Variable) and variable.op.type == "VarHandleOp"


def key_of(variable: Variable) -> object:
    """Give what is the same for a variable and for the views of it that its updates return."""
    return variable._variable


def create_slot(
    primary: Any, val: Tensor, name: str, colocate_with_primary: bool = True
) -> Variable:
    """Make an untrainable variable named `PRIMARY/name` that starts as `val`."""
    return create_slot_with_initializer(primary, val, val.shape, None, name, colocate_with_primary)


def create_slot_with_initializer(
    primary: Any,
    initializer: Any,
    shape: Any,
    dtype: Any,
    name: str,
    colocate_with_primary: bool = True,
) -> Variable:
    placement = colocate_with(primary) if colocate_with_primary else contextlib.nullcontext()
    with scope.variable_scope(None, f"{primary.op.name}/{name}") as slot_scope, placement:
        # The primary is one part already, if anything is partitioned.
        slot_scope.set_partitioner(None)
        slot = get_variable(
            "",
            shape if callable(initializer) else None,
            dtype,
            initializer,
            trainable=False,
            validate_shape=as_shape(shape).is_fully_defined(),
            use_resource=is_resource(primary) if isinstance(primary, Variable) else None,
        )
    if part := getattr(primary, "_save_slice_info", None):
        full_name = f"{part.full_name}/{slot.op.name[len(primary.op.name) + 1 :]}"
        extent = list(part.full_shape), list(part.var_offset), list(part.var_shape)
        slot._set_save_slice_info(Variable.SaveSliceInfo(full_name, *extent))
    return slot


def create_zeros_slot(
    primary: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True
) -> Variable:
    dtype = dtype or primary.dtype.base_dtype
    shape = primary.get_shape()
    if shape.is_fully_defined():
        zeros = initializers.Zeros()
        return create_slot_with_initializer(
            primary, zeros, shape, dtype, name, colocate_with_primary
        )
    first = primary.initialized_value() if isinstance(primary, Variable) else primary
    return create_slot(primary, filling.zeros(raw.Shape(first), dtype), name, colocate_with_primary)
