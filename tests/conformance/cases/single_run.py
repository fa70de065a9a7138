"""A probe that fetches values and gradients together, which halves the time spent compiling."""

from probes import flatten, static_shape
from support import evaluate


def _uneven_weights(tf, x):
    return tf.reshape(tf.cos(tf.cast(tf.range(tf.size(x)), x.dtype)), tf.shape(x))


def values_and_gradients(tf, function, *arrays):
    """Return the static shapes of `function(*inputs)`, its values and the inputs' gradients."""
    inputs = [tf.placeholder(array.dtype, array.shape) for array in arrays]
    outputs = flatten(function(*inputs))
    listed = [x.values if isinstance(x, tf.SparseTensor) else x for x in outputs]
    targets = [x for x in listed if x.dtype.is_floating]
    gradients = tf.gradients(targets, inputs, [_uneven_weights(tf, x) for x in targets])
    dense = {i: tf.convert_to_tensor(x) for i, x in enumerate(gradients) if x is not None}
    values = evaluate(tf, [outputs, dense], dict(zip(inputs, arrays)))
    return [[static_shape(x) for x in outputs], *values]


def row(function, *arrays):
    """Like `probes.row`."""
    return lambda tf: values_and_gradients(tf, lambda *inputs: function(tf, *inputs), *arrays)
