"""An iterator's position as an entry of a checkpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jflow.graph import dtypes, raw
from jflow.graph.operation import Operation
from jflow.graph.saveable import SaveableObject, SaveSpec
from jflow.graph.tensor import Tensor

if TYPE_CHECKING:
    from jflow.data.iterator import Iterator


class IteratorSaveable(SaveableObject):
    """Stores a string, where TensorFlow stores a variant that only it can read."""

    def __init__(self, resource: Tensor, name: str | None = None) -> None:
        state = raw.SerializeTensor(raw.SerializeIterator(resource))
        spec = SaveSpec(state, "", f"{name}_STATE" if name else f"{resource.name}-state")
        super().__init__(resource, [spec], name or resource.name)

    def restore(self, restored_tensors: list[Tensor], restored_shapes: object) -> Operation:
        state = raw.ParseTensor(restored_tensors[0], out_type=dtypes.variant)
        return raw.DeserializeIterator(self.op, state)


def make_saveable_from_iterator(iterator: Iterator) -> SaveableObject:
    """Make an entry for a Saver's `var_list`, or for the collection `SAVEABLE_OBJECTS`.

    The dataset itself is not saved, so run the iterator's initializer before a restore.
    """
    return IteratorSaveable(iterator._iterator_resource)
