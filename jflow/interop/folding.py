"""Folding a graph by its name scopes into the few boxes that a picture can show."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Sequence

from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation

MOST_BOXES = 80

_NUMBERED = re.compile(r"_\d+$")


@dataclasses.dataclass(eq=False)
class Box:
    """One op, or all those of a name scope. `sources` are the boxes that it takes tensors from."""

    label: str
    ops: list[Operation]
    sources: list[Box] = dataclasses.field(default_factory=list)

    @property
    def variable(self) -> Operation | None:
        """The variable after which the scope is named, if there is one."""
        named = (op for op in self.ops if op.name.rpartition("/")[2] == self.label)
        return next((op for op in named if op.type in VARIABLE_OPS), None)

    @property
    def is_scope(self) -> bool:
        return self.variable is None and sum(op.type != "Const" for op in self.ops) > 1

    @property
    def is_bookkeeping(self) -> bool:
        """Whether this trains, saves or initializes, and so is joined to nearly everything."""
        training = self.ops[0].graph.get_collection(GraphKeys.TRAIN_OP)
        return (
            self.label.startswith(("gradients", "report_uninitialized_"))
            or all(op.type == "NoOp" for op in self.ops)
            or any(op.type == "SaveV2" or op in training for op in self.ops)
        )


def fold(ops: Sequence[Operation], depth: int = 0) -> tuple[list[Box], list[Box]]:
    """Group ops by the part of their names at `depth`, into joined boxes and those set aside."""
    boxes = _grouped(ops, depth, in_series=False)
    if len(boxes) > MOST_BOXES:
        boxes = _grouped(ops, depth, in_series=True)
    joined = [box for box in boxes if not box.is_bookkeeping][:MOST_BOXES]
    homes = {op: box for box in joined for op in box.ops}
    for box in joined:
        sources = (homes.get(tensor.op) for op in box.ops for tensor in op.inputs)
        box.sources = [source for source in dict.fromkeys(sources) if source and source is not box]
    used = {source for box in joined for source in box.sources}
    joined = [box for box in joined if box.sources or box in used]
    return joined, [box for box in boxes if box not in joined]


def _grouped(ops: Sequence[Operation], depth: int, in_series: bool) -> list[Box]:
    """With `in_series`, `add`, `add_1` and `add_2` share a box."""
    groups: dict[str, list[Operation]] = collections.defaultdict(list)
    for op in ops:
        parts = op.name.split("/")
        label = parts[min(depth, len(parts) - 1)]
        groups[_NUMBERED.sub("", label) if in_series else label].append(op)
    return [
        Box(label, members)
        for label, members in groups.items()
        if not all(op.type == "Const" and op.outputs[0]._consumers for op in members)
    ]
