"""Stopping a step that has produced a NaN or an infinity."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import require_graph
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import group, with_dependencies

_CHECKED = (dtypes.float16, dtypes.float32, dtypes.float64)


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Pass a tensor on, but raise InvalidArgumentError in a run where it holds NaN or infinity."""
    return raw.CheckNumerics(tensor, message=message, name=name)


@kernel("CheckNumerics", shape=shape_rules.unchanged, elementwise=True)
def _check_numerics(cx: Context, x: Array, *, message: str) -> Array:
    def problem() -> str:
        tests = {"Inf": np.isinf, "NaN": np.isnan}
        found = " and ".join(kind for kind, test in tests.items() if test(x).any())
        return f"failed: {message} : Tensor had {found} values"

    cx.require(cx.xp.isfinite(x), problem)
    return x


@gradient("CheckNumerics")
def _check_numerics_gradient(op: Operation, grad: Any) -> Any:
    return check_numerics(grad, f"in the gradient of: {op._attrs['message']}")


def verify_tensor_all_finite(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    """Give the tensor behind a control dependency that fails on any NaN or infinity in it."""
    x, message = renamed("x", x, "t", t), renamed("message", message, "msg", msg)
    with name_scope(name, "VerifyFinite", [x]):
        x = convert(x, name="x")
        return with_dependencies([check_numerics(x, message)], x)


def add_check_numerics_ops() -> Operation:
    """Make an op that checks each floating-point tensor built so far, the earliest first."""
    require_graph("add_check_numerics_ops", "Call tf.check_numerics on a tensor")
    checks: list[Tensor] = []
    for op in get_default_graph().get_operations():
        for output in op.outputs:
            if output.dtype not in _CHECKED:
                continue
            if op._region is not None:
                raise ValueError(
                    f"tf.add_check_numerics_ops cannot check '{output.name}', which is inside a "
                    "tf.cond or tf.while_loop. Call tf.check_numerics on the tensors that matter."
                )
            with control_dependencies(checks[-1:]):
                checks.append(check_numerics(output, output.name))
    return group(*checks[-1:])
