"""Convolutions, pools and normalisations."""

_OPS = "tf.nn tf.python.ops.nn tf.python.ops.nn_ops"
_IMPL = "tf.nn tf.python.ops.nn tf.python.ops.nn_impl"

NAMES = {
    "ops.quantized.arithmetic": {_OPS: "quantized_conv2d"},
    "ops.quantized.networks": {_OPS: "quantized_avg_pool quantized_max_pool quantized_relu_x"},
    "ops.nn.convolutions": {
        _OPS: """
            conv1d conv2d conv3d convolution atrous_conv2d atrous_conv2d_transpose conv_transpose
            conv1d_transpose conv2d_transpose conv3d_transpose deconv2d=conv2d_transpose
            depthwise_conv2d_backprop_filter depthwise_conv2d_backprop_input conv3d_backprop_filter
            conv2d_backprop_filter conv2d_backprop_input depthwise_conv2d_native
            conv3d_backprop_filter_v2=conv3d_backprop_filter
            depthwise_conv2d_native_backprop_filter=depthwise_conv2d_backprop_filter
            depthwise_conv2d_native_backprop_input=depthwise_conv2d_backprop_input
        """,
        _IMPL: "depthwise_conv2d separable_conv2d",
        "tf.contrib.nn": "conv1d_transpose",
    },
    "ops.nn.atrous": {_OPS: "with_space_to_batch"},
    "ops.nn.pooling": {
        _OPS: """
            pool max_pool1d max_pool2d max_pool_v2 avg_pool1d avg_pool2d=avg_pool avg_pool_v2
            max_pool max_pool3d avg_pool avg_pool3d max_pool_with_argmax
        """,
    },
    "ops.nn.fractional_pooling": {_OPS: "fractional_avg_pool fractional_max_pool"},
    "ops.nn.morphology": {_OPS: "dilation2d erosion2d"},
    "ops.nn.patches": {
        "tf tf.python.ops.array_ops": "extract_image_patches extract_volume_patches",
        "tf.image": "extract_image_patches extract_patches",
    },
    "ops.nn.moments": {
        _IMPL: """
            moments weighted_moments sufficient_statistics normalize_moments batch_normalization
            batch_norm_with_global_normalization
        """,
        f"{_IMPL} tf.math tf.linalg": "l2_normalize",
    },
    "ops.nn.batch_norm": {_IMPL: "fused_batch_norm"},
    "ops.nn.local_response": {
        _OPS: "local_response_normalization lrn=local_response_normalization"
    },
}
