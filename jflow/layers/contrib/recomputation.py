"""tf.contrib's ways of trading arithmetic for memory: `recompute_grad` and reversible blocks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import arg_scope, current_arg_scope
from jflow.layers.scoped import ScopedLayer
from jflow.ops.gradients.accumulation import Gradient, total
from jflow.ops.gradients.custom import custom_gradient
from jflow.ops.gradients.recomputation import after_gradients, partial_gradients, recomputed
from jflow.ops.variables.scope import get_variable_scope, variable_scope
from jflow.ops.variables.variable import Variable

Function = Callable[..., object]
Residual = Callable[..., Tensor]


def recompute_grad(
    fn: Function | None = None, use_data_dep: object = None, tupleize_grads: bool = False
) -> Function:
    """Like `tf.recompute_grad`, but `fn` keeps its `arg_scope` and may take `is_recomputing`.

    The options change nothing: the order that they ask for always holds.
    """
    if fn is None:
        return recompute_grad
    if inspect.isfunction(fn):
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
            if isinstance(cell.cell_contents, Tensor | Variable):
                raise ValueError(
                    f"'{fn.__name__}' closes over the tensor or variable `{name}`, so "
                    "recompute_grad could lose its gradient. Pass it as an argument."
                )
    first = again = fn
    if "is_recomputing" in inspect.signature(fn).parameters:
        first, again = (functools.partial(fn, is_recomputing=flag) for flag in (False, True))

    @functools.wraps(fn)
    def decorated(*args: Tensor) -> object:
        for arg in args:
            if not isinstance(arg, Tensor):
                raise ValueError(f"Under recompute_grad each argument is a Tensor, not {arg!r}.")
        return recomputed(first, arg_scope(current_arg_scope())(again))(*args)

    return decorated


class RevBlock(ScopedLayer):
    """Layers of `y1 = x1 + f(x2)` and `y2 = x2 + g(y1)`, whose inputs follow from their outputs.

    So the gradient keeps only the block's results (Gomez et al., 2017). `f` and `g` are functions,
    or a list with one for each layer. One that has side inputs takes their list as well.
    """

    def __init__(
        self,
        f: Residual | list[Residual],
        g: Residual | list[Residual],
        num_layers: int = 1,
        f_side_input: Sequence[Tensor] | None = None,
        g_side_input: Sequence[Tensor] | None = None,
        use_efficient_backprop: bool = True,
        name: str = "revblock",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.f, self.g = (
            each if isinstance(each, list) else [each] * num_layers for each in (f, g)
        )
        if not len(self.f) == len(self.g) == num_layers:
            raise AssertionError(f"A list f or g needs a function for each of {num_layers} layers.")
        self.num_layers = num_layers
        self.f_side_input, self.g_side_input = list(f_side_input or ()), list(g_side_input or ())
        self._use_efficient_backprop = use_efficient_backprop

    def forward(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
        return self.apply([x1, x2])

    def backward(self, y1: Tensor, y2: Tensor) -> tuple[Tensor, Tensor]:
        return self.apply([y1, y2], forward=False)

    def call(self, inputs: Sequence[Tensor], forward: bool = True) -> tuple[Tensor, Tensor]:
        scope, sides = get_variable_scope(), [*self.f_side_input, *self.g_side_input]
        known = len(scope.global_variables())
        if not forward:
            outputs = self._undone(*inputs, *sides)
        elif self._use_efficient_backprop:
            outputs = custom_gradient(self._with_gradient)(*inputs, *sides)
        else:
            outputs = self._done(*inputs, *sides)
        for variable in scope.global_variables()[known:]:
            kept = self._trainable_weights if variable.trainable else self._non_trainable_weights
            kept.append(variable)
        return outputs

    # Each layer is two steps. A step turns (a, b) into (b, a + residual(b)).

    def _residual(self, step: int, x: Tensor, sides: Sequence[Tensor]) -> Tensor:
        layer, is_second = divmod(step, 2)
        count = len(self.f_side_input)
        own = sides[count:] if is_second else sides[:count]
        function = (self.g if is_second else self.f)[layer]
        with variable_scope(f"revlayer_{layer}/{'fg'[is_second]}", use_resource=True):
            return function(x, list(own)) if own else function(x)

    def _done(self, a: Tensor, b: Tensor, *sides: Tensor) -> tuple[Tensor, Tensor]:
        for step in range(2 * self.num_layers):
            a, b = b, a + self._residual(step, b, sides)
        return a, b

    def _undone(self, a: Tensor, b: Tensor, *sides: Tensor) -> tuple[Tensor, Tensor]:
        for step in reversed(range(2 * self.num_layers)):
            a, b = b - self._residual(step, a, sides), a
        return a, b

    def _with_gradient(self, *inputs: Tensor) -> tuple[tuple[Tensor, Tensor], Function]:
        outputs, sides, defaults = self._done(*inputs), inputs[2:], current_arg_scope()

        def grad(for_a: Tensor, for_b: Tensor, variables: Sequence[Variable] = ()) -> object:
            a, b = outputs
            terms: list[list[Gradient]] = [[] for _ in (*sides, *variables)]
            for step in reversed(range(2 * self.num_layers)):
                (a, *given), (for_a, for_b) = after_gradients([a, *sides], [for_a, for_b])
                with arg_scope(defaults), variable_scope(self._scope, reuse=True):
                    residual = self._residual(step, a, given)
                through, *others = partial_gradients([residual], [for_b], [a, *given], variables)
                for each, found in zip(terms, others):
                    each += [] if found is None else [found]
                a, b = b - residual, a
                for_a, for_b = for_b, for_a if through is None else for_a + through
            sums = [total(each) if each else None for each in terms]
            for_inputs = [for_a, for_b, *sums[: len(sides)]]
            return (for_inputs, sums[len(sides) :]) if variables else for_inputs

        return outputs, grad


def rev_block(
    x1: Tensor,
    x2: Tensor,
    f: Residual | list[Residual],
    g: Residual | list[Residual],
    num_layers: int = 1,
    f_side_input: Sequence[Tensor] | None = None,
    g_side_input: Sequence[Tensor] | None = None,
    is_training: bool = True,
) -> tuple[Tensor, Tensor]:
    reuse = get_variable_scope().reuse
    block = RevBlock(f, g, num_layers, f_side_input, g_side_input, is_training, _reuse=reuse)
    return block.forward(x1, x2)
