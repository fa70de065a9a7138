"""Loss scales: the factors that keep small float16 gradients from rounding to zero."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from jflow.graph import dtypes, nest, raw
from jflow.graph.composite import IndexedSlices, linear_in_slices
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ir.primitives import LIKELY
from jflow.ops import basic
from jflow.ops.control.conditionals import cond
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.maths import casts, reductions
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints.object_graph import Trackable


def all_finite(grads: Iterable[Gradient | None]) -> Tensor:
    """A sparse gradient is judged by its rows, and is never made dense."""
    given = (g._terms.values if isinstance(g, IndexedSlices) else g for g in grads if g is not None)
    verdicts = [reductions.reduce_all(raw.IsFinite(values)) for values in given]
    return reductions.reduce_all(convert(verdicts, dtypes.bool))


def times(x: Any, factor: Tensor) -> Any:
    """Scale a tensor, or the rows of a sparse gradient."""
    if isinstance(x, IndexedSlices):

        def scaled(parts: Sequence[IndexedSlices]) -> IndexedSlices:
            return IndexedSlices(times(parts[0].values, factor), parts[0].indices, x.dense_shape)

        return linear_in_slices(scaled, [x])
    return x * casts.cast(factor, x.dtype.base_dtype)


def step_if(finite: Tensor | bool, step: Callable[[], object]) -> Any:
    if finite is True:
        return step()
    likely = raw.Identity(finite, name="is_finite")
    likely.op._attrs[LIKELY] = True
    return cond(likely, lambda: basic.group(step()), basic.no_op)


def _adjust(
    scale: Variable, good_steps: Variable, finite: Tensor, period: int, up: float, lower: Tensor
) -> list[Tensor]:
    """Multiply `scale` by `up` after `period` finite steps in a row. On any other, set `lower`."""
    count, higher = good_steps + 1, scale * up
    is_due = count >= period
    grown = raw.Select(is_due & raw.IsFinite(higher), higher, scale)
    return [
        scale.assign(raw.Select(finite, grown, lower)),
        good_steps.assign(raw.Select(finite & ~is_due, count, raw.ZerosLike(count))),
    ]


def _update(writes: list[Tensor], finite: Tensor) -> Tensor:
    # TensorFlow builds a conditional here. That numbers the next one, whose name is part of those
    # of variables such as `cond_1/beta1_power`.
    return basic.with_dependencies(writes, finite, name="cond")


class LossScale(Trackable, abc.ABC):
    """A subclass gives the scale when it is called, and keeps its state by `_add_weight`."""

    def __init__(self) -> None:
        self._weights: dict[tuple[str, Graph], Variable] = {}

    @abc.abstractmethod
    def __call__(self) -> Tensor: ...

    @abc.abstractmethod
    def update(self, grads: object) -> tuple[Operation | Tensor, Tensor | bool]:
        """Give the op that adjusts the scale to nested gradients, and whether to apply them."""

    @abc.abstractmethod
    def get_config(self) -> dict[str, float]: ...

    @classmethod
    def from_config(cls, config: Mapping[str, float]) -> Self:
        return cls(**config)

    def _add_weight(
        self, name: str, initial_value: TensorLike, dtype: DType | None = None
    ) -> Variable:
        key = name, get_default_graph()
        if key in self._weights:
            raise RuntimeError(f"This loss scale has a weight named '{name}'. Choose a new name.")
        variable = Variable(initial_value, False, name=name, dtype=dtype, use_resource=True)
        return self._weights.setdefault(key, variable)

    def _checkpoint_children(self) -> dict[str, Variable]:
        own = self._weights.items()
        return dict(sorted((name, v) for (name, graph), v in own if graph is get_default_graph()))


class FixedLossScale(LossScale):
    """Never changes, and never skips a step."""

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        if not isinstance(loss_scale_value, int | float) or loss_scale_value < 1:
            raise ValueError(
                f"loss_scale_value must be a Python number of 1 or more, not {loss_scale_value!r}."
            )
        self._loss_scale_value = float(loss_scale_value)

    def __call__(self) -> Tensor:
        return convert(self._loss_scale_value)

    def update(self, grads: object) -> tuple[Operation, bool]:
        return basic.no_op(), True

    def get_config(self) -> dict[str, float]:
        return {"loss_scale_value": self._loss_scale_value}

    def __repr__(self) -> str:
        return f"FixedLossScale({self._loss_scale_value})"


class DynamicLossScale(LossScale):
    """Shrinks by `multiplier` when a gradient overflows, down to 1, and that step is skipped.

    It grows by as much after `increment_period` steps in a row that do not overflow.
    """

    def __init__(
        self,
        initial_loss_scale: float = 2**15,
        increment_period: int = 2000,
        multiplier: float = 2.0,
    ) -> None:
        super().__init__()
        self._initial_loss_scale = first = float(initial_loss_scale)
        self._increment_period, self._multiplier = int(increment_period), float(multiplier)
        self._current_loss_scale = self._add_weight("current_loss_scale", first, dtypes.float32)
        self._num_good_steps = self._add_weight("good_steps", 0, dtypes.int64)

    initial_loss_scale = property(lambda self: self._initial_loss_scale)
    increment_period = property(lambda self: self._increment_period)
    multiplier = property(lambda self: self._multiplier)

    def __call__(self) -> Tensor:
        return convert(self._current_loss_scale)

    def update(self, grads: object) -> tuple[Tensor, Tensor]:
        finite, scale = all_finite(nest.flatten(grads)), self._current_loss_scale
        lower = raw.Maximum(scale / self._multiplier, 1.0)
        period, up = self._increment_period, self._multiplier
        writes = _adjust(scale, self._num_good_steps, finite, period, up, lower)
        return _update(writes, finite), finite

    def get_config(self) -> dict[str, float]:
        names = "initial_loss_scale", "increment_period", "multiplier"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.get_config().items())
        return f"DynamicLossScale({settings})"


def get(identifier: float | str | LossScale | None) -> LossScale | None:
    if identifier is None or isinstance(identifier, LossScale):
        return identifier
    if isinstance(identifier, int | float):
        return FixedLossScale(identifier)
    if isinstance(identifier, str) and identifier == "dynamic":
        return DynamicLossScale()
    raise ValueError(f"loss_scale must be a number, 'dynamic' or a LossScale, not {identifier!r}.")


def required(identifier: float | str | LossScale) -> LossScale:
    if (found := get(identifier)) is None:
        raise ValueError("loss_scale must be a number, 'dynamic' or a LossScale, not None.")
    return found


class LossScaleManager(abc.ABC):
    """tf.contrib's form of a loss scale, which is told whether the gradients were finite."""

    @abc.abstractmethod
    def get_loss_scale(self) -> Tensor | Variable: ...

    @abc.abstractmethod
    def update_loss_scale(self, finite_grads: Tensor) -> Operation | Tensor: ...


class FixedLossScaleManager(LossScaleManager):
    def __init__(self, loss_scale: float) -> None:
        if loss_scale < 1:
            raise ValueError(f"loss_scale must be 1 or more, not {loss_scale}.")
        self._loss_scale = convert(loss_scale, dtypes.float32)

    def get_loss_scale(self) -> Tensor:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: Tensor) -> Operation:
        return basic.no_op()


class ExponentialUpdateLossScaleManager(LossScaleManager):
    """Like `DynamicLossScale`, but shrinks only after several overflows since its last change."""

    def __init__(
        self,
        init_loss_scale: TensorLike,
        incr_every_n_steps: int,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2,
        decr_ratio: float = 0.8,
    ) -> None:
        self._incr_every_n_steps = incr_every_n_steps
        self._decr_every_n_nan_or_inf = decr_every_n_nan_or_inf
        self._incr_ratio, self._decr_ratio = incr_ratio, decr_ratio
        first = convert(init_loss_scale, dtypes.float32)
        self._loss_scale = Variable(first, False, name="loss_scale")
        self._num_good_steps = Variable(0, False, name="good_steps")
        self._num_bad_steps = Variable(0, False, name="bad_steps")

    def get_loss_scale(self) -> Variable:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: Tensor) -> Tensor:
        finite, scale = convert(finite_grads, dtypes.bool), self._loss_scale
        good_steps, period = self._num_good_steps, self._incr_every_n_steps
        overflows = self._num_bad_steps + casts.cast(~finite, dtypes.int32)
        shrinks = overflows >= self._decr_every_n_nan_or_inf
        lower = raw.Select(shrinks, raw.Maximum(1.0, scale * self._decr_ratio), scale)
        changes = raw.Select(finite, good_steps + 1 >= period, shrinks)
        writes = _adjust(scale, good_steps, finite, period, self._incr_ratio, lower)
        writes.append(self._num_bad_steps.assign(raw.Select(changes, 0, overflows)))
        return _update(writes, finite)
