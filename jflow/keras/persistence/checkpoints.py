"""A model's weights in TensorFlow's format: a checkpoint whose root is the model."""

from __future__ import annotations

import os
from collections.abc import Mapping

from jflow.client.session import Session
from jflow.formats.checkpoints import state as checkpoint_state
from jflow.formats.checkpoints import store
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.graph import Graph
from jflow.keras.network import Network
from jflow.layers.keras import state
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io, logging
from jflow.train.checkpoints import object_graph
from jflow.train.checkpoints.object_graph import State
from jflow.train.checkpoints.objects import Savers, write_eagerly
from jflow.train.checkpoints.status import Restoration, Status
from jflow.train.saver import Saver

_SAVERS = ("__keras_savers",)


def _savers(graph: Graph) -> Savers:
    holder = graph.get_collection_ref(_SAVERS)
    if not holder:
        holder.append(Savers())
    return holder[0]


def saver_of(model: Network, graph: Graph) -> Saver:
    """Give a Saver of all that the model reaches, which also writes its graph of objects."""
    with graph.as_default():
        objects, keyed = object_graph.describe(model)
        return _savers(graph).get(keyed, objects.SerializeToString())


def write(model: Network, prefix: str) -> None:
    if executing_eagerly_outside_functions():
        write_eagerly(model, prefix)
    else:
        session = state.get_session(model.outputs or model.weights)
        file_io.makedirs(os.path.dirname(prefix))
        saver_of(model, session.graph)._write(session, prefix)


def save_weights(model: Network, prefix: str) -> None:
    # Unless another is asked for, since orbax costs more than most models take to write.
    with store.writing_as(None if os.environ.get(store.SWITCH) else "tensorflow"):
        write(model, prefix)
    folder = os.path.dirname(prefix)
    checkpoint_state.update_checkpoint_state_internal(folder, prefix, [prefix], None, True)


def load_weights(model: Network, prefix: str) -> Status:
    status: Status
    if executing_eagerly_outside_functions():
        status = Restoration(model, prefix)
    else:
        status = _RestorationInSession(
            model, prefix, state.get_session(model.outputs or model.weights)
        )
    status.assert_nontrivial_match()
    restored = set(map(id, status._matched().values()))
    if missing := [weight.name for weight in model.weights if id(weight) not in restored]:
        logging.warning(f"{prefix} has no values for {missing}, which stay as they are.")
    return status


class _RestorationInSession(Status):
    """Restores what exists now, and each later variable once Keras has made it."""

    def __init__(self, model: Network, prefix: str, session: Session) -> None:
        super().__init__(model, prefix)
        self._session, self._version = session, -1
        self._restored: dict[str, Variable | State] = {}
        with session.graph.as_default():
            self._matching = self._stored and object_graph.Matching(model, self._stored)
            state.pending_restorations().pop(id(model), None)
            self._advance()

    def _advance(self) -> None:
        graph = self._session.graph
        if graph.version == self._version:
            return
        pending = state.pending_restorations()
        pending.pop(id(self._root), None)
        if self._session._closed:
            return
        found = self._matching.advance() if self._matching else self._matched_by_name()
        if new := {key: item for key, item in found.items() if key not in self._restored}:
            self._check_shapes(new)
            _savers(graph).get(new).restore(self._session, self._path())
            self._restored |= new
        self._version = graph.version
        if self._matching and not self._matching.is_complete:
            pending[id(self._root)] = self._advance

    def _check_shapes(self, keyed: Mapping[str, Variable | State]) -> None:
        shapes = self._reader.get_variable_to_shape_map() if self._reader else {}
        for key, item in keyed.items():
            if isinstance(item, Variable) and not item.shape.is_compatible_with(shapes.get(key)):
                raise ValueError(
                    f"Shapes {item.shape} and {tuple(shapes[key])} are incompatible: the first is "
                    f"that of {item.name}, and the second that of '{key}' in {self._path()}. Build "
                    "the model as it was saved."
                )

    def _variables(self) -> list[Variable]:
        with self._session.graph.as_default():
            return super()._variables()

    def _matched(self) -> Mapping[str, Variable | State]:
        with self._session.graph.as_default():
            state.restore_pending()
        return self._restored

    def run_restore_ops(self, session: Session | None = None) -> None:
        session = session or self._session
        with session.graph.as_default():
            _savers(session.graph).get(self._matched()).restore(session, self._path())

    def initialize_or_restore(self, session: Session | None = None) -> None:
        self.run_restore_ops(session)
        (session or self._session).run([variable.initializer for variable in self._unmatched()])
