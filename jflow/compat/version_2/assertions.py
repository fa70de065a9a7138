"""The assertions, which take a message where version 1 takes data."""

from __future__ import annotations

from jflow.compat.version_2.parameters import rearranged
from jflow.ops.host import assertions, numerics, type_assertions

_PAIR, _SIGN = "x y message summarize name", "x message summarize name"

assert_equal = rearranged(assertions.assert_equal, _PAIR)
assert_greater = rearranged(assertions.assert_greater, _PAIR)
assert_greater_equal = rearranged(assertions.assert_greater_equal, _PAIR)
assert_less = rearranged(assertions.assert_less, _PAIR)
assert_less_equal = rearranged(assertions.assert_less_equal, _PAIR)
assert_none_equal = rearranged(assertions.assert_none_equal, "x y summarize message name")
assert_near = rearranged(assertions.assert_near, "x y rtol atol message summarize name")
assert_negative = rearranged(assertions.assert_negative, _SIGN)
assert_non_negative = rearranged(assertions.assert_non_negative, _SIGN)
assert_non_positive = rearranged(assertions.assert_non_positive, _SIGN)
assert_positive = rearranged(assertions.assert_positive, _SIGN)
assert_rank = rearranged(type_assertions.assert_rank, "x rank message name")
assert_rank_at_least = rearranged(type_assertions.assert_rank_at_least, "x rank message name")
assert_rank_in = rearranged(type_assertions.assert_rank_in, "x ranks message name")
assert_scalar = rearranged(type_assertions.assert_scalar, "tensor message name")
verify_tensor_all_finite = rearranged(numerics.verify_tensor_all_finite, "x message name")
