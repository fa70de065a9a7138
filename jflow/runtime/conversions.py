"""Fetching and feeding the classes of other libraries, such as Edward's random variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from jflow.graph.composite import CompositeTensor
from jflow.graph.tensor import Tensor

Assembly = Callable[[list[object]], object]


class _Conversion(NamedTuple):
    fetch: Callable[..., tuple[Sequence[Tensor], Assembly]]
    feed: Callable[..., Iterable[tuple[Tensor, object]]] | None
    feed_keys: Callable[..., Iterable[Tensor]] | None


CONVERSIONS: dict[type, _Conversion] = {}


def register_session_run_conversion_functions(
    tensor_type: type,
    fetch_function: Callable[..., tuple[Sequence[Tensor], Assembly]],
    feed_function: Callable[..., Iterable[tuple[Tensor, object]]] | None = None,
    feed_function_for_partial_run: Callable[..., Iterable[Tensor]] | None = None,
) -> None:
    if any(issubclass(known, tensor_type) for known in CONVERSIONS):
        raise ValueError(f"{tensor_type} has its conversion functions already.")
    functions = fetch_function, feed_function, feed_function_for_partial_run
    CONVERSIONS[tensor_type] = _Conversion(*functions)


def _conversion_of(value: object) -> _Conversion | None:
    """The class that was registered last comes first, since it may be a subclass."""
    return next((CONVERSIONS[k] for k in reversed(CONVERSIONS) if isinstance(value, k)), None)


class _Fetch(CompositeTensor):
    def __init__(self, tensors: Sequence[Tensor], assemble: Assembly) -> None:
        self._tensors, self._assemble = tensors, assemble

    def _components(self) -> list[Tensor]:
        return [tensor.graph.as_graph_element(tensor) for tensor in self._tensors]

    def _as_value(self, arrays: Sequence[object]) -> object:
        return self._assemble(list(arrays))


def converted_fetch(fetch: object) -> object:
    conversion = _conversion_of(fetch)
    return fetch if conversion is None else _Fetch(*conversion.fetch(fetch))


def converted_feeds(feeds: Mapping[object, object]) -> Mapping[object, object]:
    if not isinstance(feeds, Mapping):
        return feeds  # To be refused with the other bad feeds.
    found: dict[object, object] = {}
    for key, value in feeds.items():
        conversion = _conversion_of(key)
        found.update(
            conversion.feed(key, value) if conversion and conversion.feed else {key: value}
        )
    return found


def converted_feed_keys(keys: Iterable[object]) -> list[object]:
    found: list[object] = []
    for key in keys:
        conversion = _conversion_of(key)
        found += conversion.feed_keys(key) if conversion and conversion.feed_keys else [key]
    return found
