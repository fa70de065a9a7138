"""What programs pickle. As a script, it writes a golden file with the jflow on the path.

    python tests/formats/pickled.py FILE [EARLIER_FILE...]

The file is a compressed dictionary from a public name, or a key of `INSTANCES`, to its pickle. It
omits what an earlier file has.
"""

import collections
import contextlib
import lzma
import pickle
import sys
import types
from pathlib import Path

import numpy as np

import jflow as tf


def same(value):
    return value


def fields(value):
    return type(value), vars(value)


def config(value):
    return type(value), value.get_config()


def evaluated(tensor):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return repr(session.run(tensor))


def drawn(initializer):
    return evaluated(initializer([2, 2]))


def applied(function):
    return evaluated(function(tf.constant([[1.0, -2.0]])))


def fed_to_column(column):
    features = {"x": tf.constant([[1.5]]), "word": tf.constant([["cat"]])}
    return evaluated(tf.feature_column.input_layer(features, [column]))


def trained(optimizer):
    weight = tf.Variable(1.0)
    with tf.control_dependencies([optimizer.minimize(weight * weight)]):
        stepped = weight.read_value()
    return evaluated(stepped)


def example():
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, 2]))
    return tf.train.Example(features=tf.train.Features(feature={"ids": feature}))


def vocabulary():
    return tf.contrib.learn.preprocessing.VocabularyProcessor(3).fit(["the cat sat"])


def tokenizer():
    made = tf.keras.preprocessing.text.Tokenizer(num_words=9)
    made.fit_on_texts(["the cat sat", "the dog"])
    return made


def hashed():
    return tf.feature_column.categorical_column_with_hash_bucket("word", 5)


ONES = tf.ones_initializer
Instance = collections.namedtuple("Instance", "make use")

# How to make each, and a use whose result is the same for a new one and for a loaded one.
INSTANCES = {
    "a dtype": Instance(lambda: [tf.float32, tf.string, tf.int64._as_ref, tf.bfloat16], same),
    "a shape": Instance(lambda: [tf.TensorShape([None, 3]), tf.TensorShape(None)], repr),
    "a dimension": Instance(lambda: tf.Dimension(3), same),
    "a tensor spec": Instance(lambda: tf.TensorSpec([None, 2], tf.int32, "ids"), repr),
    "a device spec": Instance(lambda: tf.DeviceSpec.from_string("/gpu:1"), lambda d: d.to_string()),
    "hyperparameters": Instance(
        lambda: tf.contrib.training.HParams(rate=0.1, sizes=[1, 2], name="a"),
        lambda loaded: loaded.parse("rate=0.5,sizes=[3]").values(),
    ),
    "a declared message": Instance(example, same),
    "a nested message": Instance(lambda: tf.Summary.Value(tag="a", simple_value=1), same),
    "a configuration message": Instance(lambda: tf.ConfigProto(allow_soft_placement=True), same),
    "a checkpoint state": Instance(
        lambda: tf.train.generate_checkpoint_state_proto("/a", "/a/b"), same
    ),
    "an LSTM state": Instance(lambda: tf.nn.rnn_cell.LSTMStateTuple(np.ones(1), np.ones(2)), repr),
    "a sparse value": Instance(lambda: tf.SparseTensorValue([[0]], [1], [2]), repr),
    "features": Instance(
        lambda: [tf.FixedLenFeature([2], tf.int64), tf.VarLenFeature(tf.string)], same
    ),
    "a cluster": Instance(lambda: tf.train.ClusterSpec({"ps": ["a:1"]}), lambda c: c.as_dict()),
    "an error": Instance(
        lambda: tf.errors.NotFoundError(None, None, "gone"), lambda e: (type(e), e.message)
    ),
    "enumerations": Instance(lambda: [tf.AUTO_REUSE, tf.VariableAggregation.MEAN], same),
    "a constant initializer": Instance(lambda: tf.constant_initializer(3), drawn),
    "a normal initializer": Instance(lambda: tf.truncated_normal_initializer(0, 2, seed=1), drawn),
    "a scaling initializer": Instance(lambda: tf.glorot_uniform_initializer(seed=1), drawn),
    "an orthogonal initializer": Instance(lambda: tf.orthogonal_initializer(seed=1), drawn),
    "a Keras initializer": Instance(lambda: tf.keras.initializers.he_normal(seed=1), drawn),
    "a regularizer": Instance(lambda: tf.keras.regularizers.l2(0.5), applied),
    "a constraint": Instance(lambda: tf.keras.constraints.MaxNorm(1.0), applied),
    "a layer": Instance(lambda: tf.layers.Dense(2, tf.nn.relu, kernel_initializer=ONES()), applied),
    "a Keras layer": Instance(
        lambda: tf.keras.layers.Dense(2, "tanh", kernel_initializer="ones", name="a"), applied
    ),
    "a convolution": Instance(lambda: tf.keras.layers.Conv2D(2, 3, name="a"), config),
    "a cell": Instance(
        lambda: tf.nn.rnn_cell.LSTMCell(2, initializer=ONES()),
        lambda cell: applied(lambda x: cell(x, cell.zero_state(1, tf.float32))),
    ),
    "an optimizer": Instance(lambda: tf.train.AdamOptimizer(0.25), trained),
    "a momentum optimizer": Instance(lambda: tf.train.MomentumOptimizer(0.25, 0.5), trained),
    "a numeric column": Instance(
        lambda: tf.feature_column.bucketized_column(tf.feature_column.numeric_column("x"), [1, 2]),
        fed_to_column,
    ),
    "a hashed column": Instance(
        lambda: tf.feature_column.indicator_column(hashed()), fed_to_column
    ),
    "a run configuration": Instance(
        lambda: tf.estimator.RunConfig("/a", save_checkpoints_steps=5),
        lambda loaded: loaded.replace(tf_random_seed=1).save_checkpoints_steps,
    ),
    "a TPU configuration": Instance(lambda: tf.estimator.tpu.TPUConfig(7), repr),
    "dataset options": Instance(tf.data.Options, lambda o: o.experimental_deterministic),
    "a hook": Instance(lambda: tf.train.StopAtStepHook(last_step=3), fields),
    "a vocabulary": Instance(vocabulary, lambda v: [list(i) for i in v.transform(["cat up"])]),
    "a tokenizer": Instance(tokenizer, lambda t: t.texts_to_sequences(["the dog sat"])),
}


def public_values():
    """Yield each public name with its value, the shortest paths first."""
    modules, seen = collections.deque([("tf", tf)]), {tf}
    while modules:
        path, module = modules.popleft()
        for name in dir(module):
            if name.startswith("_") and name.endswith("Grad"):  # A gradient rule is private.
                continue
            value = getattr(module, name)
            if not isinstance(value, types.ModuleType):
                yield f"{path}.{name}", value
            elif value.__name__.startswith("jflow") and value not in seen:
                seen.add(value)
                modules.append((f"{path}.{name}", value))


def read(path):
    return pickle.loads(lzma.decompress(Path(path).read_bytes()))


def write(path, *earlier):
    pickles, seen = {}, {data for file in earlier for data in read(file).values()}
    for name, value in public_values():
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            data = pickle.dumps(value)
            if b"jflow" in data and data not in seen:
                seen.add(data)
                pickles[name] = data
    for name, instance in INSTANCES.items():
        if (data := pickle.dumps(instance.make())) not in seen:
            pickles[name] = data
    Path(path).write_bytes(lzma.compress(pickle.dumps(pickles)))


if __name__ == "__main__":
    write(*sys.argv[1:])
