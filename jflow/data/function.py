"""The functions that datasets take, each built once as a region of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jflow.autograph.conversion import call_converted
from jflow.data import structure
from jflow.eager.effects import in_order
from jflow.graph import raw, regions, registry
from jflow.graph.conversion import constant
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.regions import Branch, Loop, Region
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor
from jflow.ops.random import seeds
from jflow.ops.random.streams import has_own_seed
from jflow.passes.batching_rules import reads_constant_table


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

    @functools.cached_property
    def has_effects(self) -> bool:
        """Say whether a call could be noticed other than by the numbers that later calls draw."""
        return not all(_is_pure(op) or has_own_seed(op) for op in self.ops)

    @functools.cached_property
    def uses_datasets(self) -> bool:
        """Say whether it may start a pass, whose shuffles depend on the passes before."""
        inputs = (tensor.op for op in self.ops for tensor in op.inputs)
        return any(registry.traits(op).makes_dataset for op in inputs)

    @functools.cached_property
    def stateful_op(self) -> str | None:
        """Name a type of op whose state a saved position would lack, here or further in."""
        return next(filter(None, map(stateful_op, self.ops)), None)


def stateful_op(op: Operation) -> str | None:
    """Give the type of `op`, or of one in its functions, if TensorFlow refuses to save it."""
    traits = registry.traits(op)
    if traits.makes_dataset:
        found = (getattr(value, "stateful_op", None) for value in op._attrs.values())
        return next(filter(None, found), None)
    if op._owner is not None or traits.flows or traits.allows_saving:
        return None
    return op.type if op._signature.stateful else None


def _is_pure(op: Operation) -> bool:
    traits = registry.traits(op)
    if traits.makes_dataset or op.type == "ReduceDataset":
        return all(value.pure for value in op._attrs.values() if hasattr(value, "pure"))
    if op._owner is not None or op.type == "Assert" or reads_constant_table(op):
        return True
    if traits.state is not None or traits.flows:
        # An op with its own seed goes on from pass to pass, so reading ahead would use up draws.
        return not has_own_seed(op)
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
        with graph._inside(region), seeds.numbering_from(first), graph._recording() as built:
            parameters = [
                raw.Placeholder(dtype=s._carrier_dtype, shape=s._carrier_shape, name=f"args_{n}")
                for n, s in enumerate(structure.flatten(spec))
            ]
            element = structure.decode(spec, parameters)
            arguments = element if type(element) is tuple else (element,)
            with graph._scopes.changed(in_function=True):
                result = _normalized(call_converted(func, *arguments), user)
            results = [graph._reach(tensor, region.name) for tensor in structure.encode(result)]
            effects = _effects(graph, region, built)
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


def _always_runs(op: Operation) -> bool:
    """Say whether a function runs `op` even if its results do not depend on it."""
    traits = registry.traits(op)
    return traits.always_runs or (bool(traits.writes) and not op.outputs)


def _effects(graph: Any, region: Region, built: list[Operation]) -> list[Tensor]:
    ops = [op for op in built if op._region is region and _always_runs(op)]
    if any(isinstance(op._region, Branch | Loop) and _always_runs(op) for op in built):
        ops += in_order(built)
    if not ops:
        return []
    with graph.control_dependencies(ops):
        return [constant(True, name="effects")]
