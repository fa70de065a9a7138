"""One script on many hosts: the launcher, equal replicas, checkpoints and failures."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jflow as tf
from jflow.cli.main import main

slow = pytest.mark.cluster


def assert_same_losses(alone, found, strategies):
    for result in found:
        assert result["seeds"] == found[0]["seeds"]
        assert "all-reduce" in result["explain"]
        assert result["rows"] == 8
        for name in strategies:
            tolerance = 1e-2 if name == "float16" else 1e-5
            np.testing.assert_allclose(result[name], alone["data"], rtol=tolerance)


def test_two_processes_train_and_save_as_one_does(start, tmp_path):
    strategies = ["data", "fsdp", "model"]
    pair = start("--processes 2", "strategies.py", tmp_path, *strategies)
    found = pair.results()
    (alone,) = start("", "strategies.py", tmp_path, "data", "fsdp", tmp_path / "2/model").results()
    assert len(found) == 2 and "[1] {" in pair.output
    assert_same_losses(alone, found, strategies)
    assert alone["restored"] == found[0]["saved"] == found[1]["saved"]
    suffixes = [".data-00000-of-00002", ".data-00001-of-00002", ".index", ".meta"]
    assert sorted(path.suffix for path in tmp_path.glob("2/model.*")) == suffixes
    assert len(list(tmp_path.glob("2/events.*"))) == 1


@slow
def test_four_processes_under_every_strategy_restore_what_two_saved(start, tmp_path):
    strategies = ["data", "fsdp", "model", "float16", "auto"]
    (alone,) = start("", "strategies.py", tmp_path, "data").results()
    pair = start("--processes 2", "strategies.py", tmp_path, *strategies).results()
    saved = tmp_path / "2/model"
    four = start("--processes 4", "strategies.py", tmp_path, *strategies, saved).results()
    assert_same_losses(alone, pair, strategies)
    assert_same_losses(alone, four, strategies)
    assert [result["restored"] for result in four] == [pair[0]["saved"]] * 4


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "options, shards",
    [
        ("", 1),
        ("--devices 8 --mesh data=8 --fsdp", 1),
        ("--processes 2", 1),
        ("--processes 2 --mesh data=2 --fsdp", 2),
    ],
)
def test_tensorflow_restores_a_default_checkpoint(start, tmp_path, options, shards):
    saved = start(options, "every_dtype.py", "save", tmp_path / "run").results()[0]
    assert len(list(tmp_path.glob("run/model.data-*"))) == shards
    script = Path(__file__).with_name("scripts") / "every_dtype.py"
    command = [os.environ["TF1"], script, "restore", tmp_path / "run"]
    assert json.loads(subprocess.check_output(command)) == saved


@pytest.mark.parametrize("homes", ["ab", "aa"])
def test_hosts_use_a_compilation_cache_only_if_they_share_it(start, addresses, tmp_path, homes):
    options = f"--coordinator {addresses[0]} --processes 2 --process-id"
    runs = [
        start(f"{options} {index}", "cache.py", XDG_CACHE_HOME=str(tmp_path / home))
        for index, home in enumerate(homes)
    ]
    assert [run.results() for run in runs] == [[{"caches": homes == "aa"}]] * 2
    assert not list(tmp_path.glob("*/jflow/compiled/*"))


def test_hosts_started_apart_join_their_own_data(start, addresses):
    options = f"--own-data --coordinator {addresses[0]} --processes 2 --process-id"
    runs = [start(f"{options} {index}", "mistakes.py", "own_data") for index in (1, 0)]
    (second,), (first,) = (run.results() for run in runs)
    assert first["total"] == second["total"] == 1 + 10 + 2 + 10
    assert first["rows"] == second["rows"] == [0, 2, 1, 3]
    assert first["seed"] != second["seed"]


@pytest.mark.parametrize(
    "mistake, status, message",
    [
        ("feed", 1, "'rate:0' differs between process 0 and process 1"),
        pytest.param("constant", 1, "'scale:0' differs between process 0 and", marks=slow),
        pytest.param("steps", 1, "but process 1 at a step of", marks=slow),
        pytest.param("exit", 3, "process 1 has ended, but process 0 still needs it", marks=slow),
    ],
)
def test_hosts_that_differ_fail(start, mistake, status, message):
    assert message in start("--processes 2", "mistakes.py", mistake).finish(status)


@slow
def test_a_job_that_is_killed_in_a_step_and_in_a_save_ends_as_if_undisturbed(start, tmp_path):
    (calm,) = start("", "resumable.py", tmp_path / "calm").results()
    options = "--processes 2 --fsdp --mesh data=2 --max-restarts 2"
    run = start(options, "resumable.py", tmp_path / "struck", "step", "save")
    found = run.results()
    assert "restart 2 of 2" in run.output
    assert [result["start"] for result in found] == [4, 4]
    np.testing.assert_allclose(found[1]["weights"], calm["weights"], atol=1e-5)


@slow
@pytest.mark.parametrize("mishap, victim", [("step", 1), ("first", 0)])
def test_a_death_stops_the_others(start, tmp_path, mishap, victim):
    output = start("--processes 2", "resumable.py", tmp_path, mishap).finish(128 + signal.SIGKILL)
    assert f"LostPeerError: process {victim} has died" in output


@slow
def test_sigterm_to_one_process_saves(start, tmp_path):
    start("--processes 2", "resumable.py", tmp_path, "term").finish(128 + signal.SIGTERM)
    assert tf.train.latest_checkpoint(tmp_path).endswith("-6")


def listening_addresses(pids):
    """Read from /proc where these processes listen, in the kernel's hexadecimal."""
    links = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_local_job_listens_on_loopback_and_ctrl_c_ends_all_of_it(start):
    run, pids = start("--processes 2", "mistakes.py", "sleep"), []
    while len(pids) < 2:
        word = run.stdout.readline().split()[-1]
        pids += [int(word)] if word.isdecimal() else []
    listening = listening_addresses(pids)
    assert len(listening) == 2 and all("0100007F:" in address for address in listening)
    run.send_signal(signal.SIGINT)
    run.finish(128 + signal.SIGINT)
    assert not any(map(is_running, pids))


def test_a_port_in_use(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        run = start(f"--coordinator {address} --processes 2 --process-id 0", "mistakes.py")
        assert f"UnknownError: process 0 cannot listen on {address}" in run.finish(1)


@slow
@pytest.mark.parametrize("index", [0, 1])
def test_a_peer_that_never_arrives(start, addresses, index):
    options = f"--coordinator {addresses[0]} --processes 2 --process-id {index}"
    run = start(options, "mistakes.py", JFLOW_PEER_TIMEOUT="8")
    assert f"process {1 - index} never arrived" in run.finish(1)


@pytest.mark.parametrize(
    "options",
    ["--processes 0", "--process-id 1", "--own-data", "--detect slurm --processes 2"],
)
def test_options_that_do_not_fit(options):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *options.split(), "script.py"])


@slow
def test_detection_reads_slurms_variables(start, addresses):
    host, port = addresses[0].split(":")
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": host, "SLURM_NTASKS": "2"}
    job |= {"SLURM_LOCALID": "0", "JAX_COORDINATOR_PORT": port}
    runs = [start("--detect slurm", "mistakes.py", "none", SLURM_PROCID=i, **job) for i in "01"]
    # Each process adds its own row of the batch that it was fed.
    assert [run.results()[0]["total"] for run in runs] == [11, 11]


@slow
def test_an_estimator_on_two_hosts_writes_its_files_once(start, tmp_path):
    start("--processes 2", "estimator.py", tmp_path / "model").finish()
    assert tf.train.load_variable(tmp_path / "model", "weight") == pytest.approx(3, abs=0.01)
    assert len(list(tmp_path.glob("model/events.*"))) == 1
    assert len(list(tmp_path.glob("model/eval/events.*"))) == 1
