"""Residual networks (He et al., 2015), and their form with pre-activation (He et al., 2016)."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.graph.keys import GraphKeys
from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import Scope, add_arg_scope, arg_scope
from jflow.layers.contrib.arguments import last_dimension
from jflow.layers.contrib.batch_norm import batch_norm
from jflow.layers.contrib.end_points import collect_named_outputs, convert_collection_to_dict
from jflow.layers.contrib.nets.vgg import Network
from jflow.layers.contrib.plain import max_pool2d, softmax
from jflow.layers.contrib.weighted import convolution2d
from jflow.layers.regularizers import l2_regularizer
from jflow.ops.arrays.padding import pad
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.nn.activations import relu
from jflow.ops.variables.contrib_initializers import variance_scaling_initializer
from jflow.ops.variables.scope import variable_scope

_BARE = {"activation_fn": None, "normalizer_fn": None}


class Block(NamedTuple):
    scope: str
    unit_fn: Callable[..., Tensor]
    args: list[dict[str, Any]]


def subsample(inputs: Tensor, factor: int, scope: str | None = None) -> Tensor:
    return inputs if factor == 1 else max_pool2d(inputs, 1, stride=factor, scope=scope)


def conv2d_same(
    inputs: Tensor,
    num_outputs: int,
    kernel_size: int,
    stride: int,
    rate: int = 1,
    scope: Any = None,
) -> Tensor:
    """Pad as SAME does for a stride of 1, whatever the stride and the size of the input."""
    if stride > 1:
        total = (kernel_size - 1) * rate
        sides = [total // 2, total - total // 2]
        inputs = pad(inputs, [[0, 0], sides, sides, [0, 0]])
    padding = "VALID" if stride > 1 else "SAME"
    return convolution2d(
        inputs, num_outputs, kernel_size, stride=stride, rate=rate, padding=padding, scope=scope
    )


@add_arg_scope
def stack_blocks_dense(
    net: Tensor, blocks: list[Block], output_stride: Any = None, outputs_collections: Any = None
) -> Tensor:
    """Once the strides multiply to `output_stride`, later strides become dilations."""
    reached = rate = 1
    for block in blocks:
        with variable_scope(block.scope, "block", [net]) as scope:
            for number, unit in enumerate(block.args, 1):
                with variable_scope(f"unit_{number}", values=[net]):
                    if reached == output_stride:
                        net = block.unit_fn(net, rate=rate, **unit | {"stride": 1})
                        rate *= unit.get("stride", 1)
                    else:
                        net = block.unit_fn(net, rate=1, **unit)
                        reached *= unit.get("stride", 1)
            net = collect_named_outputs(outputs_collections, scope.name, net)
    if output_stride not in (None, reached):
        raise ValueError(f"The strides of the blocks never multiply to {output_stride}.")
    return net


def resnet_arg_scope(
    weight_decay: float = 0.0001,
    batch_norm_decay: float = 0.997,
    batch_norm_epsilon: float = 1e-5,
    batch_norm_scale: bool = True,
) -> Scope:
    normalizing = {
        "decay": batch_norm_decay,
        "epsilon": batch_norm_epsilon,
        "scale": batch_norm_scale,
        "updates_collections": GraphKeys.UPDATE_OPS,
    }
    with (
        arg_scope(
            [convolution2d],
            weights_regularizer=l2_regularizer(weight_decay),
            weights_initializer=variance_scaling_initializer(),
            activation_fn=relu,
            normalizer_fn=batch_norm,
            normalizer_params=normalizing,
        ),
        arg_scope([batch_norm], **normalizing),
        arg_scope([max_pool2d], padding="SAME") as scope,
    ):
        return scope


class _Family:
    """The functions of one version. In the second, normalisation comes before each convolution."""

    def __init__(self, version: int) -> None:
        self.version, self.preactivated = version, version == 2
        self.bottleneck = add_arg_scope(self._bottleneck)
        self.depth_50 = self._of_depth(50, 3, 4, 6, 3)
        self.depth_101 = self._of_depth(101, 3, 4, 23, 3)
        self.depth_152 = self._of_depth(152, 3, 8, 36, 3)
        self.depth_200 = self._of_depth(200, 3, 24, 36, 3)

    def _bottleneck(
        self,
        inputs: Tensor,
        depth: int,
        depth_bottleneck: int,
        stride: int,
        rate: int = 1,
        outputs_collections: Any = None,
        scope: Any = None,
    ) -> Tensor:
        with variable_scope(scope, f"bottleneck_v{self.version}", [inputs]) as scope:
            x, linear = inputs, {"activation_fn": None}
            if self.preactivated:
                x, linear = batch_norm(inputs, activation_fn=relu, scope="preact"), _BARE
            if depth == last_dimension(inputs.shape, min_rank=4):
                shortcut = subsample(inputs, stride, "shortcut")
            else:
                shortcut = convolution2d(x, depth, 1, stride=stride, scope="shortcut", **linear)
            x = convolution2d(x, depth_bottleneck, 1, stride=1, scope="conv1")
            x = conv2d_same(x, depth_bottleneck, 3, stride, rate, "conv2")
            x = shortcut + convolution2d(x, depth, 1, stride=1, scope="conv3", **linear)
            return collect_named_outputs(
                outputs_collections, scope.name, x if self.preactivated else relu(x)
            )

    def block(self, scope: str, base_depth: int, num_units: int, stride: int) -> Block:
        unit = {"depth": base_depth * 4, "depth_bottleneck": base_depth}
        strides = [1] * (num_units - 1) + [stride]
        return Block(scope, self.bottleneck, [unit | {"stride": step} for step in strides])

    def network(
        self,
        inputs: Tensor,
        blocks: list[Block],
        num_classes: int | None = None,
        is_training: Any = True,
        global_pool: bool = True,
        output_stride: Any = None,
        include_root_block: bool = True,
        reuse: Any = None,
        scope: Any = None,
    ) -> Network:
        with contextlib.ExitStack() as stack:
            opened = variable_scope(scope, f"resnet_v{self.version}", [inputs], reuse=reuse)
            collection = stack.enter_context(opened).original_name_scope + "_end_points"
            collected = [convolution2d, self.bottleneck, stack_blocks_dense]
            stack.enter_context(arg_scope(collected, outputs_collections=collection))
            if is_training is not None:
                stack.enter_context(arg_scope([batch_norm], is_training=is_training))
            net = inputs
            if include_root_block:
                if output_stride is not None and output_stride % 4:
                    raise ValueError(f"output_stride must be a multiple of 4: {output_stride}")
                output_stride = output_stride and output_stride // 4
                with arg_scope([convolution2d], **_BARE if self.preactivated else {}):
                    net = conv2d_same(net, 64, 7, 2, scope="conv1")
                net = max_pool2d(net, 3, stride=2, scope="pool1")
            net = stack_blocks_dense(net, blocks, output_stride)
            if self.preactivated:
                net = batch_norm(net, activation_fn=relu, scope="postnorm")
            if global_pool:
                net = reduce_mean(net, [1, 2], name="pool5", keepdims=True)
            if num_classes is None:
                return net, convert_collection_to_dict(collection)
            net = convolution2d(net, num_classes, 1, scope="logits", **_BARE)
            end_points = convert_collection_to_dict(collection)
            end_points["predictions"] = softmax(net, scope="predictions")
            return net, end_points

    def _of_depth(self, depth: int, *units: int) -> Any:
        def network(
            inputs: Tensor,
            num_classes: int | None = None,
            is_training: Any = True,
            global_pool: bool = True,
            output_stride: Any = None,
            reuse: Any = None,
            scope: Any = f"resnet_v{self.version}_{depth}",
        ) -> Network:
            blocks = [
                self.block(f"block{index + 1}", 64 << index, count, 2 if index < 3 else 1)
                for index, count in enumerate(units)
            ]
            return self.network(
                inputs,
                blocks,
                num_classes,
                is_training,
                global_pool,
                output_stride,
                True,
                reuse,
                scope,
            )

        vars(network)["default_image_size"] = 224
        return network


v1, v2 = _Family(1), _Family(2)
