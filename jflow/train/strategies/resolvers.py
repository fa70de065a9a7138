"""Cluster resolvers, which say what the tasks of a job are and which of them this process is."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Mapping
from typing import Any

from jflow.distributed.devices import Devices
from jflow.train.cluster import ClusterSpec


def tf_config() -> dict[str, Any]:
    return json.loads(os.environ.get("TF_CONFIG") or "{}")


class ClusterResolver:
    task_type: str | None = None
    task_id: int | None = None
    rpc_layer: str | None = None
    environment = ""

    def cluster_spec(self) -> ClusterSpec:
        raise NotImplementedError(f"{type(self).__name__} must define cluster_spec.")

    def num_accelerators(
        self, task_type: str | None = None, task_id: int | None = None, config_proto: object = None
    ) -> Mapping[str, int]:
        """Count this process's accelerators, which every task is taken to have too."""
        names = Devices(config_proto).by_name
        return dict(collections.Counter(kind for kind, _ in names if kind != "CPU"))

    def _url(self, address: str, rpc_layer: str | None) -> str:
        layer = rpc_layer or self.rpc_layer
        return f"{layer}://{address}" if layer and address else address


class SimpleClusterResolver(ClusterResolver):
    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: str | None = None,
        task_id: int | None = None,
        environment: str = "",
        num_accelerators: Mapping[str, int] | None = None,
        rpc_layer: str | None = None,
    ) -> None:
        if not isinstance(cluster_spec, ClusterSpec):
            raise TypeError(f"cluster_spec must be a tf.train.ClusterSpec, not {cluster_spec!r}.")
        self._cluster_spec, self._master = cluster_spec, master
        self.task_type, self.task_id, self.rpc_layer = task_type, task_id, rpc_layer
        self.environment, self._accelerators = environment, num_accelerators or {}

    def cluster_spec(self) -> ClusterSpec:
        return self._cluster_spec

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        if task_type is None or task_id is None:
            return self._url(self._master, rpc_layer)
        return self._url(self._cluster_spec.task_address(task_type, task_id), rpc_layer)

    def num_accelerators(
        self, task_type: str | None = None, task_id: int | None = None, config_proto: object = None
    ) -> Mapping[str, int]:
        return self._accelerators


class TFConfigClusterResolver(ClusterResolver):
    """Reads the variable TF_CONFIG when it is made."""

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        self._config = config = tf_config()
        task = config.get("task", {})
        index = task.get("index") if task_id is None else task_id
        self.task_type = task_type or task.get("type")
        self.task_id = None if index is None else int(index)
        self.rpc_layer, self.environment = rpc_layer or config.get("rpc_layer"), environment or ""

    def cluster_spec(self) -> ClusterSpec:
        return ClusterSpec(self._config.get("cluster", {}))

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        cluster = self.cluster_spec()
        if "session_master" in self._config or sum(map(cluster.num_tasks, cluster.jobs)) < 2:
            return self._config.get("session_master", "")
        job, index = task_type or self.task_type, self.task_id if task_id is None else task_id
        if job is None or index is None:
            raise ValueError('TF_CONFIG has no "task". Add one, or give task_type and task_id.')
        return self._url(cluster.task_address(job, index), rpc_layer)
