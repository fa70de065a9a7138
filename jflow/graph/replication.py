"""A computation that runs once for each of several replicas, and the mark on each of its ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from jflow.graph.operation import Operation
    from jflow.graph.tensor import TensorLike

_NAME, _REPLICAS = "_tpu_replicate", "_num_replicas"
STRATEGY = "strategy"

Result = TypeVar("Result")


class Replicas(Protocol):
    """What ops know of a `tf.distribute` strategy."""

    @property
    def num_replicas_in_sync(self) -> int: ...


class Replica(Protocol):
    """What variables and optimizers ask of the strategy's replica that is being built."""

    def _update(
        self, variable: TensorLike, op_type: str, value: TensorLike, write: Callable[..., Result]
    ) -> Result: ...

    def _apply_gradients(
        self, pairs: Iterable[TensorLike], apply: Callable[..., Result]
    ) -> Result: ...

    def _loss_to_differentiate(self, loss: TensorLike) -> TensorLike: ...


class Replication(NamedTuple):
    """One call of `tf.tpu.replicate`, or of a strategy's replicas."""

    name: str
    replicas: int

    @property
    def shows_first(self) -> bool:
        """Whether fetching a tensor from inside gives the first replica's, and is no error."""
        return self.name.startswith(STRATEGY)

    def attributes(self) -> dict[str, str | int]:
        return {_NAME: self.name, _REPLICAS: self.replicas}


def replication_of(op: Operation) -> Replication | None:
    attrs = op._attrs
    return Replication(attrs[_NAME], attrs[_REPLICAS]) if _REPLICAS in attrs else None
