"""Rewriting the nodes of older or partitioned graphs into the ops that jflow runs."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from jflow.graph import dtypes, signatures
from jflow.serialization.nodes import Node, Port

Nodes = dict[str, Node]

_REFERENCE_FORMS = {f"Ref{op}": op for op in ("Enter", "Exit", "Merge", "NextIteration", "Switch")}
# The debugger adds these, and without it they only pass a value on.
_WATCHES = ("Copy", "CopyHost", "DebugGradientIdentity", "DebugIdentity")
_ARRAY_VERBS = (
    "",
    "Close",
    "Concat",
    "Gather",
    "Grad",
    "Read",
    "Scatter",
    "Size",
    "Split",
    "Write",
)
_ARRAY_OPS = {
    f"TensorArray{verb}{version}": f"TensorArray{verb}V3"
    for verb in _ARRAY_VERBS
    for version in ("", "V2")
}
# These change only how fast a dataset is read, and where.
_TUNING = (
    "AssertNextDataset",
    "MaxIntraOpParallelismDataset",
    "ModelDataset",
    "NonSerializableDataset",
    "OptimizeDataset",
    "PrivateThreadPoolDataset",
    "ThreadPoolDataset",
    "UnwrapDatasetVariant",
    "WrapDatasetVariant",
)
_PASSING = ("Enter", "Exit", "Identity", "Merge", "Switch")
_ARRAY_UPDATES = ("TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")

# Up to this GraphDef version, a placeholder without a shape was stored with a scalar's.
_LAST_WITHOUT_UNKNOWN_RANK = 21


def upgrade(nodes: Nodes, producer: int) -> None:
    for node in list(nodes.values()):
        node.op = _REFERENCE_FORMS.get(node.op, node.op)
        if node.op in _WATCHES:
            _become(node, "Identity", node.inputs)
        if node.op.startswith("Experimental") and node.op in signatures.TENSORFLOW_OPS:
            _drop_prefix(node)
        if node.op == "MapAndBatchDataset":
            _split_map_and_batch(nodes, node)
        if node.op == "RepeatDataset":
            _fuse_shuffle(nodes, node)
        if node.op in _TUNING:
            _become(node, "Identity", node.inputs[:1], T=dtypes.variant)
        is_old = node.op == "Placeholder" and producer <= _LAST_WITHOUT_UNKNOWN_RANK
        if (is_old or node.op == "Variable") and node.attrs["shape"] == ():
            node.attrs["shape"] = node.shapes[0] if node.shapes else None
    _join_partitions(nodes)
    _upgrade_arrays(nodes)


def _become(node: Node, op: str, inputs: list[Port], **attrs: Any) -> Node:
    declared = signatures.signature(op).attributes
    kept = {name: node.attrs.get(name, attribute.default) for name, attribute in declared.items()}
    node.op, node.inputs, node.attrs = op, inputs, kept | attrs
    return node


def _drop_prefix(node: Node) -> None:
    """TensorFlow 1.15 renamed the dataset ops that had been experimental."""
    if signatures.exists(op := node.op.removeprefix("Experimental")):
        _become(node, op, node.inputs)


def _split_map_and_batch(nodes: Nodes, node: Node) -> None:
    *sources, size, calls, drops = node.inputs
    attrs = node.attrs | {"output_shapes": tuple(s and s[1:] for s in node.attrs["output_shapes"])}
    calls = _helper(nodes, node, "Cast", [calls], SrcT=dtypes.int64, DstT=dtypes.int32)
    mapped = _helper(nodes, node, "ParallelMapDataset", [*sources, calls], **attrs)
    _become(node, "BatchDatasetV2", [mapped, size, drops])


def _fuse_shuffle(nodes: Nodes, repeat: Node) -> None:
    """TensorFlow does this as the pipeline starts, which decides the order that a seed gives."""
    source, count = repeat.inputs
    shuffle = nodes.get(source.node)
    if shuffle and shuffle.op == "ShuffleDataset" and shuffle.attrs["reshuffle_each_iteration"]:
        _become(repeat, "ShuffleAndRepeatDataset", [*shuffle.inputs, count])


def _join_partitions(nodes: Nodes) -> None:
    """Make each Send and Recv an edge. A Recv without a Send is for the client to feed."""
    sends = [node for node in nodes.values() if node.op in ("_Send", "_HostSend")]
    by_tensor = {node.attrs["tensor_name"]: node for node in sends}
    for node in nodes.values():
        if node.op in ("_Recv", "_HostRecv"):
            dtype, send = node.attrs["tensor_type"], by_tensor.get(node.attrs["tensor_name"])
            if send is None:
                _become(node, "Placeholder", [], dtype=dtype)
            else:
                _become(node, "Identity", [Port(send.name)], T=dtype)
    for node in sends:
        _become(node, "Identity", node.inputs)


def _helper(nodes: Nodes, user: Node, op: str, inputs: list[Port], **attrs: Any) -> Port:
    name = f"{user.name}/{op}"
    while name in nodes:
        name += "_"
    nodes[name] = _become(Node(name, op), op, inputs, **attrs)
    return Port(name)


def _indices(nodes: Nodes, user: Node, count: Port) -> Port:
    zero, one = (
        _helper(nodes, user, "Const", [], dtype=dtypes.int32, value=np.array(value, np.int32))
        for value in (0, 1)
    )
    return _helper(nodes, user, "Range", [zero, count, one])


def _upgrade_arrays(nodes: Nodes) -> None:
    """Before V3 a TensorArray's handle was a string, and its first flow was a constant."""
    whole = ("TensorArrayPack", "TensorArrayUnpack")
    old = [node for node in nodes.values() if node.op in _ARRAY_OPS or node.op in whole]
    for node in old:
        handle, flow = node.inputs[0], node.inputs[-1]
        if node.op == "TensorArrayPack":
            indices = _indices(
                nodes, node, _helper(nodes, node, "TensorArraySizeV3", [handle, flow])
            )
            _become(node, "TensorArrayGatherV3", [handle, indices, flow])
        elif node.op == "TensorArrayUnpack":
            value, int32 = node.inputs[1], dtypes.int32
            shape = _helper(nodes, node, "Shape", [value], T=node.attrs["T"])
            zero = _helper(nodes, node, "Const", [], dtype=int32, value=np.array(0, np.int32))
            count = _helper(nodes, node, "Gather", [shape, zero], Tparams=int32, Tindices=int32)
            _become(
                node, "TensorArrayScatterV3", [handle, _indices(nodes, node, count), value, flow]
            )
        elif node.op in _ARRAY_OPS:
            _become(node, _ARRAY_OPS[node.op], node.inputs)
    flows: dict[str, list[Node]] = collections.defaultdict(list)
    for node in old:
        if len(node.inputs) > 1:
            array, flow_start = _origin(nodes, node.inputs[0]), _origin(nodes, node.inputs[-1])
            if array and flow_start and (array.op, flow_start.op) == ("TensorArrayV3", "Const"):
                flows[array.name].append(flow_start)
    for name, starts in flows.items():
        for start in starts:
            _become(start, "Identity", [Port(name, 1)], T=dtypes.float32)


def _origin(nodes: Nodes, port: Port) -> Node | None:
    """Follow a handle or a flow back to the node that made it."""
    seen: set[Node] = set()
    node = nodes.get(port.node)
    while node is not None and node not in seen and node.op in (*_PASSING, *_ARRAY_UPDATES):
        seen.add(node)
        node = nodes.get(node.inputs[0 if node.op in _PASSING else -1].node)
    return node
