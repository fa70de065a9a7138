"""Choosing the precision of a new session."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from jflow.distributed.devices import HOST, Devices
from jflow.graph.precision import BFLOAT16, FLOAT32, MANTISSA_BITS, SWITCH

if TYPE_CHECKING:
    from jflow.formats.protos import ConfigProto

_REWRITE_SWITCH = "TF_ENABLE_AUTO_MIXED_PRECISION"

_rewrites_by_default = False


def set_mixed_precision_rewrite(enabled: bool) -> None:
    """Say whether later sessions have `auto_mixed_precision` on, unless their config says."""
    global _rewrites_by_default
    _rewrites_by_default = enabled


def choose_precision(precision: str | None, config: ConfigProto | None) -> str:
    if precision is not None:
        return _checked("precision", precision)
    if os.environ.get(SWITCH):
        return _checked(SWITCH, os.environ[SWITCH])
    # TensorFlow's rewrite leaves alone whatever runs on a CPU.
    return BFLOAT16 if _wants_rewrite(config) and Devices(config).default != HOST else FLOAT32


def _checked(name: str, precision: str) -> str:
    if not isinstance(precision, str) or precision not in MANTISSA_BITS:
        raise ValueError(f"{name} is {precision!r}. Set it to one of {', '.join(MANTISSA_BITS)}.")
    return precision


def _wants_rewrite(config: ConfigProto | None) -> bool:
    if config is not None:
        options = config.graph_options.rewrite_options
        if options.disable_meta_optimizer or options.auto_mixed_precision == options.OFF:
            return False
        if options.auto_mixed_precision != options.DEFAULT:
            return True
    return _rewrites_by_default or os.environ.get(_REWRITE_SWITCH, "").lower() in ("1", "true")
