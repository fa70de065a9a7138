"""`Input`: a placeholder at which a model starts."""

from __future__ import annotations

from typing import Any

from jflow.graph.arguments import renamed
from jflow.graph.tensor import Tensor
from jflow.layers import naming
from jflow.layers.base import Call, Layer
from jflow.layers.keras import values
from jflow.layers.keras.state import floatx


class InputLayer(Layer):
    """The first layer of a model, whose output is a new placeholder or else `input_tensor`."""

    def __init__(
        self,
        input_shape: Any = None,
        batch_size: int | None = None,
        dtype: Any = None,
        input_tensor: Any = None,
        sparse: bool = False,
        name: str | None = None,
        ragged: bool = False,
        batch_input_shape: Any = None,
    ) -> None:
        if batch_input_shape is not None and input_shape is not None:
            raise ValueError("Give input_shape or batch_input_shape, but not both.")
        if input_shape is not None:
            batch_input_shape = (
                batch_size,
                *([input_shape] if isinstance(input_shape, int) else input_shape),
            )
        dtype = dtype or (floatx() if input_tensor is None else input_tensor.dtype)
        super().__init__(name=name or naming.numbered("input", zero_based=False), dtype=dtype)
        self.built, self.is_placeholder, self.sparse = True, input_tensor is None, sparse
        self.ragged = ragged
        if input_tensor is None:
            input_tensor = values.placeholder(
                batch_input_shape, None, dtype, sparse, self.name, ragged
            )
        self._record(Call(input_tensor, (), {}, input_tensor), None)

    def get_output_shape_at(self, node_index: int) -> list[tuple[int | None, ...]]:
        return [super().get_output_shape_at(node_index)]

    get_input_shape_at = get_output_shape_at

    def get_config(self) -> dict[str, Any]:
        shape = self.output.shape
        return {
            "batch_input_shape": None if shape.ndims is None else tuple(shape.as_list()),
            "dtype": self.dtype,
            "sparse": self.sparse,
            "ragged": self.ragged,
            "name": self.name,
        }


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool = False,
    tensor: Any = None,
    ragged: bool = False,
    batch_shape: Any = None,
    batch_input_shape: Any = None,
) -> Tensor:
    """Give a placeholder for a model to start from; `shape` leaves out the batch axis."""
    batch_shape = renamed("batch_shape", batch_shape, "batch_input_shape", batch_input_shape)
    if shape is None and batch_shape is None and tensor is None:
        raise ValueError("Input needs a shape, which leaves out the batch axis, or a tensor.")
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, ragged, batch_shape).output
