"""`Target`: what a pass may know of the run for which it rewrites a block."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence

from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class Parallelism:
    """How a program is spread over a mesh.

    Attributes:
      replicas: over how many devices its batch is split.
      sharded: the variables that are split.
      gradient_dtype: the 16-bit type in which to add up the devices' gradients, if any.
    """

    replicas: int = 1
    sharded: Collection[Operation] = ()
    gradient_dtype: str | None = None


@dataclasses.dataclass(frozen=True)
class Target:
    """Attributes:
    fetches: the tensors that the user asked for by name.
    inputs: a value for each parameter, from the pass `specialize` on.
    keys: the places of those inputs whose values, and not only shapes, the block is made for.
    platform: the JAX platform, for the passes that come before XLA.
    parallelism: None unless the program is for a mesh.
    disabled: the names of passes to leave out.
    observe: called with the name of each pass and the block that it gave.
    """

    fetches: Collection[Tensor] = ()
    inputs: Sequence[Array] = ()
    keys: Collection[int] = ()
    platform: str | None = None
    parallelism: Parallelism | None = None
    disabled: Collection[str] = ()
    observe: Callable[[str, object], object] | None = None
