"""The common bijectors."""

from __future__ import annotations

import functools
from typing import Any

from jflow.graph import raw
from jflow.graph.arguments import unsupported
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.bijector import Bijector
from jflow.layers.distributions.family import checked
from jflow.layers.distributions.multivariate import diagonal_scale
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.gathering import gather
from jflow.ops.linalg.operators import LinearOperatorDiag, LinearOperatorLowerTriangular
from jflow.ops.nn.activations import softplus

# The private methods through which a bijector's two directions are defined.
_HOOKS = "{}", "{}_event_shape", "{}_event_shape_tensor"


class _Elementwise(Bijector):
    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(validate_args=validate_args, forward_min_event_ndims=0, name=name)

    def _within(self, y: Tensor, condition: Tensor) -> Tensor:
        message = f"A value is outside the range of the bijector {self.name}."
        return checked(y, condition, message) if self.validate_args else y


class Exp(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return raw.Exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return raw.Log(self._within(y, y > 0))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class Sigmoid(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return raw.Sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return special.logit(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -softplus(-x) - softplus(x)


class Softsign(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return raw.Softsign(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y / (1 - abs(self._within(y, abs(y) < 1)))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -2 * raw.Log1p(abs(x))


class Softplus(_Elementwise):
    def __init__(
        self, hinge_softness: Any = None, validate_args: bool = False, name: str = "softplus"
    ) -> None:
        super().__init__(validate_args, name)
        self.hinge_softness = hinge_softness
        self._softness = 1 if hinge_softness is None else hinge_softness

    def _forward(self, x: Tensor) -> Tensor:
        return softplus(x / self._softness) * self._softness

    def _inverse(self, y: Tensor) -> Tensor:
        return special.softplus_inverse(y / self._softness) * self._softness

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -softplus(-x / self._softness)


class _Shifted(Bijector):
    """`scale` applied to `x`, plus `shift`. Either may be None."""

    def __init__(self, shift: Any, scale: Any, rank: int, validate_args: bool, name: str) -> None:
        super().__init__(None, True, validate_args, forward_min_event_ndims=rank, name=name)
        self.shift, self.scale = None if shift is None else convert(shift), scale

    def _forward(self, x: Tensor) -> Tensor:
        if self.scale is not None:
            x = self.scale * x if isinstance(self.scale, Tensor) else self.scale.matvec(x)
        return x if self.shift is None else x + self.shift

    def _inverse(self, y: Tensor) -> Tensor:
        y = y if self.shift is None else y - self.shift
        if self.scale is None:
            return y
        return y / self.scale if isinstance(self.scale, Tensor) else self.scale.solvevec(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return zeros([], x.dtype)
        if isinstance(self.scale, Tensor):
            return raw.Log(abs(self.scale))
        return self.scale.log_abs_determinant()


class AffineScalar(_Shifted):
    def __init__(
        self,
        shift: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        name: str = "affine_scalar",
    ) -> None:
        if scale is not None:
            scale = convert(scale)
            if validate_args:
                scale = checked(scale, raw.NotEqual(scale, 0), "An affine scale cannot be zero.")
        super().__init__(shift, scale, 0, validate_args, name)


class AffineLinearOperator(_Shifted):
    def __init__(
        self,
        shift: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        name: str = "affine_linear_operator",
    ) -> None:
        super().__init__(shift, scale, 1, validate_args, name)


class Affine(_Shifted):
    """Maps vectors. Its matrix is the sum of the scales that are given."""

    def __init__(
        self,
        shift: Any = None,
        scale_identity_multiplier: Any = None,
        scale_diag: Any = None,
        scale_tril: Any = None,
        scale_perturb_factor: Any = None,
        scale_perturb_diag: Any = None,
        validate_args: bool = False,
        name: str = "affine",
    ) -> None:
        low_rank = {
            "scale_perturb_factor": scale_perturb_factor,
            "scale_perturb_diag": scale_perturb_diag,
        }
        unsupported("Affine", **low_rank)
        scale: Any = None
        if scale_tril is not None:
            own = raw.MatrixDiagPart(scale_tril)
            summed = own if scale_diag is None else own + scale_diag
            diagonal = diagonal_scale(None, summed, scale_identity_multiplier)
            scale = LinearOperatorLowerTriangular(raw.MatrixSetDiag(scale_tril, diagonal))
        elif scale_diag is not None:
            scale = LinearOperatorDiag(diagonal_scale(None, scale_diag, scale_identity_multiplier))
        elif scale_identity_multiplier is not None:
            scale = convert(scale_identity_multiplier)[..., None]
        super().__init__(shift, scale, 1, validate_args, name)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        log_det = super()._forward_log_det_jacobian(x)
        if not isinstance(self.scale, Tensor):
            return log_det
        return log_det[..., 0] * raw.Cast(raw.Shape(x)[-1], DstT=x.dtype)


class Permute(Bijector):
    def __init__(self, permutation: Any, validate_args: bool = False, name: Any = None) -> None:
        super().__init__(None, True, validate_args, forward_min_event_ndims=1, name=name)
        self.permutation = convert(permutation)

    def _forward(self, x: Tensor) -> Tensor:
        return gather(x, self.permutation, axis=-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return gather(y, raw.InvertPermutation(self.permutation), axis=-1)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return zeros([], x.dtype)


class Inline(Bijector):
    """A bijector made of functions."""

    def __init__(
        self,
        forward_fn: Any = None,
        inverse_fn: Any = None,
        inverse_log_det_jacobian_fn: Any = None,
        forward_log_det_jacobian_fn: Any = None,
        forward_event_shape_fn: Any = None,
        forward_event_shape_tensor_fn: Any = None,
        inverse_event_shape_fn: Any = None,
        inverse_event_shape_tensor_fn: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str = "inline",
    ) -> None:
        ranks = forward_min_event_ndims, inverse_min_event_ndims
        super().__init__(None, is_constant_jacobian, validate_args, None, *ranks, name)
        hooks = {
            "_forward": forward_fn,
            "_inverse": inverse_fn,
            "_forward_log_det_jacobian": forward_log_det_jacobian_fn,
            "_inverse_log_det_jacobian": inverse_log_det_jacobian_fn,
            "_forward_event_shape": forward_event_shape_fn,
            "_inverse_event_shape": inverse_event_shape_fn,
            "_forward_event_shape_tensor": forward_event_shape_tensor_fn,
            "_inverse_event_shape_tensor": inverse_event_shape_tensor_fn,
        }
        vars(self).update({hook: function for hook, function in hooks.items() if function})


class Invert(Bijector):
    def __init__(self, bijector: Any, validate_args: bool = False, name: Any = None) -> None:
        ranks = bijector.inverse_min_event_ndims, bijector.forward_min_event_ndims
        super().__init__(None, bijector.is_constant_jacobian, validate_args, None, *ranks, name)
        self.bijector = bijector
        for hook in _HOOKS:
            setattr(self, hook.format("_forward"), getattr(bijector, hook.format("inverse")))
            setattr(self, hook.format("_inverse"), getattr(bijector, hook.format("forward")))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.bijector.inverse_log_det_jacobian(x, self.forward_min_event_ndims)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return self.bijector.forward_log_det_jacobian(y, self.inverse_min_event_ndims)


class Chain(Bijector):
    """Composes bijectors as functions compose: the last is applied first."""

    def __init__(self, bijectors: Any = None, validate_args: bool = False, name: Any = None):
        self.bijectors = bijectors = list(bijectors or [])
        least = growth = 0
        for each in reversed(bijectors):
            least = max(least, each.forward_min_event_ndims - growth)
            growth += each.inverse_min_event_ndims - each.forward_min_event_ndims
        is_constant = all(each.is_constant_jacobian for each in bijectors)
        super().__init__(None, is_constant, validate_args, None, least, least + growth, name)
        for hook in _HOOKS:
            for direction, order in (("forward", bijectors[::-1]), ("inverse", bijectors)):
                steps = [getattr(each, hook.format(direction)) for each in order]
                setattr(self, "_" + hook.format(direction), functools.partial(_in_turn, steps))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = zeros([], x.dtype), self.forward_min_event_ndims
        for each in reversed(self.bijectors):
            total += each.forward_log_det_jacobian(x, rank)
            x = each.forward(x)
            rank += each.inverse_min_event_ndims - each.forward_min_event_ndims
        return total


def _in_turn(steps: list[Any], x: Any) -> Any:
    for step in steps:
        x = step(x)
    return x
