"""Inception v1 (Szegedy et al., 2014) and v2 (Ioffe & Szegedy, 2015), named as published."""

from __future__ import annotations

from collections.abc import Callable

from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import Scope, arg_scope
from jflow.layers.contrib.batch_norm import batch_norm
from jflow.layers.contrib.nets.inception import (
    Step,
    chain,
    classify,
    fitting_window,
    inception_v3_arg_scope,
    run_stages,
    scaling,
)
from jflow.layers.contrib.nets.vgg import Network
from jflow.layers.contrib.plain import avg_pool2d, dropout, softmax
from jflow.layers.contrib.weighted import convolution2d, fully_connected, separable_convolution2d
from jflow.ops.variables.initializers import TruncatedNormal
from jflow.ops.variables.scope import VariableScope, variable_scope

Branches = list[list[Step]]


def _stem(deviation: float | None) -> dict[str, Step | Branches]:
    steps = [
        Step("Conv2d_1a_7x7", 64, 2),
        Step("MaxPool_2a_3x3", 0, 2),
        Step("Conv2d_2b_1x1", 64, deviation=deviation),
        Step("Conv2d_2c_3x3", 192),
        Step("MaxPool_3a_3x3", 0, 2),
    ]
    return {step.name: step for step in steps}


def _block_v1(*depths: int, letter: str = "b") -> Branches:
    return [
        chain(depths[0], windows="1x1"),
        chain(*depths[1:3], windows="1x1 3x3"),
        [Step("Conv2d_0a_1x1", depths[3]), Step(f"Conv2d_0{letter}_3x3", depths[4])],
        [Step("MaxPool_0a_3x3"), Step("Conv2d_0b_1x1", depths[5])],
    ]


_STAGES_V1 = _stem(None) | {
    "Mixed_3b": _block_v1(64, 96, 128, 16, 32, 32),
    "Mixed_3c": _block_v1(128, 128, 192, 32, 96, 64),
    "MaxPool_4a_3x3": Step("MaxPool_4a_3x3", 0, 2),
    "Mixed_4b": _block_v1(192, 96, 208, 16, 48, 64),
    "Mixed_4c": _block_v1(160, 112, 224, 24, 64, 64),
    "Mixed_4d": _block_v1(128, 128, 256, 24, 64, 64),
    "Mixed_4e": _block_v1(112, 144, 288, 32, 64, 64),
    "Mixed_4f": _block_v1(256, 160, 320, 32, 128, 128),
    "MaxPool_5a_2x2": Step("MaxPool_5a_2x2", 0, 2),
    "Mixed_5b": _block_v1(256, 160, 320, 32, 128, 128, letter="a"),
    "Mixed_5c": _block_v1(384, 192, 384, 48, 128, 128),
}


def _reduced(*depths: int) -> list[Step]:
    first, *rest = chain(*depths, windows="1x1 3x3 3x3")
    return [first._replace(deviation=0.09), *rest]


def _block_v2(*depths: int, pool: str = "Avg") -> Branches:
    return [
        chain(depths[0], windows="1x1"),
        _reduced(*depths[1:3]),
        _reduced(depths[3], depths[4], depths[4]),
        [Step(f"{pool}Pool_0a_3x3"), Step("Conv2d_0b_1x1", depths[5], deviation=0.1)],
    ]


def _halving_v2(*depths: int) -> Branches:
    return [
        [*_reduced(depths[0]), Step("Conv2d_1a_3x3", depths[1], 2)],
        [*_reduced(*depths[2:]), Step("Conv2d_1a_3x3", depths[3], 2)],
        [Step("MaxPool_1a_3x3", 0, 2)],
    ]


def _separable_stem(x: Tensor, scaled: Callable[[int], int]) -> Tensor:
    multiplier, start = min(scaled(64) // 3, 8), TruncatedNormal(0.0, 1.0)
    return separable_convolution2d(
        x, scaled(64), 7, multiplier, 2, "SAME", weights_initializer=start, scope="Conv2d_1a_7x7"
    )


_STAGES_V2 = _stem(0.1) | {
    "Conv2d_1a_7x7": _separable_stem,
    "Mixed_3b": _block_v2(64, 64, 64, 64, 96, 32),
    "Mixed_3c": _block_v2(64, 64, 96, 64, 96, 64),
    "Mixed_4a": _halving_v2(128, 160, 64, 96),
    "Mixed_4b": _block_v2(224, 64, 96, 96, 128, 128),
    "Mixed_4c": _block_v2(192, 96, 128, 96, 128, 128),
    "Mixed_4d": _block_v2(160, 128, 160, 128, 160, 96),
    "Mixed_4e": _block_v2(96, 128, 192, 160, 192, 96),
    "Mixed_5a": _halving_v2(128, 192, 192, 256),
    "Mixed_5b": _block_v2(352, 192, 320, 160, 224, 128),
    "Mixed_5c": _block_v2(352, 192, 320, 192, 224, 128, pool="Max"),
}


def inception_v1_base(
    inputs: Tensor, final_endpoint: str = "Mixed_5c", scope: str | VariableScope = "InceptionV1"
) -> Network:
    """Build Inception v1's layers up to `final_endpoint`, and give each stage's output by name."""
    with (
        variable_scope(scope, "InceptionV1", [inputs]),
        arg_scope([convolution2d, fully_connected], weights_initializer=TruncatedNormal(0.0, 0.01)),
    ):
        return run_stages(inputs, _STAGES_V1, final_endpoint, int)


def inception_v1(
    inputs: Tensor,
    num_classes: int = 1000,
    is_training: bool | Tensor = True,
    dropout_keep_prob: float | Tensor = 0.8,
    prediction_fn: Callable[..., Tensor] = softmax,
    spatial_squeeze: bool = True,
    reuse: bool | None = None,
    scope: str | VariableScope = "InceptionV1",
) -> Network:
    """Build Inception v1, and give its logits and end points."""
    with (
        variable_scope(scope, "InceptionV1", [inputs], reuse=reuse) as scope,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, ends = inception_v1_base(inputs, scope=scope)
        with variable_scope("Logits"):
            net = avg_pool2d(net, 7, stride=1, scope="MaxPool_0a_7x7")
            net = dropout(net, dropout_keep_prob, scope="Dropout_0b")
            ends["Logits"] = classify(net, num_classes, spatial_squeeze, "Conv2d_0c_1x1")
            ends["Predictions"] = prediction_fn(ends["Logits"], scope="Predictions")
    return ends["Logits"], ends


def inception_v2_base(
    inputs: Tensor,
    final_endpoint: str = "Mixed_5c",
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    scope: str | VariableScope | None = None,
) -> Network:
    """Build Inception v2's layers up to `final_endpoint`, and give each stage's output by name."""
    scaled = scaling(depth_multiplier, min_depth)
    with variable_scope(scope, "InceptionV2", [inputs]):
        return run_stages(inputs, _STAGES_V2, final_endpoint, scaled)


def inception_v2(
    inputs: Tensor,
    num_classes: int = 1000,
    is_training: bool | Tensor = True,
    dropout_keep_prob: float | Tensor = 0.8,
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    prediction_fn: Callable[..., Tensor] = softmax,
    spatial_squeeze: bool = True,
    reuse: bool | None = None,
    scope: str | VariableScope = "InceptionV2",
) -> Network:
    """Build Inception v2, and give its logits and end points."""
    with (
        variable_scope(scope, "InceptionV2", [inputs], reuse=reuse) as scope,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, ends = inception_v2_base(inputs, "Mixed_5c", min_depth, depth_multiplier, scope)
        with variable_scope("Logits"):
            window, label = fitting_window(net, 7)
            net = avg_pool2d(net, window, padding="VALID", scope=f"AvgPool_1a_{label}")
            net = dropout(net, keep_prob=dropout_keep_prob, scope="Dropout_1b")
            ends["Logits"] = classify(net, num_classes, spatial_squeeze, "Conv2d_1c_1x1")
        ends["Predictions"] = prediction_fn(ends["Logits"], scope="Predictions")
    return ends["Logits"], ends


vars(inception_v1)["default_image_size"] = vars(inception_v2)["default_image_size"] = 224


def inception_v1_arg_scope(
    weight_decay: float = 0.00004,
    use_batch_norm: bool = True,
    batch_norm_var_collection: str = "moving_vars",
) -> Scope:
    """Give the regularizer, initializer and batch norm with which Inception v1 was trained."""
    plain: dict[str, object] = (
        {} if use_batch_norm else {"normalizer_fn": None, "normalizer_params": {}}
    )
    with (
        arg_scope(inception_v2_arg_scope(weight_decay, batch_norm_var_collection)),
        arg_scope([convolution2d], **plain) as scope,
    ):
        return scope


def inception_v2_arg_scope(
    weight_decay: float = 0.00004, batch_norm_var_collection: str = "moving_vars"
) -> Scope:
    """Give the regularizer, initializer and batch norm with which Inception v2 was trained."""
    return inception_v3_arg_scope(weight_decay, batch_norm_var_collection, use_fused_batchnorm=None)
