"""Writing an Estimator's model as a SavedModel, in a folder named for the time."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from typing import Any

from jflow.client.session import Session
from jflow.estimator.signatures import named, signature_defs
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.estimator.supervised import outputs_of
from jflow.graph import errors
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection, get_collection
from jflow.platform import file_io, peers
from jflow.platform.paths import as_path
from jflow.train.managed.scaffold import default_local_init_op
from jflow.train.saved_model import constants
from jflow.train.saved_model.builder import SavedModelBuilder
from jflow.train.saved_model.signatures import supervised_signature_def
from jflow.train.saver import Saver

TAGS = {
    ModeKeys.TRAIN: constants.TRAINING,
    ModeKeys.EVAL: constants.EVAL,
    ModeKeys.PREDICT: constants.SERVING,
}
"""Training comes first, since its graph has the most variables."""


def versions(base: str) -> list[int]:
    return sorted(int(name) for name in file_io.listdir(base) if name.isdecimal())


@contextlib.contextmanager
def new_version(base: Any, assets_extra: dict[str, str] | None) -> Iterator[tuple[str, str]]:
    """Give a folder to write, and the name that it takes once it is complete."""
    base = as_path(base)
    file_io.makedirs(base)
    version = max([int(time.time()), *(taken + 1 for taken in versions(base))])
    version = peers.first("an export", version)
    draft, final = os.path.join(base, f"temp-{version}"), os.path.join(base, str(version))
    try:
        yield draft, final
        for name, source in (assets_extra or {}).items():
            target = os.path.join(draft, "assets.extra", name)
            file_io.makedirs(os.path.dirname(target))
            peers.once(file_io.copy)(source, target)
        peers.once(file_io.rename)(draft, final)
    finally:
        with contextlib.suppress(errors.OpError):
            file_io.rmtree(draft)


def add_graph(
    builder: SavedModelBuilder, receiver: Any, spec: EstimatorSpec, checkpoint: str, config: Any
) -> None:
    """Add the default graph. The first that is added brings the variables of `checkpoint`."""
    saver, start = spec.scaffold.saver or Saver(sharded=True), spec.scaffold.local_init_op
    if spec.mode == ModeKeys.PREDICT:
        signatures = signature_defs(receiver, spec.export_outputs)
    else:
        inputs = named("receiver tensor", receiver.receiver_tensors, "input")
        is_training = spec.mode == ModeKeys.TRAIN
        signatures = {spec.mode: supervised_signature_def(inputs, outputs_of(spec), is_training)}
        if is_training:
            add_to_collection(constants.TRAIN_OP_KEY, spec.train_op)
    with Session(config=config) as session:
        try:
            saver.restore(session, checkpoint)
        except errors.NotFoundError as error:
            raise ValueError(
                f"{checkpoint} lacks a variable that the export needs. {error}"
            ) from None
        with_variables = functools.partial(builder.add_meta_graph_and_variables, session)
        (builder.add_meta_graph if builder._saved_model.meta_graphs else with_variables)(
            [TAGS[spec.mode]],
            signatures,
            get_collection(GraphKeys.ASSET_FILEPATHS),
            main_op=default_local_init_op() if start is None else start,
            strip_default_attrs=True,
            saver=saver,
        )
