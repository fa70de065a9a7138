"""Subscripts of a ragged tensor."""

from __future__ import annotations

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import EagerTensor
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.measuring import as_type
from jflow.ops.ragged import partitions
from jflow.ops.ragged.joining import expand_dims
from jflow.ops.ragged.partitions import up_to
from jflow.ops.ragged.rows import take
from jflow.ops.ragged.tensor import RaggedTensor, Rows, ragged

_ALL = slice(None)


def subscript(self: RaggedTensor, key: TensorLike) -> Rows:
    """Index as NumPy does, but a ragged axis takes an integer only once its row is chosen."""
    with name_scope("RaggedGetItem", values=[self.row_splits]):
        return _indexed(self, list(key) if isinstance(key, list | tuple) else [key])


def _is_all(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _spelled_out(keys: list, rank: int | None) -> list:
    """Replace a leading ellipsis with whole slices."""
    if not keys or keys[0] is not Ellipsis:
        return keys
    if rank is None:
        raise ValueError("An ellipsis needs a RaggedTensor whose rank is known.")
    missing = rank - sum(key is not None for key in keys[1:])
    if missing < 0:
        raise IndexError("There are too many indices for this RaggedTensor.")
    return [_ALL] * missing + keys[1:]


def _indexed(x: Rows, keys: list) -> Rows:
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)] if keys else x
    if not (keys := _spelled_out(keys, x.shape.ndims)):
        return x
    first, *rest = keys
    if first is None:
        inner = _indexed(x, rest)
        return expand_dims(inner, 0)
    if isinstance(first, slice):
        return _within_rows(x if _is_all(first) else _some_rows(x, first), rest)
    starts = x.row_starts()
    # Iteration ends at this error.
    if isinstance(first, int) and isinstance(starts, EagerTensor) and first >= len(starts):
        raise IndexError(f"There is no row {first} among {len(starts)}.")
    return _indexed(_indexed(x.values, [slice(starts[first], x.row_limits()[first])]), rest)


def _some_rows(x: RaggedTensor, key: slice) -> RaggedTensor:
    rows = up_to(x.nrows())[key]
    found: RaggedTensor = take(x, rows)  # type: ignore[assignment]
    if (count := rows.shape.num_elements()) is not None:
        found.row_splits.set_shape([count + 1])
    return found


def _within_rows(x: RaggedTensor, keys: list) -> RaggedTensor:
    rank = x.shape.ndims
    if not (keys := _spelled_out(keys, rank and rank - 1)):
        return x
    first, *rest = keys
    if first is None:
        return expand_dims(_within_rows(x, rest), 1)  # type: ignore[return-value]
    if not isinstance(first, slice):
        raise ValueError(
            "Cannot index into an inner ragged dimension. Take a slice, as in [:, :1]."
        )
    if not _is_all(first):
        x = _sliced_rows(x, first)
    return x.with_values(_indexed(x.values, [_ALL, *rest])) if rest else x


def _integer(value: TensorLike, dtype: DType) -> Tensor:
    tensor = convert(value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"The bounds of a slice must be integers or None, not {value!r}.")
    return as_type(tensor, dtype)


def _sliced_rows(x: RaggedTensor, key: slice) -> RaggedTensor:
    """Apply a slice to each row, as Python would to a list."""
    lengths, dtype = partitions.splits_to_lengths(x.row_splits), x.row_splits.dtype
    step = _integer(1 if key.step is None else key.step, dtype)
    back = as_type(step < 0, dtype)
    lowest, highest = raw.ZerosLike(lengths) - back, lengths - back

    def bound(given: TensorLike, forwards: Tensor, backwards: Tensor) -> Tensor:
        if given is None:
            return x.row_starts() + raw.SelectV2(step < 0, backwards, forwards)
        place = _integer(given, dtype)
        place += as_type(place < 0, dtype) * lengths
        return x.row_starts() + raw.Minimum(raw.Maximum(place, lowest), highest)

    bounds = bound(key.start, lowest, highest), bound(key.stop, highest, lowest)
    splits, places = raw.RaggedRange(*bounds, step, Tsplits=dtype)
    return ragged(take(x.values, places), splits)
