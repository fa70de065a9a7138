"""Running an action just after a module is first imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.abc import Loader

Action = Callable[[], None]


class _FollowedLoader:
    """Loads a module in the usual way, and then calls `action`."""

    def __init__(self, spec: ModuleSpec, loader: Loader, action: Action) -> None:
        self._spec, self._loader, self._action = spec, loader, action

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        if self._spec.name in sys.modules:  # Otherwise this is a library's private copy.
            self._action()


class Watcher:
    """Waits at the head of `sys.meta_path` for the modules that have an action."""

    def __init__(self, actions: Mapping[str, Action]) -> None:
        self._actions = actions

    def start(self) -> None:
        """Start to wait, and run the actions of the modules that are imported already."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
            for name in self._actions.keys() & sys.modules.keys():
                self._actions[name]()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        spec = self._found_by_others(name, path)
        if spec is not None and spec.loader is not None:
            spec.loader = _FollowedLoader(spec, spec.loader, self._actions[name])  # type: ignore[assignment]
        return spec

    def _found_by_others(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        # Another watcher may be waiting for it too, so only the finders after this one are asked.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later if hasattr(finder, "find_spec"))
        return next(filter(None, specs), None)
