"""Describing, copying, saving and loading Keras models."""

_MODELS = "tf.keras.models tf.python.keras.saving"

NAMES = {
    "keras.persistence.saving": {f"{_MODELS} tf.python.keras.saving.save": "load_model save_model"},
    "keras.persistence.model_config": {
        f"{_MODELS} tf.python.keras.saving.model_config": """
            model_from_config model_from_json model_from_yaml
        """,
    },
    "keras.persistence.mode_graphs": {
        "tf.keras.experimental tf.python.keras.saving": "export_saved_model load_from_saved_model",
        "tf.contrib.saved_model": """
            save_keras_model=export_saved_model load_keras_model=load_from_saved_model
        """,
    },
    "keras.persistence.hdf5_models": {
        "tf.python.keras.saving tf.python.keras.saving.hdf5_format": """
            load_weights_from_hdf5_group load_weights_from_hdf5_group_by_name
            save_weights_to_hdf5_group
        """,
    },
    "keras.persistence.cloning": {"tf.keras.models": "clone_model"},
    "keras.op_layer": {"tf.python.keras.engine.base_layer": "TensorFlowOpLayer"},
}
