"""Input functions over arrays in memory, and reading what any input function returns."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.data.dataset import Dataset
from jflow.data.iterator import make_initializable_iterator, make_one_shot_iterator
from jflow.graph import dtypes, nest
from jflow.ops.random.seeds import get_seed
from jflow.train.managed.run_hook import SessionRunHook


class StartIterator(SessionRunHook):
    def __init__(self, iterator: Any) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._initializer)


def features_and_labels(result: Any) -> tuple[Any, Any, list[SessionRunHook]]:
    """Split the result of an input function, and give the hooks that reading it needs."""
    hooks: list[SessionRunHook] = []
    if isinstance(result, Dataset):
        iterator = make_initializable_iterator(result)
        result, hooks = iterator.get_next(), [StartIterator(iterator)]
    if not isinstance(result, list | tuple):
        return result, None, hooks
    if len(result) != 2:
        raise ValueError(f"input_fn must give (features, labels), not {len(result)} items.")
    return result[0], result[1], hooks


def _batch_rows(count: int, size: int, epochs: int | None, generator: Any) -> Iterator[np.ndarray]:
    """Give the rows of each batch. Batches span epochs, so only the last is short."""
    pending = np.empty(0, np.intp)
    for _ in itertools.count() if epochs is None else range(epochs):
        order = np.arange(count) if generator is None else generator.permutation(count)
        pending = np.concatenate([pending, order])
        whole = len(pending) - len(pending) % size
        yield from pending[:whole].reshape(-1, size)
        pending = pending[whole:]
    if len(pending):
        yield pending


def _checked_arrays(what: str, given: Any) -> Any:
    if isinstance(given, dict) and not given:
        raise ValueError(f"{what} must not be an empty dictionary.")
    if not isinstance(given, dict | np.ndarray):
        raise TypeError(f"{what} must be an array or a dictionary of arrays, not {type(given)}.")
    if isinstance(given, dict):
        return {key: np.asarray(array) for key, array in given.items()}
    return given


def _batches(x: Any, y: Any, batch_size: int, num_epochs: int | None, shuffle: bool) -> Any:
    arrays = _checked_arrays("x", x)
    if y is not None:
        arrays = arrays, _checked_arrays("y", y)
    flat = nest.flatten(arrays)
    if len(counts := {len(array) for array in flat}) != 1 or 0 in counts:
        lengths = nest.map_structure(len, arrays)
        raise ValueError(f"The arrays of x and y need the same, positive length: {lengths}.")
    graph_seed, op_seed = get_seed(None)
    seed: Any = None if graph_seed is None else [graph_seed, op_seed]

    def generate() -> Iterator[tuple[np.ndarray, ...]]:
        generator = np.random.default_rng(seed) if shuffle else None
        for rows in _batch_rows(len(flat[0]), batch_size, num_epochs, generator):
            yield tuple(array[rows] for array in flat)

    kinds = tuple(dtypes.as_dtype(array.dtype) for array in flat)
    shapes = tuple((None if num_epochs else batch_size, *array.shape[1:]) for array in flat)
    batch = make_one_shot_iterator(Dataset.from_generator(generate, kinds, shapes)).get_next()
    return nest.pack_sequence_as(arrays, batch)


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """Serve batches of arrays. Shuffling covers a whole epoch, and needs no queue or threads."""
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle must be True for training or False otherwise, not {shuffle}.")
    return functools.partial(_batches, x, y, batch_size, num_epochs, shuffle)


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """Serve the columns of a DataFrame. `y` is a Series or a DataFrame with the same index."""
    if y is not None and not np.array_equal(x.index, y.index):
        raise ValueError("x and y must have the same index.")
    return numpy_input_fn(_from_pandas(x), _from_pandas(y), batch_size, num_epochs, shuffle)


def _from_pandas(table: Any) -> Any:
    if hasattr(table, "columns"):
        return {name: np.asarray(table[name]) for name in table.columns}
    return None if table is None else np.asarray(table)
