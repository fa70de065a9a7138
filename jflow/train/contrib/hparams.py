"""`HParams`: named, typed settings that a command line can override."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

from jflow.graph.arguments import unsupported

_ASSIGNMENT = re.compile(
    r"""(?P<name>[a-zA-Z][\w.]*) (?:\[\s*(?P<index>\d+)\s*\])? \s*=\s*
        (?: \[(?P<items>[^\]]*)\] | (?P<value>[^,\[]*) ) (?:$|,\s*)""",
    re.VERBOSE,
)
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def _parsed(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        return kind(text)
    except ValueError:
        raise ValueError(
            f"Could not parse hparam '{name}' of type {kind.__name__}: {text!r}."
        ) from None


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """Read text such as `rate=0.1,sizes=[3,4],ids[2]=7`. The last gives `{"ids": {2: 7}}`."""
    results: dict[str, Any] = {}
    position = 0
    while position < len(values):
        if not (found := _ASSIGNMENT.match(values, position)):
            raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
        position, name = found.end(), found["name"]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter '{name}'. There are {sorted(type_map)}.")
        if found["items"] is None:
            value = _parsed(name, type_map[name], found["value"])
        elif found["index"] is None:
            items = filter(None, re.split("[ ,]", found["items"]))
            value = [_parsed(name, type_map[name], item) for item in items]
        else:
            raise ValueError(f"Cannot assign a list to one index of '{name}'.")
        holder, key = results, name
        if found["index"] is not None:
            holder, key = results.setdefault(name, {}), int(found["index"])
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(f"Multiple assignments to '{name}' in {values}")
        holder[key] = value
    return results


def _cast(name: str, kind: type, value: Any) -> Any:
    """Convert a value to a setting's type, unless that would change its meaning."""
    if kind is type(None):
        return value
    families: list[tuple[Any, Any]] = [
        (str | bytes, str | bytes),
        (numbers.Integral, numbers.Integral),
        (numbers.Number, numbers.Number),
    ]
    fits = all(isinstance(value, needed) for family, needed in families if issubclass(kind, family))
    if not fits or issubclass(kind, bool) != isinstance(value, bool):
        raise ValueError(f"Could not cast hparam '{name}' of type {kind.__name__} from {value!r}.")
    return value if isinstance(value, kind) and kind not in (int, float) else kind(value)


class HParams:
    """Each setting is an attribute, and keeps the type of its first value.

    >>> tf.contrib.training.HParams(rate=0.1, sizes=[8]).parse("rate=1,sizes=[4,2]")
    HParams([('rate', 1.0), ('sizes', [4, 2])])
    """

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        unsupported("HParams", hparam_def=hparam_def)
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved or in use: {name}")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"The hyperparameter '{name}' needs an item, to show its type.")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, self._checked(name, value))

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"The hyperparameter '{name}' takes {'a' if is_list else 'no'} list.")
        return [_cast(name, kind, item) for item in value] if is_list else _cast(name, kind, value)

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> HParams:
        kinds = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, kinds))

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> HParams:
        return self.override_from_dict(values_map)

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            return default
        if default is not None:
            self._checked(key, default)
        return getattr(self, key)

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
