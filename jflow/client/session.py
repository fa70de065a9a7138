"""`Session`: runs parts of a graph, and owns the state that they change."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jflow.client.partial_run import PartialRun
from jflow.client.precision import choose_precision
from jflow.distributed.listing import session_devices
from jflow.distributed.placements import make_placement
from jflow.graph import defaults, errors
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.platform import threads
from jflow.platform.interrupts import Deferral
from jflow.runtime import forks, profile
from jflow.runtime.conversions import CONVERSIONS, converted_feed_keys, converted_feeds
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.feeds import Feeds
from jflow.runtime.fetches import Fetches, leaves, rebuild
from jflow.runtime.repetition import Repetition
from jflow.runtime.run_metadata import run_timed
from jflow.runtime.runs import PlannedRun, RunCache
from jflow.runtime.store import Store

TARGETS: dict[str, Store] = {}
"""The store behind each server's target, which all of that server's sessions share."""

_handles = itertools.count()


class Session:
    """Runs a graph. Many threads may share one.

    `mesh` spreads the work over many devices: see `jflow.distributed.Strategy`, whose first
    argument it also accepts. A `precision` of "tf32" or "bfloat16" rounds the operands of float32
    products and convolutions, which an accelerator then multiplies faster.

    >>> x = tf.placeholder(tf.float32, [None])
    >>> with tf.Session() as session:
    ...     session.run({"sum": tf.reduce_sum(x)}, {x: [1, 2]})
    {'sum': np.float32(3.0)}
    """

    def __init__(
        self,
        target: Any = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        mesh: Any = None,
        precision: str | None = None,
    ) -> None:
        if not isinstance(graph, Graph | None):
            raise TypeError(f"graph must be a tf.Graph, not a {type(graph).__name__}.")
        if config is not None and not hasattr(config, "operation_timeout_in_ms"):
            raise TypeError(f"config must be a tf.ConfigProto, not a {type(config).__name__}.")
        self._graph = graph or defaults.get_default_graph()
        self._target = _target_name(target)
        self._config = config
        self._timeout_ms = config.operation_timeout_in_ms if config is not None else 0
        if config is not None and config.intra_op_parallelism_threads > 0:
            threads.limit(config.intra_op_parallelism_threads)
        precision = choose_precision(precision, config)
        placement = make_placement(self._graph, mesh, config)
        # Eager variables have their values already, and a session of their graph uses those.
        self._shared_store = _shared_store(self._target) or getattr(self._graph, "_store", None)
        store = self._shared_store or Store()
        self._engine = Engine(store, placement, None, _disabled(config), precision)
        forks.watch(self._graph, self._engine.store)
        self._runs = RunCache(self._graph, self._engine)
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
        if profile.current is None:
            return self._fetch(fetches, feed_dict or {}, options, run_metadata)
        with profile.timing("interpreting"):
            return self._fetch(fetches, feed_dict or {}, options, run_metadata)

    def _fetch(self, fetches: Any, feed_dict: Any, options: Any, run_metadata: Any) -> Any:
        if CONVERSIONS:
            feed_dict = converted_feeds(feed_dict)
        if type(fetches) is Tensor:
            run = self._planned([fetches], feed_dict)
            return self._run(run, feed_dict.values(), options, run_metadata)[0]
        run = self._planned(leaves(fetches), feed_dict)
        return rebuild(fetches, iter(self._run(run, feed_dict.values(), options, run_metadata)))

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """Return a function that takes a value for each of `feed_list` and computes `fetches`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError("feed_list must be a list or tuple.")
        keys = list(feed_list or ())
        self._planned(leaves(fetches), converted_feed_keys(keys))

        def run(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys) or (options and not accept_options):
                raise TypeError(f"This callable takes {len(keys)} values, one for each feed.")
            return self.run(fetches, dict(zip(keys, values)), **options)

        return run

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> str:
        """Declare all the feeds and fetches of a step, and give a handle for `partial_run`."""
        self._check_open()
        keys = feeds if isinstance(feeds, list | tuple) else [] if feeds is None else [feeds]
        keys = converted_feed_keys(keys)
        run = PartialRun(Feeds(self._graph, keys).tensors, Fetches(self._graph, leaves(fetches)))
        self._partial_runs[handle := f"partial_run_{next(_handles)}"] = run
        return handle

    def partial_run(self, handle: str, fetches: Any, feed_dict: Any = None) -> Any:
        """Feed and fetch part of what `partial_run_setup` declared, running no op twice."""
        self._check_open()
        if handle not in self._partial_runs:
            raise errors.invalid("This partial run has ended. Call partial_run_setup again.")
        run, feed_dict = self._partial_runs[handle], converted_feeds(feed_dict or {})
        feeds = Feeds(self._graph, feed_dict)
        arrays = dict(zip(feeds.tensors, feeds.arrays(feed_dict.values())))
        cx = self._execution(None)
        with np.errstate(all="ignore"), Deferral(lambda: cx.has_written):
            values = run.run(cx, arrays, Fetches(self._graph, leaves(fetches)))
        if not run.unfetched:
            del self._partial_runs[handle]
        return rebuild(fetches, iter(values))

    def _planned(self, fetches: list[Any], keys: Any) -> PlannedRun:
        if self._engine.closed:
            self._check_open()
        return self._runs.find(fetches, keys)

    def _run_each(
        self, fetches: list[Any], keys: list[Any], each: Iterable[Iterable[object]]
    ) -> Iterator[list[Any]]:
        """Run once for each list of values. It may take many before it gives the first results."""
        run = self._planned(fetches, keys)

        def once(values: Iterable[object]) -> list[Any]:
            return self.run(fetches, dict(zip(keys, values)))

        if self._timeout_ms or not Repetition.suits(self._engine, run):
            return map(once, each)
        return Repetition(self._engine, run, once).run(each)

    @np.errstate(all="ignore")
    def _run(self, run: PlannedRun, values: Any, options: Any, run_metadata: Any) -> list[Any]:
        arrays = run.feeds.arrays(values)
        cx = self._execution(options)
        compute = run.plan.run
        if options is not None and options.trace_level and run_metadata is not None:
            compute = functools.partial(run_timed, run.plan, metadata=run_metadata)
        try:
            if not run.has_effects:
                return run.fetches.values(compute(cx, arrays))
            with Deferral(lambda: cx.has_written):
                return run.fetches.values(compute(cx, arrays))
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
        """List the name, type and memory limit of each device that this session can use."""
        self._check_open()
        return session_devices(self._config)

    def as_default(self) -> contextlib.AbstractContextManager[Session]:
        """Make `eval` and `run` use this session in a `with` block, which leaves it open."""
        return defaults.pushed(defaults.stacks.sessions, self)

    def close(self) -> None:
        """Cancel the runs that are blocked, and free the session's variables and programs."""
        self._engine.closed = True
        self._runs.clear()
        if self._shared_store is None:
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
        self,
        target: Any = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        mesh: Any = None,
        precision: str | None = None,
    ) -> None:
        super().__init__(target, graph, config, mesh=mesh, precision=precision)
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


def _disabled(config: Any) -> list[str]:
    """Name the passes that change results, if `config` turns their like off in TensorFlow."""
    if config is None:
        return []
    options = config.graph_options.rewrite_options
    is_off = options.disable_meta_optimizer or options.arithmetic_optimization == options.OFF
    return ["stabilize"] if is_off else []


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
