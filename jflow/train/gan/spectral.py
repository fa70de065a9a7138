"""Spectral normalization: dividing weights by their largest singular value."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.nn.moments import l2_normalize
from jflow.ops.variables.initializers import RandomNormal
from jflow.ops.variables.scope import get_variable, variable_scope

_WEIGHTS = re.compile(r"(.*/)?(depthwise_|pointwise_)?(weights|kernel)")


def compute_spectral_norm(
    w_tensor: TensorLike, power_iteration_rounds: int = 1, name: str | None = None
) -> Tensor:
    """Estimate the largest singular value, by a power iteration that goes on from run to run."""
    with variable_scope(name, "spectral_norm"):
        w = convert(w_tensor)
        w = raw.Reshape(w, [-1, w.shape[-1]])
        kept = get_variable(
            "spectral_norm_u", [w.shape[0], 1], w.dtype, RandomNormal(), trainable=False
        )
        left = convert(kept)
        for _ in range(power_iteration_rounds):
            right = l2_normalize(raw.MatMul(w, left, transpose_a=True))
            left = l2_normalize(raw.MatMul(w, right))
        with control_dependencies([kept.assign(left, name="update_u")]):
            left, right = raw.StopGradient(left), raw.StopGradient(right)
        return raw.MatMul(raw.MatMul(left, w, transpose_a=True), right)[0, 0]


def spectral_normalize(
    w: TensorLike, power_iteration_rounds: int = 1, name: str | None = None
) -> Tensor:
    """Divide weights by `compute_spectral_norm`."""
    with variable_scope(name, "spectral_normalize"):
        return convert(w) / compute_spectral_norm(w, power_iteration_rounds)


def spectral_norm_regularizer(
    scale: TensorLike, power_iteration_rounds: int = 1, scope: str | None = None
) -> Callable[..., Tensor | None]:
    """Make a regularizer that gives `scale` times the spectral norm."""
    if isinstance(scale, numbers.Integral) or (isinstance(scale, float) and scale < 0):
        raise ValueError(f"scale must be a float that is not negative, but is {scale!r}.")

    def penalty(weights: TensorLike, name: str | None = None) -> Tensor | None:
        if isinstance(scale, float) and not scale:
            return None
        with name_scope(scope, "SpectralNormRegularizer", [weights]) as own:
            norm = compute_spectral_norm(weights, power_iteration_rounds)
            return raw.Mul(convert(scale, norm.dtype, "scale"), norm, name=own)

    return penalty


def spectral_normalization_custom_getter(
    name_filter: Callable[[str], object] = _WEIGHTS.fullmatch, power_iteration_rounds: int = 1
) -> Callable[..., TensorLike]:
    """Make a custom getter that normalizes the variables whose names pass a filter."""
    if not callable(name_filter):
        raise ValueError("name_filter must be callable.")

    def get(
        getter: Callable[..., TensorLike], name: str, *args: object, **kwargs: TensorLike
    ) -> TensorLike:
        if not name_filter(name):
            return getter(name, *args, **kwargs)
        if not dtypes.as_dtype(kwargs.get("dtype") or dtypes.float32).is_floating:
            raise ValueError(f"Spectral normalization needs '{name}' to be of a floating dtype.")
        weights = getter(name, *args, **kwargs)
        return spectral_normalize(weights, power_iteration_rounds, f"{name}/spectral_normalize")

    return get
