"""The functions of a loaded SavedModel. Each builds its stored nodes when it is traced."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from jflow.eager.function import Arguments, ConcreteFunction, Function
from jflow.graph import nest
from jflow.graph.conversion import convert
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Operators, Tensor, TensorLike

Served = TypeVar("Served")
Build = Callable[[list[Tensor]], Sequence[Tensor]]


class StoredTrace:
    """A function for one signature, which is called with its tensors by name or in order."""

    def __init__(
        self, arguments: Arguments, outputs: object, build: Build, keywords: Sequence[str] = ()
    ) -> None:
        self.structured_input_signature, self.structured_outputs = arguments, outputs
        self._specs = [x for x in nest.flatten(arguments) if isinstance(x, TensorSpec)]
        self._build, self._keywords = build, list(keywords)
        self._function = Function(self._apply, self._specs, autograph=False)

    def _apply(self, *tensors: Tensor) -> object:
        results = iter(self._build(list(tensors)))
        return nest.map_structure(
            lambda x: next(results) if isinstance(x, TensorSpec) else x, self.structured_outputs
        )

    def __call__(self, *args: TensorLike, **kwargs: TensorLike) -> object:
        rest = self._keywords[len(args) :]
        if len(args) > len(self._keywords) or kwargs.keys() != set(rest):
            raise TypeError(
                f"This function takes the arguments {self._keywords}, "
                f"not {len(args)} by position and {sorted(kwargs)}."
            )
        return self._function(*args, *map(kwargs.get, rest))

    @functools.cached_property
    def concrete(self) -> ConcreteFunction:
        return self._function.get_concrete_function(
            *map(TensorSpec.from_spec, self._specs, self._keywords)
        )

    def __getattr__(self, name: str) -> object:
        if name not in ("inputs", "outputs", "graph", "variables", "trainable_variables", "name"):
            raise AttributeError(f"A loaded function has no attribute '{name}'.", name=name)
        return getattr(self.concrete, name)


class Signatures(Mapping[str, Served]):
    """A loaded object's `signatures`, which cannot be changed."""

    def __init__(self, functions: dict[str, Served]) -> None:
        self._functions = functions

    def __getitem__(self, key: str) -> Served:
        return self._functions[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"Signatures({list(self)})"


class RestoredFunction(Function):
    """A `tf.function` without its Python, which has only the traces that were saved."""

    def __init__(
        self,
        traces: Sequence[StoredTrace],
        parameters: inspect.Signature,
        input_signature: Sequence[object] | None,
    ) -> None:
        def restored_function(*args: object, **kwargs: object) -> object:
            return self._dispatch((args, kwargs))

        vars(restored_function)["__signature__"] = parameters
        super().__init__(restored_function, input_signature, autograph=False)
        self._stored = traces

    def trace_all(self) -> None:
        for trace in self._stored:
            args, kwargs = trace.structured_input_signature
            self.get_concrete_function(*args, **kwargs)

    def _dispatch(self, arguments: Arguments) -> object:
        """Prefer a trace that fits as it is to one for which values must become tensors."""
        for converts, trace in itertools.product((False, True), self._stored):
            try:
                tensors = self._fit(trace, arguments, converts)
            except (TypeError, ValueError):
                continue
            return trace._apply(*tensors)
        saved = "".join(f"\n  {trace.structured_input_signature}" for trace in self._stored)
        raise ValueError(
            f"Could not find matching function to call loaded from the SavedModel for {arguments}. "
            f"Call it so before saving, or give it an input_signature. "
            f"It was saved for:{saved or ' nothing.'}"
        )

    def _fit(self, trace: StoredTrace, arguments: Arguments, converts: bool) -> list[Tensor]:
        tensors: list[Tensor] = []
        wanted = self._named(*trace.structured_input_signature)
        _match(wanted, self._named(*arguments), converts, tensors)
        return tensors

    def _named(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs


def _match(wanted: object, given: object, converts: bool, tensors: list[Tensor]) -> None:
    """Add the tensors that `given` has for the specs of `wanted`, or raise ValueError."""
    pairs: list[tuple[object, object]] = []
    if isinstance(wanted, TensorSpec):
        if converts:
            given = convert(given, preferred_dtype=wanted.dtype)
        tensors.append(convert(given) if isinstance(given, Operators) else given)  # type: ignore[arg-type]
        fits = isinstance(given, Operators) and wanted.is_compatible_with(tensors[-1])
    elif isinstance(wanted, Mapping):
        if fits := isinstance(given, Mapping) and given.keys() == wanted.keys():
            pairs = [(wanted[key], given[key]) for key in sorted(wanted)]  # type: ignore[index]
    elif isinstance(wanted, list | tuple):
        if fits := isinstance(given, list | tuple):
            pairs = list(zip(wanted, given, strict=True))  # type: ignore[call-overload]
    else:
        fits = not isinstance(given, Operators) and bool(wanted == given)
    if not fits:
        raise ValueError(f"{given!r} is not {wanted!r}.")
    for pair in pairs:
        _match(*pair, converts, tensors)
