"""Describing a cluster, serving its sessions, and spreading variables on tasks."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.client.session import TARGETS
from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.devices import DeviceSpec, merge_names
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.platform import peers
from jflow.platform.text import as_text
from jflow.runtime.store import Store

_TABLES = ("MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
STANDARD_PS_OPS = (
    *sorted(VARIABLE_OPS - {"TemporaryVariable"}),
    *_TABLES,
    *(f"{table}V2" for table in _TABLES),
    "ResourceConditionalAccumulator",
)

# A cluster of one task listens on no port, so if it asks for any it gets a number as its name.
_spare_ports = itertools.count(49152)

_JOIN_SECONDS = 0.2


class ClusterSpec:
    """The address of each task of each job, from a dictionary, a `ClusterDef` or another spec."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif not isinstance(cluster, dict):
            if not isinstance(cluster, protos.ClusterDef):
                raise TypeError(
                    f"A cluster is a dictionary of jobs or a ClusterDef, not {cluster!r}."
                )
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        self._jobs: dict[str, dict[int, str]] = {}
        for job, tasks in cluster.items():
            if not isinstance(tasks, list | tuple | dict):
                raise TypeError(
                    f"The job {job!r} needs a list or dictionary of addresses, not {tasks!r}."
                )
            numbered = sorted(tasks.items()) if isinstance(tasks, dict) else enumerate(tasks)
            self._jobs[as_text(job)] = {index: as_text(address) for index, address in numbered}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return self._jobs == getattr(other, "_jobs", other)

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))})"

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        """Give each job as a list, or as a dictionary if its tasks' numbers have gaps."""
        return {
            job: list(tasks.values()) if tasks and max(tasks) < len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        return protos.ClusterDef(
            job=[{"name": j, "tasks": t} for j, t in sorted(self._jobs.items())]
        )

    def num_tasks(self, job_name: str) -> int:
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._tasks(job_name):
            raise ValueError(f"The job '{job_name}' has no task {task_index}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        tasks = self._tasks(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"The cluster has no job {job_name!r}. Its jobs are {self.jobs}.")
        return self._jobs[job_name]


def _only(choices: list[Any], given: Any, argument: str) -> Any:
    if given is None and len(choices) != 1:
        raise ValueError(f"Give the Server an explicit {argument}: one of {choices}.")
    return choices[0] if given is None else given


class Server:
    """Variables and queues that every session of this process made with its `target` shares.

    In a cluster of several tasks, those that are placed on another task are that task's.

    >>> server, v = tf.train.Server.create_local_server(), tf.Variable(3)
    >>> tf.Session(server.target).run(v.initializer)
    >>> print(tf.Session(server.target).run(v))
    3
    """

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        given = server_or_cluster_def
        if isinstance(given, protos.ServerDef):
            job_name, protocol = job_name or given.job_name, protocol or given.protocol
            task_index = given.task_index if task_index is None else task_index
            given = given.cluster
        cluster = ClusterSpec(given)
        job_name = _only(cluster.jobs, job_name, "job_name")
        task_index = _only(cluster.task_indices(job_name), task_index, "task_index")
        port = cluster.task_address(job_name, task_index).rpartition(":")[2]
        if not port.isdigit():
            raise errors.invalid(f"Each address of {cluster} must be of the form host:port.")
        self.server_def = protos.ServerDef(
            cluster=cluster.as_cluster_def(),
            job_name=job_name,
            task_index=task_index,
            protocol=protocol or "grpc",
            default_session_config=config,
        )
        self.target = f"grpc://localhost:{int(port) or next(_spare_ports)}"
        if self.target in TARGETS:
            raise errors.UnknownError(None, None, f"There is a server at {self.target} already.")
        self._name: Any = job_name, task_index
        self._store: Any = None
        # An evaluator reads checkpoints, and is no member even if it is listed.
        self._tasks = {
            (job, index): cluster.task_address(job, index)
            for job in cluster.jobs
            for index in cluster.task_indices(job)
            if job != "evaluator" or job_name == job
        }
        if start:
            self.start()

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> Server:
        """Make the server of a cluster of one task, in a job called `local`."""
        return Server({"local": ["localhost:0"]}, config=config, start=start)

    def start(self) -> None:
        if self._store is None:
            self._store = TARGETS[self.target] = self._new_store()
            if len(self._tasks) > 1:
                TARGETS[f"grpc://{self._tasks[self._name]}"] = self._store

    def _new_store(self) -> Store:
        if len(self._tasks) == 1:
            return Store()
        if peers.job is not None:
            message = (
                "jflow does not support a ps/worker cluster within a job of --processes. Start "
                "each task with a plain `jflow run`."
            )
            raise errors.UnimplementedError(None, None, message)
        from jflow.distributed.tasks.routing import ClusterStore

        return ClusterStore(self._tasks, self._name)

    def join(self) -> None:
        """Serve until this process ends."""
        # A signal that reaches another thread would not end a wait that has no limit.
        while self._store is not None:
            time.sleep(_JOIN_SECONDS)


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Callable[[Operation], int] | None = None,
) -> Callable[[Operation], str] | None:
    """Make a function for `tf.device` that gives variables to the ps tasks in turn."""
    ps = DeviceSpec.from_string(ps_device)
    if cluster is not None:
        cluster = ClusterSpec(cluster)
        ps_tasks = cluster.num_tasks(ps.job) if ps.job in cluster.jobs else 0
    if not ps_tasks:
        return None
    turns = itertools.cycle(range(ps_tasks))
    choose = (lambda op: next(turns)) if ps_strategy is None else ps_strategy
    if not callable(choose):
        raise TypeError("ps_strategy must be a function from an op to the number of a task.")
    op_types = STANDARD_PS_OPS if ps_ops is None else ps_ops

    def device(op: Operation) -> str:
        if op.device and not merge_devices:
            return op.device
        if op.type not in op_types:
            return merge_names(worker_device or "", op.device)
        is_on_ps = ps.job and DeviceSpec.from_string(op.device).job in (None, ps.job)
        return merge_names((ps.replace(task=choose(op)) if is_on_ps else ps).to_string(), op.device)

    return device


class GreedyLoadBalancingStrategy:
    """A `ps_strategy` that gives each op to the task with the least load so far."""

    def __init__(self, num_tasks: int, load_fn: Callable[[Operation], float]) -> None:
        self._loads = np.zeros(num_tasks)
        self._load_fn = load_fn

    def __call__(self, op: Operation) -> int:
        task = int(self._loads.argmin())
        self._loads[task] += self._load_fn(op)
        return task


def byte_size_load_fn(op: Operation) -> int:
    if len(op.outputs) != 1:
        raise ValueError(f"'{op.name}' must have a single output.")
    output = op.outputs[0]
    output.shape.assert_is_fully_defined()
    return output.shape.num_elements() * output.dtype.size
