"""Fetching a data file once."""

from __future__ import annotations

import http.client
import os
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jflow.platform import file_io, storage
from jflow.platform.paths import as_path

_TIMEOUT_SECONDS = 30


def maybe_download(
    filename: str, work_directory: Any, source_url: str, check: Callable[[Path], Any] | None = None
) -> str:
    """Return the path of `filename` in `work_directory`, after fetching it if it is not there."""
    path = os.path.join(as_path(work_directory), filename)
    if not storage.exists(path):
        download(source_url, path, check)
    return path


def download(source_url: str, path: str, check: Callable[[Path], Any] | None = None) -> None:
    """Fetch a file, which appears only once it is whole and `check` has not raised for it."""
    file_io.makedirs(os.path.dirname(path))
    try:
        with storage.staging(path) as partial:
            _fetch(source_url, Path(partial), os.path.basename(path))
            if check is not None:
                check(Path(partial))
    except (OSError, EOFError, ValueError, http.client.HTTPException) as error:
        raise OSError(
            f"Could not download {source_url}: {error}\n"
            f"Fetch it some other way and save it as {path}."
        ) from error


def _fetch(url: str, path: Path, title: str) -> None:
    from tqdm.auto import tqdm

    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply, path.open("wb") as file:
        promised = int(reply.headers.get("Content-Length", 0))
        with tqdm(desc=title, total=promised or None, unit="B", unit_scale=True) as progress:
            while block := reply.read(1 << 16):
                progress.update(file.write(block))
        if file.tell() < promised:
            raise EOFError(f"the connection closed after {file.tell()} of {promised} bytes.")
