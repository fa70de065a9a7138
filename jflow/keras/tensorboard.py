"""The `TensorBoard` callbacks: that of TensorFlow 1, and that of `tf.compat.v2`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.client.session import Session
from jflow.eager.function_graph import FunctionGraph
from jflow.eager.graph import eager_mode
from jflow.formats import protos
from jflow.graph import nest, raw
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.keras import examples
from jflow.keras.callback import TEST, Callback, Logs, may_lag
from jflow.layers.base import Layer
from jflow.layers.holder import following
from jflow.layers.keras import state, values
from jflow.layers.keras.core import Embedding
from jflow.ops.summaries import builders
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io, logging
from jflow.train.saver import Saver
from jflow.train.summaries import contrib, version_2, writers
from jflow.train.summaries.writers import SummaryWriter
from jflow.train.summary_writer import FileWriter

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from jflow.keras.model import Model

Metadata = str | Mapping[str, str] | None

_OLDER_ARGUMENTS = {"batch_size", "embeddings_data", "embeddings_layer_names", "write_grads"}


def _scalars(logs: Logs | None, prefix: str) -> dict[str, float]:
    kept = (logs or {}).keys() - {"batch", "size", "num_steps"}
    return {prefix + name: value for name, value in (logs or {}).items() if name in kept}


def _is_due(epoch: int, frequency: int) -> bool:
    return bool(frequency) and epoch % frequency == 0


def _tag(weight: Variable) -> str:
    return weight.name.replace(":", "_")


def _as_images(weight: Tensor) -> Tensor | None:
    """Make a column of a vector, a wide image of a matrix, and one for each channel of a cube."""
    x = raw.Squeeze(weight)
    sizes = x.shape.as_list()
    if len(sizes) == 1:
        return x[None, :, None, None]
    if len(sizes) == 2:
        return (raw.Transpose(x, [1, 0]) if sizes[0] > sizes[1] else x)[None, :, :, None]
    if len(sizes) == 3:
        is_last = state.image_data_format() == "channels_last"
        return (raw.Transpose(x, [2, 0, 1]) if is_last else x)[..., None]
    return None


@contextlib.contextmanager
def _recording(writer: SummaryWriter) -> Iterator[None]:
    with eager_mode(), writer.as_default(), writers.record_if(True):
        yield
        writer.flush()


class _Board(Callback):
    """`profile_batch` has no effect. To time a program, use `jflow run --profile`."""

    def __init__(
        self,
        log_dir: str,
        histogram_freq: int,
        write_graph: bool,
        write_images: bool,
        update_freq: str | int,
        embeddings_freq: int,
        embeddings_metadata: Metadata,
    ) -> None:
        if isinstance(update_freq, str) and update_freq not in ("batch", "epoch"):
            raise ValueError(f"update_freq is 'batch', 'epoch' or a number, not {update_freq!r}.")
        self.log_dir, self.histogram_freq = log_dir, histogram_freq
        self.write_graph, self.write_images = write_graph, write_images
        self.update_freq = 1 if update_freq == "batch" else update_freq
        self.embeddings_freq, self.embeddings_metadata = embeddings_freq, embeddings_metadata

    def _project(self, tables: Mapping[str, tuple[str, np.ndarray]], run: str, epoch: int) -> None:
        """Show the projector a table for each layer's name, under the name that comes with it."""
        from jflow.train import projector  # It imports TensorBoard.

        config, given = projector.ProjectorConfig(), self.embeddings_metadata
        metadata = dict.fromkeys(tables, given) if isinstance(given, str) else given or {}
        file_io.makedirs(folder := os.path.join(self.log_dir, run))
        with Graph().as_default(), Session() as session:
            for layer, (name, table) in tables.items():
                variable = Variable(
                    raw.Placeholder(dtype=table.dtype, shape=table.shape), name=name
                )
                variable.load(table, session)
                config.embeddings.add(tensor_name=variable.name, metadata_path=metadata.get(layer))
            prefix = Saver().save(session, os.path.join(folder, "keras_embedding.ckpt"), epoch)
        if run:
            config.model_checkpoint_path = prefix
        projector.visualize_embeddings(self.log_dir, config)


class TensorBoard(_Board):
    """Writes the logs of `fit` to `log_dir`, after each epoch or each `update_freq` examples.

    Histograms and images are made of each validation batch, and not under eager execution.
    """

    merged: Tensor | None = None

    def __init__(
        self,
        log_dir: str = "./logs",
        histogram_freq: int = 0,
        batch_size: int = 32,
        write_graph: bool = True,
        write_grads: bool = False,
        write_images: bool = False,
        embeddings_freq: int = 0,
        embeddings_layer_names: Sequence[str] | None = None,
        embeddings_metadata: Metadata = None,
        embeddings_data: examples.Data = None,
        update_freq: str | int = "epoch",
        profile_batch: int = 2,
    ) -> None:
        if histogram_freq and executing_eagerly():
            logging.warning("Under eager execution only tf.compat.v2's TensorBoard has histograms.")
            histogram_freq = 0
        embeddings = embeddings_freq, embeddings_metadata
        super().__init__(
            log_dir, histogram_freq, write_graph, write_images, update_freq, *embeddings
        )
        self.batch_size, self.write_grads = batch_size, write_grads
        self.embeddings_layer_names, self.embeddings_data = embeddings_layer_names, embeddings_data
        self._total_batches_seen = self._total_val_batches_seen = 0
        self._samples_seen = self._samples_seen_at_last_write = 0
        self._wants_histograms = False

    def set_model(self, model: Model) -> None:
        self.model = model
        if self.embeddings_freq and self.embeddings_data is None:
            raise ValueError("embeddings_freq needs embeddings_data, the inputs to embed.")
        self.writer: FileWriter | SummaryWriter
        if not executing_eagerly():
            self.writer = FileWriter(self.log_dir, model._graph if self.write_graph else None)
            return
        self.writer = writers.create_file_writer(self.log_dir)
        if self.write_graph and not model.run_eagerly:
            with _recording(self.writer):
                contrib.write_graph(_own_graph_def(model), 0)

    def _write_custom_summaries(self, step: int, logs: Logs | None = None) -> None:
        numbers = {tag: np.asarray(value).item() for tag, value in (logs or {}).items()}
        if isinstance(self.writer, FileWriter):
            for tag, number in numbers.items():
                summary = protos.Summary(value=[{"tag": tag, "simple_value": number}])
                self.writer.add_summary(summary, step)
            return self.writer.flush()
        with _recording(self.writer):
            for tag, number in numbers.items():
                contrib.scalar(tag, number, step=step)

    def _outputs_of(self, layer: Layer) -> list[Tensor]:
        """Give those of its first call that follows from the model's inputs."""
        calls = (nest.flatten(call.outputs) for call in layer._inbound_nodes)
        dense = ([x for x in outputs if isinstance(x, Tensor)] for outputs in calls)
        return next((outputs for outputs in dense if following(outputs, self.model.inputs)), [])

    def _gradients(self) -> dict[Variable, Tensor]:
        # The loss must take the placeholders that validation feeds, which go by the targets' ranks.
        model = self.model
        latest = list(model._compiled().scores)[-1]
        [loss, *_] = model._scores(latest._replace(weights=model._plain_form(TEST).weights))[1]
        found = model.optimizer.get_gradients(loss, model.trainable_weights)
        dense = (each.values if isinstance(each, IndexedSlices) else each for each in found)
        return dict(zip(model.trainable_weights, dense))

    def _merged_histograms(self) -> Tensor | None:
        gradients = self._gradients() if self.write_grads else {}
        for layer in self.model.layers:
            for weight in layer.weights:
                builders.histogram(_tag(weight), weight)
                if self.write_images and (images := _as_images(convert(weight))) is not None:
                    builders.image(_tag(weight), images)
            for weight in filter(gradients.__contains__, layer.weights):
                builders.histogram(f"{_tag(weight)}_grad", gradients[weight])
            for index, output in enumerate(outputs := self._outputs_of(layer)):
                if output.dtype.is_floating or output.dtype.is_integer:
                    builders.histogram(
                        f"{layer.name}_out" + f"_{index}" * (len(outputs) > 1), output
                    )
        return builders.merge_all()

    def _add_histograms(self, summary: bytes) -> None:
        assert isinstance(self.writer, FileWriter)
        self.writer.add_summary(summary, self._total_val_batches_seen)
        self._total_val_batches_seen += 1

    def _embed(self, epoch: int) -> None:
        model, names = self.model, self.embeddings_layer_names
        layers = [x for x in model.layers if (x.name in names if names else type(x) is Embedding)]
        if not layers:
            raise ValueError(f"{model.name} has no Embedding, or none of embeddings_layer_names.")
        rows = examples.for_prediction(model, self.embeddings_data).values
        run = values.function(model._feed_inputs, [self._outputs_of(x)[0] for x in layers])
        starts = range(0, len(rows[0]), self.batch_size)
        parts = zip(*(run([x[at : at + self.batch_size] for x in rows]) for at in starts))
        tables = (np.concatenate(each).reshape(len(rows[0]), -1) for each in parts)
        named = {x.name: (f"{x.name}_embedding", table) for x, table in zip(layers, tables)}
        self._project(named, "", epoch)

    @may_lag
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._samples_seen += (logs or {}).get("size", 1)
        since = self._samples_seen - self._samples_seen_at_last_write
        if not isinstance(self.update_freq, str) and since >= self.update_freq:
            self._write_custom_summaries(self._total_batches_seen, _scalars(logs, "batch_"))
            self._samples_seen_at_last_write = self._samples_seen
        self._total_batches_seen += 1

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._wants_histograms = _is_due(epoch, self.histogram_freq)

    def on_test_begin(self, logs: Logs | None = None) -> None:
        if not self._wants_histograms:
            return
        if self.merged is None:
            with self.model._building():
                self.merged = self._merged_histograms()
        step = self.model._step(TEST)
        if self.merged is not None and self.merged not in step.fetch_callbacks:
            step.fetches.append(self.merged)
            step.fetch_callbacks[self.merged] = self._add_histograms

    def on_test_end(self, logs: Logs | None = None) -> None:
        step, self._wants_histograms = self.model._step(TEST), False
        if step.fetch_callbacks.pop(self.merged, None):
            step.fetches.remove(self.merged)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        step = epoch if self.update_freq == "epoch" else self._samples_seen
        self._write_custom_summaries(step, _scalars(logs, "epoch_"))
        self._wants_histograms = False
        if _is_due(epoch, self.embeddings_freq):
            self._embed(epoch)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.writer.close()


class TensorBoardV2(_Board):
    """Writes the runs "train" and "validation", after each epoch or each `update_freq` batches."""

    _train_run_name, _validation_run_name = "train", "validation"

    def __init__(
        self,
        log_dir: str = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        update_freq: str | int = "epoch",
        profile_batch: int = 2,
        embeddings_freq: int = 0,
        embeddings_metadata: Metadata = None,
        **kwargs: object,
    ) -> None:
        if unknown := sorted(kwargs.keys() - _OLDER_ARGUMENTS):
            raise ValueError(f"TensorBoard has no argument named '{unknown[0]}'.")
        for name in filter(lambda name: kwargs[name] is not None, kwargs):
            logging.warning("The TensorBoard of tf.compat.v2 ignores %s.", name)
        embeddings = embeddings_freq, embeddings_metadata
        super().__init__(
            log_dir, histogram_freq, write_graph, write_images, update_freq, *embeddings
        )
        self._writers: dict[str, SummaryWriter] = {}
        self._batches = 0

    def _get_writer(self, run: str) -> SummaryWriter:
        if run not in self._writers:
            with eager_mode():
                self._writers[run] = writers.create_file_writer_v2(os.path.join(self.log_dir, run))
        return self._writers[run]

    def _close_writers(self) -> None:
        with eager_mode():
            while self._writers:
                self._writers.popitem()[1].close()

    def set_model(self, model: Model) -> None:
        self.model = model
        self._close_writers()
        if not self.write_graph:
            return
        graph_def = None if model.run_eagerly else _own_graph_def(model)
        text = None
        with contextlib.suppress(NotImplementedError, TypeError):  # It may have no configuration.
            text = model.to_json()
        with _recording(self._get_writer(self._train_run_name)):
            if graph_def is not None:
                contrib.write_graph(graph_def, 0)
            if text is not None:
                version_2.for_dashboard("graph_keras_model", "keras", lambda: text, 0, None, b"1")

    def _log_metrics(self, logs: Logs | None, prefix: str, step: int) -> None:
        for name, value in _scalars(logs, "").items():
            run = self._validation_run_name if name.startswith("val_") else self._train_run_name
            with _recording(self._get_writer(run)):
                contrib.scalar(prefix + name.removeprefix("val_"), value, step=step)

    def _log_weights(self, epoch: int) -> None:
        named = list(zip(map(_tag, self.model.weights), self.model.get_weights()))
        with _recording(self._get_writer(self._train_run_name)):
            for tag, array in named:
                contrib.histogram(tag, array, step=epoch)
                if self.write_images and (images := _as_images(convert(array))) is not None:
                    contrib.image(tag, images, step=epoch)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._batches = 0

    @may_lag
    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if not isinstance(self.update_freq, str) and _is_due(batch, self.update_freq):
            self._log_metrics(logs, "batch_", self._batches)
        self._batches += 1

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._log_metrics(logs, "epoch_", epoch)
        if _is_due(epoch, self.histogram_freq):
            self._log_weights(epoch)
        layers = [layer for layer in self.model.layers if isinstance(layer, Embedding)]
        if layers and _is_due(epoch, self.embeddings_freq):
            tables = {x.name: (x.embeddings.name[:-2], x.get_weights()[0]) for x in layers}
            self._project(tables, self._train_run_name, epoch)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._close_writers()


def _own_graph_def(model: Model) -> Message:
    """Under eager execution, one graph has the ops of every model and function of the process."""
    graph = model._graph
    own = FunctionGraph(graph, {}, [output.op for output in model.outputs or ()])
    return (own if graph._is_eager else graph).as_graph_def(add_shapes=True)
