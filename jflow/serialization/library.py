"""A GraphDef's function library. Each call, If, Case and While is built inline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jflow.formats import protos
from jflow.graph import dtypes, raw, registry, signatures
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.regions import Loop, Region
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.control import loops
from jflow.ops.control.conditionals import conditional_result, new_conditional
from jflow.ops.gradients.backprop import gradients
from jflow.ops.gradients.custom import with_gradient
from jflow.serialization import attributes, extensions, foreign, upgrades
from jflow.serialization.extensions import FunctionParts
from jflow.serialization.nodes import Node, Port, read_nodes
from jflow.serialization.raising import Inliner, Raising

Inlined = tuple[list[Tensor], list[Operation]]

MAX_CALL_DEPTH = 64
MAX_INLINED_NODES = 1 << 21


class Library:
    def __init__(self, graph_def: Any) -> None:
        self._functions = {f.signature.name: f for f in graph_def.library.function}
        self._gradients = {g.function_name: g.gradient_func for g in graph_def.library.gradient}
        self._producer = graph_def.versions.producer
        self._active: list[str] = []
        self._sizes: dict[str, int] = {}
        self._check_size(graph_def.node)
        self._inliners: dict[str, Inliner] = {
            **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], self._call),
            "BatchFunction": self._call,  # Each request is a batch of its own.
            **dict.fromkeys(["If", "StatelessIf", "Case"], self._choose),
            **dict.fromkeys(["While", "StatelessWhile"], self._loop),
            "SymbolicGradient": self._differentiate,
        }

    def _check_size(self, node_defs: Iterable[Any]) -> None:
        if self._functions and self._inlined(node_defs, 0) > MAX_INLINED_NODES:
            raise ValueError(
                "Cannot import the graph: with each function built where it is called, it would "
                f"gain more than the limit of {MAX_INLINED_NODES} nodes."
            )

    def _inlined(self, node_defs: Iterable[Any], depth: int) -> int:
        """Count the nodes that inlining adds. A few small functions can stand for billions."""
        total = 0
        called = [name for node in node_defs for name in _callees(node)]
        for name in called + [self._gradients[f] for f in called if f in self._gradients]:
            if name in self._functions and name not in self._sizes and depth < MAX_CALL_DEPTH:
                body, self._sizes[name] = self._functions[name].node_def, 0
                self._sizes[name] = 1 + len(body) + self._inlined(body, depth + 1)
            total += self._sizes.get(name, 0)
        return total

    def read(self, node_defs: Iterable[Any]) -> dict[str, Node]:
        """Read nodes, and make a PartitionedCall of each whose op is a function's name."""
        return read_nodes(self._as_call(n) if n.op in self._functions else n for n in node_defs)

    def upgrade(self, nodes: dict[str, Node]) -> None:
        upgrades.upgrade(nodes, self._producer)

    def build(self, nodes: dict[str, Node], bound: Mapping[str, Any], prefix: str) -> Raising:
        """Add nodes to the default graph, and give the datasets among them their functions."""
        built = Raising(nodes, bound, prefix, self._inliners)
        for name, op in built.ops.items():
            extension = extensions.find(op.type)
            if not (extension and extension.make_function and op.type in registry.OPS):
                continue
            for key, value in op._attrs.items() if name in nodes else ():
                if not isinstance(value, protos.NameAttrList):
                    continue
                if "_results" in value.attr:
                    if parts := _among_nodes(value, built):
                        op._attrs[key] = extension.make_function(parts)
                elif value.name in self._functions:
                    op._attrs[key] = extension.make_function(self._function(nodes[name], op, key))
        return built

    def call(self, function: str, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Build one of the functions, within the name scope."""
        if function not in self._functions:
            raise ValueError(f"The graph's library lacks the function '{function}'.")
        bound = {f"input_{at}": tensor for at, tensor in enumerate(inputs)}
        node_def = protos.NodeDef(name="call", op=function, input=list(bound))
        self._check_size([node_def])
        with name_scope("function") as prefix:
            return self.build(self.read([node_def]), bound, prefix).outputs["call"]

    def _function(self, node: Node, op: Operation, key: str) -> FunctionParts:
        """Build a dataset's function as a region. Its last arguments are inputs of `op`."""
        reference, name = op._attrs[key], f"{op.name}/{key}"
        inputs = dict(zip((a.name for a in op._signature.inputs), op._arguments(op.inputs)))
        lists = (f"{key}_other_arguments", f"{key}_other_args", "other_arguments")
        captured = next((list(inputs[each]) for each in lists if each in inputs), [])
        declared = self._find(node, reference).signature.input_arg
        region = Region(name, op._region)
        with op.graph._inside(region):
            parameters = [
                raw.Placeholder(dtype=dtypes.as_dtype(argument.type), shape=None, name="args")
                for argument in declared[: len(declared) - len(captured)]
            ]
            *results, done = self._finished(node, reference, parameters + captured, name)
        return FunctionParts(name, region, parameters, results, [done], captured)

    def _as_call(self, node_def: Any) -> Any:
        call = protos.NodeDef(name=node_def.name, op="PartitionedCall", input=node_def.input)
        call.attr["f"].func.CopyFrom(protos.NameAttrList(name=node_def.op, attr=node_def.attr))
        declared = self._functions[node_def.op].signature
        for key, arguments in (("Tin", declared.input_arg), ("Tout", declared.output_arg)):
            types = [a.type or call.attr["f"].func.attr[a.type_attr].type for a in arguments]
            call.attr[key].list.type.extend(types)
            call.attr[key].list.SetInParent()
        return call

    def _find(self, caller: Node, reference: Any) -> Any:
        if reference.name not in self._functions:
            raise caller.refusal(f"the graph's library lacks the function '{reference.name}'.")
        if reference.name in self._active:
            raise caller.refusal(f"jflow cannot inline the recursive function '{reference.name}'.")
        if len(self._active) == MAX_CALL_DEPTH:
            raise caller.refusal(f"its calls are nested past the limit of {MAX_CALL_DEPTH}.")
        return self._functions[reference.name]

    def _body(self, caller: Node, reference: Any) -> tuple[dict[str, Node], list[Port]]:
        """Give a function's nodes and results, with inputs in the form that a graph has."""
        function = protos.FunctionDef()
        function.CopyFrom(self._find(caller, reference))
        for node_def in function.node_def:
            for value in node_def.attr.values():
                if value.WhichOneof("value") == "placeholder":
                    value.CopyFrom(reference.attr[value.placeholder])
        nodes = self.read(function.node_def)
        op_types = {node_def.name: node_def.op for node_def in function.node_def}

        def numbered(port: Port) -> Port:
            name, _, argument = port.node.partition(":")
            if name not in nodes:
                return port
            return Port(name, self._offset(nodes[name], op_types[name], argument) + port.output)

        for node in nodes.values():
            node.inputs = list(map(numbered, node.inputs))
        results = [
            numbered(Port.parse(function.ret[a.name])) for a in function.signature.output_arg
        ]
        self.upgrade(nodes)
        return nodes, results

    def _offset(self, node: Node, op_type: str, argument: str) -> int:
        """Find where the outputs that a function's body calls `argument` start."""
        if op_type in self._functions:
            declared = self._functions[op_type].signature.output_arg
            return {output.name: index for index, output in enumerate(declared)}.get(argument, 0)
        if foreign.is_unknown(op_type):
            return 0
        outputs = signatures.signature(op_type).outputs
        for output, span in zip(outputs, signatures.spans(outputs, node.attrs)):
            if output.name == argument:
                return span.start if output.is_list else span
        raise node.refusal(f"it has no output named '{argument}'.")

    def _inline(self, caller: Node, reference: Any, inputs: Sequence[Tensor], name: str) -> Inlined:
        function, (nodes, results) = self._find(caller, reference), self._body(caller, reference)
        parameters = [argument.name for argument in function.signature.input_arg]
        if len(parameters) != len(inputs) or any(
            port.node not in nodes and port.node not in parameters for port in results
        ):
            raise caller.refusal(f"the inputs or results of '{reference.name}' do not match it.")
        self._active.append(reference.name)
        built = self.build(nodes, dict(zip(parameters, inputs)), f"{name}/")
        self._active.pop()
        # A function runs its stateful ops even when no result needs them.
        marked = set(function.control_ret.values())
        effects = [
            op
            for key, op in built.ops.items()
            if key in nodes and op._region is get_default_graph()._scopes.region
            if key in marked or (registry.is_stateful(op) and op._owner is None)
        ]
        return [built.tensor(port, caller) for port in results], effects

    def _finished(
        self, caller: Node, reference: Any, inputs: Sequence[Tensor], name: str
    ) -> list[Tensor]:
        """Inline a branch or body. A last result, a flag, is ready once its effects are done."""
        results, effects = self._inline(caller, reference, inputs, name)
        with get_default_graph().control_dependencies(effects):
            return [*results, constant(True, name=f"{name}/done/")]

    def _call(self, node: Node, inputs: list[Tensor], name: str) -> Inlined:
        results, effects = self._inline(node, node.attrs["f"], inputs, name)
        if node.attrs["f"].name not in self._gradients or not results:
            return results, effects

        def rule(*grads: Tensor | None) -> list[Tensor]:
            seeds = [raw.ZerosLike(y) if g is None else convert(g) for y, g in zip(results, grads)]
            scope = get_default_graph().unique_name("SymbolicGradient")
            return self._own_gradient(node, [*inputs, *seeds], len(inputs), scope)[0]

        return with_gradient(results, inputs, rule), effects

    def _own_gradient(self, node: Node, inputs: list[Tensor], count: int, name: str) -> Inlined:
        """Call the function that the library names as the gradient of `node`'s."""
        function = node.attrs["f"]
        reference = protos.NameAttrList(name=self._gradients[function.name], attr=function.attr)
        found, effects = self._inline(node, reference, inputs, name)
        if len(found) != count:
            raise node.refusal(f"'{reference.name}' gives {len(found)} gradients, not {count}.")
        return found, effects

    def _differentiate(self, node: Node, inputs: list[Tensor], name: str) -> Inlined:
        count = len(node.attrs["Tout"])
        if node.attrs["f"].name in self._gradients:
            return self._own_gradient(node, inputs, count, name)
        xs = [raw.Identity(x) for x in inputs[:count]]
        ys, _ = self._inline(node, node.attrs["f"], xs, name)
        try:
            found = gradients(ys, xs, inputs[count:], f"{name}/", unconnected_gradients="zero")
        except (LookupError, TypeError) as error:
            raise node.refusal(f"its function cannot be differentiated. {error}") from None
        return [raw.Identity(gradient) for gradient in found], []

    def _choose(self, node: Node, inputs: list[Tensor], name: str) -> Inlined:
        selector, *arguments = inputs
        if node.op == "Case":
            references = node.attrs["branches"]
        else:
            references = node.attrs["else_branch"], node.attrs["then_branch"]
            selector = selector if selector.dtype.is_bool else raw.Cast(selector, DstT=dtypes.bool)
        conditional, values = new_conditional(name, selector, len(references)), []
        for branch, reference in zip(conditional.branches, references):
            with get_default_graph()._inside(branch):
                values.append(
                    self._finished(node, reference, arguments, f"{name}/branch_{branch.index}")
                )
            _check_alike(node, "the results of its branches", values[-1], values[0])
        *results, done = (conditional_result(conditional, each) for each in zip(*values))
        return results, [done.op]

    def _loop(self, node: Node, inputs: list[Tensor], name: str) -> Inlined:
        graph = get_default_graph()
        loop = Loop(name, graph._scopes.region)
        loop.control_inputs = graph._scopes.control_inputs
        shapes = node.attrs["output_shapes"] or [None] * len(inputs)
        if len(shapes) != len(inputs):
            raise node.refusal(f"it has {len(inputs)} inputs, and {len(shapes)} output_shapes.")
        unchanged = self._unchanged(node)
        values = [
            first if index in unchanged else loops.add_variable(loop, first, shape)
            for index, (first, shape) in enumerate(zip([*inputs, constant(True)], [*shapes, ()]))
        ]
        with graph._inside(loop):
            tests, _ = self._inline(node, node.attrs["cond"], values[:-1], f"{name}/cond")
            if len(tests) != 1:
                raise node.refusal(f"its condition has {len(tests)} results, not one.")
            loop.predicate = graph._reach(tests[0], name)
            nexts = self._finished(node, node.attrs["body"], values[:-1], f"{name}/body")
        _check_alike(node, "its body's results", nexts, values)
        for index, (variable, value) in enumerate(zip(list(values), nexts)):
            if index not in unchanged:
                loops.set_next(variable, value)
                values[index] = loops.output(loop, "LoopResult", variable, "Exit")
        return values[:-1], [values[-1].op]

    def _unchanged(self, node: Node) -> set[int]:
        """Find the inputs that a While only passes on, which is how its body captures tensors."""
        nodes, results = self._body(node, node.attrs["body"])
        parameters, found = self._find(node, node.attrs["body"]).signature.input_arg, set()
        for index, (parameter, port) in enumerate(zip(parameters, results)):
            while port.node in nodes and nodes[port.node].op == "Identity":
                port = nodes.pop(port.node).inputs[0]
            if port.node == parameter.name:
                found.add(index)
        return found


def _check_alike(node: Node, what: str, found: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
    """Both lists end with the flag that `_finished` adds."""
    have, want = ([t.dtype.base_dtype.name for t in each[:-1]] for each in (found, wanted))
    if have != want:
        raise node.refusal(f"{what} are [{', '.join(have)}], and must be [{', '.join(want)}].")


def _callees(node_def: Any) -> Iterator[str]:
    yield node_def.op
    for value in node_def.attr.values():
        yield from (function.name for function in (value.func, *value.list.func) if function.name)


def _among_nodes(reference: Any, built: Raising) -> FunctionParts | None:
    """Find a function that jflow stored. If its nodes were pruned, it stays a bare name."""
    parts = []
    for part in attributes.FUNCTION_PARTS:
        names = attributes.read(reference.attr[f"_{part}"], "list(string)")
        ports = list(map(Port.parse, names))
        if any(port.output >= len(built.outputs.get(port.node, ())) for port in ports):
            return None
        parts.append([built.outputs[port.node][port.output] for port in ports])
    return FunctionParts(reference.name, None, *parts)
