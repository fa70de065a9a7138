"""`Kernel`: an op type with its attributes, ready to run on values again and again.

Small values go straight to the op's definition. Large ones go through a plan, as in a session, so
that they stay on an accelerator and a hot convolution gets compiled.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.backends.cells import HOST_TYPES, Cell, to_host
from jflow.graph import errors, registry, signatures
from jflow.graph.context import Array
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Shape
from jflow.graph.tensor import Tensor
from jflow.ir.evaluator import raise_blamed
from jflow.ir.op import Op
from jflow.ir.pruning import is_alias, ref_places
from jflow.ops.gradients.backprop import RULE
from jflow.ops.random.seeds import DRAWN
from jflow.platform import subnormals
from jflow.platform.interrupts import Deferral
from jflow.runtime.execution import Execution
from jflow.runtime.plan import Plan

if TYPE_CHECKING:
    from jflow.eager.graph import EagerGraph

# In elements. An accelerator is asked only for an op with an input of this size.
LARGE = 1 << 12
_MOST_SHAPES = 64
_OPAQUE = ("resource", "variant")

Call = Callable[[Execution, list[Array]], Sequence[Array]]


class EagerOp(Operation):
    """An op that has run. Its outputs do not refer to it, so it lasts only if a tape keeps it."""

    control_inputs = ()  # type: ignore[assignment]
    device, _id, _region, _line = "", 0, None, None

    def __init__(self, kernel: Kernel, inputs: Sequence[Tensor], outputs: list[Tensor]) -> None:
        self.kernel, self.inputs, self.outputs = kernel, inputs, outputs  # type: ignore[assignment]
        self._signature = kernel.signature

    graph = property(lambda self: self.kernel.graph)  # type: ignore[assignment]
    name = type = property(lambda self: self._signature.name)  # type: ignore[assignment]
    _attrs = property(lambda self: self.kernel.attrs)  # type: ignore[assignment]

    def _as_result(self) -> None:
        return None

    def _without_values(self) -> Operation:
        return self.kernel._source


class Kernel:
    """`inputs` are those of its first call, of which only the dtypes and kinds matter.

    Given the symbolic op that it stands for, it goes on with that one's random stream.

    Attributes:
      key: is equal for kernels that compute the same.
    """

    key: Hashable = None

    def __init__(
        self,
        graph: EagerGraph,
        op_type: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, object],
        symbolic: Operation | None = None,
    ) -> None:
        self.graph, self.attrs, self.signature = graph, attrs, signatures.signature(op_type)
        self._dtypes = self.signature.output_dtypes(attrs)
        self._source = source = symbolic or self._symbolic([stand_in(graph, t) for t in inputs])
        try:
            self.definition = definition = registry.find_definition(source)
        except errors.OpError as error:
            raise_blamed(error, source)
        self._handles = [at for at, tensor in enumerate(inputs) if tensor._variable is not None]
        self._refs = ref_places(source, definition) if self._handles else {}
        self._counters = (
            [graph._store.counter(source, definition.state)] if definition.state else []
        )
        self._is_drawn = attrs.get("seed2") == DRAWN
        self._is_alias = is_alias(definition)
        self._writes = any(self._refs.values())
        self._calls: dict[Hashable, Call] = {}
        self._plans: dict[Hashable, Plan] = {}
        numbers = not any(
            t.dtype._numpy.hasobject for t in (*source.outputs, *inputs) if not t._variable
        )
        self._may_plan = (
            numbers
            and symbolic is None
            and not (definition.host or definition.flows or definition.shape_only)
        )

    @property
    def is_reusable(self) -> bool:
        """Whether it makes no resource and calls no function, which are new with each op."""
        is_opaque = any(dtype.name in _OPAQUE for dtype in self._dtypes)
        return self._is_alias or not (is_opaque or "token" in self.attrs or RULE in self.attrs)

    @property
    def has_plain_gradient(self) -> bool:
        return self.key is not None and not self.definition.flows

    @functools.cached_property
    def concrete(self) -> Sequence[int]:
        """The places of the inputs that are axes, shapes or bounds."""
        return self._op().concrete

    def _op(self) -> Op:
        dtypes = [None if dtype.name in _OPAQUE else dtype._numpy for dtype in self._dtypes]
        op = Op(self.definition, self._source, self.attrs, len(self._source.inputs), dtypes)
        op.counters, op.tensors = self._counters, self._source.inputs
        return op

    def _symbolic(self, inputs: Sequence[Tensor]) -> Operation:
        signature = self.signature
        op = Operation(self.graph, signature.name, signature, inputs, self.attrs, self._dtypes)
        op._line = None  # An error's traceback has the line.
        return op

    def __call__(self, inputs: Sequence[Tensor]) -> EagerOp:
        outputs: list[Tensor]
        if not self._is_alias:
            outputs = [*map(EagerTensor, self._run(inputs), self._dtypes)]
        elif not self._handles:
            outputs = [EagerTensor(inputs[0]._value, self._dtypes[0])]
        elif self._dtypes[0].name == "resource":
            outputs = [inputs[0]]
        else:
            outputs = [EagerTensor(self.graph._read(inputs[0]), self._dtypes[0])]
        op = EagerOp(self, inputs, outputs)
        for recorder in self.graph._scopes.recorders:
            recorder.append(op)
        return op

    def _run(self, inputs: Sequence[Tensor]) -> Sequence[Array]:
        graph, values, shapes = self.graph, [], []
        for tensor in inputs:
            value = graph._store.cell(tensor._variable) if tensor._variable else tensor._value
            values.append(value)
            shapes.append(getattr(value, "shape", ()))
        try:
            if (call := self._calls.get(key := tuple(shapes))) is None:
                if len(self._calls) >= _MOST_SHAPES:
                    self._calls = {}
                call = self._calls[key] = self._choose(values)
            if not (self._writes or self._counters):
                return call(graph._execution, values)
            with Deferral(), graph._store.lock:
                if self._is_drawn:
                    self._counters[0].replace(graph._scopes.draw, None)
                return call(graph._execution, values)
        except Exception as error:
            raise_blamed(error, self._source)

    def _choose(self, values: list[Array]) -> Call:
        """Find the quickest way to run on values of these shapes."""
        traits = self.definition
        is_large = any(math.prod(getattr(v, "shape", None) or ()) >= LARGE for v in values)
        compiles = is_large and self.graph._has_accelerator
        planned = functools.partial(self._by_plan, compiles)
        if self._may_plan and (compiles or (is_large and (traits.convolves or self._counters))):
            return planned
        op = self._op()
        reads = [place for place in self._handles if place not in self._refs]

        def checked(cx: Execution, values: list[Array]) -> Sequence[Array]:
            for place in reads:
                values[place] = values[place].read()
            if not HOST_TYPES.issuperset(map(type, values)):
                values = list(map(to_host, values))
            return op.run(cx, values)

        if self._may_plan and self._counters and self.signature.inputs[0].name == "shape":
            few = _quiet(checked)
            return lambda cx, x: (few if math.prod(x[0].tolist()) < LARGE else planned)(cx, x)
        is_lowered = "numpy" in traits.lowerings and op.pure and not self._handles
        call = _lowered(op, checked) if is_lowered else checked
        only_moves = traits.reshapes or traits.views or traits.joins or traits.shape_only
        return call if only_moves or traits.gathers else _quiet(call)

    @np.errstate(all="ignore")
    def _by_plan(self, compiles: bool, cx: Execution, values: list[Array]) -> Sequence[Array]:
        """A plan names its variables, so one of those keeps it, and no longer than it lasts."""
        cells: list[Cell] = [values[place] for place in self._handles]
        plans = vars(cells[0].op).setdefault("_plans", {}) if cells else self._plans
        engine = self.graph._compiling if compiles else cx.engine
        if (plan := plans.get(key := (self, compiles, *cells))) is None:
            op = self._source
            if cells:
                given = zip(op.inputs, values)
                op = self._symbolic([v.op.outputs[0] if t._variable else t for t, v in given])
            feeds = [tensor for tensor in op.inputs if tensor._variable is None]
            plan = plans[key] = engine.plan_run(engine.lower(feeds, op.outputs, [op]))
        fed = [value for place, value in enumerate(values) if place not in self._handles]
        return plan.run(Execution(engine), fed)


def _quiet(call: Call) -> Call:
    """Have arithmetic flush subnormal numbers and give no warnings, as in a session."""
    return subnormals.flushed(np.errstate(all="ignore")(call))


def _lowered(op: Op, checked: Call) -> Call:
    """Make the op's bare NumPy call, for axes and bounds that `checked` has accepted before."""
    rule = registry.bind(op.definition.lowerings["numpy"], op.source, op.attrs)
    concrete, is_single = op.concrete, op.is_single
    others = [place for place in range(op.arity) if place not in concrete]
    known: dict[Hashable, Callable[..., Array] | None] = {}

    def call(cx: Execution, values: list[Array]) -> Sequence[Array]:
        if not HOST_TYPES.issuperset(map(type, values)):
            values = list(map(to_host, values))
        key = concrete and tuple([values[place].tobytes() for place in concrete])
        if (bare := known.get(key or None)) is not None:
            result = bare(*([values[place] for place in others] if concrete else values))
            return (result,) if is_single else result
        results = checked(cx, values)
        is_new = len(known) < _MOST_SHAPES and (key or None) not in known
        if is_new and all(isinstance(value, np.ndarray | np.generic) for value in values):
            known[key or None] = rule(*op.arguments(values))
        return results

    return call


def stand_in(graph: EagerGraph, tensor: Tensor, shape: Shape = None) -> Tensor:
    """Make a tensor like this one, which keeps no value alive."""
    if tensor._variable is None:
        op_type, attrs = "Placeholder", {"dtype": tensor.dtype, "shape": shape}
    else:
        op_type, attrs = "VarHandleOp", tensor._variable._attrs | {"shape": shape}
    return Operation(
        graph, "input", signatures.signature(op_type), (), attrs, [tensor.dtype]
    ).outputs[0]
