"""The ops that write and read checkpoints."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jflow.formats.checkpoints import bundle, pieces, store
from jflow.graph import collector, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, show

if TYPE_CHECKING:
    from jflow.formats.checkpoints.reader import CheckpointReader
    from jflow.graph.operation import Operation
    from jflow.graph.tensor import Tensor, TensorLike

no_gradient("Save", "SaveSlices", "SaveV2", "Restore", "RestoreSlice", "RestoreV2")
no_gradient("MergeV2Checkpoints", "ShardedFilename", "ShardedFilespec")


def save_v2(
    prefix: TensorLike, tensor_names: Any, shape_and_slices: Any, tensors: Any, name: Any = None
) -> Operation:
    return raw.SaveV2(prefix, tensor_names, shape_and_slices, tensors, name=name)


def restore_v2(
    prefix: TensorLike, tensor_names: Any, shape_and_slices: Any, dtypes: Any, name: Any = None
) -> list[Tensor]:
    return raw.RestoreV2(prefix, tensor_names, shape_and_slices, dtypes=dtypes, name=name)


def merge_v2_checkpoints(
    checkpoint_prefixes: Any,
    destination_prefix: Any,
    delete_old_dirs: bool = True,
    name: Any = None,
) -> Operation:
    return raw.MergeV2Checkpoints(
        checkpoint_prefixes, destination_prefix, delete_old_dirs=delete_old_dirs, name=name
    )


_decoded = functools.lru_cache(1 << 14)(os.fsdecode)


def _texts(strings: Array) -> list[str]:
    return list(map(_decoded, np.asarray(strings, object).flat))


def _text(string: Array) -> str:
    texts = _texts(string)
    if len(texts) != 1:
        raise errors.invalid(f"needs one file name, not {len(texts)}.")
    return texts[0]


def _reported(action: Callable[..., Any], *arguments: Any) -> Any:
    """Call `action`, rewording its errors so that they can follow the name of an op."""
    try:
        return action(*arguments)
    except errors.OpError as error:
        raise type(error)(None, None, f"failed: {error.message}", error.error_code) from None


def _check_counts(count: int, *lists: Operand) -> None:
    for operand in lists:
        if shape_rules.size(operand.shape) not in (None, count):
            raise ValueError(
                f"needs '{operand.name}' to hold one string for each of {count} tensors."
            )


def _save_shape(path: Operand, *rest: Any) -> list[Shape]:
    _check_counts(len(rest[-1]), *rest[:-1])
    return []


def _pieces(op: Operation, names: Array, specs: Any, values: list[Array]) -> list[pieces.Piece]:
    stored = []
    tensors = op.inputs[-len(values) :]
    for name, spec, tensor, value in zip(_texts(names), _texts(specs), tensors, values):
        dtype = tensor.dtype.base_dtype
        if not dtype.is_numpy_compatible:
            raise errors.invalid(f"cannot save '{name}', which is a {dtype.name} tensor.")
        if not name or "\0" in name:
            raise errors.invalid(f"cannot save a tensor under the name {name!r}.")
        size = np.shape(value)
        shape, box = _reported(pieces.parse_slice, spec) if spec else (size, pieces.whole(size))
        if spec and size != pieces.lengths(box):
            raise errors.invalid(f"cannot save {show(size)} as the slice '{spec}' of '{name}'.")
        load = functools.partial(np.asarray, value, dtype._numpy)
        stored.append(pieces.Piece(name, dtype, shape, box, load))
    return stored


@kernel("SaveV2", "SaveSlices", shape=_save_shape, host=True)
def _save(
    cx: Context, path: Array, names: Array, specs: Any, values: list[Array], *, op: Operation
) -> tuple[()]:
    write = store.save if op.type == "SaveV2" else store.save_v1
    with collector.paused():
        stored = _pieces(op, names, specs, values)
        spread = {piece: v for piece, v in zip(stored, values) if isinstance(v, Shards)}
        if spread:
            shards = [shard for piece, value in spread.items() for shard in _shards(piece, value)]
            whole = [piece for piece in stored if piece not in spread]
            _reported(store.save_together, _text(path), whole, shards)
        else:
            _reported(write, _text(path), stored)
    return ()


@dataclasses.dataclass
class Shards:
    """Stands for a variable that lies on many hosts: the parts of it that this one is to save."""

    shape: pieces.Sizes
    loaders: Sequence[tuple[pieces.Box, Callable[[], np.ndarray]]]


def _shards(piece: pieces.Piece, value: Shards) -> Iterator[pieces.Piece]:
    for box, load in value.loaders:
        yield dataclasses.replace(piece, box=pieces.moved(box, piece.box), load=load)


@kernel("Save", shape=_save_shape, host=True)
def _save_whole(
    cx: Context, path: Array, names: Array, values: list[Array], *, op: Operation
) -> Any:
    return _save(cx, path, names, [b""] * len(values), values, op=op)


def _slice_shapes(specs: Operand, count: int) -> list[Shape]:
    if specs.value is None:
        return [None] * count
    try:
        return [
            pieces.lengths(pieces.parse_slice(s)[1]) if s else None for s in _texts(specs.value)
        ]
    except errors.InvalidArgumentError as error:
        raise ValueError(f"failed: {error.message}") from None


def _restore_shapes(path: Operand, names: Operand, specs: Operand, *, dtypes: Any) -> list[Shape]:
    _check_counts(len(dtypes), names, specs)
    return _slice_shapes(specs, len(dtypes))


def _destinations(restored: Tensor) -> Iterator[tuple[Shape, bool]]:
    """Give each shape that `restored` will have to take, and whether it is reshaped on the way."""
    yield restored._shape, False
    for consumer in restored.consumers():
        if consumer.type == "Identity":
            yield from _destinations(consumer.outputs[0])
        elif consumer.type == "Reshape" and consumer.inputs[0] is restored:
            yield consumer.outputs[0]._shape, True
        elif consumer.type == "Assign" and consumer._attrs["validate_shape"]:
            yield consumer.inputs[0]._shape, False
        elif consumer.type == "AssignVariableOp" and consumer.inputs[0]._variable is not None:
            yield consumer.inputs[0]._variable._attrs["shape"], False


def _checked_box(reader: CheckpointReader, name: str, spec: str, output: Tensor) -> pieces.Box:
    """Check one request, down to the variable that it is for.

    An Assign would find a wrong shape too, but only after others had changed their variables.
    """
    dtype, stored = reader.describe(name)

    def mismatch(found: str, wanted: str, fix: str) -> errors.InvalidArgumentError:
        return errors.invalid(
            f"cannot restore '{name}': it is {found} in {reader.prefix}, but {wanted} in the graph."
            f"\nBuild the model as it was when saved, or {fix}. No variable was changed."
        )

    if dtype.name == "variant":
        raise errors.invalid(
            f"cannot restore '{name}': {reader.prefix} has it as a variant, as TensorFlow saves an "
            "iterator's position, and jflow cannot read that.\nLeave the iterator out of this "
            "restore. No variable was changed."
        )
    if dtype is not output.dtype:
        raise mismatch(dtype.name, output.dtype.name, "cast what tf.train.load_variable gives")
    leave_out = "leave this variable out of Saver's var_list"
    shape, box = _reported(pieces.parse_slice, spec) if spec else (stored, pieces.whole(stored))
    if shape != stored:
        raise mismatch(show(stored), show(shape), leave_out)
    size = pieces.lengths(box)
    for wanted, reshaped in _destinations(output):
        if reshaped:
            fits = shape_rules.size(wanted) in (None, math.prod(size))
        else:
            fits = shape_rules.compatible(wanted, size)
        if not fits:
            raise mismatch(show(size), show(wanted), leave_out)
    return box


class _CheckedRestore(NamedTuple):
    request: tuple[object, ...]
    reader: CheckpointReader
    wanted: list[tuple[str, pieces.Box]]
    loaders: list[Callable[[], np.ndarray]]


# For small variables, parsing and checking the index is most of a restore, and meta-learning or a
# search goes back to one checkpoint at every step.
_LAST_RESTORE: weakref.WeakKeyDictionary[Operation, _CheckedRestore] = weakref.WeakKeyDictionary()


def _checked_restore(op: Operation, prefix: str, names: Array, specs: Array) -> _CheckedRestore:
    listed = (np.asarray(strings, object).tolist() for strings in (names, specs))
    request = prefix, _reported(store.index_content, prefix), *listed
    if (last := _LAST_RESTORE.get(op)) and last.request == request:
        return last
    reader, keys = _reported(store.open_checkpoint, prefix), _texts(names)
    _reported(reader.require, keys)
    boxes = [_checked_box(reader, *wanted) for wanted in zip(keys, _texts(specs), op.outputs)]
    loaders = _reported(list, map(reader.loader, keys, boxes))
    checked = _CheckedRestore(request, reader, list(zip(keys, boxes)), loaders)
    if isinstance(reader, bundle.Reader):
        _LAST_RESTORE[op] = checked
    return checked


RESTORE_OPS = ("RestoreV2", "Restore", "RestoreSlice")


Read = Callable[[pieces.Box], np.ndarray]
Placer = Callable[[pieces.Sizes, Read], Array]
"""Makes a value of this shape by reading only those boxes of it that it needs."""


def restore(
    op: Operation, path: Array, names: Array, specs: Array, placers: Mapping[int, Placer]
) -> Sequence[Array]:
    _, reader, wanted, loaders = _checked_restore(op, _text(path), names, specs)

    def read(name: str, outer: pieces.Box, box: pieces.Box) -> np.ndarray:
        return reader.read(name, pieces.moved(box, outer))

    loaders = loaders.copy()
    for at, placer in placers.items():
        shape = pieces.lengths(wanted[at][1])
        loaders[at] = functools.partial(placer, shape, functools.partial(read, *wanted[at]))
    try:
        return _reported(list, map(operator.call, loaders))
    finally:
        if isinstance(reader, bundle.Reader):
            reader.release()


@kernel("RestoreV2", shape=_restore_shapes, host=True)
def _restore(
    cx: Context, path: Array, names: Array, specs: Any, *, op: Operation
) -> Sequence[Array]:
    return restore(op, path, names, specs, {})


def _restore_one_shape(path: Operand, name: Operand, spec: Operand | None = None) -> Shape:
    shape_rules.with_rank(name, 0)
    return None if spec is None else _slice_shapes(spec, 1)[0]


@kernel("Restore", "RestoreSlice", shape=_restore_one_shape, host=True)
def _restore_one(cx: Context, path: Array, name: Array, spec: Any = b"", *, op: Operation) -> Array:
    return _restore(cx, path, name, spec, op=op)[0]


@kernel("MergeV2Checkpoints", shape=lambda prefixes, destination: [], host=True)
def _merge(cx: Context, prefixes: Array, destination: Array, *, delete_old_dirs: bool) -> tuple[()]:
    _reported(store.merge, _texts(prefixes), _text(destination), delete_old_dirs)
    return ()


@kernel("ShardedFilename", shape=shape_rules.scalar)
def _sharded_filename(cx: Context, basename: Array, shard: Array, shards: Array) -> Array:
    return np.array(os.fsencode(f"{_text(basename)}-{shard:05d}-of-{shards:05d}"), object)


@kernel("ShardedFilespec", shape=shape_rules.scalar)
def _sharded_filespec(cx: Context, basename: Array, shards: Array) -> Array:
    return np.array(os.fsencode(f"{_text(basename)}-?????-of-{shards:05d}"), object)
