"""Building a generator and a discriminator, and the tuples that hold what was built."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import TypeVar

from jflow.graph import dtypes, nest, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import TensorLike
from jflow.layers.contrib.selection import get_trainable_variables
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.random.distributions import random_uniform
from jflow.ops.variables.scope import VariableScope, variable_scope

Network = Callable[..., TensorLike]
Built = TypeVar("Built")
Scope = str | VariableScope

_GENERATOR = "generator_variables generator_scope generator_fn"
_DISCRIMINATOR = "discriminator_variables discriminator_scope discriminator_fn"
_FIELDS = f"""
    generator_inputs generated_data {_GENERATOR} real_data discriminator_real_outputs
    discriminator_gen_outputs {_DISCRIMINATOR}
"""

GANModel = collections.namedtuple("GANModel", _FIELDS)  # type: ignore[misc]
InfoGANModel = collections.namedtuple(  # type: ignore[misc]
    "InfoGANModel",
    f"{_FIELDS} structured_generator_inputs predicted_distributions discriminator_and_aux_fn",
)
ACGANModel = collections.namedtuple(  # type: ignore[misc]
    "ACGANModel",
    f"""{_FIELDS} one_hot_labels discriminator_real_classification_logits
    discriminator_gen_classification_logits""",
)
CycleGANModel = collections.namedtuple(
    "CycleGANModel", "model_x2y model_y2x reconstructed_x reconstructed_y"
)
StarGANModel = collections.namedtuple(  # type: ignore[misc]
    "StarGANModel",
    f"""input_data input_data_domain_label generated_data generated_data_domain_target
    reconstructed_data discriminator_input_data_source_predication
    discriminator_generated_data_source_predication discriminator_input_data_domain_predication
    discriminator_generated_data_domain_predication {_GENERATOR} {_DISCRIMINATOR}""",
)

Model = TensorLike
"""Any of those tuples, or a program's own with the same fields."""


def as_tensors(data: TensorLike) -> TensorLike:
    """Convert a value, or each item of a list or a dictionary."""
    if isinstance(data, dict):
        return {key: convert(value) for key, value in data.items()}
    return list(map(convert, data)) if isinstance(data, list | tuple) else convert(data)


def _network(scope: VariableScope, function: Network) -> tuple[object, ...]:
    return get_trainable_variables(scope), scope, function


def gan_model(
    generator_fn: Network,
    discriminator_fn: Network,
    real_data: TensorLike,
    generator_inputs: TensorLike,
    generator_scope: Scope = "Generator",
    discriminator_scope: Scope = "Discriminator",
    check_shapes: bool = True,
) -> Model:
    """Build `generator_fn(inputs)`, and `discriminator_fn(data, inputs)` on both kinds of data."""
    with variable_scope(generator_scope) as making:
        inputs = as_tensors(generator_inputs)
        fake = generator_fn(inputs)
    with variable_scope(discriminator_scope) as judging:
        on_fake = discriminator_fn(fake, inputs)
    with variable_scope(judging, reuse=True):
        real = as_tensors(real_data)
        on_real = discriminator_fn(real, inputs)
    if check_shapes and not fake.shape.is_compatible_with(real.shape):
        raise ValueError(
            f"The generator gives the shape {fake.shape}, but real_data has {real.shape}."
        )
    generator, discriminator = _network(making, generator_fn), _network(judging, discriminator_fn)
    return GANModel._make([inputs, fake, *generator, real, on_real, on_fake, *discriminator])


def _with_second_outputs(model: Model, what: str) -> tuple[Model, TensorLike, TensorLike]:
    """Take out what a discriminator gives beside its score, for real and for generated data."""
    real, fake = model.discriminator_real_outputs, model.discriminator_gen_outputs
    if not isinstance(fake, list | tuple) or len(fake) != 2:
        raise TypeError(f"discriminator_fn must return a pair: its score, and {what}.")
    scores = {"discriminator_real_outputs": real[0], "discriminator_gen_outputs": fake[0]}
    return model._replace(**scores), real[1], fake[1]


def infogan_model(
    generator_fn: Network,
    discriminator_fn: Network,
    real_data: TensorLike,
    unstructured_generator_inputs: list[TensorLike],
    structured_generator_inputs: list[TensorLike],
    generator_scope: Scope = "Generator",
    discriminator_scope: Scope = "Discriminator",
) -> Model:
    """Build a GAN whose discriminator also gives a distribution for each structured input."""
    codes = as_tensors(structured_generator_inputs)
    inputs = [*unstructured_generator_inputs, *codes]
    scopes = generator_scope, discriminator_scope
    model = gan_model(generator_fn, discriminator_fn, real_data, inputs, *scopes)
    model, _, distributions = _with_second_outputs(model, "a list of distributions")
    check_distributions(distributions, codes)
    model = model._replace(discriminator_fn=lambda data, inputs: discriminator_fn(data, inputs)[0])
    return InfoGANModel._make([*model, codes, distributions, discriminator_fn])


def check_distributions(distributions: object, codes: list[TensorLike]) -> None:
    is_list = isinstance(distributions, list | tuple) and len(distributions) == len(codes)
    if not is_list or not all(hasattr(each, "log_prob") for each in distributions):  # type: ignore[attr-defined]
        raise ValueError(
            f"There are {len(codes)} structured inputs, so give a list of as many distributions."
        )


def acgan_model(
    generator_fn: Network,
    discriminator_fn: Network,
    real_data: TensorLike,
    generator_inputs: TensorLike,
    one_hot_labels: TensorLike,
    generator_scope: Scope = "Generator",
    discriminator_scope: Scope = "Discriminator",
    check_shapes: bool = True,
) -> Model:
    """Build a GAN whose discriminator also gives logits for the class of its data."""
    scopes = generator_scope, discriminator_scope
    model = gan_model(
        generator_fn, discriminator_fn, real_data, generator_inputs, *scopes, check_shapes
    )
    model, on_real, on_fake = _with_second_outputs(model, "the logits of the classes")
    return ACGANModel._make([*model, one_hot_labels, on_real, on_fake])


def generate(model: Model, *inputs: TensorLike) -> TensorLike:
    """Build a model's generator again, with the same variables."""
    with variable_scope(model.generator_scope, reuse=True):
        return model.generator_fn(*inputs)


def cyclegan_model(
    generator_fn: Network,
    discriminator_fn: Network,
    data_x: TensorLike,
    data_y: TensorLike,
    generator_scope: Scope = "Generator",
    discriminator_scope: Scope = "Discriminator",
    model_x2y_scope: Scope = "ModelX2Y",
    model_y2x_scope: Scope = "ModelY2X",
    check_shapes: bool = True,
) -> CycleGANModel:
    """Build a GAN each way between two domains, and the trips there and back."""

    def one_way(scope: Scope, source: TensorLike, target: TensorLike) -> Model:
        scopes = generator_scope, discriminator_scope
        with variable_scope(scope):
            return gan_model(generator_fn, discriminator_fn, target, source, *scopes, check_shapes)

    there, back = one_way(model_x2y_scope, data_x, data_y), one_way(model_y2x_scope, data_y, data_x)
    trips = generate(back, there.generated_data), generate(there, back.generated_data)
    return CycleGANModel(there, back, *trips)


def one_batch(data: TensorLike) -> TensorLike:
    data = as_tensors(data)
    return raw.ConcatV2(data, 0) if isinstance(data, list) and data[1:] else nest.flatten(data)[0]


def stargan_model(
    generator_fn: Network,
    discriminator_fn: Network,
    input_data: TensorLike,
    input_data_domain_label: TensorLike,
    generator_scope: Scope = "Generator",
    discriminator_scope: Scope = "Discriminator",
) -> Model:
    """Build a generator that moves each example to a random domain and back, and its judge."""
    real, labels = one_batch(input_data), one_batch(input_data_domain_label)
    labels.shape.with_rank(2).assert_is_fully_defined()
    count, domains = labels.shape.as_list()
    with variable_scope(generator_scope) as making:
        targets = one_hot(random_uniform([count], 0, domains, dtypes.int32), domains)
        fake = generator_fn(real, targets)
    with variable_scope(making, reuse=True):
        restored = generator_fn(fake, labels)
    with variable_scope(discriminator_scope) as judging:
        on_fake = discriminator_fn(fake, domains)
    with variable_scope(judging, reuse=True):
        on_real = discriminator_fn(real, domains)
    verdicts = on_real[0], on_fake[0], on_real[1], on_fake[1]
    networks = *_network(making, generator_fn), *_network(judging, discriminator_fn)
    return StarGANModel._make([real, labels, fake, targets, restored, *verdicts, *networks])


def both_ways(
    model: CycleGANModel, scope: str, build: Callable[..., Built], *others: Sequence
) -> list[Built]:
    """Call a function on each GAN of a cycle, in a name scope whose `{}` is the direction."""
    found = []
    for way, *arguments in zip(("x2y", "y2x"), model, *others):
        with name_scope(scope.format(way)):
            found.append(build(*arguments))
    return found
