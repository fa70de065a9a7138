"""The arithmetic of each optimizer, as TensorFlow 1.15 does it."""

# Every parameter but `cx` and the flags is an array. Annotated, each would need a line of its own.
# ruff: noqa: ANN001
# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from collections.abc import Sequence

from jflow.graph.context import Array, Context, is_concrete
from jflow.ops.maths.extremes import larger
from jflow.ops.updates.forms import update

Values = Sequence[Array]

_REGULARIZED = {"lr": "positive", "l1": "non-negative", "l2": "non-negative"}


def _average(mean: Array, value: Array, decay: Array) -> Array:
    return mean + (value - mean) * (1 - decay)


def _blend(mean: Array, value: Array, decay: Array) -> Array:
    """Like `_average`, but an infinite mean stays so where that makes it NaN."""
    return mean * decay + value * (1 - decay)


def _agreement(cx: Context, x: Array, y: Array) -> Array:
    """Multiply the signs, of which NaN has none."""
    product = cx.xp.sign(x) * cx.xp.sign(y)
    return cx.xp.where(cx.xp.isnan(product), 0, product)


def _shrink(cx: Context, x: Array, scale: Array, l1: Array) -> Array:
    """Move `x` towards zero by `scale * l1`, and stop there."""
    return cx.xp.sign(x) * cx.xp.maximum(abs(x) - scale * cx.xp.maximum(l1, 0), 0)


@update("GradientDescent")
def _gradient_descent(cx, var, lr, grad) -> Values:
    return (var - lr * grad,)


@update("Momentum")
def _momentum(cx, var, accum, lr, grad, momentum, *, use_nesterov) -> Values:
    accum = accum * momentum + grad
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


@update("KerasMomentum")
def _keras_momentum(cx, var, accum, lr, grad, momentum, *, use_nesterov) -> Values:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@update("Adagrad")
def _adagrad(cx, var, accum, lr, grad, *, update_slots) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / cx.xp.sqrt(accum), accum


@update("AdagradV2")
def _adagrad_v2(cx, var, accum, lr, epsilon, grad, *, update_slots) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (cx.xp.sqrt(accum) + epsilon), accum


@update("AdagradDA")
def _adagrad_da(cx, var, total, squares, grad, lr, l1, l2, step) -> Values:
    total, squares, step = total + grad, squares + grad * grad, step.astype(var.dtype)
    return (
        -lr * _shrink(cx, total, step, l1) / (l2 * step * lr + cx.xp.sqrt(squares)),
        total,
        squares,
    )


@update("Adadelta")
def _adadelta(cx, var, accum, accum_update, lr, rho, epsilon, grad) -> Values:
    accum = _blend(accum, grad * grad, rho)
    change = cx.xp.sqrt(accum_update + epsilon) / cx.xp.sqrt(accum + epsilon) * grad
    return var - change * lr, accum, _blend(accum_update, change * change, rho)


@update("RMSProp")
def _rmsprop(cx, var, ms, mom, lr, rho, momentum, epsilon, grad, *, is_sparse) -> Values:
    ms = (_blend if is_sparse else _average)(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / cx.xp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@update("CenteredRMSProp")
def _centered_rmsprop(
    cx, var, mg, ms, mom, lr, rho, momentum, epsilon, grad, *, is_sparse
) -> Values:
    average = _blend if is_sparse else _average
    mg, ms = average(mg, grad, rho), average(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / cx.xp.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@update("Adam")
def _adam(
    cx, var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad, *, use_nesterov
) -> Values:
    rate = lr * cx.xp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    direction = _average(m, grad, beta1) if use_nesterov else m
    return var - direction * rate / (cx.xp.sqrt(v) + epsilon), m, v


@update("AdamWithAmsgrad")
def _adam_with_amsgrad(
    cx, var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad
) -> Values:
    rate = lr * cx.xp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _average(m, grad, beta1), _average(v, grad * grad, beta2)
    vhat = larger(cx, vhat, v)
    return var - m * rate / (cx.xp.sqrt(vhat) + epsilon), m, v, vhat


@update("AdaMax")
def _ada_max(cx, var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad) -> Values:
    m, v = _average(m, grad, beta1), larger(cx, beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@update("AddSign")
def _add_sign(cx, var, m, lr, alpha, sign_decay, beta, grad) -> Values:
    m = _blend(m, grad, beta)
    return var - lr * (alpha + sign_decay * _agreement(cx, grad, m)) * grad, m


@update("PowerSign")
def _power_sign(cx, var, m, lr, logbase, sign_decay, beta, grad) -> Values:
    m = _blend(m, grad, beta)
    return var - lr * cx.xp.exp(logbase * sign_decay * _agreement(cx, grad, m)) * grad, m


@update("ProximalGradientDescent")
def _proximal_gradient_descent(cx, var, lr, l1, l2, grad) -> Values:
    return (_shrink(cx, var - lr * grad, lr, l1) / (1 + l2 * lr),)


@update("ProximalAdagrad", **_REGULARIZED)
def _proximal_adagrad(cx, var, accum, lr, l1, l2, grad) -> Values:
    accum = accum + grad * grad
    return *_proximal_gradient_descent(cx, var, lr / cx.xp.sqrt(accum), l1, l2, grad), accum


@update("Ftrl", lr_power="non-positive", **_REGULARIZED)
def _ftrl(cx, var, accum, linear, grad, lr, l1, l2, lr_power, *, is_sparse) -> Values:
    return _ftrl_v2(cx, var, accum, linear, grad, lr, l1, l2, None, lr_power, is_sparse=is_sparse)


@update("FtrlV2", lr_power="non-positive", l2_shrinkage="non-negative", **_REGULARIZED)
def _ftrl_v2(
    cx, var, accum, linear, grad, lr, l1, l2, l2_shrinkage, lr_power, *, is_sparse
) -> Values:
    new_accum = accum + grad * grad
    if is_concrete(lr_power) and lr_power.item() == -0.5:
        scale, old_scale = cx.xp.sqrt(new_accum), cx.xp.sqrt(accum)
    else:
        scale, old_scale = new_accum**-lr_power, accum**-lr_power
    shrunk = grad if l2_shrinkage is None else grad + 2 * l2_shrinkage * var
    linear = linear + (shrunk - (scale - old_scale) / lr * var)
    var = (l1 * cx.xp.sign(linear) - linear) / (scale / lr + 2 * l2)
    # A NaN reaches the variable only in the sparse form.
    is_free = ~(abs(linear) <= l1) if is_sparse else abs(linear) > l1
    return cx.xp.where(is_free, var, 0), new_accum, linear
