"""Reports give what jflow measures, and log once what it does not."""

import json

import pytest

import jflow as tf
from jflow.train.profiling import profiler as module

Builder = tf.profiler.ProfileOptionBuilder


@pytest.fixture
def warnings(monkeypatch):
    found = []
    module._lacks.cache_clear()
    monkeypatch.setattr(module.logging, "warning", lambda text, *args: found.append(text % args))
    return found


@pytest.fixture
def metadata():
    """A traced run of a small graph, whose one segment is said to have taken 1.5 ms."""
    with tf.Graph().as_default(), tf.Session() as session:
        w, traced = tf.Variable(tf.ones([3, 4]), name="w"), tf.RunMetadata()
        session.run(w.initializer)
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(tf.matmul(tf.ones([2, 3]), w), options=options, run_metadata=traced)
        (segment,) = traced.step_stats.dev_stats[0].node_stats
        segment.all_end_rel_micros = 1500
        yield traced


def test_times_are_those_of_segments(metadata, warnings, tmp_path):
    profiler = tf.profiler.Profiler()
    profiler.add_step(7, metadata)
    options = Builder(Builder.time_and_memory()).with_file_output(tmp_path / "report").build()
    for report in (profiler.profile_name_scope, profiler.profile_python):
        assert report(options).total_exec_micros == 1500
        assert "MatMul (1500/1500 us)" in (tmp_path / "report").read_text()
    assert sum("bytes" in warning for warning in warnings) == 1
    profiler.profile_graph(Builder().with_timeline_output(tmp_path / "trace").build())
    assert json.loads((tmp_path / "trace_7").read_text())["traceEvents"][-1]["dur"] == 1500


def test_what_is_not_measured_is_logged_once(metadata, warnings):
    assert not tf.profiler.advise(run_meta=metadata).checkers["JobChecker"].reports
    assert len(tf.contrib.tfprof.model_analyzer.advise(tf.get_default_graph()).checkers) == 4
    assert tf.profiler.Profiler().serialize_to_string() == b""
    assert ["advice" in warning for warning in warnings] == [True, False]


def test_a_context_reports_when_it_ends(metadata, warnings, capsys, tmp_path):
    with tf.contrib.tfprof.ProfileContext(tmp_path) as context:
        context.add_auto_profiling("op", Builder.float_operation(), [1, 5])
        context.dump_next_step()
        assert context.get_profiles("op")[5].total_float_ops == 48
        assert context.profiler.profile_operations({"output": "none"}).total_parameters == 12
    assert "MatMul (48/48 flops)" in capsys.readouterr().out
    assert sum("ProfileContext" in warning for warning in warnings) == 1


def test_an_op_log_adds_types_and_is_written(metadata, tmp_path):
    extra = tf.profiler.OpLogProto(log_entries=[{"name": "MatMul", "types": ["heavy"]}])
    tf.profiler.write_op_log(tf.get_default_graph(), tmp_path, extra)
    log = tf.profiler.OpLogProto.FromString((tmp_path / "tfprof_log").read_bytes())
    entries = [(entry.name, entry.float_ops, list(entry.types)) for entry in log.log_entries]
    assert entries == [("w", 0, ["_trainable_variables"]), ("MatMul", 48, ["heavy"])]


def test_a_summarizer_gives_mean_times(metadata, capsys):
    summarizer = tf.contrib.stat_summarizer.NewStatSummarizer(b"")
    for _ in range(2):
        summarizer.ProcessStepStatsStr(metadata.step_stats.SerializeToString())
    summarizer.PrintStepStats()
    assert "count=2\n     1.500  (total)\n     1.500  MatMul\n" in capsys.readouterr().out
    tf.contrib.stat_summarizer.DeleteStatSummarizer(summarizer)
    assert "count=0" in summarizer.GetOutputString()
