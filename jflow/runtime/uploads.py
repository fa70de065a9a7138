"""Sending an iterator's next batch to an accelerator while a program works on the present one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.backends.xla.device_map import DeviceMap
from jflow.graph.context import Array
from jflow.ir.values import Kind, Value

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution

# In bytes. A smaller array goes with the program's launch for less than a transfer of its own.
_LEAST = 1 << 16


class Uploads:
    """For one segment's parameters, apart from those at the places that are `concrete`."""

    def __init__(self, parameters: Sequence[Value], concrete: Sequence[int]) -> None:
        self._sources = {
            place: (value, value.tensor)
            for place, value in enumerate(parameters)
            if value.kind is Kind.NUMBERS and value.tensor is not None and place not in concrete
        }
        self._sent: dict[int, tuple[np.ndarray, Array]] = {}

    def arrived(self, inputs: Sequence[Array]) -> list[Array]:
        """Put what has been sent in the place of the very arrays that it was made from."""
        found, sent, self._sent = list(inputs), self._sent, {}
        for place, (array, copy) in sent.items():
            if getattr(found[place], "__array_interface__", None) == array.__array_interface__:
                found[place] = copy
        return found

    def send_next(self, cx: Execution, device_map: DeviceMap) -> None:
        for op, peek in list((cx.peeks or {}).items()):
            fed = {at: pair for at, pair in self._sources.items() if pair[1].op is op}
            if fed and (element := peek(cx)) is not None:
                for place, (value, tensor) in fed.items():
                    if (array := np.asarray(element[tensor.value_index])).nbytes >= _LEAST:
                        self._sent[place] = array, device_map.put(value, array)
