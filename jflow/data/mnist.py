"""`input_data`, the MNIST loader of TensorFlow's tutorials."""

from __future__ import annotations

import functools
import hashlib
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from jflow.formats import idx
from jflow.graph import dtypes
from jflow.ops.random.seeds import get_seed
from jflow.platform import storage
from jflow.platform.download import maybe_download
from jflow.platform.paths import as_path

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"

# The SHA-256 of each file's array, which is the same however a mirror has compressed it.
_DIGESTS = {
    "train-images": "741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
    "train-labels": "1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13",
    "t10k-images": "6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
    "t10k-labels": "ddeff807876a9661a1110d45c266c86239a3a1b7d37da0c3716a7a683c852ff5",
}


class Dataset(NamedTuple):
    data: Any
    target: Any


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


class DataSet:
    """Examples in memory, served in batches.

    As in TensorFlow, shuffling draws on NumPy's global generator, which `seed` or the graph's seed
    sets. With neither, the generator is left as it is.
    """

    _order: np.ndarray | None = None

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        graph_seed, own_seed = get_seed(seed)
        if graph_seed is not None:
            np.random.seed(graph_seed if seed is None else own_seed)
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"The dtype of images is uint8 or float32, not {dtype.name}.")
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"There are {len(images)} images but {len(labels)} labels.")
            if reshape:
                images = images.reshape(len(images), images.shape[1] * images.shape[2])
            if dtype == dtypes.float32:
                images = np.multiply(images, np.float32(1 / 255), dtype=np.float32)
        self.one_hot = one_hot
        # Programs assign to these private names, to train on a part or on data of their own.
        self._images, self._labels = images, labels
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0

    @property
    def _images(self) -> Any:
        """Shuffling only notes an order, until a program asks for all the images."""
        if self._order is not None:
            self._images = vars(self)["_images"][self._order]
        return vars(self)["_images"]

    @_images.setter
    def _images(self, images: Any) -> None:
        vars(self).update(_images=images, _order=None)

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> Any:
        """Return images and labels. A batch that passes the end goes on into the next epoch."""
        if fake_data:
            return [[1] * 784] * batch_size, [[1] + [0] * 9 if self.one_hot else 0] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        missing = self._index_in_epoch + batch_size - self._num_examples
        if missing <= 0:
            return self._take(batch_size)
        rest = self._take(batch_size - missing)
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        return tuple(np.concatenate(parts) for parts in zip(rest, self._take(missing)))

    def _take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        places = rows if self._order is None else self._order[rows]
        return vars(self)["_images"][places], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._order = order if self._order is None else self._order[order]
        self._labels = self._labels[order]


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    return np.eye(num_classes)[labels_dense.ravel()]


def extract_images(f: IO[bytes]) -> np.ndarray:
    return idx.read(f, rank=3)[..., None]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    labels = idx.read(f, rank=1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def _check_download(path: Path, rank: int, digest: str | None) -> None:
    with path.open("rb") as file:
        array = idx.read(file, rank)
    if digest is not None and hashlib.sha256(array.data).hexdigest() != digest:
        raise ValueError("its checksum is not that of MNIST.")


def _find(folder: str, part: str, rank: int, source_url: str) -> str:
    """Find a file, perhaps as a browser or an archiver has left it, or else download it."""
    name = f"{part}-idx{rank}-ubyte"
    for candidate in (f"{name}.gz", name, f"{part}.idx{rank}-ubyte"):
        if storage.isfile(path := os.path.join(folder, candidate)):
            return path
    # Another address may hold another data set in the same format, such as Fashion-MNIST.
    digest = _DIGESTS[part] if source_url == DEFAULT_SOURCE_URL else None
    check = functools.partial(_check_download, rank=rank, digest=digest)
    return maybe_download(f"{name}.gz", folder, f"{source_url}{name}.gz", check)


def _load(folder: str, split: str, one_hot: bool, source_url: str) -> tuple[np.ndarray, np.ndarray]:
    with storage.open_file(_find(folder, f"{split}-images", 3, source_url)) as file:
        print("Extracting", file.name)
        images = extract_images(file)
    with storage.open_file(_find(folder, f"{split}-labels", 1, source_url)) as file:
        print("Extracting", file.name)
        return images, extract_labels(file, one_hot)


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = DEFAULT_SOURCE_URL,
) -> Datasets:
    """Read the four files in `train_dir`, downloading any that is missing."""
    make = functools.partial(DataSet, one_hot=one_hot, dtype=dtype, reshape=reshape, seed=seed)
    if fake_data:
        return Datasets(*(make([], [], fake_data=True) for _ in Datasets._fields))
    folder, source_url = as_path(train_dir), source_url or DEFAULT_SOURCE_URL
    images, labels = _load(folder, "train", one_hot, source_url)
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be from 0 to {len(images)}, not {validation_size}.")
    return Datasets(
        train=make(images[validation_size:], labels[validation_size:]),
        validation=make(images[:validation_size], labels[:validation_size]),
        test=make(*_load(folder, "t10k", one_hot, source_url)),
    )


def load_mnist(train_dir: Any = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> Datasets:
    if name != "mnist":
        raise ValueError(f"The only data set that jflow can load is 'mnist', not {name!r}.")
    return load_mnist()
