"""What a kernel may ask of whatever is running it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from jflow.graph import errors

if TYPE_CHECKING:
    from jflow.graph.operation import Operation
    from jflow.graph.regions import Region
    from jflow.graph.tensor import Tensor

Array = Any
"""A NumPy array or scalar, or a JAX tracer. Strings are NumPy object arrays of bytes."""

Resource = TypeVar("Resource")

HELPER_THREAD = "jflow-overlap"
"""The name of the threads that keep a run going while one of its ops waits."""

_NUMPY_VALUES = (np.ndarray, np.generic)


class Ref(Protocol):
    """A variable, as an op that changes it receives it."""

    @property
    def initialized(self) -> bool: ...

    @property
    def shape(self) -> Any:
        """The shape of the value, or None if there is none yet."""

    def read(self) -> Array: ...

    def write(self, value: Array) -> None:
        """Replace the value. The variable keeps `value` itself, which must not change later."""

    def rows(self, indices: Array) -> Array:
        """Read `value[indices]`, at a cost of only those rows."""

    def scatter(self, indices: tuple[Array, ...], updates: Array, mode: str = "set") -> None:
        """Change `value[indices]`, at a cost of only those rows.

        `indices` holds an integer array for each leading axis, already checked with `require`.
        `mode` is set, add, subtract, multiply, divide, min or max; repeated indices accumulate.
        While tracing, an index past the end is dropped.
        """


class Context:
    """The first argument of every kernel. This base class computes on constants in NumPy."""

    xp: Any = np
    """`numpy`, or `jax.numpy` while tracing."""

    traced = False
    platform = "cpu"
    """The JAX platform that a trace is for, so that a kernel can have a body tuned for one."""

    deadline = math.inf
    """When the run times out, on the clock of `time.monotonic`."""

    peeks: dict[Any, Callable[[Context], Sequence[Array] | None]] | None = None
    """How to see the next element of each op that has read an iterator, if the run wants to."""

    def is_whole_on_cpu(self, x: Array) -> bool:
        """Say whether a value lies on one CPU device with its exact shape: no mesh, no padding."""
        is_alone = self.platform == "cpu" and getattr(self, "mesh", None) is None
        return is_alone and all(isinstance(size, int) for size in x.shape)

    def require(
        self,
        condition: Array,
        message: str | Callable[[], str],
        error: type[Any] = errors.InvalidArgumentError,
    ) -> None:
        """Fail the step unless every element of `condition` is true.

        Compiled code only clears its ok flag and goes on, so what follows must not hang on bad
        values. The interpreter then replays the step, which is when `message` is called: it may
        treat the kernel's inputs as NumPy arrays.
        """
        if isinstance(condition, np.ndarray):
            condition = np.count_nonzero(condition) == condition.size  # Sooner than `all`.
        if not condition:
            raise error(None, None, message if isinstance(message, str) else message())

    def size(self, count: Array, key: Hashable, most: Any = None) -> Any:
        """Turn a computed integer, which is at most `most`, into a size for a shape.

        Only an op that is `bounded` may, with the key `(op, the result that has so many rows)`.
        """
        return int(count)

    def is_range(self, indices: Array) -> bool:
        """Say whether a vector is known to hold 0, 1, 2 and so on."""
        return is_concrete(indices) and np.array_equal(indices, np.arange(len(indices)))

    def capacity(self, key: Any) -> int:
        """Guess how long a loop or TensorArray will grow, from what `reached` has been told."""
        raise NotImplementedError

    def reached(self, key: Any, length: int) -> None:
        """Note how long a loop or TensorArray grew in the interpreter."""

    # The rest is for host ops, which are never traced.

    def resource(self, op: Operation, create: Callable[[], Resource]) -> Resource:
        """Find the queue, table or iterator that `op` names in the store, creating it if new.

        When the store closes it calls the resource's `release()`, if it has one.
        """
        raise NotImplementedError

    def memory_stats(self, op: Operation) -> Mapping[str, int]:
        """Give JAX's `memory_stats()` for the device that `op` is placed on. A CPU has none."""
        raise NotImplementedError

    def take_counter(self, op: Operation) -> Ref:
        """Give the private variable that `op` has in the functions so far, and in no later one."""
        raise NotImplementedError

    def wait(self, condition: threading.Condition, ready: Callable[[], Any]) -> None:
        """Block on a held `condition` until `ready()`, a timeout or the session's closing."""
        raise NotImplementedError

    def check_cancelled(self) -> None:
        """Raise if the run has timed out or its session has closed."""

    def detached(self) -> Context:
        """Return a context without this run's deadline, for work that outlives the run."""
        raise NotImplementedError

    def function(
        self, region: Region | None, parameters: Sequence[Tensor], results: Sequence[Tensor]
    ) -> Callable[..., list[Array]]:
        """Return `call(cx, *values)`, which feeds `parameters` and computes `results`.

        Only ops inside `region` run, so `parameters` must include what they use from outside it:
        see `regions.captured`.
        """
        raise NotImplementedError


def is_concrete(value: Any) -> bool:
    """Say whether a kernel's input is a NumPy value, as some are even while tracing."""
    return isinstance(value, _NUMPY_VALUES)


def kept(value: Array) -> Array:
    """Return a form of `value` that is safe to keep after the run, as a queue or variable does.

    A fed array is always a view, and its owner may change it later.
    """
    return value if value.base is None else value.copy()


class Untraceable(Exception):
    """These shapes have no XLA program, so the interpreter must take over. Says why."""


class _Dead:
    """The value of a tensor on the side of a Switch, or in a branch, that was not taken."""

    shape = None


DEAD = _Dead()
