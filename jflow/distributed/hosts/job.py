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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jflow.distributed import gpus, messages
from jflow.distributed.hosts.seeds import Seeds
from jflow.formats import crc
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.platform import jax_internals, peers

SWITCH = "JFLOW_JOB"
"""The arguments of `initialize`, in JSON, for a process that `jflow run` has started."""

DETECTORS = {"slurm": "slurm", "ompi": "ompi", "tpu": "gcetpu", "gke-tpu": "gketpu"}

current: Job | None = None
"""The job that this process has joined. It is also `peers.job`, unless Horovod has taken over."""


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
    global current
    place: Any = coordinator, processes, process_id
    if current is not None and place == (None,) * 3 and not (detect or own_data):
        return
    if current is not None or jax_internals.has_started():
        raise RuntimeError("Call distributed.initialize once, before any session or use of JAX.")
    if detect is not None:
        if detect not in DETECTORS or place != (None,) * 3:
            raise ValueError(f"detect is one of {list(DETECTORS)}, and replaces the coordinator.")
        *place, gpus.assigned = jax_internals.detect_cluster(DETECTORS[detect], peers.timeout())
        if None in place:
            raise ValueError(f"detect is '{detect}', but that did not start this process.")
    if None in place or not 0 <= place[2] < place[1]:
        raise ValueError(
            "Give a coordinator, the number of processes and a process_id below it, or else "
            f"detect. Got {place}."
        )
    peers.job = current = Job(place[0], place[1], place[2], own_data)


def initialize_from_environment() -> None:
    """Join the job that `jflow run` has described. The script's own children do not."""
    try:
        initialize(**json.loads(os.environ.pop(SWITCH)))
    except (errors.OpError, RuntimeError, ValueError) as error:
        # Python ignores an error in its start-up code, and the script would then train alone.
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def process_index() -> int:
    return 0 if current is None else current.index


def process_count() -> int:
    return 1 if current is None else current.size


def digest(value: Array) -> str:
    return f"{crc.crc32c(np.frombuffer(messages.pack(None, [value]), np.uint8)):08x}"


class Job:
    """Only the main threads keep in step. Any other thread is on its own."""

    def __init__(self, coordinator: str, size: int, index: int, own_data: bool) -> None:
        self.size, self.index, self.own_data = size, index, own_data
        self._is_alone = False
        self._draws: collections.Counter[str] = collections.Counter()
        # These take a while, and the `jflow` command needs only this module's constants.
        import jax

        from jflow.distributed.hosts.group import Group

        self.group = Group(coordinator, index, size, {"own_data": own_data})
        self.collective = self.group.collective
        self._seed = self.gather("seeding", random.SystemRandom().getrandbits(31))[0]
        self._seeds = Seeds(self._seed + index * own_data)
        if not self._is_shared(jax.config.jax_compilation_cache_dir):
            # Only process 0 writes to the cache. If it alone skipped a compile, the others would
            # wait for its share of a GPU's autotuning.
            jax.config.update("jax_enable_compilation_cache", False)

    def seed_apart(self) -> None:
        if not self.own_data:
            self._seeds.replace(self._seed + self.index)

    def _is_shared(self, folder: str | None) -> bool:
        """Say whether every process sees in its folder what process 0 puts in its own."""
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
        return self.group.gather(activity, value)

    def require_equal(self, activity: str, digests: dict[str, str]) -> None:
        """Fail the job unless every process has the same digest for each named value."""
        found = self.gather(activity, digests)
        for index, theirs in enumerate(found):
            for name in sorted(theirs.keys() | found[0].keys()):
                if theirs.get(name) != found[0].get(name):
                    raise self.group.fail(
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
            differing = [index for index, each in enumerate(digests) if each != digests[0]]
            if self.index == 0 and differing:
                self.group.send(differing, str(place), messages.pack(None, [arrays[place]]))
            elif self.index in differing:
                unified[place] = messages.unpack(self.group.receive(0, str(place)))[1][0].copy()
        return unified
