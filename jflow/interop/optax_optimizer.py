"""`tf.train.OptaxOptimizer`: any gradient transformation of optax, with its state in variables."""

from __future__ import annotations

from typing import Any

import jax
import optax

from jflow.graph import raw, scopes
from jflow.graph.context import Array
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.interop import leaves
from jflow.interop.jax_in_graph import jax_op
from jflow.ops import basic
from jflow.ops.variables.variable import Variable
from jflow.train.optimizer import Optimizer


class OptaxOptimizer(Optimizer):
    """The transformation sees a dictionary from each variable's name to its value.

    So a mask can choose by name, and clipping by the global norm sees every gradient. State that
    follows one variable is a slot, named for its path in the state: Adam's are `0/mu` and `0/nu`.

    >>> import optax
    >>> w = tf.Variable(1.0)
    >>> step = tf.train.OptaxOptimizer(optax.sgd(0.25)).minimize(w * w)
    >>> session = tf.Session()
    >>> session.run(tf.global_variables_initializer())
    >>> session.run(step)
    >>> session.run(w)
    np.float32(0.5)
    """

    def __init__(self, transformation: Any, name: str = "Optax") -> None:
        if not (hasattr(transformation, "init") and hasattr(transformation, "update")):
            raise TypeError(
                "OptaxOptimizer takes a gradient transformation such as optax.adam(1e-3), "
                f"not {transformation!r}."
            )
        super().__init__(False, name)
        self._transformation = transformation
        self._states: dict[frozenset[Variable], list[Variable]] = {}

    def _create_slots(self, var_list: list[Any]) -> None:
        for variable in var_list:
            if not isinstance(variable, Variable):
                raise NotImplementedError(f"Only a tf.Variable can be trained, not {variable!r}.")
        if frozenset(var_list) in self._states:
            return
        trained = {variable.op.name: variable for variable in var_list}
        if len(trained) < len(var_list):
            raise ValueError("OptaxOptimizer takes one gradient for each variable. Sum them first.")

        def initial(params: dict[str, Array]) -> Any:
            return jax.tree.map(leaves.to_storage, self._transformation.init(params))

        with scopes.name_scope(f"{self._name}/initial_state", values=var_list) as scope:
            firsts = {name: variable.initialized_value() for name, variable in trained.items()}
            state = jax_op(initial, scope)(firsts)
        self._states[frozenset(var_list)] = [
            self._state_variable(path, value, trained)
            for path, value in jax.tree.leaves_with_path(state)
        ]

    def _state_variable(self, path: Any, value: Tensor, trained: dict[str, Variable]) -> Variable:
        primary = trained.get(getattr(path[-1], "key", "")) if path else None
        if primary is not None and primary.shape == value.shape:
            slot = leaves.name_of(path[:-1]) or "state"
            if self.get_slot(primary, slot) is None:
                return self._get_or_make_slot(primary, value, slot, f"{self._name}/{slot}")
        # Each list of variables that this optimizer trains has a step count of its own.
        group = f"_{len(self._states)}" if self._states else ""
        name = f"{self._name}{group}/{leaves.name_of(path) or 'state'}"
        return self._create_non_slot_variable(value, name, primary or next(iter(trained.values())))

    def _update_variable(self, grad: Any, var: Any) -> tuple[Tensor, Variable]:
        """Only collect the pair: a transformation needs all of them at once."""
        dense = raw.Identity(convert(grad))
        dense.set_shape(var.shape)  # That of a sparse gradient may not be known.
        return dense, var

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        grads = {variable.op.name: grad for grad, variable in update_ops}
        trained = {variable.op.name: variable for _, variable in update_ops}
        state = self._states[frozenset(trained.values())]
        values, new_state = jax_op(self._step, "transform")(grads, state, trained)
        assignments = [variable.assign(value) for variable, value in zip(state, new_state)]
        for name, variable in trained.items():
            constrain = variable.constraint or convert
            assignments.append(variable.assign(constrain(values[name])))
        return basic.group(*assignments, name=name_scope)

    def _step(self, grads: Any, stored: list[Array], params: Any) -> tuple[Any, list[Array]]:
        models, layout = jax.tree.flatten(self._transformation.init(params))
        state = layout.unflatten(map(leaves.from_storage, stored, models))
        updates, state = self._transformation.update(grads, state, params)
        found = map(leaves.to_storage, jax.tree.leaves(state))
        new_state = [jax.numpy.asarray(new, old.dtype) for new, old in zip(found, stored)]
        return optax.apply_updates(params, updates), new_state
