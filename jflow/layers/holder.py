"""`Holder`: what lists the variables, losses and updates of a layer and its sublayers."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, TypeVar

from jflow.graph import nest
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor, executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.tracking import Tracker
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.ops.variables.variable import Variable

Item = TypeVar("Item", Tensor, Operation)

_CONTAINERS = (list, tuple, dict)


class Holder(Tracker):
    """Layers and variables in attributes, even within lists and dictionaries, count as its own."""

    stateful = False
    _trainable = True
    _has_eager_losses = False
    """Whether any layer has ever had one, without which a call need not look."""

    def __init__(self, trainable: bool) -> None:
        self._trainable = trainable
        self._trainable_weights: list[Any] = []
        self._non_trainable_weights: list[Any] = []
        # Each loss and update is kept with whether it belongs to the inputs of one call.
        self._losses: list[tuple[Any, bool]] = []
        self._updates: list[tuple[Any, bool]] = []

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self._family():
            layer._trainable = value

    def _track(self, variable: Any, trainable: bool) -> None:
        weights = self._trainable_weights if trainable else self._non_trainable_weights
        parts = variable if isinstance(variable, PartitionedVariable) else [variable]
        weights += [part for part in parts if part not in weights]

    def _members(self, kind: type) -> list[Any]:
        """List the attributes of one type, looking inside lists, tuples and dictionaries."""
        return list(dict.fromkeys(_within(vars(self).values(), kind, [])))

    def _counted(self, kind: type) -> list[Any]:
        """List the members whose weights, losses and updates count as this layer's."""
        return self._members(kind)

    def _family(self, trainable_only: bool = False, uncounted: bool = False) -> list[Holder]:
        """List this layer and those within it that count, or all if `uncounted`, parents first."""
        found: dict[Holder, None] = {}
        pending = [self]
        while pending:
            layer = pending.pop()
            if layer not in found and (layer.trainable or layer.stateful or not trainable_only):
                found[layer] = None
                pending += reversed(layer._members(Holder) if uncounted else layer._counted(Holder))
        return list(found)

    def _own_weights(self, trainable: bool) -> list[Any]:
        listed = (
            getattr(self, "_trainable_weights", []),
            getattr(self, "_non_trainable_weights", []),
        )
        others = [v for v in self._counted(Variable) if not any(v in part for part in listed)]
        return listed[not trainable] + [v for v in others if bool(v.trainable) == trainable]

    @property
    def trainable_weights(self) -> list[Any]:
        layers = [layer for layer in self._family(trainable_only=True) if layer.trainable]
        return list(dict.fromkeys(v for layer in layers for v in layer._own_weights(True)))

    @property
    def non_trainable_weights(self) -> list[Any]:
        layers, trained = self._family(), set(self.trainable_weights)
        every = (v for layer in layers for kind in (True, False) for v in layer._own_weights(kind))
        return [v for v in dict.fromkeys(every) if v not in trained]

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)

    def _kept(self, attribute: str) -> list[tuple[Any, bool]]:
        """List losses or updates layer by layer, with those that belong to a call first."""
        layers = self._family(trainable_only=attribute == "_updates")
        lists = (getattr(layer, attribute, ()) for layer in layers)
        return [entry for kept in lists for entry in sorted(kept, key=lambda entry: not entry[1])]

    @property
    def losses(self) -> list[Tensor]:
        return [loss for loss, _ in self._present_losses()]

    def _present_losses(self) -> list[tuple[Tensor, bool]]:
        """Under eager execution a regularizer is a function, and each kind of call has its own."""
        kept = self._kept("_losses")
        if not executing_eagerly_outside_functions():
            return kept
        is_eager = executing_eagerly() and any(isinstance(loss, EagerTensor) for loss, _ in kept)
        own = [
            (loss() if callable(loss) else loss, conditional)
            for loss, conditional in kept
            if callable(loss) or (isinstance(loss, EagerTensor) == is_eager and _is_in_reach(loss))
        ]
        return [entry for entry in own if entry[0] is not None]

    def _clear_eager_losses(self) -> None:
        """Forget those of the last call, at the start of the next."""
        if Holder._has_eager_losses:
            for layer in self._family():
                kept = getattr(layer, "_losses", [])
                kept[:] = [entry for entry in kept if not isinstance(entry[0], EagerTensor)]

    @property
    def updates(self) -> list[Operation]:
        return [update for update, _ in self._kept("_updates")]

    def get_losses_for(self, inputs: Any) -> list[Tensor]:
        """List the losses that depend on `inputs`, or for None those that depend on no input."""
        return _picked(self._present_losses(), inputs)

    def get_updates_for(self, inputs: Any) -> list[Operation]:
        """List the updates that depend on `inputs`, or for None those that depend on no input."""
        return _picked(self._kept("_updates"), inputs)


def _is_in_reach(loss: Tensor) -> bool:
    """Say whether a loss belongs here: to the function that is being traced, or to none."""
    if isinstance(loss, EagerTensor):
        return True
    start = get_default_graph()._scopes.trace_start
    return loss.op._id > start and not getattr(loss.op, "_is_in_function", False)


def _within(values: Iterable[object], kind: type, found: list[Any]) -> list[Any]:
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, _CONTAINERS) and value:
            _within(value.values() if isinstance(value, dict) else value, kind, found)
    return found


def _picked(entries: list[tuple[Any, bool]], inputs: Any) -> list[Any]:
    """Pick the losses or updates computed from `inputs`, or for None those that need no inputs."""
    if inputs is None:
        return [item for item, conditional in entries if not conditional]
    return following([item for item, conditional in entries if conditional], inputs)


def following(items: list[Item], inputs: Any) -> list[Item]:
    """Pick the tensors or ops that are among `inputs`, or cannot run without one of them."""
    leaves = nest.flatten(inputs, expand_composites=True) if items else ()
    given = {x for x in leaves if isinstance(x, Tensor)}
    users: dict[Operation, list[Operation]] = collections.defaultdict(list)
    pending = list(map(_op_of, items))
    seen, reached = set(pending), set()
    while pending:
        op: Operation = pending.pop()
        if not given.isdisjoint(op.inputs):
            reached.add(op)
            continue
        for earlier in (*map(_op_of, op.inputs), *op.control_inputs):
            users[earlier].append(op)
            if earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    pending = list(reached)
    while pending:
        pending += (later := set(users[pending.pop()]) - reached)
        reached |= later
    return [item for item in items if item in given or _op_of(item) in reached]


def _op_of(item: Tensor | Operation) -> Operation:
    return item.op if isinstance(item, Tensor) else item
