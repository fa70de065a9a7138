"""`SavedModelEstimator`: an Estimator whose model is one that an Estimator has exported."""

from __future__ import annotations

from jflow.estimator.canned.bodies import Folder
from jflow.estimator.estimator import Estimator
from jflow.estimator.exporting import TAGS
from jflow.estimator.signatures import DEFAULT_KEY, named
from jflow.estimator.specs import EstimatorSpec, ModeKeys, WarmStartSettings
from jflow.estimator.supervised import LOSS, METRICS, PREDICTIONS, UPDATE, VALUE, Tensors
from jflow.graph import dtypes
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.train.managed.scaffold import Scaffold
from jflow.train.saved_model import constants
from jflow.train.saved_model.loader import SavedModelLoader


def _taken(key: str) -> Operation | None:
    """Empty a collection that the loader filled, so that the model can be exported again."""
    collection = get_default_graph().get_collection_ref(key)
    first, collection[:] = next(iter(collection), None), []
    return first


class SavedModelEstimator(Estimator):
    """It has the modes that were exported. Its results are named as their signatures' outputs."""

    def __init__(self, saved_model_dir: str | bytes, model_dir: Folder = None) -> None:
        self.saved_model_dir = saved_model_dir
        self.saved_model_loader = SavedModelLoader(saved_model_dir)
        start = WarmStartSettings(self.saved_model_loader.variables_path, [".*"])
        super().__init__(self._imported, model_dir, warm_start_from=start)

    def _create_global_step(self) -> None:
        """The imported graph has its own."""

    def _imported(self, features: Tensors, labels: Tensors | None, mode: str) -> EstimatorSpec:
        loader, tags = self.saved_model_loader, [TAGS[mode]]
        signatures = loader.get_meta_graph_def_from_tags(tags).signature_def
        signature = signatures[DEFAULT_KEY if mode == ModeKeys.PREDICT else mode]
        given = named("feature", features, "feature")
        given = given if labels is None else named("label", labels, "label") | given
        input_map: dict[str, Tensor] = {}
        for key, info in signature.inputs.items():
            dtype, shape = dtypes.as_dtype(info.dtype), TensorShape(info.tensor_shape)
            x = given.get(key)
            if x is None or x.dtype != dtype or not shape.is_compatible_with(x.shape):
                raise ValueError(
                    f"The SavedModel takes '{key}' as {dtype.name} of shape {shape}, but input_fn "
                    f"gives {x!r}."
                )
            input_map[info.name] = x
        keys, names = zip(*((key, info.name) for key, info in signature.outputs.items()))
        _, tensors = loader.load_graph(
            get_default_graph(), tags, input_map=input_map, return_elements=list(names)
        )
        outputs, start = dict(zip(keys, tensors or ())), _taken(constants.MAIN_OP_KEY)
        start = _taken(constants.LEGACY_INIT_OP_KEY) or start
        _taken(constants.ASSETS_KEY)
        scaffold = Scaffold(local_init_op=start)
        if mode == ModeKeys.PREDICT:
            return EstimatorSpec(mode, outputs, scaffold=scaffold)
        measured = [
            k.removesuffix(VALUE) for k in keys if k.startswith(METRICS) and k.endswith(VALUE)
        ]
        return EstimatorSpec(
            mode,
            {key: x for key, x in outputs.items() if key.startswith(PREDICTIONS)},
            outputs[LOSS],
            _taken(constants.TRAIN_OP_KEY),
            {key: (outputs[key + VALUE], outputs[key + UPDATE]) for key in measured},
            scaffold=scaffold,
        )
