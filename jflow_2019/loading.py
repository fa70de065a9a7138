"""Importing old code through the rewriter. No file changes: the result is kept as bytecode."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import marshal
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from jflow_2019 import origins, python2, table
from jflow_2019.python2 import hints

plain_compile = compile
"""Python's own, which `evaluation.py` replaces among the built-in names."""


class RewritingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        self.is_python2 = python2.applies_to(path) and origins.distribution_of(name, path) is None

    def get_code(self, fullname: str) -> CodeType | None:
        source = self.get_data(self.path)
        if not self.may_change(source):
            return super().get_code(fullname)
        for kept in self._places():
            with contextlib.suppress(OSError, EOFError, ValueError):
                if (data := self.get_data(kept)).startswith(key := self._key(source)):
                    return marshal.loads(data[len(key) :])
        return self._keep(source, self._places(skips_pycache=sys.dont_write_bytecode))

    def load_module(self, name: str | None = None) -> ModuleType:
        """Python 3.15 no longer has this."""
        spec = importlib.util.spec_from_file_location(self.name, self.path, loader=self)
        assert spec is not None
        module = sys.modules.get(self.name) or importlib.util.module_from_spec(spec)
        vars(module).update(__spec__=spec, __loader__=self, __file__=spec.origin)
        sys.modules[self.name] = module
        self.exec_module(module)
        return module

    def precompile(self) -> None:
        """Do as pip does for a file that it installs, whatever PYTHONDONTWRITEBYTECODE says."""
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            if self.may_change(source := self.get_data(self.path)):
                self._keep(source, self._places())

    def _key(self, source: bytes) -> bytes:
        parts = version(self.is_python2), os.fsencode(self.path), source
        return importlib.util.source_hash(b"\0".join(parts))

    def _places(self, skips_pycache: bool = False) -> Iterator[str]:
        if not skips_pycache:
            tag = "jflowpython2" if self.is_python2 else "jflow"
            yield importlib.util.cache_from_source(self.path, optimization=tag)
        # Python itself would have had pip's bytecode, even where it can write none.
        base = os.environ.get("XDG_CACHE_HOME", "")
        base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
        if os.path.isabs(base) and not python2.may_apply(self.path):
            name = importlib.util.source_hash(os.fsencode(self.path)).hex()
            # Whoever can write an entry can run code as this user.
            with contextlib.suppress(OSError):
                os.makedirs(folder := os.path.join(base, "jflow", "bytecode"), 0o700, exist_ok=True)
                yield os.path.join(folder, name)

    def _keep(self, source: bytes, places: Iterator[str]) -> CodeType:
        code = self.source_to_code(source, self.path)
        for kept in places:
            self.set_data(kept, self._key(source) + marshal.dumps(code))
            if os.access(os.path.dirname(kept), os.W_OK):
                break
        return code

    def source_to_code(  # type: ignore[override]
        self, data: str | bytes, path: str = "", *name: str, **options: int
    ) -> CodeType:
        try:
            if not self.may_change(data):
                return plain_compile(data, path, "exec", dont_inherit=True)
            return self.compiled(data, path)
        except SyntaxError as error:
            hints.add_to(error)
            raise error.with_traceback(None) from None

    def compiled(self, data: str | bytes, path: str, prologue: str = "") -> CodeType:
        from jflow_2019 import compiling

        text = data if isinstance(data, str) else compiling.decode(data, path)
        return compiling.compile_text(text, path, self.is_python2, prologue)

    def may_change(self, source: str | bytes) -> bool:
        text = source if isinstance(source, str) else source.decode("latin1")
        if self.is_python2 or origins.may_meet_numpy(text, self.path):
            return True
        return any(word in text for word in _words())


@functools.cache
def _words() -> list[str]:
    """List words of which any other file that needs rewriting has one."""
    modules = table.CHANGED.keys() - {"operator"}  # Its changes matter only to NumPy's numbers.
    libraries = (f"{module.rpartition('.')[2]}{end}" for module in modules for end in (".", " "))
    members = (f".{name}" for name in table.by_name(table.MEMBERS))
    return ["protobuf", "rU", "scipy", "StopIteration", "next(", *libraries, *members]


@functools.cache
def version(is_python2: bool = False) -> bytes:
    """Give what changes whenever the same source would be compiled otherwise."""
    times: list[int] = []
    for file in (__file__, python2.__file__) if is_python2 else (__file__,):
        with os.scandir(os.path.dirname(file)) as entries:
            times += sorted(entry.stat().st_mtime_ns for entry in entries if entry.is_file())
    settings = table.restores_numpy(), sys.flags.optimize, importlib.util.MAGIC_NUMBER
    return repr((times, settings)).encode()


def for_old_code(spec: ModuleSpec) -> ModuleSpec:
    loader = spec.loader
    if type(loader) is SourceFileLoader and origins.is_old(spec.name, loader.path):
        spec.loader = RewritingLoader(spec.name, loader.path)
    return spec


class OldCodeFinder:
    """Stands just before Python's own finder of files, and gives old code its loader."""

    def start(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        return spec and for_old_code(spec)
