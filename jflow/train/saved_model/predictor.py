"""`tf.contrib.predictor`: a SavedModel's signature as a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jflow.client.session import Session
from jflow.graph.graph import Graph
from jflow.train.saved_model import constants, loader, signatures


class SavedModelPredictor:
    """Call it with a dictionary of inputs to get a dictionary of outputs.

    At most one of `signature_def_key`, `signature_def` and the two dictionaries of tensor names
    says what those are.
    """

    def __init__(
        self,
        export_dir: Any,
        signature_def_key: str | None = None,
        signature_def: Any = None,
        input_names: Mapping[str, str] | None = None,
        output_names: Mapping[str, str] | None = None,
        tags: str | None = None,
        graph: Graph | None = None,
        config: Any = None,
    ) -> None:
        if sum(given is not None for given in (signature_def_key, signature_def, input_names)) > 1:
            raise ValueError("Give only one of signature_def_key, signature_def and input_names.")
        if (input_names is None) != (output_names is None):
            raise ValueError("input_names and output_names must be given together.")
        self.graph = graph or Graph()
        self.session = Session(graph=self.graph, config=config)
        stored = loader.load(self.session, (tags or constants.SERVING).split(","), export_dir)
        if input_names is not None and output_names is not None:
            find, sides = self.graph.get_tensor_by_name, (input_names, output_names)
        else:
            signature_def = signature_def or _signature(stored, signature_def_key)
            find, sides = self._tensor, (signature_def.inputs, signature_def.outputs)
        self.feed_tensors, self.fetch_tensors = ({k: find(v) for k, v in s.items()} for s in sides)

    def _tensor(self, name: Any) -> Any:
        return signatures.get_tensor_from_tensor_info(name, self.graph)

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unexpected := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(
                f"Got unexpected keys in input_dict: {sorted(unexpected)}. "
                f"The inputs are {sorted(self.feed_tensors)}."
            )
        feeds = {
            self.feed_tensors[k]: value for k, value in input_dict.items() if value is not None
        }
        return self.session.run(self.fetch_tensors, feeds)


def _signature(meta_graph: Any, key: str | None) -> Any:
    key = key or constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if key not in meta_graph.signature_def:
        raise ValueError(f"There is no signature '{key}', only {sorted(meta_graph.signature_def)}.")
    return meta_graph.signature_def[key]
