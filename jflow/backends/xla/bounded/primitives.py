"""The JAX primitives that join symbolic sizes to values. `padder.py` replaces them all."""

from __future__ import annotations

import jax
import numpy as np
from jax.extend import core

from jflow.graph.context import Array
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import Symbol, SymbolicSize
from jflow.platform import jax_internals

_INTEGER = jax.core.ShapedArray((), np.dtype(np.int64), weak_type=True)
jax_internals.register_symbolic_size(SymbolicSize, _INTEGER)

SIZE, DEFINE, RESIZE = map(core.Primitive, ["size_value", "define_size", "resize"])
SIZE.def_abstract_eval(lambda *, size: _INTEGER)
DEFINE.def_abstract_eval(lambda value, *, symbol: jax.core.ShapedArray((), np.dtype(bool)))
RESIZE.def_abstract_eval(lambda x, *, shape: jax.core.ShapedArray(shape, x.dtype))


def size_value(size: SymbolicSize) -> Array:
    return SIZE.bind(size=size)


def define(symbol: Symbol, value: Array) -> Array:
    """Give a symbol its value from here on, and say whether that passes the symbol's guards."""
    return DEFINE.bind(value, symbol=symbol)


def resize(x: Array, shape: Shape) -> Array:
    """Cut or extend each axis at its end. The elements that are added may hold anything."""
    return RESIZE.bind(x, shape=tuple(shape))
