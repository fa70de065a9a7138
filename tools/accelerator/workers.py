"""Doing jobs in child processes, so that one which crashes or hangs takes nothing else with it."""

import collections
import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time

Outcome = collections.namedtuple("Outcome", ["status", "detail", "seconds"])
DONE, FAILED, SKIPPED, CRASHED, TIMED_OUT = "done", "failed", "skipped", "crashed", "timed out"

COMMAND = [sys.executable, "-m", "tools.accelerator.jobs"]

_POLL = 0.2
_LOG_TAIL = 1500


class Worker:
    """A process of `jobs.py`. It starts at its first job, and again after one that ended it."""

    def __init__(self, environment):
        self._environment, self._process = environment, None

    def do(self, job, timeout, must_stop):
        """Give the job's outcome, or None if `must_stop()` came true first."""
        start = time.monotonic()
        if self._process is None:
            self._start()
        process = self._process
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job).encode() + b"\n")
        while not must_stop():
            is_ready = select.select([process.stdout], [], [], _POLL)[0]
            line, seconds = is_ready and process.stdout.readline(), time.monotonic() - start
            if line and line.endswith(b"\n"):
                return Outcome(*json.loads(line), seconds)
            if is_ready or process.poll() is not None:
                log = self.stop()
                return Outcome(CRASHED, f"exit status {process.returncode}\n{log}", seconds)
            if seconds > timeout:
                process.send_signal(signal.SIGUSR1)  # It prints its stack.
                time.sleep(_POLL)
                return Outcome(TIMED_OUT, f"after {timeout:g} seconds\n{self.stop()}", seconds)
        return None

    def _start(self):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            COMMAND,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            process_group=0,
        )

    def stop(self):
        """End the process with any that it started, and give the last of what it printed."""
        process, self._process = self._process, None
        if process is None:
            return ""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck in a device's driver outlives the signal.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        with process.stdin, process.stdout, self._log as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
            return log.read().decode(errors="replace")


def share_out(jobs, record, processes, environment, timeout, must_stop):
    """Call `record(job, outcome)` for each job that ends before `must_stop()` is true."""
    waiting = collections.deque(jobs)

    def work():
        worker = Worker(environment)
        try:
            while not must_stop():
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                outcome = worker.do(job, timeout, must_stop)
                if outcome is not None:
                    record(job, outcome)
                    if outcome.status == FAILED:
                        worker.stop()  # A GPU's error would stay, and fail every later job.
        finally:
            worker.stop()

    threads = [threading.Thread(target=work) for _ in range(processes)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
