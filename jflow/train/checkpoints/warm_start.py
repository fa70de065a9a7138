"""Starting some variables from an earlier model, whose vocabularies may differ."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.formats.lines import read_lines
from jflow.graph import errors, raw
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection, init_scope, name_scope
from jflow.ops.variables.variable import Variable
from jflow.platform import logging
from jflow.train.checkpoints import loading, saveables


class VocabInfo(NamedTuple):
    """The words that a matrix has along `axis`, now and in the checkpoint, as files of lines."""

    new_vocab: str
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: str
    old_vocab_size: int = -1
    backup_initializer: Any = None
    """Gives the values for new words and for the buckets, which are otherwise zero."""
    axis: int = 0


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """Make variables initialize themselves from a checkpoint.

    `vars_to_warm_start` is a pattern for trainable variables, a list of patterns for any, a list of
    variables, or None for only those that have a vocabulary.
    """
    logging.info("Warm-starting from: %s", ckpt_to_initialize_from)
    vocabularies, old_names = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    selected = saveables.op_list_to_dict(_select(vars_to_warm_start), False)
    if vars_to_warm_start is None:
        selected = {name: item for name, item in selected.items() if name in vocabularies}
    if unused := sorted({*vocabularies, *old_names} - selected.keys()):
        raise ValueError(
            f"warm_start was given a vocabulary or an earlier name for {', '.join(unused)}, which "
            "vars_to_warm_start does not select. Check the spelling."
        )
    if not selected:
        return
    reader = loading.load_checkpoint(ckpt_to_initialize_from)
    plain = []
    for name, item in selected.items():
        key, parts = old_names.get(name) or name, saveables.parts_of(item)
        if name in vocabularies:
            with name_scope("remap_vocabulary", values=parts), init_scope():
                _initialize_remapped(reader, key, parts, vocabularies[name])
        else:
            plain.append((key, parts))
    loading.initialize(reader, plain)


def _select(wanted: Any) -> list[Any]:
    if wanted is None or isinstance(wanted, str):
        return get_collection(GraphKeys.TRAINABLE_VARIABLES, wanted)
    if isinstance(wanted, list) and all(isinstance(item, str) for item in wanted):
        found = (v for scope in wanted for v in get_collection(GraphKeys.GLOBAL_VARIABLES, scope))
        return list(dict.fromkeys(found))
    if isinstance(wanted, list) and not any(isinstance(item, str) for item in wanted):
        return wanted
    raise ValueError(
        f"vars_to_warm_start must be a pattern, a list of patterns or of variables, not {wanted!r}."
    )


def _words(path: str, count: int) -> list[bytes]:
    lines = read_lines(path, keep_returns=True)
    words = list(itertools.islice(lines, None if count < 0 else count))
    if len(words) < count:
        raise errors.invalid(f"{path} has {len(words)} words, but VocabInfo says {count}.")
    return words


def _initialize_remapped(
    reader: CheckpointReader, key: str, parts: list[Variable], info: VocabInfo
) -> None:
    shape, (dtype, stored) = loading.full_shape(parts[0]), reader.describe(key)
    if info.axis not in (0, 1) or len(shape) != 2 or len(stored) != 2:
        raise ValueError(f"VocabInfo needs '{key}' to be a matrix, and its axis to be 0 or 1.")
    old = {word: i for i, word in enumerate(_words(info.old_vocab, info.old_vocab_size))}
    new = [*_words(info.new_vocab, info.new_vocab_size), *[None] * info.num_oov_buckets]
    if len(new) != shape[info.axis]:
        raise ValueError(
            f"VocabInfo has {len(new)} words and buckets, but '{key}' has shape {list(shape)}."
        )
    # Fresh values go after the stored ones, and one gather puts all of them in the new order.
    fresh = itertools.count(stored[info.axis])
    order = np.array([old[word] if word in old else next(fresh) for word in new], np.int64)
    fresh_shape = list(shape)
    fresh_shape[info.axis] = next(fresh) - stored[info.axis]
    if info.backup_initializer is None:
        backup = raw.Fill(fresh_shape, dtype._numpy.type(0))
    else:
        backup = info.backup_initializer(fresh_shape, dtype=dtype)
    joined = raw.ConcatV2([loading.stored_value(reader, key, parts[0]), backup], info.axis)
    value = raw.GatherV2(joined, order, info.axis)
    for part in parts:
        at = part._save_slice_info
        loading.set_initializer(
            part, raw.Slice(value, at.var_offset, at.var_shape) if at else value
        )
