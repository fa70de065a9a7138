"""Calling a Python function on NumPy values in the middle of a step."""

from __future__ import annotations

import contextlib
import functools
import itertools
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, nest, raw
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly, is_symbolic
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shapes import TensorShape
from jflow.platform.text import as_bytes

no_gradient("PyFunc", "PyFuncStateless")

# An op names its function by a token, so that a copy of its graph in this process finds it too.
_functions: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()
_numbers = itertools.count()

_ERRORS: list[tuple[Any, Any]] = [
    ((ValueError, TypeError), errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (Exception, errors.UnknownError),
]


def call_op(op_type: str, call: Callable[..., Any], inp: Any, Tout: Any, name: str | None) -> Any:
    """Build an op that runs `call(*values)`, and keep `call` alive for as long as its graph."""
    token = f"pyfunc_{next(_numbers)}"
    listed = isinstance(Tout, list | tuple)
    _functions[token] = call
    op = raw.build_op(op_type, inp, token=token, Tout=Tout if listed else [Tout], name=name)
    vars(op if op.graph._is_eager else op.graph).setdefault("_python_functions", []).append(call)
    return (list(op.outputs) or op._as_result()) if listed else op.outputs[0]


def function_of(token: str) -> Callable[..., Any]:
    if (call := _functions.get(token)) is None:
        raise errors.invalid(
            f"cannot find its Python function, {token}.\nA saved graph does not hold Python code: "
            "build the op again with tf.py_func, and put it in place with input_map."
        )
    return call


def py_func(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """Wrap `func`, which takes and returns NumPy values, as an op. A compiled step is cut here."""
    if not callable(func):
        raise ValueError(f"tf.py_func needs a function to call, not {func!r}.")

    def call(*values: Array) -> Any:
        # Copies, since the function may change or keep its arguments.
        return func(*(x.copy() if x.ndim else x[()] for x in values))

    if executing_eagerly() and not any(map(is_symbolic, inp)):
        # As in TensorFlow, the results keep their own dtypes, and errors their own classes.
        result = call(*(np.asarray(convert(value)) for value in inp))
        results = [None if x is None else convert(x) for x in nest.flatten(result)]
        return results[0] if len(results) == 1 else results
    return call_op("PyFunc" if stateful else "PyFuncStateless", call, inp, Tout, name)


def numpy_function(func: Callable[..., Any], inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Make an op that calls `func` on NumPy arrays in each run, and has no gradient."""
    return py_func(func, inp, Tout, name=name)


def structured_py_func(
    func: Callable[..., Any],
    args: Any = (),
    kwargs: Any = None,
    output_types: Any = None,
    output_shapes: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Like `py_func`, with nested arguments and results, as `tf.contrib.framework` has it."""
    kwargs = {} if kwargs is None else kwargs
    if not isinstance(args, list | tuple) or not isinstance(kwargs, dict):
        raise TypeError("py_func needs `args` to be a list and `kwargs` a dictionary.")
    types, shapes = (
        spec(*args, **kwargs) if callable(spec) else spec for spec in (output_types, output_shapes)
    )
    types = () if types is None else types

    def call(*values: Array) -> list[Any]:
        positional, named = nest.pack_sequence_as((args, kwargs), values)
        result = func(*positional, **named)
        return [] if result is None else nest.flatten_up_to(types, result)

    outputs = py_func(call, nest.flatten((args, kwargs)), nest.flatten(types), stateful, name)
    if not isinstance(outputs, list):
        return outputs
    for output, shape in zip(outputs, [] if shapes is None else nest.flatten_up_to(types, shapes)):
        output.set_shape(TensorShape(shape))
    return nest.pack_sequence_as(types, outputs)


@contextlib.contextmanager
def python_errors() -> Iterator[None]:
    """Raise what a user's function raises as TensorFlow's class for it, with its traceback."""
    try:
        yield
    except Exception as error:
        kind = next(kind for causes, kind in _ERRORS if isinstance(error, causes))
        frames = traceback.extract_tb(error.__traceback__)
        theirs = "".join(traceback.format_list([f for f in frames if f.filename != __file__]))
        summary = f"{type(error).__name__}: {error}"
        message = f"raised {summary}\nTraceback (most recent call last):\n{theirs}{summary}"
        raise kind(None, None, message) from error


# Even a stateless function is left until the step, so that building a graph never calls it.
_calling_python = functools.partial(kernel, host=True, may_wait=True, ends_waits=True)


@_calling_python("PyFunc", stateful=True, always_runs=True)
@_calling_python("PyFuncStateless", stateful=True)
@_calling_python("EagerPyFunc", ignores=["is_async"], always_runs=True)
def _py_func(
    cx: Context, inputs: list[Array], *, token: str, Tout: tuple[DType, ...]
) -> list[Array]:
    call = function_of(token)
    with python_errors():
        result = call(*map(np.asarray, inputs))
    results = [] if result is None else result if isinstance(result, list | tuple) else [result]
    if len(results) != len(Tout):
        raise errors.invalid(
            f"got {len(results)} values from its function, but Tout lists {len(Tout)}.\n"
            "A list or tuple counts as several values; return an array for one."
        )
    return [_output(index, *pair) for index, pair in enumerate(zip(results, Tout))]


def _output(index: int, value: Any, dtype: DType) -> np.ndarray:
    with python_errors():
        array = np.array(value)
    if array.dtype.kind in "OSU":
        # NumPy's own string types would drop trailing zero bytes.
        items = np.array(value, object)
        try:
            array = np.array([as_bytes(x) for x in items.flat], object).reshape(items.shape)
        except TypeError as error:
            message = f"cannot make a tensor of value {index} from its function. {error}"
            raise errors.InternalError(None, None, message) from None
    if array.dtype != dtype._numpy:
        found = dtypes.as_dtype(array.dtype).name
        raise errors.invalid(
            f"got {found} as value {index} from its function, but Tout says {dtype.name}.\n"
            f"Convert it with np.asarray(value, np.{dtype.name}), or change Tout."
        )
    return array
