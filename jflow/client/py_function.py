"""`tf.py_function`, whose function works on tensors that have values.

Each call builds a small graph of its own, in which a tensor is computed when Python asks for it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.client.session import Session
from jflow.graph import dtypes, registry, static
from jflow.graph.conversion import constant, convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.gradients.backprop import gradients
from jflow.ops.host.py_func import call_op, function_of


class _ValuedTensor(Tensor):
    graph: Any

    def numpy(self) -> Any:
        value = np.array(self.graph.value_of(self), self.dtype._numpy)
        return value if value.ndim else value[()]

    def __array__(self, dtype: Any = None, *_: Any, **__: Any) -> Any:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __index__(self) -> int:
        return self.numpy().__index__()

    def __float__(self) -> float:
        return float(self.numpy())

    def __len__(self) -> int:
        return len(self.numpy())

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))


class _CallGraph(Graph):
    """Runs each stateful op as it is built, so that a draw or a print happens exactly once."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn: dict[Tensor, Any] = {}

    @functools.cached_property
    def _session(self) -> Session:
        return Session(graph=self)

    def value_of(self, tensor: Tensor) -> Any:
        value = static.fold(tensor)
        return self._session.run(tensor, self._drawn) if value is None else value

    def _add_op(self, *args: Any, **kwargs: Any) -> Operation:
        op = super()._add_op(*args, **kwargs)
        if op._region is not None:
            return op
        for tensor in op.outputs:
            if tensor.dtype == dtypes.resource or tensor.dtype != tensor.dtype.base_dtype:
                raise NotImplementedError(
                    "jflow's tf.py_function cannot make variables or other resources. Make them "
                    "outside, and pass their values as inputs."
                )
            tensor.__class__ = _ValuedTensor
        if registry.is_stateful(op):
            _, values = self._session.run([op, list(op.outputs)], self._drawn)
            self._drawn.update(zip(op.outputs, values))
        return op


class _Function:
    """Calls `func`, and remembers the latest call so that its gradient needs no second one."""

    def __init__(self, func: Callable[..., Any], output_dtypes: list[Any]) -> None:
        self._func, self._dtypes = func, output_dtypes

    def __call__(self, *values: np.ndarray) -> list[Any]:
        graph = _CallGraph()
        with graph.as_default():
            inputs = [constant(value) for value in values]
            result = self._func(*inputs)
            if result is None or not self._dtypes:
                return []
            results = result if isinstance(result, list | tuple) else [result]
            if len(self._dtypes) == 1 and len(results) != 1:
                results = [result]
            if len(results) != len(self._dtypes):
                raise ValueError(f"Tout lists {len(self._dtypes)} values, not {len(results)}.")
            outputs = [convert(value, dtype) for value, dtype in zip(results, self._dtypes)]
        self._latest = graph, inputs, outputs
        return [graph.value_of(output) for output in outputs]

    def backward(self, *grads: np.ndarray) -> list[Any]:
        graph, inputs, outputs = self._latest
        sources, targets = _floating(inputs), _floating(outputs)
        with graph.as_default():
            found = gradients(targets, sources, [constant(grad) for grad in grads])
            return [
                np.zeros_like(graph.value_of(x)) if grad is None else graph.value_of(convert(grad))
                for x, grad in zip(sources, found)
            ]


def _floating(tensors: Any) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_complex]


def py_function(func: Callable[..., Any], inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Wrap `func`, whose arguments are tensors with `.numpy()`, as a differentiable op."""
    listed = Tout if isinstance(Tout, list | tuple) else [Tout]
    function = _Function(func, [dtypes.as_dtype(dtype) for dtype in listed])
    return call_op("EagerPyFunc", function, inp, Tout, name)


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
