"""The small distributions that take the place of TensorFlow's.

The one called `tensorflow` has a `.pth` file, through which each Python of the environment starts
as under `jflow run`. `pip uninstall tensorflow` undoes that, and so does installing the real one.
"""

from __future__ import annotations

import importlib.metadata
import sys
import zipfile
from pathlib import Path

from jflow.platform import versions

NAMES = (
    *("tensorflow", "tensorflow-gpu", "tensorflow-cpu", "tensorflow-estimator", "tensorflow-rocm"),
    *("tensorflow-macos", "intel-tensorflow", "nvidia-tensorflow", "tf-nightly", "tf-nightly-gpu"),
    "tf-estimator-nightly",
)
COMPANIONS = ["astor", "gast", "google-pasta", "setuptools", "termcolor", "wheel", "wrapt"]
"""What TensorFlow 1.15 brought along and jflow does not need. Libraries count on them."""
if sys.version_info >= (3, 13):
    COMPANIONS += "legacy-cgi", "standard-imghdr", "standard-pipes"  # These were part of Python.

_SUMMARY = "jflow's stand-in for TensorFlow"
_START = (
    "import importlib.util; importlib.util.find_spec('jflow_2019') "
    "and importlib.import_module('jflow_2019.startup').start()\n"
)


def real_ones() -> list[str]:
    """List the real TensorFlow distributions of this environment."""
    found = (each for name in NAMES for each in importlib.metadata.distributions(name=name))
    return [f"{each.name} {each.version}" for each in found if each.metadata["Summary"] != _SUMMARY]


def write_wheel(name: str, folder: Path) -> Path:
    stem = f"{name.replace('-', '_')}-{versions.VERSION}"
    fields = {"Metadata-Version": "2.1", "Name": name, "Version": versions.VERSION}
    files = {
        f"{stem}.dist-info/METADATA": _headers({**fields, "Summary": _SUMMARY}),
        f"{stem}.dist-info/WHEEL": _headers(
            {"Wheel-Version": "1.0", "Root-Is-Purelib": "true", "Tag": "py3-none-any"}
        ),
        **({"tensorflow-on-jflow.pth": _START} if name == "tensorflow" else {}),
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def _headers(fields: dict[str, str]) -> str:
    return "".join(f"{key}: {value}\n" for key, value in fields.items())
