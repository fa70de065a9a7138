"""`Defun`: a function of tensors, which is built inline wherever it is called."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import as_dtype
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.ops.gradients.custom import with_gradient

# These say how TensorFlow compiles, names or infers shapes for a function, and change no result.
_HINTS = ("out_names", "shape_func", "noinline", "compiled", "separate_compiled_gradients")


def _check_hints(hints: dict[str, Any]) -> None:
    if unknown := [key for key in hints if key not in _HINTS]:
        raise ValueError(f"Defun has no argument named {', '.join(unknown)}.")


class Defun:
    """A decorator. `grad_func(*inputs, *grads)` or `python_grad_func(op, *grads)` sets a gradient.

    >>> from jflow.python.framework.function import Defun
    >>> cube = Defun(tf.float32)(lambda x: x * x * x)
    >>> tf.Session().run(cube(2.0))
    np.float32(8.0)
    """

    def __init__(self, *input_types: Any, **kwargs: Any) -> None:
        self._input_types, self._options = input_types, kwargs

    def __call__(self, func: Callable[..., Any]) -> DefinedFunction:
        if not callable(func):
            raise ValueError(f"Defun decorates a function, not {func!r}.")
        return DefinedFunction(func, self._input_types, **self._options)


class DefinedFunction:
    def __init__(
        self,
        func: Callable[..., Any],
        input_types: tuple[Any, ...],
        func_name: str | None = None,
        grad_func: Any = None,
        python_grad_func: Any = None,
        **hints: Any,
    ) -> None:
        _check_hints(hints)
        self._func, self._input_types = func, tuple(map(as_dtype, input_types))
        self.name = func_name or getattr(func, "__name__", "function").strip("_<>") or "function"
        self.grad_func, self.python_grad_func = grad_func, python_grad_func

    def __call__(self, *args: Any, name: str | None = None, **hints: Any) -> Any:
        _check_hints(hints)
        types = self._input_types or (None,) * len(args)
        if len(args) != len(types):
            raise ValueError(f"'{self.name}' takes {len(types)} arguments, not {len(args)}.")
        with name_scope(name, self.name, args):
            inputs = [convert(arg, dtype) for arg, dtype in zip(args, types)]
            with get_default_graph()._scopes.changed(gradient_overrides={}):
                result = self._func(*inputs)
            if result is None or isinstance(result, Operation):
                return result or raw.NoOp()
            outputs = [convert(output) for output in nest.flatten(result)]
            if self.python_grad_func:
                rule = functools.partial(self.python_grad_func, _Call(inputs, outputs))
                outputs = with_gradient(outputs, inputs, rule)
            elif self.grad_func:
                outputs = with_gradient(outputs, inputs, functools.partial(self.grad_func, *inputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class _Call(NamedTuple):
    """Stands for the op of a call, which `python_grad_func` expects."""

    inputs: list[Any]
    outputs: list[Any]
