"""`Trace`: the ops of one call, as a GraphDef that can be built again on other variables."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Self

from jflow.formats import protos
from jflow.graph import nest
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor
from jflow.layers.keras.objects import Config
from jflow.ops.variables.variable import Variable
from jflow.serialization import export
from jflow.serialization.importer import import_graph_def
from jflow.serialization.lowering import Lowering

if TYPE_CHECKING:
    from tensorboard.compat.proto.graph_pb2 import GraphDef


class EagerTableError(NotImplementedError):
    """The ops that filled a table have run, and are gone."""


@dataclasses.dataclass
class Trace:
    """The graph has no nodes for the inputs and the variables, which `build` supplies.

    Attributes:
      outputs: the names of tensors, in a structure.
      handles: for each name that stands for a variable's handle, its key in the checkpoint.
      values: the same, for those that stand for its value.
      collected: for the collections of table initializers and assets, the names that belong there.
    """

    graph_def: GraphDef
    inputs: list[str]
    outputs: object
    losses: list[str]
    handles: dict[str, str]
    values: dict[str, str] = dataclasses.field(default_factory=dict)
    collected: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return [*self.handles.values(), *self.values.values()]

    def get_config(self) -> Config:
        graph_def = self.graph_def.SerializeToString(deterministic=True)
        return vars(self) | {"graph_def": base64.b64encode(graph_def).decode()}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        graph_def = protos.GraphDef.FromString(base64.b64decode(config["graph_def"]))
        return cls(**config | {"graph_def": graph_def})

    def build(
        self, inputs: Sequence[Tensor], variables: Mapping[str, Variable]
    ) -> tuple[object, list[Tensor]]:
        """Give the outputs and the losses. `variables` go by their keys."""
        given = dict(zip(self.inputs, inputs, strict=True))
        given |= {name: variables[key].handle for name, key in self.handles.items()}  # type: ignore[attr-defined]
        given |= {name: convert(variables[key]) for name, key in self.values.items()}
        used = {name.removesuffix(":0") for node in self.graph_def.node for name in node.input}
        given = {name: x for name, x in given.items() if name.removesuffix(":0") in used}
        wanted = nest.flatten([self.outputs, self.losses, self.collected])
        built = dict(zip(wanted, import_graph_def(self.graph_def, given, wanted, "call") or ()))
        for key, names in self.collected.items():
            get_default_graph().get_collection_ref(key).extend(map(built.get, names))
        return nest.map_structure(built.get, self.outputs), [built[name] for name in self.losses]


def record(
    inputs: Sequence[Tensor],
    outputs: object,
    losses: Sequence[Tensor],
    keys: Mapping[Operation, str],
) -> Trace:
    """`keys` has the key in the checkpoint for the op of each variable."""
    ends, graph = [*nest.flatten(outputs), *losses], get_default_graph()
    needed = _needed(ends, inputs)
    initializers = [
        op
        for op in map(graph._as_op, graph.get_collection(GraphKeys.TABLE_INITIALIZERS))
        if any(x.op in needed for x in op.inputs[:1])
    ]
    needed = _needed([*ends, *initializers], inputs) if initializers else needed
    assets = [x for x in graph.get_collection(GraphKeys.ASSET_FILEPATHS) if x.op in needed]
    for op in needed:
        _check(op, keys)
    variables = [op for op in needed if op.type in VARIABLE_OPS]
    supplied = [*variables, *(x.op for x in inputs)]
    with _distinct_names([*needed, *(x.op for x in inputs)]):
        ops = sorted(needed.keys() - supplied, key=lambda op: getattr(op, "_id", 0))
        graph_def = export.write_nodes(protos.GraphDef(), Lowering(ops).nodes, add_shapes=True)
        by_kind: dict[bool, dict[str, str]] = {True: {}, False: {}}
        for op in variables:
            by_kind[op.type == "VarHandleOp"][f"{op.name}:0"] = keys[op]
    for node in graph_def.node:
        node.device = ""
        if "_class" in node.attr:
            del node.attr["_class"]
    collected = {GraphKeys.TABLE_INITIALIZERS: initializers, GraphKeys.ASSET_FILEPATHS: assets}
    *names, listed = nest.map_structure(
        lambda x: x.name, [list(inputs), outputs, list(losses), collected]
    )
    return Trace(graph_def, *names, by_kind[True], by_kind[False], listed)  # type: ignore[call-arg]


def _needed(ends: Sequence[Tensor | Operation], inputs: Sequence[Tensor]) -> dict[Operation, None]:
    """List the ops that `ends` need, with the literals that pruning leaves out."""
    subgraph = Subgraph(ends, {*inputs})
    owners = [node for node in subgraph.needs if not isinstance(node, Operation)]
    tests = [getattr(owner, "selector", getattr(owner, "predicate", None)) for owner in owners]
    used = [x.op for op in subgraph.ops for x in op.inputs] + [x.op for x in tests if x is not None]
    used += [op for node in (*subgraph.ops, *owners) for op in node.control_inputs]
    return subgraph.ops | dict.fromkeys(op for op in used if op.type == "Const")


def _check(op: Operation, keys: Mapping[Operation, str]) -> None:
    if op.type in VARIABLE_OPS and op not in keys:
        raise AssertionError(
            f"The model uses the variable '{op.name}', which a checkpoint of it would not hold. "
            "Assign the variable to an attribute of the model, or of one of its layers. Save a "
            "stateful recurrent layer as HDF5."
        )
    if op.type == "Placeholder":
        raise ValueError(
            f"The model uses the placeholder '{op.name}', which is not among its inputs. Make it "
            "one, with keras.Input."
        )
    if op.type == "EagerResource":
        raise EagerTableError(
            "A SavedModel cannot hold a table that was made under eager execution. Build the "
            "model in a tf.Graph, give it these weights with load_weights, and save it there."
        )


@contextlib.contextmanager
def _distinct_names(ops: Sequence[Operation]) -> Iterator[None]:
    """Eager constants and variables have no place in a graph, and so may share their names."""
    outer = {op: op.name for op in ops if op.type == "Const" or op.type in VARIABLE_OPS}
    outer = {op: name for op, name in outer.items() if op.graph._is_eager}
    try:
        for number, op in enumerate(outer):
            op.name = f"captured/{number}"
        yield
    finally:
        for op, name in outer.items():
            op.name = name
