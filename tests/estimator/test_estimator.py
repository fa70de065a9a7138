"""What an Estimator does that TensorFlow's recorded answers do not cover."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jflow as tf

EXAMPLE = Path(__file__).parents[2] / "examples" / "estimator_tfrecords.py"


def _valley(features, mode):
    """The loss is least at step 2."""
    step = tf.train.get_global_step()
    loss = tf.abs(tf.cast(step, tf.float32) - 2)
    return tf.estimator.EstimatorSpec(mode, features["x"], loss, tf.assign_add(step, 1))


def _ones():
    return {"x": tf.ones([1])}


def test_training_stops_early_and_only_improvements_are_exported(tmp_path):
    config = tf.estimator.RunConfig(tmp_path, save_checkpoints_steps=1)
    estimator = tf.estimator.Estimator(_valley, config=config)
    stop = tf.estimator.experimental.stop_if_no_decrease_hook(
        estimator, "loss", 2, run_every_secs=None, run_every_steps=1
    )
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn(_ones())
    best = tf.estimator.BestExporter("best", receiver)
    metrics, exports = tf.estimator.train_and_evaluate(
        estimator,
        tf.estimator.TrainSpec(_ones, 20, [stop]),
        tf.estimator.EvalSpec(_ones, 1, exporters=best, throttle_secs=0),
    )
    assert (metrics["global_step"], exports) == (4, [None])
    folders = sorted((tmp_path / "export" / "best").iterdir())
    steps = [tf.train.load_variable(f"{f}/variables/variables", "global_step") for f in folders]
    assert steps == [1, 2]


def test_early_stopping_waits_for_a_first_evaluation(tmp_path):
    estimator = tf.estimator.Estimator(_valley, tmp_path)
    stop = tf.estimator.experimental.stop_if_no_decrease_hook(estimator, "loss", 1)
    assert estimator.train(_ones, [stop], steps=3).get_variable_value("global_step") == 3


def test_a_failed_export_leaves_nothing_behind(tmp_path):
    estimator = tf.estimator.Estimator(_valley, tmp_path).train(_ones, steps=1)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn(_ones())
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        estimator.export_saved_model(tmp_path / "out", receiver, {"notes": "absent"})
    assert os.listdir(tmp_path / "out") == []


def test_unfinished_predictions_leave_the_default_graph_alone(tmp_path):
    graph = tf.get_default_graph()
    predictions = tf.estimator.Estimator(_valley, tmp_path).predict(_ones)
    assert next(predictions) == 1
    assert tf.get_default_graph() is graph


def test_a_tpu_estimator_trains_on_the_whole_batch_without_a_tpu(tmp_path):
    def model_fn(features, labels, mode, params):
        loss = tf.get_variable("w", initializer=0.0) * tf.reduce_sum(features)
        optimizer = tf.contrib.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(1.0))
        train_op = optimizer.minimize(loss, tf.train.get_global_step())
        host_call = lambda x: tf.py_func(seen.append, [x], []), [tf.size(features)]
        return tf.contrib.tpu.TPUEstimatorSpec(mode, None, loss, train_op, host_call=host_call)

    seen = []
    cluster = tf.contrib.cluster_resolver.TPUClusterResolver("mine", zone="a", project="b")
    config = tf.contrib.tpu.RunConfig(cluster=cluster, model_dir=tmp_path)
    params = tf.contrib.training.HParams(rate=1.0)
    estimator = tf.contrib.tpu.TPUEstimator(model_fn, None, config, params, train_batch_size=8)
    estimator.train(lambda params: tf.ones([params.batch_size]), max_steps=2)
    assert (estimator.get_variable_value("w"), seen) == (-16, [8, 8])


def test_shuffling_covers_each_epoch_once_and_follows_the_seed():
    def order():
        with tf.Graph().as_default():
            tf.set_random_seed(1)
            batch = tf.estimator.inputs.numpy_input_fn(np.arange(20), None, 40, 2, True)()
            return tf.Session().run(batch).reshape(2, 20).tolist()

    first, second = order()
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    assert order() == [first, second]


def test_a_data_frame_is_served_by_column():
    class Frame(dict):
        index, columns = (0, 1), ("age", "town")

    frame = Frame(age=[30, 40], town=np.array(["Oslo", "Köln"], object))
    features, labels = tf.Session().run(
        tf.estimator.inputs.pandas_input_fn(frame, frame, shuffle=False)()
    )
    assert features["town"].tolist() == [b"Oslo", "Köln".encode()]
    assert labels["age"].tolist() == [30, 40]


def test_distribution_is_refused_by_name(monkeypatch):
    with pytest.raises(NotImplementedError, match="experimental_distribute"):
        tf.estimator.RunConfig(experimental_distribute=object())
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": ["a"], "worker": ["b"]}}))
    with pytest.raises(ValueError, match="TF_CONFIG"):
        tf.estimator.RunConfig()


def test_csv_loaders_read_a_spreadsheet_file_and_name_a_bad_line(tmp_path):
    load, path = tf.contrib.learn.datasets.base.load_csv_with_header, tmp_path / "iris.csv"
    path.write_bytes(b"\xef\xbb\xbf1,2\r\n1.5,2,1\r\n\r\n")
    assert load(path, int, float).data.tolist() == [[1.5, 2]]
    path.write_text("2,2\n1,2,1\n3,1\n")
    with pytest.raises(ValueError, match=r"line 3 of .*iris\.csv"):
        load(path, int, float)


def test_the_example_learns(tmp_path):
    command = ["-m", "jflow", "run", EXAMPLE, f"--work_dir={tmp_path}", "--steps=40"]
    output = subprocess.check_output([sys.executable, *command], text=True)
    assert float(re.search(r"at step 40: (.*)", output)[1]) > 0.8


@pytest.mark.parametrize(("patience", "last_step"), [(2, 1), (3, 5)])
def test_training_stops_once_a_metric_has_not_risen(tmp_path, patience, last_step):
    estimator = tf.estimator.Estimator(_valley, tmp_path)
    with tf.summary.FileWriter(estimator.eval_dir()) as writer:
        for step, score in enumerate([0.1, 0.9, 0.5, 0.7]):
            value = tf.Summary.Value(tag="score", simple_value=score)
            writer.add_summary(tf.Summary(value=[value]), step)
    stop = tf.contrib.estimator.stop_if_no_increase_hook(
        estimator, "score", patience, run_every_secs=None, run_every_steps=1
    )
    estimator.train(_ones, [stop], steps=5)
    assert estimator.get_variable_value("global_step") == last_step


def test_the_sum_over_one_replica_is_its_value(session):
    assert session.run(tf.tpu.cross_replica_sum([1.0, 2.0])).tolist() == [1.0, 2.0]
    with pytest.raises(NotImplementedError, match="group_assignment"):
        tf.tpu.cross_replica_sum([1.0], [[0, 1]])


def test_a_comparison_gets_the_two_results_by_name(tmp_path):
    def is_better(current_eval_result, best_eval_result):
        return current_eval_result["loss"] < best_eval_result["loss"]

    estimator = mock.Mock(model_dir=str(tmp_path))
    best = tf.estimator.BestExporter("best", None, "", is_better, exports_to_keep=None)
    exports = [best.export(estimator, "", "", {"loss": loss}, False) for loss in (2, 3, 1)]
    assert [export is not None for export in exports] == [True, False, True]


@pytest.mark.parametrize(
    "compare",
    [None, lambda best, current: True, lambda best_eval_result, current_eval_result, key: True],
)
def test_best_exporter_refuses_other_parameters_before_training(compare):
    with pytest.raises(ValueError, match="best_eval_result and current_eval_result"):
        tf.estimator.BestExporter(serving_input_receiver_fn=dict, compare_fn=compare)
