"""Ways of observing ops and layers: static shapes, values, gradients and variables."""

import numpy as np
from support import evaluate, raised, sample


def flatten(structure):
    if isinstance(structure, (list, tuple)):
        return [leaf for item in structure for leaf in flatten(item)]
    return [structure]


def static_shape(tensor):
    return None if tensor.shape.ndims is None else tensor.shape.as_list()


def names_and_shapes(variables):
    return {variable.name: static_shape(variable) for variable in variables}


def run_error(tf, build):
    """Build a tensor (which must work), then return the class of the error from running it."""
    tensor = build()
    return raised(lambda: evaluate(tf, tensor))


def fed(tf, value):
    """Return `value` as a tensor whose contents and shape are unknown until it is run."""
    return tf.placeholder_with_default(value, None)


def input_for(tf, array, shape):
    """Return a placeholder that will be fed `array`. `eager_replay.py` replaces this."""
    return tf.placeholder(array.dtype, shape)


def _differentiate(tf, session, outputs, sources, feeds):
    """Return the gradients of a fixed, unevenly weighted sum of the floating-point outputs."""
    outputs = [output for output in flatten(outputs) if output.dtype.is_floating]
    sources = {name: source for name, source in sources.items() if source.dtype.is_floating}
    if not outputs or not sources:
        return {}
    weights = [
        tf.constant(sample(*np.shape(value), seed=50 + index, dtype=value.dtype))
        for index, value in enumerate(session.run(outputs, feeds))
    ]
    gradients = tf.gradients(outputs, list(sources.values()), grad_ys=weights)
    dense = {n: tf.convert_to_tensor(g) for n, g in zip(sources, gradients) if g is not None}
    values = session.run(dense, feeds)
    return {name: values.get(name) for name in sources}


def probe(tf, function, *arrays):
    """Feed `arrays` to `function`; return its static shapes, values and input gradients."""
    inputs = [input_for(tf, array, array.shape) for array in arrays]
    feeds = dict(zip(inputs, arrays))
    outputs = flatten(function(*inputs))
    with tf.Session() as session:
        return {
            "shapes": [static_shape(output) for output in outputs],
            "values": session.run(outputs, feeds),
            "gradients": _differentiate(tf, session, outputs, dict(enumerate(inputs)), feeds),
        }


def probe_each(tf, module, names, *arrays):
    """Probe each function of `module` listed in the space-separated `names`."""
    return {name: probe(tf, getattr(module, name), *arrays) for name in names.split()}


def row(function, *arrays):
    """Make a row of a `CASES` table, which probes `function(tf, *inputs)`."""
    return lambda tf: probe(tf, lambda *inputs: function(tf, *inputs), *arrays)


def values_row(function, *arrays):
    """Like `row`, without gradients."""

    def case(tf):
        inputs = [input_for(tf, array, array.shape) for array in arrays]
        outputs = flatten(function(tf, *inputs))
        with tf.Session() as session:
            values = session.run(outputs, dict(zip(inputs, arrays)))
        return {"shapes": [static_shape(output) for output in outputs], "values": values}

    return case


def load_fixed(tf, session):
    """Initialise every variable, then give the trainable ones fixed values, in name order."""
    session.run(tf.global_variables_initializer())
    for index, variable in enumerate(sorted(tf.trainable_variables(), key=lambda v: v.name)):
        variable.load(sample(*variable.shape.as_list(), seed=10 + index) / np.float32(2), session)


def probe_model(tf, build, *arrays):
    """Like `probe`, for a function that makes variables. The batch size is left unknown."""
    inputs = [tf.placeholder(array.dtype, (None,) + array.shape[1:]) for array in arrays]
    feeds = dict(zip(inputs, arrays))
    outputs = flatten(build(*inputs))
    sources = dict(enumerate(inputs))
    sources.update((variable.name, variable) for variable in tf.trainable_variables())
    with tf.Session() as session:
        load_fixed(tf, session)
        return {
            "variables": names_and_shapes(tf.global_variables()),
            "shapes": [static_shape(output) for output in outputs],
            "values": session.run(outputs, feeds),
            "gradients": _differentiate(tf, session, outputs, sources, feeds),
        }
