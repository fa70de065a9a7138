"""Two hosts that share only a cable: network namespaces, joined by veth at 1 Gbit/s.

As on Debian, each maps its own name to 127.0.1.1.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.namespaces, pytest.mark.timeout(900)]

TESTS = Path(__file__).parents[1]
ADDRESSES = ["10.9.9.1", "10.9.9.2"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def shell(prefix, line):
    subprocess.run([*prefix, "sh", "-ec", line], check=True)


@pytest.fixture
def hosts(tmp_path):
    """Give, for each host, what to put before a command that is to run there."""
    with contextlib.ExitStack() as stack:
        command = ["unshare", "--net", "--mount", "sh", "-c", "echo && cat"]
        holders = [stack.enter_context(subprocess.Popen(command, **PIPES)) for _ in ADDRESSES]
        for holder in holders:
            holder.stdout.readline()
        prefixes = [["nsenter", f"--target={each.pid}", "--net", "--mount"] for each in holders]
        shell(prefixes[0], f"ip link add eth0 type veth peer name eth0 netns {holders[1].pid}")
        for own, prefix in enumerate(prefixes):
            names = tmp_path / f"hosts{own}"
            others = f"{ADDRESSES[1 - own]} node{1 - own}"
            names.write_text(f"127.0.0.1 localhost\n127.0.1.1 node{own}\n{others}\n")
            shell(
                prefix,
                f"""
                mount --bind {names} /etc/hosts
                ip address add {ADDRESSES[own]}/24 dev eth0
                ip link set lo up
                ip link set eth0 up
                tc qdisc add dev eth0 root tbf rate 1gbit burst 1mb latency 50ms
                """,
            )
        yield prefixes


@pytest.fixture
def on(start, hosts, tmp_path):
    """Start a script on one of the hosts, each of which has a home and a cache of its own."""

    def on(host, *arguments, **settings):
        home = tmp_path / f"home{host}"
        home.mkdir(exist_ok=True)
        settings |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "JFLOW_SECRET": "a secret"}
        return start(*arguments, prefix=hosts[host], **settings)

    return on


@pytest.fixture
def s3(hosts, tmp_path):
    command = [sys.executable, TESTS / "formats/s3_server.py", tmp_path / "s3", ADDRESSES[0]]
    with subprocess.Popen([*hosts[0], *command], **PIPES) as server:
        yield json.loads(server.stdout.readline())


def member(index):
    return f"--coordinator node0:7000 --processes 2 --process-id {index}"


@pytest.mark.parametrize("layout", ["", "--mesh data=2 --fsdp"])
def test_a_killed_job_resumes_from_s3_to_the_same_weights(start, on, s3, tmp_path, layout):
    (calm,) = start("", "large.py", tmp_path / "calm").results()
    arguments = "large.py", "s3://bucket/run", tmp_path / "killed"
    runs = [on(i, f"{member(i)} {layout} --max-restarts 1", *arguments, **s3) for i in (0, 1)]
    for run in runs:
        (found,) = run.results(timeout=600)
        assert "restart 1 of 1" in run.output and found["start"] == 4
        np.testing.assert_allclose(found["sums"], calm["sums"], atol=1e-5, rtol=0)
    assert "process 1 has died" in runs[0].output


def test_a_horovod_script(start, on, tmp_path):
    runs = [on(index, member(index), "with_horovod.py", tmp_path / "job") for index in (0, 1)]
    (one,) = start("", "with_horovod.py", tmp_path / "one", 0, 1).results()
    for rank, run in enumerate(runs):
        (found,) = run.results()
        assert found["rank"] == [rank, 2, 0, 1]
        np.testing.assert_allclose(found["losses"], one["losses"], rtol=1e-5)


@pytest.mark.parametrize(
    "options", [[], ["--megabytes", 500, "--steps", 2]], ids=["small", "large"]
)
def test_a_script_with_parameter_servers(on, options):
    cluster = ["--ps", "node0:7000", "--workers", "node1:7001,node0:7001", *options]
    tasks = [(0, "ps", 0), (1, "worker", 0), (0, "worker", 1)]
    runs = [
        on(host, "", TESTS / "tasks/scripts/train.py", *cluster, *task) for host, *task in tasks
    ]
    (ps,), *workers = (run.results() for run in runs)
    assert ps["done"] == [0, 1]
    assert all(found["step"] >= 2 if options else found["error"] < 1e-3 for (found,) in workers)
