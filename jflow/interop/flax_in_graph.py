"""`flax_layer`: a Flax module in a graph, with a variable for each array of its state."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx, traverse_util

from jflow.graph import raw
from jflow.graph.composite import is_tensor
from jflow.graph.context import Array
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.interop import leaves
from jflow.interop.jax_in_graph import jax_op
from jflow.ops.random import seeds
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.ops.variables.variable import Variable

State = dict[tuple[Any, ...], Array]
"""A module's arrays, by their paths."""


def flax_layer(module: Any, name: str | None = None, *, variables: Any = None) -> FlaxLayer:
    """Wrap an NNX or Linen module so that it can be called on tensors.

    The first call makes the variables, and later calls share them. They start from the arrays that
    an NNX module holds; for a Linen module, from `variables` or else from its `init`. Whatever a
    call changes, such as batch statistics, is assigned whenever its result is computed.

    >>> from flax import nnx
    >>> layer = tf.interop.flax_layer(nnx.Linear(3, 2, rngs=nnx.Rngs(0)))
    >>> layer(tf.placeholder(tf.float32, [None, 3])).shape.as_list()
    [None, 2]
    >>> [variable.op.name for variable in tf.trainable_variables()]
    ['Linear/bias', 'Linear/kernel']
    """
    if isinstance(module, linen.Module):
        return FlaxLayer(_Linen(module, variables), name or type(module).__name__)
    if not isinstance(module, nnx.Module):
        raise TypeError(f"flax_layer takes an instance of an NNX or Linen module, not {module!r}.")
    if variables is not None:
        raise ValueError("`variables` is for Linen. An NNX module holds its own: use nnx.update.")
    return FlaxLayer(_Nnx(module), name or type(module).__name__)


class FlaxLayer:
    def __init__(self, module: _Nnx | _Linen, name: str) -> None:
        self._module, self._name = module, name.lstrip("_")
        self._state: dict[tuple[Any, ...], Variable] | None = None

    @property
    def variables(self) -> list[Variable]:
        return list((self._state or {}).values())

    @property
    def trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.trainable]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = args, kwargs
        if self._state is None:
            self._state = self._make_variables(self._module.initial_state(arguments))
        state, apply = self._state, self._module.applier()
        with name_scope(self._name, values=self.variables):
            changed, draws = _rehearse(apply, state, arguments)
            # The gradient calls the module again, and must see the state that this call saw.
            reads = [raw.Identity(v) if path in changed else v for path, v in state.items()]
            key = _random_words() if draws else None

            def call(values: list[Array], key: Array, arguments: Any) -> Any:
                result, after = apply(dict(zip(state, values)), key, arguments)
                return result, [after[path] for path in changed]

            result, values = jax_op(call, "apply")(reads, key, arguments)
            if not changed:
                return result
            assignments = [state[path].assign(value) for path, value in zip(changed, values)]
            with control_dependencies(assignments):
                return jax.tree.map(raw.Identity, result)

    def _make_variables(self, state: State) -> dict[tuple[Any, ...], Variable]:
        with variable_scope(None, self._name):
            return {
                path: get_variable(
                    leaves.name_of(path),
                    initializer=(array := np.asarray(value)),
                    dtype=array.dtype,
                    trainable=self._module.is_trainable(path),
                )
                for path, value in state.items()
            }


def _random_words() -> Any:
    limits = np.iinfo(np.int32)
    return seeds.build("RandomUniformInt", [2], limits.min, limits.max, seed=None)


def _with_examples(arguments: Any) -> Any:
    """Replace each tensor by zeros, with 1 for any unknown size. Call this while tracing."""

    def example(leaf: Any) -> Any:
        if not is_tensor(leaf):
            return leaf
        tensor = convert(leaf)
        if tensor._shape is None:
            raise ValueError(tensor.op._explain("needs a rank to enter Flax.\nUse set_shape."))
        shape = [1 if size is None else size for size in tensor._shape]
        return jnp.zeros(shape, jax.dtypes.canonicalize_dtype(tensor.dtype._numpy))

    return jax.tree.map(example, arguments)


def _rehearse(
    apply: Callable[..., Any], state: dict[Any, Variable], arguments: Any
) -> tuple[list[Any], bool]:
    """Find which of its arrays a call changes, and whether it needs a random key."""
    changed: list[Any] = []

    def trial(key: Any) -> None:
        before = dict(zip(state, _with_examples(list(state.values()))))
        after = apply(before, key, _with_examples(arguments))[1]
        changed[:] = [path for path in before if after[path] is not before[path]]

    for key in (None, np.zeros(2, np.int32)):
        try:
            jax.eval_shape(functools.partial(trial, key))
            return changed, key is not None
        except flax.errors.InvalidRngError:
            continue
        except Exception:
            break  # Building the op reports it, with the user's line and the real shapes.
    return [], True


class _Nnx:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._first = dict(nnx.to_flat_state(nnx.state(module)))

    def initial_state(self, arguments: Any) -> State:
        return {path: leaves.to_storage(_value(leaf)) for path, leaf in self._first.items()}

    def is_trainable(self, path: Any) -> bool:
        return isinstance(self._first[path], nnx.Param)

    def applier(self) -> Callable[..., Any]:
        """Fix the module's present mode, such as `eval()`, in a function of its arrays."""
        structure, model = nnx.split(self._module)
        models = {path: _value(leaf) for path, leaf in nnx.to_flat_state(model)}

        def apply(state: State, key: Any, arguments: Any) -> tuple[Any, State]:
            given = {path: leaves.from_storage(state[path], models[path]) for path in models}
            filled = jax.tree.structure(model).unflatten(given.values())
            module = nnx.merge(structure, filled, copy=True)
            result = module(*arguments[0], **arguments[1])
            after = {path: _value(leaf) for path, leaf in nnx.to_flat_state(nnx.state(module))}
            return result, {
                path: state[path] if after[path] is given[path] else leaves.to_storage(after[path])
                for path in given
            }

        return apply


def _value(leaf: Any) -> Array:
    return jax.tree.leaves(leaf)[0]


class _Linen:
    def __init__(self, module: Any, variables: Any) -> None:
        self._module, self._variables = module, variables

    def initial_state(self, arguments: Any) -> State:
        def initialize(key: Array) -> Any:
            args, kwargs = _with_examples(arguments)
            return self._module.init(key, *args, **kwargs)

        variables = self._variables
        if variables is None:
            seed = [number for number in seeds.get_seed(None) if number is not None]
            words = np.random.SeedSequence(seed or None).generate_state(2)
            variables = jax.jit(initialize)(words)
        return traverse_util.flatten_dict(linen.meta.unbox(flax.core.unfreeze(variables)))

    def is_trainable(self, path: Any) -> bool:
        return path[0] == "params"

    def applier(self) -> Callable[..., Any]:
        def apply(state: State, key: Any, arguments: Any) -> tuple[Any, State]:
            # Flax gives the key for "params" to any stream that has none, such as "dropout".
            rngs = None if key is None else {"params": key.astype(np.uint32)}
            mutable = sorted({path[0] for path in state} - {"params"})
            variables, (args, kwargs) = traverse_util.unflatten_dict(state), arguments
            result, after = self._module.apply(
                variables, *args, rngs=rngs, mutable=mutable, **kwargs
            )
            return result, state | traverse_util.flatten_dict(after)

        return apply
