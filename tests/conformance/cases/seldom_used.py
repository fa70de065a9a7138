"""Public functions that the cases of their own area have no occasion to call."""

import logging
import os

import numpy as np
from probes import row, static_shape, values_row
from support import evaluate, internal, raised, sample

X = sample(2, 3)


def ops(tf, module):
    return internal(tf, "python.ops." + module)


def elements(tf, dataset):
    item, found = tf.data.make_one_shot_iterator(dataset).get_next(), []
    with tf.Session() as session:
        raised(lambda: [found.append(session.run(item)) for _ in range(9)])
    return found


def case_scopes_and_collections(tf):
    with tf.container("box"), tf.op_scope([], None, "a"), tf.variable_op_scope([], None, "b"):
        v = tf.get_variable("v", [1])
    keys = sorted(internal(tf, "python.framework.ops").get_all_collection_keys())
    tf.train.ExponentialMovingAverage(0.5).apply([v])
    return [
        v.op.get_attr("container"),
        [variable.name for variable in tf.moving_average_variables()],
        [variable.name for variable in ops(tf, "variables")._all_saveable_objects()],
        keys,
        ops(tf, "resource_variable_ops").is_resource_variable(v),
        tf.graph_util.must_run_on_cpu(v.op.node_def, True),
        ops(tf, "variable_scope")._PartitionInfo([4, 2], [2, 0]).single_offset([2, 2]),
    ]


def case_registrations(tf):
    class Boxed:
        pass

    tf.register_tensor_conversion_function(Boxed, lambda *args, **kwargs: tf.constant(7.0))
    name, x = "Blocked" + os.urandom(8).hex(), tf.constant(1.0)
    tf.NoGradient(name)
    with tf.get_default_graph().gradient_override_map({"Square": name}):
        return evaluate(tf, x + Boxed()), tf.gradients(tf.square(x), x)


def case_static_shapes(tf):
    shapes, x = internal(tf, "python.framework.tensor_shape"), tf.zeros([2, 3], name="x")
    found = [shapes.scalar(), shapes.vector(2), shapes.matrix(2, None)]
    found.append(tf.graph_util.tensor_shape_from_node_def_name(x.graph, "x"))
    return [shape.as_list() for shape in found], tf.dimension_at_index(x.shape, 1).value


def case_bare_variables(tf):
    state = ops(tf, "state_ops")
    refs = [state.variable_op([2], tf.int32), state.variable_op_v2([2], tf.int32)]
    return evaluate(tf, [tf.assign(ref, [1, 2]) for ref in refs])


def case_layer_arithmetic(tf):
    utils = internal(tf, "python.layers.utils")
    old = internal(tf, "contrib.layers.python.layers.utils")
    return [
        utils.conv_output_length(9, 3, "valid", 2),
        utils.deconv_output_length(4, 3, "same", 2),
        utils.convert_data_format("channels_first", 4),
        utils.normalize_tuple(2, 3, "size"),
        old.two_element_tuple(3),
        old.constant_value(tf.constant(True)),
        old.static_cond(False, lambda: 1, lambda: 2),
        old.smart_cond(True, lambda: 1, lambda: 2),
        old.gather_tensors_aliases([old.collect_named_outputs("c", "alias", tf.ones([]))]),
        tf.contrib.slim.model_analyzer.tensor_description(tf.ones([2, 3])),
    ]


def case_analyze_ops(tf):
    tf.placeholder(tf.float32, [2, 3])
    return tf.contrib.slim.model_analyzer.analyze_ops(tf.get_default_graph())


def case_checkpoint_readers(tf):
    framework, v = tf.contrib.framework, tf.Variable([1, 2], name="v")
    with tf.Session() as session:
        session.run(v.initializer)
        path = tf.train.Saver().save(session, "./model")
    w = tf.get_variable("w", [2], tf.int32)
    framework.init_from_checkpoint(path, {"v": w})
    found = framework.list_variables(path), framework.load_variable(path, "v")
    return found, framework.load_checkpoint(path).has_tensor("w"), evaluate(tf, w)


def case_scoped_meta_graphs(tf):
    meta_graph = internal(tf, "python.framework.meta_graph")
    with tf.name_scope("a"):
        tf.Variable(3.0, name="v")
    exported = tf.train.export_meta_graph()
    copied = meta_graph.copy_scoped_meta_graph("a", "b")
    imported = meta_graph.import_scoped_meta_graph(exported, import_scope="c")
    return [{key: v.name for key, v in found.items()} for found in (copied, imported)]


def case_main_ops(tf):
    local = tf.Variable(2, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    v = tf.Variable(3)
    with tf.Session() as session:
        session.run(tf.saved_model.main_op.main_op())
        session.run(tf.saved_model.main_op_with_restore(v.initializer))
        return session.run([local, v])


def case_files(tf):
    file_io = internal(tf, "python.lib.io.file_io")
    for name, text in zip("abc", ["one", "one", "two"]):
        file_io.write_string_to_file(name, text)
    loader = tf.resource_loader
    return [
        [file_io.file_crc32("a"), file_io.filecmp("a", "b"), file_io.filecmp("a", "c")],
        loader.readahead_file_path("a"),
        os.path.basename(loader.get_path_to_datafile("a")),
        os.path.isdir(loader.get_data_files_path()),
    ]


def case_logging(tf):

    seen, log, before = [], tf.compat.v1.logging, tf.compat.v1.logging.get_verbosity()
    handler = logging.Handler()
    handler.emit = lambda record: seen.append((record.levelno, record.getMessage()))
    tf.get_logger().addHandler(handler)
    log.set_verbosity(log.DEBUG)
    log.debug("a %d", 1)
    log.log(log.WARN, "b")
    log.fatal("c")
    for condition in (True, False):
        log.log_if(log.INFO, "d %s", condition, condition)
    log.set_verbosity(before)
    tf.get_logger().removeHandler(handler)
    return seen


def case_deprecation(tf):
    deprecation = internal(tf, "python.util.deprecation")

    def same(x=1):
        return x

    wrappers = [
        deprecation.deprecated(None, "Use another.")(same),
        deprecation.deprecated_arg_values(None, "Use 1.", x=2)(same),
        deprecation.deprecated_alias("old", "same", same),
        deprecation.deprecated_endpoints("old")(same),
    ]
    with deprecation.silence():
        return [wrapper(2) for wrapper in wrappers], raised(
            lambda: deprecation.deprecated(None, "")
        )


def case_forward_compatibility(tf):
    with tf.compat.forward_compatibility_horizon(2031, 1, 1):
        inside = tf.compat.forward_compatible(2030, 1, 1)
    return inside, tf.compat.forward_compatible(2030, 1, 1)


def case_dataset_transformations(tf):
    data, numbers = tf.contrib.data, tf.data.Dataset.range(3)
    transformations = [
        data.batch_and_drop_remainder(2),
        data.padded_batch_and_drop_remainder(2, []),
        data.enumerate_dataset(5),
        data.assert_element_shape(tf.TensorShape([])),
        data.sloppy_interleave(tf.data.Dataset.range, 1),
        data.prefetch_to_device("/cpu:0"),
    ]
    total = data.Reducer(lambda _: np.int64(0), lambda a, b: a + b, lambda a: a)
    found = [elements(tf, numbers.apply(transformation)) for transformation in transformations]
    return found, evaluate(tf, data.reduce_dataset(numbers, total))


def case_dataset_structures(tf):
    experimental, pairs = tf.data.experimental, tf.data.Dataset.range(4).batch(2, True)
    structure = experimental.get_structure(pairs)
    again = experimental.from_variant(experimental.to_variant(pairs), structure)
    return [
        structure == experimental.TensorStructure(tf.int64, [2]),
        experimental.SparseTensorStructure(tf.int32, [2]).shape.as_list(),
        tf.data.get_output_types(again).name,
        tf.data.get_output_shapes(again).as_list(),
        tf.data.get_output_classes(again).__name__,
    ]


def case_read_batch_features(tf):
    with tf.io.TFRecordWriter("records") as writer:
        for number in range(2):
            example = tf.train.Example()
            example.features.feature["n"].int64_list.value.append(number)
            writer.write(example.SerializeToString())
    features = {"n": tf.FixedLenFeature([], tf.int64)}
    read = tf.contrib.data.read_batch_features
    return evaluate(tf, read("records", 2, features, randomize_input=False))


def case_reverse_lookup(tf):
    words = tf.contrib.lookup.index_to_string_table_from_tensor(["a", "b"])
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(words.lookup(tf.constant([1, 5], tf.int64)))


def case_cells(tf):
    rnn, shapes = tf.contrib.rnn, []
    for rank, kind in [(2, rnn.Conv2DLSTMCell), (3, rnn.Conv3DLSTMCell)]:
        size = [3] * rank + [1]
        cell = kind(input_shape=size, output_channels=2, kernel_shape=[2] * rank)
        shapes.append(static_shape(cell(tf.ones([1, *size]), cell.zero_state(1, tf.float32))[0]))
    cell = rnn.CompiledWrapper(rnn.BasicRNNCell(2))
    shapes.append(static_shape(cell(tf.constant(X), cell.zero_state(2, tf.float32))[0]))
    return shapes, [(v.name, static_shape(v)) for v in tf.global_variables()]


def case_keras_backend(tf):
    backend, x = tf.keras.backend, tf.constant(X)
    draws = [backend.random_normal, backend.random_uniform, backend.truncated_normal]
    tensors = [draw([3], seed=1) for draw in draws]
    tensors += [backend.random_binomial([5], 0.5, seed=1), backend.dropout(x, 0.5, seed=1)]
    return [
        [backend.backend(), backend.dtype(x), backend.int_shape(x), backend.ndim(x)],
        [int(backend.count_params(x)), backend.get_uid("a"), backend.get_uid("a")],
        backend.cast_to_floatx([1]),
        evaluate(tf, tensors),
    ]


def case_keras_settings(tf):
    backend, seen = tf.keras.backend, []
    settings = {"epsilon": 0.5, "floatx": "float64", "image_data_format": "channels_first"}
    for name, value in settings.items():
        read, write = getattr(backend, name), getattr(backend, "set_" + name)
        before = read()
        write(value)
        seen.append([before, read()])
        write(before)
    return seen, raised(lambda: backend.set_floatx("int8")), tf.keras.utils.get_custom_objects()


def case_estimators(tf):
    estimator, columns = tf.estimator, [tf.feature_column.numeric_column("x", [3])]
    models = [
        estimator.LinearRegressor(columns, "a"),
        estimator.DNNRegressor([2], columns, "b"),
        estimator.DNNLinearCombinedClassifier("c", columns, "Ftrl", columns, "Adagrad", [2]),
    ]
    for model in models:
        model.train(lambda: ({"x": tf.constant(X)}, tf.constant([[0], [1]])), steps=1)
    specs = [estimator.classifier_parse_example_spec, estimator.regressor_parse_example_spec]
    return [
        [model.get_variable_names() for model in models],
        models[0].get_variable_value("linear/linear_model/x/weights"),
        [{k: (list(f.shape), f.dtype.name) for k, f in s(columns, "y").items()} for s in specs],
    ]


def case_training_helpers(tf):
    averages = internal(tf, "python.training.moving_averages")
    timer = internal(tf, "python.training.basic_session_run_hooks").NeverTriggerTimer()
    step = tf.train.get_or_create_global_step()
    increment = internal(tf, "python.training.training_util")._increment_global_step(2)
    v, accumulator, linear = (tf.Variable([1.0, 2.0]) for _ in range(3))
    apply_ftrl = internal(tf, "python.training.training_ops").apply_ftrl
    updates = [
        apply_ftrl(v, accumulator, linear, [0.5, 1.0], 0.1, 0.0, 0.0, -0.5),
        averages.weighted_moving_average(tf.constant(3.0), 0.5, tf.constant(2.0)),
    ]
    with tf.control_dependencies([increment]):
        updates.append(step.read_value())
    return [
        evaluate(tf, updates),
        timer.should_trigger_for_step(1),
        isinstance(tf.train.NanLossDuringTrainingError(), RuntimeError),
    ]


def case_sparse_internals(tf):
    sparse, x = ops(tf, "sparse_ops"), tf.SparseTensor([[0, 1], [1, 2]], [1.0, 2.0], [2, 3])
    again = sparse.deserialize_sparse(tf.serialize_sparse(x), tf.float32)
    results = [again, sparse.sparse_dense_cwise_add(x, tf.constant(X))]
    return evaluate(tf, [tf.sparse.to_dense(result) for result in results])


def case_truncated_normal_bounds(tf):
    draw = ops(tf, "random_ops").parameterized_truncated_normal([200], 1.0, 2.0, 0.5, 3.0, seed=1)
    values = evaluate(tf, draw)
    return values.shape, bool(0.5 <= values.min() < 0.8), bool(2.7 < values.max() <= 3)


def case_graph_mode(tf):
    context, ops = internal(tf, "python.eager.context"), internal(tf, "python.framework.ops")
    with context.graph_mode(), tf.xla.experimental.jit_scope():
        ref = ops.internal_convert_to_tensor(tf.Variable(1), None, None, True)
    return ref.dtype.name, ops.inside_function()


def case_keras_moving_average(tf):
    return evaluate(tf, tf.keras.backend.moving_average_update(tf.Variable(1.0), 3.0, 0.75))


def case_unrecorded_summaries(tf):
    summary = tf.contrib.summary
    with summary.create_file_writer("logs").as_default(), summary.never_record_summaries():
        written = summary.scalar("a", 1.0, step=1)
    with tf.Session() as session:
        session.run(summary.summary_writer_initializer_op())
        return session.run(written), summary.eval_dir("model", "name")


def case_stripping_files(tf):
    tf.negative(tf.square(tf.constant(2.0, name="x"), "y"), "z")
    tf.train.write_graph(tf.get_default_graph(), ".", "in.pb", as_text=False)
    strip = internal(tf, "python.tools.strip_unused_lib").strip_unused_from_files
    strip("in.pb", True, "out.pb", True, "y", "z", tf.float32.as_datatype_enum)
    with open("out.pb", "rb") as file:
        return [(node.name, node.op) for node in tf.GraphDef.FromString(file.read()).node]


def case_projector(tf):
    projector = internal(tf, "contrib.tensorboard.plugins.projector")
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="words")
    projector.visualize_embeddings(tf.summary.FileWriter("logs"), config)
    with open("logs/projector_config.pbtxt") as file:
        return file.read()


def case_interfaces(tf):
    def unimplemented(kind, *args):
        return raised(lambda: kind()(*args))

    return [
        unimplemented(tf.keras.initializers.Initializer, [1]),
        tf.keras.regularizers.Regularizer()(1.0),
        str(tf.train.NanLossDuringTrainingError()).startswith("NaN loss"),
        tf.OptionalSpec(tf.TensorSpec([])) == tf.OptionalSpec(tf.TensorSpec([])),
    ]


def case_imported_summary_events(tf):
    summary = tf.contrib.summary
    with tf.Session() as session, summary.create_file_writer("logs").as_default():
        session.run(summary.summary_writer_initializer_op())
        session.run(summary.import_event(tf.constant(tf.Event(step=7).SerializeToString())))
        session.run(summary.graph(tf.constant(tf.Graph().as_graph_def().SerializeToString()), 2))
        session.run(summary.flush())
    events = list(tf.train.summary_iterator(os.path.join("logs", os.listdir("logs")[0])))
    return [(event.step, event.WhichOneof("what")) for event in events]


def case_copy_to_device(tf):
    dataset = tf.data.Dataset.range(2).apply(tf.contrib.data.copy_to_device("/cpu:0"))
    iterator = tf.data.make_initializable_iterator(dataset)
    with tf.Session() as session:
        session.run(iterator.initializer)
        return session.run(iterator.get_next())


def case_merged_checkpoints(tf):
    io = ops(tf, "io_ops")
    with tf.Session() as session:
        for name in "ab":
            session.run(io.save_v2("./" + name, [name], [""], [tf.constant([1, 2])]))
        session.run(io.merge_v2_checkpoints(["./a", "./b"], "./both", False))
    return tf.train.list_variables("./both")


def case_zero_outputs(tf):
    decoder = internal(tf, "contrib.seq2seq.python.ops.decoder")
    return evaluate(tf, decoder._create_zero_outputs(tf.TensorShape([2]), tf.int32, 3))


def _copies(tf, x):
    arrays = ops(tf, "array_ops")
    return [tf.guarantee_const(x), arrays.snapshot(x), arrays.prevent_gradient(x), *tf.tuple([x])]


def _smart_case(tf, x):
    pairs = [(False, lambda: x), (x[0, 0] > 0, lambda: x * 2)]
    return tf.contrib.framework.smart_case(pairs, lambda: -x)


CASES = {
    "copies": values_row(_copies, X),
    "identity_n": row(lambda tf, x: tf.identity_n([x, x * 2]), X),
    "smart_case": row(_smart_case, X),
    "nth_element": row(lambda tf, x: tf.contrib.nn.nth_element(x, 1), X),
    "to_complex128": values_row(lambda tf, x: tf.to_complex128(x), X),
    "shape_v2": values_row(lambda tf, x: ops(tf, "array_ops").shape_v2(x), X),
    "list_diff": values_row(lambda tf, x: ops(tf, "array_ops").listdiff(x, [2]), np.int32([1, 2])),
    "empty_like": values_row(lambda tf, x: ops(tf, "inplace_ops").empty_like(x, init=True), X),
    "erfinv": row(lambda tf, x: ops(tf, "distributions.special_math").erfinv(x / 3), X),
    "quantize_v2": values_row(lambda tf, x: tf.quantize_v2(x, -3.0, 3.0, tf.quint8)[1:], X),
    "mfcc": values_row(
        lambda tf, x: ops(tf, "gen_audio_ops").mfcc(x, 8000, dct_coefficient_count=3),
        np.abs(sample(1, 2, 257)),
    ),
    "confusion_matrix": values_row(
        lambda tf, x: ops(tf, "confusion_matrix").confusion_matrix(x, [0, 0], 2, [2, 3]),
        np.int32([0, 1]),
    ),
    "parallel_dynamic_stitch": values_row(
        lambda tf, x: ops(tf, "data_flow_ops").parallel_dynamic_stitch([[1, 0]], [x]), X
    ),
}
