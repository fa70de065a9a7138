"""What libraries built on TensorFlow rely on: its graph's structure, its editor and its corners."""

import sys
import types

import numpy as np
from support import evaluate, internal, raised, sample


def case_the_root_scope_lists_every_variable(tf):
    tf.get_variable("outer", [])
    with tf.variable_scope("inner") as inner:
        tf.get_variable("v", [], trainable=False)
    root = tf.get_variable_scope()
    lists = root.global_variables(), root.trainable_variables(), inner.global_variables()
    return [[v.name for v in found] for found in lists]


def case_a_pure_scope_names_variables_but_not_ops(tf):
    pure = internal(tf, "python.ops.variable_scope")._pure_variable_scope
    with pure("a") as scope:
        v, made = tf.get_variable("v", []), tf.no_op()
    with pure(scope, reuse=True):
        return v.name, made.name, tf.get_variable("v") is v


def case_the_gradient_of_a_bias_is_two_ops_from_that_of_its_layer(tf):
    x = tf.placeholder(tf.float32, [None, 3])
    found = []
    for bias in tf.ones([3]), tf.ones([1, 3]):
        seed = tf.placeholder(tf.float32, [None, 3])
        (grad,) = tf.gradients(x + bias, bias, seed)
        total = grad.op.inputs[0].op
        found.append([total.type, total.inputs[0].shape.as_list()])
    return found


def case_asking_for_the_current_device(tf):
    class Capture:
        device = None

        def _set_device_from_string(self, device):
            self.device = device

    outside, inside = Capture(), Capture()
    tf.get_default_graph()._apply_device_functions(outside)
    with tf.device("/job:worker/cpu:0"), tf.device("/gpu:1"):
        tf.get_default_graph()._apply_device_functions(inside)
    return outside.device, inside.device, tf.config.experimental_list_devices()[0]


def case_modes_that_are_off(tf):
    util, graph = internal(tf, "python.ops.control_flow_util"), tf.get_default_graph()
    plain = tf.autograph.experimental.do_not_convert
    return (
        internal(tf, "python.tf2").enabled(),
        internal(tf, "python.tpu.tpu_function").get_tpu_context().number_of_shards,
        bool(internal(tf, "python.distribute.summary_op_util").skip_summary()),
        util.GetContainingXLAContext(graph._get_control_flow_context()),
        util.GraphOrParentsInXlaContext(graph),
        [plain(lambda x: x + 1)(1), plain()(lambda x: x + 2)(1)],
    )


def case_the_only_replica(tf):
    context = tf.distribute.get_replica_context()
    return (
        [tf.distribute.has_strategy(), tf.distribute.in_cross_replica_context()],
        [context.num_replicas_in_sync, context.replica_id_in_sync_group],
    )


def case_small_corners(tf):
    framework, v = internal(tf, "python.framework.ops"), tf.Variable(1.0, name="v")
    x = tf.placeholder(tf.float32, name="x")
    y = tf.add(tf.negative(x, name="minus"), v, name="y")
    reach = internal(tf, "python.keras.utils.tf_utils").get_reachable_from_inputs
    return (
        [framework._as_graph_element(v).name, framework._as_graph_element(x)],
        sorted(item.name for item in reach([x])),
        y in reach([v]),
        v.dtype == internal(tf, "python.framework.dtypes").float32_ref,
        internal(tf, "python.keras.backend").get_graph() is x.graph,
    )


def case_a_summary_of_a_new_kind(tf):
    util, x = internal(tf, "python.ops.summary_op_util"), tf.constant(1.0)
    with tf.name_scope("outer"), util.summary_scope("a b", "family", values=[x]) as names:
        util.collect(x, None, ["default"])
        util.collect(x, ["given"], ["default"])
    return list(names), [len(tf.get_collection(key)) for key in ("default", "given")]


def case_names_marked_in_a_docstring(tf):
    util = internal(tf, "python.util.all_util")
    module = sys.modules["marked"] = types.ModuleType("marked", "Names.\n\n@@kept\n@@absent\n")
    vars(module).update(kept=1, allowed=2, dropped=3, _private=4)
    try:
        listed = util.make_all("marked")
        util.remove_undocumented("marked", ["allowed"])
    finally:
        del sys.modules["marked"]
    return listed, sorted(name for name in vars(module) if not name.startswith("__"))


def case_parameter_shapes(tf):
    found = tf.distributions.StudentT.param_static_shapes(tf.TensorShape([2, 3]))
    unknown = tf.placeholder(tf.int32, [2])
    return (
        {name: shape.as_list() for name, shape in found.items()},
        evaluate(tf, tf.distributions.Normal.param_shapes(unknown), {unknown: [4, 5]}),
        raised(lambda: tf.distributions.Normal.param_static_shapes(unknown)),
    )


def _chain(tf):
    x = tf.constant([0.5, -1.0], name="x")
    middle = tf.tanh(x, name="middle")
    return x, middle, tf.multiply(tf.exp(middle, name="exp"), middle, name="y")


def case_selecting_ops_and_tensors(tf):
    editor, graph = tf.contrib.graph_editor, tf.get_default_graph()
    _, middle, y = _chain(tf)
    lists = [
        editor.filter_ts([y.op, middle.op], True),
        editor.filter_ts_from_regex(graph, "x"),
        editor.filter_ops(graph, lambda op: op.inputs),
        editor.filter_ops_from_regex(graph, "^[xy]"),
        editor.select_ops("mid.*", y.op, graph=graph),
        editor.sgv([y.op], "exp", graph=graph).ops,
    ]
    return [[item.name for item in found] for found in lists], raised(
        lambda: editor.select_ops("x")
    )


def case_recomputing_part_of_a_graph(tf):
    editor = tf.contrib.graph_editor
    x, middle, y = _chain(tf)
    cut = tf.stop_gradient(middle)
    view, info = editor.copy_with_input_replacements(editor.sgv([y.op, y.op.inputs[0].op]), {})
    changes = editor.reroute_ts([cut], [middle], can_modify=view.ops)
    twin = info._transformed_ops[y.op]._outputs[0]
    editor.add_control_inputs(twin.op, [y.op])
    _, other = editor.copy_with_input_replacements([y.op], {middle: x})
    return (
        [changes, twin.name, info.transformed(y) is twin, info.transformed(x)],
        evaluate(tf, [twin, tf.gradients(twin, cut), other.transformed(y)]),
        tf.gradients(twin, x),
        raised(lambda: editor.add_control_inputs(twin.op, y.op)),
        raised(lambda: editor.reroute_ts(tf.zeros(3), middle)),
    )


def case_rerouting_through_a_later_op(tf):
    x, middle, y = _chain(tf)
    doubled = tf.sin(middle * 2)
    barred = doubled.op.inputs[0].op
    tf.contrib.graph_editor.reroute_ts(doubled, middle, cannot_modify=[barred])
    return evaluate(tf, [y, tf.gradients(y, x)])


def case_jacobians(tf):
    parallel = internal(tf, "python.ops.parallel_for.gradients")
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(sample(3, 2))
    y = tf.tanh(tf.matmul(x, w))
    found = parallel.jacobian(y, {"x": x, "w": w, "none": tf.ones(2)})
    rows = parallel.batch_jacobian(y, x)
    results = [found["x"], found["w"], rows, parallel.jacobian(tf.reduce_sum(y), w)]
    return (
        found["none"],
        [result.shape.as_list() for result in results],
        evaluate(tf, [results, tf.gradients(rows**2, w)], {x: sample(2, 3, seed=1)}),
        raised(lambda: parallel.batch_jacobian(tf.ones([2, 1]), w)),
    )


def case_jacobians_of_a_tape(tf):
    x = tf.constant(sample(2, 2))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.cumsum(x * x, 1)
    return evaluate(tf, [tape.jacobian(y, x), tape.batch_jacobian(y, x)])


def case_resampler(tf):
    data = tf.constant(sample(2, 3, 4, 2))
    edges = [[0, 0], [3, 2], [-0.5, 1], [3.5, 2.5], [-3, 1], [1, 9], [4, 1]]
    warp = tf.constant(np.float32([edges, 1 + sample(7, 2)]))
    result = tf.contrib.resampler.resampler(data, warp)
    grads = tf.gradients(result, [data, warp], sample(2, 7, 2, seed=1))
    return result.shape.as_list(), evaluate(tf, [result, grads])


def case_the_table_of_ops(tf):
    table = internal(tf, "python.framework.op_def_registry").get_registered_ops()
    return [argument.name for argument in table["MatMul"].input_arg], "Conv2D" in table


def case_contrib_losses_with_a_column_of_weights(tf):
    weights = tf.placeholder(tf.float32, [None, None])
    loss = tf.contrib.losses.sparse_softmax_cross_entropy(
        tf.constant(sample(2, 3)), tf.constant([2, 0]), weights
    )
    return loss.name, evaluate(tf, loss, {weights: [[2], [0.5]]})


def case_decoding_through_a_table(tf):
    decoding = tf.contrib.slim.tfexample_decoder
    table = tf.contrib.lookup.index_table_from_tensor(["cat", "dog"])
    decoder = decoding.TFExampleDecoder(
        {"text": tf.VarLenFeature(tf.string)}, {"ids": decoding.LookupTensor("text", table)}
    )
    example = tf.train.Example()
    example.features.feature["text"].bytes_list.value.extend([b"dog", b"eel", b"cat"])
    items = decoder.decode(example.SerializeToString())
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(items)


def case_estimator_wrappers(tf):
    extend = tf.contrib.estimator

    def model_fn(features, labels, mode):
        w = tf.get_variable("w", initializer=[1.0, 2.0])
        y = features["x"] * w
        optimizer = extend.clip_gradients_by_norm(tf.train.MomentumOptimizer(0.1, 0.5), 1.0)
        loss = tf.reduce_sum(y * y)
        step = extend.TowerOptimizer(optimizer).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, {"y": y}, loss, step)

    def input_fn():
        return tf.data.Dataset.from_tensors({"x": [[3.0, 4.0]], "key": [7]}).repeat(2)

    model = tf.estimator.Estimator(extend.replicate_model_fn(model_fn), "model").train(input_fn)
    return (
        model.get_variable_names(),
        next(extend.forward_features(model, "key").predict(input_fn)),
        raised(lambda: next(extend.forward_features(model, "absent").predict(input_fn))),
    )


def case_private_settings_of_a_scope(tf):
    with tf.variable_scope("a", initializer=tf.constant_initializer(3)) as scope:
        scope._regularizer = tf.nn.l2_loss
        tf.get_variable("v", [], initializer=scope._initializer)
    return evaluate(tf, tf.losses.get_regularization_losses()), scope._dtype.name


def case_setting_attributes_of_an_op(tf):
    x = tf.constant([[-1.0, 2.0], [3.0, 4.0]])
    product = tf.matmul(x, x)
    y = tf.nn.relu(-product)
    product.op._set_attr("transpose_a", tf.AttrValue(b=True))
    y.op._set_attr("_gradient_op_type", tf.AttrValue(s=b"Identity"))
    return evaluate(tf, [product, tf.gradients(y, x)]), x.graph._names_in_use["matmul"]


def case_a_convolution_with_a_kernel_of_its_own(tf):
    layer = tf.layers.Conv2D(1, 2, strides=2, padding="same")
    x = tf.constant(sample(1, 3, 3, 1))
    layer.apply(x)
    return evaluate(tf, layer._convolution_op(x, tf.constant(sample(2, 2, 1, 1))))


def case_hessian_times_a_vector(tf):
    product = internal(tf, "python.ops.gradients_impl")._hessian_vector_product
    x, y = tf.constant([1.0, 2.0]), tf.constant(3.0)
    return evaluate(tf, product(x**3 * y, [x, y], [x, y]))


def case_streaming_concat_among_resource_variables(tf):
    with tf.variable_scope("metrics", use_resource=True):
        _, update = tf.contrib.metrics.streaming_concat(tf.ones(2))
    return evaluate(tf, update)


def case_metric_learning(tf):
    learning = tf.contrib.losses.metric_learning
    x, y = tf.constant(sample(6, 3)), tf.constant(sample(6, 3, seed=1))
    labels = tf.constant([0, 0, 1, 1, 1, 2])
    losses = [
        learning.triplet_semihard_loss(labels, x, 2.0),
        learning.contrastive_loss(labels % 2, x, y, 3.0),
        learning.npairs_loss(labels, x, y, 0.1),
        internal(tf, "contrib.losses.python.metric_learning.metric_loss_ops").pairwise_distance(x),
    ]
    return evaluate(tf, [(loss, tf.gradients(loss, x)) for loss in losses])
