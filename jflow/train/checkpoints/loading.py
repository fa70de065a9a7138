"""Reading a checkpoint without a Saver, and making variables initialize themselves from one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from jflow.formats.checkpoints import store
from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.graph import raw, shape_rules
from jflow.graph.scopes import init_scope
from jflow.graph.shapes import show
from jflow.graph.tensor import Tensor
from jflow.ops.variables.store import default_store
from jflow.ops.variables.variable import Variable
from jflow.platform import storage
from jflow.platform.paths import as_path
from jflow.train.checkpoints import management, saveables


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """Open a checkpoint by its prefix, or the latest one of a directory."""
    path = as_path(ckpt_dir_or_file)
    if not storage.isdir(path) or storage.exists(path + ".index"):
        return store.open_checkpoint(path)
    latest = management.latest_checkpoint(path)
    if latest is None:
        raise ValueError(
            f"The directory {path} has no `checkpoint` file that names a checkpoint. Give the "
            "checkpoint's prefix, such as model-100 for model-100.index."
        )
    return store.open_checkpoint(latest)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """Read one array from a checkpoint, without a session; a `:0` on the name is ignored."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """List sorted `(name, shape)` pairs for a checkpoint, or for a directory's latest."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Replace the initializers of variables, before `global_variables_initializer` is built.

    A key is a tensor in the checkpoint, and its value a variable or the name that `get_variable`
    gave one. Or both are scopes that end in a slash, where "/" is the root.
    """
    reader, known = load_checkpoint(ckpt_dir_or_file), _variables_by_name()
    pairs = [
        pair for key in sorted(assignment_map) for pair in _expand(key, assignment_map[key], known)
    ]
    initialize(reader, pairs)


def initialize(reader: CheckpointReader, pairs: list[tuple[str, list[Variable]]]) -> None:
    """Give the parts of each variable the key that is paired with them, if all the keys fit."""
    for key, parts in pairs:
        _check_stored(reader, key, parts[0])
    for key, parts in pairs:
        for part in parts:
            with part.graph.as_default(), init_scope():
                set_initializer(part, stored_value(reader, key, part, saveables.slice_spec(part)))


def _variables_by_name() -> dict[str, list[Variable]]:
    named = saveables.op_list_to_dict(list(default_store()._vars.values()), False)
    return {name: saveables.parts_of(item) for name, item in named.items()}


def _expand(
    key: str, target: Any, known: dict[str, list[Variable]]
) -> Iterator[tuple[str, list[Variable]]]:
    if not isinstance(target, str):
        yield key, saveables.parts_of(target)
    elif target in known:
        yield key, known[target]
    elif key.endswith("/"):
        scope = target[: target.rfind("/") + 1].lstrip("/")
        for name, parts in known.items():
            if name.startswith(scope):
                yield key.lstrip("/") + name[len(scope) :], parts
    else:
        raise ValueError(
            f"assignment_map sends '{key}' to '{target}', but tf.get_variable made no variable of "
            "that name. Give the variable itself, or map a scope to a scope: {'old/': 'new/'}."
        )


def full_shape(variable: Variable) -> Any:
    info = variable._save_slice_info
    return tuple(info.full_shape) if info else variable._as_graph_element()._shape


def _check_stored(reader: CheckpointReader, key: str, variable: Variable) -> None:
    if not reader.has_tensor(key):
        raise ValueError(f"Cannot initialize '{variable.op.name}'. {reader.explain_missing([key])}")
    stored, wanted = reader.describe(key)[1], full_shape(variable)
    if not shape_rules.compatible(stored, wanted):
        raise ValueError(
            f"Cannot initialize '{variable.op.name}', of shape {show(wanted)}, from '{key}' in "
            f"{reader.prefix}, of shape {show(stored)}. Leave it out of the assignment map."
        )


def stored_value(reader: CheckpointReader, key: str, like: Variable, spec: str = "") -> Tensor:
    dtypes = [like.dtype.base_dtype]
    return raw.RestoreV2(
        reader.prefix, [key], [spec], dtypes=dtypes, name="checkpoint_initializer"
    )[0]


def set_initializer(variable: Variable, value: Tensor) -> None:
    value.set_shape(variable.shape)
    assigned = saveables.VariableSaveable(variable, "", variable.op.name).restore([value], None)
    variable._initializer_op = getattr(assigned, "op", assigned)
    variable._initial_value = value
