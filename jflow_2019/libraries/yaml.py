"""PyYAML 5.1, whose `load` needed no `Loader`."""

from __future__ import annotations

import functools

import yaml  # type: ignore[import-untyped]


def load(stream: object, Loader: type = yaml.FullLoader) -> object:
    return yaml.load(stream, Loader)


load_all = functools.partial(yaml.load_all, Loader=yaml.FullLoader)
