"""`Op`: what a node does. It is an op's definition together with one set of attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, registry, shape_rules, signatures, static
from jflow.graph.context import DEAD, Array, Context, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ir.values import Variable
from jflow.ops.control.array_values import ArrayValue
from jflow.platform import subnormals

ON_CONSTANTS = Context()

# A shape rule that reads a longer value than this is run every time.
_LONGEST_REMEMBERED = 64


class Op:
    """The copies that passes make of a node share its op.

    Attributes:
      source: the operation of the user's graph that errors name.
      arity: how many of a node's inputs the kernel takes. Any more can only make the node dead.
      dtypes: the dtype of each result, or None for one that is no plain array.
      refs: the variables that the kernel takes as `Ref`s, by their place among its arguments.
      tensors: the graph's tensor behind each of those arguments, unless a pass has made the op.
      reads, writes: the variables that it uses while it runs, and those of them that it changes.
      counters: the private variables of random ops, which it changes too.
      is_primitive: it is one of the compiler's own, and has no signature.
      pure: it has no state and no effect, so it can be folded, merged or dropped.
      concrete: the places of the inputs whose values a trace must know.
      host: why XLA cannot run it whatever its inputs, if that is so.
      composite: it is control flow, or handles TensorArrays.
      size: how many ops XLA has to compile for it.
      converts: whether the kernel has given a wrong dtype, or None until it has run.
    """

    refs: Mapping[int, Variable] = {}
    reads: Sequence[Variable] = ()
    writes: Sequence[Variable] = ()
    counters: Sequence[Variable] = ()
    concrete: Sequence[int] = ()
    tensors: Sequence[Tensor] = ()
    spans: Sequence[int | slice] | None = None
    host: str | None = None
    composite = False
    size = 1
    converts: bool | None = None
    _checked: tuple[list[Shape], list[tuple[int, bytes]]] | None = None

    def __init__(
        self,
        definition: OpDefinition,
        source: Operation,
        attrs: Mapping[str, Any],
        arity: int,
        dtypes: Sequence[np.dtype | None],
    ) -> None:
        self.definition = definition
        self.type = definition.type
        self.source = source
        self.attrs = attrs
        self.arity = arity
        self.dtypes = dtypes
        self.pure, self.is_single, has_lists, self.is_primitive = _form(definition)
        self.kernel = registry.bind(definition.kernel, source, attrs)
        self._is_plain = not (has_lists or definition.state or definition.jax_only)
        if has_lists:
            self.spans = signatures.spans(signatures.signature(self.type).inputs, dict(attrs))
        if definition.concrete:
            self.concrete = self._concrete_places()
        if definition.flows:
            self.composite = True

    def _concrete_places(self) -> list[int]:
        names = self.definition.concrete
        names = names(self.source) if callable(names) else names
        arguments = signatures.signature(self.type).inputs
        found: list[int] = []
        for argument, span in zip(arguments, self.spans or range(len(arguments))):
            if argument.name in names:
                found += range(span.start, span.stop) if isinstance(span, slice) else [span]
        return found

    @property
    def summed_batches(self) -> Collection[int]:
        """The trait `sums_batch`, if it holds with these attributes."""
        is_product = self.type == "MatMul"
        if is_product and (not self.attrs["transpose_a"] or self.attrs["transpose_b"]):
            return ()
        return self.definition.sums_batch

    def take_refs(self, refs: Mapping[int, Variable], written: Sequence[Variable]) -> None:
        """Finish making an op some of whose arguments are variables, and so are no inputs."""
        self.refs, self.pure, self._is_plain = refs, False, False
        self.reads, self.writes = list(dict.fromkeys(refs.values())), list(dict.fromkeys(written))
        kept = (place for place in self.concrete if place not in refs)
        self.concrete = [place - sum(at < place for at in refs) for place in kept]

    def run(self, cx: Context, inputs: list[Array]) -> list[Array]:
        """Check the inputs in the interpreter, unless they are like the last, and compute."""
        if self._rule is not None:
            given = self._with_refs(inputs) if self.refs else inputs
            shapes = [getattr(value, "shape", None) for value in given]
            checked = self._checked
            if (
                checked is None
                or checked[0] != shapes
                or (checked[1] and any(given[at].tobytes() != seen for at, seen in checked[1]))
            ):
                self._check(shapes, given)
        return self.compute(cx, inputs)

    def _check(self, shapes: list[Shape], given: list[Array]) -> None:
        operands = self._operands(shapes, given)
        self._apply_rule(operands)
        read = [(at, given[at]) for at, operand in enumerate(operands) if operand.was_read]
        if all(_can_remember(value) for _, value in read):
            self._checked = shapes, [(at, value.tobytes()) for at, value in read]

    def infer(
        self, shapes: list[Shape], values: list[Array], variable_shapes: Sequence[Shape] = ()
    ) -> list[Shape]:
        """Run the shape rule, given the shape of each input and of each of `refs`.

        It raises if the op refuses them. Of `values`, a NumPy array is known, and a list has the
        elements of a vector with None for each that is not.
        """
        found = None
        if self._rule is not None:
            shapes, values = shapes[: self.arity], values[: self.arity]
            for place, shape in zip(self.refs, variable_shapes):
                shapes.insert(place, shape)
                values.insert(place, None)
            found = self._apply_rule(self._operands(shapes, values))
        return found if isinstance(found, list) else [found] * len(self.dtypes)

    @functools.cached_property
    def _rule(self) -> Callable[..., Any] | None:
        definition = self.definition
        if definition.shape is shape_rules.unknown or (self.composite and not definition.flows):
            return None
        if definition.host and all(_is_handle(tensor) for tensor in self.tensors):
            return None
        return registry.bind(definition.shape, self.source, self.attrs)

    def _operands(self, shapes: list[Shape], values: list[Array]) -> list[_Operand]:
        tensors: Sequence[Tensor | None] = self.tensors
        tensors = tensors or [None] * self.arity
        operands = list(map(_Operand, tensors, shapes, values))
        for place in self.refs if self.tensors else ():
            if shapes[place] is None:  # The variable has no value yet.
                operands[place].shape = static.operand_shape(self.tensors[place])
        return operands

    def _apply_rule(self, operands: list[_Operand]) -> Any:
        try:
            return self._rule(*self.grouped(operands))  # type: ignore[misc]
        except ValueError as error:
            raise errors.invalid(str(error)) from None

    def arguments(self, inputs: Sequence[Any], refs: Sequence[Any] | None = None) -> Sequence[Any]:
        """Arrange the inputs and variables as the kernel takes them."""
        return self.grouped(self._with_refs(inputs, refs))

    def _with_refs(self, inputs: Sequence[Any], refs: Sequence[Any] | None = None) -> list[Any]:
        flat = list(inputs[: self.arity])
        for place, ref in zip(self.refs, self.refs.values() if refs is None else refs):
            flat.insert(place, ref)
        return flat

    def grouped(self, flat: Sequence[Any]) -> Sequence[Any]:
        return flat if self.spans is None else [flat[span] for span in self.spans]

    def compute(self, cx: Any, inputs: Sequence[Array]) -> list[Array]:
        """Call the kernel, or in a trace its lowering, without the shape rule."""
        if cx.traced:
            kernel = registry.bind_traced(self.definition, cx.platform, self.source, self.attrs)
            arguments = self.arguments(inputs, list(map(cx.ref, self.refs.values())))
            result = kernel(cx, *map(cx.ref, self.counters), *arguments)
        elif self._is_plain and len(inputs) == self.arity:
            result = self.kernel(cx, *inputs)
        elif self.definition.jax_only:
            result = cx.jit(self)(cx, *self.arguments(inputs))
        elif self.counters:
            with self.counters[0].lock:
                result = self.kernel(cx, *self.counters, *self.arguments(inputs))
        else:
            result = self.kernel(cx, *self.arguments(inputs))
        if self.converts is None:
            self.converts = False
        if not self.dtypes:
            return []
        if self.is_single:
            dtype = self.dtypes[0]
            if dtype is None or getattr(result, "dtype", None) is dtype:
                return [result]
        is_bare = self.is_single or (self.is_primitive and not isinstance(result, list | tuple))
        return self._as_declared([result] if is_bare else result)

    @subnormals.flushed
    def fold(self, inputs: Sequence[Array]) -> list[Array]:
        """Compute a pure op on constants, as a run would."""
        with np.errstate(all="ignore"):
            return self.compute(ON_CONSTANTS, inputs)

    def _as_declared(self, results: Sequence[Any]) -> list[Array]:
        """Hold a kernel to the dtypes of its op, which NumPy's promotion can leave."""
        results = list(results)
        if len(results) != len(self.dtypes):
            raise errors.InternalError(None, None, f"gave {len(results)} results.")
        for index, (value, dtype) in enumerate(zip(results, self.dtypes)):
            if dtype is None or (type(value) is np.ndarray and value.dtype is dtype):
                continue
            if value is DEAD or isinstance(value, ArrayValue):
                continue
            if not hasattr(value, "astype") or value.dtype != dtype:
                self.converts = True
                is_array = hasattr(value, "astype")
                results[index] = value.astype(dtype) if is_array else np.asarray(value, dtype)
        return results


@functools.cache
def _form(definition: OpDefinition) -> tuple[bool, bool, bool, bool]:
    """Say whether an op can be pure, has one bare result, takes any lists, and is a primitive."""
    is_pure = not (definition.stateful or definition.state or definition.jax_only)
    if registry.OPS.get(definition.type) is not definition:
        return is_pure, False, False, True
    declared = signatures.signature(definition.type)
    is_pure = is_pure and (definition.stateful is False or not declared.stateful)
    return is_pure, declared.is_single, any(argument.is_list for argument in declared.inputs), False


def _is_handle(tensor: Tensor) -> bool:
    return tensor.dtype.name == "resource" and tensor._variable is None


def _can_remember(value: Array) -> bool:
    return is_concrete(value) and value.size <= _LONGEST_REMEMBERED and not value.dtype.hasobject


class _Operand(Operand):
    """An input of a running op. It notes whether the shape rule has looked at its value."""

    __slots__ = ("_tensor", "was_read")

    def __init__(self, tensor: Tensor | None, shape: Shape, value: Array) -> None:
        self._tensor = tensor
        self._value = value
        self.was_read = False
        self.shape = shape

    @property
    def name(self) -> str:  # type: ignore[override]
        return "its input" if self._tensor is None else self._tensor.name

    @property
    def value(self) -> Array:
        self.was_read = True
        return self._value if is_concrete(self._value) else None

    @property
    def partial(self) -> list[int | None] | None:
        return self._value if type(self._value) is list else super().partial
