"""`RNNCell`: one step of a recurrent network."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.graph import dtypes, nest, raw, static
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape, as_shape, dimension_value
from jflow.graph.tensor import Operators, Tensor
from jflow.layers.scoped import ScopedLayer
from jflow.ops.arrays.filling import zeros
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.ops.variables.scope import get_variable_scope, variable_scope
from jflow.ops.variables.variable import Variable


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory `c` and its last output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"The state has both {self.c.dtype.name} and {self.h.dtype.name}.")
        return self.c.dtype


class RNNCell(ScopedLayer):
    """Subclasses give `state_size` and `output_size`, and define `call` or `__call__`.

    A size is an integer, a TensorShape or a nest of those, without the batch axis. Variables that
    `call` gets from `get_variable` are made on the first step and shared by the rest.
    """

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_size.")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_size.")

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        around = get_variable_scope() if scope is None else scope
        with variable_scope(around, custom_getter=self._tracking_getter) as opened:
            result = super().__call__(inputs, state, scope=None if scope is None else opened)
        self._has_stepped = True
        return result

    _has_stepped = False

    @functools.cached_property
    def _made_eagerly(self) -> Callable[[str], list[Variable]]:
        """List the variables of each name. It is a function so that no checkpoint follows it."""
        return functools.cache(lambda name: [])

    def _tracking_getter(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # Under eager execution no store would give a later step the variables of the first.
        made = self._made_eagerly(kwargs["name"]) if executing_eagerly_outside_functions() else []
        if self._has_stepped and len(made) == 1:
            return made[0]
        variable = getter(*args, **kwargs)
        made.append(variable)
        if isinstance(variable, Variable | PartitionedVariable):
            self._track(variable, kwargs.get("trainable") is not False)
        return variable

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            return zeros_for(self.state_size, batch_size, dtype)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        if inputs is not None:
            inputs = convert(inputs, name="inputs")
            batch_size, dtype = best_effort_input_batch_size([inputs], 0), inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("get_initial_state needs inputs, or a batch_size and a dtype.")
        return self.zero_state(batch_size, dtype)


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:
        return ScopedLayer.__call__(self, inputs, state, scope=scope, **kwargs)


def _lacking_members(cell: object) -> list[str]:
    def has(name: str) -> bool:
        return hasattr(type(cell), name) or hasattr(cell, name)

    requirements = {
        "output_size": has("output_size"),
        "state_size": has("state_size"),
        "zero_state": has("zero_state") or has("get_initial_state"),
        "__call__": callable(cell),
    }
    return [name for name, is_met in requirements.items() if not is_met]


def is_like_cell(cell: object) -> bool:
    return not _lacking_members(cell)


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    """Accept any object that behaves as a cell, whatever its class."""
    if missing := _lacking_members(cell):
        raise TypeError(
            f"The argument '{cell_name}' ({cell!r}) is not an RNNCell: it lacks "
            f"{', '.join(missing)}. Stack a list of cells with MultiRNNCell."
        )


def zero_state_scope(cell: Any, batch_size: Any) -> name_scope:
    return name_scope(f"{type(cell).__name__}ZeroState", values=[batch_size])


def static_size(size: Any) -> TensorShape:
    """Give what is known of a size, or of a batch size, either of which may be a tensor."""
    if not isinstance(size, Operators):
        return as_shape(size)
    size = convert(size)
    if size._shape != () and size._shape is not None:
        return static.constant_value_as_shape(size)
    return TensorShape([static.constant_value(size)])


def constant_size(size: Tensor | TensorShape | int) -> TensorShape | int:
    """Like `static_size`, but a tensor that is only partly known does not even give a rank."""
    return TensorShape(static.constant_value(size)) if isinstance(size, Tensor) else size


def batched_shape(batch_size: Any, size: Any, static: bool = False) -> Any:
    """Put the batch size before a size, giving a tensor or, if `static`, a list."""
    if static:
        return static_size(batch_size).concatenate(static_size(size)).as_list()
    parts = [
        raw.Reshape(raw.Cast(part, DstT=dtypes.int32), [-1])
        if isinstance(part, Operators)
        else convert(as_shape(part).as_list(), dtypes.int32)
        for part in (batch_size, size)
    ]
    return raw.ConcatV2(parts, 0, name="concat")


def zeros_for(sizes: Any, batch_size: Any, dtype: Any) -> Any:
    def batch_of_zeros(size: Any) -> Tensor:
        result = zeros(batched_shape(batch_size, size), dtype)
        result.set_shape(batched_shape(batch_size, size, static=True))
        return result

    return nest.map_structure(batch_of_zeros, sizes)


def best_effort_input_batch_size(flat_input: list[Tensor], axis: int = 1) -> Any:
    """Give the batch size of time-major inputs: an integer if any knows it, or else a tensor."""
    known = (x.shape.with_rank_at_least(axis + 1)[axis] for x in flat_input)
    size = next((n for n in map(dimension_value, known) if n is not None), None)
    return raw.Shape(flat_input[0])[axis] if size is None else size


def input_depth(shape: Any, user: str) -> int:
    """Give the size of the last axis of an input, which decides the shape of a kernel."""
    depth = dimension_value(as_shape(shape)[-1])
    if depth is None:
        raise ValueError(
            f"{user} needs to know the last dimension of its input, whose shape is {shape}. "
            "Give the placeholder that size, or use set_shape."
        )
    return depth
