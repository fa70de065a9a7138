"""Reading, writing and listing whole files inside the graph."""

from __future__ import annotations

import os

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import strings
from jflow.platform import file_io, storage
from jflow.platform.paths import file_errors

no_gradient("ReadFile", "WriteFile", "MatchingFiles")


def _scalars(*operands: Operand) -> Shape:
    for operand in operands:
        shape_rules.with_rank(operand, 0)
    return ()


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """Give all the bytes of a file as a string scalar, read when the op runs."""
    return raw.ReadFile(filename, name=name)


@kernel("ReadFile", shape=_scalars, stateful=True, read_only=True)
def _read_file(cx: Context, filename: Array) -> Array:
    with file_errors(filename.item()) as path, storage.open_file(path, "rb", 0) as file:
        return strings([file.read()], ())


def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> Operation:
    """Make an op that replaces a file's contents with a string, creating any missing folders."""
    return raw.WriteFile(filename, contents, name=name)


@kernel("WriteFile", shape=_scalars, always_runs=True)
def _write_file(cx: Context, filename: Array, contents: Array) -> tuple[()]:
    with file_errors(filename.item()) as path:
        file_io.makedirs(os.path.dirname(path))
        with storage.open_file(path, "wb") as file:
            file.write(contents.item())
    return ()


def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """Give a vector of the paths that match one or more glob patterns when the op runs."""
    return raw.MatchingFiles(pattern, name=name)


@kernel("MatchingFiles", shape=lambda pattern: (None,), stateful=True)
def _matching_files(cx: Context, patterns: Array) -> Array:
    cx.require(patterns.ndim <= 1, "needs one pattern or a vector of them.")
    found = (path for pattern in patterns.flat for path in file_io.glob(pattern))
    return strings(sorted(map(os.fsencode, found)))
