"""The small data sets of Keras.

A download is checked against its hash. What is already in the cache is taken as it is, so that
a machine without a network can be given its own copy.
"""

from __future__ import annotations

import gzip
import json
import os
import pickle
from collections.abc import Sequence

import numpy as np

from jflow.graph.arguments import renamed
from jflow.keras.library.cache import cache_folder, get_file
from jflow.layers.keras.state import image_data_format

_HOSTED = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_HASHES = {
    "boston_housing.npz": "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5",
    "cifar-10-python.tar.gz": "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    "cifar-100-python.tar.gz": "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
    "imdb.npz": "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f",
    "imdb_word_index.json": "bfafd718b763782e994055a2d397834f",
    "mnist.npz": "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    "reuters.npz": "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
    "reuters_word_index.json": "4d44cc38712099c9e383dc6e5f11a921",
}

Split = tuple[np.ndarray, np.ndarray]
Splits = tuple[Split, ...]


def _cached(path: str, published: str, site: str = _HOSTED, untar: bool = False) -> str:
    if os.path.exists(found := os.path.join(cache_folder(path), path)):
        return found
    return get_file(path, site + published, untar, file_hash=_HASHES.get(published))


def _arrays(path: str, published: str, *keys: tuple[str, str]) -> list[Split]:
    is_ragged = published in ("imdb.npz", "reuters.npz")
    with np.load(_cached(path, published), allow_pickle=is_ragged) as arrays:
        return [(arrays[x], arrays[y]) for x, y in keys]


def _shuffled(seed: int, *splits: Split) -> Split:
    """Shuffle each split and join them. Like Keras, this seeds NumPy's global generator."""
    np.random.seed(seed)
    orders = [np.random.permutation(len(x)) for x, _ in splits]
    x, y = (np.concatenate(list(map(np.take, part, orders, [0, 0]))) for part in zip(*splits))
    return x, y


def _cut(x: Sequence | np.ndarray, y: np.ndarray, count: int) -> Splits:
    return (_as_array(x[:count]), y[:count]), (_as_array(x[count:]), y[count:])


def _as_array(rows: Sequence | np.ndarray) -> np.ndarray:
    is_ragged = len(set(map(len, rows))) > 1
    return np.fromiter(rows, object) if is_ragged else np.array(rows)


def _training_count(total: int, test_split: float) -> int:
    assert 0 <= test_split < 1, f"test_split must be at least 0 and less than 1, not {test_split}."
    return int(total * (1 - test_split))


_TRAIN_AND_TEST = ("x_train", "y_train"), ("x_test", "y_test")


def load_mnist(path: str = "mnist.npz") -> Splits:
    """Read `(x_train, y_train), (x_test, y_test)` from a local copy of MNIST's `.npz` file."""
    return tuple(_arrays(path, "mnist.npz", *_TRAIN_AND_TEST))


def load_fashion_mnist() -> Splits:
    def read(name: str, header: int) -> np.ndarray:
        with gzip.open(_cached(f"fashion-mnist/{name}-ubyte.gz", f"{name}-ubyte.gz")) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return tuple(
        (read(f"{split}-images-idx3", 16).reshape(-1, 28, 28), read(f"{split}-labels-idx1", 8))
        for split in ("train", "t10k")
    )


def load_boston_housing(
    path: str = "boston_housing.npz", test_split: float = 0.2, seed: int = 113
) -> Splits:
    x, y = _shuffled(seed, *_arrays(path, "boston_housing.npz", ("x", "y")))
    return _cut(x, y, _training_count(len(x), test_split))


def _cifar(folder: str, files: list[str], key: str, dtype: type) -> Split:
    batches = []
    for name in files:
        with open(os.path.join(folder, name), "rb") as file:
            batches.append(pickle.load(file, encoding="bytes"))
    images = np.concatenate([batch[b"data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch[key.encode()] for batch in batches]).astype(dtype)[:, None]
    is_last = image_data_format() == "channels_last"
    return images.transpose(0, 2, 3, 1) if is_last else images, labels


def load_cifar10() -> Splits:
    folder = _cached("cifar-10-batches-py", "cifar-10-python.tar.gz", _TORONTO, untar=True)
    splits = [f"data_batch_{number}" for number in range(1, 6)], ["test_batch"]
    return tuple(_cifar(folder, files, "labels", np.uint8) for files in splits)


def load_cifar100(label_mode: str = "fine") -> Splits:
    if label_mode not in ("fine", "coarse"):
        raise ValueError(f"label_mode must be 'fine' or 'coarse', not {label_mode!r}.")
    folder = _cached("cifar-100-python", "cifar-100-python.tar.gz", _TORONTO, untar=True)
    return tuple(_cifar(folder, [name], f"{label_mode}_labels", int) for name in ("train", "test"))


def _numbered(
    split: Split,
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
) -> tuple[list[list[int]], np.ndarray]:
    """Shift the numbers of words, drop long texts, and replace or drop the words out of range."""
    texts, labels = split
    start = [] if start_char is None else [start_char]
    rows = [start + [word + index_from for word in text] for text in texts]
    if maxlen:
        labels = labels[[len(row) < maxlen for row in rows]]
        rows = [row for row in rows if len(row) < maxlen]
        if not rows:
            raise ValueError(f"No text is shorter than maxlen={maxlen}. Raise it.")
    end = num_words or max(map(max, rows))
    if oov_char is None:
        return [[word for word in row if skip_top <= word < end] for row in rows], labels
    return [[word if skip_top <= word < end else oov_char for word in row] for row in rows], labels


def load_imdb(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    nb_words: int | None = None,
) -> Splits:
    num_words = renamed("num_words", num_words, "nb_words", nb_words)
    train, test = _arrays(path, "imdb.npz", *_TRAIN_AND_TEST)
    options = num_words, skip_top, maxlen, start_char, oov_char, index_from
    x, y = _numbered(_shuffled(seed, train, test), *options)
    return _cut(x, y, len(train[0]))


def load_reuters(
    path: str = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    nb_words: int | None = None,
) -> Splits:
    num_words = renamed("num_words", num_words, "nb_words", nb_words)
    options = num_words, skip_top, maxlen, start_char, oov_char, index_from
    x, y = _numbered(_shuffled(seed, *_arrays(path, "reuters.npz", ("x", "y"))), *options)
    return _cut(x, y, _training_count(len(x), test_split))


def _word_index(path: str, published: str) -> dict[str, int]:
    with open(_cached(path, published), encoding="utf-8") as file:
        return json.load(file)


def imdb_word_index(path: str = "imdb_word_index.json") -> dict[str, int]:
    return _word_index(path, "imdb_word_index.json")


def reuters_word_index(path: str = "reuters_word_index.json") -> dict[str, int]:
    return _word_index(path, "reuters_word_index.json")
