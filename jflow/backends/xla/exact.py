"""Making XLA do the floating-point arithmetic that was traced, with one rounding for each op.

Left alone, XLA merges the constants of `1 - p + 1e-10`, multiplies by a reciprocal to divide, drops
`log(exp(x))` and fuses `a * b + c`. A compiler option would not survive an export or a user's own
`jit`, and a barrier keeps ops from sharing a loop. So this pass traces the function again, and
subtracts from each value at risk a zero that is known only at run time. No rewrite can look past
that, and after a product it is free: the two become one fused instruction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from jflow.backends.xla import newton
from jflow.graph.context import Array

Result = TypeVar("Result")
Lowering = Callable[[core.JaxprEqn, list[Array]], Array | None]
"""Gives the result of an equation for which it has a faster form."""

_SUMS = {"add", "sub", "add_any"}
# These are products, or XLA computes them with a product as the last step.
_PRODUCTS = {"mul", "square", "integer_pow", "pow", "sinh", "cosh", "asinh", "acosh", "atanh"}
_PRODUCTS |= {"asin", "acos", "erfc", "erf_inv"}
# These may end in one. Like `scan`, they hold JAX's own code or a user's, which is left as it is.
_PRODUCTS |= {"custom_jvp_call", "custom_vjp_call"}
# XLA merges these with what follows, unless that is a sum.
_FUNCTIONS = {"div", "sqrt", "rsqrt", "exp", "exp2", "logistic"}
_ROUNDING = _SUMS | _PRODUCTS | _FUNCTIONS | {"convert_element_type", "dot_general", "reduce_sum"}
_ROUNDING |= {"log", "log1p", "expm1", "tanh", "sin", "cos", "tan", "atan", "atan2", "erf"}
_CONTRACTIONS = {"dot_general", "conv_general_dilated"}
_BFLOAT16_RESULTS = {
    lax.DotAlgorithmPreset.BF16_BF16_F32: np.dtype(np.float32),
    lax.DotAlgorithmPreset.BF16_BF16_BF16: np.dtype(jnp.bfloat16),
}
# These merge with no operand.
_INERT = _CONTRACTIONS | {"eq", "ne", "lt", "le", "gt", "ge"}
# Given a constant, XLA would merge it, take `abs(x) >= 0` for true, or come to compute an `atan`.
_FOLD_CONSTANTS = _SUMS | {"ge", "le", "atan2", "complex"}

# A sum of this many products is as free to round as a matrix product, and much faster if fused.
_LONG_SUM = 256

ZERO = np.zeros((), np.float32)

_EXACT_DIVISORS = {2.0**exponent for exponent in range(-14, 40)}


def exact(
    function: Callable[..., Result], platform: str, zero: Array | None = None
) -> Callable[..., Result]:
    """Wrap a function of pytrees that is being traced for `platform`.

    `zero` is a float32 argument of the program. Without one, the function is taken to be part of
    someone else's program, where XLA may find that its arguments are constants.
    """

    def traced(*arguments: Array) -> Result:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = evaluate(closed, jax.tree.leaves(arguments), platform, zero)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return traced


def evaluate(
    closed: core.ClosedJaxpr,
    arrays: Sequence[Array],
    platform: str,
    zero: Array | None,
    lowering: Lowering | None = None,
) -> list[Array]:
    """Do the same for a function that has been traced already."""
    rewriter = _Pass(platform, _computed_zero() if zero is None else zero, lowering)
    return _arrays(rewriter.evaluate(closed, [_Value(array, zero is None) for array in arrays]))


def _computed_zero() -> Array:
    # JAX 0.10 removes barriers before it fuses for a CPU, but it does not look into a loop.
    return lax.platform_dependent(
        lax.optimization_barrier(np.float32(1)),
        cpu=lambda one: lax.while_loop(lambda x: x > 0, lambda x: x - 1, one),
        default=lambda one: one - 1,
    )


class _Value(NamedTuple):
    array: Array
    may_be_constant: bool


def _arrays(values: Sequence[_Value]) -> list[Array]:
    return [value.array for value in values]


class _Pass:
    def __init__(self, platform: str, zero: Array, lowering: Lowering | None) -> None:
        self._is_approximate, self._zero, self._lowering = platform != "cpu", zero, lowering

    def evaluate(self, closed: core.ClosedJaxpr, operands: Sequence[_Value]) -> list[_Value]:
        jaxpr = closed.jaxpr
        values = {v: _Value(array, True) for v, array in zip(jaxpr.constvars, closed.consts)}
        values.update(zip(jaxpr.invars, operands))

        def read(atom: core.Var | core.Literal) -> _Value:
            if not isinstance(atom, core.Literal):
                return values[atom]
            # As a Python number, a literal would lose its dtype in `jax.numpy`.
            literal = np.asarray(atom.val, atom.aval.dtype) if _is_inexact(atom) else atom.val
            return _Value(literal, True)

        users: dict[int, set[str]] = {id(atom): {"return"} for atom in jaxpr.outvars}
        for eqn in jaxpr.eqns:
            for atom in eqn.invars:
                users.setdefault(id(atom), set()).add(_role(eqn))
        for eqn in jaxpr.eqns:
            with eqn.ctx.manager:
                for variable, value in zip(eqn.outvars, self._apply(eqn, [*map(read, eqn.invars)])):
                    if _is_at_risk(eqn, variable, users.get(id(variable), ())):
                        value = _Value(self._hidden(value.array), False)
                    values[variable] = value
        return list(map(read, jaxpr.outvars))

    def _apply(self, eqn: core.JaxprEqn, operands: list[_Value]) -> list[_Value]:
        name, params, arrays = eqn.primitive.name, eqn.params, _arrays(operands)
        if name == "jit":
            return self.evaluate(params["jaxpr"], operands)
        if name == "atan" and not jnp.iscomplexobj(arrays[0]):
            # In 512-bit vectors, the `atan` of JAX 0.10 gives wrong values.
            one = self._hidden(np.ones((), eqn.outvars[0].aval.dtype))
            return [_Value(lax.atan2(arrays[0], one), False)]
        if name == "optimization_barrier" and len(arrays) > 1 and not self._is_approximate:
            return [_Value(array, False) for array in self._tied(arrays)]
        if name in _FOLD_CONSTANTS and _is_inexact(eqn.invars[0]):
            return [_Value(eqn.primitive.bind(*map(self._unknown, operands), **params), False)]
        if name == "div" and _is_inexact(eqn.outvars[0]) and not _has_exact_inverse(arrays[1]):
            return [_Value(self._quotient(arrays[0], self._unknown(operands[1])), False)]
        if name in _CONTRACTIONS and self._is_approximate and _asks_for_bfloat16(eqn):
            arrays = [lax.convert_element_type(x, jnp.bfloat16) for x in arrays]
            dtype = _BFLOAT16_RESULTS[params["precision"]]
            params = {**params, "precision": None, "preferred_element_type": dtype}
            return [_Value(eqn.primitive.bind(*arrays, **params).astype(np.float32), False)]
        if name == "while":
            results = self._loop(eqn, operands)
        elif name == "cond" and not params.get("branches_platforms"):
            given = operands[1:]
            branches = [lambda b=b: _arrays(self.evaluate(b, given)) for b in params["branches"]]
            results = lax.switch(arrays[0], branches)
        elif self._lowering and (result := self._lowering(eqn, arrays)) is not None:
            results = [result]
        else:
            results = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(params))
            results = results if eqn.primitive.multiple_results else [results]
        if name == "sqrt" and self._is_approximate and results[0].dtype == np.float32:
            results = [newton.root(*results, *arrays)]
        may_be_constant = all(operand.may_be_constant for operand in operands)
        return [_Value(array, may_be_constant) for array in results]

    def _loop(self, eqn: core.JaxprEqn, operands: list[_Value]) -> list[Array]:
        start = eqn.params["cond_nconsts"]
        stop = start + eqn.params["body_nconsts"]
        firsts = operands[stop:]
        if self._is_approximate:
            # XLA moves an all-reduce out of a loop only if it goes straight into a running sum.
            body = eqn.params["body_jaxpr"].jaxpr
            for at, variable in enumerate(body.invars[stop - start :]):
                if _is_inexact(variable) and _is_added(body, variable):
                    firsts[at] = _Value(self._unknown(firsts[at]), False)

        def call(jaxpr: str, captured: list[_Value], carry: list[Array]) -> list[Array]:
            # A loop of one trip is unrolled, and then sees its first values.
            carried = [first._replace(array=x) for first, x in zip(firsts, carry)]
            return _arrays(self.evaluate(eqn.params[jaxpr], captured + carried))

        return lax.while_loop(
            lambda carry: call("cond_jaxpr", operands[:start], carry)[0],
            lambda carry: call("body_jaxpr", operands[start:stop], carry),
            _arrays(firsts),
        )

    def _unknown(self, value: _Value) -> Array:
        return self._hidden(value.array) if value.may_be_constant else value.array

    def _tied(self, arrays: list[Array]) -> list[Array]:
        """Make each array depend on all. For a CPU, XLA drops barriers before it orders the ops."""
        numbers = {at: x for at, x in enumerate(arrays) if jnp.issubdtype(x.dtype, jnp.number)}
        corners = [jnp.any(x[(slice(1),) * x.ndim] != 0) for x in numbers.values()]
        zero = self._zero * jnp.all(jnp.array(corners, bool))
        return [self._hidden(x, zero) if at in numbers else x for at, x in enumerate(arrays)]

    def _hidden(self, x: Array, zero: Array | None = None) -> Array:
        zero = lax.convert_element_type(self._zero if zero is None else zero, jax.typeof(x).dtype)
        return _same_bits(x, zero) if zero.dtype.itemsize <= 2 else lax.sub(x, zero)

    def _quotient(self, x: Array, y: Array) -> Array:
        # XLA inverts a divisor that is a broadcast, as even a scalar's may be under `vmap`. One
        # that depends on `x` is not.
        x, y = jnp.broadcast_arrays(x, y)
        y = lax.select(lax.ne(x, x), x, y)
        found = lax.div(x, y)
        is_refined = self._is_approximate and found.dtype == np.float32
        return newton.quotient(found, x, y) if is_refined else found


def _role(eqn: core.JaxprEqn) -> str:
    """Name a primitive, and tell a sum whose order matters more than its terms' last bits."""
    if eqn.primitive.name != "reduce_sum" or eqn.invars[0].aval.dtype.itemsize <= 2:
        return eqn.primitive.name
    sizes = [eqn.invars[0].aval.shape[axis] for axis in eqn.params["axes"]]
    is_long = all(type(size) is int for size in sizes) and math.prod(sizes) >= _LONG_SUM
    return "long_sum" if is_long else "reduce_sum"


def _asks_for_bfloat16(product: core.JaxprEqn) -> bool:
    is_single = product.outvars[0].aval.dtype == np.float32
    return is_single and product.params["precision"] in _BFLOAT16_RESULTS


def _is_added(jaxpr: core.Jaxpr, variable: core.Var) -> bool:
    uses = ((eqn, at) for eqn in jaxpr.eqns for at, x in enumerate(eqn.invars) if x is variable)
    for eqn, at in uses:
        inner = eqn.params["jaxpr"].jaxpr if eqn.primitive.name == "jit" else None
        if eqn.primitive.name in _SUMS or (inner and _is_added(inner, inner.invars[at])):
            return True
    return False


def _is_inexact(variable: core.Var | core.Literal) -> bool:
    return jnp.issubdtype(getattr(variable.aval, "dtype", bool), jnp.inexact)


def _has_exact_inverse(x: Array) -> bool:
    return not isinstance(x, jax.core.Tracer) and not np.ndim(x) and complex(x) in _EXACT_DIVISORS


def _is_at_risk(eqn: core.JaxprEqn, result: core.Var, users: Collection[str]) -> bool:
    """Say whether XLA might merge the computing of `result` with one of its users."""
    name = eqn.primitive.name
    if _INERT.issuperset(users) or not _is_inexact(result):
        return False
    if result.aval.dtype.itemsize <= 2:
        # XLA computes these in float32, and would not round between one op and the next.
        return name in _ROUNDING
    if name == "convert_element_type":
        source = eqn.invars[0]
        narrows = _is_inexact(source) and source.aval.dtype.itemsize > result.aval.dtype.itemsize
        return narrows or source.aval.dtype == bool
    if name == "mul" and set(users) == {"long_sum"}:
        return False
    return name in _PRODUCTS or (name in _FUNCTIONS and not (_INERT | _SUMS).issuperset(users))


@jax.custom_jvp
def _same_bits(x: Array, zero: Array) -> Array:
    bits = np.dtype(f"u{zero.dtype.itemsize}")
    same = lax.bitwise_xor(lax.bitcast_convert_type(x, bits), lax.bitcast_convert_type(zero, bits))
    return lax.bitcast_convert_type(same, zero.dtype)


_same_bits.defjvps(lambda tangent, *_: tangent, None)
