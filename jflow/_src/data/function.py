"""The functions that datasets take, each built once as a region of the graph."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jflow._src.data import structure
from jflow._src.graph import raw, regions, registry
from jflow._src.graph.conversion import constant
from jflow._src.graph.defaults import get_default_graph
from jflow._src.graph.operation import VARIABLE_OPS, Operation
from jflow._src.graph.regions import Region
from jflow._src.graph.subgraph import Subgraph
from jflow._src.graph.tensor import Tensor

# As in TensorFlow, a function runs these even if its results do not depend on them.
_EFFECTS = {"Assert", "PrintV2", "PyFunc", "EagerPyFunc", "WriteFile", "LookupTableInsertV2"}
_EFFECTS |= {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}


class Function:
    """The value of a `func` attribute. Its op passes `captured` after the `parameters`.

    Attributes:
      effects: tensors that are computed on each call only for the ops that they wait for.
    """

    def __init__(
        self,
        name: str,
        region: Region | None,
        parameters: Sequence[Tensor],
        results: Sequence[Tensor],
        effects: Sequence[Tensor] = (),
    ) -> None:
        self.name = name
        self.region = region
        self.parameters = list(parameters)
        self.results = list(results)
        self.effects = list(effects)
        self.captured: list[Tensor] = []

    @functools.cached_property
    def ops(self) -> list[Operation]:
        """List the ops that a call runs."""
        known = {*self.parameters, *self.captured}
        return list(Subgraph([*self.results, *self.effects], known, self.region).ops)

    @functools.cached_property
    def pure(self) -> bool:
        """Say whether calling it early, or once too often, could not be noticed."""
        return all(map(_is_pure, self.ops))


def seeded_draws(ops: Iterable[Operation]) -> Iterator[Operation]:
    """Find the random ops that have a seed, in the functions of `ops` and those nested in them."""
    for op in ops:
        for function in op._attrs.values():
            if isinstance(function, Function):
                yield from filter(_is_seeded, function.ops)
                yield from seeded_draws(function.ops)


def _is_seeded(op: Operation) -> bool:
    has_state = op.type in registry.KERNELS and registry.KERNELS[op.type].state is not None
    return has_state and bool(op._attrs.get("seed") or op._attrs.get("seed2"))


def _is_pure(op: Operation) -> bool:
    if op.type.endswith(("Dataset", "DatasetV2")):
        return all(value.pure for value in op._attrs.values() if hasattr(value, "pure"))
    if op._owner is not None or op.type == "Assert":
        return True
    kernel = registry.KERNELS.get(op.type)
    if kernel is not None and (kernel.state is not None or kernel.flows):
        return True
    return op.type not in VARIABLE_OPS and not registry.is_stateful(op)


def trace(func: Callable[..., Any], spec: Any, user: str) -> tuple[Function, Any]:
    """Call `func` on placeholders for an element. Return it as a function, and its result's spec.

    A plain tuple is spread over the arguments. `user` names the transformation.
    """
    if not callable(func):
        raise TypeError(f"Dataset.{user} needs a function, not {func!r}.")
    graph = get_default_graph()
    first = graph.version
    with graph.name_scope(f"Dataset_{user}") as scope:
        region = Region(scope[:-1], graph._scopes.region)
        with graph._inside(region):
            parameters = [
                raw.Placeholder(dtype=s._carrier_dtype, shape=s._carrier_shape, name=f"args_{n}")
                for n, s in enumerate(structure.flatten(spec))
            ]
            element = structure.decode(spec, parameters)
            result = _normalized(func(*element) if type(element) is tuple else func(element), user)
            results = [graph._reach(tensor, region.name) for tensor in structure.encode(result)]
            effects = _effects(graph, region, graph.version - first)
    function = Function(region.name, region, parameters, results, effects)
    function.captured = regions.captured(region, [*results, *effects])
    return function, structure.spec_of(result)


def _normalized(result: Any, user: str) -> Any:
    try:
        return structure.normalize(tuple(result) if isinstance(result, list) else result)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"Unsupported return value from function passed to Dataset.{user}(): {result!r}. "
            "Return tensors, or tuples and dictionaries of them."
        ) from error


def _effects(graph: Any, region: Region, count: int) -> list[Tensor]:
    with graph._lock:
        built = list(itertools.islice(reversed(graph._ops.values()), count))
    ops = [op for op in reversed(built) if op._region is region and op.type in _EFFECTS]
    if not ops:
        return []
    with graph.control_dependencies(ops):
        return [constant(True, name="effects")]
