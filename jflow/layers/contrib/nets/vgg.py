"""VGG (Simonyan & Zisserman, 2014), AlexNet (Krizhevsky, 2014), OverFeat (Sermanet, 2014)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import Scope, arg_scope
from jflow.layers.contrib.chains import repeat
from jflow.layers.contrib.end_points import convert_collection_to_dict
from jflow.layers.contrib.plain import dropout, max_pool2d
from jflow.layers.contrib.weighted import convolution2d, fully_connected
from jflow.layers.regularizers import l2_regularizer
from jflow.ops.nn.activations import relu
from jflow.ops.variables.initializers import Constant, TruncatedNormal, Zeros
from jflow.ops.variables.scope import VariableScope, variable_scope

Network = tuple[Tensor, dict[str, Tensor]]


def _defaults(weight_decay: float, biases: Any) -> Scope:
    shared = {"activation_fn": relu, "weights_regularizer": l2_regularizer(weight_decay)}
    with (
        arg_scope([convolution2d, fully_connected], biases_initializer=biases, **shared),
        arg_scope([convolution2d], padding="SAME") as scope,
    ):
        return scope


def vgg_arg_scope(weight_decay: float = 0.0005) -> Scope:
    return _defaults(weight_decay, Zeros())


def _unpadded_pools(weight_decay: float, biases: Constant | Zeros) -> Scope:
    with (
        arg_scope(_defaults(weight_decay, biases)),
        arg_scope([max_pool2d], padding="VALID") as scope,
    ):
        return scope


def alexnet_v2_arg_scope(weight_decay: float = 0.0005) -> Scope:
    return _unpadded_pools(weight_decay, Constant(0.1))


def overfeat_arg_scope(weight_decay: float = 0.0005) -> Scope:
    """Give the regularizer, biases and padding with which OverFeat was trained."""
    return _unpadded_pools(weight_decay, Zeros())


def _narrow_classifier() -> contextlib.AbstractContextManager[Scope]:
    start = TruncatedNormal(0.0, 0.005)
    return arg_scope([convolution2d], weights_initializer=start, biases_initializer=Constant(0.1))


@contextlib.contextmanager
def _collecting(scope: Any, default_scope: str, inputs: Any) -> Iterator[tuple[str, str]]:
    with variable_scope(scope, default_scope, [inputs]) as scope:
        collection = scope.original_name_scope + "_end_points"
        with arg_scope(
            [convolution2d, fully_connected, max_pool2d], outputs_collections=collection
        ):
            yield scope.name, collection


def _classify(
    net: Tensor,
    window: int,
    num_classes: int,
    squeeze: bool,
    names: tuple[str, str],
    keep_prob: Any,
    is_training: Any,
    depth: int = 4096,
) -> Network:
    dropping = {"keep_prob": keep_prob, "is_training": is_training}
    net = convolution2d(net, depth, window, padding="VALID", scope="fc6")
    net = convolution2d(dropout(net, scope="dropout6", **dropping), 4096, 1, scope="fc7")
    net = dropout(net, scope="dropout7", **dropping)
    net = convolution2d(
        net,
        num_classes,
        1,
        activation_fn=None,
        normalizer_fn=None,
        biases_initializer=Zeros(),
        scope="fc8",
    )
    scope, collection = names
    end_points = convert_collection_to_dict(collection)
    if squeeze:
        net = end_points[f"{scope}/fc8"] = raw.Squeeze(
            net, squeeze_dims=[1, 2], name="fc8/squeezed"
        )
    return net, end_points


def _vgg(label: str, *repeats: int) -> Any:
    def network(
        inputs: Any,
        num_classes: int = 1000,
        is_training: Any = True,
        dropout_keep_prob: Any = 0.5,
        spatial_squeeze: bool = True,
        scope: Any = label,
    ) -> Network:
        with _collecting(scope, label, inputs) as names:
            net = inputs
            for stage, (count, depth) in enumerate(zip(repeats, (64, 128, 256, 512, 512)), 1):
                net = repeat(net, count, convolution2d, depth, 3, scope=f"conv{stage}")
                net = max_pool2d(net, 2, scope=f"pool{stage}")
            return _classify(
                net, 7, num_classes, spatial_squeeze, names, dropout_keep_prob, is_training
            )

    vars(network)["default_image_size"] = 224
    return network


vgg_a = _vgg("vgg_a", 1, 1, 2, 2, 2)
vgg_16 = _vgg("vgg_16", 2, 2, 3, 3, 3)
vgg_19 = _vgg("vgg_19", 2, 2, 4, 4, 4)


def alexnet_v2(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: Any = 0.5,
    spatial_squeeze: bool = True,
    scope: Any = "alexnet_v2",
) -> Network:
    with _collecting(scope, "alexnet_v2", inputs) as names:
        net = convolution2d(inputs, 64, 11, 4, padding="VALID", scope="conv1")
        net = convolution2d(max_pool2d(net, 3, 2, scope="pool1"), 192, 5, scope="conv2")
        net = max_pool2d(net, 3, 2, scope="pool2")
        for stage, depth in enumerate((384, 384, 256), 3):
            net = convolution2d(net, depth, 3, scope=f"conv{stage}")
        net = max_pool2d(net, 3, 2, scope="pool5")
        with _narrow_classifier():
            return _classify(
                net, 5, num_classes, spatial_squeeze, names, dropout_keep_prob, is_training
            )


def overfeat(
    inputs: Tensor,
    num_classes: int = 1000,
    is_training: bool | Tensor = True,
    dropout_keep_prob: float | Tensor = 0.5,
    spatial_squeeze: bool = True,
    scope: str | VariableScope = "overfeat",
) -> Network:
    """Build OverFeat, for images of 231 by 231, and give its logits and end points."""
    with _collecting(scope, "overfeat", inputs) as names:
        net = convolution2d(inputs, 64, 11, 4, padding="VALID", scope="conv1")
        net = max_pool2d(net, 2, scope="pool1")
        net = convolution2d(net, 256, 5, padding="VALID", scope="conv2")
        net = max_pool2d(net, 2, scope="pool2")
        for stage, depth in enumerate((512, 1024, 1024), 3):
            net = convolution2d(net, depth, 3, scope=f"conv{stage}")
        net = max_pool2d(net, 2, scope="pool5")
        with _narrow_classifier():
            return _classify(
                net, 6, num_classes, spatial_squeeze, names, dropout_keep_prob, is_training, 3072
            )


vars(alexnet_v2)["default_image_size"] = 224
