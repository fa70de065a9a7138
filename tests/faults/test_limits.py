"""The limits in docs/limits.md. Those on images and on reading records are tested with them."""

import sys

import numpy as np
import pytest

import jflow as tf
from jflow.formats import records, varint
from jflow.formats.checkpoints import pieces


def test_a_record_that_could_not_be_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 3)
    with tf.io.TFRecordWriter(tmp_path / "records") as writer:
        with pytest.raises(tf.errors.InvalidArgumentError, match="at most 3 bytes"):
            writer.write(b"four")
        writer.write(b"two")
    assert list(tf.io.tf_record_iterator(tmp_path / "records")) == [b"two"]


def test_a_huge_file_is_not_read_as_a_graph(tmp_path):
    with open(tmp_path / "model.meta", "wb") as file:
        file.truncate(2**31)
    with pytest.raises(tf.errors.DataLossError, match=r"model\.meta has 2147483648 bytes"):
        tf.train.import_meta_graph(tmp_path / "model.meta")


def test_constants_past_a_message(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("jflow.formats.protos.MAX_MESSAGE_BYTES", 1000)
    with pytest.raises(ValueError, match="under 2 GB"):
        tf.make_tensor_proto(np.arange(200.0))
    tf.constant(np.arange(50.0))
    tf.constant(np.arange(100.0), name="embeddings")
    with pytest.raises(ValueError, match=r"larger than 2GB.*'embeddings'"):
        tf.get_default_graph().as_graph_def()
    v, session = tf.Variable(3, name="v"), tf.Session()
    session.run(v.initializer)
    assert tf.train.load_variable(tf.train.Saver().save(session, tmp_path / "model"), "v") == 3


@pytest.mark.parametrize("values", [[1.0], [1.0, 2.0]])
def test_a_small_message_that_stands_for_a_huge_tensor(values):
    proto = tf.make_tensor_proto(values, shape=[2**30 + 1])
    with pytest.raises(ValueError, match="limit of 4 GiB"):
        tf.make_ndarray(proto)
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 4 GiB"):
        tf.Session().run(tf.io.parse_tensor(proto.SerializeToString(), tf.float32))


def test_shape_rules_do_not_expand_a_repeated_constant():
    tf.reduce_sum(tf.placeholder(tf.float32, [2]), [0], name="sum")
    graph_def = tf.get_default_graph().as_graph_def()
    graph_def.node[1].attr["value"].tensor.tensor_shape.dim[0].size = 2**40
    (total,) = tf.import_graph_def(graph_def, return_elements=["sum:0"])
    assert total.shape.ndims is None


def nested_attributes(depth):
    """Serialize a meta graph in which each level is a function, a map entry and an attribute."""
    data = b""
    for field in [10, 2, 2] * depth + [10, 2, 5, 1, 2]:
        data = bytes([field << 3 | 2]) + varint.encode(len(data)) + data
    return data


@pytest.mark.parametrize(
    "content",
    [nested_attributes(40), b"graph_def{node{attr{value{" + b"func{attr{value{" * 2000],
    ids=["binary", "text"],
)
def test_deeply_nested_messages(tmp_path, content):
    assert tf.MetaGraphDef.FromString(nested_attributes(1)).graph_def.node
    (tmp_path / "model.meta").write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match=r"model\.meta"):
        tf.train.import_meta_graph(tmp_path / "model.meta")


def calls(depth, width):
    """Make a graph that calls f0, which calls f1 `width` times, and so on."""
    graph_def = tf.GraphDef(node=[{"name": "call", "op": "f0"}])
    for level in range(depth):
        callee = f"f{level + 1}" if level + 1 < depth else "NoOp"
        body = [{"name": f"n{index}", "op": callee} for index in range(width)]
        graph_def.library.function.add(signature={"name": f"f{level}"}, node_def=body)
    return graph_def


def test_function_calls():
    tf.import_graph_def(calls(64, 1))
    for depth in (65, 2000):
        with pytest.raises(ValueError, match="limit of 64"):
            tf.import_graph_def(calls(depth, 1))
    with pytest.raises(ValueError, match="limit of 2097152 nodes"):
        tf.import_graph_def(calls(40, 2))


def clauses(count):
    x = tf.placeholder(tf.int32, [], "x")
    chosen = tf.case([(tf.equal(x, i), lambda: x) for i in range(count)], lambda: -x)
    return tf.identity(chosen, "y")


def test_a_hundred_clauses_are_exported_imported_and_run():
    graph_def = clauses(100).graph.as_graph_def()
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        assert tf.Session().run("y:0", {"x:0": 100}) == -100


def nested_conditionals(count):
    x = tf.placeholder(tf.int32, [], "x")
    tests = [tf.equal(x, i) for i in range(count)]

    def level(i):
        return -x if i == count else tf.cond(tests[i], lambda: x, lambda: level(i + 1))

    return level(0)


@pytest.mark.parametrize("count", [150, 300])
def test_branches_nested_deeper_than_python_allows_by_default(count, monkeypatch):
    default = sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(10_000)
        y = nested_conditionals(count)
        sys.setrecursionlimit(1000)
        assert tf.Session().run(y, {"x:0": count}) == -count
        monkeypatch.setattr("jflow.ir.lowering._DEEPEST", count - 1)
        with pytest.raises(tf.errors.ResourceExhaustedError, match=f"nested {count} deep"):
            tf.Session().run(y, {"x:0": count})
    finally:
        sys.setrecursionlimit(default)


@pytest.mark.parametrize("op", ["Enter", "Switch"])
def test_imported_control_flow(op):
    for level in range(300):
        tf.placeholder(tf.bool, name=f"p{level}")
    graph_def, source = tf.get_default_graph().as_graph_def(), "p0"
    for level in range(300):
        inputs = [source] if op == "Enter" else [source, f"p{level}"]
        node = graph_def.node.add(name=f"n{level}", op=op, input=inputs)
        node.attr["T"].type, source = tf.bool.as_datatype_enum, node.name
        if op == "Enter":
            node.attr["frame_name"].s = node.name.encode()
    with pytest.raises(ValueError, match="limit of 256"):
        tf.import_graph_def(graph_def)


def test_a_table_may_have_many_parts():
    def part(start):
        return pieces.Piece("table", tf.float32, (100_000, 4), ((start, 2), (0, 4)), None)

    parts = list(map(part, range(0, 100_000, 4)))
    assert pieces.by_name(parts) == {"table": parts}
    with pytest.raises(ValueError, match="given twice"):
        pieces.by_name([*parts[:9], part(5)])
