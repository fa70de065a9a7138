"""Drawing the layers of a model, with pydot and Graphviz."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
from typing import TYPE_CHECKING, TypeGuard

from jflow.keras.library.ancestry import layer_of, lineage
from jflow.keras.network import Network
from jflow.layers.base import Layer
from jflow.layers.keras.wrappers import Wrapper

if TYPE_CHECKING:
    import pydot


def _label(layer: Layer, show_shapes: bool, show_layer_names: bool) -> str:
    name, kind = layer.name, type(layer).__name__
    if isinstance(layer, Wrapper):
        name, kind = f"{name}({layer.layer.name})", f"{kind}({type(layer.layer).__name__})"
    label = f"{name}: {kind}" if show_layer_names else kind
    if not show_shapes:
        return label
    taken, given = (
        str(getattr(layer, shape, None)).replace("None", "?")
        for shape in ("input_shape", "output_shape")
    )
    return f"{label}\n|{{input:|output:}}|{{{{{taken}}}|{{{given}}}}}"


def _is_wired(layer: Layer) -> TypeGuard[Network]:
    return isinstance(layer, Network) and layer._is_graph_network


def _links(model: Network) -> list[tuple[Layer, Layer]]:
    """List the pairs of layers of which the first feeds the second."""
    pairs = [
        (source, x)
        for x, sources in lineage(model.outputs, set(model.inputs))
        for source in sources
        if hasattr(x, "_keras_history") and hasattr(source, "_keras_history")
    ]
    return list(dict.fromkeys((layer_of(source), layer_of(x)) for source, x in reversed(pairs)))


def model_to_dot(
    model: Network,
    show_shapes: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 96,
    subgraph: bool = False,
) -> pydot.Graph:
    try:
        import pydot
    except ImportError as error:
        raise ImportError("Drawing a model needs `pip install pydot`, and Graphviz.") from error

    def cluster(network: Network) -> pydot.Graph:
        return pydot.Cluster(network.name, style="dashed", label=network.name, labeljust="l")

    def draw(network: Network, graph: pydot.Graph) -> tuple[list[str], list[str]]:
        """Add a model to `graph`, and name the nodes at which it starts and ends."""
        inputs, outputs = (list(map(layer_of, xs)) for xs in (network.inputs, network.outputs))
        starts, ends = {}, {}
        for layer in dict.fromkeys([*inputs, *network.layers]):
            inner = layer.layer if isinstance(layer, Wrapper) else layer
            starts[layer] = ends[layer] = [str(id(layer))]
            if expand_nested and _is_wired(inner):
                graph.add_subgraph(box := cluster(inner))
                first, ends[layer] = draw(inner, box)
                if inner is layer:
                    starts[layer] = first
                    continue
                link(graph, starts[layer], first)
            label = _label(layer, show_shapes, show_layer_names)
            graph.add_node(pydot.Node(str(id(layer)), label=label))
        for source, layer in _links(network):
            link(graph, ends[source], starts[layer])
        return [n for x in inputs for n in starts[x]], [n for x in outputs for n in ends[x]]

    def link(graph: pydot.Graph, sources: list[str], targets: list[str]) -> None:
        for source, target in itertools.product(sources, targets):
            graph.add_edge(pydot.Edge(source, target))

    graph = cluster(model) if subgraph else pydot.Dot(rankdir=rankdir, concentrate=True, dpi=dpi)
    graph.set_node_defaults(shape="record")
    if _is_wired(model):
        draw(model, graph)
    else:
        graph.add_node(pydot.Node(str(id(model)), label=model.name))
    return graph


def plot_model(
    model: Network,
    to_file: str | os.PathLike[str] = "model.png",
    show_shapes: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 96,
) -> object:
    """Write a picture in the format that `to_file` ends with. A notebook also gets it to show."""
    display, path = sys.modules.get("IPython.display"), os.fspath(to_file)
    kind = os.path.splitext(path)[1][1:] or "png"
    try:
        graph = model_to_dot(model, show_shapes, show_layer_names, rankdir, expand_nested, dpi)
        if shutil.which(graph.prog) is None:
            raise ImportError("Drawing a model needs Graphviz, whose `dot` is not on the PATH.")
    except ImportError as error:
        if display is None:
            raise
        print(error)  # As in TensorFlow, the rest of a notebook still runs.
        return None
    graph.write(path, format=kind)
    return display.Image(filename=path) if display and kind in ("png", "jpg", "jpeg") else None
