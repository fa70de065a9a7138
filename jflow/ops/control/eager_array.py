"""`EagerTensorArray`: a Python list of tensors, whose gradients a tape finds by itself."""

from __future__ import annotations

import numpy as np

from jflow.graph import dtypes, errors, raw, shapes
from jflow.graph.conversion import constant, convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.tensor_array import TensorArray


class EagerTensorArray(TensorArray):
    """As in TensorFlow, a write changes the array itself, and may replace an element."""

    def _create(self, size: TensorLike, clear_after_read: bool, name: str | None) -> None:
        self._items: list[Tensor | None] = [None] * int(size)
        self._cleared: set[int] = set()
        self._clears = clear_after_read
        self.handle, self.flow = None, constant(0, dtypes.int32)

    def identity(self) -> TensorArray:
        return self

    def _index(self, index: TensorLike, action: str) -> int:
        if not 0 <= (number := int(index)) < len(self._items):
            message = (
                f"Tried to {action} index {number} of a TensorArray of size {len(self._items)}."
            )
            raise errors.OutOfRangeError(None, None, message)
        return number

    def _item(self, index: int) -> Tensor:
        if (item := self._items[index]) is not None:
            return item
        if index in self._cleared:
            raise errors.invalid(
                f"Could not read index {index} of a TensorArray twice. Set clear_after_read=False."
            )
        if not (shape := self.element_shape).is_fully_defined():
            raise ValueError(f"Index {index} of a TensorArray is unwritten, and of shape {shape}.")
        return constant(np.zeros(shape.as_list()), self.dtype)

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        item = self._item(number := self._index(index, "read"))
        if self._clears:
            self._items[number] = None
            self._cleared.add(number)
        return item

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        if self.dynamic_size:
            self._items += [None] * (int(index) + 1 - len(self._items))
        number, value = self._index(index, "write"), self._element(value)
        self._learn_shape(value._shape)
        self._items[number] = value
        return self

    def stack(self, name: str | None = None) -> Tensor:
        return self.gather(range(len(self._items)))

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        if items := [self._item(self._index(index, "read")) for index in np.asarray(indices)]:
            return raw.Pack(items)
        shape = shapes.to_shape(self.element_shape) or ()
        return constant(np.zeros([0, *(size or 0 for size in shape)]), self.dtype)

    def concat(self, name: str | None = None) -> Tensor:
        items = list(map(self._item, range(len(self._items))))
        return raw.ConcatV2(items, 0) if len(items) > 1 else items[0] if items else self.stack()

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        value = self._element(value)
        return self.scatter(range(len(value)), value)

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        value = self._element(value)
        self._learn_shape(value._shape[1:])
        rows = raw.Unpack(value, num=len(value)) if len(value) else ()
        for index, row in zip(np.asarray(indices), rows, strict=True):
            self.write(index, row)
        return self

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        lengths = raw.Cast(convert(lengths), DstT=dtypes.int64)
        self._infer_shape = False
        for index, part in enumerate(raw.SplitV(value, lengths, 0, num_split=len(lengths))):
            self.write(index, part)
        return self

    def size(self, name: str | None = None) -> Tensor:
        return constant(len(self._items))

    def close(self, name: str | None = None) -> None:
        self._items = []

    pack, unpack = stack, unstack


TensorArray._eager_kind = EagerTensorArray
