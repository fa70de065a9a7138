"""`tf.logging`, which writes to Python's logger named "tensorflow"."""

from __future__ import annotations

import collections
import functools
import logging
import os
import sys
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

from jflow.platform import jax_internals

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN"]

_calls: collections.Counter[tuple[str, int]] = collections.Counter()


@functools.cache
def get_logger() -> logging.Logger:
    """Return the logger. It gets a handler of its own unless the program has set up logging."""
    logger = logging.getLogger("tensorflow")
    if not logging.getLogger().handlers:
        interactive = hasattr(sys, "ps1") or sys.flags.interactive
        if interactive and logger.level == logging.NOTSET:
            logger.setLevel(INFO)
        handler = logging.StreamHandler(sys.stdout if interactive else sys.stderr)
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        logger.addHandler(handler)
    return logger


def quiet_dependencies() -> None:
    """Keep JAX's and orbax's notes out of the log of a program that asks for INFO, as absl does."""
    if "JAX_LOGGING_LEVEL" not in os.environ:
        jax_internals.LOGGER.setLevel(WARN)
    logging.getLogger("absl").addFilter(_is_not_orbax_note)


def _is_not_orbax_note(record: logging.LogRecord) -> bool:
    return record.levelno >= WARN or f"{os.sep}orbax{os.sep}" not in record.pathname


def get_verbosity() -> int:
    return get_logger().getEffectiveLevel()


def set_verbosity(v: int | str) -> None:
    """Set the lowest level that is logged, such as `tf.logging.INFO`."""
    get_logger().setLevel(v)


def flush() -> None:
    for handler in get_logger().handlers:
        handler.flush()


def _emit(level: int, msg: Any, args: tuple[Any, ...], **kwargs: Any) -> None:
    """Log a record that names the line which called the public function."""
    get_logger().log(level, msg, *args, **{"stacklevel": 3, **kwargs})


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    _emit(level, msg, args, **kwargs)


def debug(msg: Any, *args: Any, **kwargs: Any) -> None:
    _emit(DEBUG, msg, args, **kwargs)


def info(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log `msg % args` at level INFO, which `set_verbosity` shows or hides."""
    _emit(INFO, msg, args, **kwargs)


def warning(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log `msg % args` at level WARN, through the logger that `tf.get_logger` gives."""
    _emit(WARN, msg, args, **kwargs)


warn = warning


def error(msg: Any, *args: Any, **kwargs: Any) -> None:
    _emit(ERROR, msg, args, **kwargs)


def fatal(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the highest level. As in TensorFlow, the program goes on."""
    _emit(FATAL, msg, args, **kwargs)


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        _emit(level, msg, args)


def _earlier_calls() -> int:
    """Count the calls that came before this one from the same line of the program."""
    frame = sys._getframe(2)
    line = frame.f_code.co_filename, frame.f_lineno
    _calls[line] += 1
    return _calls[line] - 1


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() % n == 0:
        _emit(level, msg, args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() < n:
        _emit(level, msg, args)
