"""Importing old, partial and damaged graphs, and the tools that rewrite a GraphDef."""

import numpy as np
import pytest
import stored_graphs
from google.protobuf import text_format
from jflow.python.framework import function, meta_graph
from jflow.python.tools import freeze_graph, optimize_for_inference_lib
from recorded_files import HERE

import jflow as tf
from jflow.cli.main import main

FLOAT, STRING = "type: DT_FLOAT", "type: DT_STRING"


def node(name, op, *inputs, **attrs):
    values = {key: text_format.Parse(text, tf.AttrValue()) for key, text in attrs.items()}
    return tf.NodeDef(name=name, op=op, input=inputs, attr=values)


def const(name, value):
    tensor = tf.make_tensor_proto(value)
    attrs = {"dtype": tf.AttrValue(type=tensor.dtype), "value": tf.AttrValue(tensor=tensor)}
    return tf.NodeDef(name=name, op="Const", attr=attrs)


def load(*nodes):
    tf.import_graph_def(tf.GraphDef(node=nodes), name="")


def exported(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def()


def test_an_old_placeholder_with_a_scalar_shape_takes_any_shape(session):
    load(node("x", "Placeholder", dtype=FLOAT, shape="shape {}"), node("y", "Neg", "x", T=FLOAT))
    assert session.run("y:0", {"x:0": [1, 2]}).tolist() == [-1, -2]


def test_the_first_tensor_arrays(session):
    load(
        const("size", 2),
        const("rows", [3.0, 4.0]),
        const("flow", 0.0),
        node("array", "TensorArray", "size", dtype=FLOAT),
        node("filled", "TensorArrayUnpack", "array", "rows", "flow", T=FLOAT),
        node("packed", "TensorArrayPack", "array", "filled", dtype=FLOAT),
    )
    assert session.run("packed:0").tolist() == [3, 4]


def test_send_and_recv_are_an_edge(session):
    edge = {"tensor_name": "s: 'e'", "send_device_incarnation": "i: 1"}
    edge |= {"send_device": "s: ''", "recv_device": "s: ''"}
    receive = node("r", "_Recv", tensor_type=FLOAT, **edge)
    load(receive, node("s", "_Send", "c", T=FLOAT, **edge), const("c", 5.0))
    assert session.run("r:0") == 5


def test_a_switch_without_a_merge_can_be_fetched(session):
    load(const("c", 5.0), const("p", True), node("s", "Switch", "c", "p", T=FLOAT))
    assert session.run("s:1") == 5


def test_unknown_ops_are_named_together_and_block_only_their_runs(session):
    load(
        const("c", 2.0),
        node("a", "MyWarp", "c", radius="i: 3"),
        node("b", "MyBlur", "a:1"),
        node("after", "Neg", "b", T=FLOAT),
        node("beside", "Neg", "c", T=FLOAT),
    )
    assert session.run(["beside:0", "after:0"], {"b:0": 7}) == [-2, -7]
    with pytest.raises(tf.errors.NotFoundError, match=r"(?s)MyWarp.*MyBlur"):
        session.run("after:0")
    assert session.graph.as_graph_def().node[1].attr["radius"].i == 3


def test_a_long_chain_needs_no_recursion():
    chain = [node(f"n{i + 1}", "Neg", f"n{i}", T=FLOAT) for i in reversed(range(3000))]
    load(*chain, const("n0", 1.0))
    assert tf.Session().run("n3000:0") == 1


C = const("c", 1.0)
BAD = {
    "is not in the graph": [node("a", "Neg", "absent", T=FLOAT)],
    "cycle": [node("a", "Neg", "b", T=FLOAT), node("b", "Neg", "a", T=FLOAT)],
    "same name": [C, C],
    "has 1 outputs": [C, node("a", "Neg", "c:3", T=FLOAT)],
    "the op takes 2": [C, node("a", "Add", "c", T=FLOAT)],
    "lacks the attribute 'T'": [C, node("a", "Neg", "c")],
    "must be of type type": [C, node("a", "Neg", "c", T="i: 1")],
    "must be string": [C, node("a", "Identity", "c", T=STRING)],
    "1.15 lacks it": [C, node("a", "Neg", "c", T=FLOAT, twice="b: true")],
    "may be damaged": [C, node("a", "Unpack", "c", T=FLOAT, num="i: 99999999999")],
    "Enter node is missing": [C, node("a", "Exit", "c", T=FLOAT)],
    "lacks the function": [
        node("a", "PartitionedCall", Tin="list {}", Tout="list {}", f="func {}")
    ],
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_graph_is_refused(words):
    with pytest.raises(ValueError, match=words):
        load(*BAD[words])


def test_input_map_and_return_elements_must_name_nodes():
    graph_def = tf.GraphDef(node=[C])
    with pytest.raises(ValueError, match="absent:0"):
        tf.import_graph_def(graph_def, {"absent:0": tf.constant(1.0)})
    with pytest.raises(ValueError, match="c:1"):
        tf.import_graph_def(graph_def, return_elements=["c:1"])


def test_names_that_are_taken_get_numbers():
    graph_def = tf.GraphDef(node=[C])
    scopes = (None, None, "", "")
    found = [tf.import_graph_def(graph_def, None, ["c"], scope)[0].name for scope in scopes]
    assert found == ["import/c", "import_1/c", "c", "c_1"]


def test_a_graph_can_be_imported_into_a_loop(session):
    def halve():
        x = tf.placeholder(tf.float32, name="x")
        tf.identity(tf.cond(x > 4, lambda: x / 2, lambda: x - 1), "y")

    def body(x):
        return tf.import_graph_def(graph_def, {"x": x}, ["y:0"])

    graph_def = exported(halve)
    assert session.run(tf.while_loop(lambda x: x > 0, body, [10.0], [None])) == -0.5


def test_second_derivatives_of_a_loop_survive_export(session):
    def build():
        x = tf.constant(2.0)
        _, y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), [0, x])
        tf.identity(tf.gradients(tf.gradients(y, x), x)[0], "second")

    assert session.run(tf.import_graph_def(exported(build), None, ["second:0"])) == [48]


def test_the_gradient_of_nested_branches_is_imported_as_branches(session):
    def build():
        n, x, total = tf.placeholder(tf.int32, [], "n"), tf.constant(2.0), tf.Variable(1.0)

        def inner():
            return tf.cond(n > 2, lambda: x * x * x * (total.assign_add(1.0) + 0), lambda: x)

        tf.identity(tf.gradients(tf.cond(n > 1, inner, lambda: -x), x)[0], "slope")

    tf.import_graph_def(exported(build), name="")
    assert not any("Switch" in op.type for op in session.graph.get_operations())
    session.run("Variable/Assign")
    assert [session.run("slope:0", {"n:0": n}) for n in (1, 2, 3)] == [-1, 1, 24]


def test_a_reference_is_assigned_behind_a_switch_without_a_merge(session):
    def build():
        sides = tf.raw_ops.RefSwitch(data=tf.Variable(1.0)._ref(), pred=True)
        tf.assign_add(sides[1], 2.0, name="added")

    tf.import_graph_def(exported(build), name="")
    session.run("Variable/Assign")
    assert session.run("added:0") == 3


def test_a_scope_is_copied_with_its_unbound_inputs(session):
    x = tf.constant(2.0, name="x")
    with tf.name_scope("layer"):
        tf.multiply(x, tf.Variable(3.0, name="w"), "y")
    stored, variables = meta_graph.export_scoped_meta_graph(export_scope="layer")
    assert list(variables) == ["w:0"]
    with pytest.raises(ValueError, match="unbound inputs"):
        tf.train.import_meta_graph(stored, import_scope="copy")
    tf.train.import_meta_graph(stored, import_scope="copy", input_map={"$unbound_inputs_x": x * 5})
    session.run(tf.global_variables_initializer())
    assert [v.name for v in tf.trainable_variables()] == ["layer/w:0", "copy/w:0"]
    assert session.run("copy/y:0") == 30


def test_collections_and_devices_in_a_text_meta_graph(tmp_path):
    with tf.Graph().as_default():
        with tf.device("/job:far"):
            queue = tf.FIFOQueue(2, tf.float32)
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(1.0)]))
        tf.Variable(1)
        tf.add_to_collection(tf.GraphKeys.SAVERS, tf.train.Saver())
        for key, value in {"count": 3, "rate": 0.5, "word": "a", "unstorable": object()}.items():
            tf.add_to_collection(key, value)
        tf.train.export_meta_graph(tmp_path / "m.meta", as_text=True)
    tf.train.import_meta_graph(tmp_path / "m.meta", clear_devices=True)
    found = [tf.get_collection(key) for key in ("count", "rate", "word", "unstorable")]
    assert found == [[3], [0.5], [b"a"], []]
    assert isinstance(tf.get_collection(tf.GraphKeys.SAVERS)[0], tf.train.Saver)
    assert isinstance(tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)[0], tf.train.QueueRunner)
    assert not any("far" in op.device for op in tf.get_default_graph().get_operations())


def test_a_damaged_or_absent_meta_graph_is_named(tmp_path):
    whole = (HERE / "files" / "metagraph_rnn" / "model-5.meta").read_bytes()
    with pytest.raises(OSError, match=r"cut\.meta does not exist"):
        tf.train.import_meta_graph(tmp_path / "cut.meta")
    for length in (0, len(whole) // 2):
        (tmp_path / "cut.meta").write_bytes(whole[:length])
        with pytest.raises(tf.errors.DataLossError, match=r"cut\.meta"):
            tf.train.import_meta_graph(tmp_path / "cut.meta")


def test_freezing_and_stripping(tmp_path):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        table = tf.Variable([1.0, 2.0, 3.0], use_resource=True, name="table")
        scale = tf.Variable(2.0, name="scale")
        start = tf.check_numerics(tf.add(tf.placeholder(tf.float32, ()), 1, "x"), "x")
        _, y = tf.while_loop(
            lambda i, y: i < 3, lambda i, y: (i + 1, y * scale + tf.gather(table, i)), [0, start]
        )
        tf.identity(y, "y")
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver().save(session, tmp_path / "model")
    path = tf.train.write_graph(graph, tmp_path / "new", "graph.pbtxt")
    frozen = freeze_graph.freeze_graph(path, "", False, prefix, "y", "", "", "", True, "")
    small = optimize_for_inference_lib.optimize_for_inference(frozen, ["x"], ["y"], 1)
    assert not {n.op for n in small.node} & {"VariableV2", "VarHandleOp", "CheckNumerics"}
    assert tf.Session().run(tf.import_graph_def(small, {"x": 1.0}, ["y:0"])) == [19]


def test_defun_with_gradients_of_its_own(session):
    x = tf.constant(3.0)
    backward = function.Defun(tf.float32, tf.float32)(lambda x, grad: grad * x * 10)
    first = function.Defun(tf.float32, grad_func=backward)(tf.square)
    second = function.Defun(python_grad_func=lambda op, grad: grad * op.outputs[0])(tf.square)
    assert session.run([tf.gradients(f(x), x)[0] for f in (first, second)]) == [30, 9]


INSPECTED = {
    "saved_model/model": ["tags: serve", "Signature", "tensors:", "jflow lacks: none"],
    "frozen_convnet/frozen.pbtxt": ["Inputs:", "Outputs:", "Conv2D"],
    "metagraph_rnn/model-5.meta": ["Collections:", "trainable_variables"],
    "checkpoint_v1": ["tensors:", "float32"],
}


@pytest.mark.parametrize("path", INSPECTED)
def test_inspect(capsys, path):
    assert main(["inspect", str(HERE / "files" / path)]) == 0
    printed = capsys.readouterr().out
    assert [words for words in INSPECTED[path] if words not in printed] == []


def test_inspect_names_missing_ops_and_files(tmp_path, capsys):
    graph_def = tf.GraphDef(node=[node("a", "MyWarp"), node("b", "MyBlur")])
    assert main(["inspect", tf.train.write_graph(graph_def, tmp_path, "g.pb", False)]) == 0
    assert main(["inspect", str(tmp_path / "absent")]) == 1
    printed = capsys.readouterr()
    assert "lacks: MyBlur, MyWarp" in printed.out and "absent" in printed.err


@pytest.mark.parametrize("writer", ["jflow", "tensorflow"])
def test_a_stored_input_pipeline_runs(tmp_path, writer):
    path = HERE / "graphs" / "tensorflow" / "pipeline.meta"
    if writer == "jflow":
        stored_graphs.write_pipeline(tf, path := tmp_path / "pipeline.meta")
    tf.train.import_meta_graph(path, import_scope="in")
    with tf.Session() as session:
        session.run("in/MakeIterator", {"in/scale:0": 10})
        assert [a.tolist() for a in session.run(tf.get_collection("batches"))] == [[10, 30], [0, 1]]


@pytest.mark.parametrize("writer", ["jflow", "tensorflow", "tensorflow 1.14"])
def test_stored_functions_with_loops_run_and_have_gradients(tmp_path, writer):
    path = HERE / "graphs" / "tensorflow" / "converted.meta"
    stored = tf.MetaGraphDef.FromString(path.read_bytes())
    if writer == "jflow":
        stored_graphs.write_converted(tf, stored := tmp_path / "converted.meta")
    elif writer == "tensorflow 1.14":
        nodes = [node for f in stored.graph_def.library.function for node in f.node_def]
        [fused] = [node for node in nodes if node.op == "MapAndBatchDataset"]
        fused.op = "ExperimentalMapAndBatchDataset"
    tf.train.import_meta_graph(stored)
    results, expected = map(tf.get_collection, ["results", "expected"])
    gradient = tf.gradients(results[0], tf.get_default_graph().get_tensor_by_name("x:0"))
    pairs = list(zip(results + gradient, expected + expected[1:2], strict=True))
    for found, wanted in tf.Session().run(pairs, stored_graphs.FEED):
        np.testing.assert_allclose(found, wanted, 1e-5, 1e-6)


def test_a_text_meta_graph_saved_by_a_windows_editor(tmp_path):
    tf.constant(3, name="three")
    text = text_format.MessageToString(tf.train.export_meta_graph())
    (tmp_path / "graph.meta").write_text(text, "utf-8-sig", newline="\r\n")
    with tf.Graph().as_default():
        tf.train.import_meta_graph(tmp_path / "graph.meta")
        assert tf.Session().run("three:0") == 3


def test_an_imported_function_keeps_its_own_gradient(session):
    """TensorFlow wrote the file, and gives these numbers when it imports it."""
    stored = (HERE / "graphs" / "tensorflow" / "own_gradient.pb").read_bytes()
    names = ["x:0", "y:0", "stored_gradient:0"]
    x, y, stored_gradient = tf.import_graph_def(tf.GraphDef.FromString(stored), None, names)
    assert session.run([y, stored_gradient, *tf.gradients(y, x)], {x: 3}) == [6, 300, 300]


def test_an_exported_scope_keeps_a_gradient_that_jax_derives(session):
    def build():
        with tf.name_scope("inner"):
            image = tf.constant([[[0.2, 0.4, 0.9]]])
            return tf.identity(tf.gradients(tf.image.rgb_to_hsv(image), image)[0], "gradient")

    expected = session.run(build())
    meta_graph.copy_scoped_meta_graph("inner", "copy", to_graph=(other := tf.Graph()))
    assert "Vjp" in {op.type for op in other.get_operations()}
    assert tf.Session(graph=other).run("copy/gradient:0").tolist() == expected.tolist()


def test_a_stored_custom_gradient_is_not_mistaken_for_another():
    steep = tf.custom_gradient(lambda x: (x, lambda grad: 100 * grad))
    steep(1.0)
    attrs = {"T": "list { type: DT_FLOAT }", "_gradient_op_type": 's: "CustomGradient-0"'}
    load(const("x", 1.0), node("y", "IdentityN", "x", **attrs))
    with pytest.raises(LookupError, match="CustomGradient-0"):
        tf.gradients(*map(tf.get_default_graph().get_tensor_by_name, ["y:0", "x:0"]))
