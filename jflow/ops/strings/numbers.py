"""Writing numbers as strings, and reading them back."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from jflow.formats import arrow_strings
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
# From this many strings on, Arrow's fixed costs are repaid.
_MANY = 500
# The bits of a float64 that a float32 lacks, and what they are half way between two float32s.
_EXTRA_BITS, _HALF_WAY = 2**29 - 1, 2**28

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
    found = arrow_strings.numbers(pack(x), out_type._numpy, False) if x.size >= _MANY else None
    if found is None:
        found = read_numbers(x.ravel().tolist(), out_type, "element {}".format)
    return found.reshape(x.shape)


def read_packed(texts: Packed, dtype: DType) -> np.ndarray | None:
    """Convert spans that are in order, or give None if one is bad. Empty ones have no set value."""
    if (values := arrow_strings.numbers(texts, dtype._numpy, True)) is not None:
        return values
    values, is_given = np.empty(len(texts.starts), dtype._numpy), texts.starts < texts.ends
    given = unpack(texts.data, texts.starts[is_given], texts.ends[is_given]).tolist()
    try:
        values[is_given] = read_numbers(given, dtype, str)
    except errors.InvalidArgumentError:
        return None
    return values


def read_numbers(texts: list[bytes], dtype: DType, place: Callable[[int], str]) -> np.ndarray:
    """Convert `texts`, or raise an error in which `place(index)` says where the bad one is."""
    values = _read(texts, dtype, place)
    if dtype is not dtypes.float32:
        return values
    # Rounding twice goes wrong only where the first rounding ends half way.
    for at in (values.view(np.int64) & _EXTRA_BITS == _HALF_WAY).nonzero()[0].tolist():
        if not _HEXADECIMAL.fullmatch(texts[at]):
            side = Decimal(texts[at].decode()).compare(Decimal(values[at]))
            values[at] += int(side) * abs(np.spacing(values[at]))
    return values.astype(np.float32)


def _read(texts: list[bytes], dtype: DType, place: Callable[[int], str]) -> np.ndarray:
    read, wide = (int, dtype._numpy) if dtype.is_integer else (float, np.dtype(np.float64))
    # Python allows underscores between digits, and TensorFlow does not.
    if b"_" not in b"".join(texts):
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(map(read, texts), wide, len(texts))
    values = np.empty(len(texts), wide)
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
