"""`RunConfig`: where an Estimator keeps its files, and how often it saves and logs."""

from __future__ import annotations

import copy
import json
import os
from typing import Any, Self

from jflow._src.graph.arguments import unsupported
from jflow._src.platform.text import path_to_str
from jflow._src.train.cluster import ClusterSpec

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
_STRATEGIES = ("train_distribute", "eval_distribute", "experimental_distribute")


class RunConfig:
    """Describes one process, which is the chief. JFLOW_MESH spreads its work over devices."""

    master = evaluation_master = ""
    cluster_spec, service = ClusterSpec({}), None
    is_chief, task_type, task_id, global_id_in_cluster = True, "worker", 0, 0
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
        self.model_dir = model_dir or _environment().get("model_dir", model_dir)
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
        unsupported("RunConfig", **{name: getattr(self, name) for name in _STRATEGIES})
        tasks = [task for job in _environment().get("cluster", {}).values() for task in job]
        if len(tasks) > 1:
            raise NotImplementedError(
                f"TF_CONFIG describes a cluster of {len(tasks)} tasks, but jflow's Estimator runs "
                "in one process. Unset TF_CONFIG, and set JFLOW_MESH to use several devices."
            )

    def replace(self, **kwargs: Any) -> Self:
        if unknown := sorted(kwargs.keys() - vars(self).keys()):
            raise ValueError(f"RunConfig cannot replace {unknown}. It has {sorted(vars(self))}.")
        changed = copy.copy(self)
        if any(kwargs.get(f"save_checkpoints_{unit}") is not None for unit in ("steps", "secs")):
            changed.save_checkpoints_steps = changed.save_checkpoints_secs = None
        vars(changed).update(kwargs)
        changed._check()
        return changed


def _environment() -> dict[str, Any]:
    return json.loads(os.environ.get("TF_CONFIG") or "{}")
