"""Building the module of an old `_pb2.py` file."""

from __future__ import annotations

from google.protobuf import descriptor_pool
from google.protobuf.internal import builder


def build_module(serialized: bytes, names: dict[str, object]) -> None:
    file = names["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(serialized)
    builder.BuildMessageAndEnumDescriptors(file, names)
    builder.BuildTopDescriptorsAndMessages(file, names["__name__"], names)
