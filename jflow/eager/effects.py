"""Keeping a function's effects in the order in which its Python made them, and running them all.

Only ops that could notice each other are ordered: the uses of one variable, and the ops with other
effects, such as printing or taking from a queue.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

from jflow.graph import registry
from jflow.graph.conversion import constant
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.regions import Branch, Conditional, Loop, Region
from jflow.graph.subgraph import Node
from jflow.graph.tensor import Tensor
from jflow.ir.pruning import ref_places
from jflow.ops.control import loops
from jflow.ops.control.conditionals import conditional_result

Uses = dict[Operation | None, bool]
"""For each variable, and None for all else, whether it is changed."""


def in_order(ops: Sequence[Operation]) -> list[Operation]:
    """Add control inputs among `ops`, which were built here, and give those to wait for."""
    root = get_default_graph()._scopes.region
    nodes: dict[Region | None, dict[Node, Uses]] = collections.defaultdict(dict)
    for op in ops:
        node: Node = op
        region, uses = op._region, _uses(op)
        while uses:
            known = nodes[region].setdefault(node, {})
            known.update({key: changes or known.get(key, False) for key, changes in uses.items()})
            if region is root or not isinstance(region, Branch | Loop):
                break
            node, region = (
                region.conditional if isinstance(region, Branch) else region,
                region.parent,
            )

    def chain(region: Region | None) -> list[Operation]:
        written: dict[Operation | None, Operation] = {}
        read = collections.defaultdict[Operation | None, list[Operation]](list)
        for node, uses in nodes[region].items():
            earlier = [written[key] for key in uses if key in written]
            earlier += [op for key, changes in uses.items() if changes for op in read.pop(key, ())]
            node.control_inputs = list(dict.fromkeys([*node.control_inputs, *earlier]))
            if isinstance(node, Conditional):
                end = conditional_result(node, [_after(b, chain(b)) for b in node.branches]).op
            else:
                end = _end_of_loop(node, chain(node)) if isinstance(node, Loop) else node
            for key, changes in uses.items():
                if changes:
                    written[key] = end
                else:
                    read[key].append(end)
        # A later write, outside a branch or a loop, has to wait for the reads inside too.
        reads = [] if region is root else [op for each in read.values() for op in each]
        return list(dict.fromkeys([*written.values(), *reads]))

    return chain(root)


def _uses(op: Operation) -> Uses:
    traits = registry.traits(op)
    if op._owner is not None or op.type in VARIABLE_OPS:
        return {}
    places = ref_places(op, traits)
    uses: Uses = {}
    for place, tensor in enumerate(op.inputs):
        if tensor._variable is not None and (tensor.dtype.name == "resource" or place in places):
            uses[tensor._variable] = places.get(place, False) or uses.get(tensor._variable, False)
    is_private = traits.flows or traits.placeholder or traits.makes_dataset
    is_random = traits.state is not None and not traits.host
    if uses or is_private or is_random or not registry.is_stateful(op):
        return uses
    return {None: traits.always_runs or not traits.read_only}


def _after(region: Region, ops: Sequence[Operation]) -> Tensor:
    graph = get_default_graph()
    with graph._inside(region), graph.control_dependencies(ops):
        return constant(True, name="effects")


def _end_of_loop(loop: Loop, ops: Sequence[Operation]) -> Operation:
    flag = loops.add_variable(loop, constant(True, name="effects"), (), "effects")
    loops.set_next(flag, _after(loop, ops))
    return loops.output(loop, "LoopResult", flag, "effects").op
