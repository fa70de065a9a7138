"""`contrib.graph_editor`: walking a graph, copying part of it, and changing what ops read."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable
from typing import Any

from jflow.graph import nest
from jflow.graph.arguments import unsupported
from jflow.graph.conversion import convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor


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
    _copy(between, copies)
    return nest.map_structure(lambda tensor: copies.get(tensor, tensor), target_ts)


def _copy(ops: Iterable[Operation], copies: dict[Tensor, Tensor]) -> dict[Operation, Operation]:
    """Give each op a twin, which reads from `copies` and adds its own outputs to them."""
    twins: dict[Operation, Operation] = {}
    for op in sorted(ops, key=lambda op: op._id):
        if op._region is not None or op._owner is not None:
            raise NotImplementedError(
                op._explain("is in a loop or branch, which cannot be copied.")
            )
        inputs = [copies.get(tensor, tensor) for tensor in op.inputs]
        twin = op.graph._add_op(op.type, inputs, dict(op._attrs), op.graph.unique_name(op.name))
        twin.control_inputs += [twins.get(control, control) for control in op.control_inputs]
        twin.device = op.device
        twins[op] = twin
        for old, new in zip(op.outputs, twin.outputs):
            copies.setdefault(old, new)
    return twins


class SubGraphView:
    """Some ops of one graph."""

    def __init__(self, inside_ops: Any = ()) -> None:
        self.ops = _ops_of(inside_ops)


class TransformerInfo:
    """Tells what a copy made of each op and tensor."""

    def __init__(self, ops: dict[Operation, Operation]) -> None:
        self._transformed_ops = ops
        self._transformed_ts = {
            old: new for op, twin in ops.items() for old, new in zip(op.outputs, twin.outputs)
        }

    def transformed(self, original: Any, missing_fn: Any = None) -> Any:
        known: dict[Any, Any] = {**self._transformed_ops, **self._transformed_ts}
        return nest.map_structure(
            lambda item: known[item] if item in known else missing_fn and missing_fn(item), original
        )


def _ops_of(items: Any) -> list[Operation]:
    if isinstance(items, Graph):
        return items.get_operations()
    if isinstance(items, SubGraphView):
        return items.ops
    ops = list(dict.fromkeys(items if isinstance(items, Iterable) else [items]))
    if others := [op for op in ops if not isinstance(op, Operation)]:
        raise TypeError(f"The graph editor needs ops here, not {others[0]!r}.")
    return ops


def _matcher(test: Any) -> Callable[[Any], Any]:
    """Turn True, a function, or a pattern that is looked for in names, into a function."""
    if test is True or callable(test):
        return lambda item: test is True or test(item)
    return lambda item: re.search(test, item.name)


def filter_ops(ops: Any, positive_filter: Any) -> list[Operation]:
    return list(filter(_matcher(positive_filter), _ops_of(ops)))


def filter_ts(ops: Any, positive_filter: Any) -> list[Tensor]:
    """Choose among the inputs of `ops`, and then their outputs."""
    ops = _ops_of(ops)
    tensors = [t for op in ops for t in op.inputs] + [t for op in ops for t in op.outputs]
    return list(filter(_matcher(positive_filter), dict.fromkeys(tensors)))


def filter_ops_from_regex(ops: Any, regex: Any) -> list[Operation]:
    return filter_ops(ops, regex)


def filter_ts_from_regex(ops: Any, regex: Any) -> list[Tensor]:
    return filter_ts(ops, regex)


def select_ops(*args: Any, graph: Graph | None = None, positive_filter: Any = True) -> Any:
    """Gather ops that are given singly, in lists, or as patterns to look for in `graph`."""
    found: list[Operation] = []
    for item in args:
        is_pattern = isinstance(item, str | re.Pattern)
        if is_pattern and graph is None:
            raise ValueError(f"Selecting ops by the pattern {item!r} needs graph=.")
        found += filter_ops(graph, item) if is_pattern else _ops_of(item)
    return filter_ops(found, positive_filter)


def sgv(*args: Any, graph: Graph | None = None) -> SubGraphView:
    return SubGraphView(select_ops(*args, graph=graph))


def copy_with_input_replacements(
    sgv: Any,
    replacement_ts: dict[Tensor, Any],
    dst_graph: Graph | None = None,
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:
    """Copy some ops. An input from outside them is kept, unless `replacement_ts` has another."""
    ops = _ops_of(sgv)
    unsupported(
        "copy_with_input_replacements",
        dst_graph=dst_graph if any(op.graph is not dst_graph for op in ops) else None,
        dst_scope=dst_scope or None,
        src_scope=src_scope or None,
    )
    inside = set(ops)
    twins = _copy(ops, {t: convert(new) for t, new in replacement_ts.items() if t.op not in inside})
    return SubGraphView(twins[op] for op in ops), TransformerInfo(twins)


def reroute_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """Have the consumers of each of `ts1` take its partner in `ts0`, and count the changes."""
    sources, replaced = ([ts] if isinstance(ts, Tensor) else list(ts) for ts in (ts0, ts1))
    if len(sources) != len(replaced):
        raise ValueError(f"reroute_ts got {len(sources)} tensors for {len(replaced)}.")
    allowed = None if can_modify is None else set(_ops_of(can_modify))
    barred = set(_ops_of(cannot_modify or ()))
    changes = []
    for new, old in zip(sources, replaced):
        if not (
            new.dtype.is_compatible_with(old.dtype) and new.shape.is_compatible_with(old.shape)
        ):
            raise ValueError(f"{new!r} cannot take the place of {old!r}.")
        for op in dict.fromkeys(old.consumers()):
            if new is not old and op not in barred and (allowed is None or op in allowed):
                changes += [(op, index, new) for index, t in enumerate(op.inputs) if t is old]
    for op, index, new in changes:
        op._update_input(index, new)
    return len(changes)


def add_control_inputs(op: Operation, cops: Any) -> None:
    controls = _ops_of(cops)
    if repeated := [control for control in controls if control in op.control_inputs]:
        raise ValueError(f"'{op.name}' waits for '{repeated[0].name}' already.")
    op._add_control_inputs(controls)
