"""slim's `tfexample_decoder`: from a serialised Example to named items, such as an image."""

from __future__ import annotations

import dataclasses
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.arguments import listed
from jflow.graph.composite import SparseTensor
from jflow.graph.tensor import Tensor
from jflow.layers.keras.arithmetic import to_dense
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.control.conditionals import cond
from jflow.ops.control.functional import map_fn
from jflow.ops.image import codecs
from jflow.ops.parsing.binary import decode_raw
from jflow.ops.parsing.features import parse_single_example
from jflow.ops.sparse.construction import sparse_tensor_to_dense


class ItemHandler:
    """Makes one item from the features named by `keys`."""

    def __init__(self, keys: Any) -> None:
        self.keys = listed(keys)

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define tensors_to_item.")


class ItemHandlerCallback(ItemHandler):
    def __init__(self, keys: Any, func: Any) -> None:
        super().__init__(keys)
        self._func = func

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Any:
        return self._func(keys_to_tensors)


class BoundingBox(ItemHandler):
    def __init__(self, keys: Any = None, prefix: str = "") -> None:
        if keys is not None and len(keys) != 4:
            raise ValueError(f"BoundingBox takes the keys of 4 sides, not {keys}.")
        super().__init__([prefix + key for key in keys or ("ymin", "xmin", "ymax", "xmax")])

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Tensor:
        sides = (keys_to_tensors[key] for key in self.keys)
        return raw.Pack([getattr(side, "values", side) for side in sides], axis=1)


class TensorHandler(ItemHandler):
    def __init__(
        self, tensor_key: str, shape_keys: Any = None, shape: Any = None, default_value: Any = 0
    ) -> None:
        if shape_keys and shape is not None:
            raise ValueError("Give shape_keys or shape, but not both.")
        super().__init__([tensor_key, *listed(shape_keys or [])])
        self._shape, self._default_value = shape, default_value

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Tensor:
        x, *sizes = (keys_to_tensors[key] for key in self.keys)
        if isinstance(x, SparseTensor):
            x = sparse_tensor_to_dense(x, self._default_value)
        shape = concat([reshape(to_dense(n), [-1]) for n in sizes], 0) if sizes else self._shape
        return x if shape is None else reshape(x, shape)


class LookupTensor(TensorHandler):
    """Gives what `table` has for each value of a feature."""

    def __init__(
        self,
        tensor_key: str,
        table: Any,
        shape_keys: Any = None,
        shape: Any = None,
        default_value: Any = "",
    ) -> None:
        super().__init__(tensor_key, shape_keys, shape, default_value)
        self._table = table

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Tensor:
        return self._table.lookup(super().tensors_to_item(keys_to_tensors))


class BackupHandler(ItemHandler):
    """Takes the item of `backup` where that of `handler` is empty."""

    def __init__(self, handler: ItemHandler, backup: ItemHandler) -> None:
        super().__init__(handler.keys + backup.keys)
        self._handlers = handler, backup

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Tensor:
        first, backup = self._handlers
        item = first.tensors_to_item(keys_to_tensors)
        return cond(
            raw.Size(item) > 0, lambda: item, lambda: backup.tensors_to_item(keys_to_tensors)
        )


@dataclasses.dataclass(eq=False)
class Image(ItemHandler):
    """Decodes by the content of the bytes, unless the format is "raw"."""

    image_key: str | None = None
    format_key: str | None = None
    shape: Any = None
    channels: int = 3
    dtype: Any = dtypes.uint8
    repeated: bool = False
    dct_method: str = ""

    def __post_init__(self) -> None:
        super().__init__([self.image_key or "image/encoded", self.format_key or "image/format"])

    def tensors_to_item(self, keys_to_tensors: dict[str, Any]) -> Tensor:
        encoded, kind = (keys_to_tensors[key] for key in self.keys)
        if self.repeated:
            return map_fn(lambda one: self._decode(one, kind), encoded, dtype=self.dtype)
        return self._decode(encoded, kind)

    def _decode(self, encoded: Tensor, kind: Tensor) -> Tensor:
        def compressed() -> Tensor:
            # DecodeJpeg recognises the other formats too.
            image = codecs.decode_jpeg(encoded, self.channels, dct_method=self.dct_method)
            return raw.Cast(image, DstT=self.dtype)

        is_raw = raw.Equal(kind, "raw") | raw.Equal(kind, "RAW")
        image = cond(is_raw, lambda: decode_raw(encoded, self.dtype), compressed)
        if self.shape is not None:
            return reshape(image, self.shape)
        image.set_shape([None, None, self.channels or None])
        return image


class TFExampleDecoder:
    def __init__(
        self, keys_to_features: dict[str, Any], items_to_handlers: dict[str, ItemHandler]
    ) -> None:
        self._features, self._handlers = keys_to_features, items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._handlers)

    def decode(self, serialized_example: Any, items: Any = None) -> list[Any]:
        example = parse_single_example(serialized_example, self._features)
        handlers = (self._handlers[item] for item in items or self._handlers)
        return [h.tensors_to_item({key: example[key] for key in h.keys}) for h in handlers]
