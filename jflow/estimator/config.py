"""`RunConfig`: where an Estimator keeps its files, and how often it saves and logs."""

from __future__ import annotations

import copy
from typing import Any, Self

from jflow.graph.arguments import unsupported
from jflow.platform.text import path_to_str
from jflow.train.cluster import ClusterSpec, replica_device_setter
from jflow.train.strategies.resolvers import tf_config

_DEFAULT: Any = object()
DEFAULT_SAVE_SECS = 600
_COUNTS = (
    "save_summary_steps",
    "save_checkpoints_steps",
    "save_checkpoints_secs",
    "keep_checkpoint_max",
    "keep_checkpoint_every_n_hours",
    "log_step_count_steps",
)


class RunConfig:
    """Describes one process, which is the chief unless TF_CONFIG gives it another part."""

    master = evaluation_master = ""
    cluster_spec, service = ClusterSpec({}), None
    is_chief, task_type, task_id = True, "worker", 0
    global_id_in_cluster: int | None = 0
    num_ps_replicas, num_worker_replicas = 0, 1

    def __init__(
        self,
        model_dir: Any = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _DEFAULT,
        save_checkpoints_secs: float | None = _DEFAULT,
        session_config: Any = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: Any = None,
        device_fn: Any = None,
        protocol: str | None = None,
        eval_distribute: Any = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs is _DEFAULT:
            is_unset = save_checkpoints_steps is _DEFAULT
            save_checkpoints_secs = DEFAULT_SAVE_SECS if is_unset else None
        if save_checkpoints_steps is _DEFAULT:
            save_checkpoints_steps = None
        self.model_dir = model_dir or tf_config().get("model_dir", model_dir)
        self.tf_random_seed = tf_random_seed
        self.save_summary_steps = save_summary_steps
        self.save_checkpoints_steps = save_checkpoints_steps
        self.save_checkpoints_secs = save_checkpoints_secs
        self.session_config = session_config
        self.keep_checkpoint_max = keep_checkpoint_max
        self.keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self.log_step_count_steps = log_step_count_steps
        self.train_distribute = train_distribute
        self.device_fn = device_fn
        self.protocol = protocol
        self.eval_distribute = eval_distribute
        self.experimental_distribute = experimental_distribute
        self.experimental_max_worker_delay_secs = experimental_max_worker_delay_secs
        self.session_creation_timeout_secs = session_creation_timeout_secs
        if cluster := tf_config().get("cluster"):
            self._take_place(ClusterSpec(cluster), tf_config().get("task", {}))
        self._check()

    def _check(self) -> None:
        self.model_dir = path_to_str(self.model_dir)
        if self.model_dir == "":
            raise ValueError("model_dir must not be empty. Pass None for a temporary folder.")
        if None not in (self.save_checkpoints_steps, self.save_checkpoints_secs):
            raise ValueError("Set save_checkpoints_steps or save_checkpoints_secs, not both.")
        for name in _COUNTS:
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} cannot be negative, as {getattr(self, name)} is.")
        unsupported("RunConfig", experimental_distribute=self.experimental_distribute)
        if getattr(self.train_distribute, "_spans_workers", False):
            self.master = ""

    def _take_place(self, cluster: ClusterSpec, task: dict[str, Any]) -> None:
        """Describe this process as the task that TF_CONFIG says it is."""
        chief = "master" if "master" in cluster.jobs else "chief"
        if chief not in cluster.jobs and self.train_distribute is not None:
            chief = "worker"
        elif (
            cluster.as_dict().keys() >= {"chief", "master"}
            or len(cluster.as_dict().get(chief, ())) != 1
        ):
            raise ValueError(
                f"The cluster in TF_CONFIG needs exactly one chief or master: {cluster}."
            )
        if "type" not in task or "index" not in task:
            raise ValueError(
                f"TF_CONFIG has a cluster, so its task needs a type and an index: {task}."
            )
        self.task_type, self.task_id = task["type"], int(task["index"])
        self.is_chief = (self.task_type, self.task_id) == (chief, 0)
        if self.task_type == "evaluator":
            self.num_worker_replicas, self.global_id_in_cluster = 0, None
            return
        address = cluster.task_address(self.task_type, self.task_id)
        jobs = sorted(cluster.jobs, key=lambda job: (job != chief, job == "ps", job))
        tasks = [(job, index) for job in jobs for index in cluster.task_indices(job)]
        self.cluster_spec = cluster
        self.master = f"grpc://{address}" if len(tasks) > 1 else ""
        self.global_id_in_cluster = tasks.index((self.task_type, self.task_id))
        self.num_ps_replicas = sum(job == "ps" for job, _ in tasks)
        self.num_worker_replicas = sum(job in (chief, "worker") for job, _ in tasks)

    def _training_device(self) -> Any:
        if self.device_fn is not None or not self.num_ps_replicas:
            return self.device_fn
        worker = f"/job:{self.task_type}/task:{self.task_id}"
        return replica_device_setter(worker_device=worker, cluster=self.cluster_spec)

    def replace(self, **kwargs: Any) -> Self:
        if unknown := sorted(kwargs.keys() - vars(self).keys()):
            raise ValueError(f"RunConfig cannot replace {unknown}. It has {sorted(vars(self))}.")
        changed = copy.copy(self)
        if any(kwargs.get(f"save_checkpoints_{unit}") is not None for unit in ("steps", "secs")):
            changed.save_checkpoints_steps = changed.save_checkpoints_secs = None
        vars(changed).update(kwargs)
        changed._check()
        return changed
