"""Ops that jflow cannot run. A graph can hold them, and only a run that needs one fails."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from jflow.graph import dtypes, registry, signatures
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.serialization.nodes import Node

INPUT_TYPES, OUTPUT_TYPES = "_input_types", "_output_types"


def is_unknown(op_type: str) -> bool:
    """Say whether an op type is neither TensorFlow's nor jflow's, such as a custom op."""
    return not signatures.exists(op_type) or INPUT_TYPES in signatures.signature(op_type).attributes


def missing(ops: Iterable[Operation]) -> list[str]:
    """Name the types of those ops that have no kernel."""
    return sorted({op.type for op in ops if op._owner is None} - registry.OPS.keys())


def declare(nodes: Mapping[str, Node]) -> None:
    """Give each unknown op a signature, and the outputs that its consumers expect."""
    expected: dict[str, dict[int, DType]] = {n.name: {} for n in nodes.values() if is_unknown(n.op)}
    for node in nodes.values() if expected else ():
        wanted = [] if node.name in expected else node.input_dtypes()
        for index, port in enumerate(node.inputs):
            if port.node in expected and (wanted or port.output not in expected[port.node]):
                expected[port.node][port.output] = wanted[index] if wanted else dtypes.float32
    for name, known in expected.items():
        node = nodes[name]
        signatures.declare(
            f"{node.op} | inputs: {INPUT_TYPES} | outputs: {OUTPUT_TYPES} | "
            f"{INPUT_TYPES}: list(type) = []; {OUTPUT_TYPES}: list(type) = [] | stateful"
        )
        count = node.checked_count(max([len(node.shapes), 1, *(index + 1 for index in known)]))
        guess = next((v for v in node.attrs.values() if isinstance(v, DType)), dtypes.float32)
        if not node.attrs.get(OUTPUT_TYPES):
            node.attrs[OUTPUT_TYPES] = tuple(known.get(index, guess) for index in range(count))
