"""Running each program on a whole mesh. Arrays get shardings, and XLA inserts the collectives.

A mesh may span processes: each sends its own devices their parts, and gets every result whole.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jflow.backends.cells import Cell
from jflow.backends.xla.device_map import DISABLED_PASSES, DeviceMap, Owner
from jflow.distributed import dry_run, report, shards
from jflow.distributed.device_maps import Explicit, OneDevice
from jflow.distributed.devices import HOST, Devices
from jflow.distributed.strategy import Strategy
from jflow.distributed.variables import Shardings, describe, fixed_shape
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.ir.blocks import Block
from jflow.ir.primitives import DATA, Axes
from jflow.ir.values import Kind
from jflow.passes.target import Parallelism
from jflow.platform import peers
from jflow.runtime.placement import Placement
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment


class MeshPlacement(Placement):
    """The placement of a session with a mesh, which takes no notice of `tf.device`."""

    has_mesh = True

    def __init__(self, graph: Graph, strategy: Strategy, devices: Devices) -> None:
        super().__init__()
        self.strategy = strategy
        self.mesh = self._make_mesh(devices.for_mesh())
        _check_jax_version(self.mesh)
        self.has_accelerator, self._cpu = devices.default != HOST, devices.by_name[HOST]
        # Hosts compare what they are fed, and so need it in their own memory.
        self.uploads_ahead = self.has_accelerator and peers.job is None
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
        if devices[0].platform == "tpu":
            return Mesh(arranged_in_pod(wanted, devices[:count]), names)
        return Mesh(np.array(devices[:count]).reshape(sizes), names)

    def rewrite(self, block: Block) -> Block:
        self._refresh()
        return shards.restoring(shards.saving(block), self._sharding)

    def _refresh(self) -> None:
        self.shardings.refresh()

    def prepare(self, plan: Plan) -> None:
        self._refresh()

    def _sharding(self, variable: Operation) -> NamedSharding | None:
        axes = self.shardings.axes(variable)
        return _named(self.mesh, axes) if any(axes) else None

    def is_urgent(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        # The interpreter would bring a sharded variable to the host, whole.
        return self.has_sharded_variable(segment) or dry_run.is_heavy(segment, inputs)

    def has_sharded_variable(self, segment: Segment) -> bool:
        return any(any(self.shardings.axes(cell.op)) for cell in segment.cells)

    def device_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        if segment.is_input_pipeline and not self.has_sharded_variable(segment):
            return self.on_host()
        return self._mesh_map(segment, inputs)

    def _mesh_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        return MeshMap(self, segment)

    def on_host(self) -> DeviceMap:
        return OneDevice(self._cpu, "one device") if self.has_accelerator else self.one_device()

    def one_device(self, remark: str = "") -> DeviceMap:
        return OneDevice(self.mesh.local_devices[0], f"one device{remark}")


def _named(mesh: Mesh, axes: Axes) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*(names or None for names in axes)))


def _clamps_merged_slices() -> bool:
    """Before JAX 0.12, XLA merges a slice of a slice without clamping its start.

    A scatter of one row that it has turned into slices then corrupts the shards that lack the row.
    """
    return jax.__version_info__ >= (0, 12)


def _check_jax_version(mesh: Mesh) -> None:
    platform = mesh.local_devices[0].platform
    # Only for these is it known which pass `MeshMap.compiler_options` must leave out.
    if mesh.size > 1 and platform not in ("cpu", "gpu") and not _clamps_merged_slices():
        raise ValueError(
            f"A mesh of {platform.upper()}s needs JAX 0.12 or later. In {jax.__version__}, an "
            "update of one row of a split array can corrupt other rows. Upgrade JAX, which needs "
            "Python 3.12 or later, or use one device."
        )


def arranged_in_pod(sizes: Mapping[str, int], chips: Sequence[jax.Device]) -> np.ndarray:
    """Make neighbours in the pod neighbours in the mesh. Only the data axis spans slices."""
    slices = len({getattr(chip, "slice_index", 0) for chip in chips})
    if slices == 1:
        return mesh_utils.create_device_mesh(
            [*sizes.values()], chips, allow_split_physical_axes=True
        )
    if sizes.get(DATA, 1) % slices:
        raise ValueError(
            f"The mesh {describe(sizes)} spans {slices} slices, so it needs a '{DATA}' axis whose "
            f"size is a multiple of {slices}. The network between slices is too slow for another."
        )
    across = [slices if name == DATA else 1 for name in sizes]
    within = [size // count for size, count in zip(sizes.values(), across)]
    return mesh_utils.create_hybrid_device_mesh(
        within, across, chips, allow_split_physical_axes=True
    )


class MeshMap(Explicit):
    """Inputs are split on their first dimension, and variables as `Shardings` says."""

    mesh: Mesh

    def __init__(
        self, placement: MeshPlacement, segment: Segment, splits: bool = True, remark: str = ""
    ) -> None:
        self.mesh = placement.mesh
        super().__init__(self.mesh.local_devices[0].platform)
        self.size = self.mesh.size
        self._remark = remark
        self._replicas = self.mesh.shape.get(DATA, 1) if splits else 1
        self._axes = {cell.op: placement.shardings.axes(cell.op) for cell in segment.cells}
        self._batches = {v for v in segment.parameters if v.kind is not Kind.TENSOR_ARRAY}
        # A restored or initial value goes straight to the devices that keep its parts.
        assignments = (node for node in segment.optimized.nodes if node.op.definition.assigns)
        self._destinations = {n.inputs[0]: cell.op for n in assignments for cell in n.op.writes}
        sharded = {variable for variable, axes in self._axes.items() if any(axes)}
        self.parallelism = Parallelism(self._replicas, sharded, placement.strategy.gradient_dtype)

    def sharding(self, owner: Owner, shape: tuple[int, ...]) -> NamedSharding:
        variable = owner.op if isinstance(owner, Cell) else self._destinations.get(owner)
        if variable is not None:
            return self.named(self._axes[variable] if shape == fixed_shape(variable) else ())
        is_even = self._is_batch(owner, shape) and shape[0] % self._replicas == 0
        return self.named(((DATA,),) if is_even else ())

    def _is_batch(self, owner: Owner, shape: tuple[int, ...]) -> bool:
        is_input = owner in self._batches and owner not in self._destinations
        return is_input and 0 not in shape and bool(shape) and 1 < self._replicas <= shape[0]

    def named(self, axes: Axes) -> NamedSharding:
        return _named(self.mesh, axes)

    def constrained(self, value: Array, axes: Axes) -> Array:
        return jax.lax.with_sharding_constraint(value, self.named(axes))

    def enter(self, owner: Owner, value: Array) -> Array:
        # An argument must divide evenly, so a short last batch arrives whole and is split here.
        if owner in self._batches and self._is_batch(owner, value.shape):
            return self.constrained(value, ((DATA,),))
        return value

    def leave(self, owner: Owner | None, value: Array) -> Array:
        if isinstance(owner, Cell):
            return jax.lax.with_sharding_constraint(value, self.sharding(owner, value.shape))
        return self.constrained(value, ()) if self.mesh.is_multi_process else value

    def compiler_options(self, block: Block) -> dict[str, Any]:
        options = super().compiler_options(block)
        if self.size > 1 and (self.platform == "gpu" or not _clamps_merged_slices()):
            # This pass turns a scatter of one row into slices. For a GPU, those gather the table.
            disabled = [options.get(DISABLED_PASSES), "scatter_expander"]
            options[DISABLED_PASSES] = ",".join(filter(None, disabled))
        return options

    def notes(self, program: Any) -> list[str]:
        heading = f"on the mesh {describe(self.mesh.shape)}{self._remark}"
        return [heading, *report.notes(program.compile().executable, self._axes, self.mesh)]
