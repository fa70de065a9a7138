"""`tf.compat.v2`, and the switches for TensorFlow 2's behaviour.

The calls give their arguments by position, since it is mostly their order that changed.
"""

import contextlib
import functools
import importlib

import numpy as np
from support import evaluate, internal, raised, sample, tolerance

X, IMAGES, VOLUMES = sample(3, 4), sample(2, 6, 6, 4), sample(1, 4, 4, 4, 2)
KERNEL, ONES = sample(2, 2, 4, 3, seed=1), [1, 1, 1, 1]
TABLE = [X, X[:2] + 1]
SAMPLED = ([0, 4], [[0.5], [0.5], [0.5]], [0.4, 0.4])
BOX = [[[0.1, 0.2, 0.7, 0.9]]]


def sparse(tf):
    return tf.SparseTensor([[0, 0], [0, 2], [1, 1]], np.int64([4, 1, 3]), [2, 3])


def dense(tf, value):
    return tf.sparse.to_dense(value)


def example(tf):
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[7]))
    return tf.train.Example(features=tf.train.Features(feature={"a": feature})).SerializeToString()


def constants(tf, arrays):
    return [tf.constant(array) for array in arrays]


def sampled(tf, loss, *rest):
    tables = constants(tf, TABLE), constants(tf, [X[:, 0], X[:2, 1]])
    return loss(*tables, tf.constant([[1], [3], [4]]), tf.constant(X), 2, 5, 1, SAMPLED, *rest)


CALLS = {
    "argmax": lambda tf: [tf.argmax(X, 1, tf.int32), tf.argmin(X, 0, tf.int32), tf.argmax(X)],
    "masks and gathers": lambda tf: [
        tf.boolean_mask(X, [True, False, True, True], 1),
        tf.gather(X, [[1], [0], [3]], None, 1, 1),
        tf.gather_nd(X, [[1], [0], [3]], 1),
        tf.where(X > 0, X[0], 0.0),
    ],
    "counting": lambda tf: [
        tf.math.confusion_matrix([0, 1], [1, 1], 3, [2, 5]),
        tf.math.count_nonzero(X > 0, 1, True),
        tf.math.bincount([1, 1, 3], name="counts"),
        tf.math.in_top_k([0, 1, 2], X, 2),
    ],
    "shapes": lambda tf: [
        tf.shape(X, tf.int64),
        tf.size(X, tf.int64),
        tf.transpose(tf.constant(X * 1j), [1, 0], True),
        tf.pad(X, [[1, 0], [0, 1]], "CONSTANT", 7),
        tf.zeros_like(input=X),
        tf.ones_like(input=X, dtype=tf.int32),
        tf.reduce_sum(X, 1, True),
    ],
    "blocks": lambda tf: [
        tf.space_to_batch(IMAGES, [2, 3], [[0, 0], [0, 0]]),
        tf.batch_to_space(IMAGES, [2, 1], [[0, 1], [0, 0]]),
        tf.nn.space_to_depth(IMAGES, 2, "NHWC", "deep"),
        tf.nn.depth_to_space(IMAGES, 2, "NHWC", "wide"),
    ],
    "conversion": lambda tf: [
        tf.convert_to_tensor([1], None, tf.float64),
        tf.convert_to_tensor([1.5], dtype_hint=tf.int32),
        tf.constant(2, shape=[2, 2]),
        tf.constant([1, 2, 3, 4], shape=[2, 2]),
    ],
    "control flow keeps a list of one": lambda tf: [
        tf.cond(tf.constant(True), lambda: [tf.constant(1)], lambda: [tf.constant(2)]),
        tf.while_loop(lambda i: i < 9, lambda i: [i + 1], [0], None, 10, True, False, 4),
        tf.tuple([tf.constant(1)], [tf.no_op()]),
    ],
    "convolutions": lambda tf: [
        tf.nn.conv1d(IMAGES[0], KERNEL[0], 2, "SAME", "NWC"),
        tf.nn.conv2d(IMAGES, KERNEL, 1, "VALID", "NHWC", 2),
        tf.nn.conv2d(input=IMAGES, filters=KERNEL, strides=2, padding="SAME"),
        tf.nn.conv3d(VOLUMES, sample(2, 2, 2, 2, 1), [1] * 5, "VALID", "NDHWC"),
        tf.nn.convolution(IMAGES, KERNEL, 2),
        tf.nn.convolution(IMAGES, KERNEL, dilations=2, padding="SAME"),
    ],
    "more convolutions": lambda tf: [
        tf.nn.conv2d_transpose(IMAGES[..., :3], KERNEL, [2, 12, 12, 4], 2),
        tf.nn.conv3d_transpose(VOLUMES, sample(2, 2, 2, 1, 2), [1, 4, 4, 4, 1], 1),
        tf.nn.depthwise_conv2d(IMAGES, KERNEL, ONES, "VALID", "NHWC", [2, 2]),
        tf.nn.separable_conv2d(IMAGES, KERNEL, sample(1, 1, 12, 2), ONES, "SAME", "NHWC", [2, 2]),
        tf.nn.dilation2d(IMAGES, KERNEL[..., 0], ONES, "SAME", "NHWC", [1, 2, 2, 1]),
        tf.nn.erosion2d(IMAGES, KERNEL[..., 0], ONES, "VALID", "NHWC", [1, 2, 2, 1]),
    ],
    "pooling": lambda tf: [
        tf.nn.avg_pool2d(input=IMAGES, ksize=2, strides=2, padding="VALID"),
        tf.nn.max_pool(VOLUMES, 2, 2, "VALID"),
        tf.nn.pool(IMAGES, [2, 2], "MAX", [2, 2]),
        list(tf.nn.max_pool_with_argmax(IMAGES, 2, 2, "VALID", "NHWC", tf.int64, True)),
        tf.shape(tf.nn.fractional_max_pool(IMAGES, 1.5, seed=3)[0]),
        tf.shape(tf.nn.fractional_avg_pool(IMAGES, [1, 2, 1.5, 1])[0]),
    ],
    "statistics": lambda tf: [
        tf.nn.moments(tf.constant(X), [0], None, True),
        tf.nn.weighted_moments(tf.constant(X), [0], abs(X), True),
        tf.nn.sufficient_statistics(X, [0], None, True)[:3],
        tf.nn.batch_norm_with_global_normalization(IMAGES, X[0], abs(X[1]), X[2], X[0], 0.1, True),
        tf.nn.crelu(X, 0),
        tf.nn.dropout(X, 0.25, None, 3),
    ],
    "losses": lambda tf: [
        tf.nn.sigmoid_cross_entropy_with_logits(abs(X) / 3, X),
        tf.nn.softmax_cross_entropy_with_logits(abs(X) / 3, X, 0),
        tf.nn.sparse_softmax_cross_entropy_with_logits([0, 3, 1], X),
        tf.nn.weighted_cross_entropy_with_logits(abs(X) / 3, X, 2.0),
        tf.losses.MeanSquaredError(tf.losses.Reduction.SUM)(X, X * 2),
    ],
    "tables are divided in runs": lambda tf: [
        tf.nn.embedding_lookup(constants(tf, TABLE), [0, 1, 4], 1.5),
        tf.nn.embedding_lookup_sparse(constants(tf, TABLE), sparse(tf), None, "sum"),
        tf.nn.safe_embedding_lookup_sparse(
            constants(tf, TABLE), sparse(tf), None, "sum", None, 1.0
        ),
        sampled(tf, tf.nn.nce_loss),
        sampled(tf, tf.nn.sampled_softmax_loss, False, 1),
    ],
    "sparse": lambda tf: [
        dense(tf, tf.sparse.concat(0, [sparse(tf), sparse(tf)], True)),
        [dense(tf, part) for part in tf.sparse.split(sparse(tf), 2, 1)],
        dense(tf, tf.sparse.add(sparse(tf), sparse(tf), 3)),
        tf.sparse.reduce_sum(sparse(tf), 1, True),
        dense(tf, tf.sparse.reduce_max(sparse(tf), 0, False, True)),
        tf.sparse.segment_sum(X, [0, 2], [0, 2], 4),
        tf.sparse.segment_mean(X, [0, 2], [1, 1], 3),
        tf.sparse.segment_sqrt_n(X, [0, 2], [1, 1], 3),
        tf.shape(tf.io.serialize_sparse(sparse(tf), tf.string)),
        tf.shape(tf.io.serialize_many_sparse(sparse(tf), tf.string)),
    ],
    "strings": lambda tf: [
        tf.strings.length("é", "UTF8_CHAR"),
        tf.strings.substr("éab", 1, 1, "UTF8_CHAR"),
        tf.strings.reduce_join([["a", "b"]], 1, True, "-"),
        tf.strings.split("a b c", " ", 1),
        tf.strings.to_hash_bucket("a", 9),
        tf.strings.to_number("4", tf.int32),
    ],
    "parsing": lambda tf: [
        tf.io.decode_csv(["1,?,3"], [[0], [9]], ",", True, "?", [0, 1]),
        tf.io.decode_raw(["ab", "c"], tf.uint8, True, 3),
        tf.io.decode_raw("ab", tf.int16, False),
        tf.io.parse_example([example(tf)], {"a": tf.io.FixedLenFeature([], tf.int64)}, ["x"]),
        tf.io.parse_single_example(example(tf), {"a": tf.io.FixedLenFeature([], tf.int64)}),
    ],
    "images": lambda tf: [
        tf.image.crop_and_resize(IMAGES, BOX[0], [1], [2, 2]),
        tf.image.draw_bounding_boxes(IMAGES[:1], BOX, [[1.0, 0, 0, 1]]),
        tf.image.extract_glimpse(IMAGES, [2, 2], [[0.0, 0.0], [0.2, 0.2]], noise="zero"),
        tf.shape(tf.image.sample_distorted_bounding_box([6, 6, 3], BOX, 2)[2]),
        tf.image.resize(np.uint8(abs(IMAGES[0]) * 9), [6, 6]),
        tf.image.resize(IMAGES[0], [3, 9], "nearest", True),
        tf.image.resize_with_pad(IMAGES[0, :4], 5, 5, antialias=True),
    ],
    "poisson": lambda tf: tf.shape(tf.random.poisson([5], [1.0, 2.0])),
}


def called(call):
    return lambda tf: evaluate(tf, call(tf.compat.v2))


def resized(tf, method):
    images = tf.constant(sample(1, 7, 9, 1))
    results = [
        tf.image.resize(images, size, method, antialias=antialias)
        for size in ([3, 4], [10, 5])
        for antialias in (False, True)
    ]
    slopes = [tf.gradients(result**2, images) for result in results if method != "area"]
    return [results, slopes]


CASES = {name: called(call) for name, call in CALLS.items()}
for _method in [
    "area",
    "bicubic",
    "bilinear",
    "gaussian",
    "lanczos3",
    "lanczos5",
    "mitchellcubic",
    "nearest",
]:
    CASES[f"scale by {_method}"] = called(functools.partial(resized, method=_method))


def case_scale_and_translate(tf):
    def moved(kind):
        return tf.raw_ops.ScaleAndTranslate(
            images=IMAGES[:1, :, :, :1],
            size=[5, 7],
            scale=[0.6, 1.4],
            translation=[1.25, -0.5],
            kernel_type=kind,
        )

    return evaluate(tf, [moved(kind) for kind in ("box", "lanczos1", "triangle")])


def case_names_of_version_1_are_absent(tf):
    v2 = importlib.import_module(tf.__name__.replace("_core", "") + ".compat.v2")
    absent = [(v2, "Session placeholder log contrib layers"), (v2.train, "AdamOptimizer")]
    absent += [(v2.losses, "softmax_cross_entropy"), (v2.nn, "rnn_cell dynamic_rnn")]
    return [
        [hasattr(module, name) for module, names in absent for name in names.split()],
        [v2.__version__, v2.compat.v1.Session is tf.Session, v2.math.log is tf.log],
        [v2.optimizers.Adam is tf.keras.optimizers.Adam, "matmul" in dir(v2.linalg)],
    ]


def case_refusals(tf):
    v2 = tf.compat.v2
    return [
        raised(lambda: v2.constant([1, 2], shape=[3])),
        raised(lambda: v2.name_scope(None)),
        raised(lambda: v2.device(lambda op: "/cpu:0")),
        raised(lambda: v2.nn.dropout(X, keep_prob=0.5)),
        raised(lambda: v2.Variable(1.0, collections=[])),
        raised(lambda: v2.image.resize(IMAGES, [2, 2], 0)),
        raised(lambda: v2.nn.dilation2d(IMAGES, KERNEL[..., 0], ONES, "SAME", "NCHW", ONES)),
        raised(lambda: v2.initializers.RandomNormal()([2], tf.int32)),
    ]


def case_assertions(tf):
    checks, x = tf.compat.v2.debugging, tf.placeholder(tf.float32)
    pairs = ["equal", "greater", "greater_equal", "less", "less_equal"]
    signs = ["negative", "non_negative", "non_positive", "positive"]
    ops = [getattr(checks, "assert_" + name)(x, 1.0, "said") for name in pairs]
    ops += [getattr(checks, "assert_" + name)(x, "said") for name in signs]
    ops += [checks.assert_none_equal(x, 1.0, 3, "said"), checks.assert_near(x, 2.0, 0, 0.1, "said")]
    ops += [checks.assert_rank(x, 1, "said"), checks.assert_rank_at_least(x, 1, "said")]
    ops += [checks.assert_rank_in(x, [0], "said"), checks.assert_all_finite(x / 0, "said")]

    def outcome(op):
        try:
            evaluate(tf, op, {x: 1.0})
        except tf.errors.InvalidArgumentError as error:
            return "said" in error.message
        return None

    return [list(map(outcome, ops)), raised(lambda: checks.assert_scalar([1], "said"))]


def case_variables(tf):
    v2 = tf.compat.v2
    with v2.name_scope("outer"), v2.device("/cpu:0"):
        new, old = v2.Variable([1.0, 2.0], False, True, None, "new"), tf.Variable(3.0)
    loss = v2.reduce_sum(new**3)
    return [
        [new.name, new.trainable, new.op.type, [v.name for v in tf.global_variables()]],
        [isinstance(each, v2.Variable) for each in (new, old, loss)],
        isinstance(new, tf.Variable),
        evaluate(tf, [v2.gradients(loss, new), v2.hessians(loss, new)]),
    ]


def case_seeded_initializers_repeat(tf):
    made = tf.compat.v2.initializers
    names = """
        GlorotNormal GlorotUniform Orthogonal RandomNormal RandomUniform TruncatedNormal
        VarianceScaling he_normal he_uniform lecun_normal lecun_uniform
    """
    chosen = [getattr(made, name)(seed=4) for name in names.split()]
    chosen += [made.Zeros(), made.Ones(), made.Identity(2.0), made.Constant(3)]
    copies = [type(each).from_config(dict(each.get_config(), dtype="float32")) for each in chosen]
    return [
        [each.get_config() for each in chosen],
        [isinstance(each, made.Initializer) for each in chosen],
        evaluate(tf, [[each([2, 3]), each([2, 3], dtype=tf.float64)] for each in copies]),
    ]


def case_layers(tf):
    v2 = tf.compat.v2
    layers, seeded = v2.keras.layers, v2.initializers.GlorotUniform(1)
    weights = {"kernel_initializer": seeded, "recurrent_initializer": seeded}

    class Counting(v2.initializers.Initializer):
        def __call__(self, shape, dtype=None):
            return tf.reshape(tf.range(np.prod(shape), dtype=dtype), shape)

    cells = [layers.LSTMCell(2, **weights), layers.GRUCell(2, **weights)]
    made = [layers.LSTM(2, **weights), layers.GRU(2, **weights), *map(layers.RNN, cells)]
    made.append(layers.Dense(2, kernel_initializer=Counting()))
    x = tf.constant(IMAGES[0])
    norms = [layers.BatchNormalization(trainable=flag)(x, training=True) for flag in (True, False)]
    return evaluate(tf, [[layer(x) for layer in made], norms])


def case_wrapped_keras_cells(tf):
    v2 = tf.compat.v2
    seeded = v2.initializers.GlorotUniform(1)
    weights = {"kernel_initializer": seeded, "recurrent_initializer": seeded}
    wrappers = [
        v2.nn.RNNCellResidualWrapper,
        lambda cell: v2.nn.RNNCellDeviceWrapper(cell, "/cpu:0"),
        v2.nn.RNNCellDropoutWrapper,
    ]
    made = [v2.keras.layers.RNN(wrap(v2.keras.layers.GRUCell(4, **weights))) for wrap in wrappers]
    outputs = [layer(tf.constant(IMAGES[0])) for layer in made]
    return [evaluate(tf, outputs), [len(layer.trainable_weights) for layer in made]]


@tolerance(1e-3, 1e-3)
def case_compute_gradient(tf):
    def check():
        values = [tf.constant([1.0, 2.0], tf.float64), tf.constant(3.0, tf.float64)]
        return list(tf.compat.v2.test.compute_gradient(lambda x, y: x * x * y, values))

    with tf.Session():
        in_session = check()
    with internal(tf, "python.eager.context").eager_mode():
        return [in_session, check()]


def case_settings(tf):
    config = tf.compat.v2.config
    config.optimizer.set_experimental_options({"layout_optimizer": True})
    config.experimental.set_device_policy("silent")
    config.experimental.set_synchronous_execution(True)
    return [
        config.optimizer.get_experimental_options()["layout_optimizer"],
        config.experimental.get_device_policy(),
        config.experimental.get_synchronous_execution(),
        raised(lambda: config.experimental.set_device_policy("loud")),
    ]


@contextlib.contextmanager
def switched(tf, name):
    getattr(tf, "enable_" + name)()
    try:
        yield
    finally:
        getattr(tf, "disable_" + name)()


def case_plain_sizes(tf):
    x = tf.placeholder(tf.float32, [None, 5, 3])
    with switched(tf, "v2_tensorshape"):
        shape, unknown = x.shape, tf.TensorShape(None)
        seen = [shape[0], shape[1], list(shape), str(shape), repr(shape), unknown[2], repr(unknown)]
        seen += [shape.dims[1].value, tf.compat.dimension_at_index(shape, 1).value]
        built = [
            tf.layers.conv1d(x, 2, 2),
            tf.layers.conv2d_transpose(x[..., None], 2, 2),
            tf.layers.flatten(x),
            tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), x, dtype=tf.float32)[0],
            tf.keras.layers.LSTM(2, unroll=True)(x),
            tf.nn.embedding_lookup([x, x], [0], "div"),
            tf.linalg.LinearOperatorFullMatrix(x).to_dense(),
        ]
    return [seen, [each.shape.as_list() for each in built], str(x.shape)]


def case_equality(tf):
    symbolic = tf.constant(1)
    with switched(tf, "tensor_equality"):
        seen = [symbolic == symbolic, symbolic == tf.constant(1), symbolic != 1]
        with internal(tf, "python.eager.context").eager_mode():
            x, v = tf.constant([1.0, 2.0]), tf.Variable([1.0, 3.0])
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(x * v)
            tf.keras.optimizers.SGD(1.0, 0.5).apply_gradients([(tape.gradient(loss, v), v)])
            seen += [(x == 2).numpy(), (v != x).numpy(), ([1.0, 0] == x).numpy(), v.numpy()]  # noqa: SIM300
            names = {x.experimental_ref(): "x", v.experimental_ref(): "v"}
            seen += [names[v.experimental_ref()], x.experimental_ref().deref() is x]
    return seen
