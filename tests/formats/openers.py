"""Ways to open a stored file with the public TF1 API. These also run under TensorFlow 1.15."""

from pathlib import Path

import numpy as np

# Checkpoints


def read_checkpoint(tf, path, join=False):
    """Read every tensor without building a graph."""
    reader = tf.train.NewCheckpointReader(path)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    values = {name: reader.get_tensor(name) for name in shapes}
    if join:
        return joined(values)
    return {
        name: {"dtype": dtypes[name].name, "shape": list(shapes[name]), "value": tensor(value)}
        for name, value in values.items()
    }


def restore_checkpoint(tf, path, partitions=None, skip=(), join=False):
    """Restore into new variables; `partitions` maps a name to its number of parts and axis."""
    reader = tf.train.NewCheckpointReader(path)
    dtypes, tensors = reader.get_variable_to_dtype_map(), {}
    for name, shape in sorted(reader.get_variable_to_shape_map().items()):
        if name in skip:
            continue
        if name in (partitions or {}):
            partitioner = tf.fixed_size_partitioner(*partitions[name])
            variable = tf.get_variable(name, shape, dtypes[name], partitioner=partitioner)
        else:
            variable = tf.Variable(tf.placeholder(dtypes[name], shape), name=name)
        tensors[name] = tf.convert_to_tensor(variable)
    with tf.Session() as session:
        tf.train.Saver().restore(session, path)
        values = session.run(tensors)
    return joined(values) if join else {name: tensor(value) for name, value in values.items()}


def joined(values):
    """Two arrays in place of hundreds, to keep the expected values small."""
    names = sorted(values)
    return {
        "names": np.array([name.encode() for name in names]),
        "values": np.concatenate([np.ravel(values[name]) for name in names]),
    }


def tensor(value):
    """An array that plain NumPy can store."""
    array = np.array(value, dtype=object) if isinstance(value, bytes) else np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


# Graphs


def run_steps(session, steps):
    """Each step is one `Session.run`, with feeds and fetches given by name."""
    results = [session.run(step["fetch"], step.get("feed")) for step in steps]
    return [[None if value is None else tensor(value) for value in values] for values in results]


def parse_graph_def(tf, path):
    graph_def = tf.GraphDef()
    if path.endswith(".pbtxt"):
        from google.protobuf import text_format  # TF1 has no call of its own for this.

        text_format.Merge(Path(path).read_text(), graph_def)
    else:
        graph_def.ParseFromString(Path(path).read_bytes())
    return graph_def


def run_graph_def(tf, path, steps):
    graph_def = parse_graph_def(tf, path)
    tf.import_graph_def(graph_def, name="")
    with tf.Session() as session:
        return {"nodes": len(graph_def.node), "steps": run_steps(session, steps)}


def splice_graph_def(tf, path, source, value, output):
    """Use an imported graph inside a new one, and differentiate through it."""
    x = tf.constant(value)
    (y,) = tf.import_graph_def(parse_graph_def(tf, path), {source: x}, [output])
    (gradient,) = tf.gradients(tf.reduce_sum(tf.square(y)), x)
    with tf.Session() as session:
        return {"name": y.name, "value": session.run(y), "gradient": session.run(gradient)}


def run_meta_graph(tf, path, steps, checkpoint=None):
    saver = tf.train.import_meta_graph(path)
    with tf.Session() as session:
        saver.restore(session, checkpoint or tf.train.latest_checkpoint("."))
        return {
            "variables": [variable.name for variable in tf.global_variables()],
            "trainable": [variable.name for variable in tf.trainable_variables()],
            "train_op": [op.name for op in tf.get_collection(tf.GraphKeys.TRAIN_OP)],
            "steps": run_steps(session, steps),
        }


def run_saved_model(tf, path, tags, steps):
    def describe(infos):
        return {
            key: [info.name, info.dtype, [dim.size for dim in info.tensor_shape.dim]]
            for key, info in infos.items()
        }

    with tf.Session() as session:
        meta_graph = tf.saved_model.loader.load(session, tags, path)
        signatures = {
            key: [signature.method_name, describe(signature.inputs), describe(signature.outputs)]
            for key, signature in meta_graph.signature_def.items()
        }
        return {"signatures": signatures, "steps": run_steps(session, steps)}


# Records and events


def read_records(tf, path, compression="NONE", message=None):
    """Raw records, or their contents when `message` is "Example" or "SequenceExample"."""

    def values(feature):
        kind = feature.WhichOneof("kind")
        return kind and [kind, list(getattr(feature, kind).value)]

    def features(mapping):
        return {key: values(feature) for key, feature in mapping.feature.items()}

    def parse(record):
        example = getattr(tf.train, message).FromString(record)
        if message == "Example":
            return features(example.features)
        lists = example.feature_lists.feature_list
        sequences = {key: [values(feature) for feature in lists[key].feature] for key in lists}
        return {"context": features(example.context), "sequences": sequences}

    kind = getattr(tf.python_io.TFRecordCompressionType, compression)
    records = tf.python_io.tf_record_iterator(path, tf.python_io.TFRecordOptions(kind))
    return [parse(record) if message else record for record in records]


def read_events(tf, path):
    def summary(value):
        kind = value.WhichOneof("value")
        content = getattr(value, kind)
        if kind == "histo":
            buckets = np.array([list(content.bucket_limit), list(content.bucket)])
            content = [content.min, content.max, content.num, content.sum, buckets]
        elif kind == "image":
            content = [content.height, content.width, content.encoded_image_string]
        elif kind == "tensor":
            content = [value.metadata.plugin_data.plugin_name, tensor(tf.make_ndarray(content))]
        return [value.tag, kind, content]

    def describe(event):
        kind = event.WhichOneof("what")
        content = getattr(event, kind)
        if kind == "summary":
            content = [summary(value) for value in content.value]
        elif kind == "graph_def":
            content = [node.name for node in tf.GraphDef.FromString(content).node]
        elif kind == "meta_graph_def":
            content = len(tf.MetaGraphDef.FromString(content).graph_def.node)
        elif kind == "session_log":
            content = content.status
        return [event.wall_time, event.step, kind, content]

    return [describe(event) for event in tf.train.summary_iterator(path)]


OPENERS = {
    opener.__name__: opener
    for opener in [
        read_checkpoint,
        restore_checkpoint,
        run_graph_def,
        splice_graph_def,
        run_meta_graph,
        run_saved_model,
        read_records,
        read_events,
    ]
}
