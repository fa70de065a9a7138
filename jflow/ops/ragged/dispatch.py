"""Letting ordinary functions, such as `tf.add` and `tf.concat`, take ragged tensors.

Each is replaced in its module by one that first tries the dense form, which refuses a ragged
argument. So a call without one costs nothing more.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType

from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Operators, TensorLike
from jflow.ops.arrays import expanding, filling, gathering, grouping, masking, measuring, reshaping
from jflow.ops.arrays import joining as dense_joining
from jflow.ops.host import numerics
from jflow.ops.maths import (
    binary,
    casts,
    clipping,
    complex_numbers,
    logic,
    segments,
    special,
    unary,
)
from jflow.ops.maths import reductions as dense_reductions
from jflow.ops.parsing import binary as decoding
from jflow.ops.ragged import gathering as picking
from jflow.ops.ragged import joining, reductions
from jflow.ops.ragged.broadcasting import broadcast
from jflow.ops.ragged.construction import map_flat_values
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows, is_ragged, nested, positive_axis
from jflow.ops.strings import editing, hashing, numbers, regexes
from jflow.ops.strings import joining as string_joining

Function = Callable[..., TensorLike]
Form = Callable[[Function, dict[str, TensorLike]], TensorLike]
"""The ragged form of a function. It gets the dense form, and the arguments by name."""


def _holds_ragged(value: object) -> bool:
    return any(map(is_ragged, value)) if isinstance(value, list | tuple) else is_ragged(value)


def dispatching(dense: Function, form: Form) -> Function:
    signature = inspect.signature(dense)

    @functools.wraps(dense)
    def function(*args: object, **kwargs: object) -> TensorLike:
        try:
            return dense(*args, **kwargs)
        except (TypeError, ValueError):
            if not any(map(_holds_ragged, (*args, *kwargs.values()))):
                raise
        given = dict(signature.bind(*args, **kwargs).arguments)
        with name_scope(given.pop("name", None) or f"Ragged_{dense.__name__}"):
            return form(dense, given)

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _each_value(dense: Function, given: dict[str, TensorLike]) -> Rows:
    return map_flat_values(dense, **given)


def each_pair(dense: Function, given: dict[str, TensorLike]) -> Rows:
    (first, x), (second, y) = given.items()
    typed = (z for z in (x, y) if isinstance(z, RaggedTensor | Operators))
    dtype = next((z.dtype for z in typed), None)  # type: ignore[union-attr]
    x, y, splits = broadcast(as_rows(x, None, dtype), as_rows(y, None, dtype))
    return nested(dense(**{first: x, second: y}), splits)


def _one_hot(dense: Function, given: dict[str, TensorLike]) -> Rows:
    indices = as_rows(given["indices"])
    if given.get("axis") not in (None, -1):
        rank = indices.shape.ndims
        given["axis"] = positive_axis(given["axis"], rank and rank + 1) - indices.ragged_rank  # type: ignore[union-attr]
        if given["axis"] < 1:
            raise ValueError("The axis of one_hot must come after the ragged axes.")
    return map_flat_values(dense, **given)


def _own(function: Function) -> Form:
    return lambda dense, given: function(**given)


def _install(module: ModuleType, forms: Mapping[str, Form]) -> None:
    for name, form in forms.items():
        dense = getattr(module, name)
        function = dispatching(dense, form)
        for alias in [key for key, value in vars(module).items() if value is dense]:
            setattr(module, alias, function)


_OF_EACH_VALUE = {
    binary: "add_n",
    casts: "saturate_cast",
    clipping: "clip_by_value",
    complex_numbers: "angle conj imag real",
    decoding: "decode_compressed",
    editing: "decode_base64 encode_base64 string_length string_strip substr",
    filling: "ones_like zeros_like",
    hashing: "string_to_hash_bucket string_to_hash_bucket_fast string_to_hash_bucket_strong",
    logic: "invert is_finite is_inf is_nan logical_not",
    numbers: "as_string string_to_number",
    numerics: "check_numerics",
    regexes: "regex_full_match regex_replace",
    special: "digamma erf erfc lgamma",
    string_joining: "string_join",
    unary: """
        abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor log log1p log_sigmoid
        negative reciprocal rint round rsqrt sign sin sinh sqrt square tan
    """,
}
_OF_EACH_PAIR = {
    binary: """
        add atan2 div div_no_nan divide floor_div floordiv floormod maximum minimum multiply pow
        realdiv squared_difference subtract truediv truncatediv truncatemod
    """,
    complex_numbers: "complex",
    logic: """
        bitwise_and bitwise_or bitwise_xor equal greater greater_equal left_shift less less_equal
        logical_and logical_or logical_xor not_equal right_shift
    """,
}
_OF_THEIR_OWN: dict[ModuleType, Mapping[str, Function]] = {
    dense_joining: {"concat": joining.concat, "stack": joining.stack},
    dense_reductions: reductions.REDUCTIONS,
    filling: {"tile": joining.tile},
    gathering: {
        "batch_gather": picking.batch_gather,
        "gather": picking.gather,
        "gather_nd": picking.gather_nd,
    },
    grouping: {"dynamic_partition": picking.dynamic_partition},
    masking: {"where": picking.where},
    measuring: {"rank": joining.rank, "size": joining.size},
    reshaping: {"expand_dims": joining.expand_dims, "squeeze": joining.squeeze},
    segments: reductions.SEGMENTS,
    string_joining: {"reduce_join": reductions.reduce_join},
}

for _table, _form in ((_OF_EACH_VALUE, _each_value), (_OF_EACH_PAIR, each_pair)):
    for _module, _names in _table.items():
        _install(_module, dict.fromkeys(_names.split(), _form))
for _module, _functions in _OF_THEIR_OWN.items():
    _install(_module, {name: _own(function) for name, function in _functions.items()})
_install(expanding, {"one_hot": _one_hot})
