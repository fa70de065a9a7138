"""The mel scale, and cepstral coefficients of graph-built spectrograms."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import length_of
from jflow.ops.maths import casts
from jflow.ops.signal.cosines import dct

# The mel scale of the HTK toolkit is MEL_FACTOR * log(1 + hertz / MEL_CORNER).
MEL_FACTOR, MEL_CORNER = 1127.0, 700.0


def linear_to_mel_weight_matrix(
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Make a column for each triangular filter, evenly spaced in mels and peaking at one."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"Mel weights need a floating-point dtype, not {dtype!r}.")
    numbers = sample_rate, lower_edge_hertz, upper_edge_hertz
    _check_bands(*map(static.constant_value, (num_mel_bins, *numbers)))
    with name_scope(name, "linear_to_mel_weight_matrix", numbers) as scope:
        rate, lower, upper = (casts.cast(number, dtype) for number in numbers)
        bins = raw.ExpandDims(_mels(raw.LinSpace(0, rate / 2, num_spectrogram_bins)), 1)
        edges = raw.LinSpace(_mels(lower), _mels(upper), num_mel_bins + 2)
        starts, peaks, ends = edges[:-2], edges[1:-1], edges[2:]
        rising, falling = (bins - starts) / (peaks - starts), (ends - bins) / (ends - peaks)
        return raw.Maximum(raw.Minimum(rising, falling), 0, name=scope)


def _mels(hertz: Tensor) -> Tensor:
    return MEL_FACTOR * raw.Log1p(hertz / MEL_CORNER)


def _check_bands(count: Any, rate: Any, lower: Any, upper: Any) -> None:
    """Check whichever of the numbers are known."""
    if count is not None and count <= 0:
        raise ValueError(f"num_mel_bins must be positive, not {count}.")
    if None not in (lower, upper) and not 0 <= lower < upper:
        raise ValueError(f"lower_edge_hertz must be in [0, {upper}), not {lower}.")
    if None not in (rate, upper) and upper > rate / 2:
        raise ValueError(f"upper_edge_hertz is {upper}, above half the sample_rate of {rate}.")


def mfccs_from_log_mel_spectrograms(
    log_mel_spectrograms: TensorLike, name: str | None = None
) -> Tensor:
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert(log_mel_spectrograms, dtypes.float32)
        if x._shape and x._shape[-1] == 0:
            raise ValueError(f"MFCCs need at least one mel bin, but got {x!r}.")
        return dct(x) * raw.Rsqrt(2 * casts.cast(length_of(x, -1), dtypes.float32))
