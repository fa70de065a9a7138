"""The `_pb2.py` files of protoc 3.18 and earlier, whose descriptors protobuf now refuses to make.

Such a file also holds its whole description as bytes, from which protobuf can build the module.
"""

from __future__ import annotations

import ast

_BUILD = """
from jflow_2019.libraries.protobuf import build_module as _build_module
_build_module(SERIALIZED, globals())
"""
_ADD = """
from jflow_2019.libraries.protobuf import add_file as _add_file
DESCRIPTOR = _add_file(SERIALIZED)
"""


def modernized(tree: ast.Module) -> ast.Module:
    calls = [
        node.value
        for node in tree.body
        if isinstance(node, ast.Assign | ast.Expr) and isinstance(node.value, ast.Call)
        if isinstance(node.value.func, ast.Attribute)
        and node.value.func.attr.endswith("Descriptor")
    ]
    if not calls:
        return _with_our_messages(tree)
    build: list[ast.stmt] = []
    for keyword in (keyword for call in calls for keyword in call.keywords):
        if keyword.arg == "serialized_pb":
            build = ast.parse(_BUILD.replace("SERIALIZED", ast.unparse(keyword.value))).body
    before = [node for node in tree.body if node.lineno < calls[0].lineno]
    # gRPC's stubs once followed the messages.
    after = [
        node for node in tree.body[len(before) :] if not isinstance(node, ast.Assign | ast.Expr)
    ]
    return ast.Module([*before, *build, *after], [])


def _with_our_messages(tree: ast.Module) -> ast.Module:
    """Change only how a newer file adds itself, if it depends on TensorFlow's."""
    for index, node in enumerate(tree.body):
        match node:
            case ast.Assign(value=ast.Call(ast.Attribute(attr="AddSerializedFile"), [text])) if (
                "tensorflow/core/" in (source := ast.unparse(text))
            ):
                added = ast.parse(_ADD.replace("SERIALIZED", source)).body
                return ast.Module([*tree.body[:index], *added, *tree.body[index + 1 :]], [])
    return tree
