"""Write the fixtures in files/ and record their expected values.

    $TF1 tests/formats/make.py NAME...

Each fixture is a function that runs in its own folder and a new graph, writes its files, and
returns its checks. Expected values are what TensorFlow then reads back through openers.py. All
paths are relative, because checkpoints and graphs remember the paths they were given.
"""

import gzip
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from recorded_files import HERE, inside, observe

FILES = []
INFERENCE, TRAINING = 1e-4, 1e-3  # Relative tolerances. Stored values must match exactly.


def listed(function):
    FILES.append(function)
    return function


def check(opener, path, tolerance=0, raises=None, **arguments):
    options = {"tolerance": tolerance, "raises": raises}
    options = {key: value for key, value in options.items() if value}
    return {"opener": opener, **options, "arguments": {"path": path, **arguments}}


def step(fetch, feed=None):
    return {"fetch": fetch.split(), "feed": feed or {}}


def normal(*shape):
    return np.random.normal(size=shape).astype(np.float32)


def integers(limit, *shape):
    return np.random.randint(limit, size=shape).astype(np.int32)


def initialized(config=None):
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    return session


def save(session, write_meta_graph=False, global_step=None, **options):
    saver = tf.train.Saver(save_relative_paths=True, **options)
    saver.save(session, "./model", global_step, write_meta_graph=write_meta_graph)


def checkpoint_checks(path="./model", **arguments):
    return {
        "read": check("read_checkpoint", path, **arguments),
        "restore": check("restore_checkpoint", path, **arguments),
    }


def freeze(session, outputs):
    names = [name.split(":")[0] for name in outputs.split()]
    graph_def = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    tf.train.write_graph(graph_def, ".", "frozen.pb", as_text=False)
    return graph_def


def resume_training(train, batch, afterwards):
    """Train for five steps and save. The check trains for three more, then runs `afterwards`."""
    session = initialized()
    for _ in range(5):
        session.run(train, batch())
    save(session, write_meta_graph=True, global_step=5)
    steps = [step("loss:0 " + train.name, batch()) for _ in range(3)] + afterwards
    return {
        "read": check("read_checkpoint", "./model-5"),
        "resume": check("run_meta_graph", "model-5.meta", TRAINING, steps=steps),
    }


def pack(path):
    """Store a large, repetitive file gzipped; it is unzipped before use."""
    with gzip.GzipFile(path + ".packed", "wb", mtime=0) as packed:
        packed.write(Path(path).read_bytes())
    os.remove(path)


def flip_byte(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 0xFF
    Path(path).write_bytes(content)


# Checkpoints


def variables_of(dtypes):
    for name in dtypes.split():
        dtype = tf.as_dtype(name)
        if dtype.is_integer:
            matrix = [[dtype.min, 0, 1], [2, 100, dtype.max]]
        elif dtype.is_bool:
            matrix = [[True, False, False], [False, True, True]]
        elif dtype == tf.string:
            matrix = [[b"", b"\x00\xff\x00", "naïve".encode()], [b"a", b"long" * 50, b"end\x00"]]
        else:
            matrix = normal(2, 3) + (1j * normal(2, 3) if dtype.is_complex else 0)
        matrix = np.array(matrix, dtype.as_numpy_dtype)
        tf.Variable(tf.constant(matrix, dtype), name=name + "/matrix")
        tf.Variable(tf.constant(matrix[1, 2], dtype), name=name + "/scalar")


@listed
def checkpoint_dtypes():
    """A V2 checkpoint with a matrix and a scalar of each dtype, and an empty tensor."""
    variables_of("float16 bfloat16 float32 float64 complex64 complex128 bool string")
    variables_of("int8 int16 int32 int64 uint8 uint16")
    tf.Variable(np.zeros([0, 4], np.float32), name="empty")
    tf.Variable([np.nan, np.inf, -np.inf, 1e-30], name="not_finite")
    save(initialized())
    return checkpoint_checks()


@listed
def checkpoint_many():
    """600 variables. The names are long because an index block holds 256 KiB; this has three."""
    for index in range(600):
        tf.Variable(normal(1 + index % 3), name="layer_%d/%sw" % (index, "inner/" * 150))
    save(initialized())
    pack("model.index")
    return checkpoint_checks(join=True)


@listed
def checkpoint_sharded():
    """A V2 checkpoint in three data files."""
    for index in range(7):
        with tf.device("/cpu:%d" % (index % 3)):
            tf.Variable(normal(3, index + 1), name="w%d" % index)
    save(initialized(tf.ConfigProto(device_count={"CPU": 3})), sharded=True)
    return checkpoint_checks()


@listed
def checkpoint_partitioned():
    """Variables stored as uneven slices, restored whole and under other partitionings."""
    tf.get_variable("rows", [200, 3], partitioner=tf.fixed_size_partitioner(3))
    tf.get_variable("columns", [4, 7], partitioner=tf.fixed_size_partitioner(2, axis=1))
    tf.get_variable("whole", [6])
    save(initialized())
    partitions = {"rows": [7, 0], "columns": [2, 0], "whole": [2, 0]}
    repartition = check("restore_checkpoint", "./model", partitions=partitions)
    return {**checkpoint_checks(), "repartition": repartition}


@listed
def checkpoint_v1():
    """The single-file format that was the default before TensorFlow 0.12."""
    variables_of("float32 float64 int8 int16 int32 int64 uint8 string")
    tf.Variable(normal(3, 3, 2, 4), name="conv/kernel")
    save(initialized(), write_version=tf.train.SaverDef.V1)
    return checkpoint_checks()


@listed
def damaged():
    """A checkpoint and a record file with one wrong byte each, which the checksums must catch."""
    tf.Variable(normal(8), name="w")
    save(initialized())
    flip_byte("model.data-00000-of-00001", 5)
    write_records("data.tfrecord", [b"twenty bytes of data"])
    flip_byte("data.tfrecord", 15)
    return {
        "checkpoint": check("restore_checkpoint", "./model", raises="DataLossError"),
        "records": check("read_records", "data.tfrecord", raises="DataLossError"),
    }


# Graphs


def convnet(training):
    images = tf.placeholder(tf.float32, [None, 9, 9, 2], name="images")
    # No bias: batch norm cancels it, and Adam would magnify the rounding noise in its gradient.
    x = tf.layers.conv2d(images, 4, 3, strides=2, padding="same", use_bias=False)
    x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.8, training=training))
    x = tf.layers.max_pooling2d(x, 2, 2, padding="same")
    return tf.identity(tf.layers.dense(tf.reshape(x, [-1, 36]), 3), name="logits")


def cross_entropy(logits):
    labels = tf.placeholder(tf.int32, [None], name="labels")
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return tf.reduce_mean(losses, name="loss")


@listed
def metagraph_convnet():
    """A convnet saved during training, with Adam and batch norm under a placeholder."""
    loss = cross_entropy(convnet(tf.placeholder(tf.bool, [], name="is_training")))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = tf.train.AdamOptimizer(0.02).minimize(loss, tf.train.create_global_step())

    def batch():
        return {"images:0": normal(6, 9, 9, 2), "labels:0": integers(3, 6), "is_training:0": True}

    state = "logits:0 global_step:0 batch_normalization/moving_variance:0 conv2d/kernel/Adam:0"
    feed = {"images:0": normal(2, 9, 9, 2), "is_training:0": False}
    return resume_training(train, batch, [step(state, feed)])


@listed
def metagraph_resource():
    """Resource variables saved during training, with momentum and a decaying learning rate."""
    x = tf.placeholder(tf.float32, [None, 5], name="x")
    with tf.variable_scope("net", use_resource=True):
        logits = tf.layers.dense(tf.layers.dense(x, 8, tf.tanh), 3)
        global_step = tf.train.create_global_step()
    rate = tf.train.exponential_decay(0.3, global_step, 2, 0.7, staircase=True)
    optimizer = tf.train.MomentumOptimizer(rate, 0.9, use_nesterov=True)
    train = optimizer.minimize(cross_entropy(logits), global_step)
    state = step("%s %s" % (logits.name, global_step.read_value().name), {"x:0": normal(2, 5)})
    return resume_training(
        train, lambda: {"x:0": normal(6, 5), "labels:0": integers(3, 6)}, [state]
    )


@listed
def metagraph_rnn():
    """A dynamic_rnn saved during training: the file holds the backward loop and its stacks."""
    x = tf.placeholder(tf.float32, [None, None, 3], name="x")
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(4), x, dtype=tf.float32)
    train = tf.train.GradientDescentOptimizer(0.3).minimize(cross_entropy(state))

    def batch():
        return {"x:0": normal(5, np.random.randint(2, 7), 3), "labels:0": integers(4, 5)}

    return resume_training(train, batch, [step("rnn/basic_rnn_cell/kernel:0")])


@listed
def frozen_convnet():
    """A frozen convnet in binary and text form."""
    tf.nn.softmax(convnet(training=False), name="scores")
    session = initialized()
    for variable in tf.global_variables():
        if "batch_normalization" in variable.name:
            variable.load(np.random.uniform(0.5, 1.5, 4), session)
    tf.train.write_graph(freeze(session, "scores"), ".", "frozen.pbtxt")
    steps = [step("logits:0 scores:0", {"images:0": normal(size, 9, 9, 2)}) for size in (3, 1)]
    splice = {"source": "images:0", "value": normal(2, 9, 9, 2), "output": "logits:0"}
    return {
        "binary": check("run_graph_def", "frozen.pb", INFERENCE, steps=steps),
        "text": check("run_graph_def", "frozen.pbtxt", INFERENCE, steps=steps),
        "splice": check("splice_graph_def", "frozen.pb", INFERENCE, **splice),
    }


@listed
def frozen_lstm():
    """A frozen two-layer dynamic_rnn with sequence lengths, run at two shapes."""
    x = tf.placeholder(tf.float32, [None, None, 3], name="x")
    lengths = tf.placeholder(tf.int32, [None], name="lengths")
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(size) for size in (6, 4)])
    outputs, states = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
    tf.identity(outputs, name="outputs")
    tf.identity(states[-1].c, name="memory")
    freeze(initialized(), "outputs memory")
    steps = [
        step("outputs:0 memory:0", {"x:0": normal(3, 7, 3), "lengths:0": [7, 0, 4]}),
        step("outputs:0 memory:0", {"x:0": normal(2, 4, 3), "lengths:0": [2, 3]}),
    ]
    return {"run": check("run_graph_def", "frozen.pb", INFERENCE, steps=steps)}


@listed
def frozen_control_flow():
    """A cond in a cond in a while loop, with an inner loop and a result that grows."""
    start = tf.placeholder(tf.int32, [], name="start")
    x = tf.placeholder(tf.float32, [3], name="x")
    weights = tf.Variable(normal(3), name="weights")

    def body(n, x, trail):
        def repeat():
            loop = tf.while_loop(
                lambda i, y: i < n % 5, lambda i, y: (i + 1, tf.tanh(y + weights)), [0, x]
            )
            return loop[1]

        def even():
            return n // 2, tf.cond(n > 10, repeat, lambda: x - 0.25)

        following, y = tf.cond(tf.equal(n % 2, 0), even, lambda: (3 * n + 1, x * weights))
        return following, y, tf.concat([trail, [following]], 0)

    invariants = [start.shape, x.shape, tf.TensorShape([None])]
    loop = tf.while_loop(lambda n, *_: n > 1, body, [start, x, tf.zeros([0], tf.int32)], invariants)
    tf.identity(loop[1], name="y")
    tf.identity(loop[2], name="trail")
    freeze(initialized(), "y trail")
    feeds = [{"start:0": n, "x:0": normal(3)} for n in (7, 1, 12)]
    return {
        name: check("run_graph_def", "frozen.pb", INFERENCE, steps=[step(fetch, f) for f in feeds])
        for name, fetch in [("fixed_shape", "y:0"), ("growing", "y:0 trail:0")]
    }


@listed
def saved_model():
    """Two signatures, serialized Examples as input, and a vocabulary table filled from an asset."""
    Path("words.txt").write_text("red\ngreen\nblue\n")
    serialized = tf.placeholder(tf.string, [None], name="examples")
    spec = {"x": tf.FixedLenFeature([2], tf.float32), "word": tf.FixedLenFeature([], tf.string)}
    parsed = tf.parse_example(serialized, spec)
    x, word = tf.identity(parsed["x"], name="x"), tf.identity(parsed["word"], name="word")
    columns = (tf.string, tf.lookup.TextFileIndex.WHOLE_LINE)
    columns += (tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER)
    table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("words.txt", *columns), 3)
    bias = tf.gather(tf.Variable(normal(4, 3), name="bias"), table.lookup(word))
    scores = tf.nn.softmax(tf.layers.dense(x, 3) + bias, name="scores")
    classes = tf.gather(["cat", "dog", "eel"], tf.argmax(scores, 1), name="classes")
    signatures = {
        "serving_default": tf.saved_model.predict_signature_def(
            {"x": x, "word": word}, {"scores": scores}
        ),
        "classify": tf.saved_model.classification_signature_def(serialized, classes, scores),
    }
    builder = tf.saved_model.Builder("model")
    builder.add_meta_graph_and_variables(
        initialized(),
        ["serve"],
        signatures,
        assets_collection=tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
        main_op=tf.tables_initializer(),
        strip_default_attrs=True,
    )
    builder.save()
    os.remove("words.txt")
    words = [b"blue", b"mauve", b"red"]
    examples = [example(x=normal(2).tolist(), word=[word]) for word in words]
    feeds = {
        "predict": {"x:0": normal(3, 2), "word:0": words},
        "classify": {"examples:0": examples},
    }
    return {
        name: serve([step("scores:0 classes:0", feed)], INFERENCE) for name, feed in feeds.items()
    }


def serve(steps, tolerance):
    return check("run_saved_model", "model", tolerance, tags=["serve"], steps=steps)


# Records and events


def feature(values):
    if not values:
        return tf.train.Feature()
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def features(**columns):
    return tf.train.Features(feature={key: feature(values) for key, values in columns.items()})


def example(**columns):
    return tf.train.Example(features=features(**columns)).SerializeToString(deterministic=True)


def write_records(path, records, compression=""):
    with tf.python_io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)


@listed
def tfrecords():
    """Examples, SequenceExamples and raw records, each plain, GZIP and ZLIB."""

    def sequence(length):
        frames = tf.train.FeatureList(feature=[feature(row) for row in normal(length, 2).tolist()])
        return tf.train.SequenceExample(
            context=features(length=[length]), feature_lists={"feature_list": {"frames": frames}}
        ).SerializeToString(deterministic=True)

    examples = [
        example(ids=[-n, 2**62], x=normal(n).tolist(), raw=[np.random.bytes(n), b""])
        for n in range(5)
    ]
    sets = [
        ("examples", "Example", examples),
        ("sequences", "SequenceExample", [sequence(length) for length in (3, 0, 1)]),
        ("raw", None, [b"first", b"", np.random.bytes(300)]),
    ]
    checks = {}
    for stem, message, records in sets:
        for compression in ("NONE", "GZIP", "ZLIB"):
            name = "%s_%s" % (stem, compression.lower())
            path = name + ".tfrecord"
            write_records(path, records, compression.replace("NONE", ""))
            checks[name] = check("read_records", path, compression=compression, message=message)
    return checks


@listed
def events():
    """An event file with a graph, a session log, and scalar, histogram, image and text values."""
    x = tf.placeholder(tf.float32, [1, 4, 5, 1], name="x")
    tf.summary.scalar("train/loss", tf.reduce_mean(x))
    tf.summary.histogram("weights", x)
    tf.summary.image("picture", x)
    tf.summary.text("note", tf.constant("all is well"))
    merged = tf.summary.merge_all()
    with tf.Session() as session, tf.summary.FileWriter(".", session.graph) as writer:
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), 0)
        for global_step in (0, 10, 2**33):
            writer.add_summary(session.run(merged, {x: normal(1, 4, 5, 1)}), global_step)
    (written,) = Path().glob("events.out.*")
    written.rename("events.out.tfevents.0.example")  # The original name ends with the host's.
    return {"read": check("read_events", "events.out.tfevents.0.example")}


# Recording


def record(fixture, folder):
    """Run a fixture's function in `folder`, then store what TensorFlow reads there."""
    arrays = {}

    def encode(value):
        if isinstance(value, bytes):
            return {"$bytes": value.decode("latin-1")}
        if value.dtype == object:
            return {"$strings": value.ravel().tolist(), "shape": value.shape}
        key = "array%d" % len(arrays)
        arrays[key] = value
        return {"$array": key}

    np.random.seed(0)
    with inside(folder), tf.Graph().as_default():
        tf.set_random_seed(0)
        checks = fixture()
    for entry in checks.values():
        entry["expected"] = observe(tf, folder, entry)
        assert "raises" not in entry or entry["expected"] == entry["raises"], entry
    text = json.dumps({"about": fixture.__doc__, "checks": checks}, default=encode, indent=1)
    (folder / "expected.json").write_text(text + "\n")
    if arrays:
        np.savez_compressed(str(folder / "expected.npz"), **arrays)


def make(fixtures, root):
    assert tf.__version__.startswith("1.15."), "fixtures must come from TensorFlow 1.15"
    tf.logging.set_verbosity(tf.logging.ERROR)
    for fixture in fixtures:
        folder = root / fixture.__name__
        if sys.argv[1:] and folder.name not in sys.argv[1:]:
            continue
        shutil.rmtree(str(folder), ignore_errors=True)
        folder.mkdir(parents=True)
        record(fixture, folder)
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        print("%-28s%6d KB" % (folder.name, size // 1000))


if __name__ == "__main__":
    make(FILES, HERE / "files")
