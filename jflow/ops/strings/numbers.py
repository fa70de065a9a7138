"""Writing numbers as strings, and reading them back."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.formats import decimals
from jflow.formats.packed_strings import Packed, pack, unpack
from jflow.graph import dtypes, errors, raw
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import each, encoded, quoted, strings

_HEXADECIMAL = re.compile(rb"\s*[+-]?0x[0-9a-f]+\s*", re.IGNORECASE)
# From this many strings on, NumPy's fixed costs are repaid.
_MANY_FLOATS, _MANY_INTEGERS = 700, 1500

no_gradient("AsString", "StringToNumber")


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Format each number or boolean as a string, by default with six decimals for floats."""
    style = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return raw.AsString(input, width=width, fill=fill, name=name, **style)


@kernel("AsString", shape=unchanged, elementwise=True)
def _as_string(
    cx: Context,
    x: Array,
    *,
    precision: int,
    scientific: bool,
    shortest: bool,
    width: int,
    fill: str,
) -> Array:
    kind = x.dtype.kind
    cx.require(
        kind in "fc" or not (scientific or shortest or precision >= 0),
        "can use precision, scientific and shortest only for floating-point numbers.",
    )
    cx.require(not (scientific and shortest), "cannot use both scientific and shortest.")
    if kind == "b":
        return each(lambda flag: b"true" if flag else b"false", x)
    form = b"%"
    if width >= 0:
        cx.require(fill in ("", *" +-0#"), f"cannot fill with {fill!r}. Use '0' or ' '.")
        form += encoded(fill) + b"%d" % width
    if precision >= 0:
        form += b".%d" % precision
    form += b"d" if kind == "i" else b"g" if shortest else b"e" if scientific else b"f"
    if kind == "c":
        return each(lambda z: b"(%s,%s)" % (form % z.real, form % z.imag), x)
    if kind == "f" and form.startswith(b"%0"):
        # C pads infinity and NaN with spaces.
        return each(lambda v: (form if np.isfinite(v) else b"%" + form[2:]) % v, x)
    lines = (form + b"\n") * x.size % tuple(x.ravel().tolist())
    return strings(lines.split(b"\n")[:-1], x.shape)


def string_to_number(
    string_tensor: TensorLike = None,
    out_type: Any = dtypes.float32,
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    """Parse each string, by default as a float32; one that is not a number fails the run."""
    texts = renamed("input", input, "string_tensor", string_tensor)
    return raw.StringToNumber(texts, out_type=out_type, name=name)


@kernel("StringToNumber", shape=unchanged, elementwise=True)
def _to_number(cx: Context, x: Array, *, out_type: DType) -> Array:
    is_large = x.size >= (_MANY_INTEGERS if out_type.is_integer else _MANY_FLOATS)
    if is_large and (found := read_packed(pack(x), out_type)) is not None:
        return found.reshape(x.shape)
    return read_numbers(x.ravel().tolist(), out_type, "element {}".format).reshape(x.shape)


def read_packed(texts: Packed, dtype: DType, allows_empty: bool = False) -> np.ndarray | None:
    """Convert many strings at once, or give None if one is bad. An empty one has no set value."""
    values, is_read = decimals.read_decimals(texts, dtype.is_integer)
    wide, values = values, values.astype(dtype._numpy, copy=False)
    if dtype.is_integer:
        is_read &= values == wide
    if allows_empty:
        is_read |= texts.starts == texts.ends
    if len(rest := (~is_read).nonzero()[0]):
        others = unpack(texts.data, texts.starts[rest], texts.ends[rest]).tolist()
        try:
            values[rest] = read_numbers(others, dtype, str)
        except errors.InvalidArgumentError:
            return None
    return values


def read_numbers(texts: list[bytes], dtype: DType, place: Callable[[int], str]) -> np.ndarray:
    """Convert `texts`, or raise an error in which `place(index)` says where the bad one is."""
    read = int if dtype.is_integer else float
    # Python allows underscores between digits, and TensorFlow does not.
    if b"_" not in b"".join(texts):
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(map(read, texts), dtype._numpy, len(texts))
    values = np.empty(len(texts), dtype._numpy)
    for index, text in enumerate(texts):
        try:
            is_hexadecimal = read is float and _HEXADECIMAL.fullmatch(text)
            values[index] = int(text, 16) if is_hexadecimal else read(text.replace(b"_", b"?"))
        except (ValueError, OverflowError):
            raise errors.invalid(
                f"cannot read {quoted(text)} as {dtype.name}, in {place(index)}.\n"
                "Correct the value, skip the line if it is a header, or ask for another dtype."
            ) from None
    return values
