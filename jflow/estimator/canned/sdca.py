"""`LinearSDCA`: stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, arXiv:1211.2717).

Each example has a dual variable, and the weights are the sum of the examples times their duals.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from jflow.estimator.columns.base import CategoricalColumn, FeatureColumn, Features, sorted_columns
from jflow.estimator.heads.base import Labels, SingleHead
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.heads.classification import BinaryClassHead
from jflow.estimator.heads.regression import RegressionHead
from jflow.graph import dtypes, raw
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.masking import boolean_mask
from jflow.ops.host.py_func import py_func
from jflow.ops.lookup.tables import MutableHashTable
from jflow.ops.maths.casts import cast
from jflow.ops.variables.assignment import assign, assign_add
from jflow.ops.variables.collections_ import trainable_variables
from jflow.ops.variables.variable import Variable
from jflow.train.global_steps import get_global_step

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]
Entries = tuple[Tensor, Tensor, Tensor]
"""The rows, the columns and the values of a sparse matrix."""
Ascent = Callable[[float, float, float, float], float]
"""Gives an example's best dual from its label, dual, logit, and the logit's slope in the dual."""

_NEWTON_STEPS = 10


def _squared(label: float, dual: float, logit: float, slope: float) -> float:
    return dual + (label - dual - logit) / (1 + slope)


def _logistic(label: float, dual: float, logit: float, slope: float) -> float:
    # The dual is sign * (1 + tanh x) / 2, which keeps it in its range for any x.
    sign, x = 2 * label - 1, 0.0
    for _ in range(_NEWTON_STEPS):
        t = math.tanh(x)
        residual = 2 * sign * x + logit + slope * (sign * (1 + t) / 2 - dual)
        x -= residual / (sign * (2 + slope * (1 - t * t) / 2))
    return sign * (1 + math.tanh(x)) / 2


def _flat(x: Tensor | Variable) -> Tensor:
    return raw.Reshape(x, [-1])


def _dense_entries(matrix: Tensor) -> Entries:
    places = raw.Where(raw.NotEqual(matrix, 0.0))
    return places[:, 0], places[:, 1], raw.GatherNd(matrix, places)


def _entries(column: FeatureColumn, features: Features) -> tuple[Entries, int]:
    """Give a column as a matrix with a row for each example, and the matrix's width."""
    if isinstance(column, CategoricalColumn):
        ids, weights = column.sparse(features)
        values = raw.OnesLike(ids.values) if weights is None else weights.values
        parts = ids.indices[:, 0], cast(ids.values, dtypes.int64), cast(values, dtypes.float32)
        rows, places, values = (boolean_mask(part, ids.values >= 0) for part in parts)
        return (rows, places, values), column.num_buckets

    def refuse(*_: object) -> Variable:
        raise ValueError(f"LinearSDCA cannot train the embedding of column '{column.name}'.")

    width = math.prod(column.variable_shape)  # type: ignore[attr-defined]
    matrix = raw.Reshape(column.dense(features, refuse), [-1, width])  # type: ignore[attr-defined]
    return _dense_entries(cast(matrix, dtypes.float32)), width


@dataclasses.dataclass
class LinearSDCA:
    """An optimizer for a linear regressor or binary classifier, which needs no learning rate.

    The feature `example_id_column` gives each example a string of its own.
    """

    example_id_column: str
    num_loss_partitions: int = 1
    num_table_shards: int | None = None
    symmetric_l1_regularization: float = 0.0
    symmetric_l2_regularization: float = 1.0
    adaptive: bool = False

    def _shrunk(self, weights: Floats) -> Floats:
        margin = self.symmetric_l1_regularization / self.symmetric_l2_regularization
        return weights - np.clip(weights, -margin, margin)

    def _sweep(
        self,
        ascend: Ascent,
        weights: Floats,
        duals: Floats,
        labels: Floats,
        importances: Floats,
        rows: Integers,
        places: Integers,
        values: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """Improve each example's dual in turn. Give the duals, the weights, and those shrunk."""
        from scipy import sparse  # It is slow to import.

        examples = sparse.csr_array((values, (rows, places)), (len(duals), len(weights)))
        workers, l2 = self.num_loss_partitions, self.symmetric_l2_regularization
        change = np.zeros_like(weights)
        for row, (start, stop) in enumerate(itertools.pairwise(examples.indptr)):
            at, x = examples.indices[start:stop], examples.data[start:stop]
            logit = x @ self._shrunk(weights[at] + workers * change[at])
            rate, old = importances[row] / l2, duals[row]
            duals[row] = ascend(*map(float, (labels[row], old, logit, workers * rate * (x @ x))))
            change[at] += (duals[row] - old) * rate * x
        return duals, weights + change, self._shrunk(weights + change)

    def check(self, head: object, combiner: str) -> None:
        is_known = type(head) in (BinaryClassHead, RegressionHead)
        if not (is_known and head.logits_dimension == 1 and combiner == "sum"):  # type: ignore[attr-defined]
            raise ValueError(
                "LinearSDCA needs two classes or one label, and sparse_combiner='sum'."
            )
        if self.symmetric_l2_regularization <= 0 or self.symmetric_l1_regularization < 0:
            raise ValueError("LinearSDCA needs a positive l2, and an l1 that is not negative.")
        if self.adaptive:
            raise NotImplementedError("jflow's LinearSDCA has no adaptive=True. Leave it out.")

    def train_op(
        self,
        head: SingleHead,
        columns: Sequence[FeatureColumn],
        features: Inputs,
        labels: Labels,
        logits: Tensor,
        loss: Tensor,
    ) -> Operation:
        """The trainable variables are taken for those of the columns in order, and the bias."""
        inputs, scores = Features(features), head._scores(features, logits, labels)
        ones = raw.OnesLike(logits)
        found = [_entries(column, inputs) for column in sorted_columns(columns)]
        blocks, widths = zip(*found, (_dense_entries(ones), 1))
        starts = itertools.accumulate(widths, initial=0)
        shifted = [(rows, at + start, values) for (rows, at, values), start in zip(blocks, starts)]
        matrix = [raw.ConcatV2(list(parts), 0) for parts in zip(*shifted)]
        variables = trainable_variables()
        with name_scope(""):
            slots = [
                Variable(zeros(v.shape), False, name=f"{v.op.name}_unshrunk") for v in variables
            ]
            table = MutableHashTable(dtypes.string, dtypes.float32, 0.0, "sdca_duals")
        ids = _flat(features[self.example_id_column])  # type: ignore[arg-type]
        state = raw.ConcatV2(list(map(_flat, slots)), 0), table.lookup(ids)
        given = [*state, _flat(scores.labels), _flat(ones * scores.weights), *matrix]
        ascend = _logistic if isinstance(head, BinaryClassHead) else _squared
        with control_dependencies([loss]):
            sweep = functools.partial(self._sweep, ascend)
            duals, *vectors = py_func(sweep, given, [dtypes.float32] * 3)
        writes, sizes = [table.insert(ids, duals)], [v.shape.num_elements() for v in variables]
        for targets, vector in zip((slots, variables), vectors):
            parts = raw.SplitV(vector, sizes, 0, num_split=len(sizes))
            writes += [assign(v, raw.Reshape(part, v.shape)) for v, part in zip(targets, parts)]
        with control_dependencies(writes):
            return assign_add(get_global_step(), 1).op
