"""Computing a program's ok flag on the host, so that a step need not wait for the device.

Most checks only ask whether fed ids and labels are in range. That is a little arithmetic on
integers, for which NumPy and any device agree exactly.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jax.extend import core

from jflow.graph.context import Array

_MOST_EQUATIONS = 200

_UFUNCS = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "max": np.maximum, "min": np.minimum},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert},
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply},
}
# These keep the elements in their order, and the result's type says the rest.
_UNCHANGED = {"reshape", "squeeze", "convert_element_type", "sharding_constraint"}

Step = Callable[..., Array]


def _step(equation: core.JaxprEqn) -> Step | None:
    name, params = equation.primitive.name, equation.params
    if name in _UFUNCS:
        return _UFUNCS[name]
    if name in _UNCHANGED and (name != "reshape" or params["dimensions"] is None):
        return np.asarray
    if name == "reduce_and":
        return functools.partial(np.bitwise_and.reduce, axis=tuple(params["axes"]))
    if name == "concatenate":
        return lambda *parts: np.concatenate(parts, params["dimension"])
    if name == "slice":
        strides = params["strides"] or [1] * len(params["start_indices"])
        key = tuple(map(slice, params["start_indices"], params["limit_indices"], strides))
        return lambda x: x[key]
    if name == "broadcast_in_dim":
        shape, kept = params["shape"], params["broadcast_dimensions"]
        added = [axis for axis in range(len(shape)) if axis not in kept]
        return lambda x: np.broadcast_to(np.expand_dims(x, added), shape)
    return None


class HostCheck:
    def __init__(
        self, flag: core.Var, steps: list[tuple[Step, core.JaxprEqn]], places: dict[core.Var, int]
    ) -> None:
        self._flag, self._steps, self._places = flag, steps, places

    def passes(self, inputs: Sequence[Array]) -> bool:
        """Say whether the flag is sure to be set. An input on the device leaves that open."""
        env = {var: inputs[place] for var, place in self._places.items()}
        if not all(isinstance(value, np.ndarray | np.generic) for value in env.values()):
            return False
        for step, equation in self._steps:
            operands = [
                np.asarray(var.val, var.aval.dtype) if isinstance(var, core.Literal) else env[var]
                for var in equation.invars
            ]
            (result,) = equation.outvars
            value = np.asarray(step(*operands)).astype(result.aval.dtype, copy=False)
            env[result] = value.reshape(result.aval.shape)
        return bool(env[self._flag])


def find(jaxpr: core.Jaxpr, inputs: int) -> HostCheck | None:
    """Make the check if the last result follows from the last `inputs` arguments alone."""
    flag = jaxpr.outvars[-1]
    if isinstance(flag, core.Literal):
        return None
    needed, steps = {flag}, list[tuple[Step, core.JaxprEqn]]()
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(equation.outvars):
            types = (var.aval.dtype for var in (*equation.invars, *equation.outvars))
            step = _step(equation)
            if step is None or len(steps) == _MOST_EQUATIONS:
                return None
            if any(dtype.kind not in "biu" for dtype in types):
                return None
            steps.append((step, equation))
            needed.difference_update(equation.outvars)
            needed.update(var for var in equation.invars if not isinstance(var, core.Literal))
    places = {var: at for at, var in enumerate(jaxpr.invars[len(jaxpr.invars) - inputs :])}
    if not needed <= places.keys():
        return None
    return HostCheck(flag, steps[::-1], {var: places[var] for var in needed})
