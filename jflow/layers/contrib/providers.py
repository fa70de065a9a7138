"""slim's input pipeline: readers in threads feed a queue of records, which a decoder parses."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from jflow.data.queued.coordinator import Coordinator
from jflow.data.queued.producers import string_input_producer
from jflow.data.queued.runner import QueueRunner, add_queue_runner, start_queue_runners
from jflow.graph import dtypes
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import to_float
from jflow.ops.queues.queue import FIFOQueue, PaddingFIFOQueue, RandomShuffleQueue
from jflow.ops.summaries.builders import scalar
from jflow.platform.file_io import get_matching_files

_RECORD = (dtypes.string, dtypes.string)


class Dataset:
    """Says where the records are and how to decode them. Other keywords become attributes."""

    def __init__(
        self,
        data_sources: Any,
        reader: Any,
        decoder: Any,
        num_samples: int,
        items_to_descriptions: Any,
        **kwargs: Any,
    ) -> None:
        self.data_sources, self.reader, self.decoder = data_sources, reader, decoder
        self.num_samples, self.items_to_descriptions = num_samples, items_to_descriptions
        vars(self).update(kwargs)


def get_data_files(data_sources: Any) -> list[str]:
    if isinstance(data_sources, list | tuple):
        files = [path for source in data_sources for path in get_data_files(source)]
    else:
        is_pattern = any(character in data_sources for character in "*?[")
        files = get_matching_files(data_sources) if is_pattern else [data_sources]
    if not files:
        raise ValueError(f"No data files match {data_sources}.")
    return files


def _summarize_fullness(queue: Any, capacity: int) -> None:
    scalar(f"fraction_of_{capacity}_full", to_float(queue.size()) / capacity)


def parallel_read(
    data_sources: Any,
    reader_class: Any,
    num_epochs: int | None = None,
    num_readers: int = 4,
    reader_kwargs: Any = None,
    shuffle: bool = True,
    dtypes: Any = None,
    capacity: int = 256,
    min_after_dequeue: int = 128,
    seed: int | None = None,
    scope: str | None = None,
) -> tuple[Tensor, Tensor]:
    files, types = get_data_files(data_sources), list(dtypes or _RECORD)
    with name_scope(scope, "parallel_read"):
        names = string_input_producer(files, num_epochs, shuffle, seed, name="filenames")
        if shuffle:
            queue: Any = RandomShuffleQueue(
                capacity, min_after_dequeue, types, seed=seed, name="common_queue"
            )
        else:
            queue = FIFOQueue(capacity, types, name="common_queue")
        _summarize_fullness(queue, capacity)
        readers = [reader_class(**(reader_kwargs or {})) for _ in range(num_readers)]
        add_queue_runner(QueueRunner(queue, [queue.enqueue(r.read(names)) for r in readers]))
        return queue.dequeue()


def single_pass_read(
    data_sources: Any, reader_class: Any, reader_kwargs: Any = None, scope: str | None = None
) -> tuple[Tensor, Tensor]:
    with name_scope(scope, "single_pass_read"):
        names = string_input_producer(
            get_data_files(data_sources), 1, False, capacity=1, name="filenames"
        )
        return reader_class(**(reader_kwargs or {})).read(names)


class DataProvider:
    def __init__(self, items_to_tensors: dict[str, Any], num_samples: int) -> None:
        self._tensors, self._num_samples = items_to_tensors, num_samples

    def get(self, items: Any) -> list[Any]:
        if not isinstance(items, list | tuple) or set(items) - set(self._tensors):
            raise ValueError(f"items must be a list from among {self.list_items()}, not {items!r}.")
        return [self._tensors[item] for item in items]

    def list_items(self) -> list[str]:
        return list(self._tensors)

    def num_samples(self) -> int:
        return self._num_samples


class DatasetDataProvider(DataProvider):
    def __init__(
        self,
        dataset: Dataset,
        num_readers: int = 1,
        reader_kwargs: Any = None,
        shuffle: bool = True,
        num_epochs: int | None = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: int | None = None,
        scope: str | None = None,
    ) -> None:
        items = dataset.decoder.list_items()
        if record_key in items:
            raise ValueError(f"The decoder has an item {record_key!r}. Pass another record_key.")
        key, record = parallel_read(
            dataset.data_sources,
            dataset.reader,
            num_epochs,
            num_readers,
            reader_kwargs,
            shuffle,
            None,
            common_queue_capacity,
            common_queue_min,
            seed,
            scope,
        )
        tensors = dict(zip(items, dataset.decoder.decode(record, items)))
        super().__init__(tensors | {record_key: key}, dataset.num_samples)


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """Make a queue that threads keep full of `tensors`, a list or a dictionary."""
    names = list(tensors) if isinstance(tensors, dict) else None
    parts = list(tensors.values() if names else tensors)
    with name_scope(name, "prefetch_queue", parts) as scope:
        kind: Any = PaddingFIFOQueue if dynamic_pad else FIFOQueue
        queue = kind(
            capacity, [x.dtype for x in parts], [x.shape for x in parts], names, shared_name, scope
        )
        add_queue_runner(QueueRunner(queue, [queue.enqueue(tensors)] * num_threads))
        _summarize_fullness(queue, capacity)
        return queue


@contextlib.contextmanager
def QueueRunners(session: Any) -> Iterator[None]:
    """Run the graph's queue runners for the length of a block."""
    coordinator = Coordinator()
    threads = start_queue_runners(session, coordinator)
    try:
        yield
    finally:
        coordinator.request_stop()
        coordinator.join(threads, ignore_live_threads=True)
