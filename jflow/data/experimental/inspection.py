"""Tensors that describe, or stand for, a whole dataset."""

from __future__ import annotations

from typing import Any

from jflow.data import structure as elements
from jflow.data.dataset import Dataset
from jflow.graph import raw
from jflow.graph.tensor import Tensor


def to_variant(dataset: Dataset) -> Tensor:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected a Dataset, not a {type(dataset).__name__}.")
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Any) -> Dataset:
    return Dataset(variant, structure)


def cardinality(dataset: Dataset) -> Tensor:
    return raw.DatasetCardinality(to_variant(dataset))


def get_single_element(dataset: Dataset) -> Any:
    variant, spec = to_variant(dataset), dataset.element_spec
    return elements.decode(spec, raw.DatasetToSingleElement(variant, **elements.attributes(spec)))
