"""Running each program on a whole mesh. Arrays get shardings, and XLA inserts the collectives.

A mesh may span processes: each sends its own devices their parts, and gets every result whole.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jflow.distributed import compression, report, urgency
from jflow.distributed.annotations import Axes, annotated
from jflow.distributed.devices import Devices
from jflow.distributed.layouts import Explicit, OneDevice
from jflow.distributed.strategy import Strategy
from jflow.distributed.variables import DATA, Shardings, describe, fixed_shape
from jflow.graph.context import DEAD, Array, is_concrete
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Loop
from jflow.runtime.placement import Layout, Owner, Placement, is_sparse
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment
from jflow.runtime.steps import Step
from jflow.runtime.store import Cell

ASSIGNMENTS = ("Assign", "AssignVariableOp")
_LOOKUPS = ("Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd")
_SCANS = ("Cumsum", "Cumprod", "CumulativeLogsumexp")


class MeshPlacement(Placement):
    """The placement of a session with a mesh, which takes no notice of `tf.device`."""

    def __init__(self, graph: Graph, strategy: Strategy, devices: Devices) -> None:
        super().__init__()
        self.strategy = strategy
        self.mesh = self._make_mesh(devices.for_mesh())
        self.shardings = Shardings(graph, self.mesh.shape, strategy.rules, strategy.fsdp)
        if strategy.gradient_dtype:
            self.shardings.check_axes(((DATA,),), "gradient_dtype")
        if devices.logs_placement:
            print(f"Device mapping:\n{describe(self.mesh.shape)} -> {self.mesh.devices.tolist()}")

    def _make_mesh(self, devices: list[Any]) -> Mesh:
        wanted = self.strategy.mesh
        if isinstance(wanted, Mesh):
            # A new Mesh has Auto axes, whose shardings XLA may choose. `jax.make_mesh`'s are not.
            return Mesh(wanted.devices, wanted.axis_names)
        count = math.prod(wanted.values())
        if count > len(devices):
            raise ValueError(
                f"The mesh {describe(wanted)} needs {count} devices, but there "
                f"{'is' if len(devices) == 1 else 'are'} only {len(devices)}. Use a smaller mesh, "
                f"or try it on virtual CPU devices with `jflow run --devices {count}`."
            )
        sizes, names = tuple(wanted.values()), tuple(wanted)
        if devices[0].platform == "tpu":  # Neighbours in the mesh should be neighbours in the pod.
            return Mesh(jax.make_mesh(sizes, names, devices=devices[:count]).devices, names)
        return Mesh(np.array(devices[:count]).reshape(sizes), names)

    def prepare(self, plan: Plan) -> None:
        self.shardings.refresh()

    def is_urgent(self, segment: Segment, values: list[Array]) -> bool:
        # The interpreter would bring a sharded variable to the host, whole.
        return self.has_sharded_variable(segment) or urgency.is_heavy(segment, values)

    def has_sharded_variable(self, segment: Segment) -> bool:
        return any(any(self.shardings.axes(cell.op)) for cell in segment.cells)

    def layout(self, segment: Segment, values: list[Array]) -> Layout:
        if is_input_pipeline(segment) and not self.has_sharded_variable(segment):
            return self.one_device()
        return self._mesh_layout(segment, values)

    def _mesh_layout(self, segment: Segment, values: list[Array]) -> Layout:
        return MeshLayout(self, segment)

    def one_device(self, remark: str = "") -> Layout:
        return OneDevice(self.mesh.local_devices[0], f"one device{remark}")


def is_input_pipeline(segment: Segment) -> bool:
    """Say whether a segment is in a function, which other threads call at their own pace."""
    region = segment.steps[-1].op._region
    while isinstance(region, Branch | Loop):
        region = region.parent
    return region is not None


class MeshLayout(Explicit):
    """Inputs are split on their first dimension, and variables as `Shardings` says."""

    def __init__(
        self, placement: MeshPlacement, segment: Segment, splits: bool = True, remark: str = ""
    ) -> None:
        self.mesh = placement.mesh
        super().__init__(self.mesh.local_devices[0].platform)
        self.size = self.mesh.size
        self._remark = remark
        self._gradient_dtype = placement.strategy.gradient_dtype
        self._replicas = self.mesh.shape.get(DATA, 1) if splits else 1
        self._axes = {cell.op: placement.shardings.axes(cell.op) for cell in segment.cells}
        self._batches = set(segment.inputs).difference(segment.flows)
        # A restored or initial value goes straight to the devices that keep its parts.
        self._destinations = {
            step.inputs[0]: cell.op
            for step in segment.steps
            if step.op.type in ASSIGNMENTS
            for cell in step.writes
        }
        self.rewrite = self._rewrite

    def sharding(self, owner: Owner, shape: tuple[int, ...]) -> NamedSharding:
        variable = owner.op if isinstance(owner, Cell) else self._destinations.get(owner)
        if variable is not None:
            return self.named(self._axes[variable] if shape == fixed_shape(variable) else ())
        is_even = self._is_batch(owner, shape) and shape[0] % self._replicas == 0
        return self.named(((DATA,),) if is_even else ())

    def _is_batch(self, slot: Owner, shape: tuple[int, ...]) -> bool:
        is_input = slot in self._batches and slot not in self._destinations
        return is_input and 0 not in shape and bool(shape) and 1 < self._replicas <= shape[0]

    def named(self, axes: Axes) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*(names or None for names in axes)))

    def constrained(self, value: Array, axes: Axes) -> Array:
        return jax.lax.with_sharding_constraint(value, self.named(axes))

    def enter(self, slot: int, value: Array) -> Array:
        # An argument must divide evenly, so a short last batch arrives whole and is split here.
        if slot in self._batches and self._is_batch(slot, value.shape):
            return self.constrained(value, ((DATA,),))
        return value

    def leave(self, owner: Owner | None, value: Array) -> Array:
        if isinstance(owner, Cell):
            return jax.lax.with_sharding_constraint(value, self.sharding(owner, value.shape))
        return self.constrained(value, ()) if self.mesh.is_multi_process else value

    def compiler_options(self, segment: Segment) -> dict[str, Any]:
        options = super().compiler_options(segment)
        if self.platform == "cpu" and jax.__version_info__ < (0, 12):
            # Once expanded, a scatter of one row into a split array corrupts the other shards.
            options["xla_disable_hlo_passes"] = "scatter_expander"
        return options

    def _rewrite(self, cx: Any, step: Step, inputs: list[Array]) -> Sequence[Array]:
        """Trace a step, with a hint wherever XLA would choose badly by itself."""
        op = step.op
        if not step.size or step.composite or any(value is DEAD for value in inputs):
            return step.evaluate(cx, inputs)
        if step.writes and is_sparse(step):
            # Send the rows. XLA would scatter into a table of zeros, and all-reduce that.
            inputs = list(map(self._whole, inputs))
        elif op.type in _LOOKUPS and self._is_sharded(op.inputs[0]._variable):
            # Send the indices to the rows, and never the table to the indices.
            inputs = [inputs[0], *map(self._whole, inputs[1:])]
            return [self._looked_up(step.evaluate(cx, inputs)[0])]
        elif op.type in _SCANS and not is_concrete(inputs[0]):
            # Before JAX 0.12, two scans along a split axis share the first one's starting value.
            inputs = [self._whole_along(inputs[0], int(inputs[1])), *inputs[1:]]
        elif self._gradient_dtype and compression.applies(step, inputs, self._replicas):
            return compression.summed(cx, step, inputs, self, self._gradient_dtype)
        outputs = step.evaluate(cx, inputs)
        axes = annotated(op)
        if axes is None or is_concrete(outputs[0]):
            return outputs
        return [self.constrained(outputs[0], axes[: outputs[0].ndim])]

    def _is_sharded(self, variable: Operation | None) -> bool:
        return any(self._axes.get(variable, ()))  # type: ignore[arg-type]

    def _whole(self, value: Array) -> Array:
        return value if is_concrete(value) else self.constrained(value, ())

    def _whole_along(self, value: Array, axis: int) -> Array:
        free = PartitionSpec.UNCONSTRAINED
        axes = (None if at == axis % value.ndim else free for at in range(value.ndim))
        sharding = NamedSharding(self.mesh, PartitionSpec(*axes))
        return jax.lax.with_sharding_constraint(value, sharding)

    def _looked_up(self, rows: Array) -> Array:
        rows = self._whole(rows)
        is_batch = rows.ndim and 1 < self._replicas <= rows.shape[0]
        return self.constrained(rows, ((DATA,),)) if is_batch else rows

    def notes(self, program: Any) -> list[str]:
        heading = f"on the mesh {describe(self.mesh.shape)}{self._remark}"
        return [heading, *report.notes(program.compile().executable, self._axes, self.mesh)]
