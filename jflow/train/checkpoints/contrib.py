"""The functions of `loading.py` under the parameter names of `tf.contrib.framework`."""

from __future__ import annotations

from typing import Any

from jflow.train.checkpoints import loading


def load_checkpoint(filepattern: Any) -> Any:
    """Give a reader of a checkpoint's tensors, as `tf.train.load_checkpoint` does."""
    return loading.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: Any, name: str) -> Any:
    return loading.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: Any) -> list[tuple[str, list[int]]]:
    """List the `(name, shape)` pairs of a checkpoint, as `tf.train.list_variables` does."""
    return loading.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: Any, assignment_map: Any) -> None:
    loading.init_from_checkpoint(checkpoint_dir, assignment_map)
