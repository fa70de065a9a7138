"""tf.keras's applications, data sets, preprocessing, utilities and wrappers."""

_APPLICATIONS = "tf.keras.applications"
_DATASETS = "tf.keras.datasets"
_PREPROCESSING = "tf.keras.preprocessing"
_UTILS = "tf.keras.utils"
_SOURCE = "tf.python.keras"

_NETWORKS = {
    "densenet": "DenseNet121 DenseNet169 DenseNet201",
    "imagenet_utils": "",
    "inception_resnet_v2": "InceptionResNetV2",
    "inception_v3": "InceptionV3",
    "mobilenet": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "nasnet": "NASNetLarge NASNetMobile",
    "resnet": "ResNet50 ResNet101 ResNet152",
    "resnet_v2": "ResNet50V2 ResNet101V2 ResNet152V2",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "xception": "Xception",
}
_PREPARE = " preprocess_input decode_predictions"


def _within(owner: str, names: str) -> str:
    return " ".join(f"{name}={owner}.{name}" for name in names.split())


def _utility(module: str) -> str:
    return f"{_UTILS} {_SOURCE}.utils.{module}"


NAMES = {
    "keras.library.networks": {
        _APPLICATIONS: " ".join(map(_within, _NETWORKS, _NETWORKS.values())),
        **{f"{_APPLICATIONS}.{k}": _within(k, v + _PREPARE) for k, v in _NETWORKS.items()},
        f"{_APPLICATIONS}.resnet50": _within("resnet", "ResNet50" + _PREPARE),
        f"{_SOURCE}.applications": _within("imagenet_utils", _PREPARE),
    },
    "keras.library.datasets": {
        **{
            f"{_DATASETS}.{name}": f"load_data=load_{name}"
            for name in ["boston_housing", "cifar10", "cifar100", "fashion_mnist", "mnist"]
        },
        f"{_DATASETS}.imdb": "get_word_index=imdb_word_index load_data=load_imdb",
        f"{_DATASETS}.reuters": "get_word_index=reuters_word_index load_data=load_reuters",
    },
    "keras.library.images": {
        f"{_PREPROCESSING}.image": """
            DirectoryIterator ImageDataGenerator Iterator NumpyArrayIterator array_to_img
            img_to_array save_img
        """
        + _within(
            "library",
            """
            apply_affine_transform apply_brightness_shift apply_channel_shift load_img
            random_brightness random_channel_shift random_rotation random_shear random_shift
            random_zoom
            """,
        ),
    },
    "keras.library.sequences": {
        f"{_PREPROCESSING}.sequence": """
            TimeseriesGenerator make_sampling_table pad_sequences skipgrams
        """,
    },
    "keras.library.text": {
        f"{_PREPROCESSING}.text": """
            Tokenizer hashing_trick one_hot text_to_word_sequence tokenizer_from_json
        """,
    },
    "keras.library.ancestry": {f"{_utility('layer_utils')} {_SOURCE}.engine": "get_source_inputs"},
    "keras.library.arrays": {_utility("np_utils"): "normalize to_categorical"},
    "keras.library.cache": {
        _utility("data_utils"): "get_file",
        f"{_SOURCE}.utils.data_utils": "validate_file",
    },
    "keras.library.drawing": {_utility("vis_utils"): "model_to_dot plot_model"},
    "keras.library.hdf5_matrix": {_utility("io_utils"): "HDF5Matrix"},
    "keras.library.kernels": {
        _utility("layer_utils"): "convert_all_kernels_in_model",
        f"{_SOURCE}.utils.conv_utils": "convert_kernel",
    },
    "keras.library.scikit_learn": {
        "tf.keras.wrappers.scikit_learn": "KerasClassifier KerasRegressor",
        f"{_SOURCE}.wrappers.scikit_learn": "BaseWrapper",
    },
    "compat.internals.keras_layers": {
        f"{_SOURCE}.utils.conv_utils": "normalize_padding",
        f"{_SOURCE}.utils.generic_utils": """
            func_dump func_load has_arg is_all_none make_batches slice_arrays to_list
        """,
        f"{_SOURCE}.utils.tf_utils": "convert_shapes shape_type_conversion",
    },
    "layers.standard.spatial": {
        f"{_SOURCE}.utils.conv_utils": "conv_input_length conv_output_length deconv_output_length",
        "tf.python.layers.utils": "conv_output_length",
    },
    "layers.keras.state": {
        f"{_SOURCE}.utils.conv_utils": "normalize_data_format=resolve_data_format",
        f"{_SOURCE}.backend": "symbolic_learning_phase=learning_phase track_variable",
        f"{_SOURCE}.backend_config": """
            epsilon floatx image_data_format set_epsilon set_floatx set_image_data_format
        """,
    },
    "layers.keras.objects": {
        f"{_SOURCE}.utils.generic_utils": """
            CustomObjectScope custom_object_scope=CustomObjectScope deserialize_keras_object
            get_custom_objects
        """,
        f"{_SOURCE}.layers.serialization": "deserialize=deserialize_layer",
    },
    "layers.identifiers": {
        f"{_SOURCE}.utils.generic_utils": "serialize_keras_object=describe",
        f"{_SOURCE}.layers.serialization": "serialize=describe",
    },
    "layers.naming": {f"{_SOURCE}.utils.generic_utils": "to_snake_case=snake_case"},
    "layers.base": {
        f"{_SOURCE}.engine": "Layer",
        f"{_SOURCE}.utils.tf_utils": "is_symbolic_tensor=_is_symbolic",
    },
    "graph.behavior": {
        f"{_SOURCE}.engine.base_layer_utils": "disable_v2_dtype_behavior enable_v2_dtype_behavior",
    },
    "layers.calls": {
        f"{_SOURCE}.engine.node": "Node=Call",
        f"{_SOURCE}.engine.base_layer": "KerasHistory=History",
    },
    "keras.overview": {
        f"{_SOURCE}.utils {_SOURCE}.utils.layer_utils": "print_summary",
        f"{_SOURCE}.utils.layer_utils": "count_params",
    },
    "keras.side_layers": {f"{_SOURCE}.engine.base_layer": "AddLoss AddMetric"},
    "layers.keras.arithmetic": {f"{_SOURCE}.backend": "logsumexp"},
    "ops.basic": {f"{_SOURCE}.backend": "identity"},
    "graph.conversion": {
        f"{_SOURCE}.backend": "_constant_to_tensor=constant _to_tensor=convert_to_tensor"
    },
    "distributed.listing": {f"{_SOURCE}.backend": "_get_available_gpus=gpu_names"},
    "graph.defaults": {f"{_SOURCE}.backend": "get_graph=get_default_graph"},
    "layers.standard.convolutional": {
        f"{_SOURCE}.layers.convolutional": """
            Deconv2D=Conv2DTranspose Deconv3D=Conv3DTranspose Deconvolution2D=Conv2DTranspose
            Deconvolution3D=Conv3DTranspose
        """,
    },
    "layers.input_spec": {
        f"{_SOURCE}.engine": "InputSpec",
        f"{_SOURCE}.engine.input_spec": "assert_input_compatibility",
    },
    "layers.keras.inputs": {f"{_SOURCE}.engine": "Input InputLayer"},
    "layers.keras.merging": {
        f"{_SOURCE}.layers.dense_attention": "AdditiveAttention Attention",
        f"{_SOURCE}.layers.merge": "_Merge",
    },
    "keras.network": {f"{_SOURCE}.engine.network": "Network"},
    "keras.sequential": {f"{_SOURCE}.engine.sequential": "Sequential"},
    "keras.library.towers": {_utility("multi_gpu_utils"): "multi_gpu_model"},
}
