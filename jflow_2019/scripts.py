"""Rewriting the script of `python train.py` too.

Python first offers a script's path to `sys.path_hooks`, in case it is an archive with a `__main__`
inside. The hook here says that it is.
"""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import CodeType, FrameType, ModuleType, TracebackType

from jflow_2019.loading import RewritingLoader, plain_compile

# A script has no spec, and `multiprocessing` goes by that to run it again in a child.
_PROLOGUE = "__spec__ = __package__ = __cached__ = None"


def follow_command() -> None:
    """Under `python -c`, wait for the command to start."""

    def profile(frame: FrameType, event: str, argument: object) -> None:
        if frame.f_globals.get("__name__") == "__main__" and event == "call":
            sys.setprofile(None)
            importlib.import_module("jflow_2019.takeover").run_rest(frame, is_starting=True)

    is_before = _bottom().f_globals.get("__name__") != "__main__"
    if sys.argv[:1] == ["-c"] and is_before and not sys.getprofile():
        sys.setprofile(profile)


class Script(RewritingLoader):
    """The hook, and then the finder and loader of one script."""

    def __init__(self, path: str) -> None:
        if not os.path.isfile(path):
            raise ImportError("not a script")
        super().__init__("__main__", path)
        self.is_python2 &= not _is_command(path)
        if not path.endswith(".py") and _is_command(path):
            raise ImportError("not a script")
        self._code: CodeType | Exception
        try:
            source = self.get_data(path)
        except OSError:
            raise ImportError("Python reports this best itself") from None
        if not self.may_change(source):
            raise ImportError("nothing to rewrite")
        try:
            self._code = self.compiled(source, path, _PROLOGUE)
        except (SyntaxError, ValueError, RecursionError) as error:
            # Python would run unchanged a script that only the rewriter had failed on.
            if not (self.is_python2 or _compiles(source, path)):
                raise ImportError("Python reports this best itself") from None
            self._code = error

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "__main__":
            return None
        # Otherwise this is `runpy.run_path`, as in a child of `multiprocessing`.
        if sys.path[0] == self.path and _is_starting():
            folder = os.path.dirname(os.path.realpath(self.path))
            sys.path[:1] = [] if sys.flags.safe_path else [folder]
            start_tracebacks_at(self._code)
        spec = ModuleSpec(name, self, origin=self.path)
        spec.has_location = True
        return spec

    def get_code(self, fullname: str) -> CodeType:
        if isinstance(self._code, Exception):
            raise self._code.with_traceback(None)
        return self._code


def _compiles(source: bytes, path: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(plain_compile(source, path, "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError):
        return False


def _is_command(path: str) -> bool:
    """Say whether a package has installed this script, as pip does beside Python itself."""
    return os.path.dirname(os.path.abspath(path)) == os.path.dirname(sys.executable)


def _bottom() -> FrameType:
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    return frame


def _is_starting() -> bool:
    frame = _bottom()
    return frame.f_code.co_name == "_run_module_as_main" and not frame.f_locals.get("code")


def start_tracebacks_at(code: CodeType | Exception) -> None:
    """Hide the frames that lie below the program's own."""
    report = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        first = frames
        while first and first.tb_frame.f_code is not code:
            first = first.tb_next
        if first or error is code:
            frames = first
        report(kind, error.with_traceback(frames), frames)

    sys.excepthook = excepthook
