"""scikit-learn 0.19 and 0.20."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jflow_2019.signatures import old_form

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.model_selection import BaseCrossValidator

Folds = list[tuple[np.ndarray, np.ndarray]]


def _current(path: str) -> Callable[..., BaseEstimator]:
    module, _, name = path.rpartition(".")
    return old_form(getattr(importlib.import_module(f"sklearn.{module}"), name))


def linear_assignment(X: ArrayLike) -> np.ndarray:
    return np.transpose(importlib.import_module("scipy.optimize").linear_sum_assignment(X))


get_feature_names = property(lambda self: lambda: list(self.get_feature_names_out()))


def _splitter(
    name: str, n_splits: int = 3, shuffle: bool = False, random_state: int | None = None
) -> BaseCrossValidator:
    """A seed without shuffling, which is now refused, had no effect."""
    return _current(f"model_selection.{name}")(n_splits, shuffle, random_state if shuffle else None)


KFold, StratifiedKFold = (functools.partial(_splitter, x) for x in ("KFold", "StratifiedKFold"))


def folds_of_a_count(
    n: int, n_folds: int = 3, shuffle: bool = False, random_state: int | None = None
) -> Folds:
    return list(KFold(n_folds, shuffle, random_state).split(np.empty(n)))


def folds_of_labels(
    y: ArrayLike, n_folds: int = 3, shuffle: bool = False, random_state: int | None = None
) -> Folds:
    return list(StratifiedKFold(n_folds, shuffle, random_state).split(y, y))


def KMeans(
    n_clusters: int = 8,
    init: object = "k-means++",
    n_init: int = 10,
    *arguments: object,
    n_jobs: object = None,
    precompute_distances: object = None,
    **options: object,
) -> BaseEstimator:
    """Try ten starts, where it now tries one."""
    return _current("cluster.KMeans")(n_clusters, init, n_init, *arguments, **options)


def LogisticRegression(*arguments: object, **options: object) -> BaseEstimator:
    make = _current("linear_model.LogisticRegression")
    is_taken = "multi_class" in inspect.signature(make.__wrapped__).parameters  # type: ignore[attr-defined]
    if not is_taken and options.pop("multi_class", None) == "ovr":
        return _current("multiclass.OneVsRestClassifier")(make(*arguments, **options))
    return make(*arguments, **options)


def Imputer(
    missing_values: object = "NaN",
    strategy: str = "mean",
    axis: int = 0,
    verbose: int = 0,
    copy: bool = True,
) -> BaseEstimator:
    missing = np.nan if missing_values == "NaN" else missing_values
    by_columns = _current("impute.SimpleImputer")(
        missing_values=missing, strategy=strategy, copy=copy
    )
    if axis == 0:
        return by_columns
    return _current("preprocessing.FunctionTransformer")(
        lambda rows: by_columns.fit_transform(np.transpose(rows)).T
    )


def compute_class_weight(class_weight: object, classes: ArrayLike, y: ArrayLike) -> np.ndarray:
    return _current("utils.class_weight.compute_class_weight")(class_weight, np.asarray(classes), y)


def log_loss(
    y_true: ArrayLike, y_pred: ArrayLike, eps: float = 1e-15, *arguments: object, **options: object
) -> float:
    """Clip to `eps`, and have each row add up to one."""
    chances = np.clip(np.asarray(y_pred, float), eps, 1 - eps)
    if chances.ndim == 2 and chances.shape[1] > 1:
        chances /= chances.sum(1, keepdims=True)
    return _current("metrics.log_loss")(y_true, chances, *arguments, **options)


def taking_matrices(check: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Take the `np.matrix` that a sparse matrix's `todense` gives."""

    @functools.wraps(check)
    def check_array(array: object, *arguments: object, **options: object) -> np.ndarray:
        return check(
            np.asarray(array) if isinstance(array, np.matrix) else array, *arguments, **options
        )

    return check_array
