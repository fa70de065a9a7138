"""`GradientTape`, which records the ops that `gradient` may go back through."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jflow.eager import backward
from jflow.graph import nest
from jflow.graph.composite import convert_to_tensor_or_indexed_slices
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, is_symbolic
from jflow.graph.operation import Operation
from jflow.graph.tensor import Operators, Tensor
from jflow.ops.gradients import jacobians
from jflow.ops.gradients.accumulation import Gradient, zeros_for
from jflow.ops.gradients.backprop import (
    UnconnectedGradients,
    as_target,
    gradients,
    is_differentiable,
)
from jflow.ops.variables.variable import Variable


class _Record:
    """The ops that have used a watched tensor, or one that follows from such.

    Of symbolic ops it keeps all, since a loop's inputs come only after the ops inside it.
    """

    def __init__(self, watches_variables: bool) -> None:
        self.ops: list[Operation] = []
        self.followed: set[Tensor] = set()
        self.variables: dict[Operation, None] = {}
        self._watches_variables = watches_variables

    def watch(self, tensor: Tensor) -> None:
        self.followed.add(tensor)
        if tensor._variable is not None:
            self.variables[tensor._variable] = None

    def follows(self, tensors: Iterable[Tensor]) -> bool:
        found = False
        for tensor in tensors:
            if tensor in self.followed:
                found = True
            elif tensor._variable is not None and self._watches_variables:  # noqa: SIM102
                if getattr(vars(tensor._variable).get("_object"), "trainable", False):
                    self.watch(tensor)
                    found = True
        return found

    def append(self, op: Operation, /) -> None:
        if self.follows(op.inputs) or op._id:
            self.ops.append(op)
            self.followed.update(op.outputs if op._id else filter(is_differentiable, op.outputs))


class GradientTape:
    """Records the ops of a `with` block, eager or not, so as to differentiate them afterwards.

    It watches each trainable variable that they use, and the tensors given to `watch`.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._record: _Record | None = None
        self._is_recording = False

    def __enter__(self) -> GradientTape:
        if self._is_recording:
            raise ValueError("Tape is already recording.")
        self._record = self._record or _Record(self._watches_variables)
        self._scopes, self._is_recording = get_default_graph()._scopes, True
        self._scopes.recorders += (self._record,)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_recording:
            others = (each for each in self._scopes.recorders if each is not self._record)
            self._scopes.recorders, self._is_recording = tuple(others), False

    def reset(self) -> None:
        """Forget all that has been recorded and watched."""
        was_recording = self._is_recording
        self.__exit__()
        self._record = None
        if was_recording:
            self.__enter__()

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        if not self._is_recording:
            raise RuntimeError("stop_recording needs a tape that is recording.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, tensor: Any) -> None:
        self._record = self._record or _Record(self._watches_variables)
        for item in nest.flatten(tensor):
            if not isinstance(item, Operators):
                raise ValueError(f"A tape can watch tensors and variables, not {item!r}.")
            self._record.watch(as_target(item))

    def watched_variables(self) -> tuple[Variable, ...]:
        ops = self._record.variables if self._record else {}
        return tuple(vars(op)["_object"] for op in sorted(ops, key=lambda op: op._id))

    @contextlib.contextmanager
    def _spending(self) -> Iterator[_Record]:
        if (record := self._record) is None:
            raise RuntimeError(
                "This tape has recorded nothing, or has given a gradient already. To ask it more "
                "than once, pass persistent=True."
            )
        if not self._persistent:
            self.__exit__()
            self._record = None
        yield record

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """Give the derivative of the sum of `target` with respect to each of `sources`."""
        ys, xs = nest.flatten(target), nest.flatten(sources)
        seeds = [None] * len(ys) if output_gradients is None else nest.flatten(output_gradients)
        with self._spending() as record:
            return nest.pack_sequence_as(
                sources, _pull(record, ys, xs, seeds, unconnected_gradients)
            )

    def jacobian(
        self,
        target: Tensor,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        xs = nest.flatten(sources)
        with self._spending() as record:
            found = jacobians.full(
                target,
                xs,
                lambda seed: _pull(record, [target], xs, [seed], unconnected_gradients),
                experimental_use_pfor,
                parallel_iterations,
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
        with self._spending() as record:
            return jacobians.by_example(
                target,
                source,
                lambda seed: _pull(record, [target], [source], [seed], unconnected_gradients),
                experimental_use_pfor,
                parallel_iterations,
            )


def _pull(
    record: _Record,
    targets: Sequence[object],
    sources: Sequence[object],
    seeds: Sequence[object],
    unconnected: UnconnectedGradients | str,
) -> list[Gradient | None]:
    wants_zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
    if len(seeds) != len(targets):
        raise ValueError(f"There are {len(targets)} targets, but {len(seeds)} output_gradients.")
    if not all(isinstance(source, Operators) for source in sources):
        raise TypeError("The sources of a gradient must be tensors or variables.")
    ys = [as_target(y) if executing_eagerly() else convert(y) for y in targets]
    xs, ops = list(map(as_target, sources)), list(record.ops)
    weights = [s if s is None else convert_to_tensor_or_indexed_slices(s) for s in seeds]
    if executing_eagerly() and not any(map(is_symbolic, ys)):
        found = backward.gradients(ops, ys, xs, weights)
    else:
        recorded = set(ops)
        edge = [*ys, *(tensor for op in ops for tensor in op.inputs)]
        stops = [x for x in edge if x.op not in recorded and x._variable is None]
        found = gradients(ys, xs, weights, stop_gradients=stops)
    record.follows(xs)
    found = [each if x in record.followed else None for x, each in zip(xs, found)]
    return [zeros_for(x) if each is None and wants_zeros else each for x, each in zip(xs, found)]
