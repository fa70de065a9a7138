"""Scores of generated data, and its distances from real data, in a classifier's activations."""

from __future__ import annotations

from collections.abc import Callable

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.joining import split
from jflow.ops.control.functional import map_fn
from jflow.ops.linalg.matrices import trace
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_mean, reduce_sum
from jflow.ops.nn.moments import moments

Classifier = Callable[[Tensor], Tensor]

# A smaller singular value is rounding error, which a square root would magnify.
_NEGLIGIBLE = 1e-10


def _activations(images: TensorLike, classifier_fn: Classifier, batches: int) -> Tensor:
    """Run a classifier on one batch at a time."""
    each = map_fn(
        classifier_fn, raw.Pack(split(images, batches)), back_prop=False, name="RunClassifier"
    )
    return raw.Reshape(each, [-1, each.shape[-1].value or raw.Shape(each)[-1]])


def _precise(activations: TensorLike) -> Tensor:
    x = convert(activations)
    x.shape.assert_has_rank(2)
    return cast(x, dtypes.float64)


def classifier_score_from_logits(logits: Tensor) -> Tensor:
    """Give the exponential of the mean divergence of each prediction from their average."""
    logs = raw.LogSoftmax(_precise(logits))
    chances = raw.Exp(logs)
    divergences = reduce_sum(chances * logs - raw.Xlogy(chances, reduce_mean(chances, 0)), 1)
    return cast(raw.Exp(reduce_mean(divergences)), logits.dtype)


def classifier_score(images: TensorLike, classifier_fn: Classifier, num_batches: int = 1) -> Tensor:
    """Give `classifier_score_from_logits` for what a classifier makes of some images."""
    return classifier_score_from_logits(_activations(images, classifier_fn, num_batches))


def _root(matrix: Tensor) -> Tensor:
    values, left, right = raw.Svd(matrix)
    roots = raw.Select(values < _NEGLIGIBLE, values, raw.Sqrt(values))
    return raw.MatMul(left * roots, right, transpose_b=True)


def _covariance(x: Tensor) -> Tensor:
    centred = x - reduce_mean(x, 0)
    return raw.MatMul(centred, centred, transpose_a=True) / (cast(raw.Shape(x)[0], x.dtype) - 1)


def _frechet(real: Tensor, fake: Tensor, spread: Callable[[Tensor, Tensor], TensorLike]) -> Tensor:
    """Add to the squared distance between the means a term for how the spreads differ."""
    x, y = _precise(real), _precise(fake)
    apart = reduce_sum(raw.SquaredDifference(reduce_mean(x, 0), reduce_mean(y, 0)))
    return cast(apart + spread(x, y), real.dtype)


def frechet_classifier_distance_from_activations(
    real_activations: Tensor, generated_activations: Tensor
) -> Tensor:
    """Give the squared Fréchet distance between Gaussians fitted to two sets of activations."""

    def spread(x: Tensor, y: Tensor) -> Tensor:
        own, other = _covariance(x), _covariance(y)
        root = _root(own)
        return trace(own + other - 2 * _root(root @ other @ root))

    return _frechet(real_activations, generated_activations, spread)


def diagonal_only_frechet_classifier_distance_from_activations(
    real_activations: Tensor, generated_activations: Tensor
) -> Tensor:
    """Give the Fréchet distance, taking the activations to be independent."""

    def spread(*both: Tensor) -> Tensor:
        return reduce_sum(raw.SquaredDifference(*(raw.Sqrt(moments(x, [0])[1]) for x in both)))

    return _frechet(real_activations, generated_activations, spread)


def mean_only_frechet_classifier_distance_from_activations(
    real_activations: Tensor, generated_activations: Tensor
) -> Tensor:
    """Give the squared distance between the means of two sets of activations."""
    return _frechet(real_activations, generated_activations, lambda x, y: 0)


def frechet_classifier_distance(
    real_images: TensorLike,
    generated_images: TensorLike,
    classifier_fn: Classifier,
    num_batches: int = 1,
) -> Tensor:
    """Give the Fréchet distance between what a classifier makes of two sets of images."""
    both = (_activations(x, classifier_fn, num_batches) for x in (real_images, generated_images))
    return frechet_classifier_distance_from_activations(*both)


def _block(x: Tensor, index: Tensor, blocks: Tensor) -> Tensor:
    """Take one of several runs of rows. The last runs have one more, if they cannot be equal."""
    count = raw.Shape(x)[0]
    start, stop = (
        at * (count // blocks) + raw.Maximum(at - blocks + count % blocks, 0)
        for at in (index, index + 1)
    )
    return x[start:stop]


def _discrepancy(x: Tensor, y: Tensor) -> Tensor:
    """Estimate without bias the squared maximum mean discrepancy, with a cubic kernel."""

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return (raw.MatMul(a, b, transpose_b=True) / cast(raw.Shape(a)[1], a.dtype) + 1) ** 3

    def within(a: Tensor) -> Tensor:
        pairs, count = kernel(a, a), cast(raw.Shape(a)[0], a.dtype)
        return (reduce_sum(pairs) - trace(pairs)) / (count * (count - 1))

    return within(x) + within(y) - 2 * reduce_mean(kernel(x, y))


def kernel_classifier_distance_and_std_from_activations(
    real_activations: Tensor,
    generated_activations: Tensor,
    max_block_size: int = 1024,
    dtype: DType | None = None,
) -> tuple[Tensor, Tensor]:
    """Average the kernel distance over blocks of rows, and give its standard error too."""
    x, y = (cast(each, dtype or each.dtype) for each in (real_activations, generated_activations))
    x.shape.with_rank(2)[1].assert_is_compatible_with(y.shape.with_rank(2)[1])
    blocks = -(-raw.Maximum(raw.Shape(x)[0], raw.Shape(y)[0]) // max_block_size)
    estimates = map_fn(
        lambda index: _discrepancy(_block(x, index, blocks), _block(y, index, blocks)),
        raw.Range(0, blocks, 1),
        x.dtype,
        back_prop=False,
    )
    mean, variance = moments(estimates, [0])
    return mean, raw.Sqrt(variance / cast(blocks - 1, x.dtype))


def kernel_classifier_distance_from_activations(
    real_activations: Tensor,
    generated_activations: Tensor,
    max_block_size: int = 1024,
    dtype: DType | None = None,
) -> Tensor:
    """Give the kernel distance between two sets of activations."""
    both = real_activations, generated_activations
    return kernel_classifier_distance_and_std_from_activations(*both, max_block_size, dtype)[0]


def kernel_classifier_distance_and_std(
    real_images: TensorLike,
    generated_images: TensorLike,
    classifier_fn: Classifier,
    num_classifier_batches: int = 1,
    max_block_size: int = 1024,
    dtype: DType | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the kernel distance between two sets of images in a classifier, and its error."""
    x, y = (
        _activations(each, classifier_fn, num_classifier_batches)
        for each in (real_images, generated_images)
    )
    return kernel_classifier_distance_and_std_from_activations(x, y, max_block_size, dtype)


def kernel_classifier_distance(
    real_images: TensorLike,
    generated_images: TensorLike,
    classifier_fn: Classifier,
    num_classifier_batches: int = 1,
    max_block_size: int = 1024,
    dtype: DType | None = None,
) -> Tensor:
    """Give the kernel distance between what a classifier makes of two sets of images."""
    options = classifier_fn, num_classifier_batches, max_block_size, dtype
    return kernel_classifier_distance_and_std(real_images, generated_images, *options)[0]
