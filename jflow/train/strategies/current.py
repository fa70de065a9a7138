"""Asking which strategy and which replica the present code is part of."""

from __future__ import annotations

import contextlib
from typing import cast

from jflow.graph.defaults import get_default_graph
from jflow.train.strategies.context import ReplicaContext
from jflow.train.strategies.strategy import Strategy, default_strategy
from jflow.train.strategies.values import ReduceOp

_lasting_scope = contextlib.ExitStack()


def get_strategy() -> Strategy:
    return cast(Strategy, get_default_graph()._scopes.strategy or default_strategy())


def has_strategy() -> bool:
    return get_default_graph()._scopes.strategy is not None


def get_replica_context() -> ReplicaContext | None:
    """Give None inside a strategy's scope but outside its replicas."""
    if not has_strategy():
        return ReplicaContext(default_strategy())
    return cast(ReplicaContext | None, get_default_graph()._scopes.replica)


def in_cross_replica_context() -> bool:
    return get_replica_context() is None


def get_cross_replica_context() -> Strategy | None:
    return get_strategy() if in_cross_replica_context() else None


def get_loss_reduction() -> ReduceOp:
    return get_strategy()._loss_reduction()


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Enter a strategy's scope until the next call."""
    _lasting_scope.close()
    if has_strategy():
        raise RuntimeError("experimental_set_strategy cannot be used inside a strategy's scope.")
    if strategy is not None:
        _lasting_scope.enter_context(strategy.scope())
