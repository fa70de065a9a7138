"""A row of the table, and how to build it in either library. This also runs on Python 3.7."""

import inspect
import json
import lzma
from pathlib import Path

import numpy as np
from sweep_inputs import Data, other

HERE = Path(__file__).resolve().parent
ANSWERS = HERE / "answers.json.xz"

FLOATS = "float32 float64 float16 bfloat16 "
COMPLEX = "complex64 complex128 "
INTEGERS = "int32 int64 int8 int16 uint8 uint16 uint32 uint64 "
EVERY = FLOATS + COMPLEX + INTEGERS + "bool string "
REAL = FLOATS + INTEGERS
DIFFERENTIATED = ("float32", "float16", "complex64")


class Row:
    """One call of one op, to be tried in each of `dtypes` that TensorFlow has a kernel for.

    An input is `Data`, a tuple for a list of tensors, or a literal whose dtype is fixed. An
    attribute may be a function of the dtype.

    Attributes:
      gradient: the gradient that flows back into the first output, or None to ask for none.
      outputs: how many outputs to compare, where TensorFlow leaves the rest unset.
    """

    def __init__(self, op_type, inputs, dtypes=EVERY, gradient=other, outputs=None, **attributes):
        self.op_type, self.inputs, self.attributes = op_type, inputs, attributes
        self.dtypes, self.gradient, self.outputs = dtypes.split(), gradient, outputs
        shown = [_show(value) for value in inputs]
        shown += [f"{name}={value}" for name, value in attributes.items() if not callable(value)]
        shown += [] if gradient is other else [f"gradient={gradient}"]
        shown += [] if dtypes in (EVERY, "float32") else [f"from {self.dtypes[0]}"]
        self.name = f"{op_type}({', '.join(shown)})"


def _show(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}:{value.tolist() if 0 < value.size < 20 else value.shape}"
    return f"({', '.join(map(_show, value))})" if isinstance(value, tuple) else repr(value)


class Table(list):
    def every(self, op_types, *inputs, **keywords):
        """Add a row for each op, in every dtype."""
        self.extend(Row(op, inputs, **keywords) for op in op_types.split())

    def once(self, op_types, *inputs, **keywords):
        """Add rows about shapes, axes or errors, where one dtype says it all."""
        self.every(op_types, *inputs, dtypes="float32", **keywords)


def _literal(value):
    if isinstance(value, np.ndarray):
        return value
    array = np.array(value)
    return array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))


# Each says how to give an input, from its position and whether it is `Data`.
FEEDINGS = {
    "data fed": lambda position, is_data: "fed" if is_data else "constant",
    "shapes unknown": lambda position, is_data: "unshaped",
    "first fed": lambda position, is_data: "constant" if position else "fed",
    "first constant": lambda position, is_data: "fed" if position else "constant",
}


class Trial:
    """A row in one dtype, built in the default graph of the module `tf`."""

    def __init__(self, tf, row, dtype, feeding="data fed"):
        self.tf, self.dtype, self.feeding = tf, tf.as_dtype(dtype), FEEDINGS[feeding]
        self.feeds, self.sources, self.count = {}, [], 0
        self.row = row
        build = getattr(tf.raw_ops, row.op_type)
        names = inspect.signature(build).parameters
        arguments = dict(zip(names, map(self._input, row.inputs)))
        for name, value in row.attributes.items():
            arguments[name] = value(self.dtype) if callable(value) else value
        self.outputs = tf.nest.flatten(build(**arguments))[: row.outputs]

    def _input(self, value):
        if isinstance(value, tuple):
            return [self._input(item) for item in value]
        is_data = isinstance(value, Data)
        array = value.array(self.dtype) if is_data else _literal(value)
        dtype = self.dtype if is_data else self.tf.as_dtype(array.dtype)
        way = self.feeding(self.count, is_data)
        self.count += 1
        if way == "constant":
            tensor = self.tf.constant(array, dtype)
        else:
            tensor = self.tf.placeholder(dtype, array.shape if way == "fed" else None)
            self.feeds[tensor] = array
        if is_data:
            self.sources.append(tensor)
        return tensor

    def gradients(self, shape):
        """Differentiate a weighted sum of the first output, which has `shape`, by each `Data`."""
        tf, y = self.tf, self.outputs[0]
        weights = tf.constant(self.row.gradient(*shape).array(y.dtype), y.dtype)
        found = tf.gradients(y, self.sources, weights)
        return [None if grad is None else tf.convert_to_tensor(grad) for grad in found]


def load_answers():
    """Read {row name: {dtype: answer}}. An answer has an error, or outputs and gradients."""
    return json.loads(lzma.decompress(ANSWERS.read_bytes()).decode())


def encode(tensor, value):
    """Give [dtype, static shape, shape, flat values], with complex numbers as pairs."""
    value, dtype = np.asarray(value, tensor.dtype.as_numpy_dtype), tensor.dtype
    flat = value.ravel()
    if dtype.name == "string":
        data = [item.decode("latin-1") for item in flat]
    elif dtype.is_floating or dtype.is_complex:
        flat = np.stack([flat.real, flat.imag], -1).ravel() if dtype.is_complex else flat
        digits = 13 if dtype.real_dtype.size == 8 else 7
        data = [float(f"{float(x):.{digits}g}") for x in flat]
    else:
        data = flat.astype(np.int64).tolist() if dtype.is_quantized else flat.tolist()
    static = None if tensor.shape.ndims is None else tensor.shape.as_list()
    return [dtype.name, static, list(value.shape), data]
