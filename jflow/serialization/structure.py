"""Finding the loops and conditionals among Enter, Exit, Switch and Merge nodes."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import NamedTuple

from jflow.serialization.nodes import Node, Port

OPENING, CLOSING = "$Opening", "$Closing"
"""The ops of the two nodes that are added for each frame, around all the nodes in it."""

MAX_NESTING = 256

_LEAVING = ("Exit", "LoopHistory")
_STACKS = ("Stack", "StackV2")

FramePath = tuple[str, ...]


class Side(NamedTuple):
    """The arm of a conditional that is taken when `predicate` equals `taken`."""

    predicate: Port
    taken: int


Context = tuple[FramePath | Side, ...]
"""The frames and arms around a node, outermost first."""


class _Unnested(Exception):
    """The Switches on these predicates do not form nested conditionals."""


def depth_first(names: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """Put each name after those that it needs, keeping the given order where that works."""
    done: dict[str, None] = {}
    for start in names:
        path = {} if start in done else {start: iter(needs(start))}
        while path:
            name = next(reversed(path))
            need = next((need for need in path[name] if need not in done), None)
            if need is None:
                done[path.popitem()[0]] = None
            elif need in path:
                raise ValueError(f"Cannot import the graph: it has a cycle through '{need}'.")
            else:
                path[need] = iter(needs(need))
    return list(done)


class Structure:
    """Where each node runs. An input that names none of `nodes` comes from outside.

    Attributes:
      order: the nodes, each after its inputs, with the opening and closing of each frame.
      contexts: for each node, the context in which it runs.
      frames: for each node, the frame of its outputs.
      members: for each frame, the nodes whose outputs are in it.
      pushed: for each pop that a gradient loop makes, its push.
      forward: for each gradient loop's frame, the frame that pushed.
      stack_nodes: the stacks and pushes that those pops stand for.
      stray: the predicates whose Switches stay as they are, to be run with dead values.
    """

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.nodes = dict(nodes)
        self.frames: dict[str, FramePath] = {}
        self.members: dict[FramePath, list[Node]] = collections.defaultdict(list)
        self.pushed: dict[str, str] = {}
        self.forward: dict[FramePath, FramePath] = {}
        self.stack_nodes: set[str] = set()
        self.stray: set[Port] = set()
        self._waits: dict[str, list[str]] = collections.defaultdict(list)
        names = depth_first(nodes, self._needs)
        self._find_frames(names)
        if self.members:
            self._pair_stacks()
            self._enclose_frames()
            names = depth_first(nodes, self._needs)
        self.order = [self.nodes[name] for name in names]
        while True:
            try:
                return self._find_contexts()
            except _Unnested as unnested:
                self.stray.update(unnested.args)

    def _is(self, name: str, *ops: str) -> bool:
        return name in self.nodes and self.nodes[name].op in ops

    def _sources(self, node: Node) -> list[str]:
        names = [name for name in node.sources if name in self.nodes]
        return [n for n in names if node.op != "Merge" or not self._is(n, "NextIteration")]

    def _needs(self, name: str) -> list[str]:
        sources = self._sources(self.nodes[name])
        return [*self._waits[name], *sources] if name in self._waits else sources

    def is_loop_variable(self, node: Node) -> bool:
        if node.op != "Merge":
            return False
        return any(self._is(port.node, "NextIteration") for port in node.inputs)

    def predicate(self, switch: Node) -> Port | None:
        """Give what chooses between a Switch's outputs, or None for that of a loop."""
        port = switch.inputs[1]
        if self._is(port.node, "Identity") and "pred_id" in port.node.rpartition("/")[2]:
            port = self.nodes[port.node].inputs[0]
        return None if self._is(port.node, "LoopCond") else port

    # Frames

    def _frame_around(self, node: Node) -> FramePath:
        return max((self.frames[name] for name in self._sources(node)), key=len, default=())

    def _find_frames(self, names: Iterable[str]) -> None:
        for name in names:
            node = self.nodes[name]
            frame = self._frame_around(node)
            if node.op == "Enter":
                frame += (node.attrs["frame_name"],)
                _check_nesting(node, frame)
            elif not frame and node.op in (*_LEAVING, "NextIteration", "LoopCond"):
                raise node.refusal("it is outside every loop. An Enter node is missing.")
            self.frames[name] = frame[:-1] if node.op in _LEAVING else frame
        for name, node in self.nodes.items():
            if self.frames[name]:
                self.members[self.frames[name]].append(node)

    def _pair_stacks(self) -> None:
        uses: dict[str, list[Node]] = collections.defaultdict(list)
        for node in self.nodes.values():
            if node.op.startswith(("StackPush", "StackPop")):
                name = node.inputs[0].node
                while self._is(name, "Enter", "Switch"):
                    name = self.nodes[name].inputs[0].node
                uses[name].append(node)
        for stack, nodes in uses.items():
            pushes = [node for node in nodes if node.op.startswith("StackPush")]
            if not self._is(stack, *_STACKS) or len(pushes) != 1 or not self.frames[pushes[0].name]:
                continue
            self.stack_nodes.update([stack, pushes[0].name])
            for pop in nodes:
                if pop is not pushes[0]:
                    self.pushed[pop.name] = pushes[0].name
                    self.forward[self.frames[pop.name]] = self.frames[pushes[0].name]

    def _enclose_frames(self) -> None:
        """A loop is one step, so it opens after all its inputs and closes before any result."""
        for node in list(self.nodes.values()):
            for source in self._sources(node):
                if self._is(source, "Enter"):
                    self._waits[node.name].append(f"{OPENING}{self.frames[source]}")
            if node.op in _LEAVING:
                self._waits[node.name].append(f"{CLOSING}{self._frame_around(node)}")
        for frame, members in self.members.items():
            opening, closing = (
                Node(f"{OPENING}{frame}", OPENING),
                Node(f"{CLOSING}{frame}", CLOSING),
            )
            opening.controls = [node.name for node in members if node.op == "Enter"]
            self._waits[closing.name] = [opening.name, *(node.name for node in members)]
            if frame in self.forward:
                self._waits[opening.name] = [f"{CLOSING}{self.forward[frame]}"]
            for node in (opening, closing):
                self.nodes[node.name], self.frames[node.name] = node, frame

    # Conditionals

    def _find_contexts(self) -> None:
        self.contexts: dict[str, Context] = {}
        self._inside: dict[FramePath, Context] = {}
        unmerged: dict[Port, bool] = {}
        for node in self.order:
            context = self.contexts[node.name] = self._context(node)
            _check_nesting(node, context)
            if node.op == OPENING:
                self._inside[self.frames[node.name]] = (*context, self.frames[node.name])
            elif (sides := self.sides(node)) is not None:
                unmerged[sides[0].predicate] = False
            elif node.op == "Switch" and not self.frames[node.name]:
                predicate = self.predicate(node)
                if predicate is not None and predicate not in self.stray:
                    unmerged.setdefault(predicate, True)
        # With no Merge, the outputs of the Switches themselves are there to be fetched.
        if any(unmerged.values()):
            raise _Unnested(*(predicate for predicate, alone in unmerged.items() if alone))

    def _context(self, node: Node) -> Context:
        if node.op == OPENING:
            return _innermost(node, [self.contexts[name] for name in node.controls])
        if node.op == CLOSING or self.is_loop_variable(node):
            return self._inside[self.frames[node.name]]
        if node.op in _LEAVING:
            return self._inside[self._frame_around(node)][:-1]
        if node.op == "ControlTrigger":
            return self._inside.get(self.frames[node.name], ())
        found = [self.context_of(port) for port in node.inputs]
        if node.op == "Merge":
            if self.sides(node) is not None:
                return found[0][:-1]
            _check_same(found)
        return _innermost(node, found + [self.context_of(Port(n, -1)) for n in node.controls])

    def context_of(self, port: Port) -> Context:
        """Give the context of an output, or for the index -1 that of a control edge."""
        if port.node not in self.contexts:
            return ()
        node, context = self.nodes[port.node], self.contexts[port.node]
        if node.op == "Enter":
            return self._inside[self.frames[node.name]]
        if node.op != "Switch" or port.output < 0:
            return context
        predicate = self.predicate(node)
        if predicate is None or predicate in self.stray or Side(predicate, port.output) in context:
            return context
        return (*context, Side(predicate, port.output))

    def sides(self, node: Node) -> list[Side] | None:
        """If `node` is the Merge of a conditional, give the arm that each input comes from."""
        if node.op != "Merge" or len(node.inputs) != 2 or self.is_loop_variable(node):
            return None
        first, second = map(self.context_of, node.inputs)
        if not first or not isinstance(side := first[-1], Side):
            return None
        other = Side(side.predicate, 1 - side.taken)
        return [side, other] if second == (*first[:-1], other) else None


def _check_nesting(node: Node, around: Sized) -> None:
    if len(around) > MAX_NESTING:
        raise node.refusal(f"its loops and branches are nested past the limit of {MAX_NESTING}.")


def _predicates_apart(a: Context, b: Context) -> list[Port]:
    shared = next(
        (i for i, pair in enumerate(zip(a, b)) if pair[0] != pair[1]), min(len(a), len(b))
    )
    return [item.predicate for item in (*a[shared:], *b[shared:]) if isinstance(item, Side)]


def _check_same(contexts: list[Context]) -> None:
    for context in contexts:
        if predicates := _predicates_apart(context, contexts[0]):
            raise _Unnested(*predicates)


def _innermost(node: Node, contexts: list[Context]) -> Context:
    innermost = max(contexts, key=len, default=())
    for context in contexts:
        if context != innermost[: len(context)]:
            if predicates := _predicates_apart(context, innermost):
                raise _Unnested(*predicates)
            raise node.refusal("its inputs are in different loops. An Enter or Exit is missing.")
    return innermost
