"""Opening and replacing HDF5 files, and the lists of names and arrays that Keras keeps in them."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, TypeGuard

import numpy as np

from jflow.formats.checkpoints import files
from jflow.platform import peers, storage
from jflow.platform.paths import as_path, is_remote
from jflow.platform.text import as_text

if TYPE_CHECKING:
    from h5py import Group

Path: TypeAlias = "str | bytes | os.PathLike[str]"
Place: TypeAlias = "Path | Group | BinaryIO"

# An attribute must fit in the 64 KiB of its group's header.
_ATTRIBUTE_BYTES = 64512
_SIGNATURES = {
    b"\x89HDF": "it is cut short or damaged. Copy or download it again",
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the file with `git lfs pull`",
    b"<": "it is a web page. Download the raw file, not the page that shows it",
    b"PK": "it is a zip archive, such as Keras 3 writes. Save it with Keras 2 as HDF5",
    b"{": "it is JSON. Read an architecture with model_from_json",
}


def is_open(place: Place) -> TypeGuard[BinaryIO]:
    """Say whether this is a group or a stream, and not a path."""
    return _is_group(place) or hasattr(place, "seek")


def _is_group(place: Place) -> TypeGuard[Group]:
    return "h5py" in sys.modules and isinstance(place, sys.modules["h5py"].Group)


def name_of(place: Place) -> str:
    if _is_group(place):
        return place.file.filename
    return str(getattr(place, "name", "the stream")) if is_open(place) else as_path(place)


def _fault(start: bytes) -> str:
    if not start:
        return "it is empty. Save or download it again"
    found = (fault for mark, fault in _SIGNATURES.items() if start.lstrip().startswith(mark))
    return next(found, f"it is not an HDF5 file. It starts with {start[:16]!r}")


@contextlib.contextmanager
def reading(place: Place) -> Iterator[Group]:
    import h5py

    if _is_group(place):
        yield place
        return
    opened = contextlib.nullcontext(place) if is_open(place) else storage.open_file(as_path(place))
    with opened as stream:
        start = stream.read(64)
        try:
            file = h5py.File(stream, "r")
        except (OSError, OverflowError, ValueError) as error:
            raise OSError(f"Cannot open {name_of(place)}: {_fault(start)}.") from error
        with file:
            yield file


def write(place: Place, fill: Callable[[Group], None]) -> None:
    """A file appears, or is replaced, only once `fill` has succeeded."""
    import h5py

    if _is_group(place):
        fill(place)
        place.file.flush()
    elif is_open(place):
        # In memory, since a stream need not be readable.
        with h5py.File(contents := io.BytesIO(), "w") as file:
            fill(file)
        place.write(contents.getbuffer())
    else:
        _publish(as_path(place), fill)


class _Output(io.FileIO):
    """Keeps a failure for later, since HDF5 cannot close a file after a write has failed."""

    failure: OSError | None = None

    def write(self, data: memoryview) -> int:  # type: ignore[override]
        size = len(rest := memoryview(data).cast("B"))
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
            files.start_writeback(self, self.tell() - size, size)
        except OSError as error:
            self.failure = self.failure or error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
        return size or 0


@peers.once
def _publish(path: str, fill: Callable[[Group], None]) -> None:
    import h5py

    try:
        with (
            files.replacing(path if is_remote(path) else os.path.realpath(path)) as staged,
            _Output(staged.name, "r+") as output,
        ):
            if os.path.isfile(path):
                shutil.copymode(path, staged.name)
            try:
                with h5py.File(output, "w") as file:
                    fill(file)
            finally:
                if output.failure:
                    raise output.failure
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None


def read_text(group: Group, key: str) -> str | None:
    return as_text(group.attrs[key]) if key in group.attrs else None


def write_names(group: Group, key: str, names: Sequence[str]) -> None:
    """Write the attribute `key`, or `key0`, `key1` and so on if the names need more room."""
    encoded = np.array([name.encode() for name in names], "S")
    count = _ATTRIBUTE_BYTES // encoded.itemsize
    if count == 0:
        raise RuntimeError(f"HDF5 has no room for a name of {encoded.itemsize} bytes. Shorten it.")
    if len(encoded) <= count:
        group.attrs[key] = encoded
        return
    for number, start in enumerate(range(0, len(encoded), count)):
        group.attrs[f"{key}{number}"] = encoded[start : start + count]


def has_names(group: Group, key: str) -> bool:
    return key in group.attrs or f"{key}0" in group.attrs


def read_names(group: Group, key: str) -> list[str]:
    numbered = (f"{key}{number}" for number in itertools.count())
    keys = [key] if key in group.attrs else itertools.takewhile(group.attrs.__contains__, numbered)
    return [as_text(name) for part in keys for name in group.attrs[part]]


def write_arrays(group: Group, names: Sequence[str], arrays: Sequence[np.ndarray]) -> None:
    distinct: dict[str, np.ndarray] = {}
    for position, (name, array) in enumerate(zip(names, arrays)):
        distinct[f"{name}_{position}" if name in distinct else name] = np.asarray(array)
    write_names(group, "weight_names", list(distinct))
    for name, array in distinct.items():
        # NumPy's own types are all that HDF5 has, and float32 holds any bfloat16.
        is_brain_float = array.dtype.name == "bfloat16"
        group.create_dataset(name, data=array.astype(np.float32) if is_brain_float else array)


def read_arrays(group: Group) -> dict[str, np.ndarray]:
    datasets = {name: group[name] for name in read_names(group, "weight_names")}
    for name, dataset in datasets.items():
        if dataset.external or dataset.is_virtual or dataset.file != group.file:
            raise ValueError(f"The weight {name} refers to another file, as none of Keras's does.")
    return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}
