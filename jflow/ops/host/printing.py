"""Print, tf.print and the clock."""

from __future__ import annotations

import pprint
import re
import sys
import time
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, nest, raw, shape_rules
from jflow.graph.composite import SparseTensor, is_tensor
from jflow.graph.context import Array, Context, Ref
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.host import display
from jflow.ops.ragged.tensor import RaggedTensor
from jflow.platform import logging
from jflow.platform.gfile import GFile

no_gradient("StringFormat", "Timestamp")

_SLOT = re.compile("\0([0-9]+)\0")


def print_and_return(
    input_: TensorLike,
    data: list[TensorLike],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `input_`, and write `data` to `sys.stderr` whenever that is computed."""
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


@kernel(
    "Print",
    shape=shape_rules.unchanged,
    host=True,
    state=lambda op: np.zeros((), np.int64),
    allows_saving=True,
)
def _print(
    cx: Context,
    calls: Ref,
    x: Array,
    data: list[Array],
    *,
    message: str,
    first_n: int,
    summarize: int,
) -> Array:
    earlier = calls.read()
    if first_n < 0 or earlier < first_n:
        calls.write(np.asarray(earlier + 1))
        shown = "".join(f"[{display.first_entries(value, summarize)}]" for value in data)
        _write("stderr", f"{message}{shown}\n")
    return x


@gradient("Print")
def _print_gradient(op: Operation, grad: Any) -> Any:
    return [grad] + [None] * (len(op.inputs) - 1)


class _Slot:
    """Stands for a tensor while the structure around it is laid out."""

    def __init__(self, value: Any, tensors: list[Any]) -> None:
        def mark(tensor: Any) -> str:
            tensors.append(tensor)
            return f"\0{len(tensors) - 1}\0"

        if isinstance(value, RaggedTensor):
            values, splits = _Slot(value.values, tensors), mark(value.row_splits)
            self._text = f"tf.RaggedTensor(values={values}, row_splits={splits})"
        elif isinstance(value, SparseTensor):
            parts = map(mark, (value.indices, value.values, value.dense_shape))
            self._text = "'SparseTensor(indices={}, values={}, shape={})'".format(*parts)
        else:
            self._text = mark(value)

    def __repr__(self) -> str:
        return self._text


def _layout(value: Any, tensors: list[Any]) -> str:
    if isinstance(value, str):
        return value
    if any(map(is_tensor, nest.flatten(value))):
        value = nest.map_structure(lambda x: _Slot(x, tensors) if is_tensor(x) else x, value)
    return pprint.pformat(value)


def print_(
    *inputs: Any,
    output_stream: Any = None,
    name: str | None = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    **kwargs: Any,
) -> Operation:
    """Make an op that prints tensors, and Python values and structures that may hold them."""
    if kwargs:
        raise ValueError(f"Unrecognized keyword arguments for tf.print: {', '.join(kwargs)}.")
    stream = _stream_name(output_stream)
    only: Any = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Operators) else None
    if only is not None and only.dtype.base_dtype == dtypes.string and only.shape.ndims == 0:
        return raw.PrintV2(only, output_stream=stream, end=end, name=name)
    tensors: list[Any] = []
    template = sep.join(_layout(value, tensors) for value in inputs)
    placeholder = "{}"
    while placeholder in template:
        placeholder = f"{{_{placeholder[1:]}"
    ordered = [convert(tensors[int(index)]) for index in _SLOT.findall(template)]
    template = _SLOT.sub(placeholder, template)
    text = string_format(template, ordered, placeholder, summarize, name and f"{name}_format")
    return raw.PrintV2(text, output_stream=stream, end=end, name=name)


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    known = {
        "stderr": (None, sys.stderr, sys.__stderr__),
        "stdout": (sys.stdout, sys.__stdout__),
        "log(info)": (logging.info, logging.INFO),
        "log(warning)": (logging.warning, logging.WARN),
        "log(error)": (logging.error, logging.ERROR),
    }
    for name, spellings in known.items():
        if stream in spellings:
            return name
    raise ValueError(
        f"tf.print cannot write to {stream!r}. Use sys.stdout, sys.stderr, tf.logging.info, "
        "tf.logging.warning, tf.logging.error, or a path that starts with file://."
    )


def _write(stream: str, text: str) -> None:
    if stream.startswith("file://"):
        with GFile(stream, "a") as file:
            file.write(text)
    elif stream in ("stdout", "stderr", "log(info)", "log(warning)", "log(error)"):
        # The log streams are those of TensorFlow's C++ side, which tf.logging does not filter.
        print(text, end="", file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)
    else:
        raise errors.invalid(f"cannot write to the unknown stream '{stream}'.")


@kernel(
    "PrintV2",
    shape=lambda text: shape_rules.with_rank(text, 0),
    host=True,
    allows_saving=True,
    always_runs=True,
)
def _print_v2(cx: Context, text: Array, *, output_stream: str, end: str) -> tuple[()]:
    _write(output_stream, np.asarray(text, object).item().decode(errors="replace") + end)
    return ()


def string_format(
    template: str,
    inputs: Any,
    placeholder: str = "{}",
    summarize: int = 3,
    name: str | None = None,
) -> Tensor:
    """Put the text of each tensor in place of a `placeholder` in `template`."""
    inputs = [inputs] if is_tensor(inputs) else inputs
    settings = {"template": template, "placeholder": placeholder, "summarize": summarize}
    return raw.StringFormat(inputs, name=name, **settings)


def _format_shape(inputs: list[Operand], *, template: str, placeholder: str) -> Shape:
    if (count := template.count(placeholder)) != len(inputs):
        raise ValueError(f"has {count} placeholders in its template, but {len(inputs)} tensors.")
    return ()


@kernel("StringFormat", shape=_format_shape, host=True)
def _string_format(
    cx: Context, inputs: list[Array], *, template: str, placeholder: str, summarize: int
) -> Array:
    values = [display.edges(value, summarize) for value in inputs] + [""]
    text = "".join(piece + value for piece, value in zip(template.split(placeholder), values))
    return np.array(text.encode(), object)


def timestamp(name: str | None = None) -> Tensor:
    """Give the seconds since 1970 at the moment when this op runs."""
    return raw.Timestamp(name=name)


@kernel("Timestamp", shape=shape_rules.scalar, host=True)
def _timestamp(cx: Context) -> Array:
    return np.float64(time.time())
