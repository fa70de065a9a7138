"""Making a model of a SavedModel: of its layers if they are known, and else of its stored ops."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from jflow.eager.function import Function
from jflow.formats.checkpoints import store
from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.graph import dtypes, errors, nest, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor, TensorLike
from jflow.keras.model import Model
from jflow.keras.persistence import model_config, stored_model, training_config
from jflow.keras.persistence.stored_model import Signature, StoredModel
from jflow.layers.keras import state, values
from jflow.layers.keras.objects import CustomObjects, get_custom_objects
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.maths.casts import cast
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io, logging
from jflow.train.checkpoints import object_graph
from jflow.train.saved_model import loader


class RevivedModel(Model):
    """Has the weights of the model that was saved, and its ops, but no layers."""

    def __init__(self, stored: StoredModel, reader: CheckpointReader) -> None:
        super().__init__(name=stored.name)
        self._stored, self._trace = stored, functools.cache(stored.trace)
        self._compute = Function(self._outputs_and_loss, autograph=False)
        shapes, kinds = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        for key, name, trainable in stored.weights:
            self.add_weight(name, shapes[key], kinds[key], "zeros", trainable=trainable)
        # A function, since the variables in a dictionary would count as further dependencies.
        made = [iter(self._non_trainable_weights), iter(self._trainable_weights)]
        self._by_key = {weight.key: next(made[weight.trainable]) for weight in stored.weights}.copy
        self.built = True

    @property
    def weights(self) -> list[Variable]:
        return list(self._by_key().values())

    @property
    def input_names(self) -> list[str]:
        return [x.key or x.name for x in self._stored.inputs]

    @property
    def output_names(self) -> list[str]:
        return self._stored.output_names

    def _outputs_and_loss(self, inputs: list[Tensor], training: bool) -> tuple[object, Tensor]:
        outputs, losses = self._trace(training).build(inputs, self._by_key())
        zero = constant(0, state.floatx())
        return outputs, sum((cast(loss, zero.dtype) for loss in losses), zero)

    def call(self, inputs: object, training: object = None, mask: object = None) -> object:
        pairs = zip(nest.flatten(inputs), self._stored.inputs, strict=True)
        given = [cast(x, dtypes.as_dtype(own.dtype)) for x, own in pairs]
        branches = (functools.partial(self._compute, given, flag) for flag in (True, False))
        outputs, loss = smart_cond(state.training_flag(training), *branches)
        if self._trace(False).losses or self._trace(True).losses:
            # The penalties on the weights are among them, and must count for this call alone.
            with control_dependencies(
                [] if executing_eagerly() else list(map(raw.Identity, given))
            ):
                self.add_loss(raw.Identity(loss))
        return outputs


class _SignatureFunction:
    """Takes tensors by their names, or one alone, and gives a dictionary of them."""

    def __init__(self, key: str, signature: Signature, variables: Mapping[str, Variable]) -> None:
        self._key, self._signature, self._variables = key, signature, variables
        self._compute = Function(self._outputs, autograph=False)

    def _outputs(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        outputs, _ = self._signature.trace().build(inputs, self._variables)
        return dict(zip(self._signature.output_names, nest.flatten(outputs)))

    def __call__(self, *args: TensorLike, **kwargs: TensorLike) -> object:
        inputs = self._signature.inputs
        names = [x.name for x in inputs]
        given = {names[0]: args[0]} if len(args) == len(names) == 1 and not kwargs else kwargs
        if given.keys() != set(names) or (args and given is kwargs):
            raise TypeError(f"The signature {self._key} takes the keyword arguments {names}.")
        return self._compute([convert(given[x.name], dtypes.as_dtype(x.dtype)) for x in inputs])


def load(directory: str, custom_objects: CustomObjects, compile: bool) -> Model:
    try:
        saved = loader.SavedModelLoader(directory)
    except errors.DataLossError as error:
        raise OSError(error.message) from None
    meta_graph, prefix = saved.saved_model.meta_graphs[0], saved.variables_path
    reader = store.open_checkpoint(prefix) if file_io.exists(prefix + ".index") else None
    stored = stored_model.read(meta_graph, reader and object_graph.read(reader))
    if stored is None:
        raise ValueError(
            f"{directory} is a SavedModel, but not one that model.save wrote. Use "
            "tf.saved_model.load, or for export_saved_model's, load_from_saved_model."
        )
    reader = reader or store.open_checkpoint(prefix)
    model, variables = _from_layers(stored, custom_objects, reader) or _from_ops(stored, reader)
    values.batch_set_value([(v, reader.get_tensor(key)) for key, v in variables.items()])
    vars(model)["signatures"] = {
        key: _SignatureFunction(key, signature, variables)
        for key, signature in stored.signatures.items()
    }
    if compile and stored.training_config:
        training_config.compile_from(model, stored.training_config, custom_objects)
    return model


def _give_inputs(model: Model, stored: StoredModel) -> None:
    if not model.inputs:
        with model._building():
            fed = [values.placeholder(x.shape, dtype=x.dtype, name=x.name) for x in stored.inputs]
            keys = [x.key for x in stored.inputs]
            model._set_inputs(dict(zip(keys, fed)) if keys[0] else fed if fed[1:] else fed[0])


def _from_ops(
    stored: StoredModel, reader: CheckpointReader
) -> tuple[Model, Mapping[str, Variable]]:
    model = RevivedModel(stored, reader)
    _give_inputs(model, stored)
    return model, model._by_key()


def _from_layers(
    stored: StoredModel, custom_objects: CustomObjects, reader: CheckpointReader
) -> tuple[Model, Mapping[str, Variable]] | None:
    known = get_custom_objects() | (custom_objects or {})
    if stored.description is None or any(name not in known for name in stored.custom_layers):
        return None
    try:
        model: Model = model_config.model_from_config(stored.description, custom_objects)  # type: ignore[assignment]
        _give_inputs(model, stored)
    except (ValueError, TypeError, NameError) as error:
        logging.info(f"Model {stored.name} is loaded as ops, and not as layers. {error}")
        return None
    matched = object_graph.Matching(model, object_graph.read(reader)).advance()
    variables = {key: item for key, item in matched.items() if isinstance(item, Variable)}
    shapes, kinds = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    # A layer of the program's own may have had the name of one of Keras's.
    is_same = {*model.weights} <= {*variables.values()} and all(
        key in variables and variables[key].shape.is_compatible_with(shapes[key])
        for key, _, _ in stored.weights
        if "keras_api/metrics/" not in key  # TensorFlow also stores the sums of `add_metric`.
    )
    if not is_same:
        return None
    sums = [weight for weight in stored.weights if weight.key not in variables]
    return model, variables | {
        w.key: values.variable(reader.get_tensor(w.key), kinds[w.key]) for w in sums
    }
