"""`tf.test`, `tf.Module`, tapes, the profiler, and helpers from `tensorflow.python`."""

import collections
import functools
import glob
import unittest

import numpy as np
from probes import row
from support import evaluate, internal, raised, sample

Pair = collections.namedtuple("Pair", "a b")


def case_assertions(tf):
    case, one, nan = tf.test.TestCase(), tf.constant([1.0, 2.0]), float("nan")
    half, node = np.float16([1]), tf.NodeDef(name="a")
    calls = {
        "AllClose": [
            (one, [1, 2]), (one, [1, 2.00001]), (1.0, [1.0]), ([1, 1], [[1, 1]]), ([nan], [nan]),
            ({"a": 1}, {"a": 1.0}), ({"a": 1}, {"b": 1}), ({"a": 1}, [1]), (Pair(1, 2), Pair(1, 3)),
            ([[1], [1, 2]], [[1], [1, 2]]), ([[1], [1, 2]], [[1], [1, 3]]), (1, 1.1, 0.2),
            ([one, one], np.array([[1, 2], [1, 2]])), ([], [1.0]),
        ],
        "AllEqual": [
            (one, [1, 2]), ([1], 1), ([nan], [nan]), ([b"a"], tf.constant(["a"])), (["a"], ["b"]),
            (one.shape, [2]), ([1.0], [1.0000001]), (["a"], tf.constant(["a"])), ([None], [None]),
        ],
        "AllCloseAccordingToType": [(half, [1.0005]), (half, [1.01]), ([1.0], [1.0005])],
        "NotAllClose": [(one, one), (one, [1, 3])],
        "NotAllEqual": [(one, one), (one, [1, 3])],
        "AllGreater": [(one, 1), (one, 0)],
        "AllGreaterEqual": [(one, 1), (one, 2)],
        "AllLess": [(one, 2), (one, 3)],
        "AllLessEqual": [(one, 2), (one, 1)],
        "AllInRange": [(one, 1, 2), (one, 1, 2, True), (one, 1, 2, False, True), ([nan], 0, 1)],
        "AllInSet": [(one, [1, 2]), (one, [1])],
        "DTypeEqual": [(one, np.float32), (one, np.float64)],
        "Near": [(1, 1.1, 0.2), (1, 1.3, 0.2), (np.inf, np.inf, 0), (nan, nan, 1)],
        "ArrayNear": [([1], [1.1], 0.2), ([1], [1, 1], 0.2)],
        "NDArrayNear": [(np.ones(2), np.zeros(2), 1.5), (np.ones(2), np.zeros(2), 1.2)],
        "ShapeEqual": [(np.ones(2), one), (np.ones(3), one), ([1, 2], one)],
        "DeviceEqual": [("/cpu:0", "/device:CPU:0"), ("/cpu:0", "/cpu:1")],
        "ProtoEquals": [("name: 'a'", node), ("name: 'b'", node), (node, node)],
    }  # fmt: skip
    with tf.Session():
        return {
            name: [raised(lambda: getattr(case, "assert" + name)(*args)) for args in rows]
            for name, rows in calls.items()
        }


def case_test_case(tf):
    seen, test_util = {}, internal(tf, "python.framework.test_util")

    class Tests(tf.test.TestCase):
        def test_seeds(self):
            seen["seeds"] = tf.get_default_graph().seed, np.random.rand()
            seen["directory"] = self.get_temp_dir() == self.get_temp_dir() != tf.test.get_temp_dir()

        def test_sessions(self):
            v = tf.Variable(3)
            with self.cached_session() as first:
                v.initializer.run()
                seen["device"] = tf.constant(1).device
            with self.test_session() as second:
                seen["cached"] = first is second, v.eval(), self.evaluate({"v": v})
            with self.session(tf.Graph()) as own:
                seen["own"] = tf.get_default_graph() is own.graph
            seen["closed"] = raised(lambda: own.run([]))

        def test_op_error(self):
            with self.assertRaisesOpError("too big"):
                self.evaluate(tf.Assert(False, ["too big"]))

        def test_wrong_op_error(self):
            with self.assertRaisesOpError("too small"):
                self.evaluate(tf.Assert(False, ["too big"]))

        def test_thread(self):
            thread = self.checkedThread(lambda: 1 / 0)
            thread.start()
            thread.join()

        @test_util.run_deprecated_v1
        def test_decorated(self):
            self.assertAllEqual(tf.range(2), [0, 2])

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Tests).run(result)
    failed = sorted(test._testMethodName for test, _ in result.failures)
    return seen, failed, len(result.errors), len(result.skipped)


def case_equal_graph_defs(tf):
    def built(*names):
        with tf.Graph().as_default() as graph:
            for name in names:
                tf.no_op(name)
        return graph.as_graph_def()

    others = [built("b", "a"), built("a"), "text"]
    return [raised(lambda: tf.test.assert_equal_graph_def(built("a", "b"), g)) for g in others]


def case_gradient_checker(tf):
    x, z = tf.constant(sample(2, 2, dtype="f8")), tf.constant([1 + 2j])
    y = tf.gather(x * x, [1]) + tf.stop_gradient(x[0])
    with tf.Session():
        return [
            tf.test.compute_gradient(x, [2, 2], y, [1, 2]),
            tf.test.compute_gradient([z], [[1]], z * z, [1], [np.array([2 - 1j])]),
            float(tf.test.compute_gradient_error(x, [2, 2], y, [1, 2])),
        ]


def case_module(tf):
    class MyHTTPBlock(tf.Module):
        @tf.Module.with_name_scope
        def grow(self):
            self.z = [tf.Variable(1.0, name="z"), {"k": tf.Variable(2, trainable=False)}]
            self.b = tf.Variable(1.0, name="b")
            return self

    outer = MyHTTPBlock().grow()
    outer.a = MyHTTPBlock("inner").grow()
    groups = outer.variables, outer.trainable_variables, outer.submodules
    return [[item.name for item in group] for group in groups], raised(lambda: tf.Module("a b"))


def case_tape(tf):
    x, other, v = tf.constant(3.0), tf.constant(2.0), tf.Variable(2.0, use_resource=True)
    before = x * x
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            square = x * x
            with tape.stop_recording():
                hidden = x * 5
            y = square * x * v * other + before + hidden
        first = tape.gradient(y, {"x": x, "v": v, "square": square})
    second = outer.gradient(first["x"], x)
    return [
        evaluate(tf, [first, second, tape.gradient(y, other, unconnected_gradients="zero")]),
        tape.gradient(y, other),
        raised(lambda: outer.gradient(y, x)),
    ]


def case_function(tf):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float64)])
    def twice(x):
        return {"x": x * 2, "n": 1}

    return evaluate(tf, [twice([1, 2]), tf.function(lambda a, k: a * k)(np.ones(2), k=3)])


def case_profiler(tf):
    x = tf.layers.conv2d(tf.placeholder(tf.float32, [2, 6, 6, 3]), 4, 3, 2, use_bias=False)
    x = tf.nn.max_pool(value=x, ksize=2, strides=1, padding="SAME")
    x = tf.nn.softmax(tf.layers.dense(tf.reshape(x, [2, 16]), 5))
    tf.reduce_mean(x * x), tf.reduce_sum(x, 1), tf.nn.l2_loss(x), x + x, tf.add_n([x, x, x])
    tf.Variable(tf.zeros([7]), trainable=False)
    builder, analyzer = tf.profiler.ProfileOptionBuilder, tf.contrib.tfprof.model_analyzer
    flops = builder(builder.float_operation()).with_empty_output()
    kinds = "Conv2D MatMul BiasAdd MaxPool Softmax Mean Sum L2Loss AddN AddV2"
    return [
        analyzer.print_model_analysis(tf.get_default_graph()).total_parameters,
        [
            tf.profiler.profile(options=flops.with_accounted_types([kind]).build()).total_float_ops
            for kind in kinds.split()
        ],
    ]


def case_profiler_trees(tf):
    with tf.variable_scope("net"):
        x = tf.matmul(tf.ones([2, 3]), tf.Variable(np.ones((3, 4), np.float32), name="w"))
        with tf.variable_scope("head"):
            tf.square(tf.square(x) * tf.Variable(np.ones(4, np.float32), name="gain"))
    builder = tf.profiler.ProfileOptionBuilder
    sizes, flops = builder.trainable_variables_parameter(), builder.float_operation()

    def tree(node):
        figures = node.parameters, node.total_parameters, node.float_ops, node.total_float_ops
        return [node.name, *figures, *map(tree, node.children)]

    def quiet(options):
        return builder(options).with_empty_output()

    profiler = tf.profiler.Profiler(tf.get_default_graph())
    by_scope = [
        quiet(sizes).order_by("params"),
        quiet(sizes).with_max_depth(2).account_displayed_op_only(False),
        quiet(sizes).with_min_parameters(5),
        quiet(sizes).with_node_names(start_name_regexes=[".*head"]),
        quiet(sizes).with_node_names(trim_name_regexes=[".*head"], hide_name_regexes=["net"]),
        quiet(flops).with_min_float_operations(9),
    ]
    by_type = [quiet(flops), quiet(flops).with_min_occurrence(2)]
    other = builder().with_step(3).select(["bytes"]).with_pprof_output("p").with_stdout_output()
    return (
        [tree(profiler.profile_name_scope(options.build())) for options in by_scope],
        [tree(profiler.profile_operations(options.build())) for options in by_type],
        [sizes, flops, builder.time_and_memory(), other.build()],
    )


def case_graph_editor(tf):
    editor = tf.contrib.graph_editor
    a, b = tf.constant(2.0, name="a"), tf.constant(3.0, name="b")
    c = tf.multiply(a, b, "c")
    d = tf.add(c, b, "d")
    walks = [
        editor.get_backward_walk_ops([d.op], inclusive=False),
        editor.get_backward_walk_ops([d], stop_at_ts=[c]),
        editor.get_forward_walk_ops([a.op]),
    ]
    copy = editor.graph_replace({"d": d, "b": b}, {a: tf.constant(10.0)})
    return [sorted(op.name for op in ops) for ops in walks], copy["d"].name, evaluate(tf, copy)


def clustered(tf, **options):
    points = sample(12, 2) + np.float32([[4, 1], [-3, 5]] * 6)
    x = tf.placeholder(tf.float32, [None, 2])
    options.setdefault("initial_clusters", points[:2])
    graph = tf.contrib.factorization.KMeans(x, 2, **options).training_graph()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(graph[4], {x: points})
        for _ in range(2):
            session.run(graph[5], {x: points})
        if isinstance(options["initial_clusters"], str):
            return session.run(graph[2], {x: points})
        variables = {variable.name: variable for variable in tf.global_variables()}
        if options.get("use_mini_batch"):
            # TensorFlow's centers vary, since it races to read the counts and to update them.
            return sorted(variables), session.run([graph[1], variables["Variable:0"]], {x: points})
        return session.run([graph[:4], variables], {x: points})


def case_graph_helpers(tf):
    ops, graph = internal(tf, "python.framework.ops"), tf.Graph()
    flow = internal(tf, "python.ops.control_flow_util")
    with graph.as_default():
        x, inside = tf.constant([1.0, 2.0]), []

        def body(i):
            context = graph._get_control_flow_context()
            inside.append(flow.GetContainingWhileContext(context) is context is not None)
            inside.append(flow.GetContainingCondContext(context))
            inside.extend([flow.IsInWhileLoop((i + 1).op), flow.IsInCond((i + 1).op)])
            return i + 1

        tf.while_loop(lambda i: i < 2, body, [0])
        inside.append(ops.has_default_graph())
    attrs = {"T": tf.AttrValue(type=1), "N": tf.AttrValue(i=2)}
    op = graph.create_op("AddN", [x, x], [tf.float32], name="total", attrs=attrs)
    with ops.default_session(tf.Session(graph=graph)):
        value = op.outputs[0].eval()
    return [
        [inside, op.name, value, graph._get_control_flow_context(), ops.uid() < ops.uid()],
        [ops._get_graph_from_inputs([1, x]) is graph, ops.is_dense_tensor_like(x)],
        raised(lambda: ops._get_graph_from_inputs([x], tf.Graph())),
        [ops.get_gradient_function(x.op), callable(ops.get_gradient_function(op))],
        [ops.prepend_name_scope("^a", "s/"), ops.strip_name_scope("loc:@s/a", "s")],
        ops.name_from_scope_name("a/b/"),
        internal(tf, "python.framework.constant_op").is_constant(x),
        internal(tf, "python.framework.sparse_tensor").is_sparse(x),
    ]


def case_shape_helpers(tf):
    common = internal(tf, "python.framework.common_shapes")
    util, x = internal(tf, "python.framework.tensor_util"), tf.placeholder(tf.float32)
    before = common.rank(x), common.has_fully_defined_shape(x)
    x.set_shape(tf.contrib.util.constant_value(util.shape_tensor([2, 3])))
    fits = [common.is_broadcast_compatible(x.shape, tf.TensorShape(s)) for s in ([3], [2], None)]
    return before, fits, util.TensorShapeProtoToList(x.shape.as_proto())


def case_introspection(tf):
    def util(name):
        return internal(tf, "python.util." + name)

    def target(a, b, c=1, **rest):
        return a

    wrapped = util("tf_decorator").make_decorator(target, lambda *args: target(*args))
    return [
        util("function_utils").fn_args(functools.partial(target, 1, c=2)),
        util("function_utils").has_kwargs(target),
        tuple(util("tf_inspect").getargspec(wrapped)),
        util("tf_inspect").getfullargspec(wrapped).args,
        util("tf_export").tf_export("target")(target) is target,
        util("lazy_loader").LazyLoader("m", {}, "math").floor(1.5),
    ]


def case_scope_gets_variable(tf):
    with tf.variable_scope("s", initializer=tf.ones_initializer()) as scope:
        store = internal(tf, "python.ops.variable_scope")._get_default_variable_store()
    v = scope.get_variable(store, "v", [2])
    return v.name, evaluate(tf, v), scope.get_variable(store, "v", reuse=True) is v


def case_events_writer(tf):
    writer = internal(tf, "python.pywrap_tensorflow").EventsWriter(b"./events")
    writer.WriteEvent(tf.Event(step=4))
    writer.Flush()
    writer.Close()
    return [event.step for event in tf.train.summary_iterator(glob.glob("events.out.*")[0])]


def case_device_lists(tf):
    config = tf.config.experimental
    return [tuple(config.list_physical_devices("CPU")[0]), config.list_logical_devices("NONE")]


CASES = {
    "kmeans": clustered,
    "kmeans_cosine": functools.partial(clustered, distance_metric="cosine"),
    "kmeans_plus_plus": functools.partial(clustered, initial_clusters="kmeans_plus_plus"),
    "kmeans_mini_batch": functools.partial(clustered, use_mini_batch=True),
    "kmeans_mini_batch_cosine": functools.partial(
        clustered, use_mini_batch=True, distance_metric="cosine"
    ),
    "alpha_dropout": row(lambda tf, x: tf.contrib.nn.alpha_dropout(x, 1.0), sample(2, 3)),
    "alpha_dropout_seeded": lambda tf: evaluate(
        tf, tf.contrib.nn.alpha_dropout(sample(3, 3), 0.6, seed=1)
    ),
    "scaled_softplus": row(lambda tf, x: tf.contrib.nn.scaled_softplus(x, 0.5, 1.0), sample(2, 3)),
    "sparsemax": row(lambda tf, x: tf.contrib.sparsemax.sparsemax(x), sample(3, 4)),
}
