"""`TensorArray`: a list of tensors that loops can write and read."""

from __future__ import annotations

import copy
from typing import Any, ClassVar

from jflow.graph import dtypes, raw, shapes, source, static
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike


def _of_any_length(rows: Tensor) -> Tensor:
    """Forget a length that TensorFlow does not know: a loop that starts here may rely on that."""
    rows._shape = rows._shape and (None, *rows._shape[1:])
    return rows


class TensorArray:
    """Each method that writes returns a new TensorArray, which later ops must use.

    >>> array = tf.TensorArray(tf.int32, 2).write(0, 7).write(1, 8)
    >>> tf.Session().run(array.stack()).tolist()
    [7, 8]
    """

    _eager_kind: ClassVar[type[TensorArray]]

    def __new__(cls, *args: Any, **kwargs: Any) -> TensorArray:
        is_eager = cls is TensorArray and (args or kwargs) and executing_eagerly()
        return super().__new__(cls._eager_kind if is_eager else cls)

    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if (handle is None) == (size is None):
            raise ValueError("A TensorArray needs either a size, or else a handle and a flow.")
        if handle is not None and flow is None:
            raise ValueError("A TensorArray made from a handle needs its flow too.")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.dynamic_size = self._dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        # A list, since what one write shows of the shape holds for every copy of the array.
        self._element_shape = [shapes.to_shape(element_shape)]
        self._size: Tensor | None = None
        self.handle: Any = handle
        self.flow: Any = flow
        self._name = tensor_array_name
        if handle is None:
            self._create(size, clear_after_read is None or bool(clear_after_read), name)
            # jflow's own loops write each element once, which makes their gradients cheaper.
            if get_default_graph()._scopes.in_function and source.is_called_by_user():
                self._make_list()
        else:
            with name_scope(name, "TensorArray", [handle, flow]):
                pass  # TensorFlow takes the name all the same.

    def _create(self, size: TensorLike, clear_after_read: bool, name: str | None) -> None:
        with name_scope(name, "TensorArray", [size]) as scope:
            self._size = convert(size, dtypes.int32, "size")
            self.handle, self.flow = raw.TensorArrayV3(
                self._size,
                dtype=self.dtype,
                element_shape=self._element_shape[0],
                dynamic_size=self.dynamic_size,
                clear_after_read=clear_after_read,
                identical_element_shapes=bool(self._infer_shape),
                tensor_array_name=self._name,
                name=scope,
            )

    def _make_list(self) -> None:
        """Let an element be read and written many times, as in TensorFlow's functions."""
        self.handle.op._attrs.update(_is_list=True, clear_after_read=False)

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._element_shape[0])

    def _with_flow(self, flow: Tensor) -> TensorArray:
        array = copy.copy(self)
        array.flow = flow
        return array

    def _learn_shape(self, shape: Any) -> None:
        if not shapes.compatible(self._element_shape[0], shape):
            raise ValueError(
                f"Inconsistent shapes: saw {shapes.show(shape)} but expected "
                f"{shapes.show(self._element_shape[0])}. Use infer_shape=False for ragged elements."
            )
        if self._infer_shape:
            self._element_shape[0] = shapes.merge(self._element_shape[0], shape)

    def _element(self, value: TensorLike) -> Tensor:
        tensor = convert(value, None, "value", self.dtype)
        if tensor.dtype.base_dtype is not self.dtype:
            raise ValueError(
                f"This TensorArray holds {self.dtype.name}, but '{tensor.name}' is "
                f"{tensor.dtype.base_dtype.name}. Use tf.cast, or give map_fn a dtype."
            )
        return tensor

    def identity(self) -> TensorArray:
        return self._with_flow(raw.Identity(self.flow))

    def grad(self, source: str, flow: Any = None, name: str | None = None) -> TensorArray:
        flow = self.flow if flow is None else flow
        array = copy.copy(self)
        array.handle, array.flow = raw.TensorArrayGradV3(
            self.handle, flow, source=source, name=name
        )
        return array

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        value = raw.TensorArrayReadV3(self.handle, index, self.flow, dtype=self.dtype, name=name)
        value.set_shape(self._element_shape[0])
        return value

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayWrite", [self.handle, index, value]):
            value = self._element(value)
            self._learn_shape(value._shape)
            return self._with_flow(raw.TensorArrayWriteV3(self.handle, index, value, self.flow))

    def stack(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayStack", [self.handle]):
            return _of_any_length(self.gather(raw.Range(0, self.size(), 1, name="range"), name))

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        shape = self._element_shape[0]
        rows = raw.TensorArrayGatherV3(
            self.handle, indices, self.flow, dtype=self.dtype, element_shape=shape, name=name
        )
        return _of_any_length(rows) if self.handle.op._attrs.get("element_shape") is None else rows

    def concat(self, name: str | None = None) -> Tensor:
        shape = self._element_shape[0]
        rest = shape[1:] if shape else None
        return raw.TensorArrayConcatV3(
            self.handle, self.flow, dtype=self.dtype, element_shape_except0=rest, name=name
        ).value

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayUnstack", [self.handle, value]):
            value = self._element(value)
            return self.scatter(raw.Range(0, raw.Shape(value)[0], 1, name="range"), value, name)

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        with name_scope(name, "TensorArrayScatter", [self.handle, indices, value]):
            value = self._element(value)
            self._learn_shape(value._shape[1:] if value._shape else None)
            return self._with_flow(raw.TensorArrayScatterV3(self.handle, indices, value, self.flow))

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArraySplit", [self.handle, value, lengths]):
            value, lengths = self._element(value), raw.Cast(lengths, DstT=dtypes.int64)
            known = static.fold(lengths)
            if known is not None and value._shape and len(set(known.tolist())) == 1:
                self._learn_shape((int(known[0]), *value._shape[1:]))
            return self._with_flow(raw.TensorArraySplitV3(self.handle, value, lengths, self.flow))

    def size(self, name: str | None = None) -> Tensor:
        if self._size is not None and not self.dynamic_size:
            return self._size
        return raw.TensorArraySizeV3(self.handle, self.flow, name=name)

    def close(self, name: str | None = None) -> Any:
        return raw.TensorArrayCloseV3(self.handle, name=name)

    # Their names before TensorFlow 1.0.
    pack = stack
    unpack = unstack
