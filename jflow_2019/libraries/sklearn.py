"""scikit-learn 0.20."""

from __future__ import annotations

import importlib
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike


def linear_assignment(X: ArrayLike) -> np.ndarray:
    return np.transpose(importlib.import_module("scipy.optimize").linear_sum_assignment(X))


def _renaming(path: str, **new_names: str) -> Callable[..., object]:
    module, _, name = path.rpartition(".")

    def old(*arguments: object, **options: object) -> object:
        renamed = {new_names.get(key, key): value for key, value in options.items()}
        return getattr(importlib.import_module(module), name)(*arguments, **renamed)

    return old


TSNE = _renaming("sklearn.manifold.TSNE", n_iter="max_iter")
OneHotEncoder = _renaming("sklearn.preprocessing.OneHotEncoder", sparse="sparse_output")
get_feature_names = property(lambda self: lambda: list(self.get_feature_names_out()))
