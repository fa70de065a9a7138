"""`contrib.graph_editor`: walking a graph, and copying part of it onto other inputs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

from jflow._src.graph import nest
from jflow._src.graph.arguments import unsupported
from jflow._src.graph.conversion import convert
from jflow._src.graph.operation import Operation
from jflow._src.graph.tensor import Tensor


def _walk(
    seeds: list[Operation],
    neighbours: Callable[[Operation], Iterable[Operation]],
    inclusive: bool,
    within_ops: Any,
    within_ops_fn: Any,
) -> list[Operation]:
    allowed = set(within_ops or ())
    found = dict.fromkeys(op for op in seeds if not allowed or op in allowed)
    pending = collections.deque(found)
    while pending:
        for op in neighbours(pending.popleft()):
            is_within = (not allowed or op in allowed) and (not within_ops_fn or within_ops_fn(op))
            if is_within and op not in found:
                found[op] = None
                pending.append(op)
    return [op for op in found if inclusive or op not in seeds]


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> list[Operation]:
    stops = set(stop_at_ts)

    def producers(op: Operation) -> list[Operation]:
        controls = op.control_inputs if control_inputs else []
        return [tensor.op for tensor in op.inputs if tensor not in stops] + controls

    seeds = [getattr(seed, "op", seed) for seed in nest.flatten(seed_ops)]
    return _walk(seeds, producers, inclusive, within_ops, within_ops_fn)


def get_forward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_outputs: Any = None,
) -> list[Operation]:
    unsupported("get_forward_walk_ops", control_outputs=control_outputs)
    stops = set(stop_at_ts)

    def consumers(item: Operation | Tensor) -> list[Operation]:
        tensors = item.outputs if isinstance(item, Operation) else [item]
        return [op for tensor in tensors if tensor not in stops for op in tensor.consumers()]

    seeds: list[Operation] = []
    for seed in nest.flatten(seed_ops):
        seeds += [seed] if isinstance(seed, Operation) else consumers(seed)
    return _walk(seeds, consumers, inclusive, within_ops, within_ops_fn)


def graph_replace(
    target_ts: Any,
    replacement_ts: dict[Tensor, Any],
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:
    """Build `target_ts` again, with each key of `replacement_ts` replaced by its value."""
    unsupported("graph_replace", dst_scope=dst_scope or None, src_scope=src_scope or None)
    copies = {old: convert(new) for old, new in replacement_ts.items()}
    needed = get_backward_walk_ops(target_ts, stop_at_ts=copies)
    between = set(needed).intersection(get_forward_walk_ops(list(copies), within_ops=needed))
    if not between:
        raise ValueError("Targets and replacements are not connected.")
    for op in sorted(between, key=lambda op: op._id):
        if op._region is not None or op._owner is not None:
            raise NotImplementedError(
                op._explain("is in a loop or branch, which cannot be copied.")
            )
        inputs = [copies.get(tensor, tensor) for tensor in op.inputs]
        twin = op.graph._add_op(op.type, inputs, dict(op._attrs), op.graph.unique_name(op.name))
        twin.control_inputs += op.control_inputs
        twin.device = op.device
        for old, new in zip(op.outputs, twin.outputs):
            copies.setdefault(old, new)
    return nest.map_structure(lambda tensor: copies.get(tensor, tensor), target_ts)
