"""Graphs of one op whose dtypes fit its signature, and whose shapes and attributes are at random.

No change to the bytes of another graph would find the shape rules of so many ops.
"""

import numpy as np

import jflow as tf
from jflow.data import kernels as dataset_kernels
from jflow.formats import protos
from jflow.graph import registry, signatures
from jflow.serialization.nodes import Node, Port

dataset_kernels.register_all()
OP_TYPES = sorted(filter(signatures.exists, registry.OPS))

_NUMBERS = [0, 1, 1, 1, 2, 2, 3, 4, -1, -2, 2**31 - 1, -(2**31)]


def _shape(generator, sizes=(0, 1, 2, 2, 3, None)):
    return tuple(generator.choices(sizes, k=generator.choice([0, 0, 1, 1, 2, 2, 3, 4, 5])))


def _array(generator, dtype):
    shape = _shape(generator, (0, 1, 2, 2, 3))
    values = generator.choices(
        [b"", b"a"] if dtype == tf.string else _NUMBERS, k=int(np.prod(shape))
    )
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype.as_numpy_dtype).reshape(shape)


def _value(generator, kind, allowed):
    if kind.startswith("list("):
        count = generator.choice([0, 1, 2, 3, 4, 4, 5])
        return tuple(_value(generator, kind[5:-1], allowed) for _ in range(count))
    if kind == "shape":
        return _shape(generator) if generator.random() < 0.8 else None
    if kind == "tensor":
        return _array(generator, tf.float32)
    choices = {
        "type": [tf.float32, tf.int32, tf.int64, tf.string, tf.bool],
        "string": ["", "NHWC", "a"],
        "bool": [False, True],
        "func": [protos.NameAttrList(name="f")],
    }
    return generator.choice(allowed or choices.get(kind, _NUMBERS))


def graph_of(op_type, generator):
    """Return a serialized GraphDef."""
    node, graph_def = Node("op", op_type), protos.GraphDef(versions={"producer": 134})
    for name, attribute in signatures.signature(op_type).attributes.items():
        if attribute.default is signatures.REQUIRED or generator.random() < 0.4:
            node.attrs[name] = _value(generator, attribute.kind, attribute.allowed)
        else:
            node.attrs[name] = attribute.default
    for argument in signatures.signature(op_type).inputs:
        if argument.count_attr:
            node.attrs[argument.count_attr] = generator.randrange(4)
    for index, dtype in enumerate(node.input_dtypes()):
        source = Node(f"input{index}", "Placeholder", attrs={"dtype": dtype.base_dtype})
        if dtype == dtype.base_dtype and dtype.is_numpy_compatible and generator.random() < 0.6:
            source.op, source.attrs["value"] = "Const", _array(generator, dtype)
        else:
            source.op = source.op if dtype == dtype.base_dtype else "VariableV2"
            source.attrs["shape"] = _value(generator, "shape", None)
        source.write(graph_def.node.add())
        node.inputs.append(Port(source.name))
    node.write(graph_def.node.add())
    return graph_def.SerializeToString()
