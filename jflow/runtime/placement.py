"""Where a session's compiled programs run. JAX starts only when the first one is needed.

These base classes use JAX's default device. `distributed/` has those for many devices.
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jflow.graph.context import Array
from jflow.runtime.steps import Step
from jflow.runtime.store import Cell

if TYPE_CHECKING:
    from jflow.runtime.plan import Plan
    from jflow.runtime.segment import Segment

AXES = "_mesh_axes"
"""The attribute of a variable or an Identity that names a mesh axis for each of its dimensions."""

_VECTOR_WIDTH = "xla_cpu_prefer_vector_width"

Owner = Cell | int
"""What a program's argument or result stands for: a variable, or a slot of the plan."""


class Placement:
    """The devices of one session."""

    def __init__(self) -> None:
        self.has_started = False
        self._default = Layout()

    def prepare(self, plan: Plan) -> None:
        """Check a new plan before it runs, and cut it where it crosses from device to device."""

    def is_urgent(self, segment: Segment, values: list[Array]) -> bool:
        """Say whether to compile for these shapes at once, without interpreting first."""
        return False

    def layout(self, segment: Segment, values: list[Array]) -> Layout:
        return self._default


class Layout:
    """Where the arrays of one program lie.

    Attributes:
      rewrite: if set, traces each step in its place, given `(cx, step, inputs)`.
    """

    rewrite: Callable[..., Any] | None = None

    def __init__(self) -> None:
        self._constants: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    @functools.cached_property
    def platform(self) -> str:
        import jax

        return jax.default_backend()

    def put(self, owner: Owner, value: Array) -> Array:
        """Copy a host array to the devices."""
        import jax

        from jflow.runtime import x64

        with x64.enabled():
            # This may alias the array, which nothing changes while a second reference holds it.
            # XLA copies such a buffer when it is first donated.
            return jax.device_put(value)

    def constant(self, slot: int, value: Array) -> Array:
        """Copy one of the graph's arrays to the devices, once for all the programs that use it."""
        found = self._constants.get(id(value))
        if found is None:
            found = self._constants.setdefault(id(value), self.put(slot, value))
        return found

    def describe(self, owner: Owner, value: Array | Cell) -> Any:
        """Give the type under which an argument is traced."""
        import jax

        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), value)

    def enter(self, slot: int, value: Array) -> Array:
        """Trace the arrival of an input."""
        return value

    def leave(self, owner: Owner | None, value: Array) -> Array:
        """Trace the departure of a result, or of the ok flag."""
        return value

    def compiler_options(self, segment: Segment) -> dict[str, Any]:
        if self.platform != "cpu":
            return {}
        import jax

        options: dict[str, Any] = {}
        if _has_wide_vectors() and _VECTOR_WIDTH not in os.environ.get("XLA_FLAGS", ""):
            options[_VECTOR_WIDTH] = 512
        if jax.__version_info__ < (0, 11):
            # Convolutions are left to Eigen: this version's YNNPACK takes half as long again.
            by_ynnpack = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
            options["xla_cpu_experimental_ynn_fusion_type"] = by_ynnpack
        if any(map(is_sparse, segment.steps)):
            # Without this, XLA copies a table whose reads it cannot order before the scatter.
            options["xla_cpu_copy_insertion_use_region_analysis"] = True
        return options

    def caller(
        self, jitted: Callable[..., Any], executable: Any, owners: list[Owner]
    ) -> Callable[..., Any]:
        """Return `call(donated, others)`, whose arguments stand for `owners` in turn."""
        return jitted

    def notes(self, program: Any) -> list[str]:
        """Give the lines that `explain` shows for a program."""
        return []


@functools.cache
def _has_wide_vectors() -> bool:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as processors:
        return " avx512f" in next((line for line in processors if line.startswith("flags")), "")
    return False


def is_sparse(step: Step) -> bool:
    return "Scatter" in step.op.type or "Sparse" in step.op.type
