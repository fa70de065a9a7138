"""The text file named `checkpoint`, which lists the checkpoints of a directory."""

from __future__ import annotations

import contextlib
import ntpath
import os
import re
from collections.abc import Sequence
from typing import Any

from jflow.formats import protos
from jflow.formats.checkpoints import files
from jflow.platform import logging, peers, storage
from jflow.platform.paths import absolute, as_path, file_errors, is_remote

# Protobuf's writer escapes only these in a path. Any other backslash was typed as a separator.
_ESCAPE = re.compile(r"""\\([\\'"]|[23][0-7]{2})""")


def _state_path(directory: str, latest_filename: str | None) -> str:
    return os.path.join(directory, latest_filename or "checkpoint")


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """Make a CheckpointState, whose list of paths ends with `model_checkpoint_path`."""
    save_dir, latest = os.fsdecode(save_dir), os.fsdecode(model_checkpoint_path)
    paths = [os.fsdecode(path) for path in all_model_checkpoint_paths or ()]
    if paths[-1:] != [latest]:
        paths.append(latest)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(
            f"There are {len(all_model_checkpoint_timestamps)} timestamps for the checkpoints "
            f"{paths}. Give one for each, or none."
        )
    if not os.path.isabs(save_dir):
        paths = [p if os.path.isabs(p) else _relative(p, save_dir) for p in paths]
    return protos.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def _relative(path: str, directory: str) -> str:
    if not (is_remote(path) or is_remote(directory)):
        return os.path.relpath(path, directory or os.curdir)
    if is_remote(path) and is_remote(directory):
        path, directory = absolute(path), absolute(directory)
        return os.curdir if path == directory else path.removeprefix(directory + "/")
    return absolute(path)


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Rewrite the file, by default `checkpoint`, that `latest_checkpoint` reads in `save_dir`."""
    update_checkpoint_state_internal(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        latest_filename,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


@peers.once
def update_checkpoint_state_internal(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
    save_relative_paths: bool = False,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    from google.protobuf import text_format

    save_dir = os.fsdecode(save_dir)
    path = _state_path(save_dir, latest_filename)
    if absolute(path) == absolute(os.fsdecode(model_checkpoint_path)):
        raise RuntimeError(f"'{path}' is where checkpoints are listed. Save under another name.")

    def shortened(checkpoint: Any) -> str:
        checkpoint = os.fsdecode(checkpoint)
        return _relative(checkpoint, save_dir) if save_relative_paths else checkpoint

    state = generate_checkpoint_state_proto(
        os.path.abspath(save_dir) if save_relative_paths else save_dir,
        shortened(model_checkpoint_path),
        [shortened(checkpoint) for checkpoint in all_model_checkpoint_paths or ()],
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    with file_errors(path) as given, files.replacing(given) as file:
        file.write(text_format.MessageToString(state, as_utf8=False).encode())


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """Read a directory's list of checkpoints, or give None if it has no readable list.

    A listed path that no longer exists is looked for in the directory itself, so a directory still
    works after it has been moved, or copied from another machine.
    """
    from google.protobuf import text_format

    directory = os.fsdecode(checkpoint_dir)
    path = _state_path(directory, latest_filename)
    if not storage.isfile(as_path(path)):
        return None
    try:
        state = text_format.Merge(_clean(_read(path)), protos.CheckpointState())
    except UnicodeDecodeError as error:
        # Giving None would have training start afresh, and write over the checkpoints.
        raise ValueError(
            f"{path} is not UTF-8 text: {error}. Save it again as UTF-8, not as UTF-16 or ANSI."
        ) from None
    except (OSError, ValueError, text_format.ParseError) as error:
        logging.warning("Ignoring %s, which cannot be read: %s", path, error)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(
            f"Invalid checkpoint state loaded from {directory}: {path} names no checkpoint. "
            'Delete it, or give it a line such as model_checkpoint_path: "model-100".'
        )
    state.model_checkpoint_path = _locate(state.model_checkpoint_path, directory)
    listed = state.all_model_checkpoint_paths
    listed[:] = [_locate(checkpoint, directory) for checkpoint in listed]
    return state


def _read(path: str) -> str:
    # A server's failure passes, and must not look like a directory without checkpoints.
    raising = file_errors(path) if is_remote(path) else contextlib.nullcontext()
    with raising, storage.open_file(as_path(path)) as file:
        return file.read().decode("utf-8-sig")


def _clean(text: str) -> str:
    """Undo what editors and shells do to the file, which people often write themselves."""
    text = re.sub("[\u201c\u201d](.*)[\u201c\u201d]", r'"\1"', text.rstrip("\x1a\0"))
    return "\n".join(
        line.replace("\\", "\\\\") if "\\" in _ESCAPE.sub("", line) else line
        for line in text.splitlines()
    )


def _locate(listed: str, directory: str) -> str:
    as_written = listed if "://" in listed else os.path.join(directory, listed)
    candidates = [
        as_written,
        os.path.join(directory, listed.replace("\\", "/")),
        os.path.join(directory, ntpath.basename(listed) or listed),
    ]
    # A directory that was copied from another kind of storage must work without it.
    scheme = directory.partition("://")[0] + "://"
    for candidate in dict.fromkeys(candidates):
        is_near = not is_remote(candidate) or candidate.startswith(scheme)
        if is_near and files.leading_files(as_path(candidate)):
            return candidate
    return as_written
