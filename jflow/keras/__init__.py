"""The models of tf.keras, with their training and saving.

This folder is also the namespace `tf.keras`, so no file in it may have the name of one of that
namespace's modules, such as `models` or `callbacks`.
"""

from jflow.layers.keras import objects as _objects


def _list_layers() -> dict[str, type]:
    from jflow.keras import catalogue  # Few programs need every layer.

    return dict(catalogue.LAYERS)


_objects.register_layers(_list_layers)
