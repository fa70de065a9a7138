"""`tf.train.Checkpoint`, which stores variables by where they are attached, not by their names."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from jflow.formats.checkpoints import state
from jflow.graph import defaults, dtypes
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.scopes import init_scope, name_scope
from jflow.ops.basic import no_op
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io
from jflow.train.checkpoints import eager, management, object_graph, saveables
from jflow.train.checkpoints.object_graph import State
from jflow.train.checkpoints.status import Restoration, Status
from jflow.train.saver import Saver


class _StoredGraph(saveables.SaveableObject):
    def __init__(self, serialized: bytes) -> None:
        tensor, key = convert(serialized, dtypes.string), object_graph.GRAPH_KEY
        super().__init__(tensor, [saveables.SaveSpec(tensor, "", key)], key)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Any:
        return no_op()


class Savers:
    """Builds a Saver once for each set of variables, so that repeated calls add no ops."""

    def __init__(self) -> None:
        # Each keeps its objects alive, so that no other can come to have the id of one.
        self._built: dict[object, tuple[Saver, Mapping[str, Variable | State]]] = {}

    def get(self, keyed: Mapping[str, Variable | State], graph: bytes | None = None) -> Saver:
        owners = (s.owner if isinstance(s, State) else s._variable for s in keyed.values())
        identity = graph, *zip(keyed, map(id, owners))
        if identity not in self._built:
            with init_scope():
                named = object_graph.as_var_list(keyed)
                if graph is not None:
                    named[object_graph.GRAPH_KEY] = _StoredGraph(graph)
                self._built[identity] = Saver(named, allow_empty=True), keyed
        return self._built[identity][0]


def _session(session: Any) -> Any:
    """Give None under eager execution."""
    if session is None and executing_eagerly_outside_functions():
        return None
    session = session or defaults.get_default_session()
    if session is None:
        raise ValueError("tf.train.Checkpoint needs a session: use `with session.as_default():`.")
    return session


def saver_of(root: object, **options: Any) -> Saver:
    """Make a Saver that writes what `root` reaches now, as a `Checkpoint` would."""
    return Saver(var_list(*object_graph.describe(root)), **options)


def var_list(graph: Any, keyed: Mapping[str, Variable | State]) -> dict[str, object]:
    stored = {object_graph.GRAPH_KEY: _StoredGraph(graph.SerializeToString())}
    return object_graph.as_var_list(keyed) | stored


def write_eagerly(root: object, prefix: str) -> None:
    file_io.makedirs(os.path.dirname(prefix))
    eager.save(var_list(*object_graph.describe(root)), prefix)


class Checkpoint(object_graph.Trackable):
    """Saves its attributes that are variables, layers, optimizers or tables, and theirs."""

    def __init__(self, **kwargs: Any) -> None:
        self._savers = Savers()
        for name, item in sorted(kwargs.items()):
            if not object_graph.is_trackable(item):
                raise ValueError(
                    f"tf.train.Checkpoint cannot save {name}={item!r}. It takes variables, layers, "
                    "optimizers, tables, iterators and other Checkpoints. Set a list or "
                    "dictionary as an attribute."
                )
            setattr(self, name, item)

    @property
    def save_counter(self) -> Variable:
        """The number of calls of `save`, which is itself saved."""
        if "save_counter" not in vars(self):
            with init_scope(), name_scope(None):
                counter = ResourceVariable(0, False, name="save_counter", dtype="int64")
                # Under its public name, which is its key.
                vars(self)["save_counter"] = counter
                if not counter.graph._is_eager:
                    self._count = (
                        counter.is_initialized(),
                        counter.assign_add(1)._as_graph_element(),
                    )
        return vars(self)["save_counter"]

    def _next_number(self, session: Any) -> int:
        if session is None:
            if not executing_eagerly():
                raise NotImplementedError("A tf.function cannot number checkpoints. Use write().")
            return int(self.save_counter.assign_add(1))
        with session.graph.as_default():
            counter = self.save_counter
        is_initialized, increment = self._count
        if not session.run(is_initialized):
            session.run(counter.initializer)
        return int(session.run(increment))

    def write(self, file_prefix: Any, session: Any = None) -> str:
        """Write a checkpoint, without numbering it or listing it in the `checkpoint` file."""
        session, prefix = _session(session), os.fsdecode(file_prefix)
        if session is None:
            write_eagerly(self, prefix)
            return prefix
        with session.graph.as_default():
            graph, keyed = object_graph.describe(self)
            saver = self._savers.get(keyed, graph.SerializeToString())
        file_io.makedirs(os.path.dirname(prefix))
        return saver._write(session, prefix)

    def save(self, file_prefix: Any, session: Any = None) -> str:
        session = _session(session)
        path = self.write(f"{os.fsdecode(file_prefix)}-{self._next_number(session)}", session)
        state.update_checkpoint_state_internal(os.path.dirname(path), path, None, None, True)
        return path

    def restore(self, save_path: Any) -> Restoration | LoadStatus:
        """Restore eagerly. In a graph nothing changes until the result's `run_restore_ops`."""
        return (Restoration if self.save_counter.graph._is_eager else LoadStatus)(self, save_path)


class LoadStatus(Status):
    """A pending restore. Objects are matched when it is used, so later variables count too."""

    _root: Checkpoint

    def __init__(self, root: Checkpoint, save_path: Any) -> None:
        self._graph = root.save_counter.graph
        super().__init__(root, save_path)
        self._saver()  # As in TensorFlow, the ops are part of the graph from now on.

    def _variables(self) -> list[Variable]:
        with self._graph.as_default():
            return super()._variables()

    def _matched(self) -> Mapping[str, Variable | State]:
        if self._stored is None:
            return self._matched_by_name()
        with self._graph.as_default():
            return object_graph.Matching(self._root, self._stored).advance()

    def _saver(self) -> Saver:
        # Variables made since restore() need their ops, even if a monitored session has started.
        is_finalized = self._graph.finalized
        self._graph._unsafe_unfinalize()
        try:
            with self._graph.as_default():
                return self._root._savers.get(self._matched())
        finally:
            if is_finalized:
                self._graph.finalize()

    def run_restore_ops(self, session: Any = None) -> None:
        self._saver().restore(_session(session), self._path())

    def initialize_or_restore(self, session: Any = None) -> None:
        """Restore what the checkpoint has, and initialize the rest."""
        if self._reader is not None:
            self.run_restore_ops(session)
        _session(session).run([variable.initializer for variable in self._unmatched()])


class CheckpointManager:
    """Numbers the saves of a `Checkpoint`, and removes old ones, also those of earlier runs."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive or None, not {max_to_keep}.")
        self._checkpoint, self._directory = checkpoint, os.fsdecode(directory)
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._prefix = os.path.join(self._directory, checkpoint_name)
        self._times: dict[str, float] = {}
        now, earlier = time.time(), state.get_checkpoint_state(directory)
        self.latest_checkpoint = earlier and earlier.model_checkpoint_path
        self._last_preserved = min(earlier.last_preserved_timestamp, now) if earlier else now - 1
        if earlier:
            listed = zip(
                earlier.all_model_checkpoint_paths, earlier.all_model_checkpoint_timestamps
            )
            self._times = {p: min(t, now) for p, t in listed if min(t, now) > self._last_preserved}

    @property
    def checkpoints(self) -> list[str]:
        return list(self._times)

    def save(self, checkpoint_number: Any = None) -> str:
        session = _session(None)
        count = self._checkpoint._next_number(session)
        if session is not None and hasattr(checkpoint_number, "graph"):
            checkpoint_number = session.run(checkpoint_number)
        number = count if checkpoint_number is None else int(checkpoint_number)
        self.latest_checkpoint = path = self._checkpoint.write(f"{self._prefix}-{number}")
        self._times = {
            p: t for p, t in self._times.items() if not management.same_checkpoint(p, path)
        }
        self._times[path] = time.time()
        expired = self._expire()
        state.update_checkpoint_state_internal(
            self._directory,
            path,
            self.checkpoints,
            save_relative_paths=True,
            all_model_checkpoint_timestamps=list(self._times.values()),
            last_preserved_timestamp=self._last_preserved,
        )
        for old in expired:
            management.retire(old)
        return path

    def _expire(self) -> list[str]:
        """Stop listing the oldest checkpoints, and return those of them that should be removed."""
        expired = []
        for path in self.checkpoints[: -self._max_to_keep] if self._max_to_keep else ():
            written = self._times.pop(path)
            if self._hours and written - 3600 * self._hours >= self._last_preserved:
                self._last_preserved = written
            elif management.lies_in(path, self._directory):
                expired.append(path)
        return expired
