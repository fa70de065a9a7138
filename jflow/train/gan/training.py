"""The train ops of a GAN, and the hooks that take turns between them."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from jflow.client.session import Session
from jflow.graph.arguments import listed
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable
from jflow.train.contrib import slim_loops
from jflow.train.contrib.train_ops import create_train_op
from jflow.train.gan.models import CycleGANModel, Model, both_ways
from jflow.train.global_steps import get_or_create_global_step
from jflow.train.managed.run_hook import SessionRunContext, SessionRunHook
from jflow.train.managed.scaffold import Scaffold
from jflow.train.optimizer import Optimizer
from jflow.train.sync_replicas import SyncReplicasOptimizer

GANTrainOps = collections.namedtuple(
    "GANTrainOps",
    "generator_train_op discriminator_train_op global_step_inc_op train_hooks",
    defaults=[()],
)
GANTrainSteps = collections.namedtuple(
    "GANTrainSteps", "generator_train_steps discriminator_train_steps"
)

HookMaker = Callable[[GANTrainOps], list[SessionRunHook]]

_ONE_EACH = GANTrainSteps(1, 1)


def gan_train_ops(
    model: Model,
    loss: tuple,
    generator_optimizer: Optimizer,
    discriminator_optimizer: Optimizer,
    check_for_unused_update_ops: bool = True,
    is_chief: bool = True,
    **kwargs: TensorLike,
) -> GANTrainOps:
    """Make an op that trains each network, after its own update ops, and one that counts steps."""
    optimizers = generator_optimizer, discriminator_optimizer
    step = get_or_create_global_step()
    if isinstance(model, CycleGANModel):

        def one_way(half: Model, own: tuple) -> GANTrainOps:
            options = check_for_unused_update_ops, is_chief
            return gan_train_ops(half, own, *optimizers, *options, **kwargs)

        making, judging, *_ = zip(*both_ways(model, "cyclegan_{}_train", one_way, loss))
        return GANTrainOps(making, judging, step.assign_add(1))
    updates = list(kwargs.pop("update_ops", get_collection(GraphKeys.UPDATE_OPS)))
    scopes = model.generator_scope, model.discriminator_scope
    owned = [
        [op for op in get_collection(GraphKeys.UPDATE_OPS, scope.name) if op in set(updates)]
        for scope in scopes
    ]
    if check_for_unused_update_ops and (unused := set(updates).difference(*owned)):
        raise ValueError(
            f"The update ops {sorted(op.name for op in unused)} belong to neither network. Pass "
            "check_for_unused_update_ops=False to leave them out."
        )
    count, train_ops, hooks = step.assign_add(1), [], []
    for name, optimizer, total, own in zip(("generator", "discriminator"), optimizers, loss, owned):
        own_step = None
        if isinstance(optimizer, SyncReplicasOptimizer):
            # Such an optimizer must count steps, and the real count is not its to change.
            own_step = get_variable(
                f"dummy_global_step_{name}", [], step.dtype.base_dtype, Zeros(), trainable=False
            )
            own.append(own_step.assign(step))
            hooks.append(optimizer.make_session_run_hook(is_chief))
        with name_scope(f"{name}_train"):
            variables = getattr(model, f"{name}_variables")
            train_ops.append(create_train_op(total, optimizer, own_step, own, variables, **kwargs))
    return GANTrainOps(train_ops[0], train_ops[1], count, hooks)


class RunTrainOpsHook(SessionRunHook):
    """Runs some ops a number of times before each step."""

    def __init__(self, train_ops: TensorLike, train_steps: int) -> None:
        self._train_ops, self._train_steps = listed(train_ops), train_steps

    def before_run(self, run_context: SessionRunContext) -> None:
        for _ in range(self._train_steps):
            run_context.session.run(self._train_ops)


def get_sequential_train_hooks(train_steps: GANTrainSteps = _ONE_EACH) -> HookMaker:
    """Make hooks that train the generator and then the discriminator."""
    return lambda train_ops: [*map(RunTrainOpsHook, train_ops, train_steps), *train_ops.train_hooks]


def get_joint_train_hooks(train_steps: GANTrainSteps = _ONE_EACH) -> HookMaker:
    """Make hooks that train both networks in one run, and then the one that has steps left."""
    shared = min(train_steps)
    rest = [count - shared for count in train_steps]
    return lambda train_ops: [
        RunTrainOpsHook(list(train_ops[:2]), shared),
        *map(RunTrainOpsHook, train_ops, rest),
        *train_ops.train_hooks,
    ]


IN_TURN = get_sequential_train_hooks()


def gan_train(
    train_ops: GANTrainOps,
    logdir: str | None,
    get_hooks_fn: HookMaker = IN_TURN,
    master: str = "",
    is_chief: bool = True,
    scaffold: Scaffold | None = None,
    hooks: Sequence[SessionRunHook] | None = None,
    chief_only_hooks: Sequence[SessionRunHook] | None = None,
    save_checkpoint_secs: float | None = 600,
    save_summaries_steps: int | None = 100,
    config: object = None,
) -> TensorLike:
    """Train in a monitored session until a hook stops it, and give the last step."""
    hooks = [*(hooks or ()), *get_hooks_fn(train_ops)]
    saving = save_checkpoint_secs, save_summaries_steps
    session = logdir, master, is_chief, scaffold, hooks, chief_only_hooks, *saving, config
    return slim_loops.train_with_hooks(train_ops.global_step_inc_op, *session)


def get_sequential_train_steps(train_steps: GANTrainSteps = _ONE_EACH) -> Callable[..., tuple]:
    """Make a `train_step_fn` for slim's loop, which trains each network in turn."""

    def step(
        sess: Session, train_ops: GANTrainOps, global_step: Tensor, train_step_kwargs: dict
    ) -> tuple[float, bool]:
        others = {key: x for key, x in train_step_kwargs.items() if key != "should_stop"}
        runs = (op for op, count in zip(train_ops, train_steps) for _ in range(count))
        total = sum(slim_loops.train_step(sess, op, global_step, others)[0] for op in runs)
        sess.run(train_ops.global_step_inc_op)
        stop = train_step_kwargs.get("should_stop")
        return total, stop is not None and sess.run(stop)

    return step
