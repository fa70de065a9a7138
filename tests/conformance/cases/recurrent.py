"""The layer base classes, the rarer cells and the rarer ways of unrolling them."""

import copy

import numpy as np
from probes import flatten, load_fixed, names_and_shapes, probe_model, static_shape
from support import evaluate, raised, sample
from variables import names

STEPS = sample(2, 3, 2)
LENGTHS = np.int32([2, 1])


def outputs_of(tf, outputs):
    """Observe variables, static shapes and values. Gradients would follow from the ops alone."""
    outputs = flatten(outputs)
    with tf.Session() as session:
        load_fixed(tf, session)
        values = session.run(outputs)
    return names_and_shapes(tf.global_variables()), list(map(static_shape, outputs)), values


def two_steps(make, inputs=STEPS):
    def case(tf):
        steps = [tf.constant(inputs[:, 0]), tf.constant(inputs[:, 1])]
        cells = make(tf.contrib.rnn)
        unrolled = [
            tf.nn.static_rnn(cell, steps, dtype=tf.float32, scope=f"rnn{index}")
            for index, cell in enumerate(cells)
        ]
        return outputs_of(tf, unrolled)

    return case


CASES = {
    "block_cells": two_steps(
        lambda c: [c.LSTMBlockCell(2, 0.5, 0.2, True), c.GRUBlockCell(1), c.GRUBlockCellV2(1)]
    ),
    "sharded_lstm": two_steps(
        lambda c: [c.LSTMCell(2, num_proj=1, proj_clip=0.1, num_unit_shards=2, activation="relu")]
    ),
    "normalized_cells": two_steps(
        lambda c: [
            c.LayerNormBasicLSTMCell(3),
            c.LayerNormBasicLSTMCell(1, layer_norm=False),
            c.CoupledInputForgetGateLSTMCell(2, True, num_proj=1, num_unit_shards=2),
            c.CoupledInputForgetGateLSTMCell(3, layer_norm=True, state_is_tuple=False),
        ]
    ),
    "searched_and_simplified_cells": two_steps(
        lambda c: [c.NASCell(2), c.NASCell(2, 1, True), c.UGRNNCell(2), c.SRUCell(2)]
    ),
    "independent_cells": two_steps(
        lambda c: [c.IndRNNCell(2), c.IndyGRUCell(2), c.IndyLSTMCell(2)]
    ),
    "grouped_and_intersection_cells": two_steps(
        lambda c: [
            c.GLSTMCell(4, None, 2, 2),
            c.IntersectionRNNCell(2),
            c.IntersectionRNNCell(1, 1),
        ]
    ),
    "attention_wrapper": two_steps(
        lambda c: [
            c.AttentionCellWrapper(c.LSTMCell(2), 2, 3, 2),
            c.AttentionCellWrapper(c.GRUCell(1), 2, state_is_tuple=False),
        ]
    ),
    "other_wrappers": two_steps(
        lambda c: [
            c.HighwayWrapper(c.BasicRNNCell(2), False),
            c.InputProjectionWrapper(c.DeviceWrapper(c.BasicRNNCell(1), "/cpu:0"), 3),
            c.ResidualWrapper(c.BasicRNNCell(2), lambda x, y: x * y),
            c.MultiRNNCell([c.GRUCell(1), c.GRUCell(2)], state_is_tuple=False),
            c.MultiRNNCell([c.BasicRNNCell(2)] * 2),
        ]
    ),
    "embedding_wrapper": two_steps(
        lambda c: [c.EmbeddingWrapper(c.GRUCell(1), 3, 2)], np.int32([[[0], [2]], [[1], [1]]])
    ),
    "convolutional_lstm": two_steps(
        lambda c: [c.Conv1DLSTMCell(input_shape=[3, 1], output_channels=2, kernel_shape=[2])],
        sample(1, 2, 3, 1),
    ),
    "seeded_dropout": two_steps(
        lambda c: [
            c.DropoutWrapper(c.LSTMCell(4), 0.5, 0.7, 0.6, seed=1),
            c.DropoutWrapper(c.LSTMCell(4), 0.5, 0.7, 0.6, True, 2, "float32", seed=2),
        ]
    ),
}


def case_phased_lstm(tf):
    steps = [(tf.constant([[0.3], [t]]), tf.constant(STEPS[:, 0])) for t in (1.0, 2.5)]
    cell = tf.contrib.rnn.PhasedLSTMCell(4, use_peepholes=True, leak=0.1)
    return outputs_of(tf, tf.nn.static_rnn(cell, steps, dtype=tf.float32))


def case_copied_cell_has_its_own_variables(tf):
    cells, x = tf.nn.rnn_cell, tf.ones([1, 2])
    cell = cells.DropoutWrapper(cells.GRUCell(1), tf.placeholder(tf.float32))
    for each in (copy.deepcopy(cell), cell):
        each(x, each.get_initial_state(x))
    return names(tf.global_variables())


def case_layer_weights_are_given_set_and_read(tf):
    layer = scale_layer(tf, tf.keras.layers.Layer)(weights=[sample(2), np.float32(4)])
    with tf.Session() as session:
        output = layer(tf.ones([1, 2]))
        session.run(layer.w.initializer)
        layer.set_weights([sample(2, seed=1), np.float32(5)])
        return session.run(output), layer.get_weights(), raised(lambda: layer.set_weights([]))


def case_fused_cells(tf):
    rnn, x = tf.contrib.rnn, tf.constant(sample(3, 2, 2))
    fused = rnn.LSTMBlockFusedCell(2, use_peephole=True)
    backwards = rnn.TimeReversedFusedRNN(rnn.FusedRNNCellAdaptor(rnn.GRUCell(1)))
    options = {"dtype": tf.float32, "sequence_length": tf.constant(LENGTHS)}
    variables, _, values = outputs_of(tf, [fused(x, **options), backwards(x, **options)])
    return variables, values


def case_stacked_bidirectional(tf):
    rnn, x = tf.contrib.rnn, tf.constant(STEPS)

    def cells():
        return [rnn.BasicRNNCell(1), rnn.BasicRNNCell(2)]

    options = {"dtype": tf.float32, "sequence_length": LENGTHS}
    static = rnn.stack_bidirectional_rnn(cells(), cells(), tf.unstack(x, axis=1), **options)
    dynamic = rnn.stack_bidirectional_dynamic_rnn(cells(), cells(), x, scope="d", **options)
    return outputs_of(tf, [static, dynamic])


def case_nested_inputs_and_a_counter_in_the_state(tf):
    class Counting(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = (2, tf.TensorShape([]))

        def call(self, inputs, state):
            total = state[0] + inputs["a"] * inputs["b"] * tf.get_variable("w", [2])
            return (total, tf.reduce_sum(total, 1)), (total, state[1] + 1)

    cell, x = Counting(), tf.constant(sample(3, 2, 2))
    start = tf.zeros([2, 2]), tf.constant(0.0)
    result = tf.nn.dynamic_rnn(cell, {"a": x, "b": x}, LENGTHS, start, time_major=True)
    return names(cell.trainable_weights), outputs_of(tf, result)


def case_raw_rnn_feeds_back_its_output(tf):
    cell = tf.nn.rnn_cell.GRUCell(2)

    def build(x):
        def loop_fn(time, output, state, total):
            finished = time >= LENGTHS
            if output is None:
                return finished, x, x, None, tf.constant(0.0)
            return finished, output * 2, state, output, total + tf.reduce_sum(output)

        emitted, state, total = tf.nn.raw_rnn(cell, loop_fn)
        return emitted.stack(), state, total

    result = probe_model(tf, build, sample(2, 2))
    del result["shapes"]
    return result


def case_state_saving_rnn_resumes(tf):
    class Saver:
        def __init__(self):
            self.kept = tf.Variable(tf.zeros([2, 1]), trainable=False)

        def state(self, name):
            return self.kept

        def save_state(self, name, value):
            return self.kept.assign(value)

    steps = tf.unstack(tf.constant(STEPS), axis=1)
    outputs, _ = tf.nn.static_state_saving_rnn(tf.nn.rnn_cell.GRUCell(1), steps, Saver(), "h")
    with tf.Session() as session:
        load_fixed(tf, session)
        return session.run(outputs[-1]), session.run(outputs[-1])


def case_cells_refuse_bad_input(tf):
    cells, x = tf.nn.rnn_cell, tf.constant(STEPS)

    def unroll(cell, inputs, scope, **options):
        return lambda: tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32, scope=scope, **options)

    return [
        raised(unroll([cells.GRUCell(1)], x, "a")),
        raised(unroll(cells.GRUCell(1), x[0], "b")),
        raised(unroll(cells.GRUCell(1), tf.placeholder(tf.float32, [2, 3, None]), "c")),
        raised(unroll(cells.GRUCell(1), x, "d", sequence_length=[[1, 2]])),
        raised(unroll(cells.GRUCell(1), tf.cast(x, tf.int32), "e")),
        raised(unroll(cells.ResidualWrapper(cells.GRUCell(3)), x, "f")),
        raised(lambda: cells.MultiRNNCell([])),
        raised(lambda: cells.DropoutWrapper(cells.GRUCell(1), 1.5)),
        raised(lambda: cells.DropoutWrapper(cells.GRUCell(1), variational_recurrent=True)),
        raised(lambda: tf.nn.static_rnn(cells.GRUCell(1), [], dtype=tf.float32)),
    ]


def case_names_that_programs_look_up(tf):
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(1)])
    state = cell.zero_state(tf.placeholder(tf.int32, []), tf.float32)
    outputs, last = tf.nn.dynamic_rnn(cell, tf.constant(STEPS), dtype=tf.float32)
    config = tf.nn.rnn_cell.LSTMCell(2, name="named").get_config()
    return names(flatten([state, last])), outputs.name, names(cell.weights), config


def scale_layer(tf, base):
    class Scale(base):
        def build(self, shape):
            self.w = self.add_weight("w", [shape[-1]], None, "ones", tf.nn.l2_loss)
            self.calls = self.add_weight("calls", [], initializer="zeros", trainable=False)
            self.input_spec = tf.layers.InputSpec(ndim=2, axes={-1: shape[-1]})

        def call(self, x):
            self.add_update(self.calls.assign_add(tf.reduce_sum(x)))
            return x * self.w

    return Scale


def describe_layers(tf, layers):
    x = tf.ones([2, 3], tf.float64)
    with tf.variable_scope("net"):
        outputs = [layer(x).name for layer in layers for _ in range(2)]
    keys = ["regularization_losses", "update_ops", "trainable_variables"]
    return {
        "outputs": outputs,
        "weights": [(names(it.trainable_weights), names(it.variables)) for it in layers],
        "kept": [(len(it.losses), len(it.updates), it.count_params()) for it in layers],
        "configs": [layer.get_config() for layer in layers],
        "collected": [len(tf.get_collection(key)) for key in keys],
        "losses": evaluate(tf, layers[0].losses),
        "misfit": raised(lambda: layers[0](x[0])),
    }


def case_scoped_layer_names_reuse_and_collections(tf):
    scale = scale_layer(tf, tf.layers.Layer)
    layers = [scale(activity_regularizer=tf.reduce_sum), scale(name="n"), scale(name="n")]
    return describe_layers(tf, layers + [scale(name="n", _reuse=True), scale(trainable=False)])


def case_keras_layer_ignores_variable_scopes(tf):
    scale = scale_layer(tf, tf.keras.layers.Layer)
    return describe_layers(tf, [scale(), scale(name="n"), scale(trainable=False)])


def case_layer_tracks_its_sublayers_and_passes_training_down(tf):
    scale, seen = scale_layer(tf, tf.keras.layers.Layer), []

    class Spy(tf.keras.layers.Layer):
        def call(self, x, training=None):
            seen.append(training)
            return x[:, :1]

    class Block(tf.keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.offset = tf.Variable(1.0, name="offset")
            self.first, self.rest = scale(), [scale(), {"spy": Spy()}]

        def call(self, x, training=None):
            return self.rest[1]["spy"](self.rest[0](self.first(x))) + self.offset

    block, x = Block(), tf.ones([2, 3])
    block(x, training=True)
    before = names(block.trainable_weights), len(block.losses), len(block.get_updates_for(x))
    block.trainable = False
    after = names(block.trainable_weights), len(block.weights), block.first.trainable
    return seen, before, after, raised(lambda: Spy(colour="red"))
