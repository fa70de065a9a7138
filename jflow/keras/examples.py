"""Checking the inputs, targets and weights that a program gives, and putting them in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jflow.graph import shapes
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.keras.objective import Endpoint
from jflow.keras.per_output import per_output
from jflow.layers.keras import losses
from jflow.layers.keras.values import to_feed
from jflow.ops.ragged.tensor import RaggedTensor

if TYPE_CHECKING:
    from jflow.keras.model import Model

Data = Any
"""An array or the like, or a list or a dictionary of them."""

Rows = Any
"""What has a `shape` and a row for each example: an array, a sparse matrix or an HDF5 dataset."""

_SAME_SHAPE = (
    losses.mean_squared_error,
    losses.binary_crossentropy,
    losses.categorical_crossentropy,
)


class Form(NamedTuple):
    """Which values a batch has. A step is built once for each form.

    Attributes:
      inputs: the places of the model's inputs that are fed.
      targets: for each endpoint, the rank of its target, or None if that is not fed.
      weights: the same for its weights.
    """

    inputs: tuple[int, ...]
    targets: tuple[int | None, ...] = ()
    weights: tuple[int | None, ...] = ()


class Examples(NamedTuple):
    """`values` has the inputs, then the targets and then the weights that `form` lists."""

    form: Form
    values: list[Rows]

    @property
    def count(self) -> int:  # type: ignore[override]
        return shape_of(self.values[0])[0] if self.values else 0

    def rows(self, index: slice | np.ndarray) -> Examples:
        return Examples(self.form, [_take(value, index) for value in self.values])


def _take(value: Rows, index: slice | np.ndarray) -> Rows:
    if isinstance(index, slice) or isinstance(value, np.ndarray):
        return value[index]
    try:
        return value[index.tolist()]
    except TypeError as error:
        message = f"A {type(value).__name__} cannot give rows in any order. Pass shuffle='batch'."
        raise TypeError(message) from error


def for_prediction(model: Model, x: Data, *unused: Data, batch_size: int | None = None) -> Examples:
    model._adapt_to(x, batch_size)
    places, inputs = _inputs(model, x)
    _check_counts(inputs)
    return Examples(Form(places), inputs)


def for_scoring(
    model: Model,
    x: Data,
    y: Data = None,
    sample_weight: Data = None,
    class_weight: Data = None,
    batch_size: int | None = None,
) -> Examples:
    model._adapt_to(x, batch_size)
    places, inputs = _inputs(model, x)
    endpoints = model._objective().endpoints
    fed = [endpoint for endpoint in endpoints if endpoint.is_fed]
    if not fed and y is not None:
        fed = endpoints
    names = [endpoint.name for endpoint in fed]
    targets = [_with_columns(each) for each in _by_name("target", y, names)]
    _check_counts(inputs + targets)
    for endpoint, target in zip(fed, targets) if model._is_graph_network else ():
        _check_target(endpoint, shape_of(target))
    samples = _weights_per_output("sample_weight", sample_weight, names)
    classes = _weights_per_output("class_weight", class_weight, names)
    weights = list(map(_weights, fed, targets, samples, classes))

    def ranks(values: list[Rows]) -> tuple[int | None, ...]:
        found = {e.place: len(shape_of(v)) for e, v in zip(fed, values) if v is not None}
        return tuple([found.get(endpoint.place) for endpoint in endpoints])

    given = [weight for weight in weights if weight is not None]
    return Examples(Form(places, ranks(targets), ranks(weights)), inputs + targets + given)


def as_rows(value: Data) -> Rows:
    if type(value) is np.ndarray or isinstance(value, SparseTensorValue):
        return value
    if isinstance(value, SparseTensor):
        return SparseTensorValue(*map(np.asarray, value._components()))
    if hasattr(value, "tocsr"):
        return value.tocsr()
    is_on_disk = hasattr(value, "shape") and not hasattr(value, "__array__")
    if is_on_disk or type(value).__module__.startswith("h5py"):
        return value
    rows = np.asarray(value)
    if not rows.ndim:
        raise ValueError(f"Expected an array with a row for each example, not {value!r}.")
    return rows


def listed_rows(data: Data, count: int | None = None) -> list[Rows]:
    """Take one array or a list of them. Where `count` is 1, a list may also be the one array."""
    if not isinstance(data, list | tuple) or isinstance(data, SparseTensorValue):
        return [as_rows(data)]
    is_literal = bool(data) and not hasattr(data[0], "shape")
    if is_literal and (np.isscalar(data[0]) or (count == 1 and len(data) > 1)):
        return [as_rows(data)]
    return list(map(as_rows, data))


def shape_of(value: Rows) -> tuple[int, ...]:
    return tuple(value.dense_shape) if isinstance(value, SparseTensorValue) else value.shape


def _with_columns(value: Rows) -> Rows:
    return np.asarray(value)[:, None] if len(shape_of(value)) == 1 else value


def _by_name(kind: str, data: Data, names: Sequence[str]) -> list[Rows]:
    if isinstance(data, Mapping):
        if missing := [name for name in names if name not in data]:
            raise ValueError(f"There is no {kind} for {missing} among the keys {list(data)}.")
        return [as_rows(data[name]) for name in names]
    found = [] if data is None else listed_rows(data, len(names))
    if len(found) != len(names):
        raise ValueError(
            f"The model takes {len(names)} {kind} arrays, for {list(names)}, not {len(found)}."
        )
    return found


def _inputs(model: Model, x: Data) -> tuple[tuple[int, ...], list[Rows]]:
    """An input that is no placeholder is fed only if the program gives a value for every input."""
    names, places = model.input_names, model._fed_places()
    if len(places) < len(names) and x is not None:
        given = x if isinstance(x, Mapping) else listed_rows(x)
        places = tuple(range(len(names))) if len(given) == len(names) else places
    values = []
    for at, value in zip(places, _by_name("input", x, [names[at] for at in places])):
        tensor = model.inputs[at]
        if isinstance(tensor, RaggedTensor):
            raise NotImplementedError(
                "jflow cannot feed ragged inputs to a Keras model. Call the model on them instead."
            )
        wanted = (
            shapes.to_shape(tensor.shape) if isinstance(tensor, SparseTensor) else tensor._shape
        )
        if wanted is None or len(wanted) != 1:
            value = _with_columns(value)
        if wanted and not shapes.compatible(wanted[1:], shape_of(value)[1:]):
            raise ValueError(
                f"The input '{names[at]}' has the shape {wanted}, but was given {shape_of(value)}. "
                "The first axis is for the examples."
            )
        values.append(value)
    return places, values


def _check_counts(values: list[Rows]) -> None:
    if len(values) > 1 and len(set(counts := [shape_of(value)[0] for value in values])) > 1:
        raise ValueError(f"The inputs and targets must have equally many examples, not {counts}.")


def _check_target(endpoint: Endpoint, given: tuple[int, ...]) -> None:
    wanted, function = endpoint.shape, endpoint.function
    if function is losses.categorical_crossentropy and given[-1] == 1:
        raise ValueError(
            f"categorical_crossentropy takes one-hot targets, but '{endpoint.name}' was given the "
            f"shape {given}. Use to_categorical, or sparse_categorical_crossentropy."
        )
    if wanted is None or function not in _SAME_SHAPE:
        return
    if any(size not in (None, found) for size, found in zip(wanted[1:], given[1:])):
        raise ValueError(
            f"The output '{endpoint.name}' has the shape {wanted}, but its target has {given}. "
            f"{function.__name__} needs them to agree."
        )


def _weights_per_output(argument: str, given: Data, names: list[str]) -> list[Data]:
    if given is None or (isinstance(given, list | tuple) and not given):
        return [None] * len(names)
    if len(names) == 1:
        if isinstance(given, Mapping) and names[0] in given:
            return [given[names[0]]]
        is_listed = isinstance(given, list | tuple) and len(given) == 1
        return [given[0] if is_listed and not np.isscalar(given[0]) else given]
    if not isinstance(given, Mapping | list | tuple):
        raise TypeError(f"{argument} must be a list or a dict, since there are several outputs.")
    return per_output(argument, given, names)


def _weights(endpoint: Endpoint, y: Rows, of_samples: Data, of_classes: Data) -> Rows | None:
    name, shape = endpoint.name, shape_of(y)
    if of_samples is not None:
        of_samples, rank = np.asarray(of_samples), 1 + endpoint.is_temporal
        if endpoint.is_temporal and len(shape) < 3:
            raise ValueError(f"Temporal weights need a target of 3 axes, but '{name}' has {shape}.")
        if of_samples.shape != shape[:rank]:
            raise ValueError(
                f"The sample_weight of '{name}' must have the shape {shape[:rank]}, not "
                f"{of_samples.shape}. compile(sample_weight_mode='temporal') takes one for each "
                "step of time, and otherwise there is one for each example."
            )
    if not isinstance(of_classes, Mapping):  # TensorFlow gives no meaning to any other kind.
        return of_samples
    if len(shape) > 2:
        raise ValueError(f"class_weight needs a target of 1 or 2 axes, but '{name}' has {shape}.")
    y = np.asarray(to_feed(y, None))
    classes, places = np.unique(y.argmax(1) if shape[1] > 1 else y[:, 0], return_inverse=True)
    if missing := [each for each in classes.tolist() if each not in of_classes]:
        raise ValueError(f"class_weight lacks the classes {missing}, which '{name}' has.")
    weights = np.array([of_classes[each] for each in classes.tolist()])[places]
    return weights if of_samples is None else weights * of_samples
