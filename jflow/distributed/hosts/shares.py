"""`own_data`: the rows that each host feeds, or takes from its input, become one batch.

They are joined where they enter the graph, so that every op sees the whole batch's size.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jflow.distributed.meshes import MeshPlacement
from jflow.distributed.variables import DATA
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.tensor import Tensor
from jflow.platform import peers
from jflow.runtime import x64
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Part, Segment

_SOURCES = ("IteratorGetNext", "QueueDequeue")


def joining(plan: Plan, placement: MeshPlacement) -> list[Part]:
    """Give the plan's parts, with one that joins the hosts' rows after each source of data."""
    made = {slot for step in plan.steps for slot in step.outputs}
    fed = [s for s, value in enumerate(plan.frame.values) if value is None and s not in made]
    parts: list[Part] = [_Join(plan, fed, placement)]
    every_slot = range(len(plan.frame.values))
    for part in plan.parts:
        start = 0
        for end, step in enumerate(() if isinstance(part, Segment) else part.steps, 1):
            if step.op.type.startswith(_SOURCES):
                piece = Part(plan.frame, part.steps[start:end], every_slot)
                parts.append(part if len(part.steps) == 1 else piece)
                parts.append(_Join(plan, step.outputs, placement))
                start = end
        parts.append(Part(plan.frame, part.steps[start:], every_slot) if start else part)
    return parts


def _refusal(tensor: Tensor, problem: str) -> errors.OpError:
    message = tensor.op._explain(f"{problem}, which jflow does not support with own_data.")
    return errors.UnimplementedError(None, tensor.op, message)


class _Join(Part):
    """A batch is a tensor whose first size the graph leaves open."""

    def __init__(self, plan: Plan, slots: Sequence[int], placement: MeshPlacement) -> None:
        super().__init__(plan.frame, [], ())
        used = set(plan.fetches).union(*(step.inputs for step in plan.steps))
        tensors = {slot: plan.frame.tensors[slot] for slot in slots if slot in used}
        self._batches = {s: t for s, t in tensors.items() if (t._shape or [None])[0] is None}
        self._mesh = placement.mesh

    def run(self, cx: Any, values: list[Array]) -> None:
        batches = {slot: t for slot, t in self._batches.items() if np.ndim(values[slot])}
        if not (batches and peers.job.is_in_step()):
            return
        shapes = {f"the shape of '{t.name}'": str(values[s].shape) for s, t in batches.items()}
        peers.job.require_equal("joining the hosts' data", shapes)
        for slot, tensor in batches.items():
            values[slot] = self._joined(tensor, values[slot])

    def _joined(self, tensor: Tensor, rows: np.ndarray) -> Array:
        if rows.dtype.hasobject:
            raise _refusal(tensor, "gives strings that are parsed after the input pipeline")
        if any(
            op.type.startswith("Sparse") and _is_indices(tensor, op) for op in tensor._consumers
        ):
            raise _refusal(tensor, "gives a sparse tensor")
        replicas, hosts = self._mesh.shape.get(DATA, 1), peers.job.size
        if replicas % hosts or self._mesh.axis_names[0] != DATA:
            raise _refusal(
                tensor, f"is for a mesh whose first axis is not '{DATA}', over all hosts"
            )
        if len(rows) % (replicas // hosts):
            raise _refusal(tensor, f"has {len(rows)} rows for {replicas // hosts} devices")
        sharding = jax.sharding.NamedSharding(self._mesh, jax.sharding.PartitionSpec(DATA))
        with x64.enabled():
            shape = (len(rows) * hosts, *rows.shape[1:])
            return jax.make_array_from_process_local_data(sharding, rows.copy(), shape)


def _is_indices(tensor: Tensor, op: Any) -> bool:
    named = zip(op._signature.inputs, op.inputs)
    is_matrix = tensor._shape is None or len(tensor._shape) == 2
    return is_matrix and any(given is tensor and "indices" in a.name for a, given in named)
