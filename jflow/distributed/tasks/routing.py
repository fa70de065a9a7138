"""`ClusterStore`: a task's own state, and the way to what is placed on other tasks.

Only ops that use such state travel. All other work runs where `Session.run` was called.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from jflow.distributed.tasks import remote, requests
from jflow.distributed.tasks.remote import Mirror
from jflow.distributed.tasks.task import Name, Task
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.devices import DeviceSpec
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.tensor import Tensor
from jflow.ops.queues.layout import boxed
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Frame, Part
from jflow.runtime.steps import KernelStep, Read, Step, ref_positions, replaced
from jflow.runtime.store import Cell, Store, key_of


class ClusterStore(Store):
    def __init__(self, cluster: dict[Name, str], name: Name) -> None:
        super().__init__()
        self._name = name
        self._mirrors: dict[Any, Mirror] = {}
        self.task = Task(cluster, name, self)

    def _home(self, op: Operation) -> int | None:
        """Find the task on which an op is placed, unless that is this one."""
        for group in op._attrs.get("_class", ()):
            name = group.removeprefix("loc:@")
            if name != op.name and (leader := op.graph.get_operation_by_name(name)).device:
                op = leader
                break
        spec = DeviceSpec.from_string(op.device)
        job = None if spec.job == "localhost" else spec.job
        names = self.task.names
        fitting = [n for n in names if job in (None, n[0]) and spec.task in (None, n[1])]
        if not fitting:
            problem = f"is placed on {op.device}, but the tasks are {self.task.group.names}."
            raise errors.InvalidArgumentError(None, op, op._explain(problem))
        return None if self._name in fitting else names.index(fitting[0])

    def _resource_home(self, op: Operation) -> int | None:
        """A resource without a shared name is private to its session, wherever it is placed."""
        is_shared = op._attrs.get("shared_name") or op._attrs.get("use_node_name_sharing")
        return self._home(op) if is_shared and op.type not in VARIABLE_OPS else None

    def cell(self, variable: Operation) -> Cell:
        home = self._home(variable)
        if home is None:
            return super().cell(variable)
        return self._mirrors.setdefault((home, key_of(variable)), Mirror(self, variable, home))

    def resource(self, op: Operation, create: Callable[[], Any]) -> Any:
        if self._resource_home(op) is not None:
            raise _unsupported(op)
        return super().resource(op, create)

    def check(self) -> None:
        self.task.group.check()

    def clear(self, containers: Any = None) -> None:
        message = "jflow does not support Session.reset on a cluster. Start the tasks again."
        raise errors.UnimplementedError(None, None, message)

    def route(self, steps: list[Step], frame: Frame, results: list[int]) -> list[Step]:
        reads = {s.outputs[0]: s for s in steps if isinstance(s, Read) and _mirrors_of(s)}
        # A loop or branch reads copies, so that it can compile and need not ask on every trip.
        direct = {} if frame.is_nested else reads
        substitutes: dict[Step, Step] = {}
        for step in steps:
            if isinstance(step, KernelStep) and (new := self._shipped(step, direct)):
                new.pulls = _mirrors_of(step) if frame.is_nested and step.writes else ()
                substitutes[step] = new
        used = set(results).union(*(substitutes.get(step, step).inputs for step in steps))
        for slot, read in direct.items():
            substitutes[read] = Step(read.op)
            if slot in used:
                substitutes[read] = remote.RemoteRead(read).place(self.task, read.cell.home)  # type: ignore[attr-defined]
        steps = replaced(steps, substitutes)
        return steps if frame.is_nested else [s for step in steps for s in self._with_pulls(step)]

    def _shipped(self, step: KernelStep, reads: dict[int, Read]) -> Any:
        """Make the step that stands for one which needs another task, if this one does."""
        op = step.op
        if self._resource_home(op) is not None:
            if not op.type.startswith(requests.RESOURCES):
                raise _unsupported(op)
            return _Handle(op, (), step.outputs)
        refs = ref_positions(op, step.kernel)
        slots = dict(zip((at for at in range(len(op.inputs)) if at not in refs), step.inputs))
        held = {at: op.inputs[at]._variable for at in refs}
        if (step.kernel.peeks or step.shape_only) and slots.get(0) in reads:
            held[0] = reads[slots[0]].op  # A lookup goes to the table, and only rows come back.
        homes = {self._home(variable) for variable in held.values()}  # type: ignore[arg-type]
        for at, source in enumerate(map(_origin, op.inputs)):
            if (home := self._resource_home(source)) is not None:
                held[at] = source
                homes.add(home)
        if len(homes) > 1:
            problem = "changes state on more than one task.\nPlace its variables together."
            raise errors.InvalidArgumentError(None, op, op._explain(problem))
        home = homes.pop() if homes else None
        return None if home is None else remote.RemoteOp(step, held, slots).place(self.task, home)  # type: ignore[arg-type]

    def _with_pulls(self, step: Step) -> list[Step]:
        by_home = collections.defaultdict(list)
        for mirror in _mirrors_of(step) if step.composite else ():
            by_home[mirror.home].append(mirror)
        pulls = [
            remote.Pull(step.op, each).place(self.task, home) for home, each in by_home.items()
        ]
        for pull in pulls:
            pull.after = [earlier for earlier in step.after if earlier.writes]
        step.after += pulls
        return [*pulls, step]

    def prepare(self, plan: Plan) -> None:
        def is_remote(part: Part) -> bool:
            return type(part) is Part and any(isinstance(s, remote.Remote) for s in part.steps)

        plan.parts = [remote.BatchedPart(p, plan.steps) if is_remote(p) else p for p in plan.parts]


def _mirrors_of(step: Step) -> list[Mirror]:
    return [cell for cell in step.reads if isinstance(cell, Mirror)]


def _origin(tensor: Tensor) -> Operation:
    while tensor.op.type in ("Identity", "RefIdentity"):
        tensor = tensor.op.inputs[0]
    return tensor.op


def _unsupported(op: Operation) -> errors.OpError:
    problem = f"is on {op.device}, and jflow does not support this use of it from another task."
    return errors.UnimplementedError(None, op, op._explain(problem))


class _Handle(Step):
    """Gives the handle of another task's resource, which only a remote step can use."""

    host = "names the state of another task"

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        return [boxed(_Elsewhere(self.op))]


class _Elsewhere:
    def __init__(self, op: Operation) -> None:
        self._op = op

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else _unsupported(self._op)
