"""librosa 0.6 and 0.7, which padded a signal with its reflection."""

from __future__ import annotations

from collections.abc import Callable

import librosa
import numpy as np
from scipy.io import wavfile

from jflow_2019 import table
from jflow_2019.signatures import old_form


def _reflecting(path: str, order: str) -> Callable[..., np.ndarray]:
    def old(*arguments: object, pad_mode: str = "reflect", **options: object) -> np.ndarray:
        function = old_form(table.attribute(librosa, path), order=order.split())  # type: ignore[arg-type, var-annotated]
        return function(*arguments, pad_mode=pad_mode, **options)

    return old


stft = _reflecting("stft", "y n_fft hop_length win_length window center dtype")
melspectrogram = _reflecting("feature.melspectrogram", "y sr S n_fft hop_length")
mfcc = _reflecting("feature.mfcc", "y sr S n_mfcc dct_type norm")
rmse = _reflecting("feature.rms", "y S frame_length hop_length center")


def write_wav(path: str, y: np.ndarray, sr: int, norm: bool = False) -> None:
    samples = librosa.util.normalize(y, axis=None) if norm and y.dtype.kind == "f" else y
    wavfile.write(path, sr, samples.T if samples.ndim > 1 and len(samples) == 2 else samples)
