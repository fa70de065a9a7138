"""Ops that jflow's own functions seldom build, and that graphs written by TensorFlow hold."""

import glob
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, text_format
from support import evaluate, internal, raised, sample

CROSS = "contrib.layers.python.ops.sparse_feature_cross_op"


def fed(tf, *shapes):
    return [
        tf.placeholder_with_default(sample(*shape, seed=seed), shape)
        for seed, shape in enumerate(shapes)
    ]


def with_gradients(tf, outputs, differentiated, inputs):
    loss = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in differentiated])
    return [y.shape.as_list() for y in outputs], evaluate(tf, [outputs, tf.gradients(loss, inputs)])


def op(tf, op_type, inputs, outputs, **attrs):
    """Import one op, as a stored graph would have it, and give its outputs."""
    tf.contrib.rnn.LSTMBlockCell, tf.contrib.image.rotate, tf.contrib.resampler.resampler  # noqa: B018
    stored, inputs = tf.GraphDef(), [tf.convert_to_tensor(x) for x in inputs]
    names = {f"input{index}": x for index, x in enumerate(inputs)}
    for name, x in names.items():
        stored.node.add(name=name, op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    node = stored.node.add(name="op", op=op_type, input=list(names))
    for name, value in attrs.items():
        if isinstance(value, tf.DType):
            node.attr[name].type = value.as_datatype_enum
        else:
            setattr(node.attr[name], {bool: "b", float: "f", int: "i"}[type(value)], value)
    return tf.import_graph_def(stored, names, [f"op:{index}" for index in range(outputs)])


def lstm(op_type, length=None, **attrs):
    def case(tf):
        x = (2, 3) if length is None else (3, 2, 3)
        inputs = fed(tf, x, (2, 2), (2, 2), (5, 8), (2,), (2,), (2,), (8,))
        first = [] if length is None else [np.int64(length)]
        outputs = op(tf, op_type, first + inputs, 7, T=tf.float32, **attrs)
        # TensorFlow leaves the gates of the steps past the length uninitialized.
        seen = [y if length is None or at in (1, 6) else y[:length] for at, y in enumerate(outputs)]
        return with_gradients(tf, seen, outputs[1::5], inputs)

    return case


CASES = {
    "lstm_cell": lstm("LSTMBlockCell", use_peephole=True, cell_clip=0.6),
    "lstm_sequence": lstm("BlockLSTM", 3, use_peephole=True, forget_bias=0.5, cell_clip=-1.0),
    "lstm_short_sequence": lstm("BlockLSTM", 2),
}


def case_lstm_with_gates_in_keras_order(tf):
    """TensorFlow differentiates this with the op for the other order, so the right one is built."""
    states = (3, 2, 2), (3, 2, 2)
    *inputs, d_cs, d_h = fed(tf, (3, 2, 3), (2, 2), (2, 2), (5, 8), *[(2,)] * 3, (8,), *states)
    inputs.insert(0, np.int64(3))
    outputs = op(tf, "BlockLSTMV2", inputs, 7, T=tf.float32)
    inputs += [*outputs, d_cs, d_h]
    return evaluate(
        tf, [outputs, op(tf, "BlockLSTMGradV2", inputs, 5, T=tf.float32, use_peephole=False)[:4]]
    )


def case_gru_cell(tf):
    inputs = fed(tf, (2, 3), (2, 2), (5, 4), (5, 2), (4,), (2,))
    outputs = op(tf, "GRUBlockCell", inputs, 4, T=tf.float32)
    return with_gradients(tf, outputs, outputs[3:], inputs)


def case_fused_convolutions(tf):
    x, w = fed(tf, (1, 4, 3, 2), (2, 2, 2, 2))
    common = {"input": x, "filter": w, "paddings": [[0, 0], [1, 2], [1, 0], [0, 0]]}
    results = [
        tf.raw_ops.FusedPadConv2D(mode="SYMMETRIC", strides=[1] * 4, padding="VALID", **common),
        tf.raw_ops.FusedResizeAndPadConv2D(
            size=[6, 5],
            mode="REFLECT",
            strides=[1, 2, 2, 1],
            padding="SAME",
            resize_align_corners=True,
            **common,
        ),
    ]
    return [y.shape.as_list() for y in results], evaluate(tf, results)


def case_data_formats(tf):
    raw, back = tf.raw_ops, {"src_format": "NCHW", "dst_format": "NHWC"}
    results = [
        raw.DataFormatDimMap(x=[[0, 1], [-1, 2]]),
        raw.DataFormatDimMap(x=np.int64(1), **back),
        raw.DataFormatVecPermute(x=[5, 6, 7, 8]),
        raw.DataFormatVecPermute(x=np.arange(8).reshape(4, 2), **back),
    ]
    return evaluate(tf, results), raised(
        lambda: evaluate(tf, raw.DataFormatVecPermute(x=[1, 2, 3]))
    )


def case_bucketizing(tf):
    values = tf.placeholder_with_default([0.5, 1.0, 1.5, 2.0, 9.0, np.nan, -np.inf], [None])
    edges = [[1.0, 2.0, 2.0, 4.0], [1.0]]
    return evaluate(
        tf, tf.raw_ops.BoostedTreesBucketize(float_values=[values] * 2, bucket_boundaries=edges)
    )


def case_feature_crosses(tf):
    words = tf.SparseTensor([[0, 0], [1, 0], [1, 1]], ["a", "b", "c"], [2, 2])
    inputs, cross = [words, tf.constant([[1], [-2]])], internal(tf, CROSS).sparse_feature_cross
    key = tf.contrib.layers.SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY
    crossed = [cross(inputs), cross(inputs, True), cross(inputs, True, 99, hash_key=key)]
    return evaluate(tf, crossed)


def case_resampler_at_the_edges(tf):
    (data,) = fed(tf, (2, 2, 3, 2))
    points = [[-1, 0], [-0.5, 1.5], [2, 1], [2.5, -0.25], [3, 0], [0.25, 0.75]]
    warp = tf.placeholder_with_default(np.float32(points).reshape(2, 3, 2), [None, 3, 2])
    y = tf.contrib.resampler.resampler(data, warp)
    return y.op.name, evaluate(tf, [y, tf.gradients(tf.sin(y), [data, warp])])


def case_connected_components(tf):
    images = np.random.RandomState(0).randint(0, 3, (2, 4, 5)).astype(np.int32)
    forms = images, images[0] > 0, images[1] + 1, np.array([["a", "a"], ["", "b"]])
    return evaluate(tf, list(map(tf.contrib.image.connected_components, forms)))


def case_remapping_a_matrix(tf):
    Path("old").write_text("a\nb\nc\n")
    Path("new").write_text("x\nc\ny\na\n")
    tf.Variable(sample(3, 2), name="w")
    raw, session = tf.raw_ops, tf.Session()
    session.run(tf.global_variables_initializer())
    path = tf.train.Saver().save(session, "./model", write_meta_graph=False)
    rows = raw.GenerateVocabRemapping(
        new_vocab_file="new", old_vocab_file="old", new_vocab_offset=1, num_new_vocab=3
    )

    def load(columns, fill):
        return raw.LoadAndRemapMatrix(
            ckpt_path=path,
            old_tensor_name="w",
            row_remapping=rows[0],
            col_remapping=np.int64(columns),
            initializing_values=np.arange(fill, dtype=np.float32),
            num_rows=3,
            num_cols=2,
        )

    too_few = raised(lambda: session.run(load([], 1)))
    return session.run([rows, load([], 2), load([-1, 0], 4)]), too_few


def case_summaries_that_are_written_at_once(tf):
    raw, image = tf.raw_ops, np.float32([[[[0.5], [np.nan]]]])
    writer = raw.SummaryWriter(shared_name="w")
    place = {"writer": writer, "step": np.int64(3)}
    steps = [
        raw.CreateSummaryFileWriter(
            writer=writer, logdir="log", max_queue=9, flush_millis=9, filename_suffix=""
        ),
        raw.WriteScalarSummary(tag="s", value=2.5, **place),
        raw.WriteHistogramSummary(tag="h", values=[1.0, 2.0], **place),
        raw.WriteImageSummary(tag="i", tensor=image, bad_color=np.uint8([9, 0, 0, 255]), **place),
        raw.WriteAudioSummary(tag="a", tensor=[[0.0, 0.5]], sample_rate=8.0, **place),
        raw.WriteSummary(tag="t", tensor=[1, 2], summary_metadata="", **place),
        raw.FlushSummaryWriter(writer=writer),
    ]
    list(map(tf.Session().run, steps))
    return [
        [event.step, v.tag, v.WhichOneof("value"), v.simple_value, v.histo.sum, v.image.width]
        for event in tf.train.summary_iterator(glob.glob("log/*")[0])
        for v in event.summary.value
    ]


def case_the_debuggers_identity(tf):
    return evaluate(tf, op(tf, "DebugGradientIdentity", fed(tf, (2,)), 1, T=tf.float32))


DESCRIPTORS = """file {name: "m.proto" package: "p" message_type {name: "M"
    field {name: "n" number: 1 label: LABEL_OPTIONAL type: TYPE_SINT32 default_value: "-7"}
    field {name: "u" number: 2 label: LABEL_REPEATED type: TYPE_UINT64 options {packed: true}}
    field {name: "s" number: 3 label: LABEL_OPTIONAL type: TYPE_STRING default_value: "none"}
    field {name: "m" number: 4 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".p.M"}
    field {name: "f" number: 5 label: LABEL_OPTIONAL type: TYPE_FLOAT}
}}"""


def case_protobuf_fields(tf):
    stored = text_format.Parse(DESCRIPTORS, descriptor_pb2.FileDescriptorSet()).SerializeToString()
    Path("set").write_bytes(stored)
    names, dtypes = list("snumf"), [tf.string, tf.int32, tf.uint64, tf.string, tf.float32]
    texts = [["n: 0 u: [1, 18446744073709551615] f: 0.5"], ['s: "a" m {n: 2} m {}']]
    decode = tf.io.decode_proto
    sizes, values = decode(texts, "p.M", names, dtypes, "set", "text")
    binary = tf.io.encode_proto(sizes, values, names, "p.M", "set")
    again = decode(binary, "p.M", ["n"], [tf.int64], b"bytes://" + stored)
    example = tf.train.Feature(int64_list={"value": [3]}).SerializeToString()
    local = decode(example, "tensorflow.Feature", ["int64_list"], [tf.string])
    wrong = [
        decode(b"\x0a\x7f", "p.M", ["n"], [tf.int32], "set"),
        decode(b"", "p.M", ["x"], [tf.int32], "set"),
        decode(b"", "p.M", ["n"], [tf.string], "set"),
        decode(b"", "p.X", ["n"], [tf.int32], "set"),
    ]
    return (
        [x.shape.as_list() for x in (sizes, values[0], binary)],
        evaluate(tf, [sizes, values, binary, again, local]),
        [raised(lambda x=x: evaluate(tf, x)) for x in wrong],
    )


def case_colours_in_yiq(tf):
    image, ops = (
        abs(sample(2, 2, 3)) / 3,
        internal(tf, "contrib.image.python.ops.distort_image_ops"),
    )
    results = [
        ops.adjust_hsv_in_yiq(image, 0.7, 1.4, 0.8),
        ops.adjust_hsv_in_yiq((image * 200).astype(np.uint8), -2.0),
        ops.random_hsv_in_yiq(image, 0.5, 0.5, 1.5, seed=3),
    ]
    return evaluate(tf, results), raised(lambda: ops.random_hsv_in_yiq(image, lower_value=2))


BATCHED = """
node {name: "x" op: "Placeholder" attr {key: "dtype" value {type: DT_FLOAT}}}
node {
    name: "y" op: "BatchFunction" input: "x"
    attr {key: "f" value {func {name: "Negate"}}}
    attr {key: "Tin" value {list {type: DT_FLOAT}}}
    attr {key: "Tcaptured" value {list {}}}
    attr {key: "Tout" value {list {type: DT_FLOAT}}}
    attr {key: "num_batch_threads" value {i: 1}}
    attr {key: "max_batch_size" value {i: 4}}
    attr {key: "batch_timeout_micros" value {i: 1}}
}
library {function {
    signature {
        name: "Negate" input_arg {name: "a" type: DT_FLOAT} output_arg {name: "b" type: DT_FLOAT}
    }
    node_def {name: "neg" op: "Neg" input: "a" attr {key: "T" value {type: DT_FLOAT}}}
    ret {key: "b" value: "neg:y:0"}
}}
"""


def case_a_batched_function(tf):
    stored = text_format.Parse(BATCHED, tf.GraphDef())
    return evaluate(tf, tf.import_graph_def(stored, {"x": tf.constant([1.0, 2.0])}, ["y:0"]))
