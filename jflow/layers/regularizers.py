"""Penalties on weights. Those of Keras are classes; those of contrib halve the sum of squares."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any, Self

from jflow.graph import raw
from jflow.graph.conversion import constant, convert
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection, get_collection, name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.ops.maths.binary import add_n
from jflow.ops.maths.reductions import reduce_sum

Penalty = Callable[..., Tensor | None]


class Regularizer:
    def __call__(self, x: Any) -> Any:
        return 0.0

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@dataclasses.dataclass(eq=False)
class L1L2(Regularizer):
    l1: float = 0.0
    l2: float = 0.0

    def __call__(self, x: Any) -> Tensor:
        terms = [(self.l1, raw.Abs), (self.l2, raw.Square)]
        penalties = [float(scale) * reduce_sum(size(x)) for scale, size in terms if scale]
        return add_n(penalties) if penalties else constant(0.0)

    def get_config(self) -> dict[str, float]:
        return {"l1": float(self.l1), "l2": float(self.l2)}


def l1(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l1=l)


def l2(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l2=l)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


def get(identifier: Any, custom_objects: Any = None) -> Any:
    known = {"L1L2": L1L2, "l1": l1(), "l2": l2(), "l1_l2": l1_l2()}
    return deserialize_keras_object(identifier, known, custom_objects, "regularizer")


def _scaled(size: Penalty, scale: Any, scope: str | None, label: str) -> Penalty:
    if isinstance(scale, numbers.Integral):
        raise ValueError(f"The scale of {label} cannot be an integer. Write {float(scale)}.")
    if isinstance(scale, numbers.Real):
        if scale < 0:
            raise ValueError(f"The scale of {label} cannot be negative, but is {scale}.")
        if scale == 0:
            return lambda _: None

    def penalty(weights: Any) -> Tensor:
        with name_scope(scope, label, [weights]) as name:
            factor = convert(scale, weights.dtype.base_dtype, "scale")
            return raw.Mul(factor, size(weights), name=name)

    return penalty


def l1_regularizer(scale: Any, scope: str | None = None) -> Penalty:
    """Give a function from weights to the penalty `scale * sum(|w|)`."""
    return _scaled(lambda x: reduce_sum(raw.Abs(x)), scale, scope, "l1_regularizer")


def l2_regularizer(scale: Any, scope: str | None = None) -> Penalty:
    """Give a function from weights to the penalty `scale * sum(w ** 2) / 2`."""
    return _scaled(raw.L2Loss, scale, scope, "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Penalty:
    parts = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(parts, scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Any, scope: str | None = None) -> Any:
    parts = [part for part in regularizer_list if part is not None]

    def penalty(weights: Any) -> Tensor | None:
        with name_scope(scope, "sum_regularizer", [weights]) as name:
            terms = [term for part in parts if (term := part(weights)) is not None]
            return add_n(terms, name) if terms else None

    return penalty if parts else None


def apply_regularization(regularizer: Penalty, weights_list: Any = None) -> Tensor:
    """Sum the penalties of `weights_list`, and add the sum to REGULARIZATION_LOSSES."""
    weights = list(weights_list or get_collection(GraphKeys.WEIGHTS))
    if not weights:
        raise ValueError("No weights to regularize. Pass weights_list or fill GraphKeys.WEIGHTS.")
    with name_scope("get_regularization_penalty", values=weights) as name:
        penalties = [constant(0.0) if p is None else p for p in map(regularizer, weights)]
        if any(penalty._shape != () for penalty in penalties):
            raise ValueError(f"A regularizer must return scalars, but gave {penalties}.")
        total = add_n(penalties, name)
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
        return total
