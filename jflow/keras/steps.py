"""`Step`: the ops that train, test or predict on a batch, and running them in Keras's session."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.client.session import Session
from jflow.graph import nest
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.keras.callback import PREDICT, TRAIN
from jflow.keras.examples import Examples, Form, Rows
from jflow.layers.calls import as_tensor
from jflow.layers.keras import state
from jflow.layers.keras.values import to_feed
from jflow.ops.basic import group
from jflow.ops.variables.assignment import assign

if TYPE_CHECKING:
    from jflow.keras.model import Model

Results = list[Any]
"""The loss and the metrics after a batch, or its predictions."""


@dataclasses.dataclass(eq=False)
class _Ops:
    keys: list[Tensor]
    outputs: list[Tensor]
    updates: Operation
    phase: dict[Tensor, np.ndarray]


class Step:
    """A model's `train_function`, `test_function` or `predict_function`.

    Each run also feeds `feed_dict`, and passes each of `fetches` to its `fetch_callbacks`.
    """

    def __init__(
        self,
        model: Model,
        mode: str,
        feed_dict: Mapping[Tensor, object] | None = None,
        fetches: object = None,
        options: object = None,
        run_metadata: object = None,
    ) -> None:
        self._model, self._mode = model, mode
        self.feed_dict, self.run_options, self.run_metadata = feed_dict, options, run_metadata
        self.fetches = [] if fetches is None else nest.flatten(fetches)
        self.fetch_callbacks: dict[object, Callable[[Any], object]] = {}
        self._built: dict[Form, _Ops] = {}

    def __call__(self, inputs: Sequence[Rows]) -> Results:
        """Take the inputs, targets and weights. Any later value is for the learning phase."""
        form = self._model._latest_form(self._mode)
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        return self.run(Examples(form, values[: len(self.build(form).keys)]))

    def build(self, form: Form) -> _Ops:
        if self._mode != PREDICT:
            self._model._compiled().weight_ranks = form.weights
        if (ops := self._built.get(form)) is None:
            with self._model._building():
                ops = self._built[form] = self._build(form)
        return ops

    def forget(self) -> None:
        """Have the next run build on the model's new inputs."""
        self._built.clear()

    def _build(self, form: Form) -> _Ops:
        model, phase = self._model, {}
        keys = [model.inputs[at] for at in form.inputs]
        outputs = list(map(as_tensor, model.outputs))
        if self._mode != PREDICT:
            placeholders, outputs = model._scores(form)
            keys += placeholders
        if self._mode == TRAIN:
            with name_scope("training"):
                updates = model._training_updates(outputs[0])
            phase = dict.fromkeys(state.learning_phase_flags(), np.array(True))
        else:
            updates = [*model._own(model.state_updates)]
        updates = [assign(*each) if isinstance(each, tuple) else each for each in updates]
        return _Ops(keys, outputs, group(*updates, name=f"{self._mode}_function"), phase)

    def run(self, batch: Examples) -> Results:
        ops = self.build(batch.form)
        feeds = dict(zip(ops.keys, map(to_feed, batch.values, ops.keys)))
        feeds |= ops.phase | dict(self.feed_dict or {})
        fetches = [*ops.outputs, *self.fetches, ops.updates]
        results = self._model._session().run(fetches, feeds, self.run_options, self.run_metadata)
        for fetch, value in zip(self.fetches, results[len(ops.outputs) :]):
            if fetch in self.fetch_callbacks:
                self.fetch_callbacks[fetch](value)
        return results[: len(ops.outputs)]

    def run_all(self, batches: Iterator[Examples], ahead: bool) -> Iterator[Results]:
        """Run each batch. With `ahead`, results may come late."""
        is_plain = not (self.fetches or self.feed_dict or self.run_options)
        if not (ahead and is_plain):
            return map(self.run, batches)
        # A batch of a new size may have made the model call its layers again.
        groups = itertools.groupby(batches, lambda batch: self.build(batch.form))
        return itertools.chain.from_iterable(itertools.starmap(self._run_ahead, groups))

    def _run_ahead(self, ops: _Ops, batches: Iterator[Examples]) -> Iterator[Results]:
        session = self._model._session()
        if type(session).run is not Session.run:  # A debugger's, for instance.
            return map(self.run, batches)
        phase = list(ops.phase.values())
        feeds = ([*map(to_feed, batch.values, ops.keys), *phase] for batch in batches)
        steps = session._run_each([*ops.outputs, ops.updates], [*ops.keys, *ops.phase], feeds)
        return (results[:-1] for results in steps)
