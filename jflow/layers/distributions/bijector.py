"""`Bijector`: an invertible function that knows how it changes volume."""

from __future__ import annotations

from typing import Any

from jflow.graph import static
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape, as_shape
from jflow.graph.tensor import Tensor
from jflow.layers.distributions.base import shape_vector
from jflow.layers.distributions.compound import last_axes
from jflow.layers.naming import snake_case
from jflow.ops.arrays import measuring
from jflow.ops.arrays.filling import ones, zeros
from jflow.ops.maths.reductions import reduce_sum


class Bijector:
    """A subclass defines `_forward`, `_inverse` and either `_*_log_det_jacobian`.

    A bijector remembers the tensors that it made, so undoing one gives back the very input, even
    where the function saturates.
    """

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        ranks = [n for n in (forward_min_event_ndims, inverse_min_event_ndims) if n is not None]
        if not ranks:
            raise ValueError("A Bijector needs forward_min_event_ndims or inverse_min_event_ndims.")
        self.forward_min_event_ndims, self.inverse_min_event_ndims = ranks[0], ranks[-1]
        self.graph_parents, self.is_constant_jacobian = graph_parents or [], is_constant_jacobian
        self.validate_args, self.dtype = validate_args, dtype
        self.name = name or snake_case(type(self).__name__.lstrip("_"))
        self._sources: dict[tuple[str, Tensor], Tensor] = {}

    def _scope(self, name: str, x: Any) -> name_scope:
        return name_scope(f"{self.name}/{name}", values=[x])

    def _apply(self, direction: str, opposite: str, x: Any, name: str) -> Tensor:
        if not hasattr(self, f"_{direction}"):
            raise NotImplementedError(f"{type(self).__name__} does not define {direction}.")
        with self._scope(name, x):
            x = convert(x)
            if (opposite, x) in self._sources:
                return self._sources[opposite, x]
            result = getattr(self, f"_{direction}")(x)
            self._sources[direction, result] = x
            return result

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        return self._apply("forward", "inverse", x, name)

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        return self._apply("inverse", "forward", y, name)

    def _log_det(
        self, direction: str, opposite: str, x: Any, event_ndims: Any, name: str
    ) -> Tensor:
        least, rank = getattr(self, f"{direction}_min_event_ndims"), _constant(event_ndims)
        if rank < least:
            raise ValueError(f"{self.name} needs event_ndims of {least} or more, not {rank}.")
        own, other = (getattr(self, f"_{d}_log_det_jacobian", None) for d in (direction, opposite))
        with self._scope(name, x):
            x = convert(x)
            if own:
                log_det = own(x)
            elif other:
                log_det = -other(getattr(self, direction)(x))
            else:
                raise NotImplementedError(f"{type(self).__name__} defines no log_det_jacobian.")
            log_det = convert(log_det, None, "log_det", x.dtype)
            if rank == least:
                return log_det
            # A constant Jacobian may lack the axes that it is to be summed over.
            summed = measuring.shape(x)[-rank : -least or None]
            return reduce_sum(log_det * ones(summed, log_det.dtype), last_axes(rank - least))

    def forward_log_det_jacobian(
        self, x: Any, event_ndims: Any, name: str = "forward_log_det_jacobian"
    ) -> Tensor:
        return self._log_det("forward", "inverse", x, event_ndims, name)

    def inverse_log_det_jacobian(
        self, y: Any, event_ndims: Any, name: str = "inverse_log_det_jacobian"
    ) -> Tensor:
        return self._log_det("inverse", "forward", y, event_ndims, name)

    def _reshaped(self, hook: str, shape: Any) -> Any:
        """Apply a subclass's rule for event shapes, which by default do not change."""
        return getattr(self, hook)(shape) if hasattr(self, hook) else shape

    def forward_event_shape(self, input_shape: Any) -> TensorShape:
        return self._reshaped("_forward_event_shape", as_shape(input_shape))

    def inverse_event_shape(self, output_shape: Any) -> TensorShape:
        return self._reshaped("_inverse_event_shape", as_shape(output_shape))

    def forward_event_shape_tensor(
        self, input_shape: Any, name: str = "forward_event_shape_tensor"
    ) -> Tensor:
        with self._scope(name, input_shape):
            return self._reshaped("_forward_event_shape_tensor", shape_vector(input_shape))

    def inverse_event_shape_tensor(
        self, output_shape: Any, name: str = "inverse_event_shape_tensor"
    ) -> Tensor:
        with self._scope(name, output_shape):
            return self._reshaped("_inverse_event_shape_tensor", shape_vector(output_shape))


def _constant(event_ndims: Any) -> int:
    value = static.constant_value(convert(event_ndims))
    if value is None:
        raise ValueError("event_ndims must be known when the graph is built.")
    return int(value)


class Identity(Bijector):
    def __init__(self, validate_args: bool = False, name: str = "identity") -> None:
        super().__init__(None, True, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return x

    _inverse = _forward

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return zeros([], x.dtype)
