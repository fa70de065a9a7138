"""Saving and restoring at once, where a graph would get ops to do it."""

from __future__ import annotations

import itertools

from jflow.graph.conversion import convert
from jflow.graph.saveable import SaveableObject
from jflow.train.checkpoints import saveables
from jflow.train.checkpoints.builder import BaseSaverBuilder, BulkSaverBuilder


def save(var_list: object, prefix: str, builder: BaseSaverBuilder | None = None) -> None:
    listed = saveables.validate_and_slice_inputs(var_list)
    (builder or BulkSaverBuilder()).save_op(convert(prefix), listed)


def restore(
    var_list: object, prefix: str, builder: BaseSaverBuilder | None = None, reshape: bool = False
) -> None:
    """Read and check every value before any is assigned."""
    listed: list[SaveableObject] = saveables.validate_and_slice_inputs(var_list)
    values = iter((builder or BulkSaverBuilder()).bulk_restore(convert(prefix), listed, -1, False))
    groups = [list(itertools.islice(values, len(saveable.specs))) for saveable in listed]
    for saveable, (value, *_) in zip(listed, groups):
        if isinstance(saveable, saveables.VariableSaveable) and not reshape:
            shape = saveable.op.op._attrs["shape"]
            if not value.shape.is_compatible_with(shape):
                raise ValueError(
                    f"Shapes {tuple(shape)} and {value.shape} are incompatible: the first is that "
                    f"of '{saveable.op.name}', and the second that of '{saveable.name}' in {prefix}"
                    ".\nBuild the model as it was when saved. No variable was changed."
                )
    for saveable, group in zip(listed, groups):
        shapes = [spec.tensor.shape for spec in saveable.specs] if reshape else None
        saveable.restore(group, shapes)
