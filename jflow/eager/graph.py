"""`EagerGraph`: the default graph under eager execution, which runs each op as it is built."""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from jflow.client.precision import choose_precision
from jflow.distributed.placements import make_placement
from jflow.eager.kernels import EagerOp, Kernel
from jflow.eager.store import EagerStore
from jflow.graph import defaults, raw, shape_rules, signatures, source
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType, float32, float64, int32, int64
from jflow.graph.eager import EagerTensor, is_symbolic
from jflow.graph.graph import Graph, Scopes
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.registry import kernel
from jflow.graph.tensor import Tensor
from jflow.ops.variables.eager import EagerVariable
from jflow.runtime import forks
from jflow.runtime.execution import Engine, Execution

_MOST_KERNELS = 4096
_LONGEST_LITERAL = 8
_NO_SCOPE = contextlib.nullcontext()
_CONST = signatures.signature("Const")

Converter = Callable[..., Tensor]


class _EagerScopes(Scopes):
    is_eager = True
    draw: np.ndarray | None = None


class _Constant(Operation):
    """What `_add_op` gives for a constant, which has nothing to run."""

    def __init__(self, tensor: Tensor) -> None:
        self.outputs = [tensor]


class EagerGraph(Graph):
    """It holds its symbolic ops only weakly. A process has one: see `the_graph`."""

    _is_eager = True
    _scopes: _EagerScopes

    def __init__(self) -> None:
        self._kernels: dict[Hashable, Kernel] = {}
        self._calls: dict[Hashable, tuple[Kernel, list[tuple[int, Converter]]]] = {}
        super().__init__()
        self._scopes = _EagerScopes()
        self._ops = weakref.WeakValueDictionary()  # type: ignore[assignment]
        self._folded = weakref.WeakKeyDictionary()  # type: ignore[assignment]
        self._unfeedable = weakref.WeakSet()  # type: ignore[assignment]
        self._numbers, self._version = itertools.count(1), 0
        self._store, self._variables_made = EagerStore(), 0
        self._config: object = None
        forks.watch(self, self._store)
        EagerTensor.graph = self

    # Running

    @functools.cached_property
    def _execution(self) -> Execution:
        placement = make_placement(self, None, self._config)
        self._store.lends = placement.has_accelerator
        return Execution(
            Engine(self._store, placement, precision=choose_precision(None, self._config))
        )

    @functools.cached_property
    def _has_accelerator(self) -> bool:
        return self._execution.placement.has_accelerator

    @functools.cached_property
    def _compiling(self) -> Engine:
        usual = self._execution.engine
        return Engine(self._store, usual.placement, "compile", precision=usual.target.precision)

    def _read(self, handle: Tensor) -> Array:
        cell = self._store.cell(handle._variable)  # type: ignore[arg-type]
        device = cell.device
        return device if device is not None and self._has_accelerator else cell.read()

    def _first_value(self, tensor: Tensor) -> Tensor:
        """Give the value for a new variable, which inside a function may be symbolic."""
        from jflow.eager.computation import Computation

        self._variables_made += 1
        if not is_symbolic(tensor):
            return tensor
        given = {k: v for k, v in (self._scopes.given or {}).items() if not is_symbolic(v)}
        return Computation(list(given), [tensor])([v._value for v in given.values()])[0]

    def _run(
        self, op_type: str, args: Sequence[object], name: str | None, kwargs: dict[str, object]
    ) -> Operation:
        """Run an op. A call like an earlier one needs neither its checks nor its conversions."""
        key: list[Hashable] = [op_type]
        if kwargs:
            later = signatures.signature(op_type).inputs[len(args) :]
            if later and all(argument.name in kwargs for argument in later):
                args = [*args, *(kwargs.pop(argument.name) for argument in later)]
            key += kwargs
            for value in kwargs.values():
                key.append(tuple(value) if type(value) is list else value)
        flat: list = []
        for arg in args:
            if type(arg) is EagerTensor:
                key.append(arg.dtype.name)  # Which is quicker to hash than the dtype.
                flat.append(arg)
            elif not _describe(arg, key, flat):
                return raw.checked_op(op_type, args, name, kwargs)
        try:
            known = self._calls.get(call := tuple(key))
        except TypeError:
            known = self._calls.get(call := (*map(_hashable, key),))
        if known is not None:
            for place, converter in known[1]:
                flat[place] = converter(flat[place])
            return known[0](flat)
        op = raw.checked_op(op_type, args, name, kwargs)
        if isinstance(op, EagerOp) and op.kernel.is_reusable and len(op.inputs) == len(flat):
            pairs = {at: x for at, x in enumerate(zip(flat, op.inputs)) if x[0] is not x[1]}
            if any(type(given) is EagerTensor for given, _ in pairs.values()):
                return op  # A list of one tensor was stacked.
            converters = [(at, _converter(*pair)) for at, pair in pairs.items()]
            if len(self._calls) >= _MOST_KERNELS:
                self._calls = {}
            self._calls[call] = op.kernel, converters
        return op

    def _add_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, object],
        name: str,
        dtypes: Sequence[DType] | None = None,
        owner: object = None,
    ) -> Operation:
        if self._scopes.is_eager:
            if op_type == "Const":
                return _Constant(EagerTensor(attrs["value"], attrs["dtype"]))  # type: ignore[arg-type]
            inputs = [_with_value(tensor) for tensor in inputs]
            if op_type not in VARIABLE_OPS and not any(map(is_symbolic, inputs)):
                return self._kernel(op_type, inputs, attrs)(inputs)
            # As between the layers of a Keras model, an op on a symbolic tensor is symbolic too.
            for tensor in filter(is_symbolic, inputs):
                _refuse_leak(tensor)
        return super()._add_op(op_type, inputs, attrs, name, dtypes, owner)

    def _kernel(self, op_type: str, inputs: Sequence[Tensor], attrs: dict[str, object]) -> Kernel:
        variables = [tensor._variable and tensor._variable._attrs["dtype"] for tensor in inputs]
        key = (op_type, *variables, *map(_hashable, attrs.items()))
        if (found := self._kernels.get(key)) is None:
            found = Kernel(self, op_type, inputs, attrs)
            if len(self._kernels) >= _MOST_KERNELS:
                # One that has drawn from a seed's stream must remember how far.
                self._kernels = {k: v for k, v in self._kernels.items() if v.attrs.get("seed")}
            if found.is_reusable:
                self._kernels[key], found.key = found, next(self._numbers)
        return found

    def _gradients_of(
        self, function: Callable[[], list[Tensor]], sources: list[object], seeds: list[Tensor]
    ) -> list[object]:
        """Call a function and differentiate its results, for a folder that has no tapes."""
        from jflow.eager.tape import GradientTape

        with GradientTape() as tape:
            tape.watch(sources)
            outputs = function()
        return tape.gradient(outputs, sources, seeds)

    # Seeds

    @property  # type: ignore[override]
    def seed(self) -> int | None:
        return self._seed

    @seed.setter
    def seed(self, seed: int | None) -> None:
        """Start every stream again, as TensorFlow does."""
        self._seed, self._seeds = seed, random.Random(seed)
        self._calls = {}
        self._kernels = {k: v for k, v in self._kernels.items() if "seed" not in v.attrs}

    def _draw_seed(self) -> int:
        return self._seeds.randint(0, 2**31 - 1)

    # Symbolic ops

    def _enter(self, op: Operation) -> None:
        self._version = op._id = next(self._numbers)
        if op.type not in VARIABLE_OPS:
            with self._lock:
                self._ops[op.name] = op

    @property
    def version(self) -> int:
        return self._version

    def _constant_for(self, tensor: EagerTensor) -> Tensor:
        op = vars(tensor).setdefault("op", tensor.op)  # From now on it is part of a graph.
        if not hasattr(tensor._value, "shape"):
            op._signature, op._region = signatures.signature("EagerResource"), None
            op.type, op._attrs = "EagerResource", {"_resource": tensor._value}
        return tensor

    def _forget(self) -> None:
        """Do for `reset_default_graph` what a new graph would."""
        self._collections.clear()
        self._name_counts.clear()
        self._mesh_devices = ()
        self._forget_placement()

    def _spread_over(self, devices: tuple[str, ...]) -> None:
        if devices != self._mesh_devices:
            self._mesh_devices = devices
            self._forget_placement()

    def _forget_placement(self) -> None:
        for engine in ("_execution", "_compiling", "_has_accelerator"):
            vars(self).pop(engine, None)

    def finalize(self) -> None:
        """There is always more to run."""

    # Scopes, most of which mean nothing to an op that runs at once

    def _scope_for(self, name: str | None) -> str:
        if not (name and type(name) is str and self._scopes.is_eager):
            return super()._scope_for(name)
        if name[-1] == "/":
            return name[:-1]
        return f"{outer}/{name}" if (outer := self._scopes.name) else name

    def control_dependencies(  # type: ignore[override]
        self, control_inputs: Iterable[object] | None
    ) -> AbstractContextManager[None]:
        if control_inputs is None:
            return super().control_dependencies(None)
        if not self._scopes.is_eager:
            given = (x for x in control_inputs if not isinstance(x, EagerTensor | EagerOp | None))
            return super().control_dependencies(given)
        for item in control_inputs:
            if callable(item):
                item()
        return _NO_SCOPE

    def colocate_with(  # type: ignore[override]
        self, op: object, ignore_existing: bool = False
    ) -> AbstractContextManager[None]:
        return _NO_SCOPE


signatures.declare("EagerResource |  | handle: resource |  | stateful")


@kernel("EagerResource", shape=shape_rules.scalar, host=True, allows_saving=True)
def _resource(cx: Context, *, op: Operation) -> object:
    """A constant can hold only an array, and a handle may be any object."""
    return op._attrs["_resource"]


@functools.cache
def the_graph() -> EagerGraph:
    return EagerGraph()


def eager_mode() -> AbstractContextManager[object]:
    """Run ops at once in this block, whatever is being built around it."""
    stack, graph = contextlib.ExitStack(), the_graph()
    stack.enter_context(defaults.pushed(defaults.stacks.graphs, graph))
    stack.enter_context(graph._scopes.changed(is_eager=True, region=None, control_inputs=()))
    return stack


def _describe(arg: object, key: list[Hashable], flat: list[object]) -> bool:
    """Add to a call's key what decides how an argument converts, unless that is too much."""
    if type(arg) is float:
        key.append(float)
    elif type(arg) is int:
        key.append((int, arg) if abs(arg) >= 2**31 else int)
    elif isinstance(arg, EagerVariable):
        key.append(("variable", arg.dtype))
    elif type(arg) is Tensor and arg._variable is not None:
        key.append((Tensor, arg._variable._attrs["dtype"]))
    elif type(arg) in (str, bytes) and len(arg) <= _LONGEST_LITERAL:  # type: ignore[arg-type]
        key.append((type(arg), arg))
    elif not isinstance(arg, list | tuple):
        return False
    elif (kinds := {*map(type, arg)}) == {EagerTensor}:
        key.append((list, *[item.dtype.name for item in arg]))
        flat += arg
        return True
    elif len(arg) <= _LONGEST_LITERAL and kinds <= {int}:
        key.append((tuple, *arg))
    elif len(arg) <= _LONGEST_LITERAL and kinds <= {list, tuple} and all(map(_is_pair, arg)):
        key.append((tuple, *map(tuple, arg)))
    else:
        return False
    flat.append(arg)
    return True


def _is_pair(items: Sequence[object]) -> bool:
    return len(items) == 2 and type(items[0]) is type(items[1]) is int


def _converter(given: object, tensor: Tensor) -> Converter:
    """Give the function that makes of an argument like `given` what the first call made of it."""
    dtype = tensor.dtype
    if isinstance(given, EagerVariable):
        return EagerVariable.value
    if isinstance(given, list | tuple | str | bytes):
        value = tensor._value
        return lambda _: EagerTensor(value, dtype)
    if isinstance(given, int) and dtype in (int32, int64) and abs(given) < 2**31:
        return lambda number: EagerTensor(np.array(number, dtype._numpy), dtype)
    if isinstance(given, int):
        return lambda number: EagerTensor(np.array(number).astype(dtype._numpy), dtype)
    limit = 1e38 if dtype in (float32, float64) else 0
    return lambda number: EagerTensor(
        (np.array if -limit < number < limit else _rounded)(number, dtype._numpy), dtype
    )


_rounded = np.errstate(over="ignore")(np.array)


def _hashable(value: object) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, tuple(value.flat)
    return value if isinstance(value, Hashable) else repr(value)


def _with_value(tensor: Tensor) -> Tensor:
    is_constant = type(tensor) is Tensor and tensor.op.type == "Const"
    return EagerTensor(tensor.op._attrs["value"], tensor.dtype) if is_constant else tensor


def _refuse_leak(tensor: Tensor) -> None:
    if getattr(tensor.op, "_is_in_function", False):
        raise TypeError(
            f"'{tensor.name}' was made inside a tf.function, and has no value outside it."
            f"{source.describe(tensor.op._line)}\n  Return it from the function, or keep it in a "
            "tf.Variable."
        )
