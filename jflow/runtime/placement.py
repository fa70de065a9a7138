"""`Placement`: the devices of one session.

This base class uses JAX's default device. `distributed/` has those for many devices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.backends.xla.device_map import DeviceMap
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.ir.blocks import Block

if TYPE_CHECKING:
    import jax

    from jflow.runtime.plan import Plan
    from jflow.runtime.segment import Segment


class Placement:
    """`has_accelerator` says that a variable on the default device is out of NumPy's reach.

    With `uploads_ahead`, an iterator's next batch goes to the devices while a step runs.
    """

    has_mesh = has_accelerator = uploads_ahead = False

    def __init__(self) -> None:
        self.has_started = False
        self._default = DeviceMap()

    def rewrite(self, block: Block) -> Block:
        """Change the block of a new run, before it is cut."""
        return block

    def prepare(self, plan: Plan) -> None:
        """Check a new plan before it runs, and cut it where it crosses from device to device."""

    def is_urgent(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        """Say whether to compile for these shapes at once, without interpreting first."""
        return False

    def device_of(self, op: Operation) -> jax.Device | None:
        """Give the device on which an op is placed, or None for a CPU that JAX has not started."""
        import jax

        return jax.local_devices()[0]

    def device_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        return self._default
