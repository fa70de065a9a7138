"""tf.layers, tf.losses and tf.metrics."""

_LAYERS = "tf.layers tf.python.layers.layers"
_METRICS = "tf.metrics tf.python.ops.metrics tf.python.ops.metrics_impl"

NAMES = {
    "layers.scoped_forms": {
        f"{_LAYERS} tf.python.layers.core": "Dense Dropout Flatten dense dropout flatten",
        f"{_LAYERS} tf.python.layers.convolutional": """
            Conv1D Conv2D Conv3D Conv2DTranspose Conv3DTranspose SeparableConv1D SeparableConv2D
            conv1d conv2d conv3d conv2d_transpose conv3d_transpose separable_conv1d separable_conv2d
        """,
        f"{_LAYERS} tf.python.layers.pooling": """
            AveragePooling1D AveragePooling2D AveragePooling3D MaxPooling1D MaxPooling2D
            MaxPooling3D average_pooling1d average_pooling2d average_pooling3d max_pooling1d
            max_pooling2d max_pooling3d
        """,
        f"{_LAYERS} tf.python.layers.normalization": "BatchNormalization batch_normalization",
        "tf.python.layers.core": "FullyConnected=Dense fully_connected=dense",
        "tf.python.layers.convolutional": """
            Convolution1D=Conv1D Convolution2D=Conv2D Convolution3D=Conv3D
            Convolution2DTranspose=Conv2DTranspose Deconv2D=Conv2DTranspose
            Convolution3DTranspose=Conv3DTranspose SeparableConvolution2D=SeparableConv2D
            convolution1d=conv1d convolution2d=conv2d convolution3d=conv3d deconv2d=conv2d_transpose
        """,
        "tf.python.layers.normalization": """
            BatchNorm=BatchNormalization batch_norm=batch_normalization
        """,
    },
    "layers.losses": {
        "tf.losses tf.python.ops.losses.losses tf.python.ops.losses.losses_impl": """
            Reduction absolute_difference compute_weighted_loss cosine_distance hinge_loss
            huber_loss log_loss mean_pairwise_squared_error mean_squared_error
            sigmoid_cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy
        """,
        "tf.losses tf.python.ops.losses.losses tf.python.ops.losses.util": """
            add_loss get_losses get_regularization_loss get_regularization_losses get_total_loss
        """,
    },
    "layers.weighting": {"tf.python.ops.weights_broadcast_ops": "broadcast_weights"},
    "layers.metrics.totals": {"tf.python.ops.metrics_impl": "metric_variable"},
    "layers.metrics.means": {
        _METRICS: """
            accuracy mean mean_absolute_error mean_cosine_distance mean_iou mean_per_class_accuracy
            mean_relative_error mean_squared_error mean_tensor percentage_below
            root_mean_squared_error
        """,
    },
    "layers.metrics.binary": {
        _METRICS: """
            auc precision recall true_positives true_negatives false_positives false_negatives
            precision_at_thresholds recall_at_thresholds true_positives_at_thresholds
            true_negatives_at_thresholds false_positives_at_thresholds false_negatives_at_thresholds
            sensitivity_at_specificity specificity_at_sensitivity
        """,
    },
    "layers.metrics.ranking": {
        _METRICS: """
            average_precision_at_k precision_at_k precision_at_top_k recall_at_k recall_at_top_k
            sparse_average_precision_at_k=average_precision_at_k
            sparse_precision_at_k=precision_at_k
        """,
    },
    "layers.regularizers": {
        "tf.contrib.layers tf.contrib.layers.python.layers.regularizers": """
            apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer sum_regularizer
        """,
    },
}
