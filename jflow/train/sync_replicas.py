"""`SyncReplicasOptimizer`: one update from the gradients of many workers.

Each worker adds its gradients to shared accumulators and takes a token, which holds the step that
its next gradients are for. A thread of the chief averages them, applies them and makes new tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from jflow.data.queued import feeding
from jflow.data.queued.runner import QueueRunner
from jflow.graph import errors, raw
from jflow.graph.composite import IndexedSlices
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import control_dependencies, device, name_scope
from jflow.ops import basic
from jflow.ops.queues.accumulators import ConditionalAccumulator, SparseConditionalAccumulator
from jflow.ops.queues.queue import FIFOQueue
from jflow.ops.variables import collections_ as variables
from jflow.ops.variables.variable import Variable
from jflow.runtime.execution import Execution
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.optimizer import Optimizer


class SyncReplicasOptimizer(Optimizer):
    """Waits for `replicas_to_aggregate` gradients. Any more workers are backups.

    A gradient for a step that has been applied already is dropped.
    """

    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Any = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        super().__init__(use_locking, name)
        self._opt = opt
        self._replicas_to_aggregate = replicas_to_aggregate
        self._total_num_replicas = total_num_replicas or replicas_to_aggregate
        self._tokens_per_step = max(self._total_num_replicas, replicas_to_aggregate)
        self._variable_averages = variable_averages
        self._variables_to_average = variables_to_average
        self._gradients_applied = False

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Any:
        """Return the tensor that a worker runs to hand in its gradients and wait for a token."""
        pairs = list(grads_and_vars)
        if not pairs:
            raise ValueError("No variables provided. A zip object can be used only once.")
        if global_step is None:
            raise ValueError("SyncReplicasOptimizer needs a global_step, to tell stale gradients.")
        self._global_step = global_step
        with device(None):
            self._local_step = Variable(
                0,
                False,
                [GraphKeys.LOCAL_VARIABLES],
                name="sync_rep_local_step",
                dtype=global_step.dtype.base_dtype,
            )
        self.local_step_init_op = self._local_step.assign(global_step)
        self.ready_for_local_init_op = variables.report_uninitialized_variables(
            variables.global_variables()
        )
        with name_scope(None, self._name):
            trios = [self._accumulate(grad, var) for grad, var in pairs if grad is not None]
            if not trios:
                raise ValueError(f"No gradients provided for {[var.name for _, var in pairs]}.")
            starts, handed_in, means = zip(*trios)
            with device(global_step.device), name_scope(""):
                trained = [var for grad, var in pairs if grad is not None]
                update = self._opt.apply_gradients(zip(means, trained), global_step)
                self._sync_token_queue = FIFOQueue(
                    -1,
                    global_step.dtype.base_dtype,
                    (),
                    shared_name="sync_token_q",
                    name="sync_token_q",
                )
                with control_dependencies(handed_in):
                    token = self._sync_token_queue.dequeue()
                train = self._local_step.assign(token)
                self._chief_queue_runner = _Aggregator(self._sync_token_queue, [self._sync(update)])
            self.chief_init_op = basic.group(self.local_step_init_op, *starts)
        self._gradients_applied = True
        return train

    def _accumulate(self, grad: Any, var: Any) -> tuple[Any, Any, Any]:
        """Give what starts a variable's accumulator, what adds to it, and its mean."""
        shared_name, count = f"{var.name}/grad_accum", self._replicas_to_aggregate
        with device(var.device):
            if isinstance(grad, IndexedSlices):
                rows = SparseConditionalAccumulator(grad.dtype, var.shape, shared_name)
                add = rows.apply_indexed_slices_grad(grad, self._local_step)
                mean = rows.take_indexed_slices_grad(count)
                return rows.set_global_step(self._global_step), add, mean
            total = ConditionalAccumulator(grad.dtype, var.shape, shared_name)
            add = total.apply_grad(grad, self._local_step)
            return total.set_global_step(self._global_step), add, total.take_grad(count)

    def _sync(self, update: Any) -> Any:
        with control_dependencies([update]):
            sync = self._tokens(self._tokens_per_step)
        if self._variable_averages is None:
            return sync
        with control_dependencies([sync]), name_scope(""):
            return self._variable_averages.apply(self._variables_to_average)

    def _tokens(self, count: int) -> Any:
        return self._sync_token_queue.enqueue_many((raw.Fill([count], self._global_step),))

    def _check_applied(self, caller: str) -> None:
        if not self._gradients_applied:
            raise ValueError(f"Call apply_gradients or minimize before {caller}.")

    def get_chief_queue_runner(self) -> QueueRunner:
        self._check_applied("get_chief_queue_runner")
        return self._chief_queue_runner

    def get_init_tokens_op(self, num_tokens: int = -1) -> Any:
        """Make the op that lets workers hand in more than one gradient for the first step."""
        self._check_applied("get_init_tokens_op")
        needed = self._replicas_to_aggregate - self._total_num_replicas
        if num_tokens == -1:
            num_tokens = self._replicas_to_aggregate
        elif num_tokens < needed:
            raise ValueError(
                f"The first step needs {needed} tokens, but num_tokens is {num_tokens}."
            )
        if num_tokens <= 0:
            return raw.NoOp(name="no_init_tokens")
        with device(self._global_step.device), name_scope(""):
            return self._tokens(num_tokens)

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        return _SyncReplicasOptimizerHook(self, is_chief, num_tokens)

    def get_slot(self, *args: Any, **kwargs: Any) -> Variable | None:
        return self._opt.get_slot(*args, **kwargs)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._opt.variables()


class _Aggregator(QueueRunner):
    """Stops waiting for gradients when training is asked to stop, as no more will come."""

    def _run(self, sess: Any, job: Any, coord: Any = None) -> None:
        super()._run(sess, (job, coord), coord)

    def _feeder(self, sess: Any, job: Any) -> Callable[[], Any]:
        sync, coord = job
        if not feeding.is_plain(sess):
            return super()._feeder(sess, sync)
        cx, plan = _UntilStopped(sess._engine), sess._planned([sync], {}).plan
        cx.should_stop = lambda: self._should_stop(coord)
        return lambda: plan.run(cx, ())


class _UntilStopped(Execution):
    should_stop: Callable[[], bool]

    def check_cancelled(self) -> None:
        if self.should_stop():
            raise errors.CancelledError(None, None, "was cancelled: training has stopped.")
        super().check_cancelled()


class _SyncReplicasOptimizerHook(SessionRunHook):
    def __init__(
        self, sync_optimizer: SyncReplicasOptimizer, is_chief: bool, num_tokens: int
    ) -> None:
        self._sync_optimizer, self._is_chief, self._num_tokens = (
            sync_optimizer,
            is_chief,
            num_tokens,
        )

    def begin(self) -> None:
        optimizer = self._sync_optimizer
        optimizer._check_applied("using the hook")
        self._first_ops = [optimizer.local_step_init_op]
        if self._is_chief:
            tokens = optimizer.get_init_tokens_op(self._num_tokens)
            self._first_ops = [optimizer.chief_init_op, tokens]

    def after_create_session(self, session: Any, coord: Any) -> None:
        for op in self._first_ops:
            session.run(op)
        if self._is_chief:
            runner = self._sync_optimizer.get_chief_queue_runner()
            runner.create_threads(session, coord=coord, daemon=True, start=True)
