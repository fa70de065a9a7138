"""Changing one field of a protocol buffer or of JSON. Changing bytes mostly stops it parsing."""

import json

from google.protobuf.message import DecodeError

_INTEGERS = [0, 1, 2, 3, 7, 19, 101, -1, -2, 2**20, 2**31 - 1, -(2**31), 2**40, 2**62, -(2**63)]


def mutated(data, message_type, generator):
    """Return `data` with one field changed, or None if it is not such a message."""
    if message_type is dict:
        return _mutated_json(data, generator)
    try:
        root = message_type.FromString(data)
        messages = list(_walk(root))
    except (DecodeError, UnicodeError):  # A map's keys are decoded only when they are read.
        return None
    message = generator.choice(messages)
    present = [field for field, _ in message.ListFields()]
    field = generator.choice(present * 8 + list(message.DESCRIPTOR.fields))
    texts = [v for m in messages for _, v in m.ListFields() if isinstance(v, str | bytes)]
    try:
        _change(message, field, generator, texts)
    except (TypeError, ValueError):
        return None  # The field cannot hold the value that was drawn.
    return root.SerializeToString()


def _walk(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        children = value.values() if hasattr(value, "keys") else value
        for child in [value] if hasattr(value, "ListFields") else children:
            if hasattr(child, "ListFields"):
                yield from _walk(child)


def _change(message, field, generator, texts):
    value = getattr(message, field.name)
    if hasattr(value, "keys"):
        value.pop(generator.choice([*value, ""]), None)
    elif hasattr(value, "append") and value and generator.random() < 0.5:
        del value[generator.randrange(len(value))]
    elif hasattr(value, "add"):
        value.add().CopyFrom(generator.choice(value))
    elif hasattr(value, "ListFields"):
        value.Clear()
        value.SetInParent()
    else:
        is_text = field.type in (field.TYPE_STRING, field.TYPE_BYTES)
        drawn = generator.choice([*texts, b"", b"^x", b"x:9", b"x:-1"] if is_text else _INTEGERS)
        if hasattr(value, "append"):
            value.insert(generator.randint(0, len(value)), drawn)
        else:
            setattr(message, field.name, drawn)


def _mutated_json(data, generator):
    try:
        root = [json.loads(data)]
    except (ValueError, RecursionError):
        return None
    places = list(_places(root))
    (parent, key), (source, other) = generator.choice(places), generator.choice(places)
    odd = [None, True, 1.5, float("inf"), "", "../x", "\0", "\ud800", [], {}, [parent[key]] * 70]
    drawn = generator.choice([source[other], generator.choice(_INTEGERS), generator.choice(odd)])
    parent[key] = json.loads(json.dumps(drawn))
    if parent is not root and generator.random() < 0.2:
        del parent[key]
    return json.dumps(root[0]).encode()


def _places(container):
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        yield container, key
        if isinstance(value, dict | list):
            yield from _places(value)
