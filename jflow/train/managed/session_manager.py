"""`SessionManager`: a session whose variables have been restored or initialized."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from jflow.client.session import Session
from jflow.formats.checkpoints.state import get_checkpoint_state
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.platform import logging
from jflow.platform.text import as_text

# Asking is cheap, and a worker that slept for the default 30 seconds would hold up the others.
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5


class SessionManager:
    """Makes sessions. A ready op gives the names of the variables that still lack a value."""

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Any = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("A ready_for_local_init_op needs a local_init_op to go with it.")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._recovery_wait_secs = recovery_wait_secs
        self._local_init_run_options = local_init_run_options

    def prepare_session(
        self,
        master: Any,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        """Restore the latest checkpoint, or if there is none run `init_op` and `init_fn`."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._new_session(master, config) as session:
            if not self._restore(
                session, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            ):
                if init_op is None and init_fn is None and self._local_init_op is None:
                    raise RuntimeError(
                        "Model is not initialized: there is no checkpoint, init_op, init_fn or "
                        "local_init_op."
                    )
                if init_op is not None:
                    session.run(init_op, init_feed_dict)
                if init_fn is not None:
                    init_fn(session)
            if problem := self._finish(session):
                raise RuntimeError(
                    f"Init operations did not make model ready. {problem}. Build every variable "
                    "before the init op and the Saver."
                )
            return session

    def recover_session(
        self,
        master: Any,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """Return a session, and whether a checkpoint has made it ready."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        with self._new_session(master, config) as session:
            restored = self._restore(
                session, saver, checkpoint_dir, checkpoint_filename_with_path, patience
            )
            if (problem := self._finish(session)) and restored:
                logging.info("The checkpoint did not make the model ready. %s", problem)
            return session, restored and not problem

    def wait_for_session(
        self, master: Any, config: Any = None, max_wait_secs: float | None = math.inf
    ) -> Session:
        """Wait until another session of the same server has made the model ready."""
        end = time.monotonic() + (math.inf if max_wait_secs is None else max_wait_secs)
        with self._new_session(master, config) as session:
            next_report, pause = 0.0, _FIRST_PAUSE_SECONDS
            while problem := self._finish(session):
                if time.monotonic() + self._recovery_wait_secs > end:
                    message = (
                        f"Session was not ready after waiting {max_wait_secs} secs. {problem}."
                    )
                    raise errors.DeadlineExceededError(None, None, message)
                if time.monotonic() >= next_report:
                    logging.info("Waiting for model to be ready. %s", problem)
                    next_report = time.monotonic() + self._recovery_wait_secs
                time.sleep(min(self._recovery_wait_secs, pause))
                pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            return session

    @contextlib.contextmanager
    def _new_session(self, master: Any, config: Any) -> Iterator[Session]:
        """Make a session that stays open unless the block fails."""
        session = Session(master, self._graph, config)
        try:
            yield session
        except BaseException:
            session.close()
            raise

    def _restore(
        self, session: Session, saver: Any, directory: Any, path: Any, patience: float
    ) -> bool:
        if directory and path:
            raise ValueError("Give checkpoint_dir or checkpoint_filename_with_path, not both.")
        if not saver or not (directory or path):
            return False
        if path:
            saver.restore(session, path)
            return True
        end = time.monotonic() + patience
        while not ((state := get_checkpoint_state(directory)) and state.model_checkpoint_path):
            if time.monotonic() >= end:
                return False
            logging.info("Waiting for a checkpoint in %s.", directory)
            time.sleep(self._recovery_wait_secs)
        saver.restore(session, state.model_checkpoint_path)
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _finish(self, session: Session) -> str | None:
        """Run the local initializers once they can be, and say what is still not ready."""
        if self._local_init_op is not None:
            if problem := _not_ready(session, self._ready_for_local_init_op):
                return problem
            logging.info("Running local_init_op.")
            session.run(self._local_init_op, options=self._local_init_run_options)
            logging.info("Done running local_init_op.")
        return _not_ready(session, self._ready_op)


def _not_ready(session: Session, ready_op: Any) -> str | None:
    try:
        names = None if ready_op is None else session.run(ready_op)
    except errors.FailedPreconditionError as error:
        if "uninitialized" not in str(error):
            raise
        return str(error)
    # An op or the numbers of assert_variables_initialized, which would have raised.
    if names is None or names.dtype != object or not names.size:
        return None
    return f"Variables not initialized: {', '.join(map(as_text, names.flat))}"
