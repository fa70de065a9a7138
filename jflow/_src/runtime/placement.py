"""Where a session's compiled programs run. JAX starts only when the first one is needed."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from jflow._src.graph.context import Array
from jflow._src.runtime.store import Cell


class Placement:
    """JAX's default device."""

    def __init__(self) -> None:
        self.has_started = False
        self._constants: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    @functools.cached_property
    def platform(self) -> str:
        import jax

        return jax.default_backend()

    def variable(self, cell: Cell) -> Array:
        """Copy a variable's host array to the device."""
        return _put(cell.read())

    def constant(self, value: Array) -> Array:
        """Copy one of the graph's arrays to the device, once for all the programs that use it."""
        found = self._constants.get(id(value))
        return self._constants.setdefault(id(value), _put(value)) if found is None else found

    def describe(self, value: Array | Cell) -> Any:
        """Give the shape and dtype under which an argument is traced."""
        import jax

        return jax.ShapeDtypeStruct(value.shape, value.dtype)

    def jit_options(self, segment: Any) -> dict[str, Any]:
        scatters = any("Scatter" in s.op.type or "Sparse" in s.op.type for s in segment.steps)
        if self.platform == "cpu" and scatters:
            # Without this, XLA copies a table whose reads it cannot order before the scatter.
            return {"compiler_options": {"xla_cpu_copy_insertion_use_region_analysis": True}}
        return {}


def _put(value: Array) -> Array:
    import jax

    with jax.enable_x64(True):
        return jax.numpy.array(value, copy=True)
