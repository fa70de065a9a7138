"""Building the module of an old `_pb2.py` file, or of one that uses TensorFlow's messages."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from google.protobuf import descriptor, descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder


def build_module(serialized: bytes, names: dict[str, object]) -> None:
    file = names["DESCRIPTOR"] = add_file(serialized)
    builder.BuildMessageAndEnumDescriptors(file, names)
    builder.BuildTopDescriptorsAndMessages(file, names["__name__"], names)


def add_file(serialized: bytes) -> descriptor.FileDescriptor:
    """Add a file to the pool. jflow's messages have other full names, which it then refers to."""
    file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
    theirs = [path for path in file.dependency if path.startswith("tensorflow/core/")]
    if not theirs:
        return descriptor_pool.Default().AddSerializedFile(serialized)
    modules = [path.replace("/", ".").removesuffix(".proto") + "_pb2" for path in theirs]
    imported = list(map(importlib.import_module, modules))
    needed = dict.fromkeys(path for path in file.dependency if path not in theirs)
    for owner, field in _type_names(file):
        path = getattr(owner, field).removeprefix(".tensorflow.").removeprefix("error.")
        outer, dot, inner = path.partition(".")
        found = next((getattr(m, outer) for m in imported if outer and hasattr(m, outer)), None)
        if found is not None:
            setattr(owner, field, f".{found.DESCRIPTOR.full_name}{dot}{inner}")
            needed[found.DESCRIPTOR.file.name] = None
    file.dependency[:] = needed
    file.ClearField("public_dependency")
    return descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


def _type_names(file: descriptor_pb2.FileDescriptorProto) -> Iterator[tuple[object, str]]:
    messages = list(file.message_type)
    for message in messages:
        messages += message.nested_type
        yield from ((field, "type_name") for field in message.field)
    for service in file.service:
        yield from ((m, end) for m in service.method for end in ("input_type", "output_type"))
