"""`jflow.explain`: how a run is divided, and what becomes of each part."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from jflow.graph import errors, source
from jflow.graph.context import Array, Untraceable
from jflow.graph.shapes import show
from jflow.runtime import staging
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.fetches import leaves
from jflow.runtime.segment import Part, Segment, Variant
from jflow.runtime.session import Call, Session
from jflow.runtime.steps import Read, Step

# What a size that only the input pipeline knows is taken to be, before the first real run.
_ASSUMED_SIZE = 32
_LISTED_OPS = 3


@dataclasses.dataclass
class _Section:
    tier: str
    ops: int
    remark: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    program: Any = None


class Explanation:
    """What `explain` found. Print it."""

    def __init__(self, sections: list[_Section]) -> None:
        self._sections = sections

    @property
    def tiers(self) -> list[str]:
        """The tier of each segment in order: "compiled", "interpreted" or "host"."""
        return [section.tier for section in self._sections]

    @functools.cached_property
    def hlo(self) -> str:
        """The optimized HLO of the compiled segments."""
        programs = (section.program for section in self._sections if section.tier == "compiled")
        return "\n".join(program.compile().executable.as_text() for program in programs if program)

    def __repr__(self) -> str:
        count = len(self._sections)
        lines = [f"{count} segment{'s' * (count != 1)}"]
        for number, section in enumerate(self._sections, 1):
            ops = f"{section.ops} op{'s' * (section.ops != 1)}"
            lines.append(f"{number}. {section.tier}, {ops}{section.remark}")
            lines += [f"   {note}" for note in section.notes]
        return "\n".join(lines)


def explain(session: Any, fetches: Any, feed_dict: Any = None) -> Explanation:
    """Tell how `session.run(fetches, feed_dict)` runs once it is hot, and why it is cut.

    This changes no variable, takes nothing from a queue and calls no `py_func`.

    >>> x = tf.placeholder(tf.float32, [None])
    >>> tf.explain(tf.Session(), tf.unique(x * 2).y, {x: [1, 1]}).tiers
    ['interpreted', 'host']
    """
    while not isinstance(session, Session):
        session = session._tf_sess()  # A monitored session.
    feed_dict, engine = feed_dict or {}, session._engine
    real = session._call(leaves(fetches), feed_dict).plan
    store = engine.store.scratch()
    scratch = Engine(store, engine.placement, "interpret")
    call = Call(session.graph, scratch, leaves(fetches), feed_dict)
    for cell in store.cells.values():
        shape = cell.op._attrs.get("shape")
        if not cell.initialized and shape is not None and None not in shape:
            cell.replace(_blank(shape, cell.op._attrs["dtype"]), None)
    values = call.plan.frame.values.copy()
    arrays = call.feeds.arrays(feed_dict.values())
    values[: len(arrays)] = arrays
    rehearsal = _Rehearsal(engine, Execution(scratch), values)
    cuts = staging.cuts(call.plan.steps)
    sections = []
    with np.errstate(all="ignore"):
        parts = _flat(call.plan.parts)
        for part, twin in zip(parts, _flat(real.parts)):
            if isinstance(part, Segment):
                section = rehearsal.judge(part, twin)
                section.notes[:0] = _cut_notes(part, cuts)
            else:
                section = _Section("host", sum(step.size for step in part.steps))
                section.notes = _limited([_note(s, s.host) for s in part.steps if s.host])
            sections += [section] * bool(section.ops)
            if part is not parts[-1] or not isinstance(part, Segment):
                rehearsal.pass_through(part)
    return Explanation(sections)


def _flat(parts: list[Part]) -> list[Part]:
    """List segments that run side by side, on different devices, one after another."""
    return [member for part in parts for member in getattr(part, "members", [part])]


def _note(step: Step, remark: str) -> str:
    path, line, _, _ = source.as_frame(step.op._line)
    return f"{step.op.type} '{step.op.name}' ({path}:{line}) {remark}"


def _limited(notes: list[str]) -> list[str]:
    more = len(notes) - _LISTED_OPS
    return notes[:_LISTED_OPS] + [f"and {more} more"] * (more > 0)


def _cut_notes(segment: Segment, cuts: dict[Step, list[Step]]) -> list[str]:
    sources = {cuts[step][0]: step for step in segment.steps if step in cuts}
    return _limited(
        [
            _note(step, f"needs the value of '{cause.op.name}' first, and compiles for each")
            for cause, step in sources.items()
        ]
    )


def _blank(shape: tuple[int, ...], dtype: Any) -> Array:
    return np.full(shape, b"" if dtype._numpy.hasobject else 0, dtype._numpy)


class _Rehearsal:
    """A run on a scratch store, with blanks for whatever would touch the outside world."""

    def __init__(self, engine: Engine, cx: Execution, values: list[Array]) -> None:
        self._engine, self._cx, self._values = engine, cx, values
        self._guessed: dict[int, Any] = {}

    def pass_through(self, part: Part) -> None:
        for step in part.steps:
            inputs = [self._values[slot] for slot in step.inputs]
            is_safe = step.pure or isinstance(step, Read) or not step.host
            if step.op.type == "Placeholder":
                Part(part.frame, [step], ()).run(self._cx, self._values)
            try:
                if is_safe and self._guessed.keys().isdisjoint(step.inputs):
                    outputs = step.evaluate(self._cx, inputs)
                    self._values[step.outputs.start : step.outputs.stop] = outputs
                    continue
            except (errors.OpError, ValueError, IndexError):
                pass  # A blank was no good to it.
            for slot in step.outputs:
                tensor = self._guessed[slot] = part.frame.tensors[slot]
                if tensor is not None and tensor._shape is not None:
                    shape = tuple(_ASSUMED_SIZE if size is None else size for size in tensor._shape)
                    self._values[slot] = _blank(shape, tensor.dtype)

    def judge(self, segment: Segment, twin: Any) -> _Section:
        from jflow.runtime.program import Program

        section = _Section("interpreted", segment.size)
        if self._engine.tier == "interpret":
            section.remark = ": JFLOW_TIER=interpret"
            return section
        if not self._fill_guesses(segment, twin, section):
            section.tier, section.remark = "compiled", " once hot, if its shapes repeat"
            return section
        variant = twin.variants.get(segment.signature(self._values))
        placement = self._engine.placement
        layout = placement.layout(segment, self._values)
        try:
            section.program = Program(segment, self._values, layout)
        except (Untraceable, errors.OpError) as refusal:
            section.remark = ": " + str(refusal.args[0]).partition("\n")[0]
            return section
        saving = section.program.saving if variant is None else variant.saving
        if variant is not None and variant.refusal:
            section.remark = f": {variant.refusal}"
        elif self._engine.tier == "compile" or (variant is not None and variant.program):
            section.tier = "compiled"
        elif placement.is_urgent(segment, self._values):
            section.tier, section.remark = "compiled", " at its first run"
        elif saving <= 0:
            section.remark = ": so small that NumPy ends sooner than a call to XLA"
        else:
            variant = variant or Variant(segment.price(section.program.ops), segment.share)
            runs = max(math.ceil(variant.owed(placement) / saving), 1)
            section.tier, section.remark = "compiled", f" once hot, in about {runs} more runs"
        if section.tier == "compiled":
            section.notes += layout.notes(section.program)
        return section

    def _fill_guesses(self, segment: Segment, twin: Segment, section: _Section) -> bool:
        """Give guessed inputs the shapes of the last real run, and say if all now have one."""
        last = max(twin.variants.items(), key=lambda item: item[1].last_use, default=None)
        for position, slot in enumerate(segment.inputs, 1):
            tensor = self._guessed.get(slot)
            if tensor is not None and last is not None:
                self._values[slot] = _blank(last[0][position] or (), tensor.dtype)
            elif tensor is not None and tensor._shape is not None and None in tensor._shape:
                shape = show(self._values[slot].shape)
                section.notes.append(f"taking '{tensor.name}' to have shape {shape}")
        is_flow_guessed = not self._guessed.keys().isdisjoint(segment.flows)
        return not is_flow_guessed and all(self._values[s] is not None for s in segment.inputs)
