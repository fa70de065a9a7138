"""`jflow.explain`: how a run is divided, and what becomes of each part."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jflow.backends.numpy import codegen
from jflow.backends.xla.support import Support
from jflow.client.session import Session
from jflow.graph import errors, source
from jflow.graph.context import Array, Untraceable
from jflow.graph.shapes import show
from jflow.ir import printer
from jflow.ir.blocks import Block, Node, excerpt
from jflow.ir.evaluator import Environment, evaluate
from jflow.ir.primitives import READ
from jflow.ir.values import Value
from jflow.passes import pipeline
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.fetches import leaves
from jflow.runtime.parts import Part
from jflow.runtime.runs import PlannedRun
from jflow.runtime.segment import Segment
from jflow.runtime.signatures import Signature

# What a size that only the input pipeline knows is taken to be, before the first real run.
_ASSUMED_SIZE = 32
_LISTED_OPS = 3

_PARTITION, _NUMPY = "partition", "numpy"


@dataclasses.dataclass
class _Section:
    tier: str
    ops: int
    remark: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    is_refused: bool = False
    program: Any = None
    blocks: dict[str, object] = dataclasses.field(default_factory=dict)


class Explanation:
    """What `explain` found. Print it."""

    def __init__(
        self, sections: list[_Section], blocks: Mapping[str, object], notes: list[str]
    ) -> None:
        self._sections, self._blocks, self._notes = sections, blocks, notes

    def ir(self, stage: str = _PARTITION) -> str:
        """Show the run in the compiler's IR after one stage, by default once it is cut into parts.

        The stages are "lower", "partition" and the name of each pass but "dce" and "vectorize".
        "numpy" gives the code that has been generated for these shapes.
        """
        later = [_PARTITION, *pipeline.SEGMENT, *pipeline.SHAPES, *pipeline.XLA, pipeline.EXACT]
        if stage in self._blocks:
            return _text(self._blocks[stage])
        if stage not in (*later, _NUMPY):
            stages = ", ".join([*self._blocks, *later, _NUMPY])
            raise ValueError(f"stage must be one of {stages}, not {stage!r}.")
        reached = [_PARTITION, _NUMPY] if stage == _NUMPY else later[: later.index(stage) + 1]
        texts = []
        for number, section in enumerate(self._sections, 1):
            last = next(name for name in reversed(reached) if name in section.blocks)
            texts.append(f"# {number}. {section.tier}\n{_text(section.blocks[last])}")
        return "\n".join(texts)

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
        return "\n".join(lines + self._notes)


def _text(code: object) -> str:
    if isinstance(code, functools.partial):
        return code()
    return printer.show(code) if isinstance(code, Block) else str(code)


def explain(session: Any, fetches: Any, feed_dict: Any = None) -> Explanation:
    """Tell how `session.run(fetches, feed_dict)` runs once it is hot, and why it is cut.

    This changes no variable, takes nothing from a queue and calls no `py_func`.

    >>> x = tf.placeholder(tf.float32, [None])
    >>> tf.explain(tf.Session(), tf.as_string(x * 2), {x: [1, 1]}).tiers
    ['interpreted', 'host']
    """
    while not isinstance(session, Session):
        session = session._tf_sess()  # A monitored session.
    feed_dict, engine = feed_dict or {}, session._engine
    real = session._planned(leaves(fetches), feed_dict).plan
    scratch = Engine(engine.store.scratch(), engine.placement, "interpret")
    seen: dict[str, object] = {}
    scratch.target = dataclasses.replace(engine.target, observe=seen.__setitem__)
    run = PlannedRun(session.graph, scratch, leaves(fetches), feed_dict)
    whole = seen.copy()
    for cell in scratch.store.cells.values():
        shape = cell.op._attrs.get("shape")
        if not cell.initialized and shape is not None and None not in shape:
            cell.replace(_blank(shape, cell.op._attrs["dtype"]._numpy), None)
    env = dict(zip(run.plan.parameters, run.feeds.arrays(feed_dict.values())))
    dry_run, sections, refusals = _DryRun(engine, Execution(scratch), env), [], []
    pending = _paired(run.plan.parts, real.parts, run.plan.planner.support)
    with np.errstate(all="ignore"):
        while pending:
            part, twin, support = pending.pop(0)
            seen.clear()
            if isinstance(part, Segment):
                section = dry_run.judge(part, twin)
                if section.is_refused and part.needs_padding:
                    pending[:0] = _paired(part.parts, twin.parts, part.planner.unpadded)
                    refusals.append(f"It is cut, since it cannot be padded{section.remark}")
                    continue
                section.notes[:0] = _cut_notes(part, support.cuts)
            else:
                section = _Section("host", part.block.size)
                reasons = ((node, support.host.get(node)) for node in part.nodes)
                section.notes = _limited([_note(node, why) for node, why in reasons if why])
            section.blocks |= {_PARTITION: part.block} | seen
            sections += [section] * bool(section.ops)
            if pending or not isinstance(part, Segment):
                dry_run.pass_through(part)
    return Explanation(sections, whole, refusals)


def _paired(
    parts: list[Part], twins: list[Part], support: Support
) -> list[tuple[Part, Any, Support]]:
    return [(part, twin, support) for part, twin in zip(_flat(parts), _flat(twins))]


def _flat(parts: list[Part]) -> list[Part]:
    """List segments that run side by side, on different devices, one after another."""
    return [member for part in parts for member in getattr(part, "members", [part])]


def _note(node: Node, remark: str) -> str:
    op = node.op.source
    path, line, _, _ = source.as_frame(op._line)
    return f"{op.type} '{op.name}' ({path}:{line}) {remark}"


def _limited(notes: list[str]) -> list[str]:
    more = len(notes) - _LISTED_OPS
    return notes[:_LISTED_OPS] + [f"and {more} more"] * (more > 0)


def _cut_notes(segment: Segment, cuts: dict[Node, list[Node]]) -> list[str]:
    sources = {cuts[node][0]: node for node in segment.nodes if node in cuts}
    return _limited(
        [
            _note(node, f"needs the value of '{cause.op.source.name}' first, and compiles for each")
            for cause, node in sources.items()
        ]
    )


def _blank(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    return np.full(shape, b"" if dtype.hasobject else 0, dtype)


class _DryRun:
    """A run on a scratch store, with blanks for whatever would touch the outside world."""

    def __init__(self, engine: Engine, cx: Execution, env: Environment) -> None:
        self._engine, self._cx, self._env = engine, cx, env
        self._guessed: set[Value] = set()

    def pass_through(self, part: Part) -> None:
        for node in part.nodes:
            is_safe = (
                node.op.pure or node.op.definition is READ or node not in part.planner.support.host
            )
            if node.op.definition.placeholder and not node.inputs:
                self._evaluate(part, node)  # This raises: it was not fed.
            try:
                if is_safe and self._guessed.isdisjoint(node.inputs + node.captures):
                    self._evaluate(part, node)
                    continue
            except (errors.OpError, ValueError, IndexError):
                pass  # A blank was no good to it.
            self._guessed.update(node.outputs)
            for value in node.outputs:
                if value.shape is not None:
                    shape = tuple(_ASSUMED_SIZE if size is None else size for size in value.shape)
                    self._env[value] = _blank(shape, value.dtype)

    def _evaluate(self, part: Part, node: Node) -> None:
        alone = excerpt([node], node.outputs)
        given = {value: self._env[value] for value in alone.parameters}
        self._env.update(zip(node.outputs, evaluate(self._cx, alone, given, part.planner.apply)))

    def judge(self, segment: Segment, twin: Any) -> _Section:
        section = _Section("interpreted", segment.block.size)
        is_interpreted = self._engine.tier == "interpret"
        section.remark = ": JFLOW_TIER=interpret" * is_interpreted
        if not self._fill_guesses(segment, twin, section):
            if not is_interpreted:
                section.tier, section.remark = "compiled", " once hot"
            return section
        inputs = [self._env[value] for value in segment.parameters]
        variant = twin.variants.get(segment.key(inputs))
        section.blocks[_NUMPY] = "No code: these shapes have not run twice in NumPy as one piece."
        if variant is not None and variant.block is not None:
            section.blocks[_NUMPY] = functools.partial(codegen.source, variant.block)
        if is_interpreted:
            segment.specialized(Signature.of(inputs, segment.concrete))
            return section
        placement = self._engine.placement
        device_map = placement.device_map(segment, inputs)
        try:
            section.program = segment.trace(inputs, device_map)
        except (Untraceable, errors.OpError) as refusal:
            section.remark = ": " + str(refusal.args[0]).partition("\n")[0]
            section.is_refused = True
            return section
        except Exception as error:  # The stages before the fault can still be shown.
            section.remark = f": {type(error).__name__}: {error}".partition("\n")[0]
            return section
        saving = variant.saving if variant and variant.saving else section.program.saving
        if variant is not None and variant.refusal:
            section.remark, section.is_refused = f": {variant.refusal}", True
        elif self._engine.tier == "compile" or (variant is not None and variant.is_compiled):
            section.tier = "compiled"
        elif placement.is_urgent(segment, inputs):
            section.tier, section.remark = "compiled", " at its first run"
        elif saving <= 0:
            section.remark = ": the interpreter ends sooner than XLA would"
        else:
            variant = variant or segment.new_variant(section.program.ops)
            runs = max(math.ceil(variant.owed(placement) / saving), 1)
            section.tier, section.remark = "compiled", f" once hot, in about {runs} more runs"
        if section.tier == "compiled":
            section.notes += device_map.notes(section.program)
        return section

    def _fill_guesses(self, segment: Segment, twin: Segment, section: _Section) -> bool:
        """Give guessed inputs the shapes of the last real run, and say if all now have one."""
        last = max(twin.variants.items(), key=lambda item: item[1].last_use, default=None)
        for position, value in enumerate(segment.parameters, 1):
            if value in self._guessed and last is not None:
                self._env[value] = _blank(last[0][position] or (), value.dtype)  # type: ignore[index]
            elif (
                value in self._guessed
                and value.tensor is not None
                and value.shape
                and None in value.shape
            ):
                shape = show(self._env[value].shape)
                section.notes.append(f"taking '{value.tensor.name}' to have shape {shape}")
        arrays = (segment.parameters[place] for place in segment.arrays)
        return self._guessed.isdisjoint(arrays) and all(v in self._env for v in segment.parameters)
