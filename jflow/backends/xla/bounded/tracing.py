"""A trace in which sizes may be symbolic: those of inputs, and those that values decide."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

import jax
import numpy as np

from jflow.backends.xla import shape_arithmetic
from jflow.backends.xla.bounded import primitives
from jflow.backends.xla.bounded.bounds import Bounds
from jflow.backends.xla.bounded.packing import Packed
from jflow.backends.xla.shape_arithmetic import Sizes, is_symbolic
from jflow.backends.xla.support import BoundedSupport, is_size
from jflow.backends.xla.tracing import Trace
from jflow.graph import errors, shape_rules, symbolic
from jflow.graph.context import Array, Untraceable, is_concrete
from jflow.graph.symbolic import Size, Symbol, SymbolicSize
from jflow.ir.blocks import Node
from jflow.ir.evaluator import Environment
from jflow.ir.op import ON_CONSTANTS, Op
from jflow.ir.values import LONGEST_SHAPE, Value, Variable
from jflow.ops.control.array_values import ArrayValue

Result = TypeVar("Result")

# What a size is taken to be if nothing is known of it: the least that no op treats specially.
_GENERIC = 2


class BoundedTrace(Trace):
    analysis = BoundedSupport
    bounds: Bounds

    def __init__(
        self,
        variables: Mapping[Variable, Array | None],
        platform: str,
        lengths: Mapping[Hashable, int],
    ) -> None:
        # What each tracer or packed array has been turned into. Holding it keeps its id.
        self._converted: dict[int, tuple[object, Array]] = {}
        # The same for a traced vector of integers, of which some elements are known.
        self._partial: dict[int, tuple[Array, list[Size | None]]] = {}
        super().__init__(variables, platform, lengths)
        self.bounds = Bounds(lengths, self.capacity)
        self._scope, self._lengths = self.bounds.scope, lengths

    def _start(self, variables: Mapping[Variable, Array | None]) -> None:
        super()._start(variables)
        self._converted = self._converted.copy()

    def size(self, count: Array, key: Hashable, most: Size | None = None) -> Size:
        if is_concrete(count) or most == 0:
            return int(count) if is_concrete(count) else 0
        high = math.inf if most is None else self.bounds.of(most)
        self.bounds.open_ended.update([key] * (most is None))
        hint = min(self._lengths.get(key, math.inf), high if most is None else symbolic.hint(most))
        return self.define(self._scope.add(_hint(hint), 0, high, key), count)

    def define(self, symbol: Symbol, value: Array) -> SymbolicSize:
        holds = primitives.define(symbol, value)
        if symbol.age:
            self.require(holds, "")
        return self._scope.size(symbol)

    def unpacked(self, value: Array) -> Array:
        if not isinstance(value, Packed):
            return value
        if id(value) not in self._converted:
            shape = list(value.shape)
            for axis, hint, size in zip(value.axes, value.hints, value.sizes):
                shape[axis] = self.define(self._scope.add(_hint(hint), 0, shape[axis]), size)
            self._converted[id(value)] = value, primitives.resize(value.data, shape)
        return self._converted[id(value)][1]

    def localized(self, outer: Environment) -> Environment:
        """Give a branch its own symbols for the computed sizes that it uses.

        What it assumes of them, such as that one is not zero, is then checked only if it is taken.
        """
        own: dict[Symbol, Size] = {}

        def value_of(symbol: Symbol) -> Size:
            size = self._scope.size(symbol)
            if symbol.age and symbol not in own:
                copy = self._scope.add(symbol.hint, symbol.low, symbol.high, symbol.key)
                own[symbol] = self.define(copy, size.as_array())
            return own.get(symbol, size)

        def renamed(x: Array) -> Array:
            sizes = list(x.flat) if type(x) is Sizes else x.shape if type(x) is not Packed else ()
            if not any(map(symbolic.age, filter(symbolic.is_symbolic, sizes or ()))):
                return x
            sizes = [symbolic.evaluate(size, value_of, symbolic.ON_SIZES) for size in sizes]
            if type(x) is Sizes:
                return shape_arithmetic.array(sizes, x.declared, x.shape)
            return primitives.resize(x, sizes)

        return {value: renamed(x) for value, x in outer.items()}

    def require(
        self, condition: Array, message: str | Callable[[], str], error: Array = None
    ) -> None:
        if self._scope.mismatches and (condition is False or condition is np.False_):
            raise Untraceable("needs sizes to be equal that may differ")
        super().require(condition, message)

    def apply(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        outputs = self._outputs(node, inputs)
        if node.op.definition.joins and is_size(node.outputs[0]):
            self._note_known_elements(node.op, inputs[: node.op.arity], outputs[0])
        return outputs

    def _note_known_elements(self, op: Op, inputs: list[Array], joined: Array) -> None:
        """Keep the 64 of `[n, 64]` from becoming a symbol, should that be used as a shape."""
        if is_concrete(joined) or is_symbolic(joined) or joined.size > LONGEST_SHAPE:
            return
        parts = [
            x
            if at in op.concrete
            else np.array(x if is_concrete(x) else np.full(x.shape, None), object)
            for at, x in enumerate(inputs)
        ]
        self._partial[id(joined)] = (
            joined,
            op.kernel(ON_CONSTANTS, *op.arguments(parts)).ravel().tolist(),
        )

    def _outputs(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        op, scope = node.op, self._scope
        if needed := self.concrete.get(node):
            pairs = zip(node.inputs + node.captures, inputs)
            inputs = [self._as_sizes(value, x) if value in needed else x for value, x in pairs]
        if node.blocks:
            return super().apply(node, inputs)
        inputs = list(map(self.unpacked, inputs))
        if not all(is_concrete(inputs[place]) for place in op.concrete):
            raise Untraceable("has a shape that depends on values which are no sizes")
        scope.mismatches.clear()
        if not (op.definition.bounded and node not in self._folded) and not (
            scope.symbols and any(map(is_symbolic, inputs))
        ):
            return super().apply(node, inputs)
        try:
            return self._apply_symbolic(op, inputs[: op.arity])
        except Untraceable:
            raise
        except Exception as error:
            reason = str(getattr(error, "message", error)).partition("\n")[0]
            raise Untraceable(f"cannot be compiled for sizes that change ({reason})") from error

    def _unifying(self, attempt: Callable[[list[Array]], Result], inputs: list[Array]) -> Result:
        """Try again for as long as a failure shows two sizes to be one."""
        newest = len(self._scope.symbols)
        while True:
            inputs[:] = map(self._settled, inputs)
            self._scope.mismatches.clear()
            try:
                return attempt(inputs)
            except Exception:
                if not self._scope.unify(newest):
                    raise

    def _apply_symbolic(self, op: Op, inputs: list[Array]) -> Sequence[Array]:
        if op.attrs.get("incompatible_shape_error") is False:
            raise Untraceable("compares shapes that change")
        variables = [self.ref(each).shape for each in op.refs.values()]
        try:
            self._unifying(
                lambda given: op.infer([x.shape for x in given], given, variables), inputs
            )
        except errors.OpError:
            if op.type != "Reshape":
                raise
            inputs[0] = self._with_elements_for(inputs[0], inputs[1].ravel().tolist())
        compute = functools.partial(shape_arithmetic.compute, self, op)
        self._scope.mismatches.clear()
        # A second attempt would change a variable twice.
        outputs = compute(inputs) if op.writes or op.counters else self._unifying(compute, inputs)
        if not op.definition.elementwise:
            self._exclude_special_sizes(op, inputs, variables, outputs)
        self._estimate(op, inputs, outputs)
        return outputs

    def _estimate(self, op: Op, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._scope.symbols:
            inputs, outputs = ([_at(x, symbolic.hint) for x in each] for each in (inputs, outputs))
        super()._estimate(op, inputs, outputs)

    def _with_elements_for(self, x: Array, shape: list[Size]) -> Array:
        """Guard that an array can be reshaped, where the sizes alone do not show that."""
        count = math.prod(size for size in shape if size != -1)
        if -1 in shape:
            count *= x.size // count
        spare: Array = x.size - count
        if not isinstance(spare, SymbolicSize) or (
            symbolic.hint(spare) and not symbolic.age(spare)
        ):
            raise Untraceable("cannot be reshaped at these sizes")
        self._scope.guard(spare)
        self._scope.guard(count - x.size)
        return primitives.resize(x.ravel(), [count])

    def _exclude_special_sizes(
        self, op: Op, inputs: list[Array], variables: list[Array], outputs: Sequence[Array]
    ) -> None:
        """Guard against a size of 0 or 1 if the op would then raise, or give another shape.

        A kernel cannot do so itself, since no symbolic size is ever equal to a number.
        """
        sizes = [size for x in inputs for size in (*x.shape, *(x.flat if type(x) is Sizes else ()))]
        symbols = {each for size in sizes for each in symbolic.symbols_in(size)}
        replaced = (each for each in self._scope.symbols if each.alias is not None)
        tied = {s for each in replaced for size in each.operands for s in symbolic.symbols_in(size)}
        for symbol in symbols if symbols.isdisjoint(tied) else ():
            for special in range(symbol.low, _GENERIC) if not symbol.function else ():

                def value(size: Size, symbol: Symbol = symbol, special: int = special) -> int:
                    def value_of(each: Symbol) -> int:
                        return special if each is symbol else each.hint

                    return symbolic.evaluate(size, value_of, symbolic.ON_NUMBERS)

                given = [_at(x, value) for x in inputs]
                try:
                    shapes = op.infer([x.shape for x in given], given, variables)
                    pairs = zip(shapes, (_at(x, value).shape for x in outputs))
                    is_alike = all(shape_rules.compatible(*pair) for pair in pairs)
                except errors.OpError:
                    is_alike = False
                if not is_alike:
                    symbol.low = special + 1

    def _as_sizes(self, value: Value, x: Array) -> Array:
        """Make a symbol of each traced integer that a shape is made from."""
        if not (isinstance(x, jax.core.Tracer) and is_size(value) and value.tensor is not None):
            return x
        if is_symbolic(x) or x.size > LONGEST_SHAPE:
            return x
        if id(x) not in self._converted:
            known = self._partial.get(id(x), (x, [None] * x.size))[1]
            sizes = [
                self.size(x.ravel()[at], (value.tensor, at)) if size is None else size
                for at, size in enumerate(known)
            ]
            self._converted[id(x)] = x, shape_arithmetic.array(sizes, x.dtype, x.shape)
        return self._converted[id(x)][1]

    def _settled(self, x: Array) -> Array:
        """Write in their new form the sizes that have been unified, which may be as numbers."""
        if not self._scope.aliases or isinstance(x, ArrayValue):
            return x
        if type(x) is Sizes:
            return shape_arithmetic.array([size + 0 for size in x.flat], x.declared, x.shape)
        shape = [size + 0 for size in x.shape]
        return (
            x if list(map(hash, shape)) == list(map(hash, x.shape)) else primitives.resize(x, shape)
        )


def _hint(typical: float) -> int:
    return _GENERIC if typical == math.inf else max(int(typical), _GENERIC)


def _at(x: Array, value: Callable[[Size], int]) -> Array:
    """Give a stand-in for an array, with a number in place of each symbolic size."""
    if type(x) is Sizes:
        return np.array(list(map(value, x.flat)), x.declared).reshape(x.shape)
    if isinstance(x, jax.core.Tracer | Packed):
        return jax.ShapeDtypeStruct([max(value(size), 0) for size in x.shape], x.dtype)
    return x
