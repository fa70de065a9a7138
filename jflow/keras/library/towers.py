"""`multi_gpu_model`: a model that gives a share of each batch to each of several devices."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.graph import nest, raw
from jflow.graph.scopes import device, name_scope
from jflow.graph.tensor import Tensor
from jflow.keras.model import Model
from jflow.keras.persistence.cloning import clone_model
from jflow.layers.keras.core import Lambda
from jflow.layers.keras.merging import Concatenate


def _share(data: Tensor, i: int, parts: int) -> Tensor:
    size = raw.Shape(data)[0] // parts
    return data[size * i : None if i == parts - 1 else size * (i + 1)]


def multi_gpu_model(
    model: Model, gpus: int | Sequence[int], cpu_merge: bool = True, cpu_relocation: bool = False
) -> Model:
    numbers = range(gpus) if isinstance(gpus, int) else gpus
    if len(numbers) < 2:
        raise ValueError(f"multi_gpu_model needs two devices or more, but gpus={gpus}.")
    if cpu_relocation:
        with device("/cpu:0"):
            model = clone_model(model)
    towers = []
    for index, number in enumerate(numbers):
        with device(f"/gpu:{number}"), name_scope(f"replica_{number}"):
            arguments = {"i": index, "parts": len(numbers)}
            shares = [Lambda(_share, arguments=arguments)(x) for x in model.inputs]
            towers.append(nest.flatten(model(shares if len(shares) > 1 else shares[0])))
    names = [
        f"{name}_{model.output_names[: index + 1].count(name)}"
        if model.output_names.count(name) > 1
        else name
        for index, name in enumerate(model.output_names)
    ]
    with device("/cpu:0" if cpu_merge else f"/gpu:{numbers[0]}"):
        joined = [Concatenate(0, name=name)(list(xs)) for name, *xs in zip(names, *towers)]
    return Model(model.inputs, joined)
