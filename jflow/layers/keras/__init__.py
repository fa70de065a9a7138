"""What only tf.keras has: its backend, its other layers, and models as builders of graph nodes."""

from jflow.layers.keras import objects


def _list_layers() -> dict[str, type]:
    from jflow.layers.keras import catalogue  # Few programs need every layer.

    return dict(catalogue.LAYERS)


objects.register_layers(_list_layers)
