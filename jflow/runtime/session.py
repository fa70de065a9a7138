"""`Session`: runs parts of a graph, and owns the state that they change."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jflow.graph import defaults, errors, hooks
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.platform.interrupts import Deferral
from jflow.runtime import forks
from jflow.runtime import run_metadata as metadata
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.feeds import Feeds
from jflow.runtime.fetches import Fetches, leaves, rebuild
from jflow.runtime.partial_run import PartialRun
from jflow.runtime.planner import make_plan
from jflow.runtime.store import Store

TARGETS: dict[str, Store] = {}
"""The store behind each server's target, which all of that server's sessions share."""

_MAX_CALLS = 256
_clock = itertools.count()


class Call:
    """A run that has been planned: what to do for one list of fetches and of feed keys."""

    def __init__(
        self, graph: Graph, engine: Engine, fetches: list[Any], keys: Iterable[Any]
    ) -> None:
        if not graph.version:
            raise RuntimeError(
                "The Session graph is empty. Build ops in it first, or pass graph= to tf.Session."
            )
        self.edits = graph._edits
        self.last_use = 0
        self.feeds = Feeds(graph, keys)
        self.fetches = Fetches(graph, fetches)
        results = self.fetches.tensors, self.fetches.targets
        self.plan = make_plan(engine.store, self.feeds.tensors, *results)
        engine.placement.prepare(self.plan)
        engine.store.prepare(self.plan)
        self.has_effects = any(s.writes or (s.host and not s.pure) for s in self.plan.steps)

    def run(self, cx: Execution, arrays: list[Array], run_metadata: Any) -> list[Array]:
        if run_metadata is None:
            return self.plan.run(cx, arrays)
        return metadata.run_timed(self.plan, cx, arrays, run_metadata)


class Session:
    """Runs a graph. Many threads may share one.

    `mesh` spreads the work over many devices: see `jflow.distributed.Strategy`, whose first
    argument it also accepts.

    >>> x = tf.placeholder(tf.float32, [None])
    >>> with tf.Session() as session:
    ...     session.run({"sum": tf.reduce_sum(x)}, {x: [1, 2]})
    {'sum': np.float32(3.0)}
    """

    def __init__(
        self, target: Any = "", graph: Graph | None = None, config: Any = None, *, mesh: Any = None
    ) -> None:
        if not isinstance(graph, Graph | None):
            raise TypeError(f"graph must be a tf.Graph, not a {type(graph).__name__}.")
        if config is not None and not hasattr(config, "operation_timeout_in_ms"):
            raise TypeError(f"config must be a tf.ConfigProto, not a {type(config).__name__}.")
        self._graph = graph or defaults.get_default_graph()
        self._target = _target_name(target)
        self._config = config
        self._timeout_ms = config.operation_timeout_in_ms if config is not None else 0
        placement = hooks.call("make_placement", self._graph, mesh, config)
        self._engine = Engine(_shared_store(self._target) or Store(), placement)
        forks.watch(self._graph, self._engine.store)
        self._calls: dict[Any, Call] = {}
        self._partial_runs: dict[str, PartialRun] = {}
        self._entered: contextlib.ExitStack | None = None

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Any:
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> bytes:
        return self._target.encode()

    @property
    def _closed(self) -> bool:
        return self._engine.closed

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Compute `fetches`, which may be nested in lists, tuples and dictionaries."""
        feed_dict = feed_dict or {}
        if type(fetches) is Tensor:
            call = self._call([fetches], feed_dict)
            return self._run(call, feed_dict.values(), options, run_metadata)[0]
        call = self._call(leaves(fetches), feed_dict)
        return rebuild(fetches, iter(self._run(call, feed_dict.values(), options, run_metadata)))

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """Return a function that takes a value for each of `feed_list` and computes `fetches`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError("feed_list must be a list or tuple.")
        keys = list(feed_list or ())
        self._call(leaves(fetches), keys)

        def run(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys) or (options and not accept_options):
                raise TypeError(f"This callable takes {len(keys)} values, one for each feed.")
            return self.run(fetches, dict(zip(keys, values)), **options)

        return run

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> str:
        self._check_open()
        keys = feeds if isinstance(feeds, list | tuple) else [] if feeds is None else [feeds]
        run = PartialRun(Feeds(self._graph, keys).tensors, Fetches(self._graph, leaves(fetches)))
        self._partial_runs[handle := f"partial_run_{next(_clock)}"] = run
        return handle

    def partial_run(self, handle: str, fetches: Any, feed_dict: Any = None) -> Any:
        self._check_open()
        if handle not in self._partial_runs:
            raise errors.invalid("This partial run has ended. Call partial_run_setup again.")
        run, feed_dict = self._partial_runs[handle], feed_dict or {}
        feeds = Feeds(self._graph, feed_dict)
        arrays = dict(zip(feeds.tensors, feeds.arrays(feed_dict.values())))
        cx = self._execution(None)
        with np.errstate(all="ignore"), Deferral(lambda: cx.has_written):
            values = run.run(cx, arrays, Fetches(self._graph, leaves(fetches)))
        if not run.unfetched:
            del self._partial_runs[handle]
        return rebuild(fetches, iter(values))

    def _call(self, fetches: list[Any], keys: Any) -> Call:
        if self._engine.closed:
            self._check_open()
        key = (*fetches, None, *keys)
        try:
            call = self._calls.get(key)
        except TypeError:
            call = None  # Something unhashable, which planning will name.
        if call is None or call.edits != self._graph._edits:
            call = Call(self._graph, self._engine, fetches, keys)
            if len(self._calls) >= _MAX_CALLS:
                by_age = sorted(self._calls.copy().items(), key=lambda item: item[1].last_use)
                self._calls = dict(by_age[_MAX_CALLS // 4 :])
            self._calls[key] = call
        call.last_use = next(_clock)
        return call

    @np.errstate(all="ignore")
    def _run(self, call: Call, values: Any, options: Any, run_metadata: Any) -> list[Any]:
        arrays = call.feeds.arrays(values)
        cx = self._execution(options)
        run_metadata = run_metadata if options is not None and options.trace_level else None
        try:
            if not call.has_effects:
                return call.fetches.values(call.run(cx, arrays, run_metadata))
            with Deferral(lambda: cx.has_written):
                return call.fetches.values(call.run(cx, arrays, run_metadata))
        except errors.OpError as error:
            if self._engine.closed and isinstance(error, errors.FailedPreconditionError):
                message = "The run was cancelled: the session has been closed."
                raise errors.CancelledError(None, None, message) from None
            # The message has the line that built the op, and jflow's own frames would bury it.
            error.__traceback__ = None
            raise

    def _execution(self, options: Any) -> Execution:
        timeout_ms = (options is not None and options.timeout_in_ms) or self._timeout_ms
        return Execution(self._engine, timeout_ms / 1000 if timeout_ms > 0 else None)

    def _check_open(self) -> None:
        if self._engine.closed:
            raise RuntimeError(
                "Attempted to use a closed Session. Leaving `with tf.Session()` closes it: move "
                "this call inside the block."
            )

    def list_devices(self) -> list[Any]:
        self._check_open()
        return hooks.call("session_devices", self._config)

    def as_default(self) -> contextlib.AbstractContextManager[Session]:
        return defaults.pushed(defaults.stacks.sessions, self)

    def close(self) -> None:
        """Cancel the runs that are blocked, and free the session's variables and programs."""
        self._engine.closed = True
        self._calls = {}
        if not self._target:
            self._engine.store.clear()

    def __enter__(self) -> Any:
        if self._entered is not None:
            raise RuntimeError("A session's `with` block cannot be nested. Use as_default().")
        self._entered = contextlib.ExitStack()
        self._entered.enter_context(self._graph.as_default())
        return self._entered.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        entered, self._entered = self._entered, None
        if entered is not None:
            entered.close()
        self.close()

    def __del__(self) -> None:
        # Threads that prefetch for an abandoned session would otherwise keep its state alive.
        if hasattr(self, "_engine"):
            self._engine.closed = True

    @staticmethod
    def reset(target: Any, containers: Any = None, config: Any = None) -> None:
        """Empty the named containers of a server, or its default one."""
        if (store := _shared_store(_target_name(target))) is not None:
            store.clear([_target_name(name) for name in containers or [""]])


class InteractiveSession(Session):
    """A session that is the default from when it is made until it is closed."""

    def __init__(
        self, target: Any = "", graph: Graph | None = None, config: Any = None, *, mesh: Any = None
    ) -> None:
        super().__init__(target, graph, config, mesh=mesh)
        self._holds_graph = graph is not None
        defaults.stacks.sessions.append(self)
        if graph is not None:
            defaults.stacks.graphs.append(graph)

    def close(self) -> None:
        if not self._closed:
            defaults.leave(defaults.stacks.sessions, self)
            if self._holds_graph:
                defaults.leave(defaults.stacks.graphs, self._graph)
        super().close()


def _target_name(target: Any) -> str:
    if not isinstance(target, str | bytes | None):
        raise TypeError(
            f"target must be a string, not a {type(target).__name__}. Pass a graph or a "
            "configuration by name, as in tf.Session(config=config)."
        )
    name = target.decode() if isinstance(target, bytes) else target or ""
    return "" if name == "local" else name


def _shared_store(target: str) -> Store | None:
    if target and target not in TARGETS:
        raise errors.NotFoundError(
            None,
            None,
            f"No tf.train.Server of this process has the target '{target}'.\njflow does not "
            "support a session from outside a cluster. Make this process a task, and pass its "
            "server.target.",
        )
    return TARGETS.get(target)
