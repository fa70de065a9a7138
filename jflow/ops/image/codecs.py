"""Decoding and encoding image files."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.formats import images, jpeg, png
from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.conditionals import cond
from jflow.ops.image.depths import convert_image_dtype

_JPEG_OPTIONS = (
    "channels ratio fancy_upscaling try_recover_truncated acceptable_fraction dct_method"
)
_LONGEST_JPEG_SIDE = 65500


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decode a JPEG, or a PNG or a GIF of one frame, to at most 512 MiB."""
    given = channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    return raw.DecodeJpeg(contents, name=name, **dict(zip(_JPEG_OPTIONS.split(), given)))


def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decode the part of a JPEG given by `crop_window`, as `[top, left, height, width]`."""
    given = channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    attrs = dict(zip(_JPEG_OPTIONS.split(), given))
    return raw.DecodeAndCropJpeg(contents, crop_window, name=name, **attrs)


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """Decode a PNG string to `[height, width, channels]`; 0 channels means the file's own."""
    return raw.DecodePng(contents, channels=channels, dtype=dtype, name=name)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """Decode every frame of a GIF string, to uint8 of shape `[frames, height, width, 3]`."""
    return raw.DecodeGif(contents, name=name)


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """Decode a BMP string to a uint8 tensor of `[height, width, channels]`."""
    return raw.DecodeBmp(contents, channels=channels, name=name)


def _has_format(contents: TensorLike, kind: str, name: str | None = None) -> Tensor:
    signature = images.SIGNATURES[kind]
    return raw.Equal(raw.Substr(contents, 0, len(signature)), signature, name=name)


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Give a boolean scalar: whether a string's first bytes are those of a JPEG."""
    with name_scope(name, "is_jpeg", [contents]):
        return _has_format(contents, "JPEG", name)


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decode any format. A GIF has an axis of frames, so the result has no static rank."""
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError(f"channels must be None, 0, 1, 3 or 4, not {channels!r}.")
    count, dtype = channels or 0, dtypes.as_dtype(dtype)
    depth = dtypes.uint8 if dtype is dtypes.uint8 else dtypes.uint16

    def converted(image: Tensor) -> Tensor:
        return image if image.dtype is dtype else convert_image_dtype(image, dtype)

    def from_gif() -> Tensor:
        frames = decode_gif(contents)
        message = f"A GIF decodes to 3 channels, not {count}."
        with control_dependencies([raw.Assert(count in (0, 3), [message])]):
            return converted(raw.Identity(frames if expand_animations else frames[0]))

    def from_rare_format() -> Tensor:
        is_gif = _has_format(contents, "GIF")
        return cond(is_gif, from_gif, lambda: converted(decode_bmp(contents, count)))

    def from_other_than_jpeg() -> Tensor:
        is_png = _has_format(contents, "PNG")
        return cond(is_png, lambda: converted(decode_png(contents, count, depth)), from_rare_format)

    def from_jpeg() -> Tensor:
        return converted(decode_jpeg(contents, count))

    with name_scope(name, "decode_image", [contents]):
        contents = convert(contents, dtypes.string, "contents")
        return cond(is_jpeg(contents), from_jpeg, from_other_than_jpeg, name="cond_jpeg")


def _decoded_shape(contents: Operand, *window: Operand, op: Operation) -> Shape:
    shape_rules.with_rank(contents, 0)
    if op.type == "DecodeGif":
        return (None, None, None, 3)
    channels = op._attrs["channels"]
    if channels < 0:
        raise ValueError(f"cannot decode to {channels} channels.")
    if not window:
        return (None, None, channels or None)
    shape_rules.merge(window[0].shape, (4,))
    sizes = (window[0].partial or [None] * 4)[2:]
    return (*(None if n is None or n < 0 else n for n in sizes), channels or None)


def _decode_jpeg(
    data: bytes, attrs: dict[str, Any], window: jpeg.Window | None = None
) -> np.ndarray:
    ratio, method = attrs.get("ratio", 1), attrs.get("dct_method", "")
    if ratio not in (1, 2, 4, 8):
        raise errors.invalid(f"needs a ratio of 1, 2, 4 or 8, not {ratio}.")
    if method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise errors.invalid(f"needs INTEGER_FAST or INTEGER_ACCURATE as dct_method, not {method}.")
    smooth, recover = attrs.get("fancy_upscaling", True), attrs.get("try_recover_truncated", False)
    options = jpeg.Options(ratio, smooth, method == "INTEGER_ACCURATE", recover)
    try:
        return images.decode_jpeg(data, attrs.get("channels", 3), options, window)
    except errors.InvalidArgumentError as error:
        if recover or attrs.get("acceptable_fraction", 1) >= 1:
            raise
        advice = "jflow applies acceptable_fraction only with try_recover_truncated=True."
        raise errors.invalid(f"{error.message}\n{advice}") from None


@kernel("DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp", shape=_decoded_shape)
def _decode(cx: Context, contents: Array, *, op: Operation) -> Array:
    """The contents decide the format, since files are often named for the wrong one."""
    data, dtype = contents.item(), op.outputs[0].dtype._numpy
    kind, channels = images.identify(data), op._attrs.get("channels", 3)
    if channels not in (0, 1, 3, 4):
        raise errors.invalid(f"can decode to 1, 3 or 4 channels, not {channels}.")
    if kind == "JPEG":
        frames = _decode_jpeg(data, op._attrs)[None]
    elif kind == "PNG":
        frames = images.decode_png(data, channels, dtype)[None]
    elif kind == "BMP":
        frames = images.decode_bmp(data, channels)[None]
    elif channels in (0, 3):
        frames = images.decode_gif(data)
    else:
        raise errors.invalid(f"can decode a GIF to 3 channels, not {channels}.")
    if op.type == "DecodeGif":
        return frames
    if len(frames) > 1:
        raise errors.invalid(f"was given a GIF of {len(frames)} frames.\nUse tf.image.decode_gif.")
    return images.with_depth(frames[0], dtype)


@kernel("DecodeAndCropJpeg", shape=_decoded_shape, concrete=["crop_window"])
def _decode_and_crop(cx: Context, contents: Array, window: Array, *, op: Operation) -> Array:
    if images.identify(contents.item()) == "JPEG":
        return _decode_jpeg(contents.item(), op._attrs, jpeg.Window(*window.tolist()))
    image = _decode(cx, contents, op=op)
    top, left, height, width = window.tolist()
    crop = image[top : top + height, left : left + width]
    if min(top, left) < 0 or not crop.size or crop.shape[:2] != (height, width):
        raise errors.invalid(f"cannot crop {window.tolist()} from an image of {show(image.shape)}.")
    return crop


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Read `[height, width, channels]` from the header of a JPEG string."""
    return raw.ExtractJpegShape(contents, output_type=output_type, name=name)


@kernel("ExtractJpegShape", shape=lambda contents: (*shape_rules.with_rank(contents, 0), 3))
def _extract_jpeg_shape(cx: Context, contents: Array, *, output_type: dtypes.DType) -> Array:
    return np.array(images.jpeg_shape(contents.item()), output_type._numpy)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """Compress one uint8 image with 1 or 3 channels into a JPEG string."""
    return raw.EncodeJpeg(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """Compress one uint8 or uint16 image into a PNG string; `compression` is zlib's level."""
    return raw.EncodePng(image, compression=compression, name=name)


def _encoded_shape(image: Operand, *_: Operand) -> Shape:
    shape_rules.with_rank(image, 3)
    return ()


def _check_encodable(image: Array, channels: list[int]) -> None:
    if image.shape[2] not in channels or not image.size:
        raise errors.invalid(
            f"cannot encode an image of {show(image.shape)}: it needs some pixels, "
            f"with {' or '.join(map(str, channels))} channels."
        )


@kernel("EncodeJpeg", "EncodeJpegVariableQuality", shape=_encoded_shape)
def _encode_jpeg(cx: Context, image: Array, *variable_quality: Array, op: Operation) -> Array:
    option = op._attrs.get
    quality = int(variable_quality[0]) if variable_quality else op._attrs["quality"]
    _check_encodable(image, {"grayscale": [1], "rgb": [3]}.get(option("format", ""), [1, 3]))
    if not 0 <= quality <= 100:
        raise errors.invalid(f"needs a quality from 0 to 100, not {quality}.")
    if max(image.shape) > _LONGEST_JPEG_SIDE:
        raise errors.invalid(f"cannot encode a side of more than {_LONGEST_JPEG_SIDE} pixels.")
    subsampled = option("chroma_downsampling", True) and image.shape[2] == 3
    encoded = images.encode_jpeg(
        image,
        (option("density_unit", "in"), option("x_density", 300), option("y_density", 300)),
        option("xmp_metadata", "").encode("utf-8", "surrogateescape"),
        quality=max(quality, 1),
        progressive=option("progressive", False),
        optimize=option("optimize_size", False),
        subsampling="4:2:0" if subsampled else "4:4:4",
    )
    return np.array(encoded, object)


@kernel("EncodePng", shape=_encoded_shape)
def _encode_png(cx: Context, image: Array, *, compression: int) -> Array:
    _check_encodable(image, [1, 2, 3, 4])
    if not -1 <= compression <= 9:
        raise errors.invalid(f"needs a compression from -1 to 9, not {compression}.")
    return np.array(png.encode(image, compression), object)


def adjust_jpeg_quality(image: TensorLike, jpeg_quality: Any, name: str | None = None) -> Tensor:
    """Encode and decode an image as a JPEG of a quality from 0 to 100, keeping its dtype."""
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = convert(image, name="image")
        encoded = raw.EncodeJpegVariableQuality(convert_image_dtype(image, "uint8"), jpeg_quality)
        return convert_image_dtype(decode_jpeg(encoded), image.dtype)
