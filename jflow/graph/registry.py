"""The tables that give each op type its kernel, shape rule and gradient."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from jflow.graph import errors, precision, shape_rules
from jflow.graph.context import Context
from jflow.graph.signatures import exists, signature

if TYPE_CHECKING:
    from jflow.graph.operation import Operation

Function = TypeVar("Function", bound=Callable[..., Any])

# These say where or how carefully an op runs, and never change what it computes.
_HINTS = frozenset(["use_locking", "use_cudnn_on_gpu", "container", "shared_name"])


@dataclasses.dataclass(frozen=True, eq=False)
class OpDefinition:
    """What one op type means. Code that cares about a kind of op reads its traits.

    Attributes:
      kernel: computes the op in NumPy and in JAX. See `kernel`.
      shape: the shape rule, called like the kernel but without `cx`; see `shape_rules.py`. With
        several outputs it returns a list, or one shape for them all. Given exact shapes and the
        values of the concrete inputs, each size that it gives must be the real one.
      declared_shape: takes the place of `shape` while the graph is built, for the few ops to which
        TensorFlow gives a vaguer static shape, or another.
      lowerings: special forms, under "numpy", "xla" or the name of a JAX platform.
      flops: estimates the arithmetic of a heavy op from `(*inputs, outputs, **attributes)`.
      ignores: attributes that cannot change the result. Any other that neither the kernel nor a
        dtype accounts for is refused unless it has its default value.

    What XLA needs:
      concrete: the inputs that must be NumPy values even while tracing (a shape, an axis, `k`),
        or a function from the op to their names.
      host: there is only a NumPy body, as for I/O or an output whose shape depends on values. An op
        on strings or resources needs no such mark.
      any_device: yet its kernel takes arrays wherever they are, and leaves its results there.
      bounded: yet a program that pads can trace it: values decide only how many rows its results
        have, and it asks `cx.size` for that number.
      jax_only: there is only a JAX body, which the interpreter jits alone.

    State and effects:
      stateful: overrides the signature, for an op like ReadFile that must run every time.
      state: gives the first value of a private variable, such as a random op's counter, in each
        session. The kernel receives its `Ref` after `cx`.
      writes: resource inputs that are variables which the op changes. They arrive as `Ref`s, as
        every `ref` input does without being listed.
      refs: inputs that arrive as `Ref`s but are not changed.
      assigns: the op replaces a variable by its second input.
      scatters: the op changes only some rows of its variables.
      dequeues: the op takes the next elements of a queue or an iterator.
      read_only: the op is stateful, but only looks at a table, a file or its inputs.
      always_runs: a dataset's function runs the op even if none of its results depend on it.
      allows_saving: the op is stateful, yet TensorFlow will save an iterator whose function has it.
      makes_dataset: the op describes a dataset, and runs none of it.
      may_wait: the op may wait for another, so the rest of its run must be able to go on alone.
      ends_waits: another op may be waiting for this one. See `runtime/overlap.py`.

    What the result is made of:
      elementwise: each element of the one result follows from those at the same place in the
        inputs, which broadcast as in NumPy. The op may still check its values, and Equal and
        NotEqual can be told to give one scalar for shapes that do not broadcast.
      monotonic: 1 for a function that never falls and -1 for one that never rises, if TensorFlow
        makes use of that. See `passes/stabilization.py`.
      forwards: each result is one of the inputs itself, or is dead, apart from Merge's index. Such
        an op has none of the other traits in this group, and its shape rule may still reject.
      reshapes: the result has the elements of the first input, in their order.
      views: NumPy can give each result as a view of one input, where XLA copies. That is the first
        input that is not concrete, which for Split is its second.
      joins: the result is the inputs side by side, which is how programs put a shape together.
      fills: the result repeats a few values, so XLA need not store it.
      peeks: the op reads only a small part of its first input, and costs only that.
      gathers: that part is the slices which its second input names.
      multiplies: the op is a dense product or convolution of its floating-point inputs.
      convolves: the op is a convolution or a transpose of one, with `flops`.
      scans: the op accumulates its first input along the axis that its second names.
      loops_pixels: on images of few channels, NumPy's loop is faster than XLA is on a CPU.
      sums_batch: the positions of the inputs over whose first axis the op sums, when it gives the
        gradient of weights.
      shape_only: the result depends on the shapes of the inputs and not on their values.

    Feeds and control flow:
      flows: the op works on the values that TensorArray flows carry, in both tiers.
      passes_flows: the op takes a flow for a number, and its result is then a flow too.
      placeholder: the op stands for a value that the program feeds.
      gives_dead: the op may give `DEAD` for an output, though all its inputs are alive.
      takes_dead: the op runs unless all its inputs are `DEAD`, where any other needs all alive.
    """

    type: str
    kernel: Callable[..., Any]
    shape: Callable[..., Any] = shape_rules.unknown
    declared_shape: Callable[..., Any] | None = None
    lowerings: dict[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
    flops: Callable[..., float] | None = None
    ignores: Collection[str] = ()
    concrete: Collection[str] | Callable[[Operation], Collection[str]] = ()
    host: bool = False
    any_device: bool = False
    bounded: bool = False
    jax_only: bool = False
    stateful: bool | None = None
    state: Callable[[Operation], Any] | None = None
    writes: Collection[str] = ()
    refs: Collection[str] = ()
    assigns: bool = False
    scatters: bool = False
    dequeues: bool = False
    read_only: bool = False
    always_runs: bool = False
    allows_saving: bool = False
    makes_dataset: bool = False
    may_wait: bool = False
    ends_waits: bool = False
    elementwise: bool = False
    monotonic: int = 0
    forwards: bool = False
    reshapes: bool = False
    views: bool = False
    joins: bool = False
    fills: bool = False
    peeks: bool = False
    gathers: bool = False
    multiplies: bool = False
    convolves: bool = False
    scans: bool = False
    loops_pixels: bool = False
    sums_batch: Collection[int] = ()
    shape_only: bool = False
    flows: bool = False
    passes_flows: bool = False
    placeholder: bool = False
    gives_dead: bool = False
    takes_dead: bool = False


OPS: dict[str, OpDefinition] = {}
_UNDEFINED = OpDefinition("", lambda cx, *inputs: NotImplemented)
_LOWERINGS: dict[str, dict[str, Callable[..., Any]]] = collections.defaultdict(dict)
_OWN_GRADIENTS: dict[str, Callable[..., Any] | None] = {}
_PROGRAM_GRADIENTS: dict[str, Callable[..., Any] | None] = {}
GRADIENTS = collections.ChainMap(_PROGRAM_GRADIENTS, _OWN_GRADIENTS)


def kernel(*op_types: str, **fields: Any) -> Callable[[Function], Function]:
    """Define `op_types` by `function(cx, *inputs, **attributes)` and the fields of `OpDefinition`.

    A list input arrives as a list. The function's keyword-only parameters name the attributes that
    it wants; the name `op` gives the operation itself. It returns one array, or a flat sequence
    for an op with several outputs or a list of them, in exactly the dtypes that the op declares.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            assert op_type not in OPS, f"{op_type} has two kernels"
            OPS[op_type] = OpDefinition(op_type, function, lowerings=_LOWERINGS[op_type], **fields)
        return function

    return register


def xla_lowering(*op_types: str, platform: str = "xla") -> Callable[[Function], Function]:
    """Register the form that JAX traces in place of the kernel, on one platform or on all.

    It is called like the kernel. Returning `NotImplemented` leaves the op to a more general form.
    A kernel that has a lowering for all platforms, which never does that, needs only NumPy.
    """
    return _lowering(op_types, platform)


def numpy_lowering(*op_types: str) -> Callable[[Function], Function]:
    """Register a rule that picks the bare NumPy call for a pure op whose shapes are known.

    `rule(*inputs, **attributes)` gets arrays of the right shapes and dtypes, of which only the
    concrete ones hold real values. It returns a function of the inputs that are not concrete, in a
    flat list, which gives the kernel's result bit for bit. It may also return `passed_on`, or None
    to leave the op to its kernel. Unless the op `reshapes` or `views`, the function must give a
    new array and keep no input. A bare ufunc or arithmetic operator must be elementwise, since a
    backend may have it write into an operand.
    """
    return _lowering(op_types, "numpy")


def kernel_as_lowering(*op_types: str) -> None:
    """Say that these kernels take no attributes, check no values and always give a new array."""

    def rule(function: Callable[..., Any], *inputs: Any) -> Callable[..., Any]:
        return functools.partial(function, Context())

    for op_type in op_types:
        numpy_lowering(op_type)(functools.partial(rule, OPS[op_type].kernel))


def lowerings_of(op_type: str) -> dict[str, Callable[..., Any]]:
    """Give the table that the two decorators above fill, before or after the op is defined."""
    return _LOWERINGS[op_type]


def _lowering(op_types: Collection[str], target: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for op_type in op_types:
            _LOWERINGS[op_type][target] = function
        return function

    return register


def passed_on(value: Any) -> Any:
    """The NumPy form of an op that changes nothing, for which no code is generated."""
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
    """Register an op type as having no gradient, so that `gradients` stops there without error."""
    RegisterGradient(op_type)(None)


def traits(op: Operation) -> OpDefinition:
    """Give the definition of `op`, or one without any trait if it has no kernel."""
    return OPS.get(op.type, _UNDEFINED)


def is_stateful(op: Operation) -> bool:
    override = traits(op).stateful
    return op._signature.stateful if override is None else override


def keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """Name the keyword-only parameters of a kernel or rule."""
    if isinstance(function, functools.partial):
        return tuple(name for name in keywords(function.func) if name not in function.keywords)
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


def bind(
    function: Callable[..., Any], op: Operation, attrs: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Give `function` the attributes that it asks for, which by default are those of `op`.

    One function may serve op types whose attributes differ, by giving those a default.
    """
    names = keywords(function)
    if not names:
        return function
    attrs = op._attrs if attrs is None else attrs
    given = {n: op if n == "op" else attrs[n] for n in names if n == "op" or n in attrs}
    return functools.partial(function, **given)


def bind_traced(
    definition: OpDefinition, platform: str, op: Operation, attrs: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Bind the form of an op that JAX traces: the most special lowering that accepts its inputs."""
    lowerings = [definition.lowerings.get(target) for target in (platform, "xla")]

    def traced(*arguments: Any) -> Any:
        with precision.requested(platform, definition.multiplies, attrs or {}):
            for lowering in filter(None, lowerings):
                if (result := bind(lowering, op, attrs)(*arguments)) is not NotImplemented:
                    return result
            return bind(definition.kernel, op, attrs)(*arguments)

    return traced


def inline(cx: Context, op_type: str, *inputs: Any, **attrs: Any) -> Any:
    """Compute one op inside the kernel of another. Unlike a plain call, this uses its lowerings."""
    definition = OPS[op_type]
    if cx.traced:
        return bind_traced(definition, cx.platform, attrs.get("op"), attrs)(cx, *inputs)  # type: ignore[arg-type]
    return definition.kernel(cx, *inputs, **attrs)


def find_definition(op: Operation) -> OpDefinition:
    """Return the kernel that computes exactly this op, or raise."""
    if op.type not in OPS:
        raise errors.NotFoundError(None, None, f"cannot run: jflow has no kernel for {op.type}.")
    for name in _unread_attributes(op.type):
        if op._attrs[name] != op._signature.attributes[name].default:
            message = f"cannot run: jflow does not support {name}={op._attrs[name]!r}."
            raise errors.UnimplementedError(None, None, message)
    return OPS[op.type]


@functools.cache
def _unread_attributes(op_type: str) -> list[str]:
    found, declared = OPS[op_type], signature(op_type)
    names = keywords(found.kernel)
    if "op" in names:
        return []
    read = {*names, *keywords(found.shape), *found.ignores, *_HINTS, *declared.inferred}
    return [
        name
        for name, attribute in declared.attributes.items()
        if name not in read and "type" not in attribute.kind
    ]
