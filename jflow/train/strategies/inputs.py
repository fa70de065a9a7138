"""Datasets whose elements have a part for each replica."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jflow.data import iterator, structure
from jflow.data.dataset import Dataset
from jflow.graph import dtypes, errors, raw, static
from jflow.graph.composite import SparseTensor
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.specs import SparseTensorSpec, TensorSpec
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.joining import concat, split, unstack
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.control.conditionals import cond
from jflow.ops.sparse.selection import sparse_slice
from jflow.train.strategies.values import PerReplica, regrouped

_REPEATING = ("RepeatDataset", "ShuffleAndRepeatDataset")
_ONE_FOR_ONE = (
    "MapDataset",
    "ParallelMapDataset",
    "PrefetchDataset",
    "ShuffleDataset",
    "ShuffleDatasetV2",
)


class InputReplicationMode(enum.Enum):
    PER_WORKER = "PER_WORKER"


class InputContext(NamedTuple):
    """Tells a function that makes a dataset which worker's it is."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"A batch of {global_batch_size} does not divide evenly among "
                f"{self.num_replicas_in_sync} replicas. Choose a multiple of that."
            )
        return size


Deal = Callable[[TensorLike, Sequence[iterator.Iterator]], TensorLike]
"""Makes a step's input of an element of the first iterator, and may read on in any of them."""


class DistributedIterator:
    def __init__(self, sources: Sequence[iterator.Iterator], deal: Deal) -> None:
        self._sources, self._deal = sources, deal

    @property
    def initializer(self) -> list[Operation]:
        return [source.initializer for source in self._sources]

    def initialize(self) -> list[Operation]:
        return self.initializer

    def get_next(self, name: str | None = None) -> TensorLike:
        return self._deal(self._sources[0].get_next(name), self._sources)

    def __iter__(self) -> DistributedIterator:
        return self

    def __next__(self) -> TensorLike:
        try:
            return self.get_next()
        except errors.OutOfRangeError:
            raise StopIteration from None

    next = __next__


class _EagerIterator(DistributedIterator):
    def __init__(self, datasets: Sequence[Dataset], deal: Deal) -> None:
        super().__init__(list(map(iter, datasets)), deal)
        self._datasets = datasets

    @property
    def initializer(self) -> list[Operation]:
        """Start again."""
        for source, dataset in zip(self._sources, self._datasets):
            source.make_initializer(dataset)
        return []


class DistributedDataset:
    def __init__(self, datasets: Sequence[Dataset], deal: Deal) -> None:
        self._datasets, self._deal = datasets, deal

    def __iter__(self) -> DistributedIterator:
        return _EagerIterator(self._datasets, self._deal)

    make_one_shot_iterator = __iter__

    def make_initializable_iterator(self, shared_name: str | None = None) -> DistributedIterator:
        if get_default_graph()._is_eager:
            return iter(self)
        sources = list(map(iterator.make_initializable_iterator, self._datasets))
        return DistributedIterator(sources, self._deal)

    def reduce(self, initial_state: TensorLike, reduce_fn: Callable[..., TensorLike]) -> TensorLike:
        state = initial_state
        for element in self:
            state = reduce_fn(state, element)
        return state


def _check(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        raise ValueError(f"A strategy takes its input as a tf.data.Dataset, not {dataset!r}.")


# One batch for all replicas


def split_batches(dataset: Dataset, replicas: int) -> DistributedDataset:
    """Give each replica the next run of a batch's rows. The last may get fewer, or none."""
    _check(dataset)
    size = _batch_size(dataset)
    is_even = size is not None and size % replicas == 0

    def parts(batch: Tensor | SparseTensor) -> TensorLike:
        if replicas == 1:
            return batch
        if isinstance(batch, SparseTensor):
            return PerReplica(_sparse_parts(batch, replicas))
        if batch._shape == ():
            raise ValueError("A strategy divides batches, but this dataset has scalars. Batch it.")
        rows = batch._shape[0] if batch._shape else None
        if is_even or (rows is not None and rows % replicas == 0):
            return PerReplica(split(batch, replicas), is_even)
        each = ((raw.Shape(batch)[0] if rows is None else rows) + replicas - 1) // replicas
        return PerReplica([batch[at * each : (at + 1) * each] for at in range(replicas)])

    return DistributedDataset([dataset], lambda batch, _: structure.map_structure(parts, batch))


def _sparse_parts(batch: SparseTensor, replicas: int) -> list[SparseTensor]:
    rows, rest = batch.dense_shape[:1], batch.dense_shape[1:]
    each = (rows + replicas - 1) // replicas
    starts = (concat([each * at, 0 * rest], 0) for at in range(replicas))
    return [sparse_slice(batch, start, concat([each, rest], 0)) for start in starts]


def _batch_size(dataset: Dataset) -> int | None:
    """Find the one size of all batches, if they are cut from endless examples of one shape."""
    for spec in structure.flatten(dataset.element_spec):
        if not (
            isinstance(spec, TensorSpec) and spec.shape.rank and spec.shape[1:].is_fully_defined()
        ):
            return None

    def earlier(op: Operation) -> Operation:
        while op.type in _ONE_FOR_ONE:
            op = op.inputs[0].op
        return op

    if (batching := earlier(dataset._variant_tensor.op)).type != "BatchDatasetV2":
        return None
    repeating = earlier(batching.inputs[0].op)
    if repeating.type not in _REPEATING or static.constant_value(repeating.inputs[-1]) != -1:
        return None
    size = static.constant_value(batching.inputs[1])
    return None if size is None else int(size)


# A batch for each replica


def deal_batches(
    pipelines: Sequence[Dataset], replicas: int, fills_last_step: bool
) -> DistributedDataset:
    """Give each replica the next batch of its worker's pipeline.

    With `fills_last_step`, and batches whose shape is not fixed, a step runs while the first
    replica has one, and those that have none get an empty batch.
    """
    for pipeline in pipelines:
        _check(pipeline)
    if replicas == 1:
        return DistributedDataset(pipelines, lambda element, _: element)
    share, spec = replicas // len(pipelines), pipelines[0].element_spec
    is_fixed = all(
        isinstance(leaf, TensorSpec) and leaf.shape.is_fully_defined()
        for leaf in structure.flatten(spec)
    )
    if is_fixed or all(map(_batch_size, pipelines)):
        return _dealt_evenly(pipelines, share)
    take = _next_or_empty if fills_last_step else lambda source: source.get_next()

    def deal(first: TensorLike, sources: Sequence[iterator.Iterator]) -> TensorLike:
        batches = [first]
        for replica in range(1, replicas):
            with control_dependencies(structure.flatten(batches[-1])[:1]):
                batches.append(take(sources[replica // share]))
        return regrouped(batches)

    return DistributedDataset(pipelines, deal)


def _dealt_evenly(pipelines: Sequence[Dataset], share: int) -> DistributedDataset:
    """Join a step's batches in the pipeline, so that a mesh receives them as one array."""
    replicas, spec = share * len(pipelines), pipelines[0].element_spec

    def joined(*stacks: Tensor) -> Tensor:
        whole = concat(list(stacks), 0)
        return whole if whole.shape.rank == 1 else reshape(whole, _merged_shape(whole))

    def parts(leaf: TensorSpec, whole: Tensor) -> PerReplica:
        return PerReplica((split if leaf.shape.rank else unstack)(whole, replicas), is_even=True)

    stacks = Dataset.zip(tuple(each.batch(share, drop_remainder=True) for each in pipelines))
    steps = stacks.map(lambda *elements: structure.map_structure(joined, *elements))
    return DistributedDataset([steps], lambda step, _: structure.map_structure(parts, spec, step))


def _merged_shape(stacked: Tensor) -> list[int]:
    replicas, rows, *rest = stacked.shape.as_list()
    return [-1 if rows is None else replicas * rows, *rest]


def _next_or_empty(source: iterator.Iterator) -> TensorLike:
    def empty(spec: TensorSpec | SparseTensorSpec) -> Tensor | SparseTensor:
        sizes = [0, *(size or 0 for size in spec.shape[1:].as_list())] if spec.shape.rank else []
        if isinstance(spec, TensorSpec):
            return zeros(sizes, spec.dtype)
        return SparseTensor(zeros([0, len(sizes)], dtypes.int64), zeros([0], spec.dtype), sizes)

    optional = iterator.get_next_as_optional(source)
    nothing = functools.partial(structure.map_structure, empty, source.element_spec)
    batch = cond(optional.has_value(), optional.get_value, nothing, strict=True)
    for spec, leaf in zip(*map(structure.flatten, (source.element_spec, batch))):
        if isinstance(leaf, Tensor) and spec.shape.rank:
            leaf.set_shape([None, *spec.shape[1:].as_list()])
    return batch
