"""tf.image and tf.contrib.image."""

_IMAGE = "tf.image"
_CONTRIB = "tf.contrib.image tf.contrib.image.python.ops.image_ops"

NAMES = {
    "ops.image.codecs": {
        "tf.image tf.io": """
            decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png
            encode_jpeg extract_jpeg_shape is_jpeg
        """,
        _IMAGE: "adjust_jpeg_quality encode_png",
    },
    "ops.image.depths": {_IMAGE: "convert_image_dtype"},
    "ops.image.resizing": {
        _IMAGE: """
            ResizeMethod resize=resize_images resize_area resize_bicubic resize_bilinear
            resize_image_with_pad resize_images resize_nearest_neighbor
        """
    },
    "ops.image.geometry": {
        _IMAGE: """
            central_crop crop_to_bounding_box flip_left_right flip_up_down pad_to_bounding_box
            resize_image_with_crop_or_pad resize_with_crop_or_pad=resize_image_with_crop_or_pad
            rot90 transpose=transpose_image transpose_image
        """
    },
    "ops.image.colour": {
        _IMAGE: """
            adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation
            grayscale_to_rgb hsv_to_rgb per_image_standardization rgb_to_grayscale rgb_to_hsv
            rgb_to_yiq rgb_to_yuv yiq_to_rgb yuv_to_rgb
            per_image_whitening=per_image_standardization
        """
    },
    "ops.image.augmentation": {
        _IMAGE: """
            random_brightness random_contrast random_flip_left_right random_flip_up_down random_hue
            random_jpeg_quality random_saturation
        """
    },
    "ops.image.crop_and_resize": {_IMAGE: "crop_and_resize"},
    "ops.image.glimpses": {_IMAGE: "extract_glimpse"},
    "ops.image.boxes": {_IMAGE: "draw_bounding_boxes sample_distorted_bounding_box"},
    "ops.image.suppression": {
        _IMAGE: """
            combined_non_max_suppression non_max_suppression non_max_suppression_overlaps
            non_max_suppression_padded non_max_suppression_with_scores
        """
    },
    "ops.image.quality": {
        _IMAGE: "image_gradients psnr sobel_edges ssim ssim_multiscale total_variation"
    },
    "ops.image.splines": {"tf.contrib.image": "interpolate_spline sparse_image_warp"},
    "ops.image.warps": {
        _CONTRIB: """
            angles_to_projective_transforms compose_transforms flat_transforms_to_matrices
            matrices_to_flat_transforms rotate transform translate
            translations_to_projective_transforms
        """,
        "tf.contrib.image": "dense_image_warp",
    },
    "ops.image.resampler": {"tf.contrib.resampler": "resampler"},
    "ops.image.yiq": {
        "tf.contrib.image tf.contrib.image.python.ops.distort_image_ops": """
            adjust_hsv_in_yiq random_hsv_in_yiq
        """,
    },
    "ops.image.components": {_CONTRIB: "connected_components"},
}

ALIASES = {"tf.python.ops.image_ops": _IMAGE, "tf.python.ops.image_ops_impl": _IMAGE}
