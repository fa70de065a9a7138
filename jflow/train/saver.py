"""`tf.train.Saver`."""

from __future__ import annotations

import numbers
import os
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from jflow.data.queued.runner import QueueRunner
from jflow.formats import protos
from jflow.formats.checkpoints import state, store
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.ops.checkpoints import RESTORE_OPS
from jflow.ops.variables.slice_info import in_scope, out_of_scope
from jflow.platform import logging, peers
from jflow.platform.paths import as_path, is_remote
from jflow.serialization import collection_defs
from jflow.train.checkpoints import eager, management, object_graph, saveables
from jflow.train.checkpoints.builder import V2, BulkSaverBuilder

_NODE_FIELDS = ("filename_tensor_name", "save_tensor_name", "restore_op_name")

# Without it a thread could list, as the latest, a checkpoint that another has just removed. It is
# not an attribute, since programs copy and pickle objects that hold a Saver.
_recording = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_recording.acquire,
        after_in_parent=_recording.release,
        after_in_child=_recording.release,
    )

_FAILED_UPLOADS = (errors.UnknownError, errors.PermissionDeniedError, errors.NotFoundError)


class _Kept(NamedTuple):
    path: str
    time: float
    recovered: bool = False
    """The path was not written by this Saver, and so probably comes from a `checkpoint` file."""


class Saver:
    """Saves and restores variables, and removes all but the last `max_to_keep` checkpoints.

    `restore` reads TensorFlow's formats as well as jflow's, and changes no variable if it fails.
    """

    _is_eager = False
    _checkpoint_format: str | None = None
    """Set to "tensorflow" for a data file with the bytes that TensorFlow would write."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float | None = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if defer_build and var_list:
            raise ValueError("Saver takes var_list or defer_build=True, not both.")
        self._is_eager = executing_eagerly()
        if self._is_eager and var_list is None:
            raise RuntimeError(
                "When eager execution is enabled, Saver needs a list or dictionary as `var_list`."
            )
        self.saver_def = saver_def
        self._var_list = var_list
        self._reshape = reshape
        self._sharded = sharded
        self._max_to_keep = max_to_keep
        self._keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self._name = name
        self._restore_sequentially = restore_sequentially
        self._builder = builder
        self._allow_empty = allow_empty
        self._write_version = write_version
        self._pad_step_number = pad_step_number
        self._save_relative_paths = save_relative_paths
        self._filename = filename
        self._is_built = self._is_empty = False
        self._kept: list[_Kept] = []
        self._by_object_keys: dict[tuple[str, ...], Saver] = {}
        if not defer_build:
            self.build()

    def build(self) -> None:
        """Add the save and restore ops, which only `defer_build=True` leaves to be done."""
        if self._is_built:
            return
        if self.saver_def is None:
            if self._var_list is None:
                keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS
                self._var_list = [item for key in keys for item in get_collection(key)]
            if isinstance(self._var_list, list | tuple | set | dict) and not self._var_list:
                if not self._allow_empty:
                    raise ValueError("No variables to save. Build the model before the Saver.")
                self._is_built = self._is_empty = True
                return
            self.saver_def = self._build_ops()
        elif not isinstance(self.saver_def, protos.SaverDef):
            raise ValueError(f"saver_def must be a SaverDef, not {self.saver_def!r}.")
        elif not all(getattr(self.saver_def, field) for field in _NODE_FIELDS):
            raise ValueError(f"saver_def must set each of {', '.join(_NODE_FIELDS)}.")
        elif self._name:
            self.saver_def = self._renamed(in_scope, self._name)
        self._is_built = True
        self._next_checkpoint_time = time.time() + self._seconds_between_keepers()

    def _build_ops(self) -> Any:
        if self._is_eager:
            return protos.SaverDef(
                max_to_keep=self._max_to_keep,
                keep_checkpoint_every_n_hours=self._keep_checkpoint_every_n_hours,
            )
        return (self._builder or BulkSaverBuilder(self._write_version)).build(
            self._var_list,
            reshape=self._reshape,
            sharded=self._sharded,
            max_to_keep=self._max_to_keep,
            keep_checkpoint_every_n_hours=self._keep_checkpoint_every_n_hours,
            name=self._name,
            restore_sequentially=self._restore_sequentially,
            filename=self._filename,
        )

    def _check_built(self) -> None:
        if not self._is_built:
            raise RuntimeError("This Saver was made with defer_build=True. Call build() first.")

    # Protobuf

    def _renamed(self, rename: Any, scope: str) -> Any:
        renamed = protos.SaverDef()
        renamed.CopyFrom(self.saver_def)
        for field in _NODE_FIELDS:
            setattr(renamed, field, rename(getattr(renamed, field), scope))
        return renamed

    def as_saver_def(self) -> Any:
        """Give the SaverDef message, which names the save and restore ops."""
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Give the SaverDef with `export_scope` cut from its names, or None if outside it."""
        if export_scope is None:
            return self.saver_def
        if not all(getattr(self.saver_def, f).startswith(export_scope) for f in _NODE_FIELDS):
            return None
        return self._renamed(out_of_scope, export_scope)

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        """Make a Saver from the ops that a SaverDef names, which the graph must already have."""
        return Saver(saver_def=saver_def, name=import_scope)

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Any = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """Give the default graph and this saver as a MetaGraphDef, written to any `filename`."""
        from jflow.serialization import meta_export  # A program that only restores is spared it.

        return meta_export.export_scoped_meta_graph(
            filename=filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
        )[0]

    # Which checkpoints are kept

    @property
    def last_checkpoints(self) -> list[str]:
        """The checkpoints that have not been removed yet, oldest first."""
        return [kept.path for kept in self._kept]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        """Replace the list of checkpoints that `max_to_keep` prunes, oldest first."""
        # Their age is unknown. TensorFlow then counts them as due to be kept for good.
        self.set_last_checkpoints_with_time((path, float("inf")) for path in last_checkpoints)

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[Any]) -> None:
        """Replace the list of kept checkpoints with `(path, timestamp)` pairs, oldest first."""
        self._kept = [_Kept(os.fsdecode(p), t, True) for p, t in last_checkpoints_with_time]

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """Count the checkpoints of an earlier run towards `max_to_keep`."""
        self.set_last_checkpoints_with_time(
            (path, written)
            for path in checkpoint_paths
            for written in management.get_checkpoint_mtimes([path])
        )

    def _seconds_between_keepers(self) -> float:
        return 3600 * self.saver_def.keep_checkpoint_every_n_hours

    def _record(self, path: str, directory: str, latest_filename: str, meta_suffix: str) -> None:
        """List a new checkpoint in the state file, and only then remove the oldest."""
        kept, oldest = self._kept, None
        if self.saver_def.max_to_keep:
            kept = [k for k in kept if not management.same_checkpoint(k.path, path)]
            kept.append(_Kept(path, time.time()))
            if len(kept) > self.saver_def.max_to_keep:
                oldest = kept.pop(0)
        state.update_checkpoint_state_internal(
            directory, path, [k.path for k in kept], latest_filename, self._save_relative_paths
        )
        self._kept = kept
        if oldest is None or not peers.is_first():
            return
        if oldest.time > self._next_checkpoint_time:
            self._next_checkpoint_time += self._seconds_between_keepers()
        elif not oldest.recovered or management.lies_in(oldest.path, directory):
            management.retire(oldest.path, meta_suffix)

    # Saving and restoring

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint, and return the prefix to give to `restore`."""
        self._check_built()
        save_path, latest_filename = os.fsdecode(save_path), latest_filename or "checkpoint"
        if os.path.dirname(latest_filename):
            raise ValueError(f"latest_filename must be a bare name, not '{latest_filename}'.")
        if not self._is_eager and not (hasattr(sess, "run") and hasattr(sess, "as_default")):
            raise TypeError(f"'sess' must be a Session, not {sess!r}.")
        prefix = save_path + self._step_suffix(sess, global_step)
        if os.path.basename(prefix) == latest_filename and not self._sharded:
            raise ValueError(
                f"'{prefix}' is where checkpoints are listed. Save under another name."
            )
        path, directory = None, os.path.dirname(save_path)
        if not self._is_empty:
            path = self._write(sess, prefix)
        if write_meta_graph and not self._is_eager:
            with sess.graph.as_default():
                self._write_meta_graph(
                    management.meta_graph_filename(prefix, meta_graph_suffix),
                    strip_default_attrs=strip_default_attrs,
                    save_debug_info=save_debug_info,
                )
        if path is not None and write_state:
            with _recording:
                self._record(path, directory, latest_filename, meta_graph_suffix)
        return path

    def _step_suffix(self, sess: Any, global_step: Any) -> str:
        if global_step is None:
            return ""
        if not (self._is_eager or isinstance(global_step, numbers.Integral)):
            global_step = sess.run(global_step)
        return f"-{int(global_step):08d}" if self._pad_step_number else f"-{int(global_step)}"

    def _write(self, sess: Any, prefix: str) -> str:
        names = self.saver_def
        try:
            with store.writing_as(self._checkpoint_format):
                if self._is_eager:
                    builder = self._builder or BulkSaverBuilder(self._write_version)
                    eager.save(self._var_list, prefix, builder)
                    return prefix
                path = sess.run(names.save_tensor_name, {names.filename_tensor_name: prefix})
        except (errors.NotFoundError, errors.FailedPreconditionError):
            directory = os.path.dirname(as_path(prefix))
            if is_remote(directory) or os.path.isdir(directory or os.curdir):
                raise
            raise ValueError(
                f"Parent directory of {prefix} doesn't exist, can't save. "
                f"Make it first with os.makedirs({directory!r})."
            ) from None
        return os.fsdecode(path)

    def _write_meta_graph(self, filename: str, **options: Any) -> None:
        try:
            self.export_meta_graph(filename, **options)
        except (errors.ResourceExhaustedError, errors.OutOfRangeError):
            raise  # There is no room, and no older checkpoint may give way to half of a new one.
        except Exception as error:  # The variables are safe, and few programs read the graph.
            if is_remote(filename) and isinstance(error, _FAILED_UPLOADS):
                raise
            logging.warning("The checkpoint was saved, but not its graph %s: %s", filename, error)

    def restore(self, sess: Any, save_path: Any) -> None:
        """Load the variables from a prefix that `save` gave; they need no initializing first."""
        self._check_built()
        if self._is_empty:
            return
        if save_path is None:
            raise ValueError(
                "Can't load save_path when it is None. tf.train.latest_checkpoint gives None for "
                "a directory without a `checkpoint` file: check the directory, or train first."
            )
        path = os.fsdecode(save_path)
        if not management.checkpoint_exists(path):
            raise ValueError(
                f"The passed save_path is not a valid checkpoint: {path}. There is no {path}.index."
            )
        logging.info("Restoring parameters from %s", path)
        try:
            self._run_restore(sess, path)
        except errors.NotFoundError:
            with (get_default_graph() if self._is_eager else sess.graph).as_default():
                other = self._for_object_checkpoint(path)
            if other is None:
                raise
            other._run_restore(sess, path)

    def _run_restore(self, sess: Any, path: str) -> None:
        if self._is_eager:
            return eager.restore(self._var_list, path, self._builder, self._reshape)
        filename = sess.graph.as_graph_element(self.saver_def.filename_tensor_name)
        feeds = {filename: path}
        readers = [op for op in filename.consumers() if op.type in RESTORE_OPS]
        if len(readers) > 1:
            # Old graphs read each variable apart. All must succeed before anything is assigned.
            values = [tensor for op in readers for tensor in op.outputs]
            feeds |= zip(values, sess.run(values, feeds))
        sess.run(self.saver_def.restore_op_name, feeds)

    def _for_object_checkpoint(self, path: str) -> Saver | None:
        """Give a Saver for the keys under which a `tf.train.Checkpoint` stored these variables."""
        if not self._var_list:
            return None
        keys, named = object_graph.keys_by_variable_name(path), self._var_list
        if not isinstance(named, dict):
            named = saveables.op_list_to_dict(named)
        if not keys.keys() >= named.keys():
            return None
        renamed = {keys[name]: item for name, item in named.items()}
        if tuple(renamed) not in self._by_object_keys:
            self._by_object_keys[tuple(renamed)] = Saver(renamed, reshape=self._reshape)
        return self._by_object_keys[tuple(renamed)]


collection_defs.register_proto_function(
    GraphKeys.SAVERS, "SaverDef", collection_defs.own_proto, Saver.from_proto
)
collection_defs.register_proto_function(
    GraphKeys.QUEUE_RUNNERS, "QueueRunnerDef", collection_defs.own_proto, QueueRunner.from_proto
)
