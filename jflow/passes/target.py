"""`Target`: what a pass may know of the run for which it rewrites a block."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence

from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.graph.precision import FLOAT32
from jflow.graph.shape_rules import Shape
from jflow.graph.tensor import Tensor

BOUND = "bound"
"""The pass that pads sizes which change. It works on a jaxpr: see `backends/xla/bounded/`."""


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
    """A field is empty until it is known: a plan, for one, has no shapes or platform yet.

    Attributes:
      fetches: the tensors that the user asked for by name.
      shapes: the shape of each parameter, for the lists `SHAPES` and `XLA`.
      values: by their places, the parameters whose values the block is made for.
      platform: the JAX platform, for the list `XLA`.
      parallelism: None unless the program is for a mesh.
      has_mesh: whether programs may be spread over a mesh: a session's, or a JAX caller's.
      precision: that of the operands of float32 products.
      disabled: the names of passes to leave out.
      observe: called with the name of each pass and the block that it gave.
    """

    fetches: Collection[Tensor] = ()
    shapes: Sequence[Shape] = ()
    values: Mapping[int, Array] = dataclasses.field(default_factory=dict)
    platform: str | None = None
    parallelism: Parallelism | None = None
    has_mesh: bool = False
    precision: str = FLOAT32
    disabled: Collection[str] = ()
    observe: Callable[[str, object], object] | None = None

    @property
    def pads(self) -> bool:
        """Whether a program may pad sizes that change."""
        return not self.has_mesh and BOUND not in self.disabled
