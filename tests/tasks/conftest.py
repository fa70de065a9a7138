"""Tasks on loopback, in this process or in their own. None outlives its test."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import jflow as tf
from jflow.client import session

collect_ignore = ["scripts"]

SCRIPTS = Path(__file__).with_name("scripts")


class Script(subprocess.Popen):
    output = ""

    def wait_for(self, text):
        """Read up to the next line that has `text`, and give it."""
        for line in self.stdout:
            self.output += line
            if text in line:
                return line
        pytest.fail(f"No line has {text!r}:\n{self.output}")

    def finish(self, status=0):
        self.output += self.stdout.read()
        assert self.wait() == status, self.output
        return self.output

    def results(self):
        """Give each line of JSON, once the script has ended."""
        lines = [line for line in self.finish().splitlines() if '{"' in line[:7]]
        return [json.loads(line[line.index("{") :]) for line in lines]


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("JAX_MTLS_", "JFLOW_INSECURE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("JFLOW_SECRET", "the secret of the tests")
    monkeypatch.setenv("JFLOW_PEER_TIMEOUT", "60")


@pytest.fixture
def start(tmp_path):
    """Start a script of `scripts/` under `jflow run`."""
    started = []

    def start(script, *arguments, options=(), **settings):
        unwanted = ("JFLOW_TIER", "JFLOW_MESH", "JAX_NUM")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        environment = {**inherited, "JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-m", "jflow", "run", *options, SCRIPTS / script, *arguments]
        started.append(
            Script(
                list(map(str, command)),
                env=environment | settings,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        )
        return started[-1]

    yield start
    for script in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGKILL)
        script.wait()
        script.stdout.close()


@pytest.fixture
def addresses():
    """Four addresses that are free."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in held]


class Cluster:
    """Two ps tasks and two workers, each of which runs in this process once it is started."""

    def __init__(self, addresses):
        self.spec = {"ps": addresses[:2], "worker": addresses[2:]}
        self.servers = {}

    def start(self, job, index=0, **changes):
        self.servers[job, index] = tf.train.Server(self.spec | changes, job, index)
        return self.servers[job, index].target

    def session(self, index=0, **changes):
        return tf.Session(self.start("worker", index, **changes))

    def stop(self, job, index=0):
        store = self.servers.pop((job, index))._store
        store.task.hang_up()
        store.task.stop(linger=0)
        for target in [target for target, each in session.TARGETS.items() if each is store]:
            del session.TARGETS[target]


@pytest.fixture
def cluster(addresses):
    yield (cluster := Cluster(addresses))
    for name in sorted(cluster.servers, reverse=True):
        cluster.stop(*name)
