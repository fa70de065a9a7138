"""ps/worker scripts."""

import json
import re
import socket
from pathlib import Path

import pytest

import jflow as tf
from jflow.distributed.tasks import requests

slow = pytest.mark.cluster
EXAMPLE = Path(__file__).parents[2] / "examples" / "parameter_server.py"
ESTIMATOR = Path(__file__).parents[1] / "hosts" / "scripts" / "estimator.py"
TASKS = [("worker", 1), ("ps", 0), ("worker", 0)]


@slow
def test_state_on_a_ps_is_shared_and_a_workers_own_is_not(start, addresses):
    runs = [start("sharing.py", *task, *addresses[:3]) for task in TASKS]
    _, (ps,), (chief,) = (run.results() for run in runs)
    assert ps["done"] == ["worker 0", "worker 1"]
    assert chief["values"] == [40, [[-10, -10], [-30, -30], [0, 0], [0, 0]], 10, 40, 27]
    assert re.search(r"'unset' has no value yet.*/job:ps/task:0.*\n.*sharing.py", chief["unset"])
    assert chief["timeout"].endswith("Dequeue")


@slow
@pytest.mark.parametrize("options", [[], ["--sync"]])
def test_two_workers_train_on_two_ps_tasks(start, addresses, options):
    spec = ["--ps", ",".join(addresses[:2]), "--workers", ",".join(addresses[2:]), *options]
    runs = [start("train.py", job, index, *spec) for job in ("worker", "ps") for index in (1, 0)]
    found = [result for run in runs for result in run.results()]
    assert max(each["error"] for each in found[:2]) < 1e-3
    assert found[2:] == [{"done": [0, 1]}] * 2


@slow
@pytest.mark.parametrize("options", [[], ["--sync"], ["--sync", "--backups=1"]])
def test_the_mnist_example(start, addresses, options):
    output = start(EXAMPLE, "--hosts", ",".join(addresses), "--steps=150", *options).finish()
    step, gradients = map(int, re.search(r"global step (\d+) from (\d+)", output).groups())
    assert float(re.search(r"accuracy (\S+)", output)[1]) > 0.75
    if "--backups=1" in options:
        assert gradients >= 2 * step
    else:
        assert gradients == step * (3 if options else 1)


@slow
def test_an_estimator_follows_tf_config(start, addresses, tmp_path):
    cluster = {job: [address] for job, address in zip(["ps", "chief", "worker"], addresses)}

    def task(job):
        config = json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}})
        return start(ESTIMATOR, tmp_path / "model", TF_CONFIG=config)

    _, chief, worker, evaluator = map(task, [*cluster, "evaluator"])
    assert chief.results() == worker.results() == [{"device": "/job:ps/task:0"}]
    evaluator.finish()
    assert tf.train.load_variable(tmp_path / "model", "weight") == pytest.approx(3, abs=0.01)
    assert list(tmp_path.glob("model/eval/events.*"))


@pytest.mark.parametrize(
    "task, expected",
    [
        (("chief", 0), ("grpc://a:1", True, 0, 1, 3)),
        (("worker", 1), ("grpc://c:1", False, 2, 1, 3)),
        (("ps", 0), ("grpc://d:1", False, 3, 1, 3)),
        (("evaluator", 0), ("", False, None, 0, 0)),
    ],
)
def test_run_config_reads_tf_config_as_tensorflow_does(monkeypatch, task, expected):
    cluster = {"chief": ["a:1"], "worker": ["b:1", "c:1"], "ps": ["d:1"]}
    given = {"cluster": cluster, "task": {"type": task[0], "index": task[1]}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(given))
    config = tf.estimator.RunConfig()
    counts = config.global_id_in_cluster, config.num_ps_replicas, config.num_worker_replicas
    assert (config.master, config.is_chief, *counts) == expected


def test_a_port_in_use(addresses):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster = {"ps": addresses[:1], "worker": [f"127.0.0.1:{taken.getsockname()[1]}"]}
        with pytest.raises(tf.errors.UnknownError, match="/job:worker/task:0 cannot listen"):
            tf.train.Server(cluster, "worker", 0)


def test_a_session_from_outside_the_cluster(addresses):
    with pytest.raises(tf.errors.NotFoundError, match="from outside a cluster"):
        tf.Session(f"grpc://{addresses[0]}")


def test_a_task_builds_no_op_that_runs_python_or_touches_files():
    tf.py_func(abs, [1], tf.int32), tf.write_file("name", "text")
    with pytest.raises(tf.errors.UnimplementedError, match="PyFunc, WriteFile"):
        requests.check_served(tf.get_default_graph().as_graph_def())


def test_sync_replicas_in_a_monitored_session_of_one_process(tier):
    weight, step = tf.Variable(0.0), tf.train.get_or_create_global_step()
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 1)
    train = optimizer.minimize(-weight, step)
    hooks = [optimizer.make_session_run_hook(True, num_tokens=0)]
    with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
        assert [session.run(train) for _ in range(3)] == [1, 2, 3]
        assert session.run(weight) == 3


@slow
def test_loops_branches_and_partitions_train_alike_alone_on_hosts_and_on_two_ps(start, addresses):
    runs = [start("variety.py"), start("variety.py", options=["--processes", "2"])]
    runs.append(start("variety.py", *addresses[:3]))
    alone, *others = (result["losses"] for run in runs for result in run.results())
    assert others == [pytest.approx(alone, rel=1e-3)] * 3
