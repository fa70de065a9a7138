"""TPUEstimator, as an Estimator whose one shard has the whole batch.

It runs where any session does: on JAX's default device, or on the mesh that JFLOW_MESH gives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jflow.estimator import config as run_config
from jflow.estimator.estimator import Estimator
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph.arguments import unsupported
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.losses import Reduction
from jflow.ops.replicas.markers import cross_replica_sum, current_replication
from jflow.ops.variables.variable import Variable
from jflow.train.contrib.hparams import HParams
from jflow.train.contrib.wrappers import Forwarding
from jflow.train.managed.run_hook import SessionRunArgs, SessionRunContext, SessionRunHook
from jflow.train.optimizer import Optimizer


class InputPipelineConfig:
    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST, SLICED = range(1, 6)


class TPUConfig(NamedTuple):
    """How TensorFlow would feed a TPU. jflow runs each step from the host, and needs none of it."""

    iterations_per_loop: Any = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: Any = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1


class TPUClusterResolver:
    """Resolves any name to this process, whose devices JAX finds by itself."""

    def __init__(self, tpu: Any = None, zone: Any = None, project: Any = None, **_: Any) -> None:
        self.tpu, self.zone, self.project = tpu, zone, project

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        return ""

    get_master = master

    def cluster_spec(self) -> None:
        return None


class RunConfig(run_config.RunConfig):
    """An Estimator's RunConfig that also holds the TPUConfig for a TPUEstimator."""

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: TPUClusterResolver | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tpu_config, self.cluster = tpu_config or TPUConfig(), cluster
        self.master = master or ""
        self.evaluation_master = evaluation_master or self.master


class _RunEveryStep(SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._fetches = fetches

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._fetches)


def _call(pair: tuple[Callable[..., Any], Any]) -> Any:
    function, tensors = pair
    return function(**tensors) if isinstance(tensors, dict) else function(*tensors)


class TPUEstimatorSpec(NamedTuple):
    """What a TPUEstimator's `model_fn` returns, with metrics as a function and its tensors."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Any = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        fields = self._asdict()
        metrics, scaffold, host_call = map(fields.pop, ("eval_metrics", "scaffold_fn", "host_call"))
        if host_call is not None:
            hook = _RunEveryStep(_call(host_call))
            for name in ("training_hooks", "evaluation_hooks", "prediction_hooks"):
                fields[name] = [*(fields[name] or ()), hook]
        return EstimatorSpec(
            eval_metric_ops=metrics and _call(metrics), scaffold=scaffold and scaffold(), **fields
        )


class TPUEstimator(Estimator):
    """Gives `input_fn` and `model_fn` the size of the whole batch, as `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
        embedding_config_spec: Any = None,
        export_saved_model_api_version: Any = None,
    ) -> None:
        unsupported("TPUEstimator", embedding_config_spec=embedding_config_spec)
        if not isinstance(config, RunConfig):
            raise ValueError(f"TPUEstimator needs a tf.contrib.tpu.RunConfig, not {config!r}.")
        if params is not None and "batch_size" in params:
            raise ValueError("TPUEstimator sets params['batch_size']. Use train_batch_size.")
        if use_tpu and train_batch_size is None:
            raise ValueError("TPUEstimator needs a train_batch_size.")
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }
        super().__init__(model_fn, model_dir, config, params, warm_start_from)

    def _params_for(self, mode: str) -> Any:
        params = self.params
        added: dict[str, Any] = {"use_tpu": False}
        if self._batch_sizes[mode] is not None:
            added["batch_size"] = self._batch_sizes[mode]
        for name, value in added.items():
            if isinstance(params, HParams):
                params.del_hparam(name)
                params.add_hparam(name, value)
            else:
                params[name] = value
        return params

    def _as_spec(self, result: Any) -> EstimatorSpec:
        is_for_tpu = isinstance(result, TPUEstimatorSpec)
        return super()._as_spec(result.as_estimator_spec() if is_for_tpu else result)


class CrossShardOptimizer(Forwarding):
    """Has `opt` apply the mean or the sum of the replicas' gradients.

    Outside `tf.tpu.replicate` it changes nothing, since the one shard has the whole batch.
    """

    def __init__(
        self,
        opt: Optimizer,
        reduction: str = Reduction.MEAN,
        name: str = "CrossShardOptimizer",
        group_assignment: list[list[int]] | None = None,
    ) -> None:
        if reduction not in (Reduction.SUM, Reduction.MEAN):
            raise ValueError(f"reduction must be Reduction.SUM or MEAN, not {reduction!r}.")
        super().__init__(opt, False, name)
        self._reduction, self._groups = reduction, group_assignment or None

    def _group_size(self) -> int:
        replication, groups = current_replication(), self._groups
        replicas = replication.replicas if replication else 1
        if groups is None:
            return replicas
        if not (isinstance(groups, list) and all(isinstance(group, list) for group in groups)):
            raise ValueError(f"group_assignment must be a list of lists, not {groups!r}.")
        named = sorted(replica for group in groups for replica in group)
        if named != list(range(replicas)) or len(set(map(len, groups))) > 1:
            raise ValueError(
                f"group_assignment must divide the {replicas} replicas into groups of one size, "
                f"which {groups} does not."
            )
        return len(groups[0])

    def compute_gradients(  # type: ignore[override]
        self, loss: Tensor, var_list: list[Variable] | None = None, **kwargs: object
    ) -> list[tuple[Tensor, Variable]]:
        size = self._group_size()
        if size > 1 and self._reduction == Reduction.MEAN:
            loss *= 1.0 / size
        return super().compute_gradients(loss, var_list=var_list, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Tensor | None, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation:
        self._group_size()
        if current_replication():
            grads_and_vars = [
                (None if grad is None else cross_replica_sum(grad, self._groups), variable)
                for grad, variable in grads_and_vars
            ]
        return super().apply_gradients(grads_and_vars, global_step, name)
