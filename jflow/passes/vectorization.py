"""Splitting a function of one example into a part for many examples at once, and the rest.

The *head* is the nodes that can take a leading axis (see `batching_rules.py`) and need only each
other. The *tail* is all others, and still runs once for each example.

Whether the examples have one shape is known only when they come. So each node of the head finds its
rule as it runs, and takes the examples one by one if it has none for them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jflow.graph.context import Array, Context
from jflow.ir.blocks import Block, Node, needed_nodes
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ir.values import Value
from jflow.ops.random.streams import is_seeded
from jflow.passes.batching_rules import Site, find_rule
from jflow.passes.ragged_rules import RaggedRule, find_ragged_rule
from jflow.platform.rows import stacked

LARGEST_EXAMPLE_BYTES = 1 << 16
"""Beyond this, an example's arithmetic outweighs Python, and many of them outgrow the cache."""


class Shared(NamedTuple):
    """A value of the head that might have differed between examples, such as a shape."""

    value: Array


class Unsuitable(Exception):
    """These examples must go through the function one by one."""


class Vectorized(NamedTuple):
    """A function in two parts.

    Attributes:
      head: takes the number of examples, and then the function's parameters.
      varies: whether each of its results has a row for each example, or else is `Shared`.
      tail: takes one example's row of each of those, and then the parameters that do not vary. It
        is None if the head's results are the function's.
    """

    head: Block
    varies: list[bool]
    tail: Block | None


def vectorize(block: Block, varying: int) -> Vectorized:
    """The first `varying` parameters of the block differ from example to example."""
    head_nodes, varies = find_head(block, varying)
    outputs, tail = list(block.results), None
    after = block.after
    if not all(value in varies or value.constant is not None for value in (*outputs, *after)):
        # The tail computes for itself whatever does not vary.
        given = [value for value, each in varies.items() if each]
        nodes = needed_nodes(block.nodes, block.results + block.after, set(given))
        used = {*block.results, *block.after}.union(
            *(n.inputs + n.captures + n.after for n in nodes)
        )
        outputs = [value for value in given if value in used]
        tail = Block([*outputs, *block.parameters[varying:]], nodes, block.results, block.after)
        after = ()

    batched = {value: _with_rows(value) for value in block.parameters[:varying]}
    count, nodes = Value(np.dtype(np.int64), ()), []

    def renamed(values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(batched.get(value, value) for value in values)

    for node in needed_nodes(head_nodes, [*outputs, *after]):
        vary = tuple(value in batched for value in node.inputs)
        if any(vary) or any(varies[value] for value in node.outputs):
            rules = functools.cache(functools.partial(_rule, node))
            attrs = {"of": node.op.type, "vary": vary, "each": node.op, "rules": rules}
            dtypes = [None] * len(node.op.dtypes)
            op = Op(BATCHED, node.op.source, attrs, 1 + len(vary), dtypes)
            op.counters, op.pure = node.op.counters, node.op.pure
            batched.update({value: _with_rows(value) for value in node.outputs[: len(dtypes)]})
            node = node._replace(op=op, inputs=(count, *renamed(node.inputs)))
        nodes.append(node._replace(outputs=renamed(node.outputs), after=renamed(node.after)))
    head = Block([count, *renamed(block.parameters)], nodes, renamed(outputs), renamed(after))
    return Vectorized(head, [value in batched for value in outputs], tail)


def _with_rows(value: Value) -> Value:
    return value.with_shape(value.shape if value.shape is None else (None, *value.shape))


def find_head(block: Block, varying: int) -> tuple[list[Node], dict[Value, bool]]:
    """List the head's nodes, and say which of its values vary even if no shape does."""
    nodes, varies = _head_among(block.nodes, block, varying)
    if len(nodes) == len(block.nodes):
        return nodes, varies
    # An example that fails in the tail would have drawn numbers that it does not draw alone.
    return _head_among([node for node in nodes if not draws_seeded(node)], block, varying)


def draws_seeded(node: Node) -> bool:
    return bool(node.op.counters) and is_seeded(node.op.source)


def _head_among(
    candidates: Sequence[Node], block: Block, varying: int
) -> tuple[list[Node], dict[Value, bool]]:
    varies = {value: place < varying for place, value in enumerate(block.parameters)}
    nodes = []
    for node in candidates:
        op, vary = node.op, [varies.get(value, False) for value in node.inputs]
        if not all(x in varies or x.constant is not None for x in node.inputs + node.after):
            continue
        if op.composite or op.reads or op.definition.jax_only:
            continue
        is_shared, results = _is_shared(op, vary), node.outputs[: len(op.dtypes)]
        is_small = all(static_bytes(value) <= LARGEST_EXAMPLE_BYTES for value in results)
        if is_shared or (is_small and (find_rule(node, vary) or _is_light(node))):
            nodes.append(node)
            varies.update(
                dict.fromkeys(node.outputs, False) | dict.fromkeys(results, not is_shared)
            )
    return nodes, varies


def _is_shared(op: Op, vary: Sequence[bool]) -> bool:
    return (op.pure or op.type == "Assert") and bool(op.definition.shape_only or not any(vary))


def _is_light(node: Node) -> bool:
    """Say whether a node is quick enough to run on each example, for the sake of those after it."""
    sizes = map(static_bytes, node.inputs + node.outputs[: len(node.op.dtypes)])
    return node.op.pure and all(0 < size <= LARGEST_EXAMPLE_BYTES for size in sizes)


def _rule(node: Node, vary: Sequence[bool], is_ragged: bool) -> RaggedRule | None:
    if is_ragged:
        return find_ragged_rule(node, vary)
    return None if (rule := find_rule(node, vary)) is None else rule.apply


def static_bytes(value: Value) -> int:
    """Give the size of an array of numbers, or 0 if the graph does not tell."""
    return 0 if value.dtype.hasobject else (value.size or 0) * value.dtype.itemsize


@primitive("Batched")
def BATCHED(
    cx: Context,
    *operands: Array,
    each: Op,
    rules: Callable[[Sequence[bool], bool], RaggedRule | None],
    vary: Sequence[bool],
) -> Sequence[Array]:
    """Run an op on the first example with every check, and hold its rule to those results."""
    count, *inputs = operands
    vary = tuple([varies and type(x) is not Shared for x, varies in zip(inputs, vary)])
    inputs = [x.value if type(x) is Shared else _stacked_if_even(x) for x in inputs]
    example = each.run(cx, [_first(x) if varies else x for x, varies in zip(inputs, vary)])
    is_ragged = list in map(type, inputs)
    if not is_ragged and _is_shared(each, vary):
        return list(map(Shared, example))
    if any(one.nbytes > LARGEST_EXAMPLE_BYTES for one in example):
        raise Unsuitable
    site = Site(cx, each, int(count), inputs, vary, example)
    if site.count > 1 and (rule := rules(vary, is_ragged)) is not None:
        # If an example is at fault, and not the rule, it fails again below.
        with suppress(Exception):
            if (found := rule(site)) is not None:
                return [_like(*pair, site.count) for pair in zip(example, found, strict=True)]
    others = (each.run(cx, list(row)) for row in list(zip(*site.rows()))[1:])
    return [list(map(np.asarray, results)) for results in zip(example, *others)]


def _first(rows: Array) -> Array:
    return rows[0] if type(rows) is list else rows[0, ...]


def _stacked_if_even(rows: Array) -> Array:
    return rows if (array := stacked(rows)) is None else array


def _like(example: Array, many: Array, count: int) -> Array:
    if type(many) is list:
        return many
    if many.shape != (count, *example.shape):
        raise Unsuitable
    return many.astype(example.dtype, copy=False)
