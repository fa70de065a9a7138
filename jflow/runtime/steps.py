"""Steps: the units of a plan. Each takes values from numbered slots and fills others."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import errors, registry, shape_rules, signatures, static
from jflow.graph.context import DEAD, Array, Context, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand
from jflow.graph.tensor import Tensor
from jflow.ops.control.array_values import ArrayValue
from jflow.platform import subnormals
from jflow.runtime.store import Cell, Store

FOLD_LIMIT = 1024
"""A value with more elements is computed by the program, and not built into it."""

_CONSTANTS = Context()


class Repeat(NamedTuple):
    """A step without its checks: `values[place] = function(*inputs)`, perhaps with `cx` first."""

    function: Callable[..., Any]
    inputs: Sequence[int]
    place: int | slice
    takes_context: bool = False


class Step:
    """This base class does nothing but pass on an order, as a NoOp does.

    Attributes:
      after: the steps that must come first.
      host: why the step cannot be traced, if it cannot.
      concrete: the slots whose values a trace must know.
      folds: the step runs in NumPy even while tracing, since its result must be concrete.
      composite: the step is control flow, or handles TensorArrays.
      reads, writes: the cells that it touches while it runs.
      counters: the private cells of random ops.
      size: how many ops compiling it takes.
    """

    host: str | None = None
    concrete: Collection[int] = ()
    pure = shape_only = folds = composite = False
    reads: Collection[Cell] = ()
    writes: Collection[Cell] = ()
    counters: Collection[Cell] = ()
    size = 0

    def __init__(self, op: Any, inputs: Sequence[int] = (), outputs: range = range(0)) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.outputs = outputs
        self.after: list[Step] = []

    @property
    def operands(self) -> list[int]:
        """The inputs whose values are used."""
        return self.inputs

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        """Check the inputs and compute the outputs, in either tier."""
        return ()

    def repeated(self, values: list[Array], known: Collection[int]) -> Repeat:
        """Say how to run again on shapes like those of `values`, where the slots `known` recur."""
        raise NotImplementedError


class Read(Step):
    """Takes the present value of a variable."""

    def __init__(self, cell: Cell, output: range) -> None:
        super().__init__(cell.op, (), output)
        self.cell = cell
        self.reads = (cell,)
        if cell.op._attrs["dtype"]._numpy.kind == "O":
            self.host = "holds strings"

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        return (cx.ref(self.cell).read(),)

    def repeated(self, values: list[Array], known: Collection[int]) -> Repeat:
        return Repeat(self.cell.read, [], self.outputs[0])


def replaced(steps: list[Step], substitutes: dict[Step, Step]) -> list[Step]:
    """Give each substitute the place in the order of the step that it stands for."""
    for old, new in substitutes.items():
        new.after += old.after
    steps = [substitutes.get(step, step) for step in steps]
    for step in steps if substitutes else ():
        step.after = [substitutes.get(earlier, earlier) for earlier in step.after]
    return steps


def ref_positions(op: Operation, kernel: registry.OpDefinition) -> dict[int, bool]:
    """Find the inputs that a kernel gets as `Ref`s, and say of each whether it is written."""
    if all(tensor._variable is None for tensor in op.inputs):
        return {}
    found = {}
    for argument, place in zip(op._signature.inputs, op._arguments(range(len(op.inputs)))):
        if argument.is_ref or argument.name in kernel.writes or argument.name in kernel.refs:
            for position in place if argument.is_list else [place]:
                if op.inputs[position]._variable is not None:
                    found[position] = argument.name not in kernel.refs
    return found


class KernelStep(Step):
    """Runs one op's kernel. Its slots hold the inputs that are not `Ref`s, then any guards.

    A guard stands for a control input: the step is dead if that is.
    """

    size = 1

    def __init__(
        self,
        op: Operation,
        kernel: registry.OpDefinition,
        refs: dict[int, bool],
        inputs: Sequence[int],
        outputs: range,
        store: Store,
    ) -> None:
        super().__init__(op, inputs, outputs)
        self.kernel = kernel
        self.shape_only = kernel.shape_only
        self.pure = not (refs or kernel.state or kernel.jax_only or registry.is_stateful(op))
        self._refs = {at: store.cell(op.inputs[at]._variable) for at in refs}  # type: ignore[arg-type]
        if refs:
            self.reads = list(self._refs.values())
            self.writes = [cell for at, cell in self._refs.items() if refs[at]]
        if kernel.state is not None:
            self.counters = (store.counter(op, kernel.state),)
        self._lock = store.lock
        self._function = registry.bind(kernel.kernel, op)
        self._spans = None
        if any(argument.is_list for argument in op._signature.inputs):
            self._spans = signatures.spans(op._signature.inputs, op._attrs)
        declared = op._signature.outputs
        self._is_single = len(declared) == 1 and not declared[0].is_list
        self._converts = False
        self._is_plain = not (refs or self.counters or self._spans or kernel.jax_only)
        self._is_plain &= len(inputs) == len(op.inputs)
        self._passed_shapes: list[Any] | None = None

    @property
    def operands(self) -> list[int]:
        return self.inputs[: len(self.op.inputs) - len(self._refs)]

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        if (
            self.composite
            and self._is_plain
            and not (cx.traced or self.concrete or self.kernel.host)
        ):
            return self._on_flows(cx, values)
        return self._checked(cx, values)

    def _on_flows(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        """Spare the checks on each trip of a loop, where no `Shortcut` can: shapes may change."""
        shapes = [value.shape for value in values]
        if shapes == self._passed_shapes:
            result = self._function(cx, *values)
            return (result,) if self._is_single else result
        results = self._checked(cx, values)
        self._passed_shapes = None if self._converts or None in shapes else shapes
        return results

    def _checked(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        if any(value is DEAD for value in values) and self._is_dead(values):
            return [DEAD] * len(self.outputs)
        shapes = self.check(cx, values)
        if cx.traced and self.pure and (self.folds or _are_small(shapes)):  # noqa: SIM102
            if self.shape_only or all(map(is_concrete, values[: len(self.operands)])):
                return self._folded(values)
        return self.compute(cx, values)

    @subnormals.flushed
    def _folded(self, values: list[Array]) -> list[Array]:
        return self.compute(_CONSTANTS, values)

    def compute(self, cx: Any, values: Sequence[Array]) -> list[Array]:
        """Call the kernel, without its shape rule."""
        result = self._call(cx, *values)
        return self._as_declared([result] if self._is_single else result if self.outputs else ())

    def repeated(self, values: list[Array], known: Collection[int]) -> Repeat:
        every = slice(self.outputs.start, self.outputs.stop)
        if self._converts or not self.outputs:
            return Repeat(lambda cx, *values: self.compute(cx, values), self.inputs, every, True)
        place = every.start if self._is_single else every
        rule = self.kernel.lowerings.get("numpy")
        if rule is not None and self.pure and len(self.inputs) == len(self.op.inputs):
            fixed = concrete_positions(self.op, self.kernel)
            if all(self.inputs[at] in known for at in fixed):  # noqa: SIM102
                if function := registry.bind(rule, self.op)(*self._grouped(values)):
                    varying = [slot for at, slot in enumerate(self.inputs) if at not in fixed]
                    return Repeat(function, varying, place)
        if self._is_plain and self.pure:
            return Repeat(functools.partial(self._function, _CONSTANTS), self.inputs, place)
        return Repeat(self._function if self._is_plain else self._call, self.inputs, place, True)

    def arguments(self, cx: Any, values: Sequence[Any]) -> list[Any]:
        """Arrange values as the kernel takes them."""
        return self._grouped(self._with_refs(cx, values))

    def _with_refs(self, cx: Any, values: Sequence[Any]) -> list[Any]:
        flat = list(values)
        for position, cell in self._refs.items():
            flat.insert(position, cx.ref(cell))
        return flat[: len(self.op.inputs)]

    def _grouped(self, flat: list[Any]) -> list[Any]:
        return flat if self._spans is None else [flat[span] for span in self._spans]

    def _call(self, cx: Any, *values: Array) -> Any:
        arguments = self.arguments(cx, values)
        if self.kernel.jax_only and not cx.traced:
            return self._alone(cx, *arguments)
        if cx.traced:
            traced = registry.bind_traced(self.kernel, cx.platform, self.op)
            return traced(cx, *map(cx.ref, self.counters), *arguments)
        for counter in self.counters:
            with self._lock:
                return self._function(cx, counter, *arguments)
        return self._function(cx, *arguments)

    @functools.cached_property
    @subnormals.kept
    def _alone(self) -> Callable[..., Any]:
        from jflow.runtime import jax_kernels

        names = concrete_names(self.op, self.kernel)
        is_static = [argument.name in names for argument in self.op._signature.inputs]
        return jax_kernels.on_numpy(self._function, is_static)

    def _is_dead(self, values: list[Array]) -> bool:
        return not self.kernel.takes_dead or all(value is DEAD for value in values)

    @functools.cached_property
    def _rule(self) -> Callable[..., Any] | None:
        if self.kernel.shape is shape_rules.unknown or (self.composite and not self.kernel.flows):
            return None
        if self.host and all(
            t.dtype.name == "resource" and not t._variable for t in self.op.inputs
        ):
            return None
        return registry.bind(self.kernel.shape, self.op)

    def check(self, cx: Any, values: list[Array]) -> Any:
        """Run the op's shape rule on the real shapes."""
        if self._rule is None:
            return None
        operands = list(map(_RunningOperand, self.op.inputs, self._with_refs(cx, values)))
        try:
            return self._rule(*self._grouped(operands))
        except ValueError as error:
            raise errors.invalid(str(error)) from None

    def _as_declared(self, results: Sequence[Any]) -> list[Array]:
        """Hold a kernel to the dtypes of its op, which NumPy's promotion can leave."""
        results = list(results)
        if len(results) != len(self.outputs):
            raise errors.InternalError(None, None, f"gave {len(results)} results.")
        for index, (value, tensor) in enumerate(zip(results, self.op.outputs)):
            dtype = tensor.dtype._numpy
            if getattr(value, "dtype", dtype.type) is dtype or tensor._variable is not None:
                continue
            if value is DEAD or isinstance(value, ArrayValue) or tensor.dtype.name in _OPAQUE:
                continue
            if not hasattr(value, "astype") or value.dtype != dtype:
                self._converts = True
                is_array = hasattr(value, "astype")
                results[index] = value.astype(dtype) if is_array else np.asarray(value, dtype)
        return results


_OPAQUE = ("resource", "variant", "string_ref")


def concrete_names(op: Operation, kernel: registry.OpDefinition) -> Collection[str]:
    return kernel.concrete(op) if callable(kernel.concrete) else kernel.concrete


def concrete_positions(op: Operation, kernel: registry.OpDefinition) -> list[int]:
    found: list[int] = []
    if names := concrete_names(op, kernel):
        for argument, place in zip(op._signature.inputs, op._arguments(range(len(op.inputs)))):
            if argument.name in names:
                found += place if argument.is_list else [place]
    return found


class _RunningOperand(Operand):
    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor, value: Any) -> None:
        self._tensor = tensor
        self._value = value if is_concrete(value) else None
        shape = getattr(value, "shape", None)
        self.shape = static.operand_shape(tensor) if shape is None else shape

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._tensor.name


def _are_small(shapes: Any) -> bool:
    listed = shapes if isinstance(shapes, list) else [shapes]
    return all(not shape_rules.is_known(s) or math.prod(s) <= FOLD_LIMIT for s in listed)
