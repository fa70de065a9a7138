"""Horovod's view of a job: each process runs its own steps, and they meet only in its ops."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.distributed import gpus
from jflow.distributed.hosts import job as jobs
from jflow.graph import errors
from jflow.graph.arguments import unsupported
from jflow.graph.context import Array
from jflow.ops import collectives
from jflow.ops.collectives import ALLGATHER, ALLREDUCE, BROADCAST, Request
from jflow.platform import peers

if TYPE_CHECKING:
    from jflow.distributed.hosts.group import Group
    from jflow.distributed.hosts.programs import Programs

# Each of these tells a process how many others its launcher has started.
_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "HOROVOD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def init(comm: object = None) -> None:
    """Take this process's place among those that `jflow run --processes` has started."""
    unsupported("hvd.init", comm=comm)
    if collectives.ranks is not None:
        return
    if jobs.current is None:
        for name in _LAUNCHERS:
            if (count := os.environ.get(name, "1")) != "1":
                raise RuntimeError(
                    f"{name} is {count}, but these processes have not joined a job, and each would "
                    "train alone.\nStart them with `jflow run --processes N`, or have mpirun or "
                    "srun start `jflow run --detect ompi` or `--detect slurm`."
                )
    else:
        jobs.current.seed_apart()
    peers.job = None
    collectives.ranks = Ranks(jobs.current.group if jobs.current else None)


def shutdown() -> None:
    collectives.ranks = None


def is_initialized() -> bool:
    return collectives.ranks is not None


def rank() -> int:
    return collectives.initialized().rank


def size() -> int:
    return collectives.initialized().size


def local_rank() -> int:
    collectives.initialized()
    return gpus.place[0] if gpus.place else 0


def local_size() -> int:
    collectives.initialized()
    return gpus.place[1] if gpus.place else 1


def has_no_mpi() -> bool:
    """jflow's collectives are XLA's, and it neither starts nor uses MPI."""
    return False


class Ranks:
    def __init__(self, group: Group | None) -> None:
        self._group = group
        self.rank, self.size = (group.index, group.size) if group else (0, 1)
        self._lock = threading.Lock()

    @functools.cached_property
    def _programs(self) -> Programs:
        from jflow.distributed.hosts.programs import Programs  # It imports JAX.

        return Programs()

    def exchange(self, requests: Sequence[Request], values: Sequence[Array]) -> list[Array]:
        """Give each request's result. A sum stays on the device if its value is there."""
        results = [
            np.atleast_1d(value) if request.type == ALLGATHER else value
            for request, value in zip(requests, values)
        ]
        if self._group is None:
            return results
        own = [
            [*request, value.dtype.name, [*value.shape]]
            for request, value in zip(requests, results)
        ]
        with self._lock:
            # As in Horovod, a rank waits for as long as another evaluates or saves.
            found = self._group.gather("an op of Horovod's", own, is_patient=True)
            rows = _check(found)
            with self._group.collective():
                for kind in collectives.TYPES:
                    places = [at for at, request in enumerate(requests) if request.type == kind]
                    given = [results[at] for at in places]
                    if not given:
                        continue
                    if kind == ALLREDUCE:
                        new = self._programs.add(given)
                    elif kind == BROADCAST:
                        is_root = [requests[at].root_rank == self.rank for at in places]
                        new = self._programs.spread(given, is_root)
                    else:
                        new = self._programs.join(given, [rows[at] for at in places])
                    for at, value in zip(places, new):
                        results[at] = value
        return results


def _check(found: Sequence[Sequence[list]]) -> list[list[int]]:
    """Require the ranks' requests to match, and list the rows that each has for each allgather."""
    for rank, theirs in enumerate(found):
        if theirs == found[0]:
            continue
        first, other = ([entry[0] for entry in entries] for entries in (found[0], theirs))
        if first != other:
            name = min(set(first).symmetric_difference(other))
            raise errors.FailedPreconditionError(
                None,
                None,
                f"cannot go on, since '{name}' runs on rank {0 if name in first else rank} and not "
                f"on rank {rank if name in first else 0}.\nEvery rank must fetch the same ops of "
                "Horovod's in the same call of run, under the same names.",
            )
        for ours, (name, kind, root, dtype, shape) in zip(found[0], theirs):
            start = kind == ALLGATHER
            if ours[1:4] != [kind, root, dtype] or ours[4][start:] != shape[start:]:
                raise errors.FailedPreconditionError(
                    None,
                    None,
                    f"cannot go on, since '{name}' has {_described(*ours[2:])} on rank 0, but "
                    f"{_described(root, dtype, shape)} on rank {rank}. Make them match.",
                )
    return [
        [entry[4][0] for entry in entries] if entries[0][1] == ALLGATHER else []
        for entries in zip(*found)
    ]


def _described(root: int | None, dtype: str, shape: list[int]) -> str:
    return f"{dtype}{shape}" + ("" if root is None else f" from rank {root}")
