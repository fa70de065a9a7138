"""`cond`, `case` and `switch_case`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from jflow.graph import dtypes, nest, raw, shape_rules, signatures, source, static
from jflow.graph.arguments import renamed
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import EagerTensor, executing_eagerly, is_symbolic
from jflow.graph.operation import Operation
from jflow.graph.regions import Conditional
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control import carried

signatures.declare("CondResult | inputs: N * T | output: T | N: int >= 1; T: type |")

Builder = Callable[[], Any]
Clause = tuple[Any, Builder]

# A `case` with more clauses is one conditional, where TensorFlow nests a `cond` for each.
_MOST_NESTED_CLAUSES = 16
# Each clause's name scope lies in the one before. TensorFlow's stack overflows short of this depth.
_DEEPEST_CLAUSE_SCOPE = 200


def new_conditional(name: str, selector: Tensor, count: int) -> Conditional:
    graph = get_default_graph()
    conditional = Conditional(name, graph._scopes.region, graph._reach(selector, name), count)
    conditional.control_inputs = graph._scopes.control_inputs
    return conditional


def conditional_result(
    conditional: Conditional, values: Sequence[Tensor], name: str = "Merge"
) -> Tensor:
    """Make the tensor that has the value of `values[i]` when branch `i` is taken."""
    graph, inputs = get_default_graph(), []
    for branch, value in zip(conditional.branches, values):
        with graph._inside(branch):
            inputs.append(graph._reach(value, conditional.name))
    attrs = {"N": len(inputs), "T": inputs[0].dtype.base_dtype}
    with graph._inside(conditional.parent):
        op = graph._add_op("CondResult", inputs, attrs, graph._scope_for(name), owner=conditional)
    op.outputs[0]._shape = inputs[0]._shape
    for tensor in inputs[1:]:
        op.outputs[0]._shape = shape_rules.relax(op.outputs[0]._shape, tensor._shape)
    return op.outputs[0]


def _choose(
    scope: str, selector: Tensor, builders: Sequence[Builder], strict: bool, last_first: bool
) -> Any:
    """Build a conditional. The order of building decides the names of its ops and variables."""
    if isinstance(selector, EagerTensor) and executing_eagerly():
        index = int(selector)
        result = builders[index if 0 <= index < len(builders) else -1]()
        return (
            result[0]
            if not strict and type(result) in (list, tuple) and len(result) == 1
            else result
        )
    conditional = new_conditional(scope[:-1], selector, len(builders))
    structures: list[Any] = [None] * len(builders)
    leaves: list[Any] = [None] * len(builders)
    for branch in conditional.branches[:: -1 if last_first else 1]:
        with get_default_graph()._inside(branch):
            result = builders[branch.index]()
            if result is None:
                raise ValueError("Each branch must return a value. Return tf.no_op() for none.")
            if not strict and type(result) in (list, tuple) and len(result) == 1:
                result = result[0]
            structures[branch.index] = result
            leaves[branch.index] = [branch_value(x, branch.index) for x in nest.flatten(result)]
    where = source.describe(source.user_line())
    for other in structures[:-1]:
        try:
            nest.assert_same_structure(structures[-1], other)
        except (TypeError, ValueError) as error:
            message = f"The branches of '{conditional.name}' return different structures."
            raise type(error)(f"{message}{where}\n  {error}") from None
    results = []
    for values in zip(*leaves):
        if len(set(map(carried.kind_of, values))) > 1:
            found = " and ".join(dict.fromkeys(map(carried.kind_of, values)))
            raise ValueError(
                f"The branches of '{conditional.name}' must return the same types, but give "
                f"{found}.{where}\n  Use tf.cast."
            )
        parts = zip(*map(carried.tensors_of, values))
        results += [conditional_result(conditional, part) for part in parts]
    return carried.rebuild(structures[-1], leaves[-1], results)


def branch_value(value: Any, index: int) -> Any:
    """Convert one of a branch's results. An op gives a bool that waits for it."""
    if isinstance(value, Operation):
        with control_dependencies([value]):
            return constant(bool(index), name="control_dependency")
    value = carried.as_carried(value)
    if isinstance(value, IndexedSlices):
        value = IndexedSlices(*map(convert, value._components()))
    return value


def cond(
    pred: TensorLike,
    true_fn: Builder | None = None,
    false_fn: Builder | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Builder | None = None,
    fn2: Builder | None = None,
) -> Any:
    """Run only the ops that one of two functions builds. What was built outside always runs."""
    builders = [renamed("false_fn", false_fn, "fn2", fn2), renamed("true_fn", true_fn, "fn1", fn1)]
    if not all(map(callable, builders)):
        raise TypeError("true_fn and false_fn must be callable. Write `lambda: tensor`.")
    with name_scope(name, "cond", [pred]) as scope:
        selector = raw.Identity(_predicate(pred), name="pred_id")
        return _choose(scope, selector, builders, strict, last_first=True)


def _predicate(pred: TensorLike) -> Tensor:
    if executing_eagerly() and not is_symbolic(pred):
        return constant(bool(pred))
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool. Use an `if`, or tf.constant(pred).")
    tensor = convert(pred, name="pred")
    if not tensor.dtype.is_bool:
        raise TypeError(f"pred must be bool, but '{tensor.name}' is {tensor.dtype.name}.")
    if shape_rules.size(tensor._shape) not in (None, 1):
        raise ValueError(f"pred must be a scalar, but its shape is {tensor.shape}.")
    return tensor


def smart_constant_value(pred: Any) -> bool | None:
    """Give the value of a predicate if it is known while building."""
    if isinstance(pred, Tensor):
        value = static.constant_value(pred)
        return None if value is None else bool(value)
    if hasattr(pred, "graph"):
        return bool(pred) if executing_eagerly() else None
    if pred in (0, 1):
        return bool(pred)
    raise TypeError(f"pred must be a tensor, a Python bool, 0 or 1, not {pred!r}.")


def smart_cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: Any = None) -> Any:
    """Like `cond`, but build only one branch if the predicate is known."""
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("true_fn and false_fn must be callable.")
    known = smart_constant_value(pred)
    if known is None:
        return cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()


def case(
    pred_fn_pairs: Any,
    default: Builder | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """Take the branch of the first true predicate. A plain dictionary is tried in name order."""
    return _case(pred_fn_pairs, default, exclusive, name, strict, is_smart=False)


def smart_case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, name: str = "smart_case"
) -> Any:
    return _case(pred_fn_pairs, default, exclusive, name, strict=False, is_smart=True)


def case_with(
    cond_fn: Callable[..., object],
    pred_fn_pairs: Sequence[Clause],
    default: Builder | None,
    exclusive: bool,
    name: str,
    allow_python_preds: bool = False,
    strict: bool = False,
) -> Any:
    """Build a `case` for a library's `cond_fn`, which is `cond` unless a predicate is known."""
    return _case(pred_fn_pairs, default, exclusive, name, strict, is_smart=allow_python_preds)


def _case(
    given: Any, default: Any, exclusive: bool, name: str, strict: bool, is_smart: bool
) -> Any:
    if isinstance(given, dict):
        is_ordered = isinstance(given, collections.OrderedDict)
        given = (
            list(given.items()) if is_ordered else sorted(given.items(), key=lambda p: p[0].name)
        )
    if not isinstance(given, list | tuple) or any(len(pair) != 2 for pair in given):
        raise TypeError("pred_fn_pairs must be a list or dictionary of (predicate, function).")
    pairs = list(given)
    if not pairs and default is None:
        raise ValueError("tf.case needs a default or at least one predicate.")
    if not all(callable(function) for _, function in pairs):
        raise TypeError("Each predicate needs a callable. Write `lambda: tensor`.")
    predicates = [predicate for predicate, _ in pairs]
    with name_scope(name, "case", predicates):
        checks = []
        if exclusive:
            count = raw.AddN([raw.Cast(predicate, DstT=dtypes.int32) for predicate in predicates])
            checks.append(raw.Assert(count <= 1, ["More than one predicate is true:", count]))
        if default is None:
            default = functools.partial(_last_resort, *pairs.pop())
        if is_smart:
            pairs, default = _undecided(pairs, default)
        build = _nested_case if len(pairs) <= _MOST_NESTED_CLAUSES else _flat_case
        with control_dependencies(checks):
            return build(pairs, default, strict)


def _undecided(clauses: Sequence[Clause], default: Builder) -> tuple[list[Clause], Builder]:
    """Drop the clauses that are known to be false. One that is known to be true is the default."""
    kept: list[Clause] = []
    for predicate, builder in clauses:
        known = smart_constant_value(predicate)
        if known:
            return kept, builder
        if known is None:
            kept.append((predicate, builder))
    return kept, default


def _nested_case(clauses: Sequence[Clause], default: Builder, strict: bool) -> Any:
    if not clauses:
        return default()
    return cond(*clauses[0], lambda: _nested_case(clauses[1:], default, strict), strict)


def _flat_case(clauses: Sequence[Clause], default: Builder, strict: bool) -> Any:
    """Number the branches from the default up, so that the highest true one is taken.

    Results and the ops of each clause have the names that they would have in a nest.
    """
    graph = get_default_graph()
    with name_scope("cond") as scope:
        index, inner = _highest_true([predicate for predicate, _ in clauses]), scope

        def build(depth: int, builder: Builder) -> Any:
            nonlocal inner
            with graph.name_scope(inner):
                if 0 < depth < min(len(clauses), _DEEPEST_CLAUSE_SCOPE):
                    inner = graph.unique_name("cond") + "/"
            with graph.name_scope(inner):
                return builder()

        in_order = enumerate([*(builder for _, builder in clauses), default])
        builders = [functools.partial(build, *item) for item in in_order]
        return _choose(scope, index, builders[::-1], strict, last_first=True)


def _highest_true(predicates: Sequence[TensorLike]) -> Tensor:
    """Count the predicates down to 1, and give the number of the first true one, or else 0."""
    with name_scope("branch_index"):
        flags = raw.Pack([_as_scalar(_predicate(predicate)) for predicate in predicates])
        numbers = constant(list(range(len(predicates), 0, -1)))
        return raw.Max(raw.Cast(flags, DstT=dtypes.int32) * numbers, 0)


def _as_scalar(predicate: Tensor) -> Tensor:
    if predicate._shape == ():
        return predicate
    return raw.Reshape(predicate, constant([], dtypes.int32))


def _last_resort(predicate: Any, builder: Builder) -> Any:
    # As in TensorFlow, a branch that builds no op escapes the check.
    check = raw.Assert(predicate, ["No predicate of tf.case is true, and it has no default."])
    with control_dependencies([check]):
        return builder()


def switch_case(
    branch_index: Tensor, branch_fns: Any, default: Any = None, name: str = "switch_case"
) -> Any:
    """Take the branch with the given number, or the default (else the last) for any other."""
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, not {branch_index!r}.")
    pairs = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    numbered: dict[int, Any] = dict(enumerate(pairs) if all(map(callable, pairs)) else pairs)
    if not pairs or sorted(numbered) != list(range(len(pairs))):
        raise ValueError(f"The branches must be numbered from 0, without gaps: {sorted(numbered)}.")
    builders = [numbered[index] for index in range(len(pairs))] + [default] * (default is not None)
    with name_scope(name, "case", [branch_index]) as scope:
        index = raw.Identity(branch_index, name="index")
        return _choose(scope, index, builders, strict=True, last_first=False)
