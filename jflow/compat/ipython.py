"""`%load_ext jflow`."""

from __future__ import annotations

from typing import Any

from jflow.compat.alias import install
from jflow.interop.display import FORMATTERS


def load_ipython_extension(shell: Any) -> None:
    """Make `import tensorflow` give jflow, and show tensors, variables and graphs richly."""
    install()
    for media_type, functions in FORMATTERS.items():
        for kind, function in functions.items():
            shell.display_formatter.formatters[media_type].for_type(kind, function)
