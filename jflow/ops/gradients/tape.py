"""`GradientTape` in a graph, where it chooses which ops `gradients` may go through."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from jflow.graph import nest
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.gradients import jacobians
from jflow.ops.gradients.backprop import UnconnectedGradients, gradients


class GradientTape:
    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._graph = get_default_graph()
        self._start: int | None = None
        self.reset()

    def reset(self) -> None:
        self._ops: set[Operation] = set()
        self._watched: set[Any] = set()
        self._is_spent = False
        if self._start is not None:
            self._start = self._graph.version

    def __enter__(self) -> GradientTape:
        if self._start is not None:
            raise ValueError("Tape is already recording.")
        self._graph = get_default_graph()
        self._start = self._graph.version
        return self

    def __exit__(self, *_: object) -> None:
        self._ops, self._start = self._recorded(), None

    def _recorded(self) -> set[Operation]:
        recent = () if self._start is None else self._graph.get_operations()[self._start :]
        return self._ops.union(recent)

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, tensor: Any) -> None:
        self._watched.update(nest.flatten(tensor))

    def _is_watched(self, source: Any) -> bool:
        return source in self._watched or (
            self._watches_variables and getattr(source, "trainable", False)
        )

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        if self._is_spent:
            raise RuntimeError("This tape has given a gradient already. Pass persistent=True.")
        self._is_spent = not self._persistent
        ops, targets, xs = self._recorded(), nest.flatten(target), nest.flatten(sources)
        edge = [*targets, *(tensor for op in ops for tensor in op.inputs)]
        stops = [tensor for tensor in edge if tensor.op not in ops and tensor._variable is None]
        seeds = None if output_gradients is None else nest.flatten(output_gradients)
        found = gradients(targets, xs, seeds, stop_gradients=stops)
        for index, x in enumerate(xs):
            if found[index] is None or not (self._is_watched(x) or x.op in ops):
                (found[index],) = gradients([], x, unconnected_gradients=unconnected_gradients)
        return nest.pack_sequence_as(sources, found)

    def jacobian(
        self,
        target: Tensor,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        xs = nest.flatten(sources)
        found = jacobians.full(
            target, xs, lambda seed: self.gradient(target, xs, seed, unconnected_gradients)
        )
        return nest.pack_sequence_as(sources, found)

    def batch_jacobian(
        self,
        target: Tensor,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor | None:
        return jacobians.by_example(
            target,
            source,
            lambda seed: self.gradient(target, [source], seed, unconnected_gradients),
        )
