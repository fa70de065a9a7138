"""Grids of images, and the summaries of a GAN."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jflow.graph import dtypes, raw
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.losses import get_regularization_loss
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.joining import concat, unstack
from jflow.ops.control.functional import map_fn
from jflow.ops.maths.casts import cast
from jflow.ops.summaries.builders import histogram, image, scalar
from jflow.train.gan.models import CycleGANModel, Model, both_ways, generate

_NETWORKS = ("generator", "discriminator")


def image_grid(
    input_tensor: Tensor,
    grid_shape: Sequence[int],
    image_shape: Sequence[int] = (32, 32),
    num_channels: int = 3,
) -> Tensor:
    """Lay a batch of images, which may be flattened, in rows as a batch of one image."""
    (rows, columns), (height, width) = grid_shape, image_shape
    shapes = [height, width, num_channels], [height * width * num_channels]
    if not any(input_tensor.shape == [rows * columns, *shape] for shape in shapes):
        raise ValueError(
            f"A tensor of shape {input_tensor.shape} is not {rows * columns} images of {shapes[0]}."
        )
    tiles = raw.Transpose(raw.Reshape(input_tensor, [rows, columns, *shapes[0]]), [0, 2, 1, 3, 4])
    return raw.Reshape(tiles, [1, rows * height, columns * width, num_channels])


def image_reshaper(images: Tensor | Sequence[Tensor], num_cols: int | None = None) -> Tensor:
    """Lay images in rows as a batch of one image, with black after the last."""
    tiles = unstack(images) if isinstance(images, Tensor) else list(images)
    for tile in tiles:
        tile.shape.with_rank(3).assert_is_compatible_with([None, None, tile.shape[2]])
        if tile.shape[2].value not in (1, 3):
            raise ValueError(f"An image needs 1 or 3 channels, but one has shape {tile.shape}.")
    columns = min(num_cols or math.ceil(math.sqrt(len(tiles))), len(tiles))
    tiles += [raw.ZerosLike(tiles[-1])] * (-len(tiles) % columns)
    rows = [concat(tiles[at : at + columns], 1) for at in range(0, len(tiles), columns)]
    return concat(rows, 0)[None]


def _check_images(*batches: Tensor) -> None:
    for batch in batches:
        batch.shape.with_rank(4)[1:].assert_is_fully_defined()


def add_gan_model_image_summaries(
    gan_model: Model, grid_size: int = 4, model_summaries: bool = True
) -> None:
    """Show a square grid of real images, and one of generated images."""
    if isinstance(gan_model, CycleGANModel):
        raise ValueError("For a CycleGANModel, use add_cyclegan_image_summaries.")
    for name in ("real_data", "generated_data"):
        _check_images(batch := getattr(gan_model, name))
        _, *size, channels = batch.shape.as_list()
        first = batch[: grid_size**2]
        first.set_shape([grid_size**2, None, None, None])
        image(name, image_grid(first, [grid_size] * 2, size, channels), max_outputs=1)
    if model_summaries:
        add_gan_model_summaries(gan_model)


def _compare(batches: Sequence[Tensor], columns: int) -> None:
    _check_images(*batches)
    tiles = [tile for batch in batches for tile in unstack(batch)]
    image("image_comparison", image_reshaper(tiles, columns), max_outputs=1)


def add_image_comparison_summaries(
    gan_model: Model, num_comparisons: int = 2, display_diffs: bool = False
) -> None:
    """Show a row each of inputs, generated images, real images and perhaps the differences."""
    batches = gan_model.generator_inputs, gan_model.generated_data, gan_model.real_data
    rows = [batch[:num_comparisons] for batch in batches]
    for row in rows:
        row.shape.assert_is_compatible_with(rows[1].shape)
    if display_diffs:
        rows.append(raw.Abs(cast(rows[1], dtypes.float32) - cast(rows[2], dtypes.float32)))
    _compare(rows, num_comparisons)


def add_cyclegan_image_summaries(cyclegan_model: CycleGANModel) -> None:
    """Show, each way, an image beside its translation and its translation back."""
    if not isinstance(cyclegan_model, CycleGANModel):
        raise ValueError(f"Expected a CycleGANModel, not a {type(cyclegan_model).__name__}.")

    def show(half: Model, back: Tensor) -> None:
        _compare([x[:1] for x in (half.generator_inputs, half.generated_data, back)], 3)

    both_ways(cyclegan_model, "{}_image_comparison_summaries", show, cyclegan_model[2:])


def add_stargan_image_summaries(
    stargan_model: Model, num_images: int = 2, display_diffs: bool = False
) -> None:
    """Show some images, each beside its translations to every domain."""
    _check_images(stargan_model.input_data)
    domains = int(stargan_model.input_data_domain_label.shape.with_rank(2)[1])

    def sheet(source: Tensor) -> Tensor:
        copies = raw.Pack([source] * domains)
        made = generate(stargan_model, copies, one_hot(list(range(domains)), domains))
        tiles = [source, *unstack(made, domains)]
        if display_diffs:
            tiles += [raw.ZerosLike(source), *unstack(made - copies, domains)]
        return image_reshaper(tiles, domains + 1)[0]

    sheets = map_fn(sheet, stargan_model.input_data[:num_images], back_prop=False)
    image("stargan_image_generation", sheets, max_outputs=num_images)


def add_gan_model_summaries(gan_model: Model) -> None:
    """Show a histogram of each variable of both networks."""
    if isinstance(gan_model, CycleGANModel):
        both_ways(gan_model, "cyclegan_{}_summaries", add_gan_model_summaries)
        return
    for name in _NETWORKS:
        with name_scope(f"{name}_variables"):
            for variable in getattr(gan_model, f"{name}_variables"):
                histogram(variable.name, variable)


def add_regularization_loss_summaries(gan_model: Model) -> None:
    """Show the regularization loss of each network."""
    if isinstance(gan_model, CycleGANModel):
        scope = "cyclegan_{}_regularization_loss_summaries"
        both_ways(gan_model, scope, add_regularization_loss_summaries)
        return
    for name in _NETWORKS:
        if own := getattr(gan_model, f"{name}_scope"):
            scalar(f"{name}_regularization_loss", get_regularization_loss(own.name))
