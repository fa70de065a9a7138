"""`tf.contrib.eager.metrics`: objects that are called with each batch, and keep running totals."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from jflow.eager.function import Function
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import init_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops import basic
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.host.assertions import assert_equal
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints.object_graph import Trackable
from jflow.train.summaries import contrib as summary


class Metric(Trackable):
    """A subclass makes its variables in `build`, adds a batch in `call`, and has a `result`."""

    def __init__(self, name: str | None = None, use_global_variables: bool = False) -> None:
        self.name = name or type(self).__name__
        self._variables: dict[str, Variable] = {}
        self._first_values: list[Tensor] = []
        self._collection = (
            GraphKeys.GLOBAL_VARIABLES if use_global_variables else GraphKeys.LOCAL_VARIABLES
        )
        with variable_scope(re.sub("[^A-Za-z0-9.]", "_", self.name)) as self._scope:
            pass

    def __call__(self, *args: object, **kwargs: object) -> object:
        if not self._variables:
            with variable_scope(self._scope), init_scope():
                self.build(*args, **kwargs)
        # In a graph, what it returns has to wait for the updates.
        return (self.call if executing_eagerly() else Function(self.call))(*args, **kwargs)

    def build(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define build().")

    def call(self, *args: TensorLike, **kwargs: TensorLike) -> object:
        raise NotImplementedError(f"{type(self).__name__} must define call().")

    def result(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define result().")

    def value(self) -> Tensor | Callable[[], Tensor]:
        return self.result if executing_eagerly() else self.result()

    @property
    def variables(self) -> list[Variable]:
        return list(self._variables.values())

    def _checkpoint_children(self) -> dict[str, Variable]:
        return dict(self._variables)

    def add_variable(
        self,
        name: str,
        shape: Sequence[int] | None = None,
        dtype: DType | None = None,
        initializer: object = None,
    ) -> Variable:
        collections = [self._collection, GraphKeys.METRIC_VARIABLES]
        options = {"trainable": False, "collections": collections, "use_resource": True}
        variable = get_variable(name, shape, dtype, initializer, **options)  # type: ignore[arg-type]
        if executing_eagerly_outside_functions():
            self._first_values.append(variable.value())
        # An assignment is what lets a pending restore see it.
        self._variables = self._variables | {name: variable}
        return variable

    def init_variables(self) -> Operation | None:
        """Start again."""
        if not executing_eagerly_outside_functions():
            return basic.group([variable.initializer for variable in self.variables])
        for variable, value in zip(self.variables, self._first_values):
            variable.assign(value)
        return None

    def aggregate(self, metrics: Sequence[Metric]) -> None:
        """Add the totals of other metrics of the same class to this one's."""
        if others := {
            type(metric).__name__ for metric in metrics if type(metric) is not type(self)
        }:
            raise TypeError(f"Cannot add a {others.pop()} to a {type(self).__name__}.")
        for name, variable in self._variables.items():
            variable.assign_add(raw.AddN([metric._variables[name] for metric in metrics]))


class Mean(Metric):
    def __init__(
        self,
        name: str | None = None,
        dtype: DType = dtypes.float64,
        use_global_variables: bool = False,
    ) -> None:
        super().__init__(name, use_global_variables)
        self.dtype = dtype

    def build(self, *args: object, **kwargs: object) -> None:
        self.numer, self.denom = (
            self.add_variable(name, (), self.dtype, Zeros()) for name in ("numer", "denom")
        )

    def call(self, values: TensorLike, weights: TensorLike = None) -> object:  # type: ignore[override]
        if weights is None:
            count, total = raw.Size(values), reduce_sum(values)
            result: object = total
        else:
            weights = cast(weights, self.dtype)
            result = (weighted := cast(values, self.dtype) * weights), weights
            count, total = reduce_sum(weights), reduce_sum(weighted)
        self.numer.assign_add(cast(total, self.dtype))
        self.denom.assign_add(cast(count, self.dtype))
        return result

    def result(self, write_summary: TensorLike = True) -> Tensor:
        mean = self.numer / self.denom

        def written() -> Tensor:
            summary.scalar(self.name, mean)
            return mean

        smart_cond(write_summary, written, lambda: mean)
        return mean


class Accuracy(Mean):
    """The share of predictions that equal their labels."""

    def _pair(self, labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        _require_shape(labels, raw.Shape(predictions))
        return labels, predictions

    def call(  # type: ignore[override]
        self, labels: TensorLike, predictions: TensorLike, weights: TensorLike = None
    ) -> object:
        pair = self._pair(labels, predictions)
        super().call(cast(raw.Equal(*pair), self.dtype), weights)
        return pair if weights is None else (*pair, weights)


class CategoricalAccuracy(Accuracy):
    """Labels and predictions both have a score for each class."""

    def _pair(self, labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        labels, predictions = super()._pair(labels, predictions)
        return raw.ArgMax(labels, -1), raw.ArgMax(predictions, -1)


class SparseAccuracy(Accuracy):
    """Labels are the numbers of classes, and predictions have a score for each."""

    def _pair(self, labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        _require_shape(labels, raw.Shape(predictions)[0])
        return cast(labels, dtypes.int64), raw.ArgMax(predictions, -1)


class BinaryAccuracy(Accuracy):
    def __init__(
        self, threshold: TensorLike, name: str | None = None, dtype: DType = dtypes.float64
    ) -> None:
        super().__init__(name, dtype)
        self.threshold = threshold

    def _pair(self, labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        labels, predictions = super()._pair(labels, predictions)
        return cast(labels, "bool"), convert(predictions) > self.threshold


def _require_shape(labels: Tensor, shape: Tensor) -> None:
    assert_equal(raw.Shape(labels), shape, message="The labels do not fit the predictions' shape.")
