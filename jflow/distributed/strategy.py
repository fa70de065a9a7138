"""`Strategy`: how a session is asked to use many devices."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from typing import Any

SWITCH = "JFLOW_MESH"
"""The default for `Session(mesh=...)`: a mesh as text, or a Strategy's arguments in JSON."""

AUTO = "auto"
GRADIENT_DTYPES = ("float16", "bfloat16")


@dataclasses.dataclass(frozen=True)
class Strategy:
    """A mesh of devices and how to use it, for `Session(mesh=...)`.

    Batches are split over the axis "data", and partitioned variables over the axis "model".

    Attributes:
      mesh: a `jax.sharding.Mesh`, a dictionary of axis sizes, the same as text
        ("data=4,model=2"), or "auto" to let a cost model choose.
      rules: from a regular expression, which must match a variable's whole name, to a mesh axis
        or None for each dimension. The first that matches counts.
      fsdp: shard every other large variable, and its slots, over the axis "data".
      gradient_dtype: "float16" or "bfloat16", to add up the devices' gradients in 16 bits.
      memory_limit: the bytes that "auto" may use on each device.
    """

    mesh: Any
    _: dataclasses.KW_ONLY
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fsdp: bool = False
    gradient_dtype: Any = None
    memory_limit: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mesh", _checked_mesh(self.mesh))
        dtype = getattr(self.gradient_dtype, "name", self.gradient_dtype)
        object.__setattr__(self, "gradient_dtype", dtype)
        if dtype not in (None, *GRADIENT_DTYPES):
            raise ValueError(f"gradient_dtype must be float16 or bfloat16, not {dtype!r}.")
        if self.memory_limit is not None and self.mesh != AUTO:
            raise ValueError('memory_limit guides only the mesh "auto". Use that, or set no limit.')
        if self.memory_limit is not None and not self.memory_limit > 0:
            raise ValueError(f"memory_limit is a number of bytes, not {self.memory_limit!r}.")
        for pattern in self.rules:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    f"The rule '{pattern}' is no regular expression: {error}."
                ) from None


def _checked_mesh(mesh: Any) -> Any:
    if hasattr(mesh, "axis_names") or (isinstance(mesh, str) and mesh == AUTO):
        return mesh
    sizes = mesh
    if isinstance(mesh, str):
        pairs = [axis.partition("=") for axis in mesh.split(",")]
        sizes = {name.strip(): size.strip().isdecimal() and int(size) for name, _, size in pairs}
        sizes = sizes if len(sizes) == len(pairs) else {}
    if not isinstance(sizes, Mapping):
        raise TypeError(
            'mesh must be a jax.sharding.Mesh, a dictionary such as {"data": 8} or "auto", '
            f"not {mesh!r}."
        )
    names_fit = all(isinstance(name, str) and name.isidentifier() for name in sizes)
    if not (sizes and names_fit and all(type(size) is int and size > 0 for size in sizes.values())):
        raise ValueError(
            f"{mesh!r} is not a mesh. Give each axis its own name and a size of 1 or more, as in "
            '"data=4,model=2", or give "auto".'
        )
    return dict(sizes)


def default_strategy() -> Strategy | None:
    text = os.environ.get(SWITCH, "").strip()
    try:
        if text.startswith("{"):
            return Strategy(**json.loads(text))
        return Strategy(text) if text else None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{SWITCH} is {text!r}: {error}") from None
