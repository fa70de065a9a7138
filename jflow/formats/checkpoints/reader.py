"""Reading tensors by name from a checkpoint of any format."""

from __future__ import annotations

import abc
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from jflow.formats import protos
from jflow.formats.checkpoints import pieces
from jflow.formats.checkpoints.pieces import Box, Piece, Sizes
from jflow.graph import errors
from jflow.graph.dtypes import DType
from jflow.graph.shapes import show


class CheckpointReader(abc.ABC):
    """What `tf.train.NewCheckpointReader` returns. Values stay on disk until they are asked for."""

    def __init__(self, prefix: str, names: Collection[str]) -> None:
        """`names` are in sorted order."""
        self.prefix, self._names = prefix, names
        self._found: dict[str, list[Piece]] = {}

    @property
    @abc.abstractmethod
    def format_name(self) -> str: ...

    @abc.abstractmethod
    def _types(self) -> Mapping[str, tuple[DType, Sizes]]: ...

    @abc.abstractmethod
    def _pieces(self, name: str) -> list[Piece]: ...

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return os.fsdecode(tensor_str) in self._names

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        value = self.read(os.fsdecode(tensor_str))
        return value if value.ndim else value[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(shape) for name, (_, shape) in self._types().items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: dtype for name, (dtype, _) in self._types().items()}

    def debug_string(self) -> bytes:
        lines = []
        for name, (dtype, shape) in self._types().items():
            kind = protos.DataType.Name(dtype.as_datatype_enum)
            lines.append(f"{name} ({kind}) [{','.join(map(str, shape))}]\n")
        return "".join(lines).encode()

    def all_pieces(self) -> list[Piece]:
        return [piece for name in self._names for piece in self._readable(name)]

    def describe(self, name: str) -> tuple[DType, Sizes]:
        first = self._find(name)[0]
        return first.dtype, first.shape

    def read(self, name: str, box: Box | None = None) -> np.ndarray:
        """Load a tensor or a box within it, however it was partitioned when it was saved."""
        return self.loader(name, box)()

    def loader(self, name: str, box: Box | None = None) -> Callable[[], np.ndarray]:
        parts = self._readable(name)
        box = pieces.whole(parts[0].shape) if box is None else box
        for part in parts:
            if part.box == box:
                return part.load
        return functools.partial(self._joined, name, parts, box)

    def _joined(self, name: str, parts: list[Piece], box: Box) -> np.ndarray:
        overlaps = [(part, pieces.overlap(part.box, box)) for part in parts]
        if sum(pieces.volume(shared) for _, shared in overlaps) != pieces.volume(box):
            raise errors.invalid(
                f"{self.prefix} holds only some slices of '{name}', whose shape is "
                f"{show(parts[0].shape)}. Save all the parts of a partitioned variable together."
            )
        # Loading comes first: only then is the shape known to be backed by data.
        loaded = [(_load_box(part, at), at) for part, at in overlaps if pieces.volume(at)]
        if len(loaded) == 1:
            return loaded[0][0]
        result = np.empty(pieces.lengths(box), parts[0].dtype._numpy)
        for value, shared in loaded:
            result[pieces.index_within(shared, box)] = value
        return result

    def require(self, names: list[str]) -> None:
        """Raise NotFoundError, with the names that may have been meant, unless all are here."""
        if missing := [name for name in dict.fromkeys(names) if name not in self._names]:
            advice = (
                "To restore only some, or under other names, give Saver a list or a dictionary."
            )
            raise errors.NotFoundError(None, None, f"{self.explain_missing(missing)}\n{advice}")

    def explain_missing(self, missing: list[str]) -> str:
        import difflib

        lines = [f"Key {missing[0]} not found in checkpoint {self.prefix}."]
        if near := difflib.get_close_matches(missing[0], self._names, cutoff=0.5):
            lines.append(f"Similar names there: {', '.join(near)}.")
        if others := missing[1:]:
            more = f" and {len(others) - 5} more" if len(others) > 5 else ""
            lines.append(f"Also missing: {', '.join(others[:5])}{more}.")
        return "\n".join([*lines, "tf.train.list_variables shows the variables that it holds."])

    def _find(self, name: str) -> list[Piece]:
        if name not in self._found:
            if name not in self._names:
                self.require([name])
            self._found[name] = self._pieces(name)
        return self._found[name]

    def _readable(self, name: str) -> list[Piece]:
        parts = self._find(name)
        if not parts[0].dtype.is_numpy_compatible:
            raise errors.UnimplementedError(
                None,
                None,
                f"'{name}' in {self.prefix} is a {parts[0].dtype.name} tensor, such as the state "
                "of an iterator, which only TensorFlow can read. Leave it out of var_list.",
            )
        return parts


class ListedReader(CheckpointReader):
    """Reads an older format, all of whose pieces are listed when it is opened."""

    def __init__(self, prefix: str, format_name: str, listed: Iterable[Piece]) -> None:
        self._format_name = format_name
        self._tensors = dict(sorted(pieces.by_name(listed).items()))
        super().__init__(prefix, self._tensors)

    @property
    def format_name(self) -> str:
        return self._format_name

    def _types(self) -> Mapping[str, tuple[DType, Sizes]]:
        return {name: (first.dtype, first.shape) for name, (first, *_) in self._tensors.items()}

    def _pieces(self, name: str) -> list[Piece]:
        return self._tensors[name]


def _load_box(part: Piece, box: Box) -> np.ndarray:
    if box == part.box:
        return part.load()
    index = pieces.index_within(box, part.box)
    return part.load_part(index) if part.load_part else part.load()[index].copy()
