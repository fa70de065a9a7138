"""The strategies that programs choose among. They differ only in their devices and workers."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from jflow.distributed.devices import Devices, short_name
from jflow.distributed.hosts import job
from jflow.graph.arguments import renamed, unsupported
from jflow.train.strategies.resolvers import ClusterResolver, TFConfigClusterResolver
from jflow.train.strategies.strategy import Strategy


class CrossDeviceOps:
    """A way to add up gradients. Each is accepted, and XLA chooses its own."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass


class CollectiveCommunication(enum.Enum):
    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


def _local_devices() -> list[str]:
    """List the accelerators, or else the CPUs."""
    devices = Devices()
    return [short_name(name) for name in devices.by_name if name[0] == devices.default[0]]


def _gpus(count: int) -> list[str]:
    return [f"/device:GPU:{index}" for index in range(count)] or ["/device:CPU:0"]


def _join_workers() -> int:
    """Make one job of the chief and the workers in TF_CONFIG, and count them."""
    resolver = TFConfigClusterResolver()
    cluster, own = resolver.cluster_spec(), (resolver.task_type, resolver.task_id)
    jobs = [name for name in ("chief", "worker") if name in cluster.jobs]
    tasks = [(name, index) for name in jobs for index in cluster.task_indices(name)]
    if job.current is None and len(tasks) > 1 and resolver.task_type != "evaluator":
        if own not in tasks:
            raise ValueError(
                f"The task in TF_CONFIG, {own}, must be a chief, a worker or an evaluator of its "
                f"cluster, which has {tasks}."
            )
        job.initialize(cluster.task_address(*tasks[0]), len(tasks), tasks.index(own))
    return job.process_count()


class OneDeviceStrategy(Strategy):
    def __init__(self, device: str) -> None:
        super().__init__([device])


class MirroredStrategy(Strategy):
    def __init__(
        self, devices: Sequence[str] | None = None, cross_device_ops: CrossDeviceOps | None = None
    ) -> None:
        super().__init__(_local_devices() if devices is None else devices)


class CentralStorageStrategy(Strategy):
    def __init__(
        self, compute_devices: Sequence[str] | None = None, parameter_device: str | None = None
    ) -> None:
        super().__init__(compute_devices or _local_devices())


class ParameterServerStrategy(Strategy):
    """In a cluster, an Estimator's RunConfig puts the variables on the tasks of the job "ps"."""

    def __init__(self, cluster_resolver: ClusterResolver | None = None) -> None:
        if not isinstance(cluster_resolver, TFConfigClusterResolver):
            unsupported("ParameterServerStrategy", cluster_resolver=cluster_resolver)
        super().__init__(_local_devices()[:1])


class MultiWorkerMirroredStrategy(Strategy):
    """Make it first, since it joins the other workers."""

    _spans_workers = True

    def __init__(
        self, communication: CollectiveCommunication = CollectiveCommunication.AUTO
    ) -> None:
        workers = _join_workers()
        super().__init__(_local_devices(), workers)


# tf.contrib's, for which a dataset's batch is that of one replica.


class ContribMirroredStrategy(Strategy):
    _splits_batches = False

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: CrossDeviceOps | None = None,
        auto_shard_dataset: bool = False,
        cross_tower_ops: CrossDeviceOps | None = None,
    ) -> None:
        count = renamed("num_gpus", num_gpus, "num_gpus_per_worker", num_gpus_per_worker)
        if devices is not None and count is not None:
            raise ValueError("Give MirroredStrategy devices or num_gpus, not both.")
        super().__init__(devices or (_local_devices() if count is None else _gpus(count)))


class CollectiveAllReduceStrategy(Strategy):
    _splits_batches, _spans_workers = False, True

    def __init__(
        self,
        num_gpus_per_worker: int = 0,
        communication: CollectiveCommunication = CollectiveCommunication.AUTO,
    ) -> None:
        super().__init__(_gpus(num_gpus_per_worker), _join_workers())


class ContribParameterServerStrategy(Strategy):
    _splits_batches = False

    def __init__(self, num_gpus_per_worker: int = 0) -> None:
        super().__init__(_gpus(num_gpus_per_worker))
