"""Splitting a function of one example into a part for many examples at once, and the rest.

The *head* is the nodes that can take a leading axis (see `batching_rules.py`) and need only each
other. The *tail* is all others, and still runs once for each example.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflow.graph.context import Array, Context
from jflow.ir.blocks import Block, Node, needed_nodes
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ir.values import Value
from jflow.passes.batching_rules import Rule, Site, find_rule

LARGEST_EXAMPLE_BYTES = 1 << 16
"""Beyond this, an example's arithmetic outweighs Python, and many of them outgrow the cache."""

_SHARED = Rule(lambda site: site.example)
"""For an op whose results are the same for every example."""


class Unsuitable(Exception):
    """These examples must go through the function one by one."""


class Vectorized(NamedTuple):
    """A function in two parts.

    Attributes:
      head: takes the number of examples, and then the function's parameters.
      varies: whether each of its results has the leading axis.
      tail: takes one example's row of each of those, and then the parameters that do not vary. It
        is None if the head's results are the function's.
    """

    head: Block
    varies: list[bool]
    tail: Block | None


def vectorize(block: Block, varying: int) -> Vectorized:
    """The first `varying` parameters of the block differ from example to example."""
    rules, varies = find_head(block, varying)
    outputs, tail = list(block.results), None
    if not all(value in varies or value.constant is not None for value in outputs) or block.after:
        # The tail computes for itself whatever does not vary.
        given = [value for value, each in varies.items() if each]
        nodes = needed_nodes(block.nodes, block.results + block.after, set(given))
        used = {*block.results, *block.after}.union(
            *(n.inputs + n.captures + n.after for n in nodes)
        )
        outputs = [value for value in given if value in used]
        tail = Block([*outputs, *block.parameters[varying:]], nodes, block.results, block.after)

    batched = {
        v: v.with_shape(v.shape if v.shape is None else (None, *v.shape))
        for v in varies
        if varies[v]
    }
    count, nodes = Value(np.dtype(np.int64), ()), []
    for node in needed_nodes(list(rules), outputs):
        vary = tuple(value in batched for value in node.inputs)
        if any(vary) or rules[node] is not _SHARED:
            attrs = {"of": node.op.type, "vary": vary, "each": node.op, "rule": rules[node]}
            op = Op(BATCHED, node.op.source, attrs, 1 + len(vary), [None] * len(node.outputs))
            op.counters, op.pure = node.op.counters, node.op.pure
            inputs, results = (
                [batched.get(v, v) for v in each] for each in (node.inputs, node.outputs)
            )
            node = node._replace(op=op, inputs=(count, *inputs), outputs=tuple(results))
        nodes.append(node)
    parameters = [count, *(batched.get(value, value) for value in block.parameters)]
    head = Block(parameters, nodes, [batched.get(value, value) for value in outputs])
    return Vectorized(head, [value in batched for value in outputs], tail)


def find_head(block: Block, varying: int) -> tuple[dict[Node, Rule], dict[Value, bool]]:
    """Give the rule of each node that can be in the head, and say which of its values vary."""
    varies = {value: place < varying for place, value in enumerate(block.parameters)}
    rules, ragged = {}, set[Value]()
    for node in block.nodes:
        is_ready = all(value in varies or value.constant is not None for value in node.inputs)
        if is_ready and (rule := _rule(node, [varies.get(value, False) for value in node.inputs])):
            if not (rule.takes_ragged or ragged.isdisjoint(node.inputs)):
                continue
            ragged.update(node.outputs[at] for at in rule.ragged(node))
            rules[node] = rule
            varies.update(dict.fromkeys(node.outputs, rule is not _SHARED))
    return rules, varies


def _rule(node: Node, vary: Sequence[bool]) -> Rule | None:
    op, traits = node.op, node.op.definition
    if node.after or op.composite or op.reads or len(node.outputs) > len(op.dtypes):
        return None
    if traits.jax_only:
        return None
    if op.pure and (traits.shape_only or not any(vary)):
        return _SHARED
    if any(static_bytes(value) > LARGEST_EXAMPLE_BYTES for value in node.outputs):
        return None
    return find_rule(node, vary)


def static_bytes(value: Value) -> int:
    """Give the size of an array of numbers, or 0 if the graph does not tell."""
    return 0 if value.dtype.hasobject else (value.size or 0) * value.dtype.itemsize


@primitive("Batched")
def BATCHED(
    cx: Context, *operands: Array, each: Op, rule: Rule, vary: Sequence[bool]
) -> Sequence[Array]:
    """Run an op on the first example with every check, and hold its rule to those results."""
    count, *inputs = operands
    example = each.run(cx, [_first(x) if varies else x for x, varies in zip(inputs, vary)])
    if rule is _SHARED:
        return example
    if any(one.nbytes > LARGEST_EXAMPLE_BYTES for one in example):
        raise Unsuitable
    site = Site(cx, each, int(count), inputs, vary, example)
    pairs = list(zip(rule.apply(site), example, strict=True))
    if any(type(many) is not list and many.shape != (site.count, *x.shape) for many, x in pairs):
        raise Unsuitable
    return [many if type(many) is list else many.astype(x.dtype, copy=False) for many, x in pairs]


def _first(rows: Array) -> Array:
    return rows[0] if type(rows) is list else rows[0, ...]
