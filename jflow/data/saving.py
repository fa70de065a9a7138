"""An iterator's position as bytes, which hold only data.

They are the line `jflow iterator VERSION`, then a message of `distributed/hosts/messages.py`: a
line of JSON, and the arrays that it refers to. In the JSON, null, booleans, numbers, strings and
lists stand for themselves. Any other value is an object whose only key names its kind.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.data.blocks import END, Block, boxed
from jflow.data.kernels.sources import InMemory, in_memory
from jflow.data.streams import Source, State
from jflow.distributed import messages
from jflow.graph import errors

VERSION = 1
_START = b"jflow iterator "

# With its headers, a position must fit in a protobuf message.
_MOST_BYTES = (1 << 31) - 1024

Json = Any


def encode(state: State) -> bytes:
    arrays: dict[int, tuple[int, object]] = {}

    def stored(value: object) -> int:
        return arrays.setdefault(id(value), (len(arrays), value))[0]

    tree = _encoded(state, stored)
    message = messages.pack(tree, (array for _, array in arrays.values()))
    if len(message) > _MOST_BYTES:
        problem = (
            f"cannot save a position of {len(message)} bytes, which is more than a string tensor "
            "takes.\nShuffle before decoding, use smaller buffers, or give cache() a file name."
        )
        raise errors.ResourceExhaustedError(None, None, problem)
    return b"%s%d\n%s" % (_START, VERSION, message)


def _encoded(value: Any, stored: Callable[[object], int]) -> Json:
    def each(items: Any) -> list[Json]:
        return [_encoded(item, stored) for item in items]

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject and not all(isinstance(item, bytes) for item in value.flat):
            return {"variants": [value.shape, each(value.flat)]}
        return {"array": stored(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, bytes):
        return {"bytes": stored(value)}
    if isinstance(value, tuple | set):
        return {"set" if isinstance(value, set) else "tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": list(map(each, value.items()))}
    if isinstance(value, Block):
        return {"block": [each(value.columns), value.size]}
    if isinstance(value, errors.OpError):
        return {"error": [value.error_code, value.message]}
    if isinstance(value, Source) and isinstance(value.stream, InMemory):
        return {"dataset": _encoded(value.stream.block, stored)}
    kind = type(value).__name__
    if isinstance(value, Source):
        kind = f"{value.op.type} '{value.op.name}'"
    problem = (
        f"cannot save a pipeline that has a {kind} as an element.\n"
        "Build each dataset in the flat_map or interleave that reads it."
    )
    raise errors.UnimplementedError(None, None, problem)


def decode(data: object) -> State:
    """Read a position. Damage raises any of Python's errors for a bad value or index."""
    if not isinstance(data, bytes) or not data.startswith(_START):
        problem = (
            "cannot read this position: jflow did not save it, and cannot read TensorFlow's.\n"
            "Restore without the iterator."
        )
        raise errors.InvalidArgumentError(None, None, problem)
    line, _, message = data.partition(b"\n")
    if (version := int(line.removeprefix(_START))) != VERSION:
        problem = f"cannot read a position of version {version}.\nUpgrade jflow."
        raise errors.UnimplementedError(None, None, problem)
    tree, arrays = messages.unpack(message)
    return _decoded(tree, [array.copy() for array in arrays])


def _decoded(tree: Json, arrays: Sequence[np.ndarray]) -> Any:
    if isinstance(tree, list):
        return [_decoded(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind in ("array", "bytes"):
        return arrays[content] if kind == "array" else arrays[content].item()
    return _KINDS[kind](_decoded(content, arrays))


def _variants(shape: list[int], items: list[object]) -> np.ndarray:
    return np.array([boxed(item).reshape(1) for item in items], object).reshape(shape)


def _error(code: int, message: str) -> errors.OpError:
    return errors.exception_type_from_error_code(code)(None, None, message, code)


_KINDS: dict[str, Callable[[Any], object]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "block": lambda parts: Block(*parts) if parts[1] else END,
    "dataset": in_memory,
    "variants": lambda parts: _variants(*parts),
    "error": lambda parts: _error(*parts),
}
