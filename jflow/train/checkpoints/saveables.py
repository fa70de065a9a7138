"""Turning a Saver's `var_list` into objects that each know how to save and restore themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import VARIABLE_OPS
from jflow.graph.saveable import SaveableObject, SaveSpec
from jflow.graph.tensor import Tensor
from jflow.ops.variables.variable import Variable


class VariableSaveable(SaveableObject):
    """A variable of either kind, or its tensor as `get_tensor_by_name` gives it."""

    def __init__(self, var: Any, slice_spec: str, name: str) -> None:
        holder = _holder(var)
        if isinstance(var, Variable):
            value = var._as_graph_element() if var._in_graph_mode else var.value()
        elif holder.dtype is dtypes.resource:
            value = raw.ReadVariableOp(holder, dtype=holder.op._attrs["dtype"])
        else:
            value = holder
        super().__init__(holder, [SaveSpec(value, slice_spec, name)], name)

    def restore(self, restored_tensors: list[Tensor], restored_shapes: Any) -> Any:
        (value,) = restored_tensors
        if restored_shapes is not None:
            value = raw.Reshape(value, restored_shapes[0])
        if self.op.dtype is dtypes.resource:
            return raw.AssignVariableOp(self.op, raw.Identity(value))
        checked = restored_shapes is None and shape_rules.is_known(self.op._shape)
        return raw.Assign(self.op, value, validate_shape=checked)


def _holder(var: Any) -> Tensor:
    """Find the output of the op that holds a variable's value."""
    if isinstance(var, Variable):
        return var._variable
    if isinstance(var, Tensor):
        tensor = var.op.inputs[0] if var.op.type == "ReadVariableOp" else var
        if tensor.op.type in VARIABLE_OPS:
            return tensor
    raise TypeError(f"Variable to save is not a Variable: {var!r}. Check Saver's var_list.")


def _is_saveable(item: Any) -> bool:
    return hasattr(item, "specs") and hasattr(item, "restore")


def is_partitioned(item: Any) -> bool:
    return hasattr(item, "_get_variable_list")


def parts_of(item: Any) -> list[Any]:
    """List the parts of a partitioned variable. Anything else is its own only part."""
    if is_partitioned(item):
        return list(item._get_variable_list())
    return list(item) if isinstance(item, list | tuple) else [item]


def slice_spec(variable: Any) -> str:
    info = getattr(variable, "_save_slice_info", None)
    return info.spec if info else ""


def _flatten(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple) or is_partitioned(item):
            yield from _flatten(parts_of(item))
        else:
            yield item


def op_list_to_dict(op_list: Any, convert_variable_to_tensor: bool = True) -> dict[str, Any]:
    """Give each variable the name that a checkpoint knows it by. Slices of one share a list."""
    if not isinstance(op_list, list | tuple | set):
        raise TypeError(f"Variables to save should be passed in a dict or a list: {op_list!r}")
    named: dict[str, Any] = {}
    for item in sorted(_flatten(op_list), key=lambda item: item.name):
        info = getattr(item, "_save_slice_info", None)
        name = (
            info.full_name if info else item.name if _is_saveable(item) else _holder(item).op.name
        )
        if named.get(name) is item and executing_eagerly():
            continue
        if name in named and not (info and isinstance(named[name], list)):
            raise ValueError(
                f"At least two variables have the same name: {name}. List each only once."
            )
        if info:
            named.setdefault(name, []).append(item)
        elif convert_variable_to_tensor and isinstance(item, Variable) and not item._is_resource:
            named[name] = item._variable
        else:
            named[name] = item
    return named


def saveable_objects_for_op(op: Any, name: str) -> list[Any]:
    if not isinstance(name, str):
        raise TypeError(f"The keys of Saver's var_list must be strings, not {name!r}.")
    if _is_saveable(op):
        return [op]
    if not (isinstance(op, list | tuple) or is_partitioned(op)):
        return [VariableSaveable(op, "", name)]
    parts = parts_of(op)
    if not all(map(slice_spec, parts)) or len({p._save_slice_info.full_name for p in parts}) > 1:
        raise ValueError(f"The list for '{name}' must hold slices of one variable, not {op!r}.")
    return [VariableSaveable(part, slice_spec(part), name) for part in parts]


def validate_and_slice_inputs(names_to_saveables: Any) -> list[Any]:
    if not isinstance(names_to_saveables, dict):
        names_to_saveables = op_list_to_dict(names_to_saveables)
    saveables, seen = [], set()
    for name in sorted(names_to_saveables):
        for saveable in saveable_objects_for_op(names_to_saveables[name], name):
            if saveable.op is not None and id(saveable.op) in seen:
                raise ValueError(f"The same saveable will be restored with two names: {name}")
            seen.add(id(saveable.op))
            saveables.append(saveable)
    return saveables
