"""`Program`: a block compiled by XLA for one set of shapes, or of bounds on them.

It takes the variables that it writes as donated arguments, and returns their new values with an
ok flag. When a check fails, the values that it returns are the old ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jflow.backends import costs
from jflow.backends.cells import Cell, Memory
from jflow.backends.xla import exact, host_checks, short_reductions, x64
from jflow.backends.xla.bounded import arguments, padder
from jflow.backends.xla.bounded.bounds import Bounds
from jflow.backends.xla.bounded.tracing import BoundedTrace
from jflow.backends.xla.capacity import Capacities
from jflow.backends.xla.coalescing import Coalescer
from jflow.backends.xla.device_map import DeviceMap, Owner
from jflow.backends.xla.shape_arithmetic import as_data
from jflow.backends.xla.support import BoundedSupport, Support
from jflow.graph import errors
from jflow.graph.context import DEAD, Array, Untraceable, is_concrete
from jflow.graph.shape_rules import Shape
from jflow.ir.blocks import Block, last_operation
from jflow.ir.values import Kind, Value, constant, is_small
from jflow.ops.control.array_values import for_tracing
from jflow.passes import pipeline
from jflow.passes.target import Target
from jflow.platform import allocator

# Every program takes this first among its constants, for `exact`.
_ZERO = constant(exact.ZERO)
# One that pads its inputs takes their real sizes last.
_SIZES = Value(np.dtype(np.int64), (None,))
_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED"


class Program:
    """Making one traces the block, which raises Untraceable or the error of a bad shape.

    `concrete` has the places of the results that must be known while tracing. Where the target
    leaves a size of an input unknown, `rooms` has the size to pad it to.

    Attributes:
      saving: the estimated seconds that it saves on each run.
      longest_loops: the seconds that its loops can take, give or take `costs.MARGIN`.
      ops: how many ops it has to compile.
      has_guards: it has symbolic sizes, and so may fail on a run in which nothing is wrong.
      result_bytes: the size of its results, apart from the variables.
    """

    _may_coalesce = True
    _extra_inputs: tuple[Value, ...] = ()

    def __init__(
        self,
        block: Block,
        target: Target,
        inputs: Sequence[Array],
        concrete: Sequence[int],
        device_map: DeviceMap,
        memory: Memory,
        rooms: Sequence[Shape] = (),
    ) -> None:
        self.device_map, self._memory, self._original = device_map, memory, block
        self._target, self.has_guards = target, False
        self._block = pipeline.run(pipeline.SHAPES | pipeline.XLA, block, target)
        self._analysis = BoundedSupport if target.pads else Support
        self._support = self._analysis(
            self._block, [self._block.results[place] for place in concrete]
        )
        self._written: list[Any] = [*block.writes, *block.counters]
        self._cells: list[Any] = list(dict.fromkeys([*self._written, *block.reads]))
        self._donated = [cell for cell in self._written if cell.initialized]
        self._kept = [cell for cell in self._cells[len(self._written) :] if cell.initialized]
        self._constants = {v: device_map.constant(v, v.constant) for v in self._large_constants()}
        self._places = [place for place in range(len(inputs)) if place not in target.values]
        self._takes_arrays = any(value.kind is Kind.TENSOR_ARRAY for value in block.parameters)
        given = [*(block.parameters[place] for place in self._places), *self._extra_inputs]
        self._padding = None
        if rooms:
            lists = target.shapes, rooms, inputs
            chosen = ([each[place] for place in self._places] for each in lists)
            self._padding, given = arguments.PaddedInputs(*chosen), [*given, _SIZES]
        # On a mesh each array has a sharding of its own.
        self._coalesces = self._may_coalesce and device_map.mesh is None
        self._entering = Coalescer((), ())
        if self._coalesces:
            self._entering = Coalescer(self._inputs(inputs), (np.ndarray, np.generic))
        if self._entering.groups:
            given = [given[at] for at in self._entering.apart + [*map(min, self._entering.groups)]]
        self.owners: list[Owner] = [*self._donated, *self._kept, *self._constants, *given]
        options = device_map.compiler_options(self._block) or None
        self._jitted = jax.jit(self._step, donate_argnums=0, compiler_options=options)
        with x64.enabled():
            state = [*self._donated, *self._kept, *self._constants.values()]
            count = len(self._donated)
            types = list(map(device_map.describe, self.owners, state + self._inputs(inputs)))
            self._traced = self._jitted.trace(types[:count], types[count:])
        self._lowered: jax.stages.Lowered | None = None
        if target.observe is not None:
            target.observe(pipeline.EXACT, self._traced.jaxpr)

    def _large_constants(self) -> list[Value]:
        """List the constants to pass as arguments. Built in, they would slow the compile."""
        nested = list(self._block.walk())[1:]
        demanded = self._support.demanded.union(
            *(b.analysis(self._analysis).demanded for b in nested)
        )
        found = (value for block in (self._block, *nested) for value in block.constants)
        large = (value for value in found if not is_small(value.constant) and value not in demanded)
        return [_ZERO, *dict.fromkeys(v for v in large if v.kind is Kind.NUMBERS)]

    def _step(self, donated: list[Array], others: list[Array]) -> tuple[Any, ...]:
        closed, shapes = self._padded(donated, others)
        _, computed, ok = shapes
        leaves = jax.tree.leaves(computed)
        self.result_bytes = 0 if self.has_guards else sum(x.size * x.dtype.itemsize for x in leaves)
        self._host_check = None
        if ok is not None and not computed and self.device_map.is_apart:
            inputs = others[len(self._kept) + len(self._constants) :]
            if not self._takes_arrays:
                self._host_check = host_checks.find(closed.jaxpr, len(inputs))
        arrays, zero = jax.tree.leaves((donated, others)), others[len(self._kept)]
        if pipeline.EXACT in self._target.disabled:
            results = core.jaxpr_as_fun(closed)(*arrays)
        else:
            platform = self.device_map.platform
            is_one_cpu = platform == "cpu" and self._target.parallelism is None
            lowering = short_reductions.lowered if is_one_cpu else None
            results = exact.evaluate(closed, arrays, platform, zero, lowering)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    def _padded(self, *given: list[Array]) -> tuple[core.ClosedJaxpr, Any]:
        """Trace the block to a jaxpr that has no symbolic sizes."""
        self._bounds: Bounds | None = None
        try:
            closed, shapes = jax.make_jaxpr(self._trace, return_shape=True)(*given)
            if not (self._bounds and self._bounds.scope.symbols):
                return closed, shapes
            closed, self.has_guards = padder.padded(closed, self._bounds), True
        except Exception as error:
            if isinstance(error, Untraceable) or not (self._bounds and self._bounds.scope.symbols):
                raise
            raise Untraceable(f"cannot be compiled for sizes that change ({error})") from error
        if self._padding is None and not self._bounds.admit({}):
            raise Untraceable("needs sizes to be equal that are not")
        return closed, shapes

    def _trace(self, donated: list[Array], others: list[Array]) -> tuple[Any, ...]:
        block, device_map = self._block, self.device_map
        count = len(self._donated) + len(self._kept)
        arrays = donated + others
        variables: dict[Any, Array | None] = dict.fromkeys(self._cells)
        variables.update(zip(self._donated + self._kept, arrays))
        cx = device_map.begin(variables, self._memory.lengths, self._target.pads)
        self._bounds = cx.bounds
        entered = list(map(device_map.enter, self.owners[count:], arrays[count:]))
        cx.arguments, inputs = dict(zip(self._constants, entered)), entered[len(self._constants) :]
        if self._entering.groups:
            inputs = self._entering.split(inputs)
        if self._padding is not None and isinstance(cx, BoundedTrace):
            inputs = self._padding.enter(cx, inputs)
        env = dict(zip([block.parameters[place] for place in self._places], inputs))
        values = [as_data(cx.unpacked(value)) for value in cx.evaluate(block, env, self._support)]

        pairs = zip(block.results, values)
        values = [value if result.constant is None else result.constant for result, value in pairs]
        self._known = [value if value is DEAD or is_concrete(value) else None for value in values]
        self._computed = [place for place, value in enumerate(self._known) if value is None]
        self._updated = [cell for cell in self._written if cx.ref(cell).initialized]
        self.capacities = Capacities(cx.capacities, self._memory.lengths)
        self._counted, self._guesses = list(cx.trips), cx.capacities
        self._waits = cx.ok is not True or bool(self._computed)
        self.saving = cx.saving - costs.entering(self._original)
        self.longest_loops, self.ops = cx.longest_loops, cx.ops
        updates = [device_map.leave(cell, cx.ref(cell).outcome(cx.ok)) for cell in self._updated]
        results = for_tracing(values[place] for place in self._computed)
        if isinstance(cx, BoundedTrace):
            results = [arguments.leaving(cx, result) for result in results]
        ok = None if cx.ok is True else device_map.leave(None, cx.ok)
        results += cx.trips.values()
        self._leaving = Coalescer(results, jax.Array if self._coalesces else ())
        if self._leaving.groups:
            results = self._leaving.join(jnp, results)
        return updates, [device_map.leave(None, result) for result in results], ok

    def lower(self) -> None:
        """Do the part of compiling that holds Python's lock."""
        if self._traced is not None:
            with x64.enabled():
                self._lowered, self._traced = self._traced.lower(), None

    def compile(self) -> Program:
        self.lower()
        if self._lowered is not None:
            try:
                with x64.enabled():
                    self.executable = self._lowered.compile()
            except jax.errors.JaxRuntimeError as error:
                if _OUT_OF_MEMORY in str(error):
                    raise self._device_error(error) from None
                raise
            if self.device_map.platform == "cpu":
                allocator.keep_scratch_memory(self.executable.memory_analysis().temp_size_in_bytes)
            self._function = self.device_map.caller(self._jitted, self.executable, self.owners)
            self._lowered = None
        return self

    def accepts(self, given: Sequence[Array]) -> bool:
        """Say whether a program that pads its inputs has room for these, which it is made for."""
        return self._padding is not None and self._padding.fit([given[at] for at in self._places])

    def run(
        self, given: Sequence[Array], meanwhile: Callable[[], None] | None = None
    ) -> list[Array] | None:
        """Give the block's results. If a check fails, change nothing and return None.

        `meanwhile` is called once the device is at work, and before anything waits for it.
        """
        inputs = self._inputs(given)
        is_sure = self._host_check is not None and self._host_check.passes(inputs)
        if is_sure or not self._waits:
            # The device may alias a fed array, which its owner can change once we return.
            inputs = [value.copy() if type(value) is np.ndarray else value for value in inputs]
        try:
            # This also holds signals back, while the program has the only copy of the variables.
            with x64.enabled():
                results, ok = self._call(inputs)
                has_failed = meanwhile is None and not is_sure and self._has_failed(ok)
            if meanwhile is not None:
                meanwhile()
                has_failed = not is_sure and self._has_failed(ok)
            if has_failed:
                return None
            if ok is None and results and isinstance(results[0], jax.Array):
                results[0].block_until_ready()
            if self._leaving.groups:
                results = self._leaving.split(results, to_host=True)
        except jax.errors.JaxRuntimeError as error:
            raise self._device_error(error) from None
        if self.has_guards:
            results = list(map(arguments.unpadded, results))
        if self._guesses or self.has_guards:
            trips = {key: int(results.pop()) for key in reversed(self._counted)}
            self.capacities.note_run(trips, self.longest_loops)
        return self._with_known(results)

    def _with_known(self, results: list[Array]) -> list[Array]:
        if len(results) == len(self._known):
            return results
        found = self._known.copy()
        for place, value in zip(self._computed, results):
            found[place] = value
        return found

    def _call(self, inputs: list[Array]) -> tuple[list[Array], Array]:
        with self._memory.lock:
            for cell in self._donated if self._memory.lends else ():
                cell.unshare()
            donated, others = self._variables(self._donated), self._others(inputs)
            for cell in self._donated:
                cell.host = None  # A view of the buffer would turn the donation into a copy.
            updates, results, ok = self._function(donated, others)
            if len(self._updated) == len(self._donated):
                for cell, value in zip(self._updated, updates):
                    cell.device = value
            else:
                for cell, value in zip(self._updated, updates):
                    cell.replace(None, value)
        return results, ok

    def _has_failed(self, ok: Array) -> bool:
        """Wait for the flag. If it is clear, take back the variables' first values."""
        if ok is None or np.asarray(ok):
            return False
        with self._memory.lock:
            for cell in set(self._updated).difference(self._donated):
                cell.replace(None, None)
        return True

    def _inputs(self, given: Sequence[Array]) -> list[Array]:
        inputs = [given[place] for place in self._places]
        if self._padding is not None:
            inputs = self._padding.padded(inputs)
        elif self._takes_arrays:
            inputs = for_tracing(inputs)
        return self._entering.join(np, inputs) if self._entering.groups else inputs

    def _variables(self, cells: list[Cell]) -> list[Array]:
        return [cell.device if cell.device is not None else self._move(cell) for cell in cells]

    def _others(self, inputs: list[Array]) -> list[Array]:
        return [*self._variables(self._kept), *self._constants.values(), *inputs]

    def _move(self, cell: Cell) -> Array:
        # Waiting frees each host array before the next is copied, which halves the peak.
        cell.device = self.device_map.put(cell, cell.read()).block_until_ready()
        cell.host = None
        return cell.device

    def _device_error(self, error: Exception) -> errors.OpError:
        op = last_operation(self._original.nodes)
        if _OUT_OF_MEMORY in str(error):
            problem = f"is part of a step that ran out of memory.\n{error}\nTry a smaller batch."
            return errors.ResourceExhaustedError(None, op, op._explain(problem))
        return errors.InternalError(None, op, op._explain(f"failed in XLA.\n{error}"))
