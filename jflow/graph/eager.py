"""What builders need to know of eager execution, which `jflow/eager/` carries out.

It is a graph too, but one that runs each op as it is built, and keeps none. Inside a loop, a branch
or `graph_mode` that graph builds symbolic ops like any other, in which an `EagerTensor` is a
constant. So functions, datasets and Keras models need no graph of their own, and capture nothing.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from jflow.graph import signatures
from jflow.graph.context import Array
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.regions import Region
from jflow.graph.tensor import Operators, Tensor

if TYPE_CHECKING:
    from jflow.graph.graph import Graph

VALUES = Region("eager", None)
"""The region of eager tensors, which makes a graph's `_reach` see each that an op uses."""


def executing_eagerly() -> bool:
    """Say whether ops that are built here and now run at once."""
    return get_default_graph()._scopes.is_eager


def in_graph_mode() -> bool:
    """Say whether ops are added to a graph, to be run later, instead of run at once."""
    return not executing_eagerly()


def executing_eagerly_outside_functions() -> bool:
    return get_default_graph()._is_eager


def require_graph(what: str, instead: str, kind: type[Exception] = RuntimeError) -> None:
    if executing_eagerly():
        raise kind(
            f"{what} is not compatible with eager execution. {instead}, or build inside "
            "`with tf.Graph().as_default():`."
        )


def graph_mode() -> AbstractContextManager[None]:
    """Build symbolic ops, for a session or a function to run, even under eager execution."""
    return get_default_graph()._scopes.changed(is_eager=False)


def is_symbolic(value: object) -> bool:
    """Say whether this is a tensor that has no value yet. A variable's handle stands for one."""
    return type(value) is Tensor and value._variable is None


def mode_for(*values: object) -> AbstractContextManager[None]:
    """Enter `graph_mode` if a value is symbolic, so that ops on variables alone are too."""
    return graph_mode() if any(map(is_symbolic, values)) else contextlib.nullcontext()


class WithValue(Operators):
    """Python's and NumPy's conversions, for what has `_on_host`."""

    def _on_host(self) -> Array:
        raise NotImplementedError

    def numpy(self) -> Array:
        """Give a copy of the value, as an array or a scalar."""
        value = np.array(self._on_host())
        return value if value.ndim else value[()]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._on_host(), dtype)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> object:
        return function._implementation(*args, **kwargs)  # type: ignore[attr-defined]

    def __bool__(self) -> bool:
        return bool(self._on_host())

    def __int__(self) -> int:
        return int(self._on_host().item())

    def __float__(self) -> float:
        return float(self._on_host().item())

    def __complex__(self) -> complex:
        return complex(self._on_host().item())

    def __index__(self) -> int:
        return self._on_host().__index__()

    def __format__(self, specification: str) -> str:
        return format(self.numpy(), specification)


class EagerTensor(WithValue, Tensor):
    """A tensor that has its value, which is a NumPy array or lies on a device. It never changes."""

    value_index, _is_resource = 0, False
    graph: ClassVar[Graph]  # type: ignore[assignment,misc]

    def __init__(self, value: Array, dtype: DType) -> None:
        self._value = value
        self.dtype = dtype

    @property
    def _shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return getattr(self._value, "shape", ())  # A table stands for its own handle.

    @_shape.setter
    def _shape(self, shape: object) -> None:
        """Builders say what they know of a shape, which cannot be more than this."""

    @functools.cached_property
    def _consumers(self) -> list[Operation]:  # type: ignore[override]
        return []

    def __getattr__(self, name: str) -> Operation:
        # Made on each use, since an op that is kept would hold the value in a reference cycle.
        if name != "op":
            raise AttributeError(f"'EagerTensor' object has no attribute '{name}'", name=name)
        attrs = {"value": self._on_host(), "dtype": self.dtype}
        op = Operation(self.graph, "eager", signatures.signature("Const"), (), attrs, ())
        op.outputs, op._region = [self], VALUES
        return op

    def _on_host(self) -> Array:
        return np.asarray(self._value)

    @property
    def name(self) -> str:
        return "eager:0"

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def device(self) -> str:
        platforms = [each.platform for each in getattr(self._value, "devices", tuple)()]
        return f"/job:localhost/replica:0/task:0/device:{(platforms or ['cpu'])[0].upper()}:0"

    backing_device = device

    def cpu(self) -> Tensor:
        """jflow moves a value to wherever an op needs it."""
        return self

    def gpu(self, gpu_index: int = 0) -> Tensor:
        return self

    def eval(self, feed_dict: object = None, session: object = None) -> Array:
        raise NotImplementedError("An eager tensor needs no eval(). Use tensor.numpy().")

    def __len__(self) -> int:
        if not self._value.shape:
            raise TypeError("A scalar tensor has no len().")
        return self._value.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._value.shape:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return (self[index] for index in range(len(self)))

    def __deepcopy__(self, memo: dict[int, object]) -> Tensor:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        from jflow.graph.conversion import convert_to_tensor

        return convert_to_tensor, (self._on_host(), self.dtype)

    def _shown(self, show: Callable[[object], str]) -> str:
        return "<unprintable>" if self.dtype.name in ("resource", "variant") else show(self.numpy())

    def __str__(self) -> str:
        text = self._shown(str)
        text = f"\n{text}" if "\n" in text else text
        return f"tf.Tensor({text}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        text = self._shown(repr if self._value.shape else str)
        text = f"\n{text}" if "\n" in text else text
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={text}>"
