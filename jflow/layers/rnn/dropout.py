"""`DropoutWrapper`: dropout on a cell's input, output or state."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw, static
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import LSTMStateTuple, batched_shape
from jflow.layers.rnn.wrappers import Wrapper
from jflow.ops.nn.dropout import dropout
from jflow.ops.random.distributions import random_uniform


def _all_but_memory(substate: Any) -> Any:
    if isinstance(substate, LSTMStateTuple):
        return LSTMStateTuple(c=False, h=True)
    return nest.is_sequence(substate) or isinstance(substate, Tensor)


def _probability(name: str, given: Any) -> Any:
    """Give a float if the probability is a constant, and else a tensor."""
    value = given if isinstance(given, int | float) else static.constant_value(convert(given))
    if value is None:
        return convert(given)
    if not 0 <= value <= 1:
        raise ValueError(f"DropoutWrapper needs {name}_keep_prob in [0, 1], not {value}.")
    return float(value)


class DropoutWrapper(Wrapper):
    """Draws new masks on every step. An LSTM's memory is never dropped.

    With `variational_recurrent` (Gal and Ghahramani, 2016), one mask serves every step and every
    example of a run.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._state_filter = dropout_state_filter_visitor or _all_but_memory
        if not callable(self._state_filter):
            raise TypeError("dropout_state_filter_visitor must be a function.")
        self._input_keep_prob = _probability("input", input_keep_prob)
        self._state_keep_prob = _probability("state", state_keep_prob)
        self._output_keep_prob = _probability("output", output_keep_prob)
        self._seed = seed
        self._noise: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            self._draw_noise(input_size, dtype)

    @property
    def wrapped_cell(self) -> Any:
        return self._cell

    def _keep_prob_for(self, part: str) -> Any:
        """Give the probability for the input, state or output, or None if it keeps everything."""
        value = getattr(self, f"_{part}_keep_prob")
        return None if isinstance(value, float) and value == 1 else value

    def _seed_for(self, part: str, index: int) -> int | None:
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{part}_{index}".encode(), usedforsecurity=False)
        return int.from_bytes(digest.digest()[:4]) & 0x7FFFFFFF

    def _draw_noise(self, input_size: Any, dtype: Any) -> None:
        sizes = {"state": self.state_size, "output": self.output_size}
        if self._keep_prob_for("input") is not None:
            sizes = {"input": input_size, **sizes}
        if dtype is None or sizes.get("input", 0) is None:
            raise ValueError(
                "With variational_recurrent, DropoutWrapper needs a dtype, and also an input_size "
                "if it drops inputs."
            )
        for part, size in sizes.items():
            self._noise[part] = [
                random_uniform(batched_shape(1, leaf), dtype=dtype, seed=self._seed_for(part, at))
                for at, leaf in enumerate(nest.flatten(size))
            ]

    def _drop(self, part: str, values: Any) -> Any:
        keep_prob = self._keep_prob_for(part)
        if keep_prob is None:
            return values
        chosen = True
        if part == "state":
            chosen = nest.get_traverse_shallow_structure(self._state_filter, values)
        numbers = itertools.count()

        def drop(x: Tensor, is_chosen: bool) -> Tensor:
            index = next(numbers)
            if not is_chosen:
                return x
            if not self._noise:
                return dropout(x, keep_prob, seed=self._seed_for(part, index))
            dropped = x / keep_prob * raw.Floor(keep_prob + self._noise[part][index])
            dropped.set_shape(x.shape)
            return dropped

        def drop_within(is_chosen: bool, group: Any) -> Any:
            return nest.map_structure(lambda x: drop(x, is_chosen), group)

        return nest.map_structure_up_to(chosen, drop_within, chosen, values)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self._call_wrapped(self._drop("input", inputs), state, scope)
        state = self._drop("state", state)
        return self._drop("output", outputs), state
