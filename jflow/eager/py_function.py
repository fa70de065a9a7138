"""`tf.py_function`, whose function runs eagerly in the middle of a step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.eager.graph import eager_mode
from jflow.eager.tape import GradientTape
from jflow.graph import dtypes, registry
from jflow.graph.conversion import constant, convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.scopes import init_scope
from jflow.graph.tensor import Tensor
from jflow.ops.host.py_func import call_op, function_of


class _Function:
    """Calls `func`, and keeps the latest call's tape so that its gradient needs no second one."""

    def __init__(self, func: Callable[..., object], output_dtypes: list[DType]) -> None:
        self._func, self._dtypes = func, output_dtypes

    def outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        result = self._func(*inputs)
        if result is None or not self._dtypes:
            return []
        results = result if isinstance(result, list | tuple) else [result]
        if len(self._dtypes) == 1 and len(results) != 1:
            results = [result]
        if len(results) != len(self._dtypes):
            raise ValueError(f"Tout lists {len(self._dtypes)} values, not {len(results)}.")
        return [convert(value, dtype) for value, dtype in zip(results, self._dtypes)]

    def __call__(self, *values: np.ndarray) -> list[np.ndarray]:
        with eager_mode(), init_scope(), GradientTape(True, False) as tape:
            inputs = [constant(value) for value in values]
            tape.watch(_floating(inputs))
            outputs = self.outputs(inputs)
        self._latest = tape, inputs, outputs
        return [np.asarray(output) for output in outputs]

    def backward(self, *grads: np.ndarray) -> list[np.ndarray]:
        tape, inputs, outputs = self._latest
        with eager_mode(), init_scope():
            seeds = [constant(grad) for grad in grads]
            found = tape.gradient(_floating(outputs), _floating(inputs), seeds, "zero")
            return [np.asarray(convert(grad)) for grad in found]


def _floating(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_complex]


def py_function(func: Callable[..., Any], inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Wrap `func`, whose arguments are tensors with `.numpy()`, as a differentiable op."""
    is_listed = isinstance(Tout, list | tuple)
    function = _Function(func, [dtypes.as_dtype(each) for each in (Tout if is_listed else [Tout])])
    if not executing_eagerly():
        return call_op("EagerPyFunc", function, inp, Tout, name)
    outputs = function.outputs([convert(value) for value in inp])
    return (outputs or None) if is_listed else outputs[0]


@registry.gradient("EagerPyFunc")
def _py_function_gradient(op: Operation, *grads: Any) -> Any:
    function: Any = function_of(op._attrs["token"])
    if not isinstance(function, _Function) or op._region is not None:
        problem = "can be differentiated only once, and not inside a tf.cond or tf.while_loop."
        raise LookupError(op._explain(problem))
    sources, targets = _floating(op.inputs), _floating(op.outputs)
    weights = [convert(grads[output.value_index]) for output in targets]
    with op.graph.control_dependencies([op]):
        types = [source.dtype.base_dtype for source in sources]
        found = iter(call_op("EagerPyFunc", function.backward, weights, types, None))
    return [next(found) if tensor in sources else None for tensor in op.inputs]
