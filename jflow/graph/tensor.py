"""`Tensor`, one output of an operation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.graph import defaults, shapes
from jflow.graph.dtypes import DType
from jflow.graph.errors import OperatorNotAllowedInGraphError
from jflow.graph.shapes import TensorShape

if TYPE_CHECKING:
    from jflow.graph.graph import Graph
    from jflow.graph.operation import Operation

TensorLike = Any
"""Anything that `convert_to_tensor` accepts."""


class Reference:
    """A tensor or variable as a key, which equals only a reference to the same object."""

    def __init__(self, wrapped: Operators) -> None:
        self._wrapped = wrapped

    def deref(self) -> Operators:
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)


class Operators:
    """Python's operators, for tensors and variables. `ops/operators.py` attaches them."""

    # NumPy then leaves `array + tensor` to our reflected operator.
    __array_priority__ = 100

    def experimental_ref(self) -> Reference:
        """Give a hashable wrapper that compares by identity, and whose `deref` gives this."""
        return Reference(self)

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __add__(self, other: Any) -> Tensor: ...

        __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __add__
        __rxor__ = __lt__ = __le__ = __gt__ = __ge__ = __add__


class Tensor(Operators):
    """A value that an operation will produce when a session runs it."""

    _variable: Operation | None = None
    """The variable whose current value, or whose handle, this tensor is."""

    _value: Any
    """What only an `EagerTensor` has."""

    OVERLOADABLE_OPERATORS: set[str] = {"__getitem__", "__eq__", "__ne__"}
    """What a class that stands for a tensor should pass on. `ops/operators.py` adds the rest."""

    def __init__(self, op: Operation, value_index: int, dtype: DType) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype = dtype
        self._shape: Any = None
        self._consumers: list[Operation] = []

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        shape = TensorShape(None)
        shape._dims = self._shape
        return shape

    def get_shape(self) -> TensorShape:
        """Give the static shape, with None for sizes that only `tf.shape` can tell."""
        return self.shape

    # Programs that copied parts of TensorFlow call these.

    def _as_tf_output(self) -> Tensor:
        return self

    def _rank(self) -> int | None:
        return self.shape.ndims

    def _shape_tuple(self) -> tuple[int | None, ...] | None:
        return self._shape

    def _shape_as_list(self) -> list[int | None] | None:
        return None if self._shape is None else list(self._shape)

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of the shape. Ops that were built earlier do not learn of it."""
        given = shapes.to_shape(shape)
        if not shapes.compatible(self._shape, given):
            raise ValueError(
                f"Cannot set the shape of '{self.name}' to {shapes.show(given)}: it is known to be "
                f"{shapes.show(self._shape)}. Use tf.reshape to change a shape."
            )
        self._shape = shapes.merge(self._shape, given)

    def consumers(self) -> list[Operation]:
        """List the ops that take this tensor as an input."""
        return list(self._consumers)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Compute the value as a NumPy array, in a new run of `session` or the default one."""
        return defaults.session_for(self.graph, session, "evaluate a tensor").run(self, feed_dict)

    def __iter__(self) -> Iterator[Tensor]:
        raise OperatorNotAllowedInGraphError(
            f"Cannot iterate over '{self.name}', which has no value until it is run. "
            "Use tf.unstack or tf.map_fn."
        )

    def __bool__(self) -> bool:
        raise OperatorNotAllowedInGraphError(
            f"Cannot use '{self.name}' as a Python bool, since it has no value until it is run. "
            "Write `if tensor is not None` to test that it exists, or use tf.cond."
        )

    __nonzero__ = __bool__

    def __len__(self) -> int:
        raise TypeError(f"'{self.name}' has no len(). Use tensor.shape or tf.shape(tensor).")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Be one object, so that `np.sum(losses)` and `np.array(outputs)` take lists of tensors.

        NumPy asks in the same way for an item of a list as for the argument of `np.asarray`.
        """
        if (dtype is None and copy) or dtype not in (None, object):
            raise self._not_an_array()
        return np.fromiter([self], object).reshape(())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # Given one object, `np.sum(tensor)` would return the tensor itself.
        if function is not np.shape:
            raise self._not_an_array()
        return self.shape

    def _not_an_array(self) -> Exception:
        return NotImplementedError(
            f"Cannot convert the symbolic tensor '{self.name}' to a NumPy array. "
            "Use the tf function of the same name, or fetch the value with session.run."
        )

    def __copy__(self) -> Tensor:
        return self

    def __str__(self) -> str:
        shape = "" if self._shape is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"
