import json

import pytest
from jflow.python.client import timeline

import jflow as tf


def steps(folder):
    paths = sorted(folder.glob("events.*"))
    return [[event.step for event in tf.train.summary_iterator(path)][1:] for path in paths]


@pytest.mark.parametrize("suffix", ["", ".v2"])
def test_writers_made_together_keep_their_own_files_in_order_without_a_flush(tmp_path, suffix):
    writers = [tf.summary.FileWriter(tmp_path, filename_suffix=suffix) for _ in range(2)]
    for step, writer in enumerate(writers, 1):
        writer.add_summary(tf.Summary(), step)
    assert steps(tmp_path) == [[1], [2]]


def test_a_closed_writer_warns_until_it_is_reopened(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    writer.close()
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(tf.Summary(), 1)
    writer.reopen()
    writer.add_summary(tf.Summary(), 2)
    assert steps(tmp_path) == [[], [2]]


def test_a_summary_that_was_not_run_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"session\.run"):
        tf.summary.FileWriter(tmp_path).add_summary(tf.summary.scalar("loss", 1.0))


def test_the_cache_gives_one_writer_that_holds_the_graph(tmp_path):
    tf.zeros([2], name="x")
    assert tf.summary.FileWriterCache.get(tmp_path) is tf.summary.FileWriterCache.get(tmp_path)
    tf.summary.FileWriterCache.clear()
    _, event = tf.train.summary_iterator(*tmp_path.iterdir())
    (node,) = tf.GraphDef.FromString(event.graph_def).node
    assert (node.name, node.attr["_output_shapes"].list.shape[0].dim[0].size) == ("x", 2)


def test_a_step_that_fetches_summaries_is_one_program(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x, weights = tf.placeholder(tf.float32, [2]), tf.Variable([1.0, 2.0])
    tf.summary.histogram("products", x * weights)
    loss = tf.reduce_sum(tf.square(x * weights))
    tf.summary.scalar("loss", loss)
    fetches = [tf.summary.merge_all(), tf.train.GradientDescentOptimizer(0.1).minimize(loss)]
    with tf.Session() as session:
        session.run(weights.initializer)
        assert tf.explain(session, fetches, {x: [1, 1]}).hlo.count("HloModule") == 1
        summary, _ = session.run(fetches, {x: [1, 1]})
    assert tf.Summary.FromString(summary).value[1].simple_value == 5


def test_a_timeline_has_a_bar_for_each_segment(session):
    metadata, x = tf.RunMetadata(), tf.placeholder(tf.float32, [])
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    session.run(tf.py_func(abs, [x * 2], tf.float32) + 1, {x: 1}, options, metadata)
    trace = json.loads(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
    bars = [event["name"] for event in trace["traceEvents"] if event["ph"] == "X"]
    assert bars == [node.node_name for node in metadata.step_stats.dev_stats[0].node_stats] != []
