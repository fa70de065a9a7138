"""Running a frozen classifier, and the scores that use the Inception network of 2015."""

from __future__ import annotations

import functools
import os
import tarfile
import urllib.request
from collections.abc import Callable
from typing import TYPE_CHECKING

from jflow.graph import dtypes, raw
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.contrib.plain import flatten
from jflow.ops.maths.casts import cast
from jflow.platform.gfile import GFile
from jflow.serialization.importer import import_graph_def
from jflow.train.gan import distances

if TYPE_CHECKING:
    from google.protobuf.message import Message

INCEPTION_DEFAULT_IMAGE_SIZE = 299

_URL = "http://download.tensorflow.org/models/frozen_inception_v1_2015_12_05.tar.gz"


def _parsed(data: bytes) -> Message:
    from jflow.formats import protos

    return protos.GraphDef.FromString(data)


def get_graph_def_from_disk(filename: str) -> Message:
    """Read a binary GraphDef."""
    with GFile(filename, "rb") as file:
        return _parsed(file.read())


def get_graph_def_from_url_tarball(
    url: str, filename: str, tar_filename: str | None = None
) -> Message:
    """Read a GraphDef from an archive, which is downloaded unless `tar_filename` has it."""
    if not (tar_filename and os.path.exists(tar_filename)):
        # Under its own name there is only ever a whole archive.
        path, _ = urllib.request.urlretrieve(url, tar_filename and f"{tar_filename}.part")
        if tar_filename:
            os.replace(path, tar_filename)
        tar_filename = tar_filename or path
    with tarfile.open(tar_filename) as archive:
        if (member := archive.extractfile(filename)) is None:
            raise ValueError(f"'{filename}' in {tar_filename} is not a file.")
        return _parsed(member.read())


_published = functools.partial(
    get_graph_def_from_url_tarball,
    _URL,
    "inceptionv1_for_inception_score.pb",
    os.path.basename(_URL),
)


def preprocess_image(
    images: Tensor,
    height: int = INCEPTION_DEFAULT_IMAGE_SIZE,
    width: int = INCEPTION_DEFAULT_IMAGE_SIZE,
    scope: str | None = None,
) -> Tensor:
    """Resize one image or a batch, and bring values from [0, 255] to about [-1, 1]."""
    is_single = images.shape.ndims == 3
    with name_scope(scope, "preprocess", [images]):
        batch = images if images.dtype.is_floating else cast(images, dtypes.float32)
        batch = (
            raw.ResizeBilinear(batch[None] if is_single else batch, [height, width]) - 128
        ) / 128
        return batch[0] if is_single else batch


def run_image_classifier(
    tensor: Tensor,
    graph_def: Message,
    input_tensor: str,
    output_tensor: str | list[str],
    scope: str = "RunClassifier",
) -> TensorLike:
    """Import a frozen graph with `tensor` as its input, and give the named outputs."""
    is_single = isinstance(output_tensor, str)
    names = [output_tensor] if is_single else output_tensor
    outputs = import_graph_def(graph_def, {input_tensor: tensor}, names, name=scope) or []
    return outputs[0] if is_single else outputs


def run_inception(
    images: Tensor,
    graph_def: Message | None = None,
    default_graph_def_fn: Callable[[], Message] | None = _published,
    image_size: int = INCEPTION_DEFAULT_IMAGE_SIZE,
    input_tensor: str = "Mul:0",
    output_tensor: str | list[str] = "logits:0",
) -> TensorLike:
    """Give Inception's outputs for preprocessed images, as a row for each image."""
    images.shape.assert_is_compatible_with([None, image_size, image_size, None])
    if graph_def is None:
        if default_graph_def_fn is None:
            raise ValueError("Give graph_def or default_graph_def_fn.")
        graph_def = default_graph_def_fn()
    outputs = run_image_classifier(images, graph_def, input_tensor, output_tensor)
    return list(map(flatten, outputs)) if isinstance(outputs, list) else flatten(outputs)


_pooled = functools.partial(run_inception, output_tensor="pool_3:0")

inception_score = functools.partial(distances.classifier_score, classifier_fn=run_inception)
frechet_inception_distance = functools.partial(
    distances.frechet_classifier_distance, classifier_fn=_pooled
)
kernel_inception_distance = functools.partial(
    distances.kernel_classifier_distance, classifier_fn=_pooled
)
kernel_inception_distance_and_std = functools.partial(
    distances.kernel_classifier_distance_and_std, classifier_fn=_pooled
)
