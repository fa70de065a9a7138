"""Sequence-to-sequence models, conditional random fields and the cuDNN layers."""

_OPS = "tf.contrib.seq2seq.python.ops"
_LEGACY = """
    tf.contrib.legacy_seq2seq tf.contrib.legacy_seq2seq.python.ops.seq2seq
    tf.nn.seq2seq tf.python.ops.seq2seq tf.models.rnn.seq2seq
"""
_CUDNN = "tf.contrib.cudnn_rnn"


def _public(module: str) -> str:
    return f"tf.contrib.seq2seq {_OPS}.{module}"


NAMES = {
    "layers.seq2seq.helpers": {
        _public("helper"): """
            CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper
            ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper
        """,
        f"{_OPS}.helper": "_unstack_ta=unstack_steps bernoulli_sample categorical_sample",
    },
    "layers.rnn.dynamic": {
        f"{_OPS}.helper {_OPS}.decoder": "_transpose_batch_time=transpose_batch_time",
    },
    "layers.rnn.cell": {
        f"{_OPS}.attention_wrapper {_OPS}.decoder": "_zero_state_tensors=zeros_for",
    },
    "layers.rnn.linear": {_LEGACY: "Linear linear"},
    "layers.seq2seq.decoder": {
        _public("decoder"): "Decoder dynamic_decode",
        _public("basic_decoder"): "BasicDecoder BasicDecoderOutput",
        f"{_OPS}.decoder": "_create_zero_outputs=create_zero_outputs",
    },
    "layers.seq2seq.mechanisms": {
        _public("attention_wrapper"): "AttentionMechanism BahdanauAttention LuongAttention hardmax",
        f"{_OPS}.attention_wrapper": """
            _BaseAttentionMechanism=BaseAttentionMechanism _bahdanau_score=bahdanau_score
            _luong_score=luong_score _maybe_mask_score=maybe_mask_score
            _prepare_memory=prepare_memory
        """,
    },
    "layers.seq2seq.monotonic": {
        _public("attention_wrapper"): """
            BahdanauMonotonicAttention LuongMonotonicAttention monotonic_attention safe_cumprod
        """,
        f"{_OPS}.attention_wrapper": """
            _BaseMonotonicAttentionMechanism=BaseMonotonicAttentionMechanism
            _monotonic_probability_fn=monotonic_probability_fn
        """,
    },
    "layers.seq2seq.attention_wrapper": {
        _public("attention_wrapper"): "AttentionWrapper AttentionWrapperState",
        f"{_OPS}.attention_wrapper": "_compute_attention=compute_attention",
    },
    "layers.seq2seq.beam_search": {
        _public("beam_search_decoder"): """
            BeamSearchDecoder BeamSearchDecoderOutput BeamSearchDecoderState
            FinalBeamSearchDecoderOutput tile_batch
        """,
        f"{_OPS}.beam_search_decoder": """
            _length_penalty=length_penalty _mask_probs=mask_probs gather_tree_from_array
        """,
    },
    "ops.nn.gather_tree": {_public("beam_search_ops"): "gather_tree"},
    "layers.seq2seq.losses": {
        _public("loss"): "sequence_loss",
        _LEGACY: "sequence_loss=legacy_sequence_loss sequence_loss_by_example",
    },
    "layers.seq2seq.legacy_decoders": {
        _LEGACY: """
            _extract_argmax_and_embed=extract_argmax_and_embed attention_decoder
            embedding_attention_decoder embedding_rnn_decoder rnn_decoder
        """,
    },
    "layers.seq2seq.legacy_models": {
        _LEGACY: """
            basic_rnn_seq2seq embedding_attention_seq2seq embedding_rnn_seq2seq
            embedding_tied_rnn_seq2seq model_with_buckets one2many_rnn_seq2seq tied_rnn_seq2seq
        """,
    },
    "layers.crf": {
        "tf.contrib.crf tf.contrib.crf.python.ops.crf": """
            CrfDecodeBackwardRnnCell CrfDecodeForwardRnnCell CrfForwardRnnCell crf_binary_score
            crf_decode crf_log_likelihood crf_log_norm crf_multitag_sequence_score
            crf_sequence_score crf_unary_score viterbi_decode
        """,
    },
    "layers.rnn.cudnn": {
        f"{_CUDNN} {_CUDNN}.python.layers.cudnn_rnn {_CUDNN}.python.ops.cudnn_rnn_ops": """
            CUDNN_INPUT_LINEAR_MODE CUDNN_RNN_BIDIRECTION CUDNN_RNN_UNIDIRECTION
            CudnnCompatibleGRUCell CudnnCompatibleLSTMCell
        """,
        f"{_CUDNN} {_CUDNN}.python.layers {_CUDNN}.python.layers.cudnn_rnn": """
            CudnnGRU CudnnLSTM CudnnRNNRelu CudnnRNNTanh
        """,
    },
    "layers.rnn.opaque": {
        f"{_CUDNN}.python.ops.cudnn_rnn_ops": "CudnnGRU CudnnLSTM CudnnRNNRelu CudnnRNNTanh"
    },
}
