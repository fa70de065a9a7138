"""The version of TensorFlow that jflow stands in for, which programs branch on.

jflow's own version is in its package metadata.
"""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterator

VERSION = "1.15.5"
KERAS_VERSION = "2.2.4-tf"
GIT_VERSION = "v1.15.5-jflow"
COMPILER_VERSION = "XLA"
GRAPH_DEF_VERSION = 134
GRAPH_DEF_VERSION_MIN_CONSUMER = 0
GRAPH_DEF_VERSION_MIN_PRODUCER = 0

_horizons = [datetime.date(2019, 8, 21)]


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Say whether TensorFlow 1.15 counts on graph features that were added by this date."""
    return _horizons[-1] > datetime.date(year, month, day)


@contextlib.contextmanager
def forward_compatibility_horizon(year: int, month: int, day: int) -> Iterator[None]:
    _horizons.append(datetime.date(year, month, day))
    try:
        yield
    finally:
        _horizons.pop()
