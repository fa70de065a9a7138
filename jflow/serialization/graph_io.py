"""Reading and writing files that hold one message, in binary or in text form."""

from __future__ import annotations

import os
import re
from typing import Any

from jflow.formats import protos
from jflow.formats.checkpoints import files
from jflow.graph import errors
from jflow.graph.graph import Graph
from jflow.platform import file_io, peers
from jflow.platform.paths import file_errors

# The binary form has control characters among its first field numbers and lengths.
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]*")


@peers.once
def write_message(message: Any, path: Any, as_text: bool) -> None:
    from google.protobuf import text_format

    if as_text:
        contents = text_format.MessageToString(message).encode()
    else:
        contents = message.SerializeToString(deterministic=True)
    if folder := os.path.dirname(path):
        file_io.makedirs(folder)
    with file_errors(path) as given, files.replacing(given) as file:
        file.write(contents)


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Write a graph to `logdir/name`, and return that path."""
    graph = graph_or_graph_def
    path = os.path.join(os.fsdecode(logdir), os.fsdecode(name))
    write_message(graph.as_graph_def() if isinstance(graph, Graph) else graph, path, as_text)
    return path


def read_message(kind: Any, path: Any) -> Any:
    """Read a message of class `kind` in either form, or raise DataLossError."""
    from google.protobuf import text_format

    if (size := file_io.stat(path).length) > protos.MAX_MESSAGE_BYTES:
        message = (
            f"{os.fsdecode(path)} has {size} bytes, and the limit for a {kind.DESCRIPTOR.name} is "
            "2 GiB. It is probably another kind of file."
        )
        raise errors.DataLossError(None, None, message)
    contents = file_io.read_file_to_string(path, binary_mode=True)
    try:
        if _TEXT.fullmatch(contents, 0, 256):
            return text_format.Parse(contents.decode("utf-8-sig"), kind())
        return kind.FromString(contents)
    except (protos.DecodeError, text_format.ParseError, UnicodeError, RecursionError) as error:
        message = (
            f"Cannot parse {os.fsdecode(path)} as a {kind.DESCRIPTOR.name}: {str(error)[:200]}\n"
            "It is cut short, damaged or another kind of file. Copy or export it again."
        )
        raise errors.DataLossError(None, None, message) from None
