"""`DeviceMap`: where the arrays of one program lie. JAX is imported only when that is asked.

This base class uses JAX's default device. `distributed/` has those for many devices.
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from jflow.backends.cells import Cell
from jflow.graph.context import Array
from jflow.ir.blocks import Block
from jflow.ir.values import Value, Variable
from jflow.passes.fusion import FUSION_BARRIER
from jflow.passes.target import Parallelism

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from jflow.backends.xla.tracing import Trace

DISABLED_PASSES = "xla_disable_hlo_passes"

# In bytes, of all the values that it computes.
_LARGE_STEP = 1 << 30

_VECTOR_WIDTH = "xla_cpu_prefer_vector_width"

Owner = Cell | Value
"""What a program's argument or result stands for: a variable, or a value of the plan."""


class DeviceMap:
    """`mesh` and `parallelism` are None unless the program is spread over a mesh."""

    mesh: Mesh | None = None
    parallelism: Parallelism | None = None

    def __init__(self) -> None:
        self._constants: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    @functools.cached_property
    def platform(self) -> str:
        import jax

        return jax.default_backend()

    @property
    def is_apart(self) -> bool:
        """Whether the host has anything to gain by going on while a program runs."""
        return self.platform != "cpu"

    def put(self, owner: Owner, value: Array) -> Array:
        """Copy a host array to the devices."""
        import jax

        from jflow.backends.xla import x64

        with x64.enabled():
            # This may alias the array, which nothing changes while a second reference holds it.
            # XLA copies such a buffer when it is first donated.
            return jax.device_put(value)

    def constant(self, owner: Value, value: Array) -> Array:
        """Copy one of the graph's arrays to the devices, once for all the programs that use it."""
        found = self._constants.get(id(value))
        if found is None:
            found = self._constants.setdefault(id(value), self.put(owner, value))
        return found

    def describe(self, owner: Owner, value: Array | Cell) -> Any:
        """Give the type under which an argument is traced."""
        import jax

        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), value)

    def begin(
        self, variables: Mapping[Variable, Array | None], lengths: dict[Any, int], pads: bool
    ) -> Trace:
        """Make the context in which the program is traced."""
        from jflow.backends.xla.bounded.tracing import BoundedTrace
        from jflow.backends.xla.tracing import Trace

        cx = (BoundedTrace if pads else Trace)(variables, self.platform, lengths)
        cx.mesh = self.mesh
        return cx

    def enter(self, owner: Owner, value: Array) -> Array:
        """Trace the arrival of an input."""
        return value

    def leave(self, owner: Owner | None, value: Array) -> Array:
        """Trace the departure of a result, or of the ok flag."""
        return value

    def compiler_options(self, block: Block) -> dict[str, Any]:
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
        if jax.__version_info__ < (0, 11) and FUSION_BARRIER.type in block.op_types:
            options[DISABLED_PASSES] = "cse_barrier_expander"
        values = (value for node in block.nodes for value in node.outputs)
        if sum([(value.size or 0) * value.dtype.itemsize for value in values]) > _LARGE_STEP:
            # The usual order, which lets more ops run at once, needs a third more memory.
            options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
        if block.writes:
            # Without this, XLA copies each variable whose reads it cannot order before the write.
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
