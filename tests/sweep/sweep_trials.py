"""A row of the table, and how to build it in either library. This also runs on Python 3.7."""

import inspect
import json
import lzma
import re
from pathlib import Path

import numpy as np
from sweep_inputs import Data, Held, other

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

    An input is `Data`, `Held`, a tuple for a list of tensors, or a literal whose dtype is fixed.
    An attribute may be a function of the dtype.

    Ops that only make sense together are a script in place of the op: a generator that takes
    `(tf, *inputs, **attributes)` and yields the fetches of each run of one session.

    Attributes:
      gradient: the gradient that flows back into the first output, or None to ask for none.
      outputs: how many outputs to compare, where TensorFlow leaves the rest unset.
    """

    def __init__(self, op, inputs, dtypes=EVERY, gradient=other, outputs=None, **attributes):
        self.script, self.op_type = (op, op.__name__) if callable(op) else (None, op)
        self.inputs, self.attributes = inputs, attributes
        self.dtypes, self.gradient, self.outputs = dtypes.split(), gradient, outputs
        shown = [_show(value) for value in inputs]
        shown += [f"{name}={value}" for name, value in attributes.items() if not callable(value)]
        shown += [] if gradient is other else [f"gradient={gradient}"]
        shown += [] if dtypes in (EVERY, "float32") else [f"from {self.dtypes[0]}"]
        self.name = f"{self.op_type}({', '.join(shown)})"


def _show(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}:{value.tolist() if 0 < value.size < 20 else value.shape}"
    return f"({', '.join(map(_show, value))})" if isinstance(value, tuple) else repr(value)


class Table(list):
    def every(self, op_types, *inputs, **keywords):
        """Add a row for each op, in every dtype."""
        ops = [op_types] if callable(op_types) else op_types.split()
        self.extend(Row(op, inputs, **keywords) for op in ops)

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


def call(tf, op_type, inputs, attributes):
    """Build an op, and list its outputs, or the op itself if it has none."""
    build = getattr(tf.raw_ops, op_type)
    names = inspect.signature(build).parameters
    return tf.nest.flatten(build(**dict(zip(names, inputs)), **attributes))


class Trial:
    """A row in one dtype, built in the default graph of the module `tf`.

    Attributes:
      runs: the ops and tensors to fetch in each run. Variables get their values in a run before
        the op's, and are read in one after it.
      outputs: all the tensors among those.
    """

    def __init__(self, tf, row, dtype, feeding="data fed"):
        self.tf, self.dtype, self.feeding = tf, tf.as_dtype(dtype), FEEDINGS[feeding]
        self.feeds, self.sources, self.count = {}, [], 0
        self.row, self._initializers, self._reads = row, [], []
        inputs = list(map(self._input, row.inputs))
        attributes = {
            name: value(self.dtype) if callable(value) else value
            for name, value in row.attributes.items()
        }
        if row.script:
            runs = list(map(tf.nest.flatten, row.script(tf, *inputs, **attributes)))
        else:
            runs = [call(tf, row.op_type, inputs, attributes)[: row.outputs]]
        self.runs = [self._initializers, *runs, self._reads] if self._reads else runs
        self.outputs = [item for run in self.runs for item in run if isinstance(item, tf.Tensor)]

    def _variable(self, held):
        raw, is_data = self.tf.raw_ops, isinstance(held.value, Data)
        array = held.value.array(self.dtype) if is_data else held.value
        value = self.tf.constant(array, self.dtype if is_data else None)
        shape = None if self.feeding(self.count, True) == "unshaped" else array.shape
        if re.search("^Resource|VariableOp$|^Var|^Stateful|^Rng", self.row.op_type):
            name = self.tf.get_default_graph().unique_name("held")
            variable = raw.VarHandleOp(dtype=value.dtype, shape=shape, shared_name=name)
            initializer = raw.AssignVariableOp(resource=variable, value=value)
            self._reads.append(raw.ReadVariableOp(resource=variable, dtype=value.dtype))
        else:
            variable = raw.VariableV2(shape=shape, dtype=value.dtype)
            initializer = raw.Assign(ref=variable, value=value).op
            self._reads.append(raw.Identity(input=variable))
        self._initializers += [initializer] if held.initialized else []
        self.sources += [variable] if is_data else []
        return variable

    def _input(self, value):
        if isinstance(value, Held):
            return self._variable(value)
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
    value, dtype = np.asarray(value, tensor.dtype.as_numpy_dtype), tensor.dtype.base_dtype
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
