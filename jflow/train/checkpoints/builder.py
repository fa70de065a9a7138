"""The ops of a Saver. Programs subclass the builder, for instance to cast as they restore."""

from __future__ import annotations

import itertools
from typing import Any

from jflow.formats import protos
from jflow.graph import raw, shape_rules
from jflow.graph.operation import Operation
from jflow.graph.scopes import device, name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.basic import group, placeholder_with_default, with_dependencies
from jflow.train.checkpoints import saveables as saveables_

V1, V2 = 1, 2


def _specs(saveables: list[Any]) -> list[Any]:
    return [spec for saveable in saveables for spec in saveable.specs]


def _keys(specs: list[Any]) -> tuple[list[str], list[str]]:
    return [spec.name for spec in specs], [spec.slice_spec for spec in specs]


def _restore(filename: Tensor, specs: list[Any]) -> list[Tensor]:
    with device("/device:CPU:0"):
        return raw.RestoreV2(filename, *_keys(specs), dtypes=[s.dtype.base_dtype for s in specs])


def _shape_of(tensor: Tensor) -> Any:
    return list(tensor._shape) if shape_rules.is_known(tensor._shape) else raw.Shape(tensor)


class BaseSaverBuilder:
    SaveSpec = saveables_.SaveSpec
    SaveableObject = saveables_.SaveableObject
    VariableSaveable = ResourceVariableSaveable = saveables_.VariableSaveable

    def __init__(self, write_version: int = V2) -> None:
        if write_version not in (V1, V2):
            raise RuntimeError(f"write_version must be SaverDef.V1 or V2, not {write_version!r}.")
        self._write_version = write_version

    def save_op(self, filename_tensor: Tensor, saveables: list[Any]) -> Operation:
        specs = _specs(saveables)
        inputs = filename_tensor, *_keys(specs), [spec.tensor for spec in specs]
        return (
            raw.SaveV2(*inputs)
            if self._write_version == V2
            else raw.SaveSlices(*inputs, name="save")
        )

    def restore_op(self, filename_tensor: Tensor, saveable: Any, preferred_shard: int) -> Any:
        return _restore(filename_tensor, saveable.specs)

    def bulk_restore(
        self,
        filename_tensor: Tensor,
        saveables: list[Any],
        preferred_shard: int,
        restore_sequentially: bool,
    ) -> list[Tensor]:
        restored = (self.restore_op(filename_tensor, s, preferred_shard) for s in saveables)
        return [tensor for tensors in restored for tensor in tensors]

    def sharded_filename(self, filename_tensor: Tensor, shard: int, num_shards: Any) -> Tensor:
        return raw.ShardedFilename(filename_tensor, shard, num_shards)

    def build(
        self,
        names_to_saveables: Any,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float | None = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        filename: str | None = "model",
    ) -> Any:
        """Add the save and restore ops to the graph, and return the SaverDef that names them."""
        saveables = saveables_.validate_and_slice_inputs(names_to_saveables)
        with name_scope(name, "save", [saveable.op for saveable in saveables]):
            path = placeholder_with_default(filename or "model", (), "filename")
            path = placeholder_with_default(path, (), "Const")
            saved = self._add_save(path, saveables, sharded)
            values = iter(self.bulk_restore(path, saveables, -1, restore_sequentially))
            assignments = [
                saveable.restore(
                    list(itertools.islice(values, len(saveable.specs))),
                    [_shape_of(spec.tensor) for spec in saveable.specs] if reshape else None,
                )
                for saveable in saveables
            ]
            restored = group(*assignments, name="restore_all")
        return protos.SaverDef(
            filename_tensor_name=path.name,
            save_tensor_name=saved.name,
            restore_op_name=restored.name,
            max_to_keep=max_to_keep and int(max_to_keep),
            sharded=sharded,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            version=self._write_version,
        )

    def _add_save(self, path: Tensor, saveables: list[Any], sharded: bool) -> Tensor:
        """Give a tensor whose run saves, and whose value is the path to restore from."""
        # One process holds every variable, so there is one shard. Only V1 shows that in its names.
        if not sharded or self._write_version == V2:
            return with_dependencies([self.save_op(path, saveables)], path)
        saved = self.save_op(self.sharded_filename(path, 0, 1), saveables)
        with path.graph.control_dependencies([saved]):
            return raw.ShardedFilespec(path, 1)


class BulkSaverBuilder(BaseSaverBuilder):
    """Restores through one op, so that every value is read and checked before any is assigned."""

    def bulk_restore(
        self,
        filename_tensor: Tensor,
        saveables: list[Any],
        preferred_shard: int,
        restore_sequentially: bool,
    ) -> list[Tensor]:
        return _restore(filename_tensor, _specs(saveables))
