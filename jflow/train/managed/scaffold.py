"""`Scaffold`: the ops and saver that a managed session needs, and the creators that use them."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any

from jflow.client.session import Session
from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collection, get_collection
from jflow.graph.tensor import Tensor
from jflow.ops.basic import group
from jflow.ops.lookup.initializers import tables_initializer
from jflow.ops.summaries.builders import merge_all
from jflow.ops.variables import collections_ as variables
from jflow.ops.variables import resources
from jflow.platform import logging
from jflow.train.managed.session_manager import SessionManager
from jflow.train.saver import Saver


def default_local_init_op() -> Operation:
    """Initialize the local variables and the lookup tables."""
    others = [resource.create for resource in resources.local_resources()]
    return group(variables.local_variables_initializer(), tables_initializer(), *others)


def _init_op() -> Operation:
    others = [resource.create for resource in resources.shared_resources()]
    return group(variables.global_variables_initializer(), *others)


def _report_global_variables() -> Tensor:
    return variables.report_uninitialized_variables(variables.global_variables())


# Each is also the name of the collection that is looked in first.
_DEFAULT_OPS: dict[str, Callable[[], Any]] = {
    GraphKeys.INIT_OP: _init_op,
    GraphKeys.READY_OP: variables.report_uninitialized_variables,
    GraphKeys.READY_FOR_LOCAL_INIT_OP: _report_global_variables,
    GraphKeys.LOCAL_INIT_OP: default_local_init_op,
    GraphKeys.SUMMARY_OP: merge_all,
}


class Scaffold:
    """Holds what it is given. `finalize` finds the rest in collections, or builds it."""

    default_local_init_op = staticmethod(default_local_init_op)

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, Scaffold | None):
            raise TypeError(f"copy_from_scaffold must be a Scaffold, not {copy_from_scaffold!r}.")
        self._init_op = init_op
        self._init_feed_dict = init_feed_dict
        self._user_init_fn = init_fn
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._local_init_op = local_init_op
        self._summary_op = summary_op
        self._saver = saver
        if copy_from_scaffold is not None:
            for name in [name for name, value in vars(self).items() if value is None]:
                setattr(self, name, getattr(copy_from_scaffold, name, None))

    def finalize(self) -> Scaffold:
        """Fill in the defaults, and finalize the default graph."""
        for key, build in _DEFAULT_OPS.items():
            if getattr(self, f"_{key}") is None:
                setattr(self, f"_{key}", self.get_or_default(key, key, build))
        if self._saver is None:
            self._saver = self.get_or_default(
                "saver", GraphKeys.SAVERS, lambda: Saver(sharded=True, allow_empty=True)
            )
        self._saver.build()
        get_default_graph().finalize()
        logging.info("Graph was finalized.")
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        found = get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f"More than one item in the collection '{collection_key}'. Choose one with "
                f"tf.train.Scaffold({arg_name}=...)."
            )
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            add_to_collection(collection_key, made)
        return made

    @property
    def init_fn(self) -> Callable[[Session], Any] | None:
        """The given `init_fn(scaffold, session)`, as a function of the session."""
        return self._user_init_fn and (lambda session: self._user_init_fn(self, session))

    init_op = property(lambda self: self._init_op)
    init_feed_dict = property(lambda self: self._init_feed_dict)
    ready_op = property(lambda self: self._ready_op)
    ready_for_local_init_op = property(lambda self: self._ready_for_local_init_op)
    local_init_op = property(lambda self: self._local_init_op)
    summary_op = property(lambda self: self._summary_op)
    saver = property(lambda self: self._saver)


class SessionCreator(abc.ABC):
    """The interface by which a MonitoredSession gets a ready session, at first and on recovery."""

    @abc.abstractmethod
    def create_session(self) -> Session: ...


def _finalized_manager(scaffold: Scaffold) -> SessionManager:
    scaffold.finalize()
    return SessionManager(
        scaffold.local_init_op, scaffold.ready_op, scaffold.ready_for_local_init_op
    )


class ChiefSessionCreator(SessionCreator):
    """Restores the model from a checkpoint, or else initializes it."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master = master
        self._config = config
        self._checkpoint_dir = checkpoint_dir
        self._checkpoint_filename_with_path = checkpoint_filename_with_path

    def create_session(self) -> Session:
        scaffold = self._scaffold
        return _finalized_manager(scaffold).prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            self._checkpoint_dir,
            self._checkpoint_filename_with_path,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(SessionCreator):
    """Waits for the chief to make the model ready."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        max_wait_secs: float = 1800,
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master = master
        self._config = config
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> Session:
        manager = _finalized_manager(self._scaffold)
        return manager.wait_for_session(self._master, self._config, self._max_wait_secs)
