"""`Job`: processes that run the same script in step, on one mesh."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import json
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jflow.distributed import messages
from jflow.distributed.hosts import coordination
from jflow.distributed.hosts import group as groups
from jflow.formats import crc
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.platform import peers

SWITCH = "JFLOW_JOB"
"""The arguments of `initialize`, in JSON, for a process that `jflow run` has started."""

DETECTORS = {"slurm": "slurm", "ompi": "ompi", "tpu": "gcetpu", "gke-tpu": "gketpu"}

# How long a process may stay inside a collective after the job has failed.
_STUCK_SECONDS = 5


def initialize(
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    *,
    detect: str | None = None,
    own_data: bool = False,
) -> None:
    """Join the other hosts that run this script, and seed `random` and `numpy.random` as they do.

    Call it before the first session. Under `jflow run --processes` it has been called already, and
    does nothing without arguments.

    Args:
      coordinator: "host:port", where process 0 listens.
      detect: "slurm", "ompi", "tpu" or "gke-tpu", to ask that for the first three arguments.
      own_data: each host feeds only its share of a batch, and has seeds of its own.
    """
    place: Any = coordinator, processes, process_id
    if peers.job is not None and place == (None,) * 3 and not (detect or own_data):
        return
    if peers.job is not None or coordination.has_started():
        raise RuntimeError("Call distributed.initialize once, before any session or use of JAX.")
    if detect is not None:
        if detect not in DETECTORS or place != (None,) * 3:
            raise ValueError(f"detect is one of {list(DETECTORS)}, and replaces the coordinator.")
        place = coordination.detect(DETECTORS[detect], groups.timeout())
        if None in place:
            raise ValueError(f"detect is '{detect}', but that did not start this process.")
    if None in place or not 0 <= place[2] < place[1]:
        raise ValueError(
            "Give a coordinator, the number of processes and a process_id below it, or else "
            f"detect. Got {place}."
        )
    peers.job = Job(place[0], place[1], place[2], own_data)


def initialize_from_environment() -> None:
    """Join the job that `jflow run` has described. The script's own children do not."""
    try:
        initialize(**json.loads(os.environ.pop(SWITCH)))
    except (errors.OpError, RuntimeError, ValueError) as error:
        # Python ignores an error in its start-up code, and the script would then train alone.
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def process_index() -> int:
    return 0 if peers.job is None else peers.job.index


def process_count() -> int:
    return 1 if peers.job is None else peers.job.size


def digest(value: Array) -> str:
    return f"{crc.crc32c(np.frombuffer(messages.pack(None, [value]), np.uint8)):08x}"


class Job:
    """Only the main threads keep in step. Any other thread is on its own."""

    def __init__(self, coordinator: str, size: int, index: int, own_data: bool) -> None:
        self.size, self.index, self.own_data = size, index, own_data
        self._round = 0
        self._is_alone = self._is_in_collective = False
        self._draws: collections.Counter[str] = collections.Counter()
        self._group = group = groups.Group(
            coordinator, [f"process {i}" for i in range(size)], index
        )
        import jax  # Its own clean-up at exit must come after the group's.

        group.leave_at_exit()
        group.join({"processes": size, "own_data": own_data})
        coordination.span_devices(group.client, coordinator, index, size, group.own_host)
        self._seed = self.gather("seeding", random.SystemRandom().getrandbits(31))[0]
        random.seed(self._seed + index * own_data)
        np.random.seed(self._seed + index * own_data)
        if not self._is_shared(jax.config.jax_compilation_cache_dir):
            # Only process 0 writes to the cache. If it alone skipped a compile, the others would
            # wait for its share of a GPU's autotuning.
            jax.config.update("jax_enable_compilation_cache", False)
        threading.Thread(target=self._end_if_stuck, name="jflow-watchdog", daemon=True).start()

    def _is_shared(self, folder: str | None) -> bool:
        """Say whether every process has this for its folder, and sees there what the others do."""
        folders = self.gather("naming the cache", folder)
        if None in folders or all("://" in each for each in folders):
            return len(set(folders)) == 1 and folder is not None
        mark = Path(folder or "", f"job-{self._seed}")
        with contextlib.suppress(OSError):
            if self.index == 0:
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        self.gather("marking the cache", None)
        is_seen = all(self.gather("comparing caches", mark.exists()))
        with contextlib.suppress(OSError):
            mark.unlink()
        return is_seen

    def is_in_step(self) -> bool:
        return threading.current_thread() is threading.main_thread() and not self._is_alone

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Mark work that the other processes are not doing."""
        if not self.is_in_step():
            yield
            return
        self._is_alone = True
        try:
            yield
        finally:
            self._is_alone = False

    def entropy(self, purpose: str, size: int) -> bytes:
        if self.own_data:
            return os.urandom(size)
        self._draws[purpose] += 1
        text = f"{self._seed} {purpose} {self._draws[purpose]}"
        return hashlib.blake2s(text.encode(), digest_size=size).digest()

    def gather(self, activity: str, value: Any) -> list[Any]:
        """List each process's value, once all have reached the same `activity`."""
        if not self.is_in_step():
            raise errors.UnimplementedError(
                None,
                None,
                f"On many hosts, jflow does not support {activity} in a background thread.\n"
                "Do it in the main thread, as the hooks of a MonitoredTrainingSession do.",
            )
        self._round += 1
        group, folder = self._group, f"round/{self._round}"
        if self.index:
            group.post(f"{folder}/{self.index}", json.dumps([activity, value]).encode())
            entries = self._receive(f"{folder}/all", 0, activity)
        else:
            others = (self._receive(f"{folder}/{i}", i, activity) for i in range(1, self.size))
            entries = [[activity, value], *others]
            group.post(f"{folder}/all", json.dumps(entries).encode())
            group.erase(f"round/{self._round - 1}")
        for index, (theirs, _) in enumerate(entries):
            if theirs != entries[0][0]:
                raise group.fail(
                    peers.OutOfStepError,
                    f"The processes run different steps: process 0 is at {entries[0][0]}, but "
                    f"process {index} at {theirs}.\nEvery host must make the same calls in the "
                    "same order. Decide by the step number, and never by a clock.",
                )
        return [value for _, value in entries]

    def _receive(self, key: str, sender: int, activity: str) -> Any:
        # Process 0 can tell who is late, so it gives up first.
        patience = self._group.timeout * (2 if self.index else 1)
        end = time.monotonic() + patience

        def check_time() -> None:
            if time.monotonic() > end:
                raise self._group.fail(
                    peers.OutOfStepError,
                    f"process {self.index} has waited {patience:g} seconds for process {sender} "
                    f"to reach {activity}. {groups.TIMEOUT_SWITCH} sets how long to wait.",
                )

        return json.loads(self._group.wait(key, sender, check_time))

    def require_equal(self, activity: str, digests: dict[str, str]) -> None:
        """Fail the job unless every process has the same digest for each named value."""
        found = self.gather(activity, digests)
        for index, theirs in enumerate(found):
            for name in sorted(theirs.keys() | found[0].keys()):
                if theirs.get(name) != found[0].get(name):
                    raise self._group.fail(
                        peers.OutOfStepError,
                        f"The replicas would drift apart: {name} differs between process 0 and "
                        f"process {index}, at {activity}.\nOnly a batch whose rows divide evenly "
                        "among the devices may differ from host to host.",
                    )

    def from_first(self, activity: str, arrays: list[Array]) -> list[Array]:
        """Give process 0's arrays, sending only those that differ somewhere."""
        found = self.gather(activity, [digest(array) for array in arrays])
        if len(set(map(len, found))) > 1:
            self.require_equal(activity, {"the number of values": str(len(arrays))})
        unified = list(arrays)
        for place, digests in enumerate(zip(*found)):
            key = f"round/{self._round}/value/{place}"
            if self.index == 0 and len(set(digests)) > 1:
                self._group.post(key, messages.pack(None, [arrays[place]]))
            elif digests[self.index] != digests[0]:
                unified[place] = messages.unpack(self._group.wait(key, 0))[1][0].copy()
        return unified

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        """Turn the failure of a collective into an error that names the process behind it."""
        self._is_in_collective = True
        try:
            yield
        except (RuntimeError, ValueError) as error:
            self._is_in_collective = False
            if not any(library in str(error).lower() for library in ("gloo", "nccl")):
                raise
            end = time.monotonic() + 2 * coordination.HEARTBEAT_SECONDS
            while time.monotonic() < end:
                self._group.check()
                time.sleep(0.1)
            message = f"A collective of process {self.index} failed: {error}"
            raise self._group.fail(peers.LostPeerError, message) from None
        finally:
            self._is_in_collective = False

    def _end_if_stuck(self) -> None:
        """Nothing can interrupt a collective whose other end is silent."""
        while True:
            time.sleep(1)
            try:
                self._group.check()
            except errors.OpError as error:
                time.sleep(_STUCK_SECONDS)
                if self._is_in_collective:
                    print(f"UnavailableError: {error}", file=sys.stderr, flush=True)
                    os._exit(1)
