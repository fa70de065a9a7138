"""`tf.contrib.eager`'s ways to save and restore variables by their names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator

from jflow.formats.checkpoints import store
from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.graph import errors
from jflow.graph.eager import executing_eagerly
from jflow.ops.variables.creators import variable_creator_scope
from jflow.ops.variables.variable import Variable
from jflow.train import saver
from jflow.train.optimizer import Optimizer

Path = str | os.PathLike[str]


def _require_eager(name: str) -> None:
    if not executing_eagerly():
        raise RuntimeError(f"tfe.{name} needs eager execution. In a graph, use tf.train.Saver.")


class Saver:
    """A `tf.train.Saver` that takes no session."""

    def __init__(self, var_list: object) -> None:
        _require_eager("Saver")
        self._saver = saver.Saver(var_list)

    def save(self, file_prefix: Path, global_step: object = None) -> str | None:
        return self._saver.save(None, file_prefix, global_step)

    def restore(self, file_prefix: Path) -> None:
        self._saver.restore(None, file_prefix)


@contextlib.contextmanager
def restore_variables_on_create(
    save_path: Path | None, map_func: Callable[[str], str] | None = None
) -> Iterator[None]:
    """Give each variable that is made in the block the value stored under `map_func(its name)`."""
    _require_eager("restore_variables_on_create")
    if not save_path:
        yield
        return
    if not (map_func is None or callable(map_func)):
        raise ValueError(f"map_func must be a function of a variable's name, not {map_func!r}.")
    reader = store.open_checkpoint(save_path)
    with variable_creator_scope(restoring_creator(reader, map_func or str, must_find=True)):
        yield


def restoring_creator(
    reader: CheckpointReader, rename: Callable[[str], str], must_find: bool
) -> Callable[..., Variable]:
    def create(next_creator: Callable[..., Variable], **arguments: object) -> Variable:
        variable = next_creator(**arguments)
        if reader.has_tensor(key := rename(variable._shared_name)):
            variable.load(reader.get_tensor(key))
        elif must_find:
            raise errors.NotFoundError(None, None, reader.explain_missing([key]))
        return variable

    return create


def get_optimizer_variables(optimizer: Optimizer) -> list[Variable]:
    return optimizer.variables()
