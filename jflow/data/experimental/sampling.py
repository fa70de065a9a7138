"""Counting, and choosing among datasets or classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.data import operands, structure
from jflow.data.dataset import Dataset, source
from jflow.data.experimental.transformations import Transformation, scan
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor
from jflow.ops.random.choices import stateless_multinomial

_INDEX = TensorSpec([], dtypes.int64)

# Until it has seen the data, rejection sampling acts as if it had seen this many of each class.
_PRIOR_COUNT = 10.0


def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    start, step = convert(start, dtype, "start"), convert(step, dtype, "step")
    return Dataset.from_tensors(0).repeat().apply(scan(start, lambda n, _: (n + step, n)))


class RandomDataset(Dataset):
    """Endless random int64 values below 2**32."""

    def __init__(self, seed: Any = None) -> None:
        values = source("RandomDataset", _INDEX, *operands.seeds(seed))
        super().__init__(values._variant_tensor, _INDEX)


def choose_from_datasets(datasets: Sequence[Dataset], choice_dataset: Dataset) -> Dataset:
    if not _INDEX.is_compatible_with(choice_dataset.element_spec):
        raise TypeError(f"`choice_dataset` must hold int64 scalars, not {choice_dataset!r}.")
    spec = datasets[0].element_spec
    for dataset in datasets:
        spec = structure.relaxed(spec, dataset.element_spec)
    variants = [dataset._variant_tensor for dataset in datasets]
    return choice_dataset._then("DirectedInterleaveDataset", variants, spec=spec)


def sample_from_datasets(
    datasets: Sequence[Dataset], weights: Any = None, seed: Any = None
) -> Dataset:
    """Draw each element from a random dataset, until all have ended."""
    if not isinstance(weights, Dataset):
        weights = convert([1.0] * len(datasets) if weights is None else weights, name="weights")
        if weights.dtype not in (dtypes.float32, dtypes.float64):
            raise TypeError(f"`weights` must be float32 or float64, not {weights.dtype.name}.")
        if not weights.shape.is_compatible_with([len(datasets)]):
            raise ValueError(f"`weights` needs {len(datasets)} values, not shape {weights.shape}.")
        weights = Dataset.from_tensors(weights).repeat()

    def choose(chances: Tensor, pair: Tensor) -> Tensor:
        return stateless_multinomial(raw.Log(chances)[None], 1, pair)[0, 0]

    choices = Dataset.zip((weights, RandomDataset(seed).batch(2))).map(choose)
    return choose_from_datasets(datasets, choices)


def rejection_resample(
    class_func: Any, target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    """Give pairs of a class and an element, dropping enough for classes to follow `target_dist`."""

    def transform(dataset: Dataset) -> Dataset:
        target = convert(target_dist, dtypes.float32, "target_dist")
        is_spread = type(dataset.element_spec) is tuple
        pairs = dataset.map(lambda *x: (class_func(*x), x if is_spread else x[0]))

        def count(counts: Tensor, pair: Any) -> Any:
            counts += raw.OneHot(pair[0], raw.Size(target), 1.0, 0.0)
            return counts, (counts, pair)

        def is_kept(seen: Any, word: Tensor) -> Tensor:
            ratios = target / (seen[0] + np.finfo(np.float32).tiny)
            chance = raw.GatherV2(ratios, seen[1][0], 0) / raw.Max(ratios, 0)
            return raw.Cast(word, DstT=dtypes.float32) / 2.0**32 <= chance

        if initial_dist is None:
            seen = pairs.apply(scan(raw.ZerosLike(target) + _PRIOR_COUNT, count))
        else:
            seen = pairs.map(lambda *pair: (convert(initial_dist, dtypes.float32), pair))
        return Dataset.zip((seen, RandomDataset(seed))).filter(is_kept).map(lambda s, _: s[1])

    return transform
