"""Preparing labels, sequences and text with NumPy."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import numpy as np

_PUNCTUATION = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'


def to_categorical(y: Any, num_classes: int | None = None, dtype: Any = "float32") -> np.ndarray:
    y = np.asarray(y, int)
    y = y[..., 0] if y.ndim > 1 and y.shape[-1] == 1 else y
    rows = np.zeros((y.size, num_classes or y.max() + 1), dtype)
    rows[np.arange(y.size), y.ravel()] = 1
    return rows.reshape(*y.shape, rows.shape[1])


def normalize(x: Any, axis: int = -1, order: int = 2) -> np.ndarray:
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)


def pad_sequences(
    sequences: Any,
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> np.ndarray:
    if {padding, truncating} - {"pre", "post"}:
        raise ValueError(f"padding and truncating are 'pre' or 'post': {padding}, {truncating}")
    if not all(hasattr(sequence, "__len__") for sequence in sequences):
        raise ValueError("pad_sequences takes a list of sequences.")
    maxlen = max(map(len, sequences)) if maxlen is None else maxlen
    item_shape = next((np.shape(sequence)[1:] for sequence in sequences if len(sequence)), ())
    padded = np.full((len(sequences), maxlen, *item_shape), value, dtype)
    for row, sequence in zip(padded, sequences):
        if size := min(len(sequence), maxlen):
            kept = sequence[-size:] if truncating == "pre" else sequence[:size]
            row[slice(-size, None) if padding == "pre" else slice(size)] = kept
    return padded


def text_to_word_sequence(
    text: str, filters: str = _PUNCTUATION, lower: bool = True, split: str = " "
) -> list[str]:
    text = (text.lower() if lower else text).translate(dict.fromkeys(map(ord, filters), split))
    return [word for word in text.split(split) if word]


@dataclasses.dataclass(eq=False)
class Tokenizer:
    """Numbers words from 1 by frequency. Only numbers below `num_words` are used."""

    num_words: int | None = None
    filters: str = _PUNCTUATION
    lower: bool = True
    split: str = " "
    char_level: bool = False
    oov_token: str | None = None
    document_count: int = 0

    def __post_init__(self) -> None:
        self.word_counts: collections.Counter[str] = collections.Counter()
        self.word_docs: collections.Counter[str] = collections.Counter()
        self.word_index: dict[str, int] = {}
        self.index_word: dict[int, str] = {}

    def _words(self, text: Any) -> list[str]:
        if self.char_level or isinstance(text, list):
            return [item.lower() if self.lower else item for item in text]
        return text_to_word_sequence(text, self.filters, self.lower, self.split)

    def fit_on_texts(self, texts: Any) -> None:
        for words in map(self._words, texts):
            self.document_count += 1
            self.word_counts.update(words)
            self.word_docs.update(set(words))
        ranked = [] if self.oov_token is None else [self.oov_token]
        ranked += [word for word, _ in self.word_counts.most_common()]
        self.word_index = {word: index for index, word in enumerate(ranked, 1)}
        self.index_word = {index: word for word, index in self.word_index.items()}

    def _usable(self, indices: Any) -> list[int]:
        """Replace each unknown or rare number by that of `oov_token`, or else drop it."""
        unknown = None if self.oov_token is None else self.word_index.get(self.oov_token)
        limit = self.num_words or float("inf")
        kept = (i if i in self.index_word and i < limit else unknown for i in indices)
        return [index for index in kept if index is not None]

    def texts_to_sequences(self, texts: Any) -> list[list[int]]:
        return [self._usable(map(self.word_index.get, self._words(text))) for text in texts]

    def sequences_to_texts(self, sequences: Any) -> list[str]:
        return [" ".join(self.index_word[i] for i in self._usable(ids)) for ids in sequences]
