"""`Strategy`: a number of replicas, and the devices that they lie on."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from jflow.data.dataset import Dataset
from jflow.eager.function import Function
from jflow.graph import nest
from jflow.graph.defaults import get_default_graph
from jflow.graph.devices import merge_names
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.scopes import device
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops import basic
from jflow.ops.variables.creators import variable_creator_scope
from jflow.ops.variables.variable import Variable
from jflow.train.strategies import inputs, stacking, towers, values
from jflow.train.strategies.context import ReplicaContext
from jflow.train.strategies.inputs import DistributedDataset, DistributedIterator, InputContext
from jflow.train.strategies.values import ReduceOp

Config = TypeVar("Config")
Call = Callable[..., TensorLike]
Options = Mapping[str, TensorLike] | None
MakeDataset = Callable[[InputContext], Dataset]

_LOCAL = "/job:localhost/replica:0/task:0"


class Strategy:
    """Each of `workers` processes has a replica for each of `devices`."""

    _is_chosen = True
    """False for the strategy of a program that has entered no scope."""
    _splits_batches = True
    """Whether a dataset's batch is for all replicas. In tf.contrib it is for one."""
    _spans_workers = False
    """Whether the workers of TF_CONFIG are one job, in place of tasks with servers."""
    _averages_loss = False
    """Whether an Estimator is training, which takes the mean of the replicas' losses."""

    def __init__(self, devices: Sequence[str], workers: int = 1) -> None:
        self._devices = tuple(merge_names(_LOCAL, name) for name in devices)
        if not devices or len(set(self._devices)) < len(devices):
            raise ValueError(f"A strategy needs one or more different devices, not {devices}.")
        self._workers, self.extended = workers, StrategyExtended(self)

    @property
    def num_replicas_in_sync(self) -> int:
        return self._workers * len(self._devices)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make the variables of this block the strategy's, and give their graph its mesh."""
        graph = get_default_graph()
        if graph._scopes.strategy not in (None, self):
            raise RuntimeError("Mixing different tf.distribute.Strategy objects: leave one first.")
        with contextlib.ExitStack() as stack:
            if graph._scopes.strategy is None and self._is_chosen:
                stack.enter_context(graph._scopes.changed(strategy=self))
                stack.enter_context(variable_creator_scope(self._create_variable))
                if len(self._devices) > 1:
                    graph._spread_over(self._devices)
                elif self._workers == 1 and not self._devices[0].endswith("CPU:0"):
                    stack.enter_context(device(self._devices[0].removeprefix(_LOCAL)))
            yield self

    def _create_variable(self, create: Callable[..., Variable], **arguments: object) -> Variable:
        variable = create(**arguments | {"use_resource": arguments["use_resource"] is not False})
        variable._strategy = self
        return variable

    def _loss_reduction(self) -> ReduceOp:
        is_mean = self._averages_loss and not get_default_graph()._is_last_loss_a_sum
        return ReduceOp.MEAN if is_mean else ReduceOp.SUM

    # Replicas

    def experimental_run_v2(
        self, fn: Call, args: Sequence[TensorLike] = (), kwargs: Options = None
    ) -> TensorLike:
        """Call `fn` for each replica, on its part of each argument that has parts."""
        scopes = get_default_graph()._scopes
        if scopes.replica is not None:
            raise RuntimeError("Replicas cannot be nested. Call the inner function directly.")
        if not isinstance(args, list | tuple):
            raise ValueError(f"args must be a list or a tuple, not {args!r}.")
        if self.num_replicas_in_sync == 1:
            own = ReplicaContext(self) if self._is_chosen else None
            with self.scope(), scopes.changed(replica=own):
                return fn(*args, **kwargs or {})
        if isinstance(fn, Function) and executing_eagerly():
            # Replicas can meet only if one trace holds them all.
            return self._traced(fn, args, kwargs)
        given = list(args), dict(kwargs or {})
        run = stacking.run if stacking.can_run(given) else towers.run
        with self.scope():
            return run(self, lambda own: fn(*own[0], **own[1]), given)

    @functools.cached_property
    def _traced(self) -> Function:
        return Function(self.experimental_run_v2, autograph=False)

    def experimental_run(
        self, fn: Call, input_iterator: DistributedIterator | None = None
    ) -> TensorLike:
        args = [] if input_iterator is None else [input_iterator.get_next()]
        return self.experimental_run_v2(fn, args)

    def reduce(
        self, reduce_op: ReduceOp | str, value: TensorLike, axis: int | None = None
    ) -> TensorLike:
        if get_default_graph()._scopes.replica is not None:
            raise RuntimeError("Inside a replica, use get_replica_context().all_reduce to reduce.")
        return values.reduced(reduce_op, value, self.num_replicas_in_sync, axis)

    def experimental_local_results(self, value: TensorLike) -> tuple[TensorLike, ...]:
        return values.local_results(value)

    unwrap = experimental_local_results

    def group(self, value: TensorLike, name: str | None = None) -> Operation | Tensor:
        parts = [part for leaf in nest.flatten(value) for part in values.local_results(leaf)]
        return parts[0] if len(parts) == 1 and name is None else basic.group(parts, name=name)

    # Input

    def experimental_distribute_dataset(self, dataset: Dataset) -> DistributedDataset:
        return inputs.split_batches(dataset, self.num_replicas_in_sync)

    def experimental_distribute_datasets_from_function(
        self, dataset_fn: MakeDataset
    ) -> DistributedDataset:
        """Call `dataset_fn` for each worker. Each of its batches is for one replica."""
        count, workers = self.num_replicas_in_sync, self._workers
        pipelines = [dataset_fn(InputContext(workers, at, count)) for at in range(workers)]
        return inputs.deal_batches(pipelines, count, fills_last_step=self._splits_batches)

    def make_dataset_iterator(self, dataset: Dataset) -> DistributedIterator:
        if not self._splits_batches:
            return self.make_input_fn_iterator(lambda _: dataset)
        return self.experimental_distribute_dataset(dataset).make_initializable_iterator()

    def make_input_fn_iterator(
        self,
        input_fn: MakeDataset,
        replication_mode: inputs.InputReplicationMode = inputs.InputReplicationMode.PER_WORKER,
    ) -> DistributedIterator:
        dataset = self.experimental_distribute_datasets_from_function(input_fn)
        return dataset.make_initializable_iterator()

    def experimental_make_numpy_dataset(
        self, numpy_input: TensorLike, session: object = None
    ) -> Dataset:
        return Dataset.from_tensor_slices(numpy_input)

    def colocate_vars_with(
        self, colocate_with_variable: Variable
    ) -> AbstractContextManager[object]:
        return self.scope()

    def update_config_proto(self, config_proto: Config) -> Config:
        return copy.deepcopy(config_proto)


class StrategyExtended:
    """For code between the replicas. With one copy of each variable, destinations do not matter."""

    def __init__(self, container_strategy: Strategy) -> None:
        self._strategy = container_strategy
        self.call_for_each_replica = container_strategy.experimental_run_v2
        self.colocate_vars_with = container_strategy.colocate_vars_with
        self.experimental_make_numpy_dataset = container_strategy.experimental_make_numpy_dataset

    @property
    def worker_devices(self) -> tuple[str, ...]:
        return self._strategy._devices

    parameter_devices = worker_devices

    def non_slot_devices(self, var_list: Sequence[Variable]) -> tuple[str, ...]:
        return self.parameter_devices

    def variable_created_in_scope(self, v: Variable) -> bool:
        return (v._strategy or default_strategy()) is self._strategy

    def value_container(self, value: TensorLike) -> TensorLike:
        return value

    def read_var(self, v: Variable) -> Tensor:
        return basic.identity(v)

    def broadcast_to(self, tensor: TensorLike, destinations: object) -> TensorLike:
        return tensor

    def reduce_to(
        self, reduce_op: ReduceOp | str, value: TensorLike, destinations: object
    ) -> TensorLike:
        name = getattr(reduce_op, "name", reduce_op)  # A VariableAggregation serves too.
        return self._strategy.reduce(str(name), value)

    def batch_reduce_to(
        self, reduce_op: ReduceOp | str, value_destination_pairs: Iterable[Sequence[TensorLike]]
    ) -> list[TensorLike]:
        return [self.reduce_to(reduce_op, *pair) for pair in value_destination_pairs]

    def update(
        self,
        var: Variable,
        fn: Call,
        args: Sequence[TensorLike] = (),
        kwargs: Options = None,
        group: bool = True,
    ) -> TensorLike:
        return self.update_non_slot(var, fn, [var, *args], kwargs, group)

    def update_non_slot(
        self,
        colocate_with: object,
        fn: Call,
        args: Sequence[TensorLike] = (),
        kwargs: Options = None,
        group: bool = True,
    ) -> TensorLike:
        if any(isinstance(leaf, values.PerReplica) for leaf in nest.flatten([args, kwargs])):
            raise TypeError("An update takes one value for all replicas. Use reduce_to first.")
        result = fn(*args, **kwargs or {})
        return result if group else nest.map_structure(values.local_results, result)


@functools.cache
def default_strategy() -> Strategy:
    strategy = Strategy(["/cpu:0"])
    strategy._is_chosen = False
    return strategy
