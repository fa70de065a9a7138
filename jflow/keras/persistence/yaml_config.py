"""Reading the YAML that Keras writes, which has Python objects among its data, but running none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import yaml

_PYTHON = "tag:yaml.org,2002:python/"


def _array(_version: int, shape: list[int], dtype: np.dtype, is_fortran: bool, data: bytes) -> Any:
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C").tolist()


def _first(parts: dict[str, Any]) -> object:
    return parts["args"][0]


def _dictionary(parts: dict[str, Any]) -> object:
    return dict(*parts.get("args", ())) | parts.get("dictitems", {})


# By the last word of its class or function, the plain data for each object that a layer may hold.
_OBJECTS: dict[str, Callable[[dict[str, Any]], object]] = {
    **dict.fromkeys(["ListWrapper", "_ListWrapper", "Dimension", "TensorShape"], _first),
    **dict.fromkeys(["dict", "OrderedDict", "_DictWrapper"], _dictionary),
    "dtype": lambda parts: np.dtype(parts["args"][0]).newbyteorder(parts["state"][1]),
    "scalar": lambda parts: np.frombuffer(*parts["args"][::-1]).item(),
    "_reconstruct": lambda parts: _array(*parts["state"]),
    "as_dtype": _first,
}


class _Loader(yaml.SafeLoader):
    def construct_python(self, suffix: str, node: Any) -> object:
        kind, _, name = suffix.partition(":")
        if kind == "tuple":
            return self.construct_sequence(node, deep=True)
        if kind in ("unicode", "str") or suffix == "name:numpy.ndarray":
            return self.construct_scalar(node)
        if kind != "object/apply" or (make := _OBJECTS.get(name.rpartition(".")[2])) is None:
            raise ValueError(
                f"Line {node.start_mark.line + 1} of the YAML asks for !!python/{suffix}, which "
                "jflow does not make. Describe the model with to_json."
            )
        if isinstance(node, yaml.SequenceNode):
            return make({"args": self.construct_sequence(node, deep=True)})
        return make({str(k): v for k, v in self.construct_mapping(node, deep=True).items()})


_Loader.add_multi_constructor(_PYTHON, _Loader.construct_python)


def load(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)
