"""Segments: parts that XLA supports, each interpreted until compiling it has paid for itself."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
import time
from collections.abc import Container, Hashable, Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.backends.cells import HOST_TYPES, Cell
from jflow.backends.numpy import codegen
from jflow.backends.xla.device_map import DeviceMap
from jflow.backends.xla.support import Support, is_size
from jflow.graph import collector
from jflow.graph.context import Array
from jflow.graph.regions import Branch, Loop
from jflow.graph.shape_rules import Shape
from jflow.ir.blocks import Block, Node, last_operation
from jflow.ir.evaluator import Environment
from jflow.ir.values import Kind, Value
from jflow.ops.control.array_values import ArrayValue
from jflow.passes import pipeline
from jflow.platform.interrupts import Deferral
from jflow.runtime import forks, profile
from jflow.runtime.buckets import FEW_VARIANTS, Families
from jflow.runtime.candidates import Candidate, Variant
from jflow.runtime.parts import Part
from jflow.runtime.signatures import Signature, content
from jflow.runtime.tiering import Tiering
from jflow.runtime.unspecialized import Unspecialized
from jflow.runtime.uploads import Uploads

if TYPE_CHECKING:
    from jflow.backends.xla.program import Program
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner

_MAX_VARIANTS = 128

# While a segment may yet compile as a whole, its parts must earn this many times their price.
_INNER_MARKUP = 5

# A segment with this many variants is taken to have no steady shapes.
_MANY_VARIANTS = 16

# After this many runs, one of a bucket is specialized to learn what compiling would save.
_SAMPLED_RUN = 3

_SHAPE = operator.attrgetter("shape")
_clock = itertools.count()


class Segment(Part):
    """Nodes that can be one program.

    Attributes:
      concrete: the places of the inputs whose values, and not only shapes, choose a variant.
      cells: the variables and random counters that it uses.
    """

    def __init__(self, planner: Planner, nodes: Sequence[Node], live: Container[Value]) -> None:
        super().__init__(planner, nodes, live)
        block, needs = self.block, planner.support.concrete
        needed = {value for node in nodes if node in needs for value in needs[node]}
        self.concrete = [at for at, value in enumerate(self.parameters) if value in needed]
        self.arrays = [at for at, v in enumerate(self.parameters) if v.kind is Kind.TENSOR_ARRAY]
        self.cells = [*block.reads, *block.counters]
        self.variants: dict[Hashable, Variant] = {}
        self._sizes = [at for at in self.concrete if is_size(self.parameters[at])]
        self._set_apart, self._support = self._division()
        self.is_composite = self._is_divided = self._support is not None
        self._call_cost = costs.entering(block)
        self._locks = bool(block.writes)
        self._unspecialized = Unspecialized("")
        self._is_light = self._stays_unspecialized = False
        self._cell_shapes = (-1, "")
        self.tiering = Tiering(self)

    def _division(self) -> tuple[set[Node], Support | None]:
        """Give the nodes that the interpreter runs on the host, and the analysis of its cuts."""
        planner, unpadded = self.planner, self.planner.unpadded
        if unpadded is not planner.support:
            own, found = set(self.nodes), {node for node in self.nodes if node in unpadded.host}
            cuts = (unpadded.cuts[node] for node in self.nodes if node in unpadded.cuts)
            if found or not all(map(own.isdisjoint, cuts)):
                return found, unpadded
        found = {node for node in self.nodes if node.op.composite}
        return found, planner.support if found else None

    @property
    def needs_padding(self) -> bool:
        """Whether it has a size that depends on values, so that its parts may compile instead."""
        return self._support is not None and self._support is not self.planner.support

    @functools.cached_property
    def is_input_pipeline(self) -> bool:
        """Whether it is in a function, which other threads call at their own pace."""
        region = last_operation(self.nodes)._region
        while isinstance(region, Branch | Loop):
            region = region.parent
        return region is not None

    @functools.cached_property
    def parts(self) -> list[Part]:
        """The interpreter drives control flow and finds sizes. The rest become segments."""
        support = self._support or self.planner.support
        return self.planner.divide(self.block, self.live, self._set_apart, support)

    @functools.cached_property
    def families(self) -> Families:
        return Families(self.concrete, self._sizes)

    def run(self, cx: Execution, env: Environment) -> None:
        inputs = [*map(env.__getitem__, self.parameters)]
        if self._stays_unspecialized and HOST_TYPES.issuperset(map(type, inputs)):
            self._leave(env, self._unspecialized.run(self, cx, inputs, is_repeat=False))
            return
        key = self.key(inputs)
        variant = self.variants.get(key) or self._add_variant(cx, key, inputs)
        variant.last_use = next(_clock)
        chosen: Candidate = variant
        if variant.program is None:
            if variant.block is None and variant.runs and self._is_worth_specializing(variant):
                self._specialize(cx, variant, inputs)
            if variant.fits is None and len(self.variants) > 1:
                self._find_bucket(variant, inputs)  # The first variant had no need of one.
            if not forks.is_xla_lost:
                chosen = self.tiering.choose(cx, variant, inputs)
        program = chosen.program_for(variant, inputs)
        if program is None or forks.is_xla_lost or program.longest_loops > cx.uninterrupted:
            self._interpret(cx, variant, env, inputs)
        elif (results := self._run_program(cx, program, inputs)) is not None:
            cx.saved += self._call_cost
            variant.is_compiled = True
            self._leave(env, results)
            if program.longest_loops and program.capacities.should_shrink(chosen.price):
                chosen.program, chosen.saved = None, chosen.price + costs.START_UP
        else:
            # A check failed, and nothing was written. The interpreter raises the exact error,
            # unless the run merely needs more room than the program has, or fails a guard.
            self._interpret(cx, variant, env, inputs)
            if program.capacities.are_outgrown():
                if program.capacities.should_grow():
                    chosen.program, chosen.saved = None, 0.0
            elif not program.has_guards or program.capacities.fail_often():
                chosen.refuse("a check fails in compiled code and passes in the interpreter")

    def _leave(self, env: Environment, results: list[Array]) -> None:
        for value in self.spent:
            del env[value]
        env.update(zip(self.block.results, results))

    # Variants

    def key(self, inputs: list[Array]) -> tuple[Hashable, ...]:
        """Name a variant: the variables' shapes, each input's shape, and each concrete value."""
        store = self.planner.store
        if self._cell_shapes[0] != store.shape_version:
            # A string, since that remembers its hash.
            self._cell_shapes = (store.shape_version, str([cell.shape for cell in self.cells]))
        key = [self._cell_shapes[1], *map(_SHAPE, inputs)]
        for place in self.concrete:
            key.append(content(inputs[place]))
        for place in self.arrays:
            key.append(isinstance(inputs[place], ArrayValue) and inputs[place].signature())
        return tuple(key)

    def new_variant(self, ops: int) -> Variant:
        is_steady = len(self.variants) < FEW_VARIANTS
        variant = Variant(self.price(ops), self._steady_share if is_steady else 1.0)
        variant.is_first = not (self.variants or self.planner.is_nested)
        return variant

    @property
    def _steady_share(self) -> float:
        return 1.0 if self.planner.is_nested else costs.STEADY_SHARE

    def price(self, ops: int) -> float:
        return costs.compiling(ops, len(self.block.writes) + len(self.block.counters))

    def _add_variant(self, cx: Execution, key: Hashable, inputs: list[Array]) -> Variant:
        if len(self.variants) >= _MAX_VARIANTS:
            self._stays_unspecialized = self._has_nothing_to_gain(cx)
            by_age = sorted(self.variants.copy().items(), key=lambda item: item[1].last_use)
            self.variants = dict(by_age[_MAX_VARIANTS // 4 :])
        if self.concrete and len(self.variants) == _MANY_VARIANTS:
            self._set_apart_changing_values()
        variant = self.new_variant(self.block.size)
        for place in self._sizes:
            cx.note_sizes(self.parameters[place], inputs[place])
        if self.variants:
            self._find_bucket(variant, inputs)
        is_served = variant.bucket is not None and variant.bucket.program_for(variant, inputs)
        if cx.engine.tier == "auto" and not is_served and cx.placement.is_urgent(self, inputs):
            variant.saved = math.inf
        return self.variants.setdefault(key, variant)

    def _has_nothing_to_gain(self, cx: Execution) -> bool:
        """Say whether its shapes never repeat and XLA would be no faster, as with random crops."""
        if not self.is_input_pipeline or self._is_divided or self.block.reads or self._locks:
            return False
        variants = list(self.variants.values())
        is_slower = all(x.bucket and x.bucket.family.saving < 0 for x in variants)
        return (
            is_slower
            and cx.engine.tier == "auto"
            and sum(x.runs for x in variants) < 2 * len(variants)
        )

    def _find_bucket(self, variant: Variant, inputs: list[Array]) -> None:
        variant.fits = {}
        if self.planner.target.pads and not self.arrays:
            cells, share = self._cell_shapes[1], self._steady_share
            variant.bucket = self.families.bucket(cells, inputs, variant.price, share)

    def _set_apart_changing_values(self) -> None:
        """Keep a value that changes on each run, like the `i` of `x[i : i + n]`, from the rest.

        The nodes that need it concrete go to the host, so that the others see shapes that repeat.
        """
        known, start = list(self.variants), 1 + len(self.parameters)
        if len({each[:start] for each in known}) > FEW_VARIANTS:  # type: ignore[index]
            return
        changing = {
            self.parameters[place]
            for at, place in enumerate(self.concrete, start)
            if len({each[at] for each in known}) > FEW_VARIANTS  # type: ignore[index]
        }
        support, found = self.planner.support, set()
        for node in self.nodes:
            if not changing.isdisjoint(support.concrete.get(node, ())):
                found.add(node)
                changing.update(node.outputs if node in support.folded else ())
        self._set_apart, self._is_divided = self._set_apart | found, self._is_divided or bool(found)
        vars(self).pop("parts", None)

    # Passes

    @functools.cached_property
    def optimized(self) -> Block:
        """The block after the passes that hold for every shape."""
        with Deferral():
            return pipeline.run(pipeline.SEGMENT, self.block, self.planner.target)

    def specialized(self, signature: Signature) -> Block:
        target = dataclasses.replace(self.planner.target, **vars(signature))
        return pipeline.run(pipeline.SHAPES, self.optimized, target)

    def trace(
        self,
        inputs: Sequence[Array],
        device_map: DeviceMap,
        signature: Signature | None = None,
        rooms: Sequence[Shape] = (),
        steps: int = 1,
    ) -> Program:
        """Trace it for these very inputs, or for a signature whose unknown sizes are padded."""
        # Not even a second Ctrl-C may leave JAX half imported.
        with Deferral(), collector.paused():
            from jflow.backends.xla.program import Program
            from jflow.backends.xla.repeated import RepeatedProgram

        block, demanded = self.optimized, self.planner.support.demanded
        concrete = [at for at, value in enumerate(self.block.results) if value in demanded]
        target = dataclasses.replace(
            self.planner.target,
            **vars(signature or Signature.of(inputs, self.concrete)),
            platform=device_map.platform,
            parallelism=device_map.parallelism,
        )
        given = block, target, inputs, concrete, device_map, self.planner.store
        return Program(*given, rooms) if steps == 1 else RepeatedProgram(*given, steps)

    # NumPy

    def _is_worth_specializing(self, variant: Variant) -> bool:
        runs = self._unspecialized.payback if self._is_light else 1
        return not self._is_divided and variant.runs >= runs

    def _specialize(self, cx: Execution, variant: Variant, inputs: list[Array]) -> None:
        block = self.specialized(Signature.of(inputs, self.concrete))
        working = [node for node in block.nodes if node.op.size]
        on_cpu = not cx.placement.has_accelerator
        saving = sum([costs.saving(node.op, node.inputs, node.outputs, on_cpu) for node in working])
        self._is_light = saving < costs.SPECIALIZING * len(working)
        variant.saving, variant.price = saving - self._call_cost, self.price(len(working))
        variant.block = block
        self._credit(cx, variant, variant.runs)
        if variant.bucket is not None:
            variant.bucket.note(variant.saving, variant.price)

    def rolled_price(self, inputs: Sequence[Array]) -> float:
        """Estimate the price again, for a long block whose repetitions may become loops."""
        block = self.specialized(Signature.of(inputs, self.concrete))
        rolled = pipeline.run({"roll": pipeline.XLA["roll"]}, block, self.planner.target)
        return self.price(rolled.size)

    def _credit(self, cx: Execution, variant: Variant, runs: int) -> None:
        cx.saved += runs * (variant.saving + self._call_cost + costs.ENTRY)
        if variant.saving > 0:
            variant.saved += runs * variant.saving

    def _interpret(
        self, cx: Execution, variant: Variant, env: Environment, inputs: list[Array]
    ) -> None:
        if not HOST_TYPES.issuperset(map(type, inputs)):
            self.move_to_host(env)
            inputs[:] = map(env.__getitem__, self.parameters)
        variant.is_compiled = False
        if cx.placement.has_accelerator:
            self._note_downloads(cx, variant)
        if self._is_divided:
            inputs.clear()
            self._run_parts(cx, variant, env)
        elif self._locks:
            store = self.planner.store
            with Deferral(), store.lock:
                cx.has_written = True
                copied = store.copied_bytes
                self._leave(env, self._compute(cx, variant, inputs))
                variant.saved += (store.copied_bytes - copied) * costs.SECONDS_PER_COPIED_BYTE
        else:
            self._leave(env, self._compute(cx, variant, inputs))

    def _note_downloads(self, cx: Execution, variant: Variant) -> None:
        """Count the variables that NumPy must fetch, which a program would find in place."""
        cells = (cell for cell in self.block.reads if isinstance(cell, Cell) and cell.host is None)
        size = sum([getattr(cell.device, "nbytes", 0) for cell in cells])
        seconds = size * costs.SECONDS_PER_DOWNLOADED_BYTE
        variant.saved += seconds
        if variant.bucket is not None:
            variant.bucket.saved += seconds

    def _run_parts(self, cx: Execution, variant: Variant, env: Environment) -> None:
        before, markup = cx.saved, cx.markup
        bucket = variant.bucket
        may_pad = bucket is not None and not bucket.family.refusal
        may_compile = may_pad or (len(self.variants) <= FEW_VARIANTS and not variant.refusal)
        if may_compile and variant.saving >= 0:
            cx.markup = _INNER_MARKUP
        try:
            for part in self.parts:
                part.run(cx, env)
        finally:
            cx.markup = markup
        variant.saving = cx.saved - before - self._call_cost
        variant.saved += max(variant.saving, 0.0)
        if bucket is not None:
            bucket.note(variant.saving, variant.price)

    def _compute(self, cx: Execution, variant: Variant, inputs: list[Array]) -> list[Array]:
        if variant.block is not None:
            if variant.function is None:
                variant.function = codegen.generate(variant.block)
            results = variant.function(cx, inputs)
            self._credit(cx, variant, 1)
            return results
        if self._unspecialized.variable_shapes != self._cell_shapes[1]:
            self._unspecialized = Unspecialized(self._cell_shapes[1])
        results = self._unspecialized.run(self, cx, inputs, variant.runs > 0)
        variant.runs += 1
        if (bucket := variant.bucket) is not None and not bucket.family.refusal:
            bucket.runs += 1
            if bucket.runs == _SAMPLED_RUN and not bucket.saving:
                self._specialize(cx, variant, inputs)
            else:
                cx.saved += bucket.saving or bucket.family.saving
        return results

    # XLA

    @functools.cached_property
    def _uploads(self) -> Uploads:
        return Uploads(self.parameters, self.concrete)

    def _run_program(
        self, cx: Execution, program: Program, inputs: list[Array]
    ) -> list[Array] | None:
        if self._locks:
            cx.has_written = True
        meanwhile = None
        if cx.peeks and not program.has_guards:
            inputs = self._uploads.arrived(inputs)
            meanwhile = functools.partial(self._uploads.send_next, cx, program.device_map)
        if not program.longest_loops and profile.current is None:
            return program.run(inputs, meanwhile)
        start = time.monotonic()
        with profile.timing("in compiled code"):
            results = program.run(inputs, meanwhile)
        if program.longest_loops:
            # The estimate can be far too low for an op such as `svd`.
            end = time.monotonic()
            program.longest_loops = max(program.longest_loops, (end - start) / costs.MARGIN)
            if end > cx.deadline:
                cx.check_cancelled()
        return results
