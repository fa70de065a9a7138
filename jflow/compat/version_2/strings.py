"""Strings, and parsing them."""

from __future__ import annotations

from jflow.compat.version_2.parameters import rearranged
from jflow.graph import raw
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.parsing import binary, csv, features
from jflow.ops.ragged.tensor import Rows
from jflow.ops.strings import editing, hashing, joining, numbers, splitting

_EXAMPLE = "serialized features example_names name"

string_length = rearranged(editing.string_length, "input unit name")
substr = rearranged(editing.substr, "input pos len unit name")
reduce_join = rearranged(joining.reduce_join, "inputs axis keepdims separator name")
string_to_hash_bucket = rearranged(hashing.string_to_hash_bucket, "input num_buckets name")
string_to_number = rearranged(numbers.string_to_number, "input out_type name")
parse_example = rearranged(features.parse_example, _EXAMPLE)
parse_single_example = rearranged(features.parse_single_example, _EXAMPLE)
decode_csv = rearranged(
    csv.decode_csv,
    "records record_defaults field_delim use_quote_delim na_value select_cols name",
)


def split(
    input: TensorLike, sep: TensorLike = None, maxsplit: int = -1, name: str | None = None
) -> Rows:
    """Give each string a ragged row of its tokens."""
    return splitting.split(input, sep, maxsplit, "RaggedTensor", name=name)


def decode_raw(
    input_bytes: TensorLike,
    out_type: DType,
    little_endian: bool = True,
    fixed_length: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """Read strings' bytes as numbers, after padding or cutting each to any `fixed_length`."""
    if fixed_length is None:
        return binary.decode_raw(input_bytes, out_type, little_endian, name)
    return raw.DecodePaddedRaw(
        input_bytes, fixed_length, out_type=out_type, little_endian=little_endian, name=name
    )
