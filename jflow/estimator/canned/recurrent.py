"""`contrib.estimator`'s recurrent estimators, which predict from the last step of a sequence."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from jflow.estimator.canned.bodies import Body, Choice, Columns, Folder, Partitioner, lone_model
from jflow.estimator.columns.base import FeatureColumn
from jflow.estimator.columns.models import input_layer, sequence_input_layer
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.extenders import clip_gradients_by_norm
from jflow.estimator.heads.checks import Inputs, WeightColumn
from jflow.estimator.heads.classification import Vocabulary
from jflow.estimator.heads.graph_heads import classification_head
from jflow.estimator.heads.multiple import AnyHead
from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor
from jflow.layers import scoped_forms as layers
from jflow.layers.losses import Reduction
from jflow.layers.rnn import cells
from jflow.layers.rnn.cell import RNNCell
from jflow.layers.rnn.dynamic import dynamic_rnn
from jflow.layers.rnn.wrappers import MultiRNNCell
from jflow.ops.maths.casts import cast
from jflow.ops.summaries.builders import histogram
from jflow.ops.variables.scope import variable_scope
from jflow.train.optimizer import Optimizer

RATE, CLIP_NORM = 0.05, 5.0
_CELLS = {"basic_rnn": cells.BasicRNNCell, "lstm": cells.BasicLSTMCell, "gru": cells.GRUCell}

CellFn = Callable[[str], RNNCell]
CellType = str | type[RNNCell] | None


def with_context(steps: Tensor, context: Tensor) -> Tensor:
    """Put each example's context beside every one of its steps."""
    return raw.ConcatV2([steps, raw.Tile(context[:, None], [1, raw.Shape(steps)[1], 1])], 2)


@dataclasses.dataclass
class _Recurrent(Body):
    scope: ClassVar[str] = "rnn"
    sequences: list[FeatureColumn]
    context: list[FeatureColumn]
    make_cell: CellFn
    input_partitioner: Partitioner

    def logits(self, features: Inputs, units: int, mode: str) -> Tensor:
        with variable_scope("sequence_input_layer", partitioner=self.input_partitioner):
            x, lengths = sequence_input_layer(features, self.sequences)
            histogram("sequence_length", lengths)
            if self.context:
                x = with_context(x, input_layer(features, self.context))
        outputs, _ = dynamic_rnn(self.make_cell(mode), x, lengths, dtype=dtypes.float32)
        ends = raw.Maximum(cast(lengths, dtypes.int32) - 1, 0)
        last = raw.GatherNd(outputs, raw.Pack([raw.Range(0, raw.Size(ends), 1), ends], axis=1))
        with variable_scope("logits"):
            return layers.dense(last, units)

    def make_optimizer(self) -> Optimizer:
        made = super().make_optimizer()
        return made if made is self.optimizer else clip_gradients_by_norm(made, CLIP_NORM)


def _cell_fn(given: CellFn | None, num_units: Iterable[int] | None, cell_type: CellType) -> CellFn:
    if given is not None:
        if num_units or cell_type is not None:
            raise ValueError("Give either rnn_cell_fn, or num_units and cell_type.")
        return given

    def make_cell(mode: str) -> RNNCell:
        kind = (
            _CELLS.get(cell_type) if isinstance(cell_type, str) else cell_type or cells.BasicRNNCell
        )
        if not (isinstance(kind, type) and issubclass(kind, RNNCell)):
            raise ValueError(
                f"cell_type must be a class or one of {list(_CELLS)}, not {cell_type!r}."
            )
        if not num_units:
            raise ValueError("A recurrent estimator needs num_units or rnn_cell_fn.")
        stack = [kind(num_units=units) for units in num_units]
        return MultiRNNCell(stack) if len(stack) > 1 else stack[0]

    return make_cell


class RNNEstimator(Estimator):
    """Clips the gradients to a norm of 5, unless `optimizer` is an Optimizer already."""

    def __init__(
        self,
        head: AnyHead,
        sequence_feature_columns: Columns,
        context_feature_columns: Columns | None = None,
        num_units: Sequence[int] | None = None,
        cell_type: CellType = None,
        rnn_cell_fn: CellFn | None = None,
        return_sequences: bool = False,
        model_dir: Folder = None,
        optimizer: Choice = "Adagrad",
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
    ) -> None:
        if return_sequences:
            raise ValueError("return_sequences needs a sequential head, which this head is not.")
        columns = list(sequence_feature_columns), list(context_feature_columns or ())
        make_cell = _cell_fn(rnn_cell_fn, num_units, cell_type)
        body = _Recurrent(optimizer, RATE, *columns, make_cell, input_layer_partitioner)
        super().__init__(lone_model(head, body), model_dir, config)


class RNNClassifier(RNNEstimator):
    def __init__(
        self,
        sequence_feature_columns: Columns,
        context_feature_columns: Columns | None = None,
        num_units: Sequence[int] | None = None,
        cell_type: CellType = None,
        rnn_cell_fn: CellFn | None = None,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Adagrad",
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        network = (
            sequence_feature_columns,
            context_feature_columns,
            num_units,
            cell_type,
            rnn_cell_fn,
        )
        super().__init__(
            head, *network, False, model_dir, optimizer, input_layer_partitioner, config
        )
