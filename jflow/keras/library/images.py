"""`tf.keras.preprocessing.image`: that of Keras-Preprocessing, with the backend's defaults."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Self

import scipy.ndimage
from keras_preprocessing import image as library

from jflow.keras.enqueuers import Sequence
from jflow.layers.keras.state import floatx, image_data_format

# The library reaches `affine_transform` through a module that SciPy is removing.
library.affine_transformations.ndimage = types.SimpleNamespace(interpolation=scipy.ndimage)

_DEFAULTS = {"data_format": image_data_format, "dtype": floatx}


def _with_defaults(function: Callable[..., object]) -> Callable[..., object]:
    """Make `data_format` and `dtype` default to the backend's settings at the time of the call."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        bound = signature.bind(*args, **kwargs)
        for name, default in _DEFAULTS.items():
            if name in signature.parameters and bound.arguments.get(name) is None:
                bound.arguments[name] = default()
        return function(*bound.args, **bound.kwargs)

    return call


array_to_img = _with_defaults(library.array_to_img)
img_to_array = _with_defaults(library.img_to_array)
save_img = _with_defaults(library.save_img)


class Iterator(library.Iterator, Sequence):
    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # The library's `__new__` imports TensorFlow, to make its class a `Sequence`.
        return object.__new__(cls)


class NumpyArrayIterator(Iterator, library.NumpyArrayIterator):
    __init__ = _with_defaults(library.NumpyArrayIterator.__init__)


class DirectoryIterator(Iterator, library.DirectoryIterator):
    __init__ = _with_defaults(library.DirectoryIterator.__init__)


class DataFrameIterator(Iterator, library.DataFrameIterator):
    __init__ = _with_defaults(library.DataFrameIterator.__init__)


def _making(kind: type[Iterator], method: Callable[..., object]) -> Callable[..., Iterator]:
    """Give a `flow` method that makes jflow's iterator, whose parameters have the same names."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def flow(self: ImageDataGenerator, *args: object, **kwargs: object) -> Iterator:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        options = {k: v for k, v in bound.arguments.items() if k not in ("self", "kwargs")}
        if options.get("class_mode") == "other":
            options["class_mode"] = "raw"
        options |= {"data_format": self.data_format, "dtype": self.dtype}
        return kind(image_data_generator=self, **options)

    return flow


class ImageDataGenerator(library.ImageDataGenerator):
    __init__ = _with_defaults(library.ImageDataGenerator.__init__)
    flow = _making(NumpyArrayIterator, library.ImageDataGenerator.flow)
    flow_from_directory = _making(DirectoryIterator, library.ImageDataGenerator.flow_from_directory)
    flow_from_dataframe = _making(DataFrameIterator, library.ImageDataGenerator.flow_from_dataframe)
