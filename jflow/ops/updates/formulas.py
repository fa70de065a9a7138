"""The arithmetic of each optimizer, as TensorFlow 1.15 does it."""

# Every parameter but `xp` and the flags is an array. Annotated, each would need a line of its own.
# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.ops.updates.forms import update

Values = Sequence[Array]

_REGULARIZED = {"lr": "positive", "l1": "non-negative", "l2": "non-negative"}


def _average(mean: Array, value: Array, decay: Array) -> Array:
    return mean + (value - mean) * (1 - decay)


def _blend(mean: Array, value: Array, decay: Array) -> Array:
    """Like `_average`, but an infinite mean stays so where that makes it NaN."""
    return mean * decay + value * (1 - decay)


def _is_sparse(op: Operation) -> bool:
    return "Sparse" in op.type


def _larger(xp: Any, old: Array, new: Array) -> Array:
    """Take the maximum, which is `old` if either is NaN."""
    return xp.where(old < new, new, old)


def _agreement(xp: Any, x: Array, y: Array) -> Array:
    """Multiply the signs, of which NaN has none."""
    product = xp.sign(x) * xp.sign(y)
    return xp.where(xp.isnan(product), 0, product)


def _shrink(xp: Any, x: Array, scale: Array, l1: Array) -> Array:
    """Move `x` towards zero by `scale * l1`, and stop there."""
    return xp.sign(x) * xp.maximum(abs(x) - scale * xp.maximum(l1, 0), 0)


@update("GradientDescent")
def _gradient_descent(xp, var, lr, grad) -> Values:
    return (var - lr * grad,)


@update("Momentum")
def _momentum(xp, var, accum, lr, grad, momentum, *, use_nesterov) -> Values:
    accum = accum * momentum + grad
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


@update("KerasMomentum")
def _keras_momentum(xp, var, accum, lr, grad, momentum, *, use_nesterov) -> Values:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@update("Adagrad")
def _adagrad(xp, var, accum, lr, grad, *, update_slots) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / xp.sqrt(accum), accum


@update("AdagradV2")
def _adagrad_v2(xp, var, accum, lr, epsilon, grad, *, update_slots) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (xp.sqrt(accum) + epsilon), accum


@update("AdagradDA")
def _adagrad_da(xp, var, total, squares, grad, lr, l1, l2, step) -> Values:
    total, squares, step = total + grad, squares + grad * grad, step.astype(var.dtype)
    return -lr * _shrink(xp, total, step, l1) / (l2 * step * lr + xp.sqrt(squares)), total, squares


@update("Adadelta")
def _adadelta(xp, var, accum, accum_update, lr, rho, epsilon, grad) -> Values:
    accum = _blend(accum, grad * grad, rho)
    change = xp.sqrt(accum_update + epsilon) / xp.sqrt(accum + epsilon) * grad
    return var - change * lr, accum, _blend(accum_update, change * change, rho)


@update("RMSProp")
def _rmsprop(xp, var, ms, mom, lr, rho, momentum, epsilon, grad, *, op) -> Values:
    ms = (_blend if _is_sparse(op) else _average)(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@update("CenteredRMSProp")
def _centered_rmsprop(xp, var, mg, ms, mom, lr, rho, momentum, epsilon, grad, *, op) -> Values:
    average = _blend if _is_sparse(op) else _average
    mg, ms = average(mg, grad, rho), average(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@update("Adam")
def _adam(
    xp, var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad, *, use_nesterov
) -> Values:
    rate = lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    direction = _average(m, grad, beta1) if use_nesterov else m
    return var - direction * rate / (xp.sqrt(v) + epsilon), m, v


@update("AdamWithAmsgrad")
def _adam_with_amsgrad(
    xp, var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad
) -> Values:
    rate = lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    vhat = _larger(xp, vhat, v)
    return var - m * rate / (xp.sqrt(vhat) + epsilon), m, v, vhat


@update("AdaMax")
def _ada_max(xp, var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad) -> Values:
    m, v = _average(m, grad, beta1), _larger(xp, beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@update("AddSign")
def _add_sign(xp, var, m, lr, alpha, sign_decay, beta, grad) -> Values:
    m = _blend(m, grad, beta)
    return var - lr * (alpha + sign_decay * _agreement(xp, grad, m)) * grad, m


@update("PowerSign")
def _power_sign(xp, var, m, lr, logbase, sign_decay, beta, grad) -> Values:
    m = _blend(m, grad, beta)
    return var - lr * xp.exp(logbase * sign_decay * _agreement(xp, grad, m)) * grad, m


@update("ProximalGradientDescent")
def _proximal_gradient_descent(xp, var, lr, l1, l2, grad) -> Values:
    return (_shrink(xp, var - lr * grad, lr, l1) / (1 + l2 * lr),)


@update("ProximalAdagrad", **_REGULARIZED)
def _proximal_adagrad(xp, var, accum, lr, l1, l2, grad) -> Values:
    accum = accum + grad * grad
    return *_proximal_gradient_descent(xp, var, lr / xp.sqrt(accum), l1, l2, grad), accum


@update("Ftrl", lr_power="non-positive", **_REGULARIZED)
def _ftrl(xp, var, accum, linear, grad, lr, l1, l2, lr_power, *, op) -> Values:
    return _ftrl_v2(xp, var, accum, linear, grad, lr, l1, l2, None, lr_power, op=op)


@update("FtrlV2", lr_power="non-positive", l2_shrinkage="non-negative", **_REGULARIZED)
def _ftrl_v2(xp, var, accum, linear, grad, lr, l1, l2, l2_shrinkage, lr_power, *, op) -> Values:
    new_accum = accum + grad * grad
    scale = new_accum**-lr_power
    shrunk = grad if l2_shrinkage is None else grad + 2 * l2_shrinkage * var
    linear = linear + (shrunk - (scale - accum**-lr_power) / lr * var)
    var = (l1 * xp.sign(linear) - linear) / (scale / lr + 2 * l2)
    # A NaN reaches the variable only in the sparse form.
    is_free = ~(abs(linear) <= l1) if _is_sparse(op) else abs(linear) > l1
    return xp.where(is_free, var, 0), new_accum, linear
