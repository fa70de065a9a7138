"""Real processes on loopback. None outlives its test."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")
TIMEOUT = 120


class Run(subprocess.Popen):
    def finish(self, status=0, timeout=TIMEOUT):
        """Wait for the end, and return all the output."""
        output = self.communicate(timeout=timeout)[0]
        assert self.returncode == status, output
        return output

    def results(self, timeout=TIMEOUT):
        """Give the JSON that each process printed, in the order of their numbers."""
        self.output = self.finish(timeout=timeout)
        lines = sorted(line for line in self.output.splitlines() if '{"' in line[:7])
        return [json.loads(line[line.index("{") :]) for line in lines]


@pytest.fixture
def start(tmp_path):
    """Start `jflow run` with some options, and a script of `scripts/` with its arguments."""
    runs = []

    def start(options, script, *arguments, prefix=(), **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("JFLOW_", "JAX_NUM"))}
        environment = {**inherited, "JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path)}
        environment["HOME"] = str(tmp_path)  # Jobs on loopback keep a secret there.
        command = [sys.executable, "-m", "jflow", "run", *options.split(), SCRIPTS / script]
        runs.append(
            Run(
                [*prefix, *command, *map(str, arguments)],
                env=environment | settings,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        )
        return runs[-1]

    yield start
    for run in runs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        run.stdout.close()


@pytest.fixture
def addresses():
    """Four addresses that are free."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(4)]
    found = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return found
