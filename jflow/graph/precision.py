"""The precisions in which float32 products can be computed, and how XLA is asked for each."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from jflow.graph import dtypes

SWITCH = "JFLOW_PRECISION"
"""The default for `Session(precision=...)`."""

FLOAT32, TF32, BFLOAT16 = "float32", "tf32", "bfloat16"

MANTISSA_BITS = {FLOAT32: 23, TF32: 10, BFLOAT16: 7}

ROUNDED = "_precision"
"""The attribute of a product whose operands have been rounded, so that less arithmetic is exact."""

RESULT_ROUNDED = "bfloat16 result"
"""A value of that attribute, for a product whose result will be rounded to bfloat16 as well."""

# For convolutions JAX ignores the last two, so `backends/xla/exact.py` casts the operands.
_JAX_NAMES = {
    FLOAT32: "highest",
    TF32: "tensorfloat32",
    BFLOAT16: "BF16_BF16_F32",
    RESULT_ROUNDED: "BF16_BF16_BF16",
}


def requested(
    platform: str, multiplies: bool, attrs: Mapping[str, object]
) -> contextlib.AbstractContextManager[object]:
    """Set the precision of every product that JAX traces for one op, however deeply it is nested.

    Left alone, an accelerator would round float32 operands to 11 bits or fewer. A program that has
    set `jax_default_matmul_precision` keeps its choice for the ops that no pass has rounded.
    """
    import jax

    is_narrow = multiplies and attrs.get("T") in (dtypes.float16, dtypes.bfloat16)
    is_chosen = ROUNDED not in attrs and jax.config.jax_default_matmul_precision is not None
    if platform == "cpu" or is_narrow or is_chosen:
        return contextlib.nullcontext()
    return jax.default_matmul_precision(_JAX_NAMES[str(attrs.get(ROUNDED, FLOAT32))])
