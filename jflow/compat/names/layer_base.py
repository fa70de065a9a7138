"""The classes that layers are made from."""

NAMES = {
    "layers.base": {
        "tf.keras.layers tf.python.keras.layers tf.python.keras.engine.base_layer": "Layer",
    },
    "layers.scoped": {
        "tf.layers tf.python.layers.base tf.python.layers.layers": "Layer=ScopedLayer"
    },
    "layers.input_spec": {
        """
        tf.layers tf.python.layers.base tf.python.layers.layers tf.keras.layers
        tf.python.keras.layers tf.python.keras.engine.base_layer tf.python.keras.engine.input_spec
        """: "InputSpec",
    },
}
