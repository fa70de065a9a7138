"""Layers that combine a list of tensors, attention among them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Configured
from jflow.layers.keras import arithmetic
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.moments import l2_normalize
from jflow.ops.nn.softmax import softmax


def _of_one_rank(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Add axes to the tensors of lower rank, which keep their batch axis first."""
    rank, results = max(x.shape.ndims or 0 for x in tensors), []
    for x in tensors:
        for _ in range(rank - (x.shape.ndims or rank)):
            x = raw.ExpandDims(x, 1)
        results.append(x)
    return results


class _Merge(Configured):
    _most: int | None = None
    _broadcasts = True

    def call(self, inputs: Any) -> Tensor:
        if not isinstance(inputs, list | tuple) or not 2 <= len(inputs) <= (
            self._most or len(inputs)
        ):
            wanted = self._most or "at least 2"
            raise ValueError(f"Layer {self.name} takes a list of {wanted} tensors, not {inputs!r}.")
        return self._merge_function(_of_one_rank(inputs) if self._broadcasts else list(inputs))

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        """Programs override this."""
        return functools.reduce(type(self)._combine, inputs)  # type: ignore[attr-defined]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        masks = [m for m in mask or () if m is not None]
        return functools.reduce(raw.LogicalAnd, masks) if masks else None


class Add(_Merge):
    """Sums a list of tensors element by element, with broadcasting."""

    _combine = Tensor.__add__


class Subtract(_Merge):
    """Takes a list of exactly two tensors, and gives the first minus the second."""

    _combine, _most = Tensor.__sub__, 2


class Multiply(_Merge):
    """Multiplies a list of tensors element by element, with broadcasting."""

    _combine = Tensor.__mul__


class Maximum(_Merge):
    """Takes the largest of a list of tensors at each position, with broadcasting."""

    _combine = raw.Maximum


class Minimum(_Merge):
    """Takes the smallest of a list of tensors at each position, with broadcasting."""

    _combine = raw.Minimum


class Average(Add):
    """Takes the mean of a list of tensors element by element, with broadcasting."""

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        return super()._merge_function(inputs) / len(inputs)


class Concatenate(_Merge):
    """Joins a list of tensors along `axis`, by default the last."""

    _settings = {"axis": -1}
    _broadcasts = False

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        return arithmetic.concatenate(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        if mask is None or self.axis % len(inputs[0].shape) == len(inputs[0].shape) - 1:
            return super().compute_mask(inputs, mask)
        masks = [
            raw.Fill(raw.Shape(x)[:-1], True) if m is None else m for x, m in zip(inputs, mask)
        ]
        return arithmetic.concatenate(masks, self.axis % len(inputs[0].shape))


class Dot(_Merge):
    """Contracts two tensors along `axes` for each example; `normalize` makes that a cosine."""

    _settings = {"axes": REQUIRED, "normalize": False}
    _most, _broadcasts = 2, False

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        axes = [self.axes] * 2 if isinstance(self.axes, int) else self.axes
        x, y = map(l2_normalize, inputs, axes) if self.normalize else inputs
        return arithmetic.batch_dot(x, y, axes)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


def _function(layer: type[_Merge], *, doc: str) -> Any:
    def merge(inputs: list[Tensor], *args: object, **kwargs: object) -> Tensor:
        return layer(*args, **kwargs)(inputs)

    merge.__doc__ = doc
    return merge


add = _function(Add, doc="Sum a list of tensors through a new Add layer.")
subtract = _function(
    Subtract, doc="Take the second of two tensors from the first, through a new Subtract layer."
)
multiply = _function(
    Multiply, doc="Multiply a list of tensors element by element, through a new Multiply layer."
)
average = _function(
    Average, doc="Take the mean of a list of tensors at each position, through a new Average layer."
)
maximum = _function(
    Maximum,
    doc="Take the largest of a list of tensors at each position, through a new Maximum layer.",
)
minimum = _function(
    Minimum,
    doc="Take the least of a list of tensors at each position, through a new Minimum layer.",
)
concatenate = _function(
    Concatenate,
    doc="Join a list of tensors, by default on the last axis, through a new Concatenate layer.",
)
dot = _function(
    Dot, doc="Contract two tensors along `axes` for each example, through a new Dot layer."
)


class Attention(Configured):
    """Takes [query, value] or [query, value, key], and scores by dot products."""

    _settings = {"use_scale": False, "causal": False}

    def build(self, input_shape: Any) -> None:
        self.scale = self._weight("scale", (), initializer="ones") if self.use_scale else None
        self.built = True

    def _calculate_scores(self, query: Tensor, key: Tensor) -> Tensor:
        scores = matmul(query, key, transpose_b=True)
        return scores * self.scale if self.use_scale else scores

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        if not isinstance(inputs, list) or len(inputs) not in (2, 3):
            raise ValueError(f"Layer {self.name} takes [query, value] or [query, value, key].")
        query_mask, value_mask, *_ = mask or (None, None)
        scores = self._calculate_scores(query=inputs[0], key=inputs[-1])
        visible = [] if value_mask is None else [value_mask[..., None, :]]
        if self.causal:
            rows, columns = (raw.Range(0, raw.Shape(scores)[axis], 1) for axis in (-2, -1))
            visible.append(rows[:, None] >= columns)
        if visible:
            scores -= 1e9 * cast(~functools.reduce(raw.LogicalAnd, visible), scores.dtype)
        result = matmul(softmax(scores), inputs[1])
        return result if query_mask is None else result * cast(query_mask, result.dtype)[..., None]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return mask[0] if mask else None


class AdditiveAttention(Attention):
    """Attention over `[query, value, key]`, scored by `sum(scale * tanh(query + key))`."""

    _settings = {"use_scale": True, "causal": False}

    def build(self, input_shape: Any) -> None:
        shape = [self._size_at(input_shape[1], -1)]
        self.scale = self._weight("scale", shape) if self.use_scale else 1.0
        self.built = True

    def _calculate_scores(self, query: Tensor, key: Tensor) -> Tensor:
        return reduce_sum(raw.Tanh(query[..., None, :] + key[..., None, :, :]) * self.scale, -1)
