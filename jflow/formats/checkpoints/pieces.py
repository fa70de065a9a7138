"""What the formats share: a tensor is stored as pieces, each of which fills a box within it.

Only a partitioned variable has more than one piece.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.dtypes import DType
from jflow.graph.shapes import show
from jflow.platform.paths import file_errors

Sizes = tuple[int, ...]
Box = tuple[tuple[int, int], ...]
"""A start and a length for each axis."""

_WHOLE_AXIS = -1
BLOCK_BYTES = 4 << 20
_SIGNS_OF_DAMAGE = (ValueError, TypeError, KeyError, OverflowError, RecursionError)


@dataclasses.dataclass(eq=False, slots=True)
class Piece:
    name: str
    dtype: DType
    shape: Sizes
    """The shape of the whole tensor."""
    box: Box
    load: Callable[[], np.ndarray]
    load_part: Callable[[tuple[slice, ...]], np.ndarray] | None = None
    """Gives `load()[index]` without holding the rest, if the format allows."""

    def __post_init__(self) -> None:
        if not fits(self.box, self.shape):
            raise ValueError(f"a slice of '{self.name}' lies outside its shape {show(self.shape)}")

    @property
    def is_whole(self) -> bool:
        return self.box == whole(self.shape)


@functools.lru_cache(4096)
def whole(shape: Sizes) -> Box:
    return tuple((0, size) for size in shape)


@functools.lru_cache(4096)
def lengths(box: Box) -> Sizes:
    return tuple([length for _, length in box])


@functools.lru_cache(4096)
def fits(box: Box, shape: Sizes) -> bool:
    return len(box) == len(shape) and all(
        0 <= start <= start + length <= size for (start, length), size in zip(box, shape)
    )


def overlap(a: Box, b: Box) -> Box:
    bounds = ((max(i, j), min(i + m, j + n)) for (i, m), (j, n) in zip(a, b))
    return tuple((start, max(stop - start, 0)) for start, stop in bounds)


def volume(box: Box) -> int:
    return math.prod(lengths(box))


def index_within(box: Box, outer: Box) -> tuple[slice, ...]:
    """Locate `box` in an array that holds `outer`."""
    return tuple(slice(i - origin, i - origin + n) for (i, n), (origin, _) in zip(box, outer))


def moved(box: Box, outer: Box) -> Box:
    """Locate in the whole tensor a box that lies in an array which holds `outer`."""
    return tuple((origin + start, length) for (start, length), (origin, _) in zip(box, outer))


def by_name(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    """Group pieces into tensors. Raises ValueError if those of one name do not fit together."""
    tensors: dict[str, list[Piece]] = {}
    for piece in pieces:
        parts = tensors.setdefault(piece.name, [])
        if parts and (parts[0].dtype, parts[0].shape) != (piece.dtype, piece.shape):
            raise ValueError(f"'{piece.name}' is given two different shapes or dtypes")
        parts.append(piece)
    for name, parts in tensors.items():
        if len(parts) > 1 and _any_overlap([part.box for part in parts]):
            raise ValueError(f"'{name}', or a part of it, is given twice")
    return tensors


def _any_overlap(boxes: list[Box]) -> bool:
    """Sweep along the first axis, since a table may have thousands of parts."""
    reached: list[Box] = []
    for box in sorted(boxes):
        reached = [other for other in reached if not box or sum(other[0]) > box[0][0]]
        if any(volume(overlap(other, box)) for other in reached):
            return True
        reached.append(box)
    return False


def parse_slice(spec: str) -> tuple[Sizes, Box]:
    """Read the `shape_and_slice` of a save or restore op.

    >>> parse_slice("10 4 5,3:-")
    ((10, 4), ((5, 3), (0, 4)))
    """
    try:
        *sizes, extents = spec.split()
        shape = tuple(map(int, sizes))
        pairs = (
            (0, size) if extent == "-" else extent.split(",")
            for extent, size in zip(extents.split(":"), shape, strict=True)
        )
        box = tuple((int(start), int(length)) for start, length in pairs)
        if fits(box, shape):
            return shape, box
    except ValueError:
        pass
    raise errors.invalid(f"'{spec}' is not a shape and a slice of it, such as '10 4 5,3:-'.")


def slice_proto(box: Box) -> Any:
    return protos.TensorSliceProto(extent=[{"start": i, "length": n} for i, n in box])


def _extents(proto: Any) -> list[tuple[int, int]]:
    return [(e.start, e.length if e.HasField("length") else _WHOLE_AXIS) for e in proto.extent]


def read_box(proto: Any, shape: Sizes) -> Box:
    pairs = zip(_extents(proto), shape, strict=True)
    return tuple((i, size if n == _WHOLE_AXIS else n) for (i, n), size in pairs)


def slice_key(name: str, proto: Any) -> bytes:
    """Give the key under which TensorFlow's tables hold a slice. Such keys sort by their parts."""
    escapes = {0: b"\0\xff", 0xFF: b"\xff\0"}
    escaped = b"".join(escapes.get(byte, bytes([byte])) for byte in name.encode())
    rank = bytes([1, len(proto.extent)]) if proto.extent else b"\0"
    numbers = b"".join(_sortable(number) for pair in _extents(proto) for number in pair)
    return b"\0" + escaped + b"\0\1" + rank + numbers


def _sortable(number: int) -> bytes:
    """Write two's complement in n bytes, with the top n bits inverted to tell the size."""
    size = max(number, ~number).bit_length() // 7 + 1
    header = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ header).to_bytes(size, "big")


def blocks(value: np.ndarray) -> Iterator[np.ndarray]:
    """Cut an array into views that follow each other in C order, and are cheap to copy."""
    if value.nbytes <= BLOCK_BYTES:
        yield value
    elif rows := BLOCK_BYTES * len(value) // value.nbytes:
        yield from (value[start : start + rows] for start in range(0, len(value), rows))
    else:
        for row in value:
            yield from blocks(row)


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Report what goes wrong in parsing `path` as damage to that file."""
    with file_errors(path):
        try:
            yield
        except (*_SIGNS_OF_DAMAGE, protos.DecodeError) as error:
            raise damaged(path, str(error)) from None


def damaged(path: str, problem: str) -> errors.DataLossError:
    message = (
        f"The checkpoint file {path} is damaged: {problem.rstrip('.')}.\n"
        "Copy or download it again, or use an earlier checkpoint."
    )
    return errors.DataLossError(None, None, message)
