"""Where batches come from: arrays, tensors, datasets, generators and sequences."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from jflow.data import iterator
from jflow.data.dataset import Dataset
from jflow.data.experimental import inspection
from jflow.data.streams import INFINITE_CARDINALITY
from jflow.graph import errors, nest
from jflow.graph.composite import SparseTensor, SparseTensorValue, is_tensor
from jflow.graph.eager import WithValue, is_symbolic
from jflow.graph.operation import Operation
from jflow.keras import enqueuers
from jflow.keras.examples import Data, Examples
from jflow.layers.keras import values
from jflow.platform import logging

if TYPE_CHECKING:
    from jflow.keras.model import Model

Prepare = Callable[..., Examples]
"""Checks `x`, `y` and `sample_weight`."""

_BATCH_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Workers:
    """What makes the batches of a generator or a sequence."""

    max_queue_size: int = 10
    count: int = 1
    are_processes: bool = False


class Source:
    """Gives the batches of one epoch after another.

    Attributes:
      steps: the batches in an epoch, unless that is unknown.
      samples: the examples in an epoch, if the epoch is counted in those.
      weighs_by_size: the mean loss of an evaluation counts each example, and not each batch.
      is_independent: no batch depends on the steps just before it, so it may be made early.
      has_run_out: an epoch ended before it had its `steps`.
    """

    steps: int | None = None
    samples: int | None = None
    batch_size: int | None = None
    weighs_by_size = is_independent = has_run_out = False

    def epoch(self) -> Iterator[Examples]:
        raise NotImplementedError

    def size(self, batch: Examples) -> int:
        """Give the size by which callbacks know a batch."""
        return 1

    def close(self) -> None:
        """End an evaluation or a fit. A later `epoch` starts afresh."""

    def _limited(self, batches: Iterator[Examples]) -> Iterator[Examples]:
        count = 0
        for batch in itertools.islice(batches, self.steps):
            count += 1
            yield batch
        self.has_run_out = count < (self.steps or 0)


class Arrays(Source):
    """NumPy's global generator shuffles them, as it does in TensorFlow."""

    weighs_by_size = is_independent = True
    samples: int
    batch_size: int

    def __init__(self, examples: Examples, batch_size: int, shuffle: bool | str = False) -> None:
        self.examples, self.samples, self.batch_size = examples, examples.count, batch_size
        self.shuffle = shuffle

    @property
    def steps(self) -> int:  # type: ignore[override]
        return -(-self.samples // self.batch_size)

    def size(self, batch: Examples) -> int:
        return batch.count

    def epoch(self) -> Iterator[Examples]:
        size, order = self.batch_size, None
        starts = np.arange(0, self.samples, size)
        if self.shuffle == "batch":
            np.random.shuffle(starts[: self.samples // size])
        elif self.shuffle:
            np.random.shuffle(order := np.arange(self.samples))
        if self.steps == 1:
            return iter([self.examples])
        spans = (slice(start, start + size) for start in starts.tolist())
        return map(self.examples.rows, spans if order is None else map(order.__getitem__, spans))


class _Stepped(Arrays):
    """Arrays with a number of steps, under eager execution: the epochs go on through them."""

    def __init__(
        self, examples: Examples, batch_size: int, shuffle: bool | str, steps: int
    ) -> None:
        super().__init__(examples, batch_size, shuffle)
        self._steps, self._whole = steps, Arrays(examples, batch_size, shuffle)
        self.close()

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self._steps

    def epoch(self) -> Iterator[Examples]:
        return itertools.islice(self._batches, self._steps)

    def close(self) -> None:
        passes = (self._whole.epoch() for _ in itertools.count())
        self._batches = itertools.chain.from_iterable(passes if self.samples else ())


class _Validation(Arrays):
    """TensorFlow shuffles these whatever `fit` is told, which later epochs' orders depend on.

    A stateful model, and data on disk, get them in order all the same.
    """

    def __init__(self, examples: Examples, batch_size: int, is_stateful: bool) -> None:
        on_disk = any(not isinstance(value, np.ndarray) for value in examples.values)
        super().__init__(examples, batch_size, not (is_stateful or on_disk))

    def epoch(self) -> Iterator[Examples]:
        if not self.shuffle:
            np.random.permutation(self.samples)
        return super().epoch()


class _BesideGenerator(Arrays):
    """Validation arrays, in batches of the size that the training's generator last gave."""

    weighs_by_size = False

    def __init__(self, examples: Examples, training: Source) -> None:
        super().__init__(examples, 1)
        self._training = training

    def epoch(self) -> Iterator[Examples]:
        self.batch_size = self._training.batch_size or _BATCH_SIZE
        return super().epoch()


class Repeated(Source):
    """The same arrays at each step, or none for a model that has its own tensors."""

    is_independent = True
    steps: int

    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def epoch(self) -> Iterator[Examples]:
        return itertools.repeat(self.examples, self.steps)


class Tensors(Source):
    """Runs `(x, y, sample_weight)` for each batch. Arrays may be among the tensors."""

    def __init__(self, model: Model, element: Data, prepare: Prepare, steps: int | None) -> None:
        self._model, self._prepare, self.steps = model, prepare, steps
        self._element = element
        self._leaves = nest.flatten(element)

    def epoch(self) -> Iterator[Examples]:
        return self._limited(self.batches())

    def batches(self) -> Iterator[Examples]:
        tensors = list(filter(_is_symbolic, self._leaves))
        session = self._model._session()
        while True:
            try:
                fetched = iter(session.run(tensors))
            except errors.OutOfRangeError:
                return
            leaves = [next(fetched) if _is_symbolic(leaf) else leaf for leaf in self._leaves]
            yield self._prepare(*_unpacked(nest.pack_sequence_as(self._element, leaves)))


class DatasetSource(Source):
    """Without `steps`, each epoch is the whole dataset. With them, epochs go on through it."""

    def __init__(
        self, model: Model, dataset: Dataset, prepare: Prepare, steps: int | None, steps_name: str
    ) -> None:
        self._model, self._dataset, self._prepare = model, dataset, prepare
        self._batches: Iterator[Examples] | None = None
        self._restarts = steps is None
        # One that is not pure may read the model's variables, or call Python that does.
        self.is_independent = values.get_value(dataset._variant_tensor).pure
        if steps is None:
            with model._graph.as_default():
                steps = int(values.get_value(inspection.cardinality(dataset)))
            if steps == INFINITE_CARDINALITY:
                raise ValueError(f"The dataset repeats for ever, so it needs {steps_name}.")
        self.steps = int(steps) if steps >= 0 else None

    def epoch(self) -> Iterator[Examples]:
        if self._restarts or self._batches is None:
            self._batches = self._start()
        return self._limited(self._batches)

    def _start(self) -> Iterator[Examples]:
        if not is_symbolic(self._dataset._variant_tensor):
            return (self._prepare(*_unpacked(element)) for element in self._dataset)
        initializer, elements = self._symbolic
        self._model._session().run(initializer)
        return elements.batches()

    @functools.cached_property
    def _symbolic(self) -> tuple[Operation, Tensors]:
        with self._model._building():
            made = iterator.make_initializable_iterator(self._dataset)
            return made.initializer, Tensors(self._model, made.get_next(), self._prepare, None)

    def close(self) -> None:
        self._batches = None


class Generated(Source):
    def __init__(
        self, data: Data, prepare: Prepare, steps: int, workers: Workers, shuffle: bool | str
    ) -> None:
        self._data, self._prepare, self._workers, self.steps = data, prepare, workers, steps
        self._enqueuer: enqueuers.SequenceEnqueuer | None = None
        self._items: Iterator[Data] | None = None
        self.is_independent = bool(workers.count) and isinstance(data, enqueuers.Sequence)
        if workers.count and isinstance(data, enqueuers.Sequence):
            self._enqueuer = enqueuers.OrderedEnqueuer(data, workers.are_processes, bool(shuffle))
        elif workers.count:
            self._enqueuer = enqueuers.GeneratorEnqueuer(data, workers.are_processes)
            if workers.are_processes and workers.count > 1:
                logging.warning("Each process repeats the generator's batches. Use a Sequence.")

    def size(self, batch: Examples) -> int:
        self.batch_size = batch.count
        return self.batch_size

    def epoch(self) -> Iterator[Examples]:
        if self._items is None:
            self._items = self._start()
        return self._limited(self._prepare(*_unpacked(item, tuple)) for item in self._items)

    def _start(self) -> Iterator[Data]:
        if self._enqueuer is not None:
            self._enqueuer.start(self._workers.count, self._workers.max_queue_size)
            return self._enqueuer.get()
        if isinstance(self._data, enqueuers.Sequence) and len(self._data):
            return itertools.chain.from_iterable(itertools.repeat(self._data))
        return iter(self._data)

    def close(self) -> None:
        self._items = None
        if self._enqueuer is not None:
            self._enqueuer.stop()


def _unpacked(element: Data, kinds: type | tuple[type, ...] = (tuple, list)) -> Iterable[Data]:
    if not isinstance(element, kinds) or isinstance(element, SparseTensorValue):
        return [element]
    if not 1 <= len(element) <= 3:  # type: ignore[arg-type]
        raise ValueError(
            f"A batch must be x, (x, y) or (x, y, sample_weight), but has {len(element)} parts."  # type: ignore[arg-type]
        )
    return element  # type: ignore[return-value]


def is_generated(x: Data) -> bool:
    return isinstance(x, enqueuers.Sequence) or (hasattr(x, "__next__") and not is_pipeline(x))


def is_pipeline(x: Data) -> bool:
    return isinstance(x, Dataset | iterator.Iterator)


def has_tensors(data: Data) -> bool:
    """Look one level down, which is where the model's inputs are."""
    parts = data.values() if isinstance(data, dict) else data if type(data) in (list, tuple) else ()
    return _is_symbolic(data) or any(map(_is_symbolic, parts))


def _is_symbolic(value: Data) -> bool:
    tensor = value.values if isinstance(value, SparseTensor) else value
    return is_tensor(tensor) and not isinstance(tensor, WithValue)


def one_batch(model: Model, data: tuple[Data, ...], prepare: Prepare) -> Examples | None:
    if not (is_generated(data[0]) or is_pipeline(data[0]) or any(map(has_tensors, data))):
        return prepare(*data)
    return next(make_source(model, data, prepare, steps=1, workers=Workers(count=0)).epoch(), None)


def make_source(
    model: Model,
    data: tuple[Data, ...],
    prepare: Prepare,
    batch_size: int | None = None,
    steps: int | None = None,
    steps_name: str = "steps",
    workers: Workers = Workers(),
    shuffle: bool | str = False,
) -> Source:
    """Choose by the kind of `x`, which is the first of `data`."""
    x, *others = data
    if type(x) is not np.ndarray and (is_generated(x) or is_pipeline(x)):
        if any(other is not None for other in others):
            raise ValueError(f"A {type(x).__name__} brings its own y and sample_weight.")
        if batch_size is not None:
            raise ValueError(f"A {type(x).__name__} makes its own batches. Leave out batch_size.")
        if isinstance(x, Dataset):
            return DatasetSource(model, x, prepare, steps, steps_name)
        steps = len(x) if steps is None and isinstance(x, enqueuers.Sequence) else steps
        steps = _required(steps, steps_name, f"a {type(x).__name__}")
        if isinstance(x, iterator.EagerIterator):
            return Generated(x, prepare, steps, Workers(count=0), shuffle=False)
        if isinstance(x, iterator.Iterator):
            with model._building():
                return Tensors(model, x.get_next(), prepare, steps)
        return Generated(x, prepare, steps, workers, shuffle)
    if any(map(has_tensors, data)):
        if others and others[0] is None and model._is_compiled:
            # These may come from the same iterator as `x`, and so must be run with it.
            own = [endpoint.target for endpoint in model._objective().endpoints]
            data = (x, own if all(map(is_tensor, own)) else None, *others[1:])
        return Tensors(model, data, prepare, _required(steps, steps_name, "tensors"))
    examples = prepare(*data, batch_size=batch_size or _BATCH_SIZE)
    if steps and model._experimental_run_tf_function:
        size = batch_size or -(-examples.count // int(steps))
        return _Stepped(examples, choose_batch_size(model, size), shuffle, int(steps))
    if steps is not None or not examples.form.inputs:
        return Repeated(examples, _required(steps, steps_name, "a model that has its own tensors"))
    return Arrays(examples, choose_batch_size(model, batch_size), shuffle)


def for_validation(
    model: Model, data: Data, prepare: Prepare, training: Source, steps: int | None, pool: Workers
) -> Source | None:
    if is_generated(data) or is_pipeline(data):
        return make_source(model, (data,), prepare, None, steps, "validation_steps", pool)
    if not len(data):
        return None
    if len(data) not in (2, 3):
        raise ValueError(
            f"validation_data must be (x, y) or (x, y, sample_weight), but has {len(data)} parts."
        )
    if any(map(has_tensors, data)):
        return make_source(model, tuple(data), prepare, None, steps, "validation_steps")
    return _held_out(model, prepare(*data), training, steps)


def _held_out(model: Model, examples: Examples, training: Source, steps: int | None) -> Source:
    if isinstance(training, Generated):
        return _BesideGenerator(examples, training)
    if model._experimental_run_tf_function:
        size = choose_batch_size(model, training.batch_size)
        return _Stepped(examples, size, False, steps) if steps else Arrays(examples, size)
    if steps:
        return Repeated(examples, steps)
    return _Validation(examples, choose_batch_size(model, training.batch_size), model.stateful)


def split(model: Model, source: Source, share: float, steps: int | None) -> tuple[Source, Source]:
    """Hold back the last examples for validation."""
    if not (isinstance(source, Arrays | Repeated) and source.examples.values):
        raise ValueError("validation_split needs arrays. Pass validation_data instead.")
    if not 0 < share < 1:
        raise ValueError(f"validation_split must lie between 0 and 1, not {share}.")
    cut = int(source.examples.count * (1.0 - share))
    kept, held = (source.examples.rows(part) for part in (slice(cut), slice(cut, None)))
    validation = _held_out(model, held, source, steps)
    if isinstance(source, Repeated):
        return Repeated(kept, source.steps), validation
    if isinstance(source, _Stepped):
        return _Stepped(kept, source.batch_size, source.shuffle, source.steps), validation
    return Arrays(kept, source.batch_size, source.shuffle), validation


def _required(steps: int | None, name: str, reason: str) -> int:
    if steps is None:
        raise ValueError(f"{name} is needed for {reason}, to say how many batches to take.")
    return int(np.ceil(steps))


def choose_batch_size(model: Model, given: int | None) -> int:
    shape = getattr(model.inputs[0], "_shape", None) if model.inputs else None
    fixed = shape[0] if shape else None
    if given is not None and given < 1:
        raise ValueError(f"batch_size must be positive, not {given}.")
    if given is not None and fixed not in (None, given):
        raise ValueError(f"batch_size is {given}, but the model's input has batches of {fixed}.")
    return int(fixed or given or _BATCH_SIZE)
