"""`tf.keras.preprocessing.sequence`: that of Keras-Preprocessing, where it still runs."""

from __future__ import annotations

import random
from collections.abc import Collection

import keras_preprocessing.sequence as library
import numpy as np
from numpy.typing import DTypeLike

from jflow.keras.enqueuers import Sequence

make_sampling_table = library.make_sampling_table


class TimeseriesGenerator(library.TimeseriesGenerator, Sequence):
    pass


def pad_sequences(
    sequences: Collection[list | np.ndarray],
    maxlen: int | None = None,
    dtype: DTypeLike = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: float | str = 0.0,
) -> np.ndarray:
    # The library's own function needs `np.unicode_`, which NumPy 2 has removed.
    if {padding, truncating} - {"pre", "post"}:
        raise ValueError(f"padding and truncating are 'pre' or 'post': {padding}, {truncating}")
    if not hasattr(sequences, "__len__") or not all(hasattr(x, "__len__") for x in sequences):
        raise ValueError("pad_sequences takes a list of sequences.")
    if isinstance(value, str) and np.dtype(dtype).kind not in "OU":
        raise ValueError(f"Padding with the string {value!r} needs dtype=object, not {dtype}.")
    maxlen = max(map(len, sequences)) if maxlen is None else maxlen
    item_shape = next((np.shape(x)[1:] for x in sequences if len(x)), ())
    padded = np.full((len(sequences), maxlen, *item_shape), value, dtype)
    for row, x in zip(padded, sequences):
        if size := min(len(x), maxlen):
            kept = np.asarray(x[-size:] if truncating == "pre" else x[:size])
            if kept.shape[1:] != item_shape:
                raise ValueError(f"The items have both shapes {item_shape} and {kept.shape[1:]}.")
            row[slice(-size, None) if padding == "pre" else slice(size)] = kept
    return padded


def skipgrams(
    sequence: Collection[int],
    vocabulary_size: int,
    window_size: int = 4,
    negative_samples: float = 1.0,
    shuffle: bool = True,
    categorical: bool = False,
    sampling_table: np.ndarray | None = None,
    seed: int | None = None,
) -> tuple[list, list]:
    # The library draws its seed with a float for a bound, which Python 3.12 refuses.
    results = library.skipgrams(
        sequence, vocabulary_size, window_size, negative_samples, False, categorical, sampling_table
    )
    if shuffle:
        seed = random.randint(0, 10**7) if seed is None else seed
        for items in results:
            random.seed(seed)
            random.shuffle(items)
    return results
