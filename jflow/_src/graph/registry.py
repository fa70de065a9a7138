"""The tables that give each op type its kernel, shape rule and gradient."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from jflow._src.graph import errors, shape_rules
from jflow._src.graph.signatures import exists, signature

if TYPE_CHECKING:
    from jflow._src.graph.operation import Operation

Function = TypeVar("Function", bound=Callable[..., Any])

# These say where or how carefully an op runs, and never change what it computes.
_HINTS = frozenset(["use_locking", "use_cudnn_on_gpu", "container", "shared_name"])


@dataclasses.dataclass(frozen=True)
class Kernel:
    """How to run one op type. `kernel` describes the fields."""

    function: Callable[..., Any]
    shape: Callable[..., Any]
    concrete: Collection[str] | Callable[[Operation], Collection[str]] = ()
    host: bool = False
    jax_only: bool = False
    stateful: bool | None = None
    state: Callable[[Operation], Any] | None = None
    writes: Collection[str] = ()
    refs: Collection[str] = ()
    peeks: bool = False
    shape_only: bool = False
    flows: bool = False
    takes_dead: bool = False
    blocks: bool = False
    unblocks: bool = False
    ignores: Collection[str] = ()
    flops: Callable[..., float] | None = None


KERNELS: dict[str, Kernel] = {}
SPECIALIZERS: dict[str, Callable[..., Any]] = {}
_OWN_GRADIENTS: dict[str, Callable[..., Any] | None] = {}
_PROGRAM_GRADIENTS: dict[str, Callable[..., Any] | None] = {}
GRADIENTS = collections.ChainMap(_PROGRAM_GRADIENTS, _OWN_GRADIENTS)


def kernel(
    *op_types: str, shape: Callable[..., Any] = shape_rules.unknown, **traits: Any
) -> Callable[[Function], Function]:
    """Register `function(cx, *inputs, **attributes)` as the kernel of `op_types`.

    A list input arrives as a list. The function's keyword-only parameters name the attributes that
    it wants; the name `op` gives the operation itself. It returns one array, or a flat sequence
    for an op with several outputs or a list of them, in exactly the dtypes that the op declares.

    Args:
      shape: the shape rule, called like the kernel but without `cx`; see `shape_rules.py`. With
        several outputs it returns a list, or one shape for them all.
      concrete: the inputs that must be NumPy values even while tracing (a shape, an axis, `k`),
        or a function from the op to their names.
      host: there is only a NumPy body, as for I/O or an output whose shape depends on values. An op
        on strings or resources needs no such mark.
      jax_only: there is only a JAX body, which the interpreter jits alone.
      stateful: overrides the signature, for an op like ReadFile that must run every time.
      state: gives the first value of a private variable, such as a random op's counter, in each
        session. The kernel receives its `Ref` after `cx`.
      writes: resource inputs that are variables which the op changes. They arrive as `Ref`s, as
        every `ref` input does without being listed.
      refs: inputs that arrive as `Ref`s but are not changed.
      peeks: the op reads only a small part of its first input, and costs only that.
      shape_only: the result depends on the shapes of the inputs and not on their values.
      flows: the op works on the values that TensorArray flows carry, in both tiers.
      takes_dead: the op runs unless all its inputs are `DEAD`, where any other needs all alive.
      blocks: the op may wait for another, so the rest of its run must be able to go on without it.
      unblocks: another op may be waiting for this one. See `runtime/overlap.py`.
      ignores: attributes that cannot change the result. Any other that neither the kernel nor a
        dtype accounts for is refused unless it has its default value.
      flops: estimates the arithmetic of a heavy op from `(*inputs, outputs, **attributes)`.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            assert op_type not in KERNELS, f"{op_type} has two kernels"
            KERNELS[op_type] = Kernel(function, shape, **traits)
        return function

    return register


def specialize(*op_types: str) -> Callable[[Function], Function]:
    """Register a way for the interpreter to repeat a pure op without the kernel's overhead.

    `rule(*inputs, **attributes)` sees the inputs of one run. For others of the same shapes and
    concrete values, it returns a function of only the inputs that are not concrete, in a flat
    list, which gives the kernel's result bit for bit. It may also return `passed_on`, or None.
    """

    def register(rule: Function) -> Function:
        SPECIALIZERS.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def passed_on(value: Any) -> Any:
    """The specialized form of an op that changes nothing, which the interpreter then skips."""
    return value


def gradient(*op_types: str) -> Callable[[Function], Function]:
    """Register `rule(op, *output_gradients)`, which builds a gradient (or None) for each input."""

    def register(rule: Function) -> Function:
        for op_type in op_types:
            _add_gradient(op_type, rule)
        return rule

    return register


def no_gradient(*op_types: str) -> None:
    """Say that gradients stop at these ops. For an op with no entry, asking is an error."""
    for op_type in op_types:
        _add_gradient(op_type, None)


def _add_gradient(op_type: str, rule: Callable[..., Any] | None) -> None:
    assert op_type not in _OWN_GRADIENTS, f"{op_type} has two gradients"
    _OWN_GRADIENTS[op_type] = rule


def gradient_name(op: Operation) -> str:
    """Give the key of an op's rule in `GRADIENTS`, which `gradient_override_map` may have set."""
    return op._attrs.get("_gradient_op_type", op.type)


class RegisterGradient:
    """A decorator that names a program's gradient rule, for `Graph.gradient_override_map`.

    The name may also be that of an op for which TensorFlow has no rule, even if jflow has one.
    """

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"A gradient is registered under a string, not {op_type!r}.")
        self._name = op_type

    def __call__(self, f: Any) -> Any:
        name = self._name
        if name in _PROGRAM_GRADIENTS or (exists(name) and signature(name).has_gradient):
            raise KeyError(f"A gradient named '{name}' is registered already. Choose a new name.")
        _PROGRAM_GRADIENTS[name] = f
        return f


def not_differentiable(op_type: str) -> None:
    RegisterGradient(op_type)(None)


def is_stateful(op: Operation) -> bool:
    override = KERNELS[op.type].stateful if op.type in KERNELS else None
    return op._signature.stateful if override is None else override


def keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """Name the keyword-only parameters of a kernel or rule."""
    if isinstance(function, functools.partial):
        return tuple(name for name in keywords(function.func) if name not in function.keywords)
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


def bind(function: Callable[..., Any], op: Operation) -> Callable[..., Any]:
    """Give `function` the attributes of `op` that it asks for.

    One function may serve op types whose attributes differ, by giving those a default.
    """
    names = keywords(function)
    if not names:
        return function
    attrs = op._attrs
    given = {n: op if n == "op" else attrs[n] for n in names if n == "op" or n in attrs}
    return functools.partial(function, **given)


def find_kernel(op: Operation) -> Kernel:
    """Return the kernel that computes exactly this op, or raise."""
    if op.type not in KERNELS:
        raise errors.NotFoundError(None, None, f"cannot run: jflow has no kernel for {op.type}.")
    for name in _unread_attributes(op.type):
        if op._attrs[name] != op._signature.attributes[name].default:
            message = f"cannot run: jflow does not support {name}={op._attrs[name]!r}."
            raise errors.UnimplementedError(None, None, message)
    return KERNELS[op.type]


@functools.cache
def _unread_attributes(op_type: str) -> list[str]:
    found, declared = KERNELS[op_type], signature(op_type)
    names = keywords(found.function)
    if "op" in names:
        return []
    read = {*names, *keywords(found.shape), *found.ignores, *_HINTS, *declared.inferred}
    return [
        name
        for name, attribute in declared.attributes.items()
        if name not in read and "type" not in attribute.kind
    ]
