"""The private names and hooks that TensorFlow Probability, Hub, SHAP, tf2onnx and others use."""

import collections
import importlib.util

import numpy as np
from support import evaluate, internal, raised, sample, tolerance


def case_argument_specs_equal_those_of_plain_functions(tf):
    spec, v2 = internal(tf, "python.util.tf_inspect").getfullargspec, tf.compat.v2
    functions = tf.cast, tf.concat, v2.reduce_sum, v2.reduce_any, v2.reshape, v2.ones_like, v2.where
    return [repr(tuple(spec(function))) for function in functions]


def case_what_keras_takes_for_a_tensor(tf):
    x, kind = tf.ones([1]), internal(tf, "python.framework.ops")._TensorLike
    values = x, tf.sparse_placeholder(tf.float32), tf.IndexedSlices(x, x), tf.ragged.constant([[1]])
    return [isinstance(value, kind) for value in (*values, np.ones(1))]


def case_finding_a_module_that_is_not_there(tf):
    package = internal(tf, "python").__name__.split(".")[0]
    return importlib.util.find_spec(package + ".nothing")


def case_optimizers_derive_straight_from_the_base(tf):
    names = [name for name in dir(tf.train) if name.endswith("Optimizer") and name != "Optimizer"]
    return {getattr(tf.train, name).__base__ for name in names} == {tf.train.Optimizer}


def case_the_operators_of_a_tensor(tf):
    names = tf.Tensor.OVERLOADABLE_OPERATORS
    return sorted(names), raised(tf.constant(1).__nonzero__)


def case_replacing_a_rule_in_the_registry(tf):
    table = internal(tf, "python.framework.ops")._gradient_registry
    x = tf.constant([-1.0, 2.0])
    y, entry = tf.nn.relu(x), table._registry["Relu"]
    usual = entry["type"]
    entry["type"] = lambda op, grad: grad * 5
    try:
        replaced = tf.gradients(y, x)
    finally:
        table._registry["Relu"]["type"] = usual
    listed = "Relu" in table.list(), len(table._registry) == len(list(table._registry))
    return (
        evaluate(tf, [replaced, tf.gradients(y, x)]),
        listed,
        raised(lambda: table.register(usual, "Relu")),
    )


def case_an_override_stops_at_a_function(tf):
    defun = internal(tf, "python.framework.function").Defun
    x = tf.constant(2.0)
    with tf.get_default_graph().gradient_override_map({"Sigmoid": "Identity"}):
        ys = (
            tf.nn.swish(x),
            defun(tf.float32, func_name="f")(lambda x: tf.sigmoid(x))(x),
            tf.sigmoid(x),
        )
    return evaluate(tf, [tf.gradients(y, x) for y in ys])


def case_optimizers_call_a_patched_gradients(tf):
    module, v = internal(tf, "python.ops.gradients"), tf.Variable(1.0)
    usual = module.gradients
    vars(module)["gradients"] = lambda ys, xs, **options: [tf.constant(7.0)]
    try:
        ((grad, _),) = tf.train.AdamOptimizer().compute_gradients(v * v)
        others = tf.keras.optimizers.SGD().get_gradients(v * v, [v])
    finally:
        module.gradients = usual
    return evaluate(tf, [grad, others, tf.keras.backend.gradients(v * v, [v])])


def case_asking_the_c_api(tf):
    api, fed = internal(tf, "python.pywrap_tensorflow"), tf.placeholder(tf.float32, [3])
    tensors = fed, tf.size(fed) > 2, tf.exp(0.0) + [1, 2]
    values = [
        api.TF_TryEvaluateConstant_wrapper(x.graph._c_graph, x._as_tf_output()) for x in tensors
    ]
    listed = internal(tf, "core.framework.op_def_pb2").OpList()
    listed.ParseFromString(api.TF_GetBuffer(api.TF_GetAllOpList()))
    ops = internal(tf, "python.framework.c_api_util").ApiDefMap()
    registered = internal(tf, "python.framework.op_def_registry").get_registered_ops
    return (
        [None if value is None else np.asarray(value) for value in values],
        ["Add" in [op.name for op in listed.op], "Add" in ops.op_names()],
        [
            [x.name for x in ops.get_op_def("MatMul").input_arg],
            raised(lambda: ops.get_op_def("No")),
        ],
        registered() is registered(),
    )


def case_a_case_with_python_predicates(tf):
    helper = internal(tf, "python.ops.control_flow_ops")._case_helper
    cond = internal(tf, "python.framework.smart_cond").smart_cond
    fed = tf.placeholder_with_default(False, [])
    pairs = [(p, lambda n=n: tf.constant(n)) for n, p in enumerate([False, fed, True])]
    chosen = helper(cond, pairs, lambda: tf.constant(9), False, "case", allow_python_preds=True)
    return evaluate(tf, chosen), evaluate(tf, chosen, {fed: True})


def case_attributes_that_are_not_tracked(tf):
    class Model(tf.Module):
        _TF_MODULE_IGNORED_PROPERTIES = tf.Module._TF_MODULE_IGNORED_PROPERTIES | {"cache"}

    a, b, c, d = (tf.Variable(0.0, name=name) for name in "abcd")
    model, layer = Model(), tf.keras.layers.Layer()
    model.inner = Model()
    model.inner.kept, model.cache = {"a": a}, b
    model.loose = model._no_dependency([c])
    model._track_trackable(d, "extra")
    layer.loose = internal(tf, "python.training.tracking.data_structures").NoDependency([a])
    layer.kept = [b]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        keys = tf.train.list_variables(tf.train.Checkpoint(model=model).write("untracked"))
    paths = model._flatten(predicate=lambda x: x is a or x is c, with_path=True)
    return (
        [[v.name for v in found] for found in (model.loose, layer.loose, layer.weights)],
        sorted({v.name for v in model.variables} - {d.name}),
        [key for key, _ in keys if "VARIABLE" in key],
        [list(map(str, path)) for path, _ in paths],
        raised(lambda: model._track_trackable(a, "extra")),
    )


def case_a_class_that_sessions_fetch_and_feed(tf):
    class Boxed:
        name, dtype = property(lambda self: "box"), property(lambda self: tf.float32)

        def __init__(self, value):
            self.value = value

    register = internal(tf, "python.client.session").register_session_run_conversion_functions
    functions = (
        lambda box: ([box.value], lambda values: {"box": values[0]}),
        lambda box, value: [(box.value, value)],
        lambda box: [box.value],
    )
    register(Boxed, *functions)
    ops = internal(tf, "python.framework.ops")
    ops.register_dense_tensor_like_type(Boxed)
    x = Boxed(tf.placeholder(tf.float32, []))
    y = Boxed(x.value * 2)
    with tf.Session() as session:
        handle = session.partial_run_setup([y], [x])
        values = session.run([y, x.value], {x: 2}), session.partial_run(handle, y, {x: 3})
    refusals = (
        raised(lambda: register(Boxed, *functions)),
        raised(lambda: ops.register_dense_tensor_like_type(int)),
    )
    return values, refusals, tf.is_tensor(x), ops.is_dense_tensor_like(x)


def case_what_a_run_would_fetch(tf):
    x, op = tf.constant(1.0, name="x"), tf.no_op("op")
    handler = internal(tf, "python.client.session")._FetchHandler(
        x.graph, {"a": [x, x], "b": op}, {}
    )
    return [[each.name for each in found] for found in (handler.fetches(), handler.targets())]


def case_a_composite_tensor_of_a_library(tf):
    specs = internal(tf, "python.framework.type_spec")

    spec_of = specs.type_spec_from_value

    class Pair(internal(tf, "python.framework.composite_tensor").CompositeTensor):
        _type_spec = property(lambda self: PairSpec(*map(spec_of, self.parts)))

        def __init__(self, *parts):
            self.parts = parts

    class PairSpec(specs.TypeSpec):
        value_type, _component_specs = Pair, property(lambda self: self.specs)

        def __init__(self, *specs):
            self.specs = specs

        def _serialize(self):
            return self.specs

        def _to_components(self, value):
            return value.parts

        def _from_components(self, parts):
            return Pair(*parts)

    pair = Pair(tf.constant(1), tf.constant([2.0]))
    doubled = tf.nest.map_structure(lambda x: x * 2, pair, expand_composites=True)
    chosen = tf.cond(tf.placeholder_with_default(True, []), lambda: doubled, lambda: pair)
    return evaluate(tf, chosen.parts), spec_of(chosen) == pair._type_spec


def case_a_convolution_that_is_set_up_first(tf):
    x, kernel = tf.constant(sample(1, 5, 2)), tf.constant(sample(2, 2, 3))
    make = internal(tf, "python.ops.nn_ops").Convolution
    convolve = make(x.shape, kernel.shape, "SAME", dilation_rate=[2])
    return evaluate(tf, convolve(x, kernel)), raised(
        lambda: make(x.shape[::-1], kernel.shape, "SAME")
    )


def case_nearest_neighbors(tf):
    module = internal(tf, "contrib.factorization.python.ops.clustering_ops")
    return list(evaluate(tf, module.nearest_neighbors(sample(4, 3), sample(3, 3, seed=1), 2)))


def case_the_parts_of_metrics(tf):
    parts = internal(tf, "python.ops.metrics_impl")
    given = (
        tf.constant([[0.2], [0.9], [0.6]]),
        tf.constant([0, 1, 0]),
        tf.constant([[1.0], [2], [3]]),
    )
    scores, labels, weights = parts._remove_squeezable_dimensions(*given)
    totals, updates = parts._confusion_matrix_at_thresholds(
        labels, scores, [0.5, 0.7], weights, ("fp", "tp")
    )
    value = parts._aggregate_variable(totals["fp"], ["kept"])
    return (
        evaluate(
            tf, [scores, weights, updates, parts._safe_scalar_div(tf.ones([]), tf.zeros([]), "q")]
        ),
        [evaluate(tf, value), len(tf.get_collection("kept"))],
        raised(lambda: parts._confusion_matrix_at_thresholds(labels, scores, [0.5], None, ["x"])),
    )


def case_a_running_confusion_matrix(tf):
    running = internal(tf, "python.ops.metrics_impl")._streaming_confusion_matrix
    labels, guesses = tf.constant([[0, 1], [2, 1]]), tf.constant([[0, 2], [2, 1]])
    total, update = running(labels, guesses, 3, weights=tf.constant([[1.0, 2], [0, 4]]))
    _, unweighted = running(labels=labels, predictions=guesses, num_classes=3)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        return total.name, [session.run(x) for x in (update, update, total, unweighted)]


def case_what_is_known_of_a_size_of_a_cell(tf):
    known = internal(tf, "python.ops.rnn")._maybe_tensor_shape_from_tensor
    sizes = 3, tf.TensorShape([2, 3]), tf.constant(4), tf.constant([4, 5])
    return [tf.TensorShape([None]).concatenate(known(size)).as_list() for size in sizes]


def case_a_size_of_a_cell_that_is_partly_known(tf):
    known = internal(tf, "python.ops.rnn")._maybe_tensor_shape_from_tensor
    return known(tf.shape(tf.placeholder(tf.float32, [None, 2]))).ndims


def case_registered_resources(tf):
    resources = internal(tf, "python.ops.resources")
    none = resources.report_uninitialized_resources()
    for name, is_shared in ("shared", True), ("local", False):
        v = tf.Variable(1.0, name=name, collections=[], use_resource=True, trainable=False)
        resources.register_resource(
            v.handle, v.initializer, tf.is_variable_initialized(v), is_shared
        )
    report = resources.report_uninitialized_resources()
    with tf.Session() as session:
        session.run(resources.initialize_resources(resources.shared_resources()))
        found = session.run([none, report])
    with tf.train.MonitoredSession() as session:
        return found, session.run(report)


def case_optimizing_a_graph(tf):
    x = tf.placeholder(tf.float32, [2, 3], "x")
    tf.reshape(x, tf.stack([tf.size(x) // 2, 2], name="sizes"), name="y")
    tf.exp(x, name="unused")
    meta, config = tf.train.export_meta_graph(), tf.ConfigProto()
    meta.collection_def["train_op"].node_list.value.append("y:0")
    config.graph_options.rewrite_options.optimizers.append("constfold")
    optimized = internal(tf, "python.grappler.tf_optimizer").OptimizeGraph(config, meta)
    return sorted((node.name, node.op) for node in optimized.node), len(x.graph._functions)


def case_a_function_as_a_graph(tf):
    fdef = internal(tf, "core.framework.function_pb2").FunctionDef(ret={"y": "square:y:0"})
    fdef.signature.name = "squared"
    fdef.signature.input_arg.add(name="x", type=1)
    fdef.signature.output_arg.add(name="y", type=1)
    fdef.node_def.add(name="square", op="Square", input=["x"]).attr["T"].type = 1
    module = internal(tf, "python.framework.function_def_to_graph")
    graph = module.function_def_to_graph(fdef, [tf.TensorShape([2])])
    (x,), (y,) = graph.inputs, graph.outputs
    with tf.Session(graph=graph) as session:
        return graph.name, x.name, y.shape.as_list(), session.run(y, {x: [2, 3]})


def case_columns_of_version_1(tf):
    columns = internal(tf, "python.feature_column.feature_column")

    class Doubled(columns._DenseColumn, collections.namedtuple("Doubled", "key")):
        name, _variable_shape = "doubled", tf.TensorShape([1])
        _parse_example_spec = property(lambda self: {self.key: tf.FixedLenFeature([1], tf.float32)})

        def _transform_feature(self, inputs):
            return inputs.get(self.key) * 2

        def _get_dense_tensor(self, inputs, weight_collections=None, trainable=None):
            return inputs.get(self) + tf.get_variable("shift", initializer=1.0, trainable=trainable)

    class Parity(columns._CategoricalColumn):
        name, _num_buckets, _parse_example_spec = "parity", 2, {}

        def _transform_feature(self, inputs):
            return tf.cast(inputs.get("x")[:, 0], tf.int64) % 2

        def _get_sparse_tensors(self, inputs, weight_collections=None, trainable=None):
            return self.IdWeightPair(
                tf.SparseTensor([[0, 0], [1, 0]], inputs.get(self), [2, 1]), None
            )

    both = [Doubled("x"), tf.feature_column.indicator_column(Parity())]
    rows = tf.feature_column.input_layer({"x": [1.0, 2.0]}, both, trainable=False)
    return (
        evaluate(tf, [rows, columns._LazyBuilder({"x": [3.0]}).get(both[0])]),
        [(v.name, v.trainable) for v in tf.global_variables()],
        list(tf.feature_column.make_parse_example_spec(both)),
    )


def case_columns_of_version_2(tf):
    columns = internal(tf, "python.feature_column.feature_column_v2")

    class Common:
        _is_v2_column, parents, parse_example_spec = True, ["x"], {}
        _get_config = _from_config = None

        def transform_feature(self, cache, state):
            return cache.get("x", state)

    class Scaled(Common, columns.DenseColumn):
        name, variable_shape = "scaled", tf.TensorShape([1])

        def create_state(self, state):
            state.create_variable(self, "scale", [], tf.float32, initializer=tf.ones_initializer())
            state.add_resource(self, "shift", 5.0)

        def get_dense_tensor(self, cache, state):
            scale, shift = state.get_variable(self, "scale"), state.get_resource(self, "shift")
            return cache.get(self, state) * scale + shift

    class First(Common, columns.CategoricalColumn):
        name, num_buckets, _num_buckets = "first", 3, 3

        def get_sparse_tensors(self, cache, state):
            ids = tf.cast(cache.get(self, state)[0], tf.int64)
            return self.IdWeightPair(tf.SparseTensor([[0, 0]], ids, [1, 1]), None)

    layer = tf.keras.layers.DenseFeatures([Scaled(), tf.feature_column.indicator_column(First())])
    rows = [layer({"x": tf.constant([value])}) for value in (1.0, 2.0)]
    return evaluate(tf, rows), [v.name for v in layer.trainable_weights]


def _facts(tf, operator):
    x = sample(int(operator.domain_dimension), 2, seed=3)
    found = [operator.to_dense(), operator.diag_part(), operator.shape_tensor()]
    found += [operator.determinant(), operator.log_abs_determinant()]
    for act in operator.matmul, operator.solve:
        found += [act(x), act(x.T, adjoint=True, adjoint_arg=True)]
    hints = operator.is_non_singular, operator.is_self_adjoint, operator.is_positive_definite
    return evaluate(tf, found), operator.shape.as_list(), list(map(bool, hints))


def _parts(tf):
    full = tf.linalg.LinearOperatorFullMatrix(sample(2, 2, 2) + 3 * np.eye(2, dtype=np.float32))
    diagonal = tf.linalg.LinearOperatorDiag([1.0, 2, 3], is_positive_definite=True)
    return full, diagonal


@tolerance(1e-4, 1e-5)
def case_operators_side_by_side(tf):
    full, diagonal = _parts(tf)
    kinds = tf.linalg.LinearOperatorBlockDiag, tf.linalg.LinearOperatorKronecker
    definite = tf.linalg.LinearOperatorFullMatrix([[2.0, 1], [1, 3]], True, True, True)
    factors = [kind([definite, definite]).cholesky().to_dense() for kind in kinds]
    wide = tf.linalg.LinearOperatorFullMatrix(sample(2, 3))
    return (
        [_facts(tf, kind([full, diagonal])) for kind in kinds],
        evaluate(tf, [factors, kinds[1]([wide, diagonal]).matmul(sample(6, 1), adjoint=True)]),
        [raised(lambda: kinds[0](parts)) for parts in ([], [wide])],
    )


@tolerance(1e-4, 1e-5)
def case_low_rank_updates(tf):
    update, (_, base) = tf.linalg.LinearOperatorLowRankUpdate, _parts(tf)
    u, v = sample(2, 3, 2), sample(3, 2, seed=1)
    operators = update(base, u), update(base, u, np.float32([1, -0.1]), v)
    return [_facts(tf, each) for each in operators], raised(lambda: update(base, sample(2, 2)))


def case_adding_operators(tf):
    add = internal(tf, "python.ops.linalg.linear_operator_addition").add_operators
    solve = internal(tf, "python.ops.linalg.linear_operator_util")
    identity, (_, diagonal) = tf.linalg.LinearOperatorScaledIdentity(3, 2.0), _parts(tf)
    lower = tf.linalg.LinearOperatorLowerTriangular(sample(3, 3))
    full = tf.linalg.LinearOperatorFullMatrix(sample(2, 3, 3))
    sums = [add([identity, other])[0] for other in (identity, diagonal, lower, full)]
    solved = solve.matrix_triangular_solve_with_broadcast(
        sample(2, 2), sample(3, 2, 1), lower=False
    )
    return [type(x).__name__ for x in sums], evaluate(tf, [[x.to_dense() for x in sums], solved])


def case_an_operator_reads_its_variables_each_time(tf):
    number, vector, matrix = (
        tf.Variable(np.ones([2] * n, "f"), use_resource=True) for n in range(3)
    )
    module, linalg = tf.Module(), tf.linalg
    module.operators = [
        linalg.LinearOperatorScaledIdentity(2, number),
        linalg.LinearOperatorDiag(vector),
        linalg.LinearOperatorLowerTriangular(matrix),
    ]
    with tf.control_dependencies([v.assign(v * 3) for v in (number, vector, matrix)]):
        dense = [operator.to_dense() for operator in module.operators]
    return evaluate(tf, dense), len(module.trainable_variables)


def case_a_concrete_function_that_trains_the_variables_of_a_graph(tf):
    v, optimizer = tf.Variable(4.0, use_resource=True), tf.keras.optimizers.SGD(0.25, 0.5)

    @tf.function(autograph=False)
    def step(unused):
        with tf.GradientTape() as tape:
            loss = v * v
        optimizer.apply_gradients([(tape.gradient(loss, v), v)])
        return loss

    trace = step.get_concrete_function(tf.TensorSpec([]))
    return trace.output_shapes.as_list(), evaluate(
        tf, tf.map_fn(step, tf.zeros([3]), parallel_iterations=1)
    )


def case_a_module_takes_the_value_that_a_property_has(tf):
    class Shaped(tf.Module):
        x = tf.zeros([2])
        shape = property(lambda self: self.x.shape)

    module = Shaped()
    return [raised(lambda: setattr(module, "shape", x.shape)) for x in (module.x, tf.zeros([3]))]


def case_layers_that_give_a_class_of_a_library(tf):
    class Boxed:
        def __init__(self, value):
            self.value, self.shape, self.dtype = value, value.shape, value.dtype

    class Box(tf.keras.layers.Layer):
        def call(self, inputs):
            return Boxed(inputs * 2)

    tf.register_tensor_conversion_function(Boxed, lambda box, **options: box.value)
    internal(tf, "python.keras.utils.tf_utils").register_symbolic_tensor_type(Boxed)
    x, dense = tf.keras.Input([1]), tf.keras.layers.Dense(1, kernel_initializer="ones")
    dense.activation = None
    model = tf.keras.Model(x, Box()(dense(x)))
    result = model(tf.ones([1, 1]))
    return evaluate(tf, result.value), len(model.weights), raised(lambda: tf.TensorShape("None"))


def case_a_weight_that_exists_already(tf):
    layer, v = tf.keras.layers.Layer(), tf.Variable(1.0, use_resource=True)
    added = layer.add_weight("w", [], trainable=False, getter=lambda *_, **__: v)
    return added is v, len(layer.non_trainable_weights), len(layer.trainable_weights)
