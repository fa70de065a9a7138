"""Assigning variables from a checkpoint or from arrays, as slim's fine-tuning scripts do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import get_collection
from jflow.layers.contrib.selection import get_variable_full_name
from jflow.ops.basic import group, placeholder
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.platform import logging
from jflow.train.checkpoints.loading import load_checkpoint
from jflow.train.saver import Saver

Assignment = tuple[Operation, dict[Any, Any]]


def _fed_assignment(pairs: list[tuple[Any, np.ndarray]]) -> Assignment:
    updates, feeds = [], {}
    for variable, value in pairs:
        fed = placeholder(
            variable.dtype.base_dtype, variable.shape, f"placeholder/{variable.op.name}"
        )
        updates.append(variable.assign(fed))
        feeds[fed] = value.reshape(variable.shape.as_list())
    return group(*updates), feeds


def assign_from_values(var_names_to_values: dict[str, Any]) -> Assignment:
    pairs = []
    for name, value in var_names_to_values.items():
        found = get_collection(GraphKeys.GLOBAL_VARIABLES, name)
        found = [v for v in found if name in (v.name, v.op.name)] or found
        if len(found) != 1:
            raise ValueError(f"{name} must name one variable, but matches {len(found)}.")
        pairs.append((found[0], np.asarray(value)))
    return _fed_assignment(pairs)


def assign_from_values_fn(var_names_to_values: dict[str, Any]) -> Callable[[Any], Any]:
    assignment = assign_from_values(var_names_to_values)
    return lambda session: session.run(*assignment)


def _by_stored_name(var_list: Any) -> dict[str, Any]:
    if isinstance(var_list, dict):
        return var_list
    named: dict[str, Any] = {}
    for variable in var_list:
        if getattr(variable, "_save_slice_info", None):
            named.setdefault(get_variable_full_name(variable), []).append(variable)
        else:
            named[variable.op.name] = variable
    return named


def _present(reader: Any, named: dict[str, Any]) -> dict[str, Any]:
    for name in named:
        if not reader.has_tensor(name):
            logging.warning("The checkpoint has no variable %s, which is left as it is.", name)
    return {name: variable for name, variable in named.items() if reader.has_tensor(name)}


def assign_from_checkpoint(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False
) -> Assignment:
    """Read the checkpoint now, and give an op with the feeds that make it restore `var_list`."""
    reader, named = load_checkpoint(model_path), _by_stored_name(var_list)
    pairs = []
    for name, target in (_present(reader, named) if ignore_missing_vars else named).items():
        if not reader.has_tensor(name):
            raise ValueError(f"{model_path} has no variable {name}. Pass ignore_missing_vars=True.")
        whole = np.asarray(reader.get_tensor(name))
        for part in target if isinstance(target, list | tuple | PartitionedVariable) else [target]:
            value = whole
            if info := getattr(part, "_save_slice_info", None):
                value = whole[
                    tuple(slice(at, at + n) for at, n in zip(info.var_offset, info.var_shape))
                ]
            if value.size != part.shape.num_elements():
                raise ValueError(
                    f"{name} has shape {value.shape} in {model_path}, not {part.shape}."
                )
            pairs.append((part, value))
    return _fed_assignment(pairs)


def assign_from_checkpoint_fn(
    model_path: str,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """Give a function that restores `var_list` into a session, or None if all are ignored."""
    if not var_list:
        raise ValueError("var_list is empty. Build the model before asking to restore it.")
    if ignore_missing_vars:
        var_list = _present(load_checkpoint(model_path), _by_stored_name(var_list))
        if not var_list:
            return None
    saver = Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
