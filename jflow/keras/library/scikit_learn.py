"""Keras models as estimators of scikit-learn."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from jflow.keras.library.arrays import to_categorical
from jflow.keras.sequential import Sequential

if TYPE_CHECKING:
    from sklearn.utils import Tags

Options = dict[str, object]


def _takes(function: Callable[..., object], name: str) -> bool:
    return name in inspect.signature(function).parameters


class BaseWrapper:
    """`sk_params` are arguments of `build_fn`, or of the model's `fit`, `predict` or `evaluate`.

    In place of `build_fn`, a subclass may define `__call__`.
    """

    _kind: ClassVar[str | None] = None

    def __init__(
        self, build_fn: Callable[..., Sequential] | None = None, **sk_params: object
    ) -> None:
        self.build_fn, self.sk_params = build_fn, sk_params
        self.check_params(sk_params)

    @property
    def _builder(self) -> Callable[..., Sequential]:
        if not callable(builder := self.build_fn or self):
            raise AttributeError("Give a build_fn, or define __call__ in a subclass.")
        return builder

    def check_params(self, params: Options) -> None:
        takers = self._builder, Sequential.fit, Sequential.predict, Sequential.evaluate
        for name in params:
            if name != "nb_epoch" and not any(_takes(function, name) for function in takers):
                raise ValueError(f"{name} is no argument of build_fn, fit, predict or evaluate.")

    def get_params(self, **params: object) -> Options:
        return self.sk_params | {"build_fn": self.build_fn}

    def set_params(self, **params: object) -> Self:
        self.check_params(params)
        self.sk_params.update(params)
        return self

    def filter_sk_params(self, fn: Callable[..., object], override: Options | None = None) -> dict:
        return {k: v for k, v in self.sk_params.items() if _takes(fn, k)} | (override or {})

    def _targets(self, y: ArrayLike) -> ArrayLike:
        loss = self.model.loss
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        is_one_hot = name in ("categorical_crossentropy", "CategoricalCrossentropy")
        if is_one_hot and np.ndim(y) != 2:
            return to_categorical(y, getattr(self, "n_classes_", None))
        return y

    def fit(self, x: ArrayLike, y: ArrayLike, **kwargs: object) -> object:
        self.model = self._builder(**self.filter_sk_params(self._builder))
        # Each fit has its own callbacks, as each has its own model.
        options: dict = copy.deepcopy(self.filter_sk_params(Sequential.fit)) | kwargs
        return self.model.fit(x, self._targets(y), **options)

    def _evaluate(self, x: ArrayLike, y: ArrayLike, kwargs: Options) -> dict[str, float]:
        scores = self.model.evaluate(x, y, **self.filter_sk_params(Sequential.evaluate, kwargs))
        return dict(zip(self.model.metrics_names, scores if isinstance(scores, list) else [scores]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model")

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import Tags, TargetTags

        return Tags(self._kind, TargetTags(required=True))


class KerasClassifier(BaseWrapper):
    _kind = "classifier"

    def fit(self, x: ArrayLike, y: ArrayLike, **kwargs: object) -> object:
        y = np.asarray(y)
        if y.ndim not in (1, 2):
            raise ValueError(f"y must hold labels or one-hot rows, but has the shape {y.shape}.")
        is_one_hot = y.ndim == 2 and y.shape[1] > 1
        self.classes_ = np.arange(y.shape[1]) if is_one_hot else np.unique(y)
        self.n_classes_ = len(self.classes_)
        return super().fit(x, y if is_one_hot else np.searchsorted(self.classes_, y), **kwargs)

    def predict(self, x: ArrayLike, **kwargs: object) -> np.ndarray:
        options = self.filter_sk_params(Sequential.predict_classes, kwargs)
        return self.classes_[self.model.predict_classes(x, **options)]

    def predict_proba(self, x: ArrayLike, **kwargs: object) -> np.ndarray:
        chances = self.model.predict(x, **self.filter_sk_params(Sequential.predict_proba, kwargs))
        return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances

    def score(self, x: ArrayLike, y: ArrayLike, **kwargs: object) -> float:
        scores = self._evaluate(x, self._targets(np.searchsorted(self.classes_, y)), kwargs)
        for name in scores.keys() & {"acc", "accuracy"}:
            return scores[name]
        raise ValueError('score needs the accuracy. Compile the model with metrics=["accuracy"].')


class KerasRegressor(BaseWrapper):
    _kind = "regressor"

    def predict(self, x: ArrayLike, **kwargs: object) -> np.ndarray:
        return np.squeeze(
            self.model.predict(x, **self.filter_sk_params(Sequential.predict, kwargs))
        )

    def score(self, x: ArrayLike, y: ArrayLike, **kwargs: object) -> float:
        """Give the negative of the loss, since scikit-learn takes the greater for the better."""
        return -self._evaluate(x, y, kwargs)["loss"]
