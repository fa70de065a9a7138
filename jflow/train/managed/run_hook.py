"""`SessionRunHook`, and what its methods are given and return."""

from __future__ import annotations

from typing import Any, NamedTuple


class SessionRunArgs(NamedTuple):
    """What a hook adds to a run."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """`results` has the values of the hook's own fetches."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """What a hook is told of a run: its arguments and session, with a way to request a stop."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args = original_args
        self.session = session
        self.stop_requested = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """A monitored session calls these methods in the order that they are listed."""

    def begin(self) -> None:
        """Called while ops may still be added to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called for each new session, which includes one made to recover from an error."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """Return anything more to fetch or feed."""

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called unless the run raised."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless an error other than the end of input did it."""
