"""`tf.flags` and `tf.app.run`: absl, as forgiving as TensorFlow makes it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from absl import app
from absl import flags as absl_flags

from jflow.platform.logging import quiet_dependencies

# Programs from before TensorFlow imported absl's logging often define a --log_dir of their own.
absl_flags.FLAGS["log_dir"].allow_override = True

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _SelfParsingFlags:
    """absl's flags, which parse `sys.argv` on first use and pass over arguments they don't know."""

    def __init__(self) -> None:
        # Programs reach for both of these through `FLAGS.__dict__`.
        values = absl_flags.FLAGS
        vars(self).update({"__wrapped": values, "__flags": vars(values)["__flags"]})

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return absl_flags.FlagValues

    def _parse_flags(self, args: list[str] | None = None) -> list[str]:
        """Parse now and return the arguments left over, as in TensorFlow before 1.5."""
        argv = sys.argv if args is None else [sys.argv[0], *args]
        return absl_flags.FLAGS(argv, known_only=True)[1:]

    def __getattr__(self, name: str) -> Any:
        if not (absl_flags.FLAGS.is_parsed() or hasattr(absl_flags.FlagValues, name)):
            self._parse_flags()
        return getattr(absl_flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(absl_flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(absl_flags.FLAGS, name)

    def __getitem__(self, name: str) -> absl_flags.Flag[Any]:
        return absl_flags.FLAGS[name]

    def __setitem__(self, name: str, flag: absl_flags.Flag[Any]) -> None:
        absl_flags.FLAGS[name] = flag

    def __contains__(self, name: str) -> bool:
        return name in absl_flags.FLAGS

    def __iter__(self) -> Iterator[str]:
        return iter(absl_flags.FLAGS)

    def __len__(self) -> int:
        return len(absl_flags.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(absl_flags.FLAGS)

    def __str__(self) -> str:
        return str(absl_flags.FLAGS)

    def __call__(self, argv: list[str], known_only: bool = False) -> list[str]:
        return absl_flags.FLAGS(argv, known_only)


FLAGS = _SelfParsingFlags()


def _with_old_keywords(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_KEYWORDS.get(key, key): v for key, v in kwargs.items()})

    return wrapper


DEFINE_string = _with_old_keywords(absl_flags.DEFINE_string)
DEFINE_boolean = _with_old_keywords(absl_flags.DEFINE_boolean)
DEFINE_float = _with_old_keywords(absl_flags.DEFINE_float)
DEFINE_integer = _with_old_keywords(absl_flags.DEFINE_integer)

# So that --help lists each flag under the module that called these.
absl_flags.disclaim_key_flags()


def absl_names() -> dict[str, Any]:
    return {name: getattr(absl_flags, name) for name in absl_flags.__all__}


def run(main: Callable[..., Any] | None = None, argv: list[str] | None = None) -> None:
    """Parse the flags, call `main` with the arguments left over, and exit with its result."""
    quiet_dependencies()
    parse = functools.partial(absl_flags.FLAGS, known_only=True)
    app.run(main or sys.modules["__main__"].main, argv, flags_parser=parse)
