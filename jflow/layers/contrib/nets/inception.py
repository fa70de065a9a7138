"""Inception v3 (Szegedy et al., 2015). The irregular names are those of its checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jflow.graph import raw
from jflow.graph.keys import GraphKeys
from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import Scope, arg_scope
from jflow.layers.contrib.batch_norm import batch_norm
from jflow.layers.contrib.nets.vgg import Network
from jflow.layers.contrib.plain import avg_pool2d, dropout, max_pool2d, softmax
from jflow.layers.contrib.weighted import convolution2d, fully_connected
from jflow.layers.regularizers import l2_regularizer
from jflow.ops.arrays.joining import concat
from jflow.ops.nn.activations import relu
from jflow.ops.variables.contrib_initializers import variance_scaling_initializer
from jflow.ops.variables.initializers import TruncatedNormal
from jflow.ops.variables.scope import variable_scope


class Step(NamedTuple):
    """A convolution, or a pool if `depth` is 0. The window is in the name unless it is given."""

    name: str
    depth: int = 0
    stride: int = 1
    padding: str = "SAME"
    window: Any = None
    deviation: float | None = None

    def __call__(self, x: Tensor, scaled: Any) -> Tensor:
        window = self.window or [int(n) for n in self.name.rpartition("_")[2].split("x")]
        options = {"stride": self.stride, "padding": self.padding, "scope": self.name}
        if self.deviation:
            options["weights_initializer"] = TruncatedNormal(0.0, self.deviation)
        if self.depth:
            return convolution2d(x, scaled(self.depth), window, **options)
        return (max_pool2d if self.name.startswith("Max") else avg_pool2d)(x, window, **options)


def chain(*depths: int, windows: str) -> list[Any]:
    named = zip("abcde", windows.split(), depths)
    return [Step(f"Conv2d_0{letter}_{window}", depth) for letter, window, depth in named]


def _halving(name: str, depth: int = 0) -> Step:
    return Step(name, depth, 2, "VALID", 3)


def _mixed(first: int, second: list[Any], third: list[Any], pooled: int) -> list[Any]:
    pooling = [Step("AvgPool_0a_3x3"), Step("Conv2d_0b_1x1", pooled)]
    return [chain(first, windows="1x1"), second, third, pooling]


def _factorized(n: int) -> list[Any]:
    short = chain(n, n, 192, windows="1x1 1x7 7x1")
    return _mixed(192, short, chain(n, n, n, n, 192, windows="1x1 7x1 1x7 7x1 1x7"), 192)


def _widened(letter: str) -> list[Any]:
    """A list within a branch holds steps that share an input, and whose outputs are joined."""
    short = [Step("Conv2d_0b_1x3", 384), Step(f"Conv2d_0{letter}_3x1", 384)]
    long = [Step("Conv2d_0c_1x3", 384), Step("Conv2d_0d_3x1", 384)]
    return _mixed(
        320, [*chain(384, windows="1x1"), short], [*chain(448, 384, windows="1x1 3x3"), long], 192
    )


_FIVE, _THREES = chain(48, 64, windows="1x1 5x5"), chain(64, 96, 96, windows="1x1 3x3 3x3")
_STEM = [
    _halving("Conv2d_1a_3x3", 32),
    Step("Conv2d_2a_3x3", 32, padding="VALID"),
    Step("Conv2d_2b_3x3", 64),
    _halving("MaxPool_3a_3x3"),
    Step("Conv2d_3b_1x1", 80, padding="VALID"),
    Step("Conv2d_4a_3x3", 192, padding="VALID"),
    _halving("MaxPool_5a_3x3"),
]
_STAGES: dict[str, Any] = {step.name: step for step in _STEM} | {
    "Mixed_5b": _mixed(64, _FIVE, _THREES, 32),
    "Mixed_5c": _mixed(64, [Step("Conv2d_0b_1x1", 48), Step("Conv_1_0c_5x5", 64)], _THREES, 64),
    "Mixed_5d": _mixed(64, _FIVE, _THREES, 64),
    "Mixed_6a": [
        [_halving("Conv2d_1a_1x1", 384)],
        [*_THREES[:2], _halving("Conv2d_1a_1x1", 96)],
        [_halving("MaxPool_1a_3x3")],
    ],
    "Mixed_6b": _factorized(128),
    "Mixed_6c": _factorized(160),
    "Mixed_6d": _factorized(160),
    "Mixed_6e": _factorized(192),
    "Mixed_7a": [
        [*chain(192, windows="1x1"), _halving("Conv2d_1a_3x3", 320)],
        [*chain(192, 192, 192, windows="1x1 1x7 7x1"), _halving("Conv2d_1a_3x3", 192)],
        [_halving("MaxPool_1a_3x3")],
    ],
    "Mixed_7b": _widened("b"),
    "Mixed_7c": _widened("c"),
}


def scaling(depth_multiplier: float, min_depth: int) -> Any:
    if depth_multiplier <= 0:
        raise ValueError(f"depth_multiplier must be positive, not {depth_multiplier}.")
    return lambda depth: max(int(depth * depth_multiplier), min_depth)


def _branch(x: Tensor, index: int, steps: list[Any], scaled: Any) -> Tensor:
    with variable_scope(f"Branch_{index}"):
        for step in steps:
            x = (
                concat([s(x, scaled) for s in step], 3)
                if isinstance(step, list)
                else step(x, scaled)
            )
        return x


def inception_v3_base(
    inputs: Tensor,
    final_endpoint: str = "Mixed_7c",
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    scope: Any = None,
) -> Network:
    scaled = scaling(depth_multiplier, min_depth)
    with variable_scope(scope, "InceptionV3", [inputs]):
        return run_stages(inputs, _STAGES, final_endpoint, scaled)


def run_stages(
    net: Tensor, stages: Mapping[str, object], final_endpoint: str, scaled: Callable[[int], int]
) -> Network:
    """Apply each stage, which is a step or a list of branches, and keep its output by name."""
    if final_endpoint not in stages:
        raise ValueError(f"final_endpoint must be one of {list(stages)}, not {final_endpoint!r}.")
    end_points = {}
    for name, stage in stages.items():
        if callable(stage):
            net = stage(net, scaled)
        elif isinstance(stage, list):
            with variable_scope(name):
                net = concat([_branch(net, i, steps, scaled) for i, steps in enumerate(stage)], 3)
        end_points[name] = net
        if name == final_endpoint:
            break
    return net, end_points


def classify(x: Tensor, classes: int, squeeze: bool, name: str, **options: object) -> Tensor:
    """Give the logits of each position, or with `squeeze` those of the only one."""
    x = convolution2d(x, classes, 1, activation_fn=None, normalizer_fn=None, scope=name, **options)
    return raw.Squeeze(x, squeeze_dims=[1, 2], name="SpatialSqueeze") if squeeze else x


def fitting_window(x: Tensor, most: int) -> tuple[list[int], str]:
    sizes = x.shape.as_list()[1:3]
    window = [most, most] if None in sizes else [min(size, most) for size in sizes]
    return window, "{}x{}".format(*window)


def inception_v3(
    inputs: Tensor,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: Any = 0.8,
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    prediction_fn: Any = softmax,
    spatial_squeeze: bool = True,
    reuse: Any = None,
    scope: Any = "InceptionV3",
) -> Network:
    scaled = scaling(depth_multiplier, min_depth)
    with (
        variable_scope(scope, "InceptionV3", [inputs], reuse=reuse) as scope,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, ends = inception_v3_base(inputs, "Mixed_7c", min_depth, depth_multiplier, scope)
        with variable_scope("AuxLogits"):
            side = Step("AvgPool_1a_5x5", 0, 3, "VALID")(ends["Mixed_6e"], scaled)
            side = Step("Conv2d_1b_1x1", 128)(side, scaled)
            window, label = fitting_window(side, 5)
            side = convolution2d(
                side,
                scaled(768),
                window,
                padding="VALID",
                weights_initializer=TruncatedNormal(0.0, 0.01),
                scope=f"Conv2d_2a_{label}",
            )
            ends["AuxLogits"] = classify(
                side,
                num_classes,
                spatial_squeeze,
                "Conv2d_2b_1x1",
                weights_initializer=TruncatedNormal(0.0, 0.001),
            )
        with variable_scope("Logits"):
            window, label = fitting_window(net, 8)
            net = avg_pool2d(net, window, padding="VALID", scope=f"AvgPool_1a_{label}")
            ends["PreLogits"] = dropout(net, keep_prob=dropout_keep_prob, scope="Dropout_1b")
            ends["Logits"] = classify(
                ends["PreLogits"], num_classes, spatial_squeeze, "Conv2d_1c_1x1"
            )
        ends["Predictions"] = prediction_fn(ends["Logits"], scope="Predictions")
    return ends["Logits"], ends


vars(inception_v3)["default_image_size"] = 299


def inception_v3_arg_scope(
    weight_decay: float = 0.00004,
    batch_norm_var_collection: str = "moving_vars",
    batch_norm_decay: float = 0.9997,
    batch_norm_epsilon: float = 0.001,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    use_fused_batchnorm: bool | None = True,
) -> Scope:
    moving = {name: [batch_norm_var_collection] for name in ("moving_mean", "moving_variance")}
    normalizing = {
        "decay": batch_norm_decay,
        "epsilon": batch_norm_epsilon,
        "updates_collections": updates_collections,
        "fused": use_fused_batchnorm,
        "variables_collections": moving,
    }
    with (
        arg_scope(
            [convolution2d, fully_connected], weights_regularizer=l2_regularizer(weight_decay)
        ),
        arg_scope(
            [convolution2d],
            weights_initializer=variance_scaling_initializer(),
            activation_fn=relu,
            normalizer_fn=batch_norm,
            normalizer_params=normalizing,
        ) as scope,
    ):
        return scope
