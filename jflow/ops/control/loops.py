"""`while_loop`, and the ops through which values enter and leave a loop."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, nest, raw, shape_rules, shapes, signatures, source
from jflow.graph.composite import IndexedSlices, SparseTensor, is_tensor
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, is_symbolic
from jflow.graph.regions import Loop
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control import carried
from jflow.ops.ragged.spec import RaggedTensorSpec
from jflow.ops.ragged.tensor import RaggedTensor

signatures.declare("LoopVariable | first: T, next: T | value: T | T: type |")
signatures.declare("LoopResult | variable: T | value: T | T: type |")
signatures.declare("LoopHistory | value: T | history: float32 | T: type |")
signatures.declare("LoopTrips |  | count: int32 |  |")


def add_variable(loop: Loop, first: Tensor, shape: Shape, name: str = "Merge") -> Tensor:
    """Give a loop a variable. It keeps its value unless `set_next` says otherwise."""
    graph = get_default_graph()
    with graph._inside(loop.parent):
        first = graph._reach(first, loop.name)
    with graph._inside(loop):
        attrs = {"T": first.dtype.base_dtype}
        op = graph._add_op("LoopVariable", [first], attrs, graph._scope_for(name), owner=loop)
    op.outputs[0]._shape = shape
    loop.variables.append(op)
    return op.outputs[0]


def set_next(variable: Tensor, value: Tensor) -> None:
    op = variable.op
    with op.graph._inside(op._owner):
        op.inputs = (op.inputs[0], op.graph._reach(value, op.name))
    op.inputs[1]._consumers.append(op)


def output(loop: Loop, op_type: str, inside: Tensor | None, name: str) -> Tensor:
    """Make a `LoopResult`, `LoopHistory` or `LoopTrips`."""
    graph = get_default_graph()
    inputs, attrs = ([], {}) if inside is None else ([inside], {"T": inside.dtype.base_dtype})
    with graph._inside(loop.parent):
        op = graph._add_op(op_type, inputs, attrs, graph._scope_for(name), owner=loop)
    op.outputs[0]._shape = inputs[0]._shape if op_type == "LoopResult" else ()
    return op.outputs[0]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeat `body` while `cond` holds. Trips never overlap, whatever `parallel_iterations`.

    >>> tf.Session().run(tf.while_loop(lambda x: x < 100, lambda x: x * 3, [1]))
    np.int32(243)
    """
    if not (callable(cond) and callable(body)):
        raise TypeError("cond and body must be callable.")
    if not nest.is_sequence(loop_vars) or not loop_vars:
        raise ValueError("loop_vars must be a list or tuple with at least one variable in it.")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")
    if executing_eagerly() and not any(map(is_symbolic, nest.flatten(loop_vars))):
        return _loop_eagerly(cond, body, loop_vars, maximum_iterations, return_same_structure)
    with name_scope(name, "while", nest.flatten(loop_vars)) as scope:
        graph = get_default_graph()
        loop = Loop(scope[:-1], graph._scopes.region, back_prop)
        loop.control_inputs = graph._scopes.control_inputs
        leaves = [carried.as_carried(leaf) for leaf in nest.flatten(loop_vars)]
        invariants = _invariants(loop_vars, leaves, shape_invariants)
        firsts = carried.flatten(leaves)
        is_within_limit = None if maximum_iterations is None else _limit(loop, maximum_iterations)
        variables = [add_variable(loop, *pair) for pair in zip(firsts, invariants)]
        with graph._inside(loop):
            predicate = _predicate(cond(*carried.rebuild(loop_vars, leaves, variables)))
            if is_within_limit is not None:
                predicate = raw.LogicalAnd(is_within_limit, predicate)
            loop.predicate = graph._reach(predicate, loop.name)
            # The body gets tensors of its own, on which it may call set_shape.
            result = body(*carried.rebuild(loop_vars, leaves, map(raw.Identity, variables)))
            result, leaves = _next_values(loop, loop_vars, leaves, result)
        for variable, value in zip(variables, carried.flatten(leaves)):
            _check_next(loop, variable, value)
            set_next(variable, value)
        lasts = [output(loop, "LoopResult", variable, "Exit") for variable in variables]
    final = carried.rebuild(result, leaves, lasts)
    if maximum_iterations is not None:
        return final[0] if len(loop_vars) == 1 and not return_same_structure else final
    return final[0] if len(lasts) == 1 and not return_same_structure else final


def _loop_eagerly(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    values: Any,
    maximum: TensorLike,
    keeps_structure: bool,
) -> Any:
    is_single, is_bare = len(values) == 1, False
    for _ in itertools.count() if maximum is None else range(int(maximum)):
        if not cond(*values):
            break
        result = body(*values)
        is_bare = is_single and not (isinstance(result, list | tuple) and _matches(values, result))
        result = [result] if is_bare else result
        nest.assert_same_structure(list(values), list(result), check_types=False)
        values = result
    values = nest.map_structure(carried.as_carried, values)
    is_bare = is_bare or (is_single and maximum is not None)
    return values[0] if is_bare and not keeps_structure else values


def _invariants(loop_vars: Any, leaves: list[Any], given: Any) -> list[Shape]:
    if given is None:
        return [shape for leaf in leaves for shape in _own_invariants(leaf)]
    if len(loop_vars) == 1 and not nest.is_sequence(given):
        given = [given]
    found: list[Shape] = []
    for leaf, invariant in zip(leaves, nest.flatten_up_to(loop_vars, given, check_types=False)):
        shape = shapes.to_shape(getattr(invariant, "shape", invariant))
        if isinstance(leaf, SparseTensor):
            rank = shape[0] if shape and len(shape) == 1 else None
            found += [(None, rank), (None,), (rank,)]
        elif isinstance(leaf, RaggedTensor):
            found += RaggedTensorSpec(shape, leaf.dtype, leaf.ragged_rank)._component_shapes()
        elif isinstance(leaf, IndexedSlices):
            found += [shape, shape and shape[:1], (None,)][: len(leaf._components())]
        elif isinstance(leaf, Tensor):
            if not _fits(leaf._shape, shape):
                raise ValueError(
                    f"The shape invariant {show(shape)} does not cover '{leaf.name}', which enters "
                    f"the loop with shape {show(leaf._shape)}."
                )
            found.append(shape)
        else:
            found.append(())
    return found


def _own_invariants(leaf: Any) -> list[Shape]:
    if isinstance(leaf, RaggedTensor):
        return _invariants([leaf], [leaf], [leaf.shape])
    return [tensor._shape for tensor in carried.tensors_of(leaf)]


def _fits(shape: Shape, invariant: Shape) -> bool:
    return shapes.relax(shape, invariant) == invariant


def _limit(loop: Loop, maximum: TensorLike) -> Tensor:
    maximum = convert(maximum, name="maximum_iterations")
    if maximum._shape not in (None, ()):
        raise ValueError(f"maximum_iterations must be a scalar, not of shape {maximum.shape}.")
    trips = add_variable(loop, constant(0, maximum.dtype, name="iteration_counter"), ())
    # In TensorFlow the counter takes the first Exit, and programs look up the others by name.
    get_default_graph().unique_name("Exit")
    with get_default_graph()._inside(loop):
        set_next(trips, trips + 1)
        return trips < maximum


def _predicate(value: Any) -> Tensor:
    predicate = convert(value)
    if predicate.dtype.base_dtype is not dtypes.bool:
        raise TypeError(f"A loop's condition must be bool, not {predicate.dtype.name}.")
    if not shape_rules.compatible(predicate._shape, ()):
        raise ValueError(
            f"A loop's condition must be a scalar, but '{predicate.name}' has shape "
            f"{predicate.shape}. Use tf.reduce_all or tf.reduce_any."
        )
    return predicate


def _next_values(loop: Loop, loop_vars: Any, firsts: list[Any], result: Any) -> tuple[Any, Any]:
    """Give what the body returned as one value for each of `loop_vars`, and its leaves."""
    is_bare = len(loop_vars) == 1 and nest.is_sequence(loop_vars[0]) and nest.is_sequence(result)
    if not nest.is_sequence(result) or (is_bare and not _matches(loop_vars, result)):
        result = [result]
    try:
        nest.assert_same_structure(list(loop_vars), list(result))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"The body of '{loop.name}' must return values nested like its loop_vars."
            f"{source.describe(source.user_line())}\n  {error}"
        ) from None
    leaves = []
    for first, leaf in zip(firsts, nest.flatten(result)):
        if isinstance(first, Tensor) and not is_tensor(leaf):
            leaf = convert(leaf, preferred_dtype=first.dtype)
        leaves.append(convert(leaf) if isinstance(first, Tensor) else leaf)
        if not isinstance(first, Tensor) and type(leaves[-1]) is not type(first):
            raise TypeError(f"'{loop.name}' must return a {type(first).__name__}, not {leaf!r}.")
    return result, leaves


def _matches(loop_vars: Any, result: Any) -> bool:
    try:
        nest.assert_same_structure(list(loop_vars), list(result))
    except (TypeError, ValueError):
        return False
    return True


def _check_next(loop: Loop, variable: Tensor, value: Tensor) -> None:
    first = variable.op.inputs[0]
    if value.dtype.base_dtype is not variable.dtype:
        raise TypeError(
            f"'{first.name}' enters the loop '{loop.name}' as {variable.dtype.name}, but the body "
            f"makes it {value.dtype.name}.{source.describe(variable.op._line)}\n  Use tf.cast."
        )
    if not _fits(value._shape, variable._shape):
        raise ValueError(
            f"'{first.name}' enters the loop '{loop.name}' with shape {show(variable._shape)}, but "
            f"has shape {show(value._shape)} after one iteration."
            f"{source.describe(variable.op._line)}\n"
            "  Pass shape_invariants with None for each size that varies, or call set_shape."
        )
