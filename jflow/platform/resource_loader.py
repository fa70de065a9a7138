"""Finding the data files that lie beside a program's source."""

from __future__ import annotations

import os

from jflow.graph import source


def get_data_files_path() -> str:
    """Return the folder of the source file that calls this."""
    return os.path.dirname(source.as_frame(source.user_line())[0])


def get_path_to_datafile(path: str) -> str:
    return os.path.join(get_data_files_path(), path)


def get_root_dir_with_all_resources() -> str:
    """Return the Bazel runfiles folder around the caller's source file, or else its own folder."""
    folder = get_data_files_path()
    above, runfiles, _ = folder.rpartition(".runfiles")
    return above + runfiles or folder


def readahead_file_path(path: str, readahead: str = "128M") -> str:
    """Return `path`, since the operating system already reads ahead in local files."""
    return path
