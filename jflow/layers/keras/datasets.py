"""MNIST and Fashion-MNIST, kept in the folder where Keras keeps them."""

from __future__ import annotations

import gzip
import os
from pathlib import Path

import numpy as np

from jflow.platform.download import maybe_download

_HOSTED = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"

Splits = tuple[tuple[np.ndarray, np.ndarray], ...]


def _cached(name: str, url: str) -> str:
    path = Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras", "datasets", name)
    return maybe_download(path.name, path.parent, url)


def load_mnist(path: str = "mnist.npz") -> Splits:
    with np.load(_cached(path, _HOSTED + "mnist.npz")) as arrays:
        return tuple((arrays[f"x_{split}"], arrays[f"y_{split}"]) for split in ("train", "test"))


def load_fashion_mnist() -> Splits:
    def read(name: str, header: int) -> np.ndarray:
        with gzip.open(_cached(f"fashion-mnist/{name}-ubyte.gz", f"{_HOSTED}{name}-ubyte.gz")) as f:
            return np.frombuffer(f.read(), np.uint8, offset=header)

    return tuple(
        (read(f"{split}-images-idx3", 16).reshape(-1, 28, 28), read(f"{split}-labels-idx1", 8))
        for split in ("train", "t10k")
    )
