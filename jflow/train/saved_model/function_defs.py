"""Writing a trace of a `tf.function` as a FunctionDef, which takes what it captures last."""

from __future__ import annotations

from collections.abc import Mapping

from google.protobuf.message import Message

from jflow.eager.function import ConcreteFunction
from jflow.graph import dtypes, registry, signatures
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.serialization import attributes
from jflow.serialization.lowering import Lowering
from jflow.serialization.nodes import Node, Port
from jflow.train.saved_model import portable


def write(proto: Message, name: str, trace: ConcreteFunction) -> list[Operation]:
    """Fill in an empty FunctionDef, and give the variables and tables that it takes."""
    ops = trace.graph.get_operations()
    portable.require_portable([op for op in ops if op.type != "EagerResource"])
    captured = [op for op in ops if op.type in VARIABLE_OPS or _is_static_table(op)]
    parameters = {
        op: f"args_{at}" for at, op in enumerate([*(x.op for x in trace.inputs), *captured])
    }
    body = [op for op in ops if op not in parameters]
    for op in body:
        _check(trace.name, op)
    with trace.graph._renamed(parameters):
        nodes = Lowering(body).nodes
        effects = [op.name for op in trace._effects]
        nodes += [
            Node(
                f"result.{at}",
                "Identity",
                [Port.of(x)],
                {"T": x.dtype.base_dtype},
                effects,
                shapes=(x._shape,),
            )
            for at, x in enumerate(trace.outputs)
        ]
    declared, by_name = proto.signature, {node.name: node for node in nodes}
    declared.name, declared.is_stateful = name, True
    for op, parameter in parameters.items():
        declared.input_arg.add(name=parameter, type=op.outputs[0].dtype.as_datatype_enum)
    for at, tensor in enumerate(trace.outputs):
        declared.output_arg.add(name=f"output_{at}", type=tensor.dtype.base_dtype.as_datatype_enum)
        proto.ret[f"output_{at}"] = f"result.{at}:output:0"
    declared.control_output.extend(effects)
    proto.control_ret.update(zip(effects, effects))
    # TensorFlow would take the shape of a handle for that of its variable.
    shapes = [x._shape for x in trace.inputs] + [None] * len(captured)
    attributes.write(proto.attr["_input_shapes"], "list(shape)", shapes)
    for node in nodes:
        node.device, node.attrs = "", {k: v for k, v in node.attrs.items() if k != "_class"}
        written = node.write(proto.node_def.add(), node.attrs.get("T") is not dtypes.resource)
        written.input[: len(node.inputs)] = [_spelled(port, by_name) for port in node.inputs]
    return captured


def _is_static_table(op: Operation) -> bool:
    return op.type == "EagerResource" and getattr(op._attrs["_resource"], "is_static", False)


def _check(function: str, op: Operation) -> None:
    if op.type == "EagerResource" or registry.traits(op).makes_dataset:
        raise NotImplementedError(
            f"jflow cannot save the tf.function {function}, which uses a mutable table, a dataset "
            "or a summary writer. Pass it tensors, or use tf.saved_model.simple_save on a graph."
        )
    if op.type == "Placeholder":
        raise ValueError(op._explain(f"is not an argument of {function}, which cannot be saved."))


def _spelled(port: Port, nodes: Mapping[str, Node]) -> str:
    """A function's body refers to an output by its name, and its place in the list of that name."""
    if (node := nodes.get(port.node)) is None:
        return port.node
    outputs = signatures.signature(node.op).outputs
    spans = signatures.spans(outputs, node.attrs)
    starts = [(x.name, span.start if x.is_list else span) for x, span in zip(outputs, spans)]
    name, start = [pair for pair in starts if pair[1] <= port.output][-1]
    return f"{node.name}:{name}:{port.output - start}"
