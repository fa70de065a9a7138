"""Turning a jaxpr with symbolic sizes into one with fixed shapes, as XLA's dynamic padder does.

Each axis of symbolic size is padded at its end, to its bound. Padding may hold anything, so the
rule of a primitive that mixes the elements of such an axis must mask it first.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from jflow.backends.xla.bounded import primitives, rules
from jflow.backends.xla.bounded.bounds import Bounds
from jflow.backends.xla.bounded.padded import Padded, Values, fit
from jflow.graph.context import Array, Untraceable
from jflow.graph.symbolic import SymbolicSize

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def padded(closed: core.ClosedJaxpr, bounds: Bounds) -> core.ClosedJaxpr:
    """Rewrite a jaxpr whose own arguments and results have fixed shapes."""
    symbolic = _symbolic_equations(closed.jaxpr, bounds, set())
    padder = _Padder(Values(bounds), symbolic)
    return jax.make_jaxpr(lambda *arrays: padder.evaluate(closed, arrays))(*closed.in_avals)


def _symbolic_equations(jaxpr: core.Jaxpr, bounds: Bounds, found: set[int]) -> set[int]:
    """Find the equations that mention a symbol at any depth, and give each symbol its room."""
    for eqn in jaxpr.eqns:
        shapes = [getattr(atom.aval, "shape", ()) for atom in (*eqn.invars, *eqn.outvars)]
        sizes = [size for shape in shapes for size in shape if type(size) is SymbolicSize]
        bounds.of_shape(sizes)
        is_symbolic = bool(sizes) or eqn.primitive is primitives.DEFINE
        for leaf in _leaves(eqn.params.values()):
            if hasattr(leaf, "eqns"):
                _symbolic_equations(getattr(leaf, "jaxpr", leaf), bounds, found)
                is_symbolic = is_symbolic or not found.isdisjoint(map(id, leaf.eqns))
            is_symbolic = is_symbolic or type(leaf) is SymbolicSize
        if is_symbolic or eqn.primitive is primitives.RESIZE:
            found.add(id(eqn))
    return found


def _leaves(values: Iterator[object]) -> Iterator[Array]:
    for value in values:
        yield from _leaves(iter(value)) if isinstance(value, tuple | list) else [value]


class _Padder:
    def __init__(self, values: Values, symbolic: set[int]) -> None:
        self._values, self._symbolic = values, symbolic

    def evaluate(self, closed: core.ClosedJaxpr, arrays: Sequence[Array]) -> list[Array]:
        jaxpr = closed.jaxpr
        env = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arrays]))

        def read(atom: core.Var | core.Literal) -> Array:
            return (
                np.asarray(atom.val, atom.aval.dtype) if type(atom) is core.Literal else env[atom]
            )

        for eqn in jaxpr.eqns:
            operands = list(map(read, eqn.invars))
            if id(eqn) in self._symbolic:
                shapes = (self._values.bounds.of_shape(v.aval.shape) for v in eqn.outvars)
                results = list(map(fit, self._apply(eqn, operands), shapes))
            else:
                results = rules.bind(eqn.primitive, operands, eqn.params)
            env.update(zip(eqn.outvars, results))
        return list(map(read, jaxpr.outvars))

    def _apply(self, eqn: core.JaxprEqn, arrays: list[Array]) -> Sequence[Array]:
        name, params, values = eqn.primitive.name, eqn.params, self._values
        if eqn.primitive is primitives.SIZE:
            return [jnp.asarray(values.of(params["size"]), np.int64)]
        if eqn.primitive is primitives.DEFINE:
            return [functools.reduce(operator.and_, values.define(params["symbol"], arrays[0]))]
        if eqn.primitive is primitives.RESIZE:
            return arrays
        if name in _CALLS:
            return self.evaluate(params[_CALLS[name]], arrays)
        if name == "while":
            return self._loop(eqn, arrays)
        if name == "cond" and not params.get("branches_platforms"):
            branches = [functools.partial(self._nested, b, arrays[1:]) for b in params["branches"]]
            return lax.switch(arrays[0], branches)
        if name not in rules.RULES:
            raise Untraceable(f"has sizes that change, and JAX's {name} cannot be padded")
        operands = [Padded(x, atom.aval.shape, values) for x, atom in zip(arrays, eqn.invars)]
        return rules.RULES[name](rules.Equation(eqn, values), *operands)

    def _nested(self, closed: core.ClosedJaxpr, arrays: Sequence[Array]) -> list[Array]:
        return _Padder(self._values.nested(), self._symbolic).evaluate(closed, arrays)

    def _loop(self, eqn: core.JaxprEqn, arrays: list[Array]) -> list[Array]:
        start = eqn.params["cond_nconsts"]
        stop = start + eqn.params["body_nconsts"]
        return lax.while_loop(
            lambda carry: self._nested(eqn.params["cond_jaxpr"], arrays[:start] + carry)[0],
            lambda carry: self._nested(eqn.params["body_jaxpr"], arrays[start:stop] + carry),
            arrays[stop:],
        )
