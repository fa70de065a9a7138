"""`ClusterStore`: a task's own state, and the way to what is placed on other tasks.

Only ops that use such state travel. All other work runs where `Session.run` was called.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from jflow.backends.cells import Cell
from jflow.distributed.tasks import remote, requests
from jflow.distributed.tasks.remote import Mirror, Remote
from jflow.distributed.tasks.task import Name, Task
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.devices import DeviceSpec
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.tensor import Tensor
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.primitives import READ, REMOTE, after_all_op, primitive
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value, token
from jflow.ops.queues.layout import boxed
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.store import Store, key_of


class ClusterStore(Store):
    def __init__(self, cluster: dict[Name, str], name: Name) -> None:
        super().__init__()
        self._name = name
        self._mirrors: dict[Any, Mirror] = {}
        self.task = Task(cluster, name)
        self.task.serve(self)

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
            labels = [peer.label for peer in self.task.peers]
            problem = f"is placed on {op.device}, but the tasks are {labels}."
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

    def clear(self, containers: Any = None) -> None:
        message = "jflow does not support Session.reset on a cluster. Start the tasks again."
        raise errors.UnimplementedError(None, None, message)

    def route(self, block: Block) -> Block:
        # A loop or branch reads copies, so that it can compile and need not ask on every trip.
        reads = {n.outputs[0]: n for n in block.nodes if n.op.definition is READ and _mirrors_of(n)}
        # A lookup goes to the table, and only rows come back.
        lookups = collections.Counter(n.inputs[0] for n in block.nodes if _only_looks(n, reads))

        def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
            is_nested = builder.original is not block
            if node.blocks:
                pulls = () if is_nested else self._pulls(builder, node)
                return builder.add(node._replace(after=(*node.after, *pulls)))
            if (value := node.outputs[0]) in reads:
                op = after_all_op(node.op.source)
                if block.uses[value] > lookups[value]:
                    home = _mirrors_of(node)[0].home
                    op = Remote(self.task, home, node.op.source, None, 1, [0]).op(node.op)
                return builder.add(node._replace(op=op))
            shipped = self._shipped(node, reads, is_nested) if node.op.size else None
            return None if shipped is None else builder.add(shipped)

        return rewrite(block, rule)

    def _shipped(self, node: Node, reads: dict[Value, Node], is_nested: bool) -> Node | None:
        """Make the node that stands for one which needs another task, if this one does."""
        op, source = node.op, node.op.source
        if op.type != source.type:
            return None  # A pass has made it.
        if self._resource_home(source) is not None:
            if not op.type.startswith(requests.RESOURCES):
                raise _unsupported(source)
            return node._replace(op=Op(_HANDLE, source, {}, 0, [None]))
        held = {place: cell.op for place, cell in op.refs.items()}
        if _only_looks(node, reads):
            held[0] = reads[node.inputs[0]].op.source
        homes = {self._home(variable) for variable in held.values()}
        for place, origin in enumerate(map(_origin, source.inputs)):
            if (home := self._resource_home(origin)) is not None:
                held[place] = origin
                homes.add(home)
        if len(homes) > 1:
            problem = "changes state on more than one task.\nPlace its variables together."
            raise errors.InvalidArgumentError(None, source, source._explain(problem))
        if (home := homes.pop() if homes else None) is None:
            return None
        received = [at for at, tensor in enumerate(source.outputs) if tensor._variable is None]
        work = Remote(self.task, home, source, held, len(source.outputs), received)
        work.writes = bool(op.writes)
        work.pulls = _mirrors_of(node) if is_nested and op.writes else ()
        places = [place for place in range(len(source.inputs)) if place not in op.refs]
        sent = [value for place, value in zip(places, node.inputs) if place not in held]
        awaited = [value for place, value in zip(places, node.inputs) if place in held]
        inputs = (*sent, *node.inputs[op.arity :])
        return node._replace(op=work.op(op), inputs=inputs, after=(*node.after, *awaited))

    def _pulls(self, builder: Builder, node: Node) -> list[Value]:
        """Bring up to date the copies that a loop or conditional reads, and give the tokens."""
        by_home = collections.defaultdict(list)
        for mirror in _mirrors_of(node):
            by_home[mirror.home].append(mirror)
        tokens: list[Value] = []
        for home, mirrors in by_home.items():
            op = Remote(self.task, home, node.op.source, pulls=mirrors, only_pulls=True).op()
            op.size = 0
            tokens += builder.add(Node(op, (), (token(),), node.after, node.states))
        return tokens

    def prepare(self, plan: Plan) -> None:
        def divided(part: Part) -> list[Part]:
            is_remote = any(node.op.type == REMOTE for node in part.nodes)
            return remote.batched(part, plan) if is_remote else [part]

        plan.parts = [piece for part in plan.parts for piece in divided(part)]


def _mirrors_of(node: Node) -> list[Mirror]:
    return [cell for cell in node.op.reads if isinstance(cell, Mirror)]


def _only_looks(node: Node, reads: dict[Value, Node]) -> bool:
    """Say whether a node uses only some rows, or the shape, of what one of `reads` gives."""
    traits = node.op.definition
    is_first = bool(node.inputs) and node.inputs[0] in reads and not node.op.refs
    return is_first and (traits.peeks or traits.shape_only)


def _origin(tensor: Tensor) -> Operation:
    while tensor.op.type in ("Identity", "RefIdentity"):
        tensor = tensor.op.inputs[0]
    return tensor.op


def _unsupported(op: Operation) -> errors.OpError:
    problem = f"is on {op.device}, and jflow does not support this use of it from another task."
    return errors.UnimplementedError(None, op, op._explain(problem))


@primitive("RemoteHandle", host=True, stateful=True)
def _HANDLE(cx: Context, *, op: Operation) -> list[Array]:
    """Give the handle of another task's resource, which only a remote node can use."""
    return [boxed(_Elsewhere(op))]


class _Elsewhere:
    def __init__(self, op: Operation) -> None:
        self._op = op

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else _unsupported(self._op)
