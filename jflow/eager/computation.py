"""`Computation`: symbolic ops of the eager graph, planned once and then run on values."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from jflow.eager.graph import the_graph
from jflow.eager.kernels import LARGE
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.platform.interrupts import Deferral
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.plan import Plan


class Computation:
    """It runs as a session's step does, in either tier, but downloads no large input."""

    def __init__(
        self, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Operation] = ()
    ) -> None:
        self._engine = the_graph()._execution.engine
        self.block = self._engine.lower(feeds, fetches, targets)
        self._plan = self._engine.plan_run(self.block)
        self._has_accelerator = self._engine.placement.has_accelerator
        self._dtypes = [tensor.dtype.base_dtype for tensor in fetches]
        on_host = self._plan.planner.support.host
        self._has_effects = bool(self.block.writes) or any(not node.op.pure for node in on_host)

    @functools.cached_property
    def _on_device(self) -> tuple[Engine, Plan]:
        engine = the_graph()._compiling
        return engine, engine.plan_run(self.block)

    @np.errstate(all="ignore")
    def __call__(self, values: Sequence[Array]) -> list[EagerTensor]:
        engine, plan = self._engine, self._plan
        if self._has_accelerator and any(map(_is_large_on_device, values)):
            engine, plan = self._on_device
        cx = Execution(engine)
        try:
            if not self._has_effects:
                return list(map(EagerTensor, plan.run(cx, values), self._dtypes))
            with Deferral(lambda: cx.has_written):
                return list(map(EagerTensor, plan.run(cx, values), self._dtypes))
        except errors.OpError as error:
            error.__traceback__ = None  # The message has the line that built the op.
            raise


def _is_large_on_device(value: Array) -> bool:
    return hasattr(value, "devices") and value.size >= LARGE
