"""Gensim 3.8."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from gensim.models import KeyedVectors, Word2Vec


class _Entry(NamedTuple):
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]


class _Vocabulary(Mapping[str, _Entry]):
    def __init__(self, vectors: KeyedVectors) -> None:
        self._vectors = vectors

    def __getitem__(self, word: str) -> _Entry:
        return _Entry(self._vectors.key_to_index[word], self._vectors.get_vecattr(word, "count"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._vectors.key_to_index)

    def __len__(self) -> int:
        return len(self._vectors)


vocab, wv = property(_Vocabulary), property(lambda self: self)
index2word, syn0, most_similar, similarity = (
    property(operator.attrgetter(path))
    for path in ("index_to_key", "vectors", "wv.most_similar", "wv.similarity")
)


def __getitem__(self: Word2Vec, words: str | list[str]) -> np.ndarray:
    return self.wv[words]


def __contains__(self: Word2Vec, word: str) -> bool:
    return word in self.wv
