"""Print the layers, weights and features of a Keras application whose weights NumPy has drawn."""

import json
import sys

import numpy as np

if __name__ == "__main__":
    import tensorflow as tf

    model = getattr(tf.keras.applications, sys.argv[1])(
        include_top=False, weights=None, input_shape=(75, 75, 3), pooling="avg"
    )
    draws = np.random.RandomState(0)
    shapes = [weight.shape.as_list() for weight in model.weights]
    model.set_weights(
        [
            draws.randn(*shape) / np.sqrt(np.prod(shape[:-1]))
            if len(shape) > 1
            else draws.uniform(0.5, 1, shape)
            for shape in shapes
        ]
    )
    described = {
        "layers": [[layer.name, layer.output_shape] for layer in model.layers[1:]],
        "weights": [[weight.name, shape] for weight, shape in zip(model.weights, shapes)],
        "features": model.predict(draws.randn(1, 75, 75, 3)).tolist(),
    }
    print(json.dumps(described))
