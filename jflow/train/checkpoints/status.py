"""What `Checkpoint.restore` gives, and its form under eager execution, which restores on create."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Self

from jflow.eager.graph import eager_mode, the_graph
from jflow.formats.checkpoints import store
from jflow.graph.scopes import init_scope
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints import eager, object_graph
from jflow.train.checkpoints.object_graph import State


class Status:
    """Says how well the objects that `root` reaches agree with a checkpoint."""

    def __init__(self, root: object, save_path: str | os.PathLike[str] | None) -> None:
        self._root, self._counter = root, vars(root).get("save_counter")
        self._reader = None if save_path is None else store.open_checkpoint(save_path)
        self._stored = self._reader and object_graph.read(self._reader)

    def _matched(self) -> Mapping[str, Variable | State]:
        raise NotImplementedError

    def _variables(self) -> list[Variable]:
        states = object_graph.describe(self._root)[1].values()
        return [state for state in states if isinstance(state, Variable)]

    def _matched_by_name(self) -> dict[str, Variable]:
        """A Saver's checkpoint has only the names of variables."""
        named = {variable._shared_name: variable for variable in self._variables()}
        return {k: v for k, v in named.items() if self._reader and self._reader.has_tensor(k)}

    def _unmatched(self) -> list[Variable]:
        matched = set(map(id, self._matched().values()))
        return [variable for variable in self._variables() if id(variable) not in matched]

    def _path(self) -> str:
        if self._reader is None:
            raise AssertionError("Nothing is being restored: restore() was given None.")
        return self._reader.prefix

    def assert_existing_objects_matched(self) -> Self:
        path = self._path()
        # A Saver's checkpoint, or one from write(), has no counter.
        if names := [v.name for v in self._unmatched() if v is not self._counter]:
            raise AssertionError(f"{path} has no values for {', '.join(names)}.")
        return self

    def assert_consumed(self) -> Self:
        self.assert_existing_objects_matched()
        stored = () if self._stored is None else object_graph.stored_values(self._stored)
        if unused := sorted({value.checkpoint_key for value in stored} - self._matched().keys()):
            raise AssertionError(f"No variable matches {', '.join(unused)} in {self._path()}.")
        return self

    def assert_nontrivial_match(self) -> Self:
        path = self._path()
        # A layer counts, even if it has yet to make its variables.
        stored = (
            {edge.local_name for edge in self._stored.nodes[0].children} if self._stored else ()
        )
        live = [x for name, x in object_graph.children(self._root).items() if name in stored]
        if all(x is self._counter for x in [*self._matched().values(), *live]):
            raise AssertionError(f"No variable matches anything in {path}.")
        return self

    def expect_partial(self) -> Self:
        return self


class Restoration(Status):
    """Restores what exists now, and each later variable just before it is first used.

    The objects that it has matched keep it alive for as long as it has values left.
    """

    def __init__(self, root: object, save_path: str | os.PathLike[str] | None) -> None:
        super().__init__(root, save_path)
        self._restored: dict[str, Variable | State] = {}
        self._matching = self._stored and object_graph.Matching(root, self._stored)
        self._holders: list[object] = []
        if self._reader is not None:
            self.advance()

    def advance(self) -> None:
        """Restore whatever has been attached since the last call."""
        store = the_graph()._store
        store.restorations.pop(id(self), None)  # So that its own reads do not call it again.
        with eager_mode(), init_scope():
            found = self._matching.advance() if self._matching else self._matched_by_name()
            if new := {key: item for key, item in found.items() if key not in self._restored}:
                eager.restore(object_graph.as_var_list(new), self._path())
                self._restored |= new
        if self._matching and self._matching.is_complete:
            for holder in self._holders:
                if vars(holder).get(object_graph.PENDING) is self:
                    del vars(holder)[object_graph.PENDING]
            self._holders = []
            return
        store.restorations[id(self)] = self
        reached = self._matching.objects() if self._matching else [self._root]
        holders = [x for x in reached if hasattr(x, "__dict__") and not isinstance(x, Variable)]
        for holder in holders[len(self._holders) :]:
            vars(holder)[object_graph.PENDING] = self
        self._holders = holders

    def _matched(self) -> Mapping[str, Variable | State]:
        if id(self) in the_graph()._store.restorations:
            self.advance()
        return self._restored

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of a holder waits for nothing."""
        return tuple, ()

    def run_restore_ops(self, session: object = None) -> None:
        """There are none under eager execution."""

    initialize_or_restore = run_restore_ops
