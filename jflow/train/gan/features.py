"""Parts for the networks of a GAN: conditioning, clipping, a pool, and virtual batch norm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import positive_axis
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.contrib.plain import flatten
from jflow.layers.contrib.weighted import fully_connected
from jflow.ops.arrays.measuring import sizes
from jflow.ops.control.conditionals import cond
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.nn.moments import batch_normalization, moments
from jflow.ops.queues.queue import RandomShuffleQueue
from jflow.ops.random.distributions import random_uniform
from jflow.ops.variables.initializers import Ones, Zeros
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.train.contrib.wrappers import VariableClippingOptimizer
from jflow.train.gan.models import Model
from jflow.train.optimizer import Optimizer

Maker = Callable[..., TensorLike]

_ZEROS, _ONES = Zeros(), Ones()


def clip_variables(
    optimizer: Optimizer, variables: Sequence[TensorLike], weight_clip: float
) -> Optimizer:
    """Wrap an optimizer, to keep each element of some variables within `weight_clip` of 0."""
    if weight_clip < 0:
        raise ValueError(f"weight_clip cannot be negative, but is {weight_clip}.")
    return VariableClippingOptimizer(optimizer, {each: [] for each in variables}, weight_clip)


def clip_discriminator_weights(optimizer: Optimizer, model: Model, weight_clip: float) -> Optimizer:
    """Apply `clip_variables` to those of a model's discriminator."""
    return clip_variables(optimizer, model.discriminator_variables, weight_clip)


def condition_tensor(tensor: Tensor, conditioning: Tensor) -> Tensor:
    """Add to each example a learned linear function of its conditioning."""
    tensor.shape[1:].assert_is_fully_defined()
    if conditioning.shape.ndims < 2:
        raise ValueError(f"conditioning needs rank 2 or more, but has shape {conditioning.shape}.")
    shift = fully_connected(flatten(conditioning), tensor.shape[1:].num_elements(), None)
    return tensor + raw.Reshape(shift, sizes(tensor))


def condition_tensor_from_onehot(
    tensor: Tensor, one_hot_labels: Tensor, embedding_size: int = 256
) -> Tensor:
    """Apply `condition_tensor` with a learned embedding of each example's label."""
    one_hot_labels.shape.with_rank(2)[1:].assert_is_fully_defined()
    table = get_variable("embedding", [one_hot_labels.shape[1], embedding_size])
    return condition_tensor(tensor, raw.GatherV2(table, raw.ArgMax(one_hot_labels, 1), 0))


def tensor_pool(
    input_values: TensorLike,
    pool_size: int = 50,
    pooling_probability: float = 0.5,
    name: str = "tensor_pool",
) -> TensorLike:
    """Keep some earlier values, and once there are enough, sometimes give one of those instead."""
    if pool_size < 0:
        raise ValueError(f"pool_size cannot be negative, but is {pool_size}.")
    if pool_size == 0:
        return input_values
    with name_scope(f"{name}_pool_queue"):
        new = list(map(convert, nest.flatten(input_values)))
        pool = RandomShuffleQueue(pool_size, 0, [x.dtype.base_dtype for x in new])

        def kept() -> list[Tensor]:
            with control_dependencies([pool.enqueue(new)]):
                return list(map(raw.Identity, new))

        def exchanged() -> list[Tensor]:
            with control_dependencies(old := nest.flatten(pool.dequeue())):
                with control_dependencies(kept()):
                    takes_old = random_uniform([]) < pooling_probability
                return cond(takes_old, lambda: old, lambda: new, strict=True)

        found = cond(pool.size() < pool_size, kept, exchanged, strict=True)
    for x, result in zip(new, found):
        result.set_shape(x.shape)
    return nest.pack_sequence_as(input_values, found)


class VBN:
    """Normalizes each example as if it were one more member of a fixed reference batch."""

    def __init__(
        self,
        reference_batch: Tensor,
        axis: int = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Maker = _ZEROS,
        gamma_initializer: Maker = _ONES,
        beta_regularizer: Maker | None = None,
        gamma_regularizer: Maker | None = None,
        trainable: bool = True,
        name: str | None = None,
        batch_axis: int = 0,
    ) -> None:
        self._reference = reference = convert(reference_batch)
        if (rank := reference.shape.ndims) is None:
            raise ValueError("The rank of reference_batch must be known.")
        axis, self._batch_axis = positive_axis(axis, rank), positive_axis(batch_axis, rank)
        if axis == self._batch_axis:
            raise ValueError("axis and batch_axis must differ.")
        self._epsilon, channels = epsilon, reference.shape[axis]
        self._pooled = [at for at in range(rank) if at not in (axis, self._batch_axis)]
        shape = [channels if at == axis else 1 for at in range(rank)]

        def parameter(name: str, initializer: Maker, regularizer: Maker | None) -> Tensor:
            options = reference.dtype, initializer, regularizer, trainable
            return raw.Reshape(get_variable(name, [channels], *options), shape)

        with variable_scope(name, "VBN") as self._scope:
            axes = sorted([self._batch_axis, *self._pooled])
            self._mean, self._variance = moments(reference, axes, keep_dims=True)
            self._share = 1 / (cast(sizes(reference)[self._batch_axis], reference.dtype) + 1)
            self._beta = parameter("beta", beta_initializer, beta_regularizer) if center else None
            self._gamma = (
                parameter("gamma", gamma_initializer, gamma_regularizer) if scale else None
            )

    def _normalized(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return batch_normalization(x, mean, variance, self._beta, self._gamma, self._epsilon)

    def reference_batch_normalization(self) -> Tensor:
        """Normalize the reference batch by its own statistics."""
        with name_scope(self._scope.name):
            return self._normalized(self._reference, self._mean, self._variance)

    def __call__(self, inputs: TensorLike) -> Tensor:
        x, at = convert(inputs), self._batch_axis
        x.shape.assert_has_rank(self._reference.shape.ndims)
        for part in (slice(at), slice(at + 1, None)):
            x.shape[part].assert_is_compatible_with(self._reference.shape[part])

        def blended(own: Tensor, reference: Tensor) -> Tensor:
            own = reduce_mean(own, self._pooled, keepdims=True)
            return self._share * own + (1 - self._share) * reference

        with name_scope(self._scope.name):
            mean = blended(x, self._mean)
            square = blended(raw.Square(x), self._variance + raw.Square(self._mean))
            return self._normalized(x, mean, square - raw.Square(mean))
