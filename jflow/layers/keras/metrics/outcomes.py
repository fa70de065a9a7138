"""The metrics that count true and false positives and negatives at thresholds."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras import state
from jflow.layers.keras.metrics.means import Dtype
from jflow.layers.keras.metrics.metric import Metric, Update
from jflow.layers.metrics import binary
from jflow.layers.metrics.binary import FN, FP, TN, TP
from jflow.layers.weighting import paired, with_rank_of
from jflow.ops import basic
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.variables.variable import Variable

Thresholds = float | Sequence[float] | None
Kind = TypeVar("Kind", bound=enum.Enum)
_NEVER = -1e10
"""The score of a class that is not among the top k. Even as a threshold, it does not exceed it."""


class _Counts(Metric):
    _VARIABLES: ClassVar[Mapping[str, str]] = {kind: kind for kind in (TP, TN, FP, FN)}
    """The name of the variable that counts each kind of outcome."""

    top_k: int | None = None
    class_id: int | None = None

    def __init__(self, thresholds: Sequence[float], name: str | None, dtype: Dtype) -> None:
        super().__init__(name, dtype)
        self.thresholds = list(thresholds)
        for variable in self._VARIABLES.values():
            setattr(
                self, variable, self.add_weight(variable, [len(thresholds)], initializer="zeros")
            )

    def _count(self, kind: str) -> Variable:
        return getattr(self, self._VARIABLES[kind])

    def _share(self, part: str, rest: str) -> Tensor:
        return raw.DivNoNan(self._count(part), self._count(part) + self._count(rest))

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> Update:
        truth, scores = paired(cast(y_true, dtypes.bool), binary.probabilities(y_pred))
        weights = None if sample_weight is None else with_rank_of(sample_weight, scores)
        if self.top_k is not None:
            _, best = raw.TopKV2(scores, self.top_k)
            chosen = reduce_sum(raw.OneHot(best, raw.Shape(scores)[-1], 1, 0), -2)
            scores = raw.SelectV2(chosen > 0, scores, _NEVER)
        if self.class_id is not None:
            truth, scores = truth[..., self.class_id], scores[..., self.class_id]
        counts = binary.counts_over(truth, scores, self.thresholds, weights, self._VARIABLES)
        return basic.group(
            [
                self._count(kind).assign_add(cast(count, self.dtype), read_value=False)
                for kind, count in counts.items()
            ]
        )


class _AtThresholds(_Counts):
    """Has a result for each threshold, which is a scalar if there is only one."""

    def __init__(
        self, thresholds: Thresholds = None, name: str | None = None, dtype: Dtype = None
    ) -> None:
        self.init_thresholds = thresholds
        if thresholds is None:
            listed = [0.5 if self.top_k is None else _NEVER]
        else:
            listed = list(thresholds) if isinstance(thresholds, Sequence) else [thresholds]
            if not all(limit is not None and 0 <= limit <= 1 for limit in listed):
                raise ValueError(f"thresholds must be between 0 and 1, not {thresholds}.")
        super().__init__(listed, name, dtype)

    def result(self) -> Tensor:
        first, *rest = self._VARIABLES
        found = self._share(first, *rest) if rest else convert(self._count(first))
        return found[0] if len(self.thresholds) == 1 else found

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"thresholds": self.init_thresholds}


class TruePositives(_AtThresholds):
    _VARIABLES: ClassVar = {TP: "accumulator"}


class TrueNegatives(_AtThresholds):
    _VARIABLES: ClassVar = {TN: "accumulator"}


class FalsePositives(_AtThresholds):
    _VARIABLES: ClassVar = {FP: "accumulator"}


class FalseNegatives(_AtThresholds):
    _VARIABLES: ClassVar = {FN: "accumulator"}


class _Rate(_AtThresholds):
    def __init__(
        self,
        thresholds: Thresholds = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Dtype = None,
    ) -> None:
        self.top_k, self.class_id = top_k, class_id
        super().__init__(thresholds, name, dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"top_k": self.top_k, "class_id": self.class_id}


class Precision(_Rate):
    _VARIABLES: ClassVar = {TP: TP, FP: FP}


class Recall(_Rate):
    _VARIABLES: ClassVar = {TP: TP, FN: FN}


class _AtTarget(_Counts):
    def __init__(self, value: float, num_thresholds: int, name: str | None, dtype: Dtype) -> None:
        if not 0 <= value <= 1 or num_thresholds <= 0:
            raise ValueError(
                f"{type(self).__name__} needs a rate between 0 and 1 and a positive "
                f"num_thresholds, not {value} and {num_thresholds}."
            )
        inner = binary.even_thresholds(num_thresholds)[1:-1]
        super().__init__([0.5] if num_thresholds == 1 else [0.0, *inner, 1.0], name, dtype)
        self.value, self.num_thresholds = value, num_thresholds

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_thresholds": self.num_thresholds}


class SensitivityAtSpecificity(_AtTarget):
    def __init__(
        self,
        specificity: float,
        num_thresholds: int = 200,
        name: str | None = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(specificity, num_thresholds, name, dtype)
        self.specificity = specificity

    def result(self) -> Tensor:
        return self._share(TP, FN)[binary.nearest(self._share(TN, FP), self.value)]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"specificity": self.specificity}


class SpecificityAtSensitivity(_AtTarget):
    def __init__(
        self,
        sensitivity: float,
        num_thresholds: int = 200,
        name: str | None = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(sensitivity, num_thresholds, name, dtype)
        self.sensitivity = sensitivity

    def result(self) -> Tensor:
        return self._share(TN, FP)[binary.nearest(self._share(TP, FN), self.value)]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"sensitivity": self.sensitivity}


class AUCCurve(enum.Enum):
    ROC = "ROC"
    PR = "PR"


class AUCSummationMethod(enum.Enum):
    INTERPOLATION = "interpolation"
    MAJORING = "majoring"
    MINORING = "minoring"


def _member(kind: type[Kind], argument: str, given: Kind | str) -> Kind:
    found = given if isinstance(given, kind) else kind.__members__.get(str(given).upper())
    if found is None:
        raise ValueError(f"{argument} must be one of {[m.value for m in kind]}, not {given!r}.")
    return found


class AUC(_Counts):
    """The area under the ROC or the precision-recall curve, as a sum of strips."""

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: AUCCurve | str = "ROC",
        summation_method: AUCSummationMethod | str = "interpolation",
        name: str | None = None,
        dtype: Dtype = None,
        thresholds: Sequence[float] | None = None,
    ) -> None:
        if thresholds is None:
            if num_thresholds <= 1:
                raise ValueError(f"num_thresholds must be more than 1, not {num_thresholds}.")
            thresholds = binary.even_thresholds(num_thresholds)[1:-1]
        self.curve = _member(AUCCurve, "curve", curve)
        self.summation_method = _member(AUCSummationMethod, "summation_method", summation_method)
        super().__init__([-state.epsilon(), *sorted(thresholds), 1 + state.epsilon()], name, dtype)
        self.num_thresholds = len(self.thresholds)

    def interpolate_pr_auc(self) -> Tensor:
        return binary.interpolated_pr_area(*(convert(self._count(kind)) for kind in (TP, FN, FP)))

    def result(self) -> Tensor:
        method = self.summation_method.value.replace("interpolation", "trapezoidal")
        if self.curve is AUCCurve.ROC:
            return binary.area_under(self._share(FP, TN), self._share(TP, FN), method)
        if self.summation_method is AUCSummationMethod.INTERPOLATION:
            return self.interpolate_pr_auc()
        return binary.area_under(self._share(TP, FN), self._share(TP, FP), method)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_thresholds": self.num_thresholds,
            "curve": self.curve.value,
            "summation_method": self.summation_method.value,
            "thresholds": self.thresholds[1:-1],
        }
