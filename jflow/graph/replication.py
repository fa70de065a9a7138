"""The mark on each op of a computation that runs once for each of several replicas."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jflow.graph.operation import Operation

_NAME, _REPLICAS = "_tpu_replicate", "_num_replicas"


class Replication(NamedTuple):
    """One call of `tf.tpu.replicate`."""

    name: str
    replicas: int

    def attributes(self) -> dict[str, str | int]:
        return {_NAME: self.name, _REPLICAS: self.replicas}


def replication_of(op: Operation) -> Replication | None:
    attrs = op._attrs
    return Replication(attrs[_NAME], attrs[_REPLICAS]) if _REPLICAS in attrs else None
