"""Calling a function once for each replica, which suits any inputs and eager execution.

Each call has a thread, so that it can wait in `merge_call` for the rest. Only one runs at a time.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import queue
import re
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import TensorLike
from jflow.ops.variables import creators
from jflow.ops.variables.scope import get_variable_scope_store
from jflow.ops.variables.variable import Variable
from jflow.train.strategies.context import ReplicaContext
from jflow.train.strategies.values import regrouped, selected

if TYPE_CHECKING:
    from jflow.train.strategies.strategy import Strategy

Function = Callable[[TensorLike], TensorLike]


class _Pause(NamedTuple):
    """Why a replica has stopped: to `merge` its `value`, or else because that is its result."""

    value: TensorLike = None
    merge: Function | None = None
    scopes: dict[str, TensorLike] = {}
    error: BaseException | None = None


class _Abandoned(BaseException):
    """Unwinds a replica after another has failed."""


class _Tower(ReplicaContext):
    def __init__(
        self,
        strategy: Strategy,
        index: int,
        function: Function,
        made: dict[str, list[Variable]],
    ) -> None:
        super().__init__(strategy, index)
        self._function, self._made = function, made
        self._taken = collections.Counter[str]()
        self._graph, self._creators = get_default_graph(), creators.current()
        self._scopes = dict(vars(self._graph._scopes))
        self.variable_scopes = {
            k: copy.copy(v) for k, v in vars(get_variable_scope_store()).items()
        }
        self._replies, self._pauses = queue.SimpleQueue[TensorLike](), queue.SimpleQueue[_Pause]()
        self._thread = threading.Thread(target=self._run, name=f"replica {index}", daemon=True)
        self._thread.start()

    def resume(self, value: TensorLike) -> _Pause:
        summaries = self._graph.get_collection_ref(GraphKeys.SUMMARIES)
        count = len(summaries)
        self._replies.put(value)
        pause = self._pauses.get()
        if self._id:
            del summaries[count:]
        if pause.error is not None:
            raise pause.error
        return pause

    def close(self) -> None:
        self._replies.put(_Abandoned)

    def _reply(self) -> TensorLike:
        if (value := self._replies.get()) is _Abandoned:
            raise _Abandoned
        return value

    def _run(self) -> None:
        try:
            given = self._reply()
            with self._inside():
                pause = _Pause(self._function(given))
        except BaseException as error:
            pause = _Pause(error=error)
        self._pauses.put(pause)

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        """Give this thread the caller's scopes. Later replicas reuse the first's variables."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._graph.as_default())
            stack.enter_context(self._graph._scopes.changed(**self._scopes | {"replica": self}))
            for creator in (*self._creators, self._shared_variable):
                stack.enter_context(creators.variable_creator_scope(creator))
            store = get_variable_scope_store()
            vars(store).update(self.variable_scopes)
            if self._id:
                store.current_scope.reuse_variables()
                stack.enter_context(name_scope(f"replica_{self._id}"))
            yield

    def _shared_variable(self, create: Callable[..., Variable], **arguments: object) -> Variable:
        # A layer that each replica makes for itself has a number in its name.
        name = re.sub(r"_\d+(?=/|$)", "", str(arguments["name"]))
        made, place = self._made.setdefault(name, []), self._taken[name]
        self._taken[name] += 1
        if not self._id:
            made.append(create(**arguments))
        elif place >= len(made):
            raise RuntimeError(
                f"Replica {self._id} makes a variable '{name}' that replica 0 did not. Every "
                "replica must build the same model."
            )
        return made[place]

    def _meet(self, merge: Function, given: TensorLike) -> TensorLike:
        self._pauses.put(_Pause(given, merge, dict(vars(self._graph._scopes))))
        return self._reply()


def run(strategy: Strategy, function: Function, given: TensorLike) -> TensorLike:
    made: dict[str, list[Variable]] = {}
    towers = [_Tower(strategy, at, function, made) for at in range(strategy.num_replicas_in_sync)]
    try:
        while True:
            pauses = [tower.resume(selected(given, at)) for at, tower in enumerate(towers)]
            if len({pause.merge is None for pause in pauses}) > 1:
                raise RuntimeError(
                    "Some replicas have finished while others wait for them. Each must apply "
                    "gradients, change variables and call merge_call equally often."
                )
            given = regrouped([pause.value for pause in pauses])
            if pauses[0].merge is None:
                break
            awaited = tuple(op for pause in pauses for op in pause.scopes.get("control_inputs", ()))
            name = pauses[0].scopes.get("name", "")
            with get_default_graph()._scopes.changed(name=name, control_inputs=awaited):
                given = pauses[0].merge(given)
    finally:
        for tower in towers:
            tower.close()
    counts = towers[0].variable_scopes["variable_scopes_count"]
    get_variable_scope_store().variable_scopes_count = counts
    return given
