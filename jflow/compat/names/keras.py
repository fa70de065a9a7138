"""tf.keras, as far as it builds graph nodes."""

_K = "tf.keras.backend"
_LAYERS = "tf.keras.layers"


def _pools(kinds: dict[str, str]) -> str:
    pairs = [
        (name, kind, rank)
        for kind, names in kinds.items()
        for name in names.split()
        for rank in "123"
    ]
    return " ".join(f"{name}{rank}D={kind}{rank}D" for name, kind, rank in pairs)


NAMES = {
    "layers.standard.dense": {f"{_LAYERS} {_LAYERS}.core": "Dense Flatten"},
    "layers.standard.convolutional": {
        f"{_LAYERS} {_LAYERS}.convolutional": """
            Conv1D Conv2D Conv3D Conv2DTranspose Conv3DTranspose DepthwiseConv2D SeparableConv1D
            SeparableConv2D Convolution1D=Conv1D Convolution2D=Conv2D Convolution3D=Conv3D
            Convolution2DTranspose=Conv2DTranspose Convolution3DTranspose=Conv3DTranspose
            SeparableConvolution1D=SeparableConv1D SeparableConvolution2D=SeparableConv2D
        """,
        f"{_LAYERS}.convolutional": "Conv",
    },
    "layers.standard.pooling": {
        f"{_LAYERS} {_LAYERS}.pooling": _pools(
            {
                "MaxPooling": "MaxPooling MaxPool",
                "AveragePooling": "AveragePooling AvgPool",
                "GlobalMaxPooling": "GlobalMaxPooling GlobalMaxPool",
                "GlobalAveragePooling": "GlobalAveragePooling GlobalAvgPool",
            }
        ),
    },
    "layers.standard.batch_norm": {f"{_LAYERS} {_LAYERS}.normalization": "BatchNormalization"},
    "layers.standard.noise": {
        f"{_LAYERS} {_LAYERS}.core": "Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D",
        f"{_LAYERS} {_LAYERS}.noise": "AlphaDropout GaussianDropout GaussianNoise",
    },
    "layers.keras.core": {
        f"{_LAYERS} {_LAYERS}.core": "Activation ActivityRegularization Lambda Masking",
        f"{_LAYERS} {_LAYERS}.advanced_activations": """
            ELU LeakyReLU PReLU ReLU Softmax ThresholdedReLU
        """,
        f"{_LAYERS} {_LAYERS}.embeddings": "Embedding",
        f"{_LAYERS} {_LAYERS}.normalization": "LayerNormalization",
    },
    "layers.keras.reshaping": {
        f"{_LAYERS} {_LAYERS}.core": "Permute RepeatVector Reshape",
        f"{_LAYERS} {_LAYERS}.convolutional": """
            Cropping1D Cropping2D Cropping3D UpSampling1D UpSampling2D UpSampling3D ZeroPadding1D
            ZeroPadding2D ZeroPadding3D
        """,
    },
    "layers.keras.merging": {
        f"{_LAYERS} {_LAYERS}.merge": """
            Add Average Concatenate Dot Maximum Minimum Multiply Subtract add average concatenate
            dot maximum minimum multiply subtract
        """,
        _LAYERS: "AdditiveAttention Attention",
    },
    "layers.keras.cells": {
        f"{_LAYERS} {_LAYERS}.recurrent": """
            AbstractRNNCell GRUCell LSTMCell SimpleRNNCell StackedRNNCells
        """,
        f"tf.keras.experimental {_LAYERS}.recurrent tf.python.keras.layers": "PeepholeLSTMCell",
        f"{_LAYERS}.recurrent": """
            DropoutRNNCellMixin _generate_dropout_mask=dropout_masks
            _generate_zero_filled_state_for_cell=zero_state
        """,
    },
    "layers.keras.conv_lstm": {
        f"{_LAYERS} {_LAYERS}.convolutional_recurrent": "ConvLSTM2D",
        f"{_LAYERS}.convolutional_recurrent": "ConvLSTM2DCell",
    },
    "layers.keras.cudnn": {f"{_LAYERS} {_LAYERS}.cudnn_recurrent": "CuDNNGRU CuDNNLSTM"},
    "layers.keras.local": {
        f"{_LAYERS} {_LAYERS}.local": "LocallyConnected1D LocallyConnected2D",
        _K: "local_conv local_conv1d local_conv2d=local_conv",
    },
    "layers.keras.recurrent": {
        f"{_LAYERS} {_LAYERS}.recurrent": "GRU LSTM RNN SimpleRNN",
        _K: "rnn",
    },
    "layers.keras.wrappers": {
        f"{_LAYERS} {_LAYERS}.wrappers": "Bidirectional TimeDistributed Wrapper"
    },
    "keras.model": {"tf.keras tf.keras.models tf.python.keras.engine.training": "Model"},
    "keras.sequential": {"tf.keras tf.keras.models": "Sequential"},
    "layers.keras.inputs": {
        f"tf.keras {_LAYERS} tf.python.keras.engine.input_layer": "Input",
        f"{_LAYERS} tf.python.keras.engine.input_layer": "InputLayer",
    },
    "layers.keras.state": {
        _K: """
            clear_session epsilon floatx get_session image_data_format learning_phase
            learning_phase_scope manual_variable_initialization set_epsilon set_floatx
            set_image_data_format set_learning_phase set_session
        """,
    },
    "layers.keras.arithmetic": {
        _K: """
            all=all_ any=any_ max=max_ min=min_ pow=pow_ sum=sum_ arange argmax argmin batch_dot
            batch_flatten clip concatenate count_params dot dtype expand_dims flatten int_shape
            is_sparse mean ndim one_hot permute_dimensions prod repeat repeat_elements reshape
            resize_images resize_volumes reverse spatial_2d_padding spatial_3d_padding sqrt squeeze
            stack std temporal_padding tile to_dense var gather ones_like shape transpose zeros_like
        """,
    },
    "train.moving_averages": {_K: "moving_average_update"},
    "layers.keras.values": {
        _K: """
            backend batch_get_value batch_set_value cast_to_floatx constant eval=get_value eye
            function get_uid get_value gradients in_test_phase in_train_phase
            ones placeholder random_binomial random_normal random_uniform set_value stop_gradient
            random_normal_variable random_uniform_variable switch truncated_normal variable zeros
            foldl foldr map_fn update update_add update_sub is_keras_tensor is_placeholder
            print_tensor
        """,
    },
    "layers.keras.neural": {
        _K: """
            batch_normalization bias_add binary_crossentropy categorical_crossentropy conv1d=conv
            conv2d=conv conv2d_transpose conv3d=conv dropout pool2d pool3d
            sparse_categorical_crossentropy conv3d_transpose depthwise_conv2d
            separable_conv2d normalize_batch_in_training
        """,
        f"{_K} tf.keras.activations": "elu relu softmax softplus softsign",
        "tf.keras.activations": "selu",
    },
    "layers.keras.ctc": {_K: "ctc_batch_cost ctc_decode ctc_label_dense_to_sparse"},
    "layers.naming": {_K: "reset_uids"},
    "graph.scopes": {_K: "name_scope"},
    "ops.arrays.sorting": {_K: "in_top_k"},
    "ops.maths.binary": {_K: "maximum minimum"},
    "ops.maths.casts": {_K: "cast"},
    "ops.maths.cumulative": {_K: "cumprod cumsum"},
    "ops.maths.logic": {_K: "equal greater greater_equal less less_equal not_equal"},
    "ops.maths.unary": {
        _K: "abs cos exp log round sign sin square",
        f"{_K} tf.keras.activations": "sigmoid tanh",
    },
    "ops.nn.moments": {_K: "l2_normalize"},
    "layers.identifiers": {
        _K: "hard_sigmoid",
        "tf.keras.activations": """
            deserialize=get_activation exponential get=get_activation hard_sigmoid linear
        """,
        "tf.keras.initializers": "deserialize=get_initializer get=get_initializer",
        """
        tf.keras.activations tf.keras.constraints tf.keras.initializers tf.keras.losses
        tf.keras.regularizers tf.keras.layers
        """: "serialize=describe",
        "tf.keras.utils": "serialize_keras_object=describe",
    },
    "ops.variables.initializers": {
        "tf.keras.initializers": """
            Constant Identity Initializer Ones Orthogonal VarianceScaling Zeros constant=Constant
            glorot_normal=GlorotNormal glorot_uniform=GlorotUniform he_normal he_uniform
            identity=Identity lecun_normal lecun_uniform ones=Ones orthogonal=Orthogonal zeros=Zeros
        """,
    },
    "layers.keras.initializers": {
        "tf.keras.initializers": """
            RandomNormal RandomUniform TruncatedNormal normal=RandomNormal uniform=RandomUniform
            random_normal=RandomNormal random_uniform=RandomUniform truncated_normal=TruncatedNormal
        """,
    },
    "layers.regularizers": {
        "tf.keras.regularizers": "L1L2 Regularizer deserialize=get get l1 l1_l2 l2"
    },
    "layers.constraints": {
        "tf.keras.constraints": """
            Constraint MaxNorm MinMaxNorm NonNeg UnitNorm deserialize=get get max_norm=MaxNorm
            min_max_norm=MinMaxNorm non_neg=NonNeg unit_norm=UnitNorm RadialConstraint
            radial_constraint=RadialConstraint
        """,
        "tf.python.keras.constraints": "maxnorm=MaxNorm nonneg=NonNeg unitnorm=UnitNorm",
    },
    "layers.keras.losses": {
        "tf.keras.losses": "Loss deserialize=get get",
    },
    "layers.keras.objects": {
        _LAYERS: "deserialize=deserialize_layer",
        "tf.keras.utils": """
            CustomObjectScope custom_object_scope=CustomObjectScope deserialize_keras_object
            get_custom_objects
        """,
    },
}

COMPUTED = {
    "layers.keras.losses.functions_and_classes": "tf.keras.losses",
}

ALIASES = dict.fromkeys(
    ["tf.python.keras", "tf.contrib.keras", "tf.contrib.keras.api.keras"], "tf.keras"
) | {"tf.contrib.keras.python.keras": "tf.python.keras"}
