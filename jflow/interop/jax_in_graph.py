"""`jax_op`: a JAX function as an op, which is compiled together with its neighbours."""

from __future__ import annotations

import base64
import functools
import re
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype

from jflow.backends.xla import x64
from jflow.graph import errors, raw, registry, shape_rules, signatures, source
from jflow.graph.composite import is_tensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collection, name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor
from jflow.interop import artifact
from jflow.ops.gradients.backprop import is_differentiable

signatures.declare(
    "JaxCall | inputs: Tin | outputs: Tout | Tin: list(type) >= 0; Tout: list(type); "
    "token: string; exported: string = '' |"
)

# A graph keeps its functions alive in this collection, which is never exported.
_COLLECTION = ("__jax_functions",)
_BY_TOKEN: weakref.WeakValueDictionary[str, FlatFunction] = weakref.WeakValueDictionary()
_DESERIALIZED: weakref.WeakKeyDictionary[Operation, FlatFunction] = weakref.WeakKeyDictionary()

# A function that refuses symbolic sizes is tried with these. What differs between them is unknown.
_PROBES = (48, 96)


def jax_op(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """Wrap a JAX function so that it takes tensors and variables, and returns tensors.

    Arguments and results may be pytrees. Whatever is not a tensor is passed as it is.

    >>> import jax
    >>> x = tf.placeholder(tf.float32, [None, 3])
    >>> tf.interop.jax_op(jax.nn.logsumexp)(x, axis=1)
    <tf.Tensor 'logsumexp:0' shape=(?,) dtype=float32>
    """
    if not callable(function):
        raise TypeError(f"jax_op takes a function, not a {type(function).__name__}.")
    own_name = re.sub(r"[^\w.]|^_+", "", getattr(function, "__name__", ""), flags=re.ASCII)

    @functools.wraps(function, updated=())
    def build(*args: Any, **kwargs: Any) -> Any:
        leaves, layout = jax.tree.flatten((args, kwargs))
        tensors = {at: leaf for at, leaf in enumerate(leaves) if is_tensor(leaf)}
        layouts: list[Any] = []

        def flat(*arrays: Array) -> list[Array]:
            given = dict(zip(tensors, arrays))
            args, kwargs = layout.unflatten([given.get(*pair) for pair in enumerate(leaves)])
            results, found = jax.tree.flatten(function(*args, **kwargs))
            layouts[:] = [found]
            return results

        with name_scope(name or own_name or "JaxCall", values=list(tensors.values())) as scope:
            outputs = call(flat, [convert(tensor) for tensor in tensors.values()], scope)
        return layouts[0].unflatten(outputs)

    return build


class FlatFunction:
    """A function from arrays to a list of them, traced under the 64-bit setting of its author."""

    def __init__(self, function: Callable[..., Any], dtypes: Sequence[Any], is_wide: bool) -> None:
        self.function, self.is_wide = function, is_wide
        with x64.enabled(is_wide):
            self._dtypes = [canonicalize_dtype(dtype) for dtype in dtypes]
        self._described: dict[Any, list[tuple[Shape, Any]]] = {}
        self._serialized: str | None = None

    def __call__(self, *arrays: Array) -> list[Array]:
        arguments = [jnp.asarray(a).astype(dtype) for a, dtype in zip(arrays, self._dtypes)]
        with x64.enabled(self.is_wide):
            return [jnp.asarray(result) for result in self.function(*arguments)]

    def describe(self, shapes: tuple[Shape, ...]) -> list[tuple[Shape, Any]]:
        """Find the shape and dtype of each result, or raise ValueError as a shape rule does."""
        if shapes not in self._described:
            try:
                self._described[shapes] = self._infer(shapes)
            except Exception as error:
                reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
                listed = ", ".join(map(show, shapes))
                is_known = all(map(shape_rules.is_known, shapes))
                fix = "" if is_known else "\nIf it needs a size that is unknown, use set_shape."
                raise ValueError(f"failed on shapes {listed}.\n{reason}{fix}") from error
        return self._described[shapes]

    def _infer(self, shapes: tuple[Shape, ...]) -> list[tuple[Shape, Any]]:
        rank = max(map(len, shapes), default=0)
        try:
            trials = [self._trial(shapes, _symbols(shapes))] * 2
        except Exception:
            if all(map(shape_rules.is_known, shapes)):
                raise
            trials = [self._trial(shapes, [size] * rank) for size in _PROBES]
        return [
            (
                tuple(
                    m if m == n and isinstance(m, int) else None for m, n in zip(a.shape, b.shape)
                ),
                a.dtype,
            )
            for a, b in zip(*trials)
        ]

    def _trial(self, shapes: tuple[Shape, ...], fillers: Sequence[Any]) -> list[Any]:
        with x64.enabled(self.is_wide):
            return jax.eval_shape(lambda *a: self(*a), *self._arguments(shapes, fillers))

    def _arguments(self, shapes: tuple[Shape, ...], fillers: Sequence[Any]) -> list[Any]:
        filled = [[f if n is None else n for n, f in zip(shape, fillers)] for shape in shapes]
        return list(map(jax.ShapeDtypeStruct, filled, self._dtypes))

    def serialized(self, shapes: tuple[Shape, ...]) -> str:
        """Give the function as StableHLO in base64, or nothing if JAX cannot export it."""
        if self._serialized is None:
            export = jax.export.export(jax.jit(lambda *a: self(*a)), platforms=artifact.PLATFORMS)
            try:
                with x64.enabled(self.is_wide), artifact.without_source_lines():
                    exported = export(*self._arguments(shapes, _symbols(shapes)))
                self._serialized = base64.b64encode(exported.serialize()).decode()
            except Exception:  # It calls back into Python, or needs a size that is unknown.
                self._serialized = ""
        return self._serialized

    @classmethod
    def deserialized(cls, text: str) -> FlatFunction:
        exported = jax.export.deserialize(bytearray(base64.b64decode(text)))
        with x64.enabled(False):
            avals = (*exported.in_avals, *exported.out_avals)
            is_wide = any(canonicalize_dtype(aval.dtype) != aval.dtype for aval in avals)
        return cls(exported.call, [aval.dtype for aval in exported.in_avals], is_wide)


def _symbols(shapes: tuple[Shape, ...]) -> Sequence[Any]:
    """Name a size for each axis, which stands for every unknown size on that axis."""
    rank = max(map(len, shapes), default=0)
    return jax.export.symbolic_shape(", ".join(f"size{axis}" for axis in range(rank)))


def call(
    function: Callable[..., Any], inputs: Sequence[Tensor], name: str, is_wide: bool = False
) -> list[Tensor]:
    """Build the op for a flat function. Its full `name` ends in a slash."""
    dtypes = [tensor.dtype._numpy for tensor in inputs]
    is_wide |= jax.config.jax_enable_x64 or np.float64 in dtypes or np.complex128 in dtypes
    flat = FlatFunction(function, dtypes, is_wide)
    try:
        for tensor in inputs:
            if tensor.dtype._numpy.hasobject:
                raise ValueError(f"cannot take '{tensor.name}': JAX has no {tensor.dtype.name}.")
            if tensor._shape is None:
                raise ValueError(f"needs the rank of '{tensor.name}'.\nGive it one with set_shape.")
        results = flat.describe(tuple(tensor._shape for tensor in inputs))
    except ValueError as error:
        first, _, rest = str(error).partition("\n")
        where, advice = source.describe(source.user_line()), rest.replace("\n", "\n  ")
        message = f"JaxCall '{name[:-1]}' {first}{where}\n  {advice}"
        raise ValueError(message.rstrip()) from error.__cause__
    if not results:
        return []
    _BY_TOKEN[token := uuid.uuid4().hex] = flat
    add_to_collection(_COLLECTION, flat)
    return raw.JaxCall(inputs, Tout=[dtype for _, dtype in results], token=token, name=name)


def _shapes(inputs: list[Operand], *, token: str) -> list[Shape] | None:
    shapes = tuple(operand.shape for operand in inputs)
    if token not in _BY_TOKEN or None in shapes:
        return None
    return [shape for shape, _ in _BY_TOKEN[token].describe(shapes)]


def stored_function(op: Operation) -> str:
    """Give the `exported` attribute, from which another process can run the op."""
    function = _BY_TOKEN.get(op._attrs["token"])
    if op._attrs["exported"] or function is None:
        return op._attrs["exported"]
    return function.serialized(tuple(tensor._shape for tensor in op.inputs))


def _find(op: Operation) -> FlatFunction:
    if function := _BY_TOKEN.get(op._attrs["token"]) or _DESERIALIZED.get(op):
        return function
    problem = "the stored graph lacks"
    if op._attrs["exported"]:
        try:
            return _DESERIALIZED.setdefault(op, FlatFunction.deserialized(op._attrs["exported"]))
        except Exception as error:
            problem = f"this version of JAX cannot read ({error})"
    problem = f"calls a JAX function that {problem}.\nBuild the graph in Python, and restore."
    raise errors.NotFoundError(None, op, op._explain(problem))


@registry.kernel("JaxCall", shape=_shapes, jax_only=True)
def _jax_call(cx: Context, inputs: list[Array], *, op: Operation) -> list[Array]:
    function = _find(op)
    for x in inputs:
        if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and not function.is_wide:
            fits = x.astype(f"{x.dtype.kind}4") == x
            cx.require(fits, "got an integer beyond 32 bits.\nBuild it under jax.enable_x64(True).")
    return function(*inputs)


@registry.gradient("JaxCall")
def _jax_call_gradient(op: Operation, *grads: Any) -> list[Tensor | None]:
    forward, count = _find(op), len(op.inputs)
    varied = [at for at, tensor in enumerate(op.inputs) if is_differentiable(tensor)]
    seeded = [at for at, tensor in enumerate(op.outputs) if is_differentiable(tensor)]

    def backward(*arrays: Array) -> list[Array]:
        def partial(*values: Array) -> list[Array]:
            given = dict(zip(varied, values))
            results = forward(*(given.get(*pair) for pair in enumerate(arrays[:count])))
            return [results[at] for at in seeded]

        results, pull_back = jax.vjp(partial, *(arrays[at] for at in varied))
        seeds = [_like(seed.conj(), result) for seed, result in zip(arrays[count:], results)]
        return [grad.conj() for grad in pull_back(seeds)]

    with name_scope("JaxCall") as scope:
        inputs = [*op.inputs, *(convert(grads[at]) for at in seeded)]
        found = dict(zip(varied, call(backward, inputs, scope, forward.is_wide)))
    return [found.get(at) for at in range(count)]


def _like(seed: Array, result: Array) -> Array:
    """Shapes differ only in inference, which guesses an unknown size from its axis alone."""
    return seed if seed.shape == result.shape else jnp.zeros_like(result)
