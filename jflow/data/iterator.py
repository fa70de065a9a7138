"""`Iterator` and `Optional`: the ways in which elements leave a dataset."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from jflow.data import kernels, structure
from jflow.data.function import Function
from jflow.data.saveable import IteratorSaveable
from jflow.graph import dtypes, errors, raw
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.specs import TypeSpec
from jflow.graph.tensor import Tensor

kernels.register_all()


class Iterator(structure.Structured):
    """A position in a dataset, which each session keeps for itself."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any,
        output_classes: Any,
    ) -> None:
        self.element_spec = structure.from_legacy(output_types, output_shapes, output_classes)
        self._iterator_resource = iterator_resource
        self._initializer = initializer
        self._string_handle = raw.IteratorToStringHandle(iterator_resource)
        iterator_resource.graph.add_to_collection("iterators", iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:
        """Make an iterator with no dataset, which `make_initializer` points at any that fits."""
        legacy = output_types, output_shapes, output_classes
        return Iterator(_resource(structure.from_legacy(*legacy), shared_name), None, *legacy)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        legacy = output_types, output_shapes, output_classes
        attributes = structure.attributes(structure.from_legacy(*legacy))
        handle = convert(string_handle, dtypes.string)
        return Iterator(raw.IteratorFromStringHandleV2(handle, **attributes), None, *legacy)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError(
                "Iterator does not have an initializer. A one-shot iterator needs none; for one "
                "made by from_structure, use make_initializer(dataset)."
            )
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        structure.assert_same_structure(self.element_spec, dataset.element_spec)
        structure.relaxed(self.element_spec, dataset.element_spec)
        for mine, its in zip(*map(structure.flatten, (self.element_spec, dataset.element_spec))):
            if not mine.is_compatible_with(its):
                raise TypeError(
                    f"Expected output shapes compatible with {self.output_shapes!r}, but the "
                    f"dataset has {dataset.output_shapes!r}."
                )
        with name_scope(name, "make_initializer", [self._iterator_resource]) as scope:
            return raw.MakeIterator(dataset._variant_tensor, self._iterator_resource, name=scope)

    def get_next(self, name: str | None = None) -> Any:
        attributes = structure.attributes(self.element_spec)
        tensors = raw.IteratorGetNext(self._iterator_resource, name=name, **attributes)
        return structure.decode(self.element_spec, tensors)

    def string_handle(self, name: str | None = None) -> Tensor:
        if name is None:
            return self._string_handle
        return raw.IteratorToStringHandle(self._iterator_resource, name=name)

    def _gather_saveables_for_checkpoint(self) -> dict[str, Callable[..., object]]:
        return {"ITERATOR": functools.partial(IteratorSaveable, self._iterator_resource)}


class EagerIterator(Iterator):
    """A Python iterator over a dataset. Its threads and files last no longer than it does."""

    _carrier = "_iterator_resource"

    def __init__(self, dataset: Any) -> None:
        self.element_spec, self._initializer = dataset.element_spec, None
        self._attributes = structure.attributes(self.element_spec)
        self._iterator_resource = resource = _resource(self.element_spec, None)
        raw.MakeIterator(dataset._variant_tensor, resource)
        if executing_eagerly():
            weakref.finalize(resource, resource._value.item().release).atexit = False

    def get_next(self, name: str | None = None) -> Any:
        tensors = raw.IteratorGetNext(self._iterator_resource, name=name, **self._attributes)
        return structure.decode(self.element_spec, tensors)

    def __iter__(self) -> EagerIterator:
        return self

    def __next__(self) -> Any:
        try:
            return self.get_next()
        except errors.OutOfRangeError:
            raise StopIteration from None

    next = __next__

    def _element_reader(self) -> Callable[[], Optional]:
        return functools.partial(get_next_as_optional, self)


def element_reader(variant: Tensor, spec: Any) -> Callable[[], Optional]:
    """Start a pass over a dataset on each run, for a loop of the graph to read."""
    attributes = structure.attributes(spec)
    resource = raw.AnonymousIterator(**attributes)
    with control_dependencies([raw.MakeIterator(variant, resource)]):
        started = raw.Identity(resource)
    return lambda: Optional(raw.IteratorGetNextAsOptional(started, **attributes), spec)


def _resource(spec: Any, shared_name: str | None) -> Tensor:
    return raw.IteratorV2(shared_name=shared_name or "", container="", **structure.attributes(spec))


def _over(dataset: Any, resource: Tensor, initializer: Operation | None) -> Iterator:
    legacy = dataset.output_types, dataset.output_shapes, dataset.output_classes
    return Iterator(resource, initializer, *legacy)


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    """Make an iterator over `dataset` whose `initializer` must be run before each pass."""
    if executing_eagerly():
        raise RuntimeError(
            "make_initializable_iterator is not supported when eager execution is enabled. Write "
            "`for element in dataset`."
        )
    resource = _resource(dataset.element_spec, shared_name)
    return _over(dataset, resource, raw.MakeIterator(dataset._variant_tensor, resource))


def make_one_shot_iterator(dataset: Any) -> Iterator:
    """Make an iterator that starts itself, over a dataset that needs no feeds or variables."""
    if executing_eagerly():
        return EagerIterator(dataset)
    variant = dataset._variant_tensor
    factory = Function(f"{variant.op.name}_factory", variant.op._region, [], [variant])
    for op in factory.ops:
        if op.type == "Placeholder" or op.type in VARIABLE_OPS:
            raise ValueError(
                op._explain(
                    "cannot be captured by a one-shot iterator.\nUse "
                    "dataset.make_initializable_iterator(), and run its initializer."
                )
            )
    attributes = structure.attributes(dataset.element_spec)
    with variant.graph.as_default():
        return _over(dataset, raw.OneShotIterator(dataset_factory=factory, **attributes), None)


class Optional:
    """An element, or nothing."""

    _carrier = "_variant_tensor"

    def __init__(self, variant_tensor: Tensor, value_structure: Any) -> None:
        self._variant_tensor = variant_tensor
        self.value_structure = value_structure

    @staticmethod
    def from_value(value: Any) -> Optional:
        value = structure.normalize(value)
        return Optional(raw.OptionalFromValue(structure.encode(value)), structure.spec_of(value))

    @staticmethod
    def none_from_structure(value_structure: Any) -> Optional:
        return Optional(raw.OptionalNone(), value_structure)

    def has_value(self, name: str | None = None) -> Tensor:
        return raw.OptionalHasValue(self._variant_tensor, name=name)

    def get_value(self, name: str | None = None) -> Any:
        attributes = structure.attributes(self.value_structure)
        tensors = raw.OptionalGetValue(self._variant_tensor, name=name, **attributes)
        return structure.decode(self.value_structure, tensors)

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self.value_structure)


class OptionalSpec(TypeSpec):
    """The type of an Optional, given by the structure of the value that it may hold."""

    value_type = Optional

    def __init__(self, value_structure: Any) -> None:
        self._value_structure = value_structure

    def _fields(self) -> tuple[Any, ...]:
        return (self._value_structure,)

    def _decode(self, tensor: Tensor) -> Optional:
        return Optional(tensor, self._value_structure)


def get_next_as_optional(iterator: Iterator) -> Optional:
    attributes = structure.attributes(iterator.element_spec)
    variant = raw.IteratorGetNextAsOptional(iterator._iterator_resource, **attributes)
    return Optional(variant, iterator.element_spec)
