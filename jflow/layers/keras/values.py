"""The functions of the Keras backend that make variables and inputs, and read and set values."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.graph import conversion, nest, raw
from jflow.graph.arguments import unsupported
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.dtypes import as_dtype
from jflow.graph.eager import WithValue, graph_mode
from jflow.graph.scopes import control_dependencies, init_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import naming
from jflow.layers.keras.state import floatx, get_session, track_variable, training_flag
from jflow.ops import basic
from jflow.ops.arrays import filling
from jflow.ops.control import functional
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.gradients import backprop
from jflow.ops.host.printing import print_
from jflow.ops.linalg import matrices
from jflow.ops.maths.casts import cast
from jflow.ops.ragged import construction
from jflow.ops.random import distributions
from jflow.ops.sparse.construction import sparse_placeholder
from jflow.ops.variables import assignment
from jflow.ops.variables.variable import Variable


def backend() -> str:
    return "tensorflow"


def get_uid(prefix: str = "") -> int:
    return int(naming.numbered(prefix, zero_based=False).rpartition("_")[2])


def cast_to_floatx(x: Any) -> np.ndarray:
    return np.asarray(x, floatx())


def variable(value: Any, dtype: Any = None, name: Any = None, constraint: Any = None) -> Variable:
    made = Variable(
        value, dtype=dtype or floatx(), name=name, constraint=constraint, use_resource=True
    )
    return track_variable(made)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: Any = None) -> Tensor:
    return conversion.constant(value, dtype or floatx(), shape, name or "Const")


def placeholder(
    shape: Any = None,
    ndim: int | None = None,
    dtype: Any = None,
    sparse: bool = False,
    name: Any = None,
    ragged: bool = False,
) -> Any:
    shape = (None,) * ndim if ndim and not shape else shape
    if sparse and ragged:
        raise ValueError("A placeholder cannot be both sparse and ragged.")
    with graph_mode():
        if ragged:
            # The last axis of unknown size is the last ragged one.
            depth = max((at for at, size in enumerate(shape) if size is None), default=0)
            return construction.placeholder(
                as_dtype(dtype or floatx()), depth, shape[depth + 1 :], name
            )
        return (sparse_placeholder if sparse else basic.placeholder)(dtype or floatx(), shape, name)


def _filled(fill: Any) -> Any:
    def filled(shape: Any, dtype: Any = None, name: Any = None) -> Any:
        """Make a variable if the shape is known, and else a tensor."""
        value = fill(shape, dtype or floatx())
        return variable(value, dtype, name) if value.shape.is_fully_defined() else value

    return filled


zeros, ones = _filled(filling.zeros), _filled(filling.ones)


def eye(size: int, dtype: Any = None, name: Any = None) -> Variable:
    return variable(matrices.eye(size, dtype=dtype or floatx()), dtype, name)


def _seed(seed: int | None) -> int:
    # Seeding NumPy is how Keras programs make these repeatable.
    return np.random.randint(10**7) if seed is None else seed


def random_uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return distributions.random_uniform(shape, minval, maxval, dtype or floatx(), _seed(seed))


def random_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return distributions.random_normal(shape, mean, stddev, dtype or floatx(), _seed(seed))


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return distributions.truncated_normal(shape, mean, stddev, dtype or floatx(), _seed(seed))


def random_uniform_variable(
    shape: Any, low: Any, high: Any, dtype: Any = None, name: Any = None, seed: Any = None
) -> Variable:
    return variable(random_uniform(shape, low, high, dtype, seed), dtype, name)


def random_normal_variable(
    shape: Any, mean: Any, scale: Any, dtype: Any = None, name: Any = None, seed: Any = None
) -> Variable:
    return variable(random_normal(shape, mean, scale, dtype, seed), dtype, name)


def random_binomial(shape: Any, p: Any = 0.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(random_uniform(shape, dtype=dtype, seed=seed) <= p, dtype or floatx())


def get_value(x: Any) -> Any:
    return batch_get_value([x])[0] if hasattr(x, "graph") else x


def batch_get_value(tensors: Any) -> list[Any]:
    tensors = list(tensors)
    if all(isinstance(x, WithValue) for x in tensors):
        with init_scope():
            return [x.numpy() for x in tensors]
    return get_session(tensors).run(tensors)


def set_value(x: Variable, value: Any) -> None:
    session = None if isinstance(x, WithValue) else get_session([x])
    x.load(np.asarray(value, x.dtype.as_numpy_dtype), session)


def batch_set_value(tuples: Any) -> None:
    for x, value in tuples:
        set_value(x, value)


def print_tensor(x: TensorLike, message: str = "") -> Tensor:
    with control_dependencies([print_(message, x, output_stream=sys.stdout)]):
        return raw.Identity(x)


def is_keras_tensor(x: object) -> bool:
    if not isinstance(x, Tensor | Variable | SparseTensor):
        raise ValueError(f"is_keras_tensor takes a tensor or a variable, not {type(x).__name__}.")
    return hasattr(x, "_keras_history")


def is_placeholder(x: object) -> bool:
    x = x.values if isinstance(x, SparseTensor) else x
    return hasattr(x, "op") and x.op.type == "Placeholder"


def gradients(loss: Any, variables: Any) -> list[Any]:
    return backprop.as_patched()(loss, variables, colocate_gradients_with_ops=True)


def stop_gradient(variables: Any) -> Any:
    return nest.map_structure(basic.stop_gradient, variables)


def as_updates(updates: Iterable[object]) -> list[object]:
    """Make an assignment of each pair of a variable and its new value."""
    return [assignment.assign(*each) if isinstance(each, tuple) else each for each in updates]


def to_feed(value: object, tensor: object) -> object:
    """Turn a matrix of SciPy's into what a dense or a sparse placeholder takes."""
    if not hasattr(value, "tocoo"):
        return value
    matrix = value.tocoo()
    if not isinstance(tensor, SparseTensor):
        return matrix.toarray()
    return SparseTensorValue(np.stack([matrix.row, matrix.col], 1), matrix.data, matrix.shape)


def function(
    inputs: Any, outputs: Any, updates: Any = None, name: Any = None, **kwargs: Any
) -> Any:
    """Make a function from the values of `inputs` to those of `outputs`, which runs `updates`."""
    unsupported("keras.backend.function", **kwargs)
    with graph_mode(), control_dependencies(nest.flatten(outputs)):
        after = basic.group(*as_updates(updates or ()), name=name)

    def run(values: Any) -> Any:
        fed = nest.flatten(inputs)
        values = nest.flatten_up_to(inputs, values) if isinstance(inputs, dict) else values
        values = values if nest.is_sequence(inputs) or isinstance(values, list) else [values]
        # The learning phase is an integer, and needs no feed, once it has been set.
        values = (value.numpy() if isinstance(value, WithValue) else value for value in values)
        feeds = {x: to_feed(value, x) for x, value in zip(fed, values) if not isinstance(x, int)}
        return get_session([after]).run([outputs, after], feeds)[0]

    return run


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Tensor:
    """Choose by a scalar, or element by element along the leading axes."""
    branches = [e if callable(e) else lambda e=e: e for e in (then_expression, else_expression)]
    if hasattr(condition, "dtype"):
        condition = cast(condition, "bool")
    if not hasattr(condition, "dtype") or not condition.shape.ndims:
        return smart_cond(condition, *branches)
    chosen, other = (conversion.convert(branch()) for branch in branches)
    for _ in range(len(chosen.shape) - len(condition.shape)):
        condition = raw.ExpandDims(condition, -1)
    return raw.SelectV2(condition, chosen, other)


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Tensor:
    return switch(training_flag(training), x, alt)


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Tensor:
    return in_train_phase(alt, x, training)


def update(x: Variable, new_x: Any) -> Any:
    return assignment.assign(x, new_x)


def update_add(x: Variable, increment: Any) -> Any:
    return assignment.assign_add(x, increment)


def update_sub(x: Variable, decrement: Any) -> Any:
    return assignment.assign_sub(x, decrement)


def map_fn(fn: Any, elems: Any, name: str | None = None, dtype: Any = None) -> Any:
    return functional.map_fn(fn, elems, dtype, name=name)


def foldl(fn: Any, elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return functional.foldl(fn, elems, initializer, name=name)


def foldr(fn: Any, elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return functional.foldr(fn, elems, initializer, name=name)
