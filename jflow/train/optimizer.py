"""`tf.train.Optimizer`, the base class of jflow's optimizers and of those that programs write."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from jflow.eager.tape import GradientTape
from jflow.graph import dtypes, nest, raw
from jflow.graph.composite import IndexedSlices, convert_to_tensor_or_indexed_slices
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import (
    colocate_with,
    control_dependencies,
    get_collection,
    get_collection_ref,
    init_scope,
    name_scope,
)
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.arrays.gathering import summed_by_row
from jflow.ops.gradients import backprop
from jflow.ops.variables.variable import Variable
from jflow.train import slots

Update = TypeVar("Update")
Method = TypeVar("Method", bound=Callable[..., object])


def across_replicas(apply_gradients: Method) -> Method:
    """Have the replicas of a strategy call a method once, on the sums of their gradients."""

    @functools.wraps(apply_gradients)
    def apply(
        self: object, grads_and_vars: Iterable[Any], *args: object, **kwargs: object
    ) -> object:
        replica = get_default_graph()._scopes.replica
        if replica is None:
            return apply_gradients(self, grads_and_vars, *args, **kwargs)
        return replica._apply_gradients(
            grads_and_vars, lambda pairs: apply_gradients(self, pairs, *args, **kwargs)
        )

    return cast(Method, apply)


class UpdateRule:
    """The state of an optimizer, and how it updates one variable.

    GPflow wants `Optimizer` to be the first base of each of `tf.train`'s. A class that is listed
    after it can still override what is here.
    """

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name, which its slots are named after.")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Any, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Graph | None], Variable] = {}

    def get_name(self) -> str:
        return self._name

    # State

    def get_slot(self, var: Any, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(_var_key(var))

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """List this optimizer's own variables in the default graph, by name."""
        owned = [*self._non_slot_variables()]
        owned += [slot for named in self._slots.values() for slot in named.values()]
        return sorted((v for v in owned if v.graph is get_default_graph()), key=lambda v: v.name)

    def _slot_dict(self, slot_name: str) -> dict[Any, Variable]:
        return self._slots.setdefault(slot_name, {})

    def _slot(self, var: Any, slot_name: str, create: Callable[..., Any], *args: Any) -> Variable:
        named, key = self._slot_dict(slot_name), _var_key(var)
        if key not in named:
            named[key] = create(var, *args)
        return named[key]

    def _get_or_make_slot(self, var: Any, val: Tensor, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, slots.create_slot, val, op_name)

    def _get_or_make_slot_with_initializer(
        self, var: Any, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        create = slots.create_slot_with_initializer
        return self._slot(var, slot_name, create, initializer, shape, dtype, op_name)

    def _zeros_slot(self, var: Any, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, slots.create_zeros_slot, op_name)

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Any
    ) -> Variable:
        graph = colocate_with.graph
        if (name, graph) not in self._non_slot_dict:
            resource = slots.is_resource(colocate_with)
            with graph.colocate_with(colocate_with):
                variable = Variable(initial_value, False, name=name, use_resource=resource)
            self._non_slot_dict[name, graph] = variable
        return self._non_slot_dict[name, graph]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable | None:
        return self._non_slot_dict.get((name, graph))

    def _non_slot_variables(self) -> Iterable[Variable]:
        return self._non_slot_dict.values()

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _assert_valid_dtypes(self, tensors: Iterable[Any]) -> None:
        valid = self._valid_dtypes()
        for tensor in tensors:
            if tensor.dtype.base_dtype not in valid:
                raise ValueError(
                    f"Invalid type {tensor.dtype.base_dtype.name} for '{tensor.name}'. A loss and "
                    f"its variables must be {', '.join(sorted(dtype.name for dtype in valid))}."
                )

    # For subclasses to override

    def _valid_dtypes(self) -> set[DType]:
        return {dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64}

    def _create_slots(self, var_list: list[Any]) -> None:
        pass

    def _prepare(self) -> None:
        pass

    def _apply_dense(self, grad: Tensor, var: Any) -> Any:
        raise self._missing("_apply_dense")

    def _resource_apply_dense(self, grad: Tensor, handle: Any) -> Any:
        raise self._missing("_resource_apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Any) -> Any:
        """Apply a gradient in which no index is repeated."""
        raise self._missing("_apply_sparse")

    def _resource_apply_sparse(self, grad: Tensor, handle: Any, indices: Tensor) -> Any:
        raise self._missing("_resource_apply_sparse")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Any) -> Any:
        values, indices = _deduplicate_indexed_slices(grad.values, grad.indices)
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, handle: Any, indices: Tensor
    ) -> Any:
        values, indices = _deduplicate_indexed_slices(grad, indices)
        return self._resource_apply_sparse(values, handle, indices)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return basic.group(*update_ops, name=name_scope)

    def _missing(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} needs to define {method}.")


class Optimizer(UpdateRule):
    """Builds the ops that train variables.

    A subclass makes its state in `_create_slots` and its constants in `_prepare`, then returns an
    update op from `_apply_dense` and `_apply_sparse`, or from their `_resource_` counterparts for
    resource variables. `_finish` may add work that follows all the updates.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """Return an op that takes one step down the gradient of `loss`."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        if all(grad is None for grad, _ in pairs):
            raise ValueError(no_gradients(variable for _, variable in pairs))
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """List (gradient, variable) pairs, with None for a variable that `loss` does not use."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(
                "gate_gradients must be Optimizer.GATE_NONE, GATE_OP or GATE_GRAPH, "
                f"not {gate_gradients!r}."
            )
        if (replica := get_default_graph()._scopes.replica) is not None:
            loss = replica._loss_to_differentiate(loss)
        if executing_eagerly_outside_functions() and (callable(loss) or executing_eagerly()):
            return _by_tape(loss, var_list, grad_loss)
        only_used = callable(loss) and var_list is None
        loss = self._call_if_callable(loss)
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        if var_list is None:
            keys = GraphKeys.TRAINABLE_VARIABLES, GraphKeys.TRAINABLE_RESOURCE_VARIABLES
            var_list = [get_collection(key) for key in keys]
        variables = [_trainable(variable) for variable in nest.flatten(var_list)]
        if not variables:
            raise ValueError("No variables to optimize: var_list is empty, or none is trainable.")
        grads = backprop.as_patched()(
            loss,
            variables,
            grad_ys=grad_loss,
            gate_gradients=gate_gradients == self.GATE_OP,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        if gate_gradients == self.GATE_GRAPH:
            grads = basic.tuple_(grads)
        pairs = list(zip(grads, variables))
        used = [(grad, variable) for grad, variable in pairs if grad is not None]
        self._assert_valid_dtypes([v for _, v in used if v.dtype != dtypes.resource])
        return used if only_used else pairs

    @across_replicas
    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        """Return an op that applies each gradient and then adds one to `global_step`."""
        given = list(grads_and_vars)
        if not given:
            raise ValueError("No variables provided. A zip object can be used only once.")
        pairs = [(_as_gradient(grad), _trainable(var)) for grad, var in given if grad is not None]
        if not pairs:
            raise ValueError(no_gradients(variable for _, variable in given))
        with init_scope():
            self._create_slots([variable for _, variable in pairs])
        with name_scope(name, self._name) as scope:
            self._prepare()
            updates = []
            for grad, variable in pairs:
                with name_scope(f"update_{variable.op.name}"), colocate_with(variable):
                    updates.append(self._update_variable(grad, variable))
            step = self._finish(updates, scope if global_step is None else "update")
            if global_step is not None:
                with control_dependencies([step]), colocate_with(global_step):
                    step = _increment(global_step, scope)
        if executing_eagerly_outside_functions():
            return step
        step = step.op if isinstance(step, Tensor) else step
        if step not in (train_ops := get_collection_ref(GraphKeys.TRAIN_OP)):
            train_ops.append(step)
        return step

    def _update_variable(self, grad: Any, var: Any) -> Any:
        require_variable(var)
        resource = slots.is_resource(var)
        if isinstance(grad, IndexedSlices):
            refuse_constraint(var)
            grad = grad._terms
            if resource:
                return self._resource_apply_sparse_duplicate_indices(grad.values, var, grad.indices)
            return self._apply_sparse_duplicate_indices(grad, var)
        update = (self._resource_apply_dense if resource else self._apply_dense)(grad, var)
        return constrained(var, update)


def require_variable(var: Tensor | Variable) -> None:
    if not isinstance(var, Variable):
        raise NotImplementedError(
            f"Trying to update a Tensor, '{var.name}'. Only a tf.Variable can be trained."
        )


def refuse_constraint(var: Variable) -> None:
    if var.constraint is not None:
        raise RuntimeError(
            f"Cannot use a constraint function on '{var.name}', whose gradient is sparse. "
            "Pass the gradient through tf.convert_to_tensor."
        )


def constrained(var: Variable, update: Update) -> Update | Tensor:
    """Follow `update` with the variable's constraint, if it has one."""
    if var.constraint is None:
        return update
    with control_dependencies([update]):
        return var.assign(var.constraint(var))


def _deduplicate_indexed_slices(values: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    summed = summed_by_row(IndexedSlices(values, indices))
    return summed.values, summed.indices


def _var_key(var: Any) -> tuple[Graph, str | Operation]:
    """An eager variable's name may be another's too."""
    return var.graph, var.handle.op if var.graph._is_eager else var.op.name


def _by_tape(loss: Any, var_list: Any, grad_loss: Any) -> list[tuple[Any, Any]]:
    if not callable(loss):
        raise RuntimeError(
            "`loss` must be a function when eager execution is enabled. Pass `lambda: loss`, or "
            "give apply_gradients the gradients of a tf.GradientTape."
        )
    with GradientTape() as tape:
        tape.watch(var_list or ())
        value = loss()
    variables = nest.flatten(tape.watched_variables() if var_list is None else var_list)
    return list(zip(tape.gradient(value, variables, grad_loss), variables))


def _trainable(variable: Any) -> Any:
    if not isinstance(variable, Variable | Tensor):
        raise TypeError(f"An optimizer trains variables, not {variable!r}.")
    return variable


def _as_gradient(grad: Any) -> Any:
    try:
        return convert_to_tensor_or_indexed_slices(grad)
    except TypeError:
        raise TypeError(f"A gradient is a Tensor, IndexedSlices or None, not {grad!r}.") from None


def no_gradients(variables: Iterable[Any]) -> str:
    return (
        f"No gradients provided for any variable: {[variable.name for variable in variables]}. "
        "The loss does not depend on them, or only through ops that have no gradient, such as "
        "tf.argmax, tf.round or a cast to an integer."
    )


def _increment(step: Any, name: str) -> Any:
    if slots.is_resource(step):
        return raw.AssignAddVariableOp(step.handle, step.dtype._numpy.type(1), name=name)
    return raw.AssignAdd(step, 1, name=name)
