"""`Compiled`: `compile`, and the graph that it adds to a model."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jflow.client.session import Session
from jflow.eager import function
from jflow.graph import dtypes, nest, shapes
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.keras import examples
from jflow.keras.callback import PREDICT, TEST, TRAIN
from jflow.keras.eager_step import EagerStep, eager_tensor
from jflow.keras.examples import Data, Form
from jflow.keras.objective import LossFunction, Objective, Settings
from jflow.keras.steps import Step
from jflow.keras.storable import Storable
from jflow.layers.base import passing_down
from jflow.layers.calls import as_tensor
from jflow.layers.holder import following
from jflow.layers.keras import state, values
from jflow.layers.keras.metrics.metric import Metric
from jflow.ops.basic import identity, placeholder_with_default
from jflow.ops.variables.variable import Variable
from jflow.platform import logging
from jflow.train.keras import lookup
from jflow.train.keras.legacy import Optimizer as LegacyOptimizer
from jflow.train.keras.optimizer import OptimizerV2
from jflow.train.keras.policies import scaled_for
from jflow.train.strategies.current import get_strategy
from jflow.train.strategies.strategy import Strategy

if TYPE_CHECKING:
    from jflow.keras.model import Model

_SESSION_ARGUMENTS = ("feed_dict", "fetches", "options", "run_metadata")

Scores = tuple[list[Tensor], list[Tensor]]
"""The placeholders for targets and weights, and then the total loss and each metric's result."""

Share = tuple[OptimizerV2 | LegacyOptimizer, list[Variable]]
"""An optimizer, and the weights that it trains."""


class _Compilation:
    """What follows from one call of `compile`, once the model has outputs."""

    def __init__(self, model: Compiled, objective: Objective) -> None:
        self.objective = objective
        self.weights = model.trainable_weights
        self.trainable = {layer: layer.trainable for layer in model._family()}
        self.scores: dict[Form, Scores] = {}
        self.targets: dict[tuple[int, int | None], Tensor] = {}
        self.sample_weights: dict[tuple[int, int | None], Tensor] = {}
        self.weight_ranks = tuple(2 if end.is_temporal else None for end in objective.endpoints)
        self.added = model._added_metrics()


class Compiled(Storable):
    optimizer: Any = None
    loss: Any = None
    sample_weight_mode: Any = None
    train_function: Step | None = None
    test_function: Step | None = None
    predict_function: Step | None = None
    _settings = Settings()
    _compilation: _Compilation | None = None
    _run_eagerly: bool | None = None
    _experimental_run_tf_function = False
    """Whether TensorFlow would use the loop of its version 2, which takes arrays differently."""

    def compile(
        self,
        optimizer: object = "rmsprop",
        loss: object = None,
        metrics: object = None,
        loss_weights: object = None,
        sample_weight_mode: object = None,
        weighted_metrics: object = None,
        target_tensors: object = None,
        distribute: Strategy | None = None,
        **kwargs: Any,
    ) -> None:
        """Choose how to train. The layers that are trainable now are those that `fit` changes.

        `feed_dict`, `fetches`, `options` and `run_metadata` go to each `Session.run`.
        """
        _use_strategy(distribute or get_strategy(), self._graph)
        is_v2 = kwargs.pop("experimental_run_tf_function", True) and executing_eagerly()
        self.run_eagerly = kwargs.pop("run_eagerly", None)
        if unknown := [key for key in kwargs if key not in _SESSION_ARGUMENTS]:
            raise ValueError(f"compile has no argument named '{unknown[0]}'.")
        with self._building():
            self.optimizer = self._optimizer_for(optimizer)
        self.loss, self.sample_weight_mode = loss or {}, sample_weight_mode
        self._settings = Settings(
            metrics or [], weighted_metrics, loss_weights, target_tensors, kwargs
        )
        is_v1 = sample_weight_mode is not None or target_tensors is not None
        is_v1 |= not isinstance(self.optimizer, OptimizerV2)
        self._experimental_run_tf_function = is_v2 and not is_v1
        self._compilation = None
        if self.run_eagerly and target_tensors:
            raise ValueError("A model that runs eagerly cannot have target_tensors. Give fit y.")
        if self.outputs:
            form = self._plain_form(TEST)
            if not self.run_eagerly:
                self._scores(form)

    def _optimizer_for(self, given: object) -> object:
        return scaled_for(self._policy, lookup.get(given))

    def _shares(self, weights: list[Variable]) -> list[Share]:
        return [(self.optimizer, weights)]

    @property
    def run_eagerly(self) -> bool:
        """Whether each step calls the layers on eager tensors, which a debugger can follow."""
        if not (self._run_eagerly or self.dynamic):
            return self._run_eagerly is None and self._graph._is_eager and function._runs_eagerly
        if not executing_eagerly_outside_functions():
            reason = "run_eagerly=True" if self._run_eagerly else "A layer with dynamic=True"
            raise ValueError(f"{reason} needs tf.enable_eager_execution().")
        if self._run_eagerly is False:
            raise ValueError(f"{self.name} has a dynamic layer, so run_eagerly cannot be False.")
        return True

    @run_eagerly.setter
    def run_eagerly(self, value: bool | None) -> None:
        self._run_eagerly = value
        self.train_function = self.test_function = self.predict_function = None

    _compile_metrics = property(lambda self: self._settings.metrics)
    _compile_weighted_metrics = property(lambda self: self._settings.weighted_metrics)
    _is_compiled = property(lambda self: self._compilation is not None)

    @property
    def loss_weights(self) -> Any:
        return self._settings.loss_weights

    @loss_weights.setter
    def loss_weights(self, value: object) -> None:
        self._settings = dataclasses.replace(self._settings, loss_weights=value)

    @property
    def loss_functions(self) -> list[LossFunction | None]:
        return self._objective().loss_functions

    @property
    def total_loss(self) -> Tensor:
        return self._scores(self._latest_form(TEST))[1][0]

    @property
    def _feed_targets(self) -> list[Tensor]:
        return self._scores(self._plain_form(TEST))[0]

    _targets = targets = _feed_targets

    @property
    def sample_weights(self) -> list[Tensor | None]:
        """The placeholders that `total_loss` takes for each output. Each is 1 unless it is fed."""
        self._scores(form := self._latest_form(TEST))
        compilation = self._compiled()
        places = (end.place for end in compilation.objective.endpoints)
        return list(map(compilation.sample_weights.get, zip(places, form.weights)))

    @property
    def _feed_sample_weights(self) -> list[Tensor]:
        return [weights for weights in self.sample_weights if weights is not None]

    @property
    def _feed_inputs(self) -> list[Tensor]:
        return [self.inputs[at] for at in self._fed_places()]

    @property
    def metrics(self) -> list[Metric]:
        compiled = self._compilation.objective.metrics if self._compilation else []
        return list(dict.fromkeys([*compiled, *super().metrics]))

    @property
    def metrics_names(self) -> list[str]:
        """The names of what `evaluate` returns."""
        return ["loss", *(metric.name for metric in self._reported())]

    def _reported(self) -> list[Metric]:
        if (compilation := self._compilation) is None:
            return self._added_metrics()
        return [*compilation.objective.means, *compilation.objective.metrics, *compilation.added]

    def reset_metrics(self) -> None:
        """Zero the totals that the model's metrics have gathered over earlier batches."""
        for metric in self._reported():
            metric.reset_states()

    # The graph and the session

    @property
    def _graph(self) -> Graph:
        return as_tensor(self.outputs[0]).graph if self.outputs else get_default_graph()

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        """Build ops for Keras's session to run, beside the model's own."""
        graph = self._graph
        with graph.as_default(), graph._scopes.changed(is_eager=False, recorders=()):
            yield

    def _session(self) -> Session:
        return state.get_session(list(map(as_tensor, self.outputs or ())))

    # Inputs

    def _fed_places(self) -> tuple[int, ...]:
        tensors = (x.values if isinstance(x, SparseTensor) else x for x in self.inputs)
        return tuple([at for at, x in enumerate(tensors) if x.op.type == "Placeholder"])

    def _adapt_to(self, x: Data, batch_size: int | None = None) -> None:
        """Call a model that has no `Input` on placeholders, and again if `x` outgrows them."""
        if self._is_graph_network:
            return
        if x is None:
            raise ValueError(f"{self.name} has no Input, so it needs x.")
        keys = sorted(x) if isinstance(x, Mapping) else None
        if self.inputs:
            keys = keys and [key for key in self.input_names if key in x]
        count = len(self.inputs) if self.inputs else None
        rows = (
            examples.listed_rows(x, count)
            if keys is None
            else [examples.as_rows(x[k]) for k in keys]
        )
        sizes = [(None, *(examples.shape_of(each)[1:] or (1,))) for each in rows]
        if self.inputs:
            known = [tensor._shape for tensor in self.inputs]
            if list(map(len, known)) != list(map(len, sizes)):
                return
            if all(map(shapes.compatible, known, sizes)):
                return
            sizes = [
                tuple(n if n == m else None for n, m in zip(*pair)) for pair in zip(known, sizes)
            ]
        names = keys or [f"input_{at + 1}" for at in range(len(rows))]
        self._input_keys, outputs = keys, None
        with self._building():
            inputs = [
                values.placeholder(size, dtype=_dtype_for(each), name=name)
                for size, each, name in zip(sizes, rows, names)
            ]
        if self.run_eagerly:
            first = [eager_tensor(each[:batch_size], x) for each, x in zip(rows, inputs)]
            outputs = self.outputs or list(map(_stand_in, self._call_on(first, training=False)))
        with self._building():
            self._set_inputs(self._packed(inputs), outputs)
        if outputs is not None:
            self.reset_metrics()

    def _packed(self, inputs: list[Tensor]) -> Data:
        """Arrange a tensor for each input as `call` takes them."""
        if self._input_keys:
            return dict(zip(self._input_keys, inputs))
        return inputs if len(inputs) > 1 else inputs[0]

    def _call_on(self, inputs: list[Tensor], training: bool) -> list[Tensor]:
        options = {"training": training} if "training" in self._call_parameters else {}
        with passing_down(training):
            return nest.flatten(self(self._packed(inputs), **options))

    def _set_inputs(self, inputs: Data, outputs: Data = None, training: object = None) -> None:
        options = {}
        if "training" in self._call_parameters:
            options["training"] = state.training_flag(training)
        with self._keeping_unconditional() if self.inputs else contextlib.nullcontext():
            self._adopt(inputs, self(inputs, **options) if outputs is None else outputs)
        if self._compilation is not None:
            self._compilation.scores.clear()
            self._compilation.targets.clear()
        for step in (self.train_function, self.test_function, self.predict_function):
            if step is not None:
                step.forget()

    # Losses, metrics and updates

    def _check_compiled(self) -> None:
        if self.optimizer is None:
            raise RuntimeError("Call compile(optimizer, loss) before training or evaluating.")

    def _compiled(self) -> _Compilation:
        self._check_compiled()
        if self._compilation is None:
            sizes = [getattr(as_tensor(output), "_shape", None) for output in self.outputs]
            taken = [metric.name for metric in self._added_metrics()]
            given = self.loss, self.sample_weight_mode, self._settings
            with self._building():
                self._compilation = _Compilation(
                    self, Objective(self.output_names, sizes, *given, taken)
                )
        return self._compilation

    def _objective(self) -> Objective:
        return self._compiled().objective

    def _plain_form(self, mode: str) -> Form:
        """Give the form of a batch that has no weights, and targets of the outputs' ranks."""
        if mode == PREDICT:
            return Form(self._fed_places())
        ends = self._objective().endpoints
        ranks = [(len(end.shape or ()) or 2) if end.is_fed else None for end in ends]
        return Form(self._fed_places(), tuple(ranks), (None,) * len(ends))

    def _latest_form(self, mode: str) -> Form:
        """Add the weights that the latest batch had, or before any, those of the temporal mode."""
        form = self._plain_form(mode)
        return form if mode == PREDICT else form._replace(weights=self._compiled().weight_ranks)

    def _scores(self, form: Form) -> Scores:
        compilation, form = self._compiled(), form._replace(inputs=())
        if form not in compilation.scores:
            with self._building():
                compilation.scores[form] = self._build_scores(compilation, form)
        return compilation.scores[form]

    def _build_scores(self, compilation: _Compilation, form: Form) -> Scores:
        targets: list[Any] = []
        weights: list[Any] = []
        for end, rank, weight_rank in zip(compilation.objective.endpoints, *form[1:]):
            if end.target is None and (end.place, rank) not in compilation.targets:
                dtype, name = self.outputs[end.place].dtype, f"{end.name}_target"
                compilation.targets[end.place, rank] = values.placeholder(
                    None, rank, dtype, name=name
                )
            targets.append(compilation.targets.get((end.place, rank), end.target))
            if weight_rank and (end.place, weight_rank) not in compilation.sample_weights:
                ones = np.ones([1] * weight_rank, state.floatx())
                compilation.sample_weights[end.place, weight_rank] = placeholder_with_default(
                    ones, [None] * weight_rank, f"{end.name}_sample_weights"
                )
            weights.append(compilation.sample_weights.get((end.place, weight_rank)))
        penalties = self.get_losses_for(None) + self.get_losses_for(self.inputs)
        results = compilation.objective.measure(self.outputs, targets, weights, penalties)
        results += map(self._result_of, compilation.added)
        fed = zip([*targets, *weights], [*form.targets, *form.weights])
        return [tensor for tensor, rank in fed if rank is not None], results

    def _result_of(self, metric: Metric) -> Tensor:
        """Give a metric of `add_metric` after the updates that this model's own call makes."""
        results = self._results_of(metric)
        with control_dependencies(following(results, self.inputs) or results[-1:]):
            return identity(metric.result())

    def _own(self, updates: list[Operation]) -> list[Operation]:
        """Leave out the updates that belong to other calls of the layers, or to `compile`."""
        own = {*self.get_updates_for(None), *self.get_updates_for(self.inputs)}
        for metric in self._compilation.objective.metrics if self._compilation else ():
            own.difference_update(metric.updates)
        return [update for update in updates if update in own]

    def _training_updates(self, loss: Tensor) -> list[Operation | Tensor | tuple[Tensor, Tensor]]:
        compilation = self._compiled()
        if set(self.trainable_weights) != set(compilation.weights):
            logging.warning("A change of `trainable` has no effect until the next compile.")
        with self._trainable_as_compiled():
            updates = self._own(self.updates)
        steps: list[Any] = []
        for optimizer, weights in self._shares(compilation.weights):
            # An optimizer with two shares counts twice, and in order in TensorFlow's newer loop.
            with control_dependencies(steps if self._experimental_run_tf_function else []):
                steps = steps + optimizer.get_updates(loss=loss, params=weights)
        return [*steps, *updates]

    @contextlib.contextmanager
    def _trainable_as_compiled(self) -> Iterator[None]:
        states = self._compiled().trainable
        present = {layer: layer._trainable for layer in states}
        try:
            for layer, is_trainable in states.items():
                layer._trainable = is_trainable
            yield
        finally:
            for layer, is_trainable in present.items():
                layer._trainable = is_trainable

    # Steps

    def _step(self, mode: str) -> Step:
        name = f"{mode}_function"
        if getattr(self, name) is None:
            kind = EagerStep if self.run_eagerly else Step
            setattr(self, name, kind(cast("Model", self), mode, **self._settings.session_arguments))
        return getattr(self, name)

    def _make_function(self, mode: str) -> None:
        step = self._step(mode)
        if self.outputs and not self.run_eagerly:
            step.build(self._latest_form(mode))

    def _make_train_function(self) -> None:
        self._make_function(TRAIN)

    def _make_test_function(self) -> None:
        self._make_function(TEST)

    def _make_predict_function(self) -> None:
        self._make_function(PREDICT)


def _use_strategy(strategy: Strategy, graph: Graph) -> None:
    """Give the model's graph the strategy's mesh, over which each batch is then split."""
    if graph._scopes.replica is not None:
        return
    if not strategy._splits_batches and strategy.num_replicas_in_sync > 1:
        raise NotImplementedError(
            "Keras cannot use a strategy of tf.contrib.distribute on several devices. Use that of "
            "tf.distribute, and multiply the batch size by the number of replicas."
        )
    if len(strategy._devices) > 1:
        graph._spread_over(strategy._devices)


def _dtype_for(rows: examples.Rows) -> dtypes.DType | str:
    dtype = (rows.values if isinstance(rows, SparseTensorValue) else rows).dtype
    return state.floatx() if dtype.kind == "f" else dtypes.as_dtype(dtype)


def _stand_in(output: Tensor) -> Tensor:
    """Give a placeholder for an eager output. Only its last size is taken to stay the same."""
    sizes = [None, *output.shape.as_list()[1:]][: len(output.shape)]
    return values.placeholder([None] * (len(sizes) - 1) + sizes[-1:], dtype=output.dtype)
