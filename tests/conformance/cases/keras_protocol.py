"""What every Keras layer offers besides its arithmetic, in a graph and under eager execution."""

import json

import numpy as np
from eager import eagerly
from support import evaluate, internal, raised, sample


def shapes(tf, value):
    return (
        [each.as_list() for each in value]
        if isinstance(value, list)
        else tf.TensorShape(value).as_list()
    )


def case_output_shapes_before_and_after_building(tf):
    L, shape, found = tf.keras.layers, tf.TensorShape([None, 5, 3]), []
    for layer in [
        L.LSTM(2, return_state=True),
        L.GRU(2, return_sequences=True),
        L.Bidirectional(L.SimpleRNN(2)),
        L.TimeDistributed(L.Dense(2)),
        L.Conv1D(4, 2),
        L.BatchNormalization(),
        L.Lambda(lambda x: x[:, 0]),
        tf.keras.Sequential([L.LSTM(2), L.Dense(7)]),
    ]:
        found += [shapes(tf, layer.compute_output_shape(shape))]
        layer(tf.keras.Input([5, 3]))
        found += [shapes(tf, layer.compute_output_shape((8, 5, 3))), len(layer.weights)]
    return found


def two_headed(tf):
    L = tf.keras.layers
    words, extra = tf.keras.Input([4], name="words"), tf.keras.Input([2], name="extra")
    encoded, state = L.GRU(2, return_state=True)(L.Embedding(9, 3, mask_zero=True)(words))
    shared = L.Dense(3, name="shared")
    joined = L.concatenate([shared(encoded), shared(extra)])
    return tf.keras.Model([words, extra], [L.BatchNormalization()(joined), state], name="both")


def case_output_shapes_of_models_and_lambdas(tf):
    L = tf.keras.layers
    signature = L.Dense(2).compute_output_signature(tf.TensorSpec([None, 3]))
    return [
        shapes(tf, two_headed(tf).compute_output_shape([(7, 4), (7, 2)])),
        shapes(tf, L.Lambda(tf.abs, output_shape=(9,)).compute_output_shape((2, 3))),
        shapes(tf, L.Lambda(tf.abs, lambda s: (s[0], 2 * s[1])).compute_output_shape((2, 3))),
        shapes(tf, L.Embedding(5, 2).compute_output_shape((None, 3))),
        shapes(tf, L.Concatenate().compute_output_shape([(None, 3), (None, 2)])),
        [signature.shape.as_list(), signature.dtype.name],
    ]


def printed(model, *args):
    lines = []
    model.summary(*args, print_fn=lines.append)
    return lines


def case_summaries(tf):
    L = tf.keras.layers
    chain = tf.keras.Sequential([L.Conv1D(2000, 2, input_shape=[5, 3]), L.BatchNormalization()])
    x = tf.keras.Input([5, 3])
    line = tf.keras.Model(x, L.Dense(2, name="a_name_that_is_too_long_for_its_column")(chain(x)))
    late = tf.keras.Sequential([L.Dense(2)])
    unbuilt = raised(late.summary)
    late.build((None, 3))

    class Own(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = L.Dense(2)

        def call(self, x):
            return self.dense(x)

    own = Own()
    own(tf.ones([1, 3]))
    models = [chain, line, late, own, two_headed(tf)]
    return [unbuilt, list(map(printed, models)), printed(chain, 40, [10, 30, 40])]


def case_nodes(tf):
    model = two_headed(tf)
    shared, joining = model.get_layer("shared"), model.get_layer("concatenate")
    [node], [start] = joining.inbound_nodes, model.get_layer("words")._inbound_nodes
    return [
        [each.inbound_layers.name for each in shared._inbound_nodes],
        [each.outbound_layer.name for each in shared.outbound_nodes],
        [[layer.name for layer in node.inbound_layers], node.node_indices, node.tensor_indices],
        [node.input_shapes, node.output_shapes, node.output_tensors is joining.output],
        [[x.name for x in node.input_tensors], node.get_config(), node.arguments],
        [[layer.name, n, t] for layer, n, t, _ in node.iterate_inbound()],
        [start.inbound_layers, start.outbound_layer.name, model.layers[0].input_shape],
        [model.input_shape, model.output_shape, shared.output_shape],
    ]


def case_masks(tf):
    L, x = tf.keras.layers, tf.keras.Input([3])
    embedding, dense = L.Embedding(4, 2, mask_zero=True), L.Dense(2)
    model = tf.keras.Model(x, dense(embedding(x)))
    masks = [embedding.output_mask, dense.input_mask, dense.get_output_mask_at(0)]
    masks.append(model.compute_mask(x, None))
    return [
        evaluate(tf, masks, {x: [[1, 0, 2]]}),
        [embedding.input_mask, embedding.supports_masking, L.Masking().supports_masking],
        raised(lambda: L.Layer().compute_mask(x, x > 0)),
    ]


def case_submodules(tf):
    return [type(module).__name__ for module in tf.keras.layers.LSTM(2).submodules]


def case_any_keyword_takes_the_mask_and_training(tf):
    seen = []

    class Noting(tf.keras.layers.Layer):
        def call(self, x, **kwargs):
            seen.append(sorted(kwargs))
            return x

    tf.keras.Sequential([tf.keras.layers.Masking(), Noting()])(tf.ones([1, 1, 1]), training=True)
    Noting()(tf.ones(1))
    return seen


def configuration(layer):
    config = json.loads(
        json.dumps(
            layer.get_config(), default=lambda x: x.tolist() if hasattr(x, "tolist") else dict(x)
        )
    )
    return {key: value for key, value in config.items() if not isinstance(value, dict)}


def case_configurations(tf):
    L = tf.keras.layers
    padding, spec = L.ZeroPadding2D(2), L.InputSpec(dtype="float32", ndim=2, axes={1: 3})
    layers = [L.BatchNormalization(), L.BatchNormalization(renorm=True), padding]
    layers += [L.ZeroPadding1D(), L.Cropping1D(), L.Cropping2D(), L.Cropping3D(2)]
    return [
        list(map(configuration, layers)),
        [padding.padding, L.InputSpec.from_config(spec.get_config()).get_config()],
    ]


def case_a_set_learning_phase_reaches_call(tf):
    seen = []

    class Noting(tf.keras.layers.Layer):
        def call(self, x, training=None):
            seen.append(training if training is None else bool(training))
            return x

    Noting()(tf.ones(1))
    with tf.keras.backend.learning_phase_scope(1):
        Noting()(tf.ones(1))
        Noting()(tf.ones(1), training=False)
    return seen


def case_stacked_cells_take_constants(tf):
    L = tf.keras.layers

    class Adding(L.AbstractRNNCell):
        state_size = output_size = 2

        def call(self, x, states, constants):
            return x + states[0] + constants[0], [x + states[0]]

    layer = L.RNN([Adding(), L.SimpleRNNCell(2, None, False, "ones", "zeros")])
    outputs = layer(tf.constant(sample(1, 3, 2)), constants=[tf.ones([1, 2])])
    return [evaluate(tf, outputs), raised(lambda: L.AbstractRNNCell().state_size)]


def case_radial_constraint(tf):
    constraint = tf.keras.constraints.get("radial_constraint")
    kernels = [tf.constant(sample(size, size, 1, 2)) for size in (3, 4, 5)]
    return [evaluate(tf, list(map(constraint, kernels))), raised(lambda: constraint(tf.ones(3)))]


def case_more_of_the_backend(tf):
    K, x = internal(tf, "python.keras.backend"), tf.constant(sample(2, 5, 2))
    results = [K.logsumexp(x, 1), K.identity(x)]
    return [evaluate(tf, results), K.get_graph() is tf.get_default_graph()]


def case_more_utilities(tf):
    generic, layers, tensors = (
        internal(tf, "python.keras.utils." + name + "_utils") for name in ("generic", "layer", "tf")
    )
    model, rows = two_headed(tf), np.arange(5)
    return [
        [generic.make_batches(5, 2), generic.slice_arrays([rows, None], 1, 3)],
        [generic.slice_arrays(rows, [0, 4]), generic.is_all_none([None, [None]])],
        generic.func_load(generic.func_dump(lambda x, y=2: x * y))(3),
        layers.count_params(model.weights + model.weights),
        [tensors.is_symbolic_tensor(x) for x in (model.inputs[0], rows)],
    ]


@eagerly
def case_frozen_layers_keep_their_statistics(tf):
    L, x = tf.keras.layers, tf.constant(sample(4, 2))
    alone, inner, thawed = (L.BatchNormalization() for _ in range(3))
    outer = tf.keras.Sequential([inner])
    alone.trainable = outer.trainable = False
    outputs = [layer(x, training=True) for layer in (alone, outer, thawed)]
    tf.function(lambda: alone(x, training=True))()
    return [outputs, [layer.moving_mean for layer in (alone, inner, thawed)]]


@eagerly
def case_padding_eagerly(tf):
    L, x = tf.keras.layers, tf.constant(sample(1, 2, 1))
    causal = L.Conv1D(1, 2, padding="causal", kernel_initializer="ones")
    return [L.ZeroPadding1D((1, 2))(x), causal(x)]


@eagerly
def case_wrapped_cells_eagerly(tf):
    cells, x = tf.nn.rnn_cell, tf.constant(sample(2, 3, 2))
    ones = tf.ones_initializer()
    with tf.variable_scope("ones", initializer=ones):
        cell = tf.contrib.rnn.OutputProjectionWrapper(cells.GRUCell(2, kernel_initializer=ones), 1)
        outputs, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
    return [outputs, len(cell.weights)]


@eagerly
def case_dynamic_layers(tf):
    class Clamping(tf.keras.layers.Layer):
        def call(self, x):
            return x if x.numpy().sum() > 0 else -x

        def compute_output_shape(self, input_shape):
            return input_shape

    x = tf.keras.Input([2])
    model = tf.keras.Model(x, Clamping(dynamic=True)(x))
    return [model.dynamic, model.output_shape, model(-tf.ones([1, 2]))]


@eagerly
def case_the_backend_eagerly(tf):
    K, x = tf.keras.backend, tf.keras.Input([2])
    model = tf.keras.Model(x, tf.keras.layers.Dense(1, kernel_initializer="ones")(x))
    function, zeros = K.function([model.input], [model.output]), K.zeros([2])
    K.set_value(zeros, [1, 2])
    K.update_add(zeros, [1, 1])
    return [
        function([np.ones([1, 2], "float32")]),
        [K.eval(zeros * 2), K.batch_get_value([zeros]), K.eval(K.eye(2)), K.learning_phase()],
        [K.int_shape(zeros), K.dtype(zeros), int(K.count_params(zeros))],
    ]


@eagerly
def case_own_layers_eagerly(tf):
    class Scale(tf.keras.layers.Layer):
        def build(self, input_shape):
            self.factor = self.add_weight("factor", [3], initializer="ones")

        def call(self, x):
            self.add_loss(tf.reduce_sum(x))
            return (x * self.factor)[:, :1]

    layer, x = Scale(), sample(2, 3)
    found = shapes(tf, layer.compute_output_shape(tf.TensorShape([None, 3])))
    traced = tf.function(lambda x: (layer(x), layer.losses))(x)
    layer(x)
    return [found, traced, layer(2 * x), layer.losses, len(layer.inbound_nodes)]


@eagerly
def case_version_2_casts_inputs(tf):
    utilities, L = internal(tf, "python.keras.engine.base_layer_utils"), tf.keras.layers
    utilities.enable_v2_dtype_behavior()
    try:
        dense, wide = L.Dense(1), np.ones([1, 1])
        layers = [dense, L.ReLU(), L.ReLU(dtype="float16"), L.ReLU(autocast=False)]
        return [dense.dtype, [layer(wide).dtype.name for layer in layers]]
    finally:
        utilities.disable_v2_dtype_behavior()
