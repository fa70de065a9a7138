"""Write the op signature table from TensorFlow 1.15's op registry.

    $TF1 tools/record_signatures.py

Only names, types and defaults are recorded. `jflow/graph/signatures.py` describes the format.
"""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python import pywrap_tensorflow
from tensorflow.python.framework import ops

TABLE = Path(__file__).resolve().parents[1] / "jflow/graph/signatures.txt"


def type_name(enum):
    return tf.as_dtype(enum).name


def argument(arg):
    kind = arg.type_attr or arg.type_list_attr or type_name(arg.type)
    count = arg.number_attr + " * " if arg.number_attr else ""
    return "{}: {}{}{}".format(arg.name, "ref " if arg.is_ref else "", count, kind)


def shape(proto):
    dims = tf.TensorShape(proto)
    return None if dims.ndims is None else tuple(dims.as_list())


READERS = {
    "string": ("s", lambda value: value.decode("latin-1")),
    "int": ("i", int),
    "float": ("f", lambda value: float(f"{value:.7g}")),
    "bool": ("b", bool),
    "type": ("type", type_name),
    "shape": ("shape", shape),
    "tensor": ("tensor", lambda value: tf.make_ndarray(value).tolist()),
    "func": ("func", lambda value: value.name),
}


def literal(kind, value):
    if kind.startswith("list("):
        field, read = READERS[kind[5:-1]]
        return [read(item) for item in getattr(value.list, field)]
    field, read = READERS[kind]
    return read(getattr(value, field))


def attribute(attr):
    text = f"{attr.name}: {attr.type}"
    if attr.HasField("allowed_values"):
        kind = "list(type)" if "type" in attr.type else "list(string)"
        text += " {" + ",".join(literal(kind, attr.allowed_values)) + "}"
    if attr.has_minimum:
        text += f" >= {attr.minimum}"
    if attr.HasField("default_value"):
        text += " = " + repr(literal(attr.type, attr.default_value)).replace(";", "\\x3b")
    return text


def line(op):
    flags = {"stateful": op.is_stateful, "gradient": op.name in ops._gradient_registry.list()}
    fields = [
        op.name,
        ", ".join(map(argument, op.input_arg)),
        ", ".join(map(argument, op.output_arg)),
        "; ".join(map(attribute, op.attr)),
        " ".join(flag for flag, is_set in flags.items() if is_set),
    ]
    return " | ".join(fields).rstrip()


def main():
    # These contrib modules register their ops when imported.
    _ = tf.contrib.rnn, tf.contrib.seq2seq, tf.contrib.image
    listing = pywrap_tensorflow.TF_GetBuffer(pywrap_tensorflow.TF_GetAllOpList())
    declared = sorted(op_def_pb2.OpList.FromString(listing).op, key=lambda op: op.name)
    TABLE.write_text("".join(line(op) + "\n" for op in declared))


if __name__ == "__main__":
    main()
