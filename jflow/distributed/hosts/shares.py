"""`own_data`: the rows that each host feeds, or takes from its input, become one batch.

They are joined where they enter the graph, so that every op sees the whole batch's size.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jflow.backends.xla import x64
from jflow.distributed.meshes import MeshPlacement
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.tensor import Tensor
from jflow.ir.evaluator import Environment
from jflow.ir.primitives import DATA
from jflow.ir.values import Value
from jflow.platform import peers
from jflow.runtime.execution import Execution
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment


def joining(plan: Plan, placement: MeshPlacement) -> list[Part]:
    """Give the plan's parts, with one that joins the hosts' rows after each source of data."""
    parts: list[Part] = [_Join(plan, plan.parameters, placement)]
    for part in plan.parts:
        sources = [node for node in part.nodes if node.op.definition.dequeues]
        if not sources or isinstance(part, Segment):
            parts.append(part)
            continue
        ends = [part.nodes.index(node) + 1 for node in sources]
        spans = itertools.pairwise([0, *ends, None])
        groups = [(plan.host_part, part.nodes[start:end]) for start, end in spans]
        for piece in plan.planner.chain(groups, part.live):
            parts.append(piece)
            if piece.nodes[-1] in sources:
                parts.append(_Join(plan, piece.nodes[-1].outputs, placement))
    return parts


def _refusal(tensor: Tensor, problem: str) -> errors.OpError:
    message = tensor.op._explain(f"{problem}, which jflow does not support with own_data.")
    return errors.UnimplementedError(None, tensor.op, message)


class _Join(Part):
    """A batch is a tensor whose first size the graph leaves open."""

    def __init__(self, plan: Plan, values: Sequence[Value], placement: MeshPlacement) -> None:
        super().__init__(plan.planner, (), ())
        used = (value for value in values if plan.block.uses[value])
        self._batches = {
            v: v.tensor for v in used if (v.shape or [None])[0] is None and v.tensor is not None
        }
        self._mesh = placement.mesh

    def run(self, cx: Execution, env: Environment) -> None:
        batches = {value: t for value, t in self._batches.items() if np.ndim(env[value])}
        if not (batches and peers.job.is_in_step()):
            return
        shapes = {f"the shape of '{t.name}'": str(env[value].shape) for value, t in batches.items()}
        peers.job.require_equal("joining the hosts' data", shapes)
        for value, tensor in batches.items():
            env[value] = self._joined(tensor, env[value])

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
