"""The pools of `tf.nn`, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.nn.atrous import spatial_steps, with_space_to_batch
from jflow.ops.nn.convolutions import as_planar, format_for
from jflow.ops.nn.windows import for_each_axis


def _build(
    kind: str,
    rank: int,
    x: TensorLike,
    steps: dict[str, Any],
    padding: str,
    data_format: str | None,
    name: str,
) -> Tensor:
    """Build a "MaxPool" or "AvgPool" over `rank` axes, whose ksize and strides are in `steps`."""
    if rank == 1:
        with name_scope(name, values=[x]) as scope:
            axis, attrs = as_planar(data_format, **steps)
            planar = raw.build(kind, raw.ExpandDims(x, axis), padding=padding, name=scope, **attrs)
            return raw.Squeeze(planar, squeeze_dims=[axis])
    attrs = {key: for_each_axis(value, rank, data_format, key) for key, value in steps.items()}
    attrs |= {"padding": padding, "data_format": format_for(rank, data_format)}
    return raw.build(kind + "3D" * (rank == 3), x, name=name, **attrs)


def _pool_of(
    kind: str, rank: int | None, default_name: str, doc: str | None = None
) -> Callable[..., Tensor]:
    """Make the function for a pool over `rank` axes, or over as many as its input has."""

    def pool(
        input: TensorLike = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str | None = None,
        name: str | None = None,
        value: TensorLike = None,
    ) -> Tensor:
        x = renamed("input", input, "value", value)
        if ksize is None:
            raise TypeError(f"{default_name} needs a ksize.")
        steps = {"ksize": ksize, "strides": strides}
        if rank is not None:
            return _build(kind, rank, x, steps, padding, data_format, name or default_name)
        x = convert(x, name="input")
        found = len(x._shape or data_format or ()) - 2
        return _build(kind, found, x, steps, padding, data_format, name or default_name)

    pool.__doc__ = doc
    return pool


def _planar_pool(kind: str, *, doc: str) -> Callable[..., Tensor]:
    """Make one of the two oldest pools, whose first parameter is still called `value`."""
    general = _pool_of(kind, 2, kind)

    def pool(
        value: TensorLike = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str = "NHWC",
        name: str | None = None,
        input: TensorLike = None,
    ) -> Tensor:
        return general(input, ksize, strides, padding, data_format, name, value)

    pool.__doc__ = doc
    return pool


max_pool = _planar_pool(
    "MaxPool",
    doc="Take the maximum of each window of images; `ksize` and `strides` have 1, 2 or 4 sizes.",
)
max_pool1d = _pool_of(
    "MaxPool",
    1,
    "MaxPool1d",
    doc="Take the maximum of each window of sequences, by default `[batch, width, channels]`.",
)
max_pool2d = _pool_of(
    "MaxPool",
    2,
    "MaxPool2d",
    doc="Take the maximum of each window of images, by default NHWC, ignoring any padding.",
)
max_pool3d = _pool_of(
    "MaxPool",
    3,
    "MaxPool3D",
    doc="Take the maximum of each window of volumes, by default NDHWC, ignoring any padding.",
)
max_pool_v2 = _pool_of(
    "MaxPool",
    None,
    "MaxPool",
    doc="Take the maximum of each window over 1, 2 or 3 axes, as the input's rank implies.",
)
avg_pool = _planar_pool(
    "AvgPool", doc="Average each window of images, by default NHWC, without counting any padding."
)
avg_pool1d = _pool_of(
    "AvgPool",
    1,
    "AvgPool1D",
    doc="Average each window of sequences, by default NWC, without counting any padding.",
)
avg_pool3d = _pool_of(
    "AvgPool",
    3,
    "AvgPool3D",
    doc="Average each window of volumes, by default NDHWC, without counting any padding.",
)
avg_pool_v2 = _pool_of(
    "AvgPool",
    None,
    "AvgPool",
    doc="Average each window over 1, 2 or 3 axes, as the input's rank implies.",
)


def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Take the "MAX" or "AVG" of windows given for spatial axes only, by default at stride 1."""
    rates = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', not {pooling_type!r}.")
    strides, rates = spatial_steps(strides, rates, len(window_shape))
    if padding == "SAME" and max(rates) > 1:
        raise ValueError("tf.nn.pool cannot dilate with padding='SAME'. Use 'VALID'.")
    if any(stride > size for stride, size in zip(strides, window_shape)):
        raise ValueError(f"tf.nn.pool cannot take strides {strides} longer than its window.")
    kind, steps = f"{pooling_type.title()}Pool", {"ksize": window_shape, "strides": strides}
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:

        def dense(x: Tensor, rank: int, padding: str) -> Tensor:
            return _build(kind, rank, x, steps, padding, data_format, scope)

        return with_space_to_batch(input, rates, padding, dense, window_shape, None, data_format)


def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    """Also give the index of each maximum in its flattened image, or in the flattened batch."""
    if data_format != "NHWC":
        raise ValueError(f"max_pool_with_argmax needs data_format='NHWC', not {data_format!r}.")
    return raw.MaxPoolWithArgmax(
        input,
        ksize=for_each_axis(ksize, 2, data_format, "ksize"),
        strides=for_each_axis(strides, 2, data_format, "strides"),
        padding=padding,
        Targmax=renamed("output_dtype", output_dtype, "Targmax", Targmax) or dtypes.int64,
        include_batch_in_index=include_batch_in_index,
        name=name,
    )
