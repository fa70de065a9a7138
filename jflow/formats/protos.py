"""Every protobuf message of TensorFlow 1, by its own name: `protos.GraphDef()`.

Importing this module is free: protobuf loads when the first message is used. TensorBoard ships
most of the messages, and `declared_protos.py` declares the others.
"""

from typing import Any

MAX_MESSAGE_BYTES = 2**31 - 1


def __getattr__(name: str) -> Any:
    if not name[0].isupper():
        raise AttributeError(f"There is no protobuf message named {name}.")
    from jflow.formats import tensorboard_protos

    value = getattr(tensorboard_protos, name, None)
    if value is None:
        from jflow.formats import declared_protos

        value = getattr(declared_protos, name)
    globals()[name] = value
    return value
