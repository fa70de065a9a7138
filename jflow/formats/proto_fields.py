"""Single fields of any protobuf message, as the lists of values that are on the wire."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from jflow.formats import protos

Value = bytes | float

_Kind = descriptor_pb2.FieldDescriptorProto
_ON_THE_WIRE = {
    _Kind.TYPE_MESSAGE: _Kind.TYPE_BYTES,
    _Kind.TYPE_STRING: _Kind.TYPE_BYTES,
    _Kind.TYPE_ENUM: _Kind.TYPE_INT32,
}
# By protobuf's CPPTYPE: int32, int64, uint32, uint64, double, float, bool, enum, string, message.
_DTYPES = (
    ("int32", "int64"),
    ("int64",),
    ("uint32", "uint64"),
    ("uint64",),
    ("float64",),
    ("float32", "float64"),
    ("bool",),
    ("int32",),
    ("string",),
    ("string",),
)


def find_message(name: str, descriptor_set: bytes | None) -> Descriptor:
    """Look in a `FileDescriptorSet`, or else among the messages that the process has loaded."""
    pool = descriptor_pool.Default()
    if descriptor_set is not None:
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file:
            pool.Add(file)
    elif name.startswith("tensorflow.") and hasattr(protos, own := name.partition(".")[2]):
        return getattr(protos, own).DESCRIPTOR
    return pool.FindMessageTypeByName(name)


def from_text(message: Descriptor, text: bytes) -> bytes:
    """Give the binary form of a message in protobuf's text format."""
    return text_format.Parse(text, message_factory.GetMessageClass(message)()).SerializeToString()


@dataclasses.dataclass(frozen=True)
class Field:
    """A field that is read as if it were repeated, so that even a stored default is seen."""

    descriptor: FieldDescriptor

    @classmethod
    def named(cls, message: Descriptor, name: str) -> Field:
        """Find a field, or an extension by its full name."""
        found = message.fields_by_name.get(name)
        return cls(found or message.file.pool.FindExtensionByName(name))

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The names of the dtypes that can stand for it."""
        return _DTYPES[self.descriptor.cpp_type - 1]

    @property
    def is_repeated(self) -> bool:
        """Whether a message may have more than one value."""
        return isinstance(self.descriptor.default_value, list)

    @property
    def default(self) -> Value:
        """What stands for a missing value."""
        value = self.descriptor.default_value or (b"" if self.dtypes == ("string",) else 0)
        return value.encode() if isinstance(value, str) else value

    @functools.cached_property
    def _holder(self) -> type[Message]:
        file, real = descriptor_pb2.FileDescriptorProto(name="holder"), self.descriptor
        file.message_type.add(name="Holder").field.add(
            name="values",
            number=real.number,
            label=_Kind.LABEL_REPEATED,
            type=_ON_THE_WIRE.get(real.type, real.type),
            options={"packed": real.is_packed},
        )
        (pool := descriptor_pool.DescriptorPool()).Add(file)
        return message_factory.GetMessageClass(pool.FindMessageTypeByName("Holder"))

    def read(self, serialized: bytes) -> Sequence[Value]:
        """Give its values in a message. Of a field that does not repeat, the last one counts."""
        return self._holder.FromString(serialized).values[0 if self.is_repeated else -1 :]

    def write(self, values: list[Value]) -> bytes:
        """Give the bytes of a message that has only these values."""
        return self._holder(values=values).SerializeToString()
