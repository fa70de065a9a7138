"""Recurrent cells and the functions that unroll them."""

_IMPL = "tf.python.ops.rnn_cell_impl tf.python.ops.rnn_cell"
_CORE = "tf.contrib.rnn.python.ops.core_rnn_cell"
_CELLS = f"tf.nn.rnn_cell tf.contrib.rnn {_IMPL} {_CORE}"
_CONTRIB_CELLS = "tf.contrib.rnn tf.contrib.rnn.python.ops.rnn_cell"
_UNROLLING = "tf.nn tf.python.ops.rnn"

NAMES = {
    "layers.rnn.cell": {
        _CELLS: "LSTMStateTuple RNNCell",
        f"tf.contrib.rnn {_IMPL}": "LayerRNNCell",
        _IMPL: """
            assert_like_rnncell _like_rnncell=is_like_cell _concat=batched_shape
            _zero_state_tensors=zeros_for
        """,
        "tf.contrib.rnn": "best_effort_input_batch_size",
        "tf.python.ops.rnn": """
            _best_effort_input_batch_size=best_effort_input_batch_size _concat=batched_shape
            _maybe_tensor_shape_from_tensor=constant_size
        """,
    },
    "layers.rnn.linear": {
        f"{_IMPL} {_CORE}": "_Linear=Linear _linear=linear",
        "tf.nn.rnn_cell": "_linear=linear",
    },
    "layers.rnn.cells": {_CELLS: "BasicLSTMCell BasicRNNCell GRUCell LSTMCell"},
    "layers.rnn.dropout": {_CELLS: "DropoutWrapper"},
    "layers.rnn.wrappers": {
        _CELLS: "DeviceWrapper MultiRNNCell ResidualWrapper",
        # TensorFlow 0.x had these three among the others.
        f"tf.contrib.rnn {_CORE} tf.nn.rnn_cell tf.python.ops.rnn_cell": """
            EmbeddingWrapper InputProjectionWrapper OutputProjectionWrapper
        """,
        _CONTRIB_CELLS: "CompiledWrapper HighwayWrapper",
    },
    "layers.rnn.attention": {_CONTRIB_CELLS: "AttentionCellWrapper"},
    "layers.rnn.variants": {
        _CONTRIB_CELLS: """
            CoupledInputForgetGateLSTMCell IntersectionRNNCell LayerNormBasicLSTMCell NASCell
            SRUCell UGRNNCell
        """,
    },
    "layers.rnn.grouped": {_CONTRIB_CELLS: "GLSTMCell"},
    "layers.rnn.phased": {_CONTRIB_CELLS: "PhasedLSTMCell"},
    "layers.rnn.independent": {_CONTRIB_CELLS: "IndRNNCell IndyGRUCell IndyLSTMCell"},
    "layers.rnn.convolutional": {
        _CONTRIB_CELLS: "Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell",
    },
    "layers.rnn.block": {
        "tf.contrib.rnn tf.contrib.rnn.python.ops.lstm_ops": "LSTMBlockCell LSTMBlockFusedCell",
        "tf.contrib.rnn tf.contrib.rnn.python.ops.gru_ops": "GRUBlockCell GRUBlockCellV2",
        "tf.contrib.rnn tf.contrib.rnn.python.ops.fused_rnn_cell": """
            FusedRNNCell FusedRNNCellAdaptor TimeReversedFusedRNN
        """,
    },
    "layers.rnn.static": {
        f"{_UNROLLING} tf.contrib.rnn": "static_rnn static_state_saving_rnn",
        _UNROLLING: "rnn=static_rnn state_saving_rnn=static_state_saving_rnn",
    },
    "layers.rnn.dynamic": {
        _UNROLLING: "dynamic_rnn raw_rnn",
        "tf.contrib.rnn": "transpose_batch_time",
        "tf.python.ops.rnn": "_transpose_batch_time=transpose_batch_time",
    },
    "layers.rnn.bidirectional": {
        _UNROLLING: "bidirectional_dynamic_rnn bidirectional_rnn=static_bidirectional_rnn",
        f"{_UNROLLING} tf.contrib.rnn": "static_bidirectional_rnn",
        "tf.contrib.rnn tf.contrib.rnn.python.ops.rnn": """
            stack_bidirectional_dynamic_rnn stack_bidirectional_rnn
        """,
    },
}

# TensorFlow 1.0 had the second too.
ALIASES = {
    "tf.contrib.rnn.python.ops.core_rnn_cell_impl": _CORE,
    "tf.contrib.rnn.core_rnn_cell": _CORE,
}
