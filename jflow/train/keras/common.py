"""What both generations of Keras's optimizers share: clipped gradients and a list of weights."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.layers.keras import values
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.maths.clipping import clip_by_norm, clip_by_value
from jflow.ops.variables.variable import Variable

CLIPPING = ("clipnorm", "clipvalue")


class KerasOptimizer:
    """`clipnorm` and `clipvalue` are attributes only if they were given, as programs expect."""

    clipnorm: float
    clipvalue: float
    weights: list[Variable]

    def _take_options(self, options: Mapping[str, Any], others: Collection[str] = ()) -> None:
        for key, value in options.items():
            if key not in (*CLIPPING, *others):
                raise TypeError(f"{type(self).__name__} has no keyword argument named '{key}'.")
            if value is None or (isinstance(value, int | float | np.number) and value < 0):
                error = TypeError if value is None else ValueError
                raise error(f"{key} must be zero or more, not {value}.")
            if key in CLIPPING:
                setattr(self, key, value)

    def _clipped(self, grad: Gradient) -> Gradient:
        if hasattr(self, "clipnorm"):
            grad = clip_by_norm(grad, self.clipnorm)
        if hasattr(self, "clipvalue"):
            grad = clip_by_value(grad, -self.clipvalue, self.clipvalue)
        return grad

    def get_gradients(self, loss: Tensor, params: Sequence[Variable]) -> list[Gradient]:
        """Give the clipped gradients. Every one of `params` must have one."""
        variables = nest.flatten(params)
        grads = values.gradients(loss, variables)
        if unused := [variable.name for grad, variable in zip(grads, variables) if grad is None]:
            raise ValueError(
                f"The loss has no gradient for {unused}. It does not depend on them, or only "
                "through ops that have no gradient, such as argmax, round or a cast to an integer."
            )
        return list(map(self._clipped, grads))

    def get_weights(self) -> list[np.ndarray]:
        return values.batch_get_value(self.weights)

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        wanted = [tuple(variable.shape.as_list()) for variable in self.weights]
        if (given := list(map(np.shape, weights))) != wanted:
            raise ValueError(
                f"{type(self).__name__} has weights of shapes {wanted}, not {given}. An optimizer "
                "makes its weights when it first applies gradients, so set them after that."
            )
        values.batch_set_value(list(zip(self.weights, weights)))

    def get_config(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in CLIPPING if hasattr(self, key)}
