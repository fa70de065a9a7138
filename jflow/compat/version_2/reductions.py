"""Reductions, without the old names of their parameters."""

from jflow.compat.version_2.parameters import rearranged
from jflow.ops.maths import reductions

_PARAMETERS = "input_tensor axis keepdims name"

reduce_all = rearranged(reductions.reduce_all, _PARAMETERS, keepdims=False)
reduce_any = rearranged(reductions.reduce_any, _PARAMETERS, keepdims=False)
reduce_logsumexp = rearranged(reductions.reduce_logsumexp, _PARAMETERS, keepdims=False)
reduce_max = rearranged(reductions.reduce_max, _PARAMETERS, keepdims=False)
reduce_mean = rearranged(reductions.reduce_mean, _PARAMETERS, keepdims=False)
reduce_min = rearranged(reductions.reduce_min, _PARAMETERS, keepdims=False)
reduce_prod = rearranged(reductions.reduce_prod, _PARAMETERS, keepdims=False)
reduce_sum = rearranged(reductions.reduce_sum, _PARAMETERS, keepdims=False)
