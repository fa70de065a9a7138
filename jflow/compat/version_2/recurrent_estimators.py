"""The recurrent estimators of `tf.compat.v2`, which are made of Keras's layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from jflow.compat.version_2 import layers
from jflow.estimator.canned.bodies import Columns, Folder
from jflow.estimator.canned.recurrent import CLIP_NORM, RATE, with_context
from jflow.estimator.canned.version_2 import Choice, keras_optimizer
from jflow.estimator.columns.layers import DenseFeatures, SequenceFeatures
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.heads.base import Head
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.heads.classification import Vocabulary, head_for
from jflow.estimator.heads.sequential import SequentialHeadWrapper
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph.scopes import name_scope
from jflow.layers.base import Layer
from jflow.layers.keras import cells
from jflow.layers.keras.losses import Reduction
from jflow.layers.keras.recurrent import RNN, SimpleRNN
from jflow.layers.standard.dense import Dense
from jflow.ops.arrays.masking import sequence_mask as mask_of
from jflow.ops.summaries.builders import histogram
from jflow.train.global_steps import get_global_step

Units = int | Iterable[int] | None
CellType = str | Callable[..., Layer] | None
CellFn = Callable[[], Layer | list[Layer]] | None

_LAYERS = {"simple_rnn": SimpleRNN, "lstm": layers.LSTM, "gru": layers.GRU}
_CELLS = {"simple_rnn": cells.SimpleRNNCell, "lstm": cells.LSTMCell, "gru": cells.GRUCell}


def _recurrent_layer(units: Units, cell_type: CellType, cell_fn: CellFn, every_step: bool) -> RNN:
    if cell_fn is not None:
        return RNN(cell_fn(), every_step)
    if isinstance(units, int) and isinstance(cell_type, str) and cell_type in _LAYERS:
        return _LAYERS[cell_type](units, return_sequences=every_step)
    kind = _CELLS.get(cell_type) if isinstance(cell_type, str) else cell_type or cells.SimpleRNNCell
    if kind is None or not units:
        raise ValueError(f"Give units, and a cell_type that is a class or one of {list(_CELLS)}.")
    stack = [kind(units=size) for size in ([units] if isinstance(units, int) else units)]
    return RNN(stack if len(stack) > 1 else stack[0], every_step)


class RNNEstimator(Estimator):
    """An optimizer that is given by name clips each gradient to a norm of 5."""

    def __init__(
        self,
        head: Head,
        sequence_feature_columns: Columns,
        context_feature_columns: Columns | None = None,
        units: Units = None,
        cell_type: CellType = None,
        rnn_cell_fn: CellFn = None,
        return_sequences: bool = False,
        model_dir: Folder = None,
        optimizer: Choice = "Adagrad",
        config: RunConfig | None = None,
    ) -> None:
        if return_sequences and not isinstance(head, SequentialHeadWrapper):
            raise ValueError("return_sequences needs a sequential head, which this head is not.")
        if rnn_cell_fn and (units or cell_type):
            raise ValueError("Give either rnn_cell_fn, or units and cell_type.")
        sequences, context = list(sequence_feature_columns), list(context_feature_columns or ())

        def model_fn(features: Inputs, labels: object, mode: str) -> EstimatorSpec:
            rnn = _recurrent_layer(units, cell_type, rnn_cell_fn, return_sequences)
            stack = [SequenceFeatures(sequences), *[DenseFeatures(context) for _ in context[:1]]]
            last, is_training = Dense(head.logits_dimension, name="logits"), mode == ModeKeys.TRAIN
            with name_scope("rnn_model"):
                with name_scope("sequence_input_layer"):
                    x, lengths = stack[0](features)
                    histogram("sequence_length", lengths)
                    x = with_context(x, stack[1](features)) if context else x
                logits = last(rnn(x, mask=(mask := mask_of(lengths)), training=is_training))
            if isinstance(head, SequentialHeadWrapper):
                features = {head.input_sequence_mask_key: mask, **features}
            made = keras_optimizer(optimizer, RATE) if is_training else None
            if made is not None:
                made.iterations = get_global_step()
                if isinstance(optimizer, str):
                    made.clipnorm = CLIP_NORM  # type: ignore[attr-defined]
            weights = [w for layer in (*stack, rnn, last) for w in layer.trainable_weights]
            return head.create_estimator_spec(
                features, mode, logits, labels, made, weights, update_ops=rnn.updates
            )

        super().__init__(model_fn, model_dir, config)


class RNNClassifier(RNNEstimator):
    def __init__(
        self,
        sequence_feature_columns: Columns,
        context_feature_columns: Columns | None = None,
        units: Units = None,
        cell_type: CellType = None,
        rnn_cell_fn: CellFn = None,
        return_sequences: bool = False,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: str | None = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Adagrad",
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        sequence_mask: str = "sequence_mask",
        config: RunConfig | None = None,
    ) -> None:
        head: Head = head_for(n_classes, weight_column, label_vocabulary, loss_reduction)
        if return_sequences:
            head = SequentialHeadWrapper(head, sequence_mask, weight_column)
        network = context_feature_columns, units, cell_type, rnn_cell_fn, return_sequences
        super().__init__(head, sequence_feature_columns, *network, model_dir, optimizer, config)
