"""What programs still use of `tf.contrib.learn`: its modes, its config and its CSV loaders."""

from __future__ import annotations

import csv
from typing import Any

import numpy as np

from jflow.data.mnist import Dataset
from jflow.estimator import config
from jflow.formats.lines import read_ended_lines


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"Invalid mode {key!r}. Use one of ModeKeys.")


class RunConfig(config.RunConfig):
    """The hardware settings before `tf_random_seed` change no result, and are left to JAX."""

    environment = "local"

    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int = 100,
        save_checkpoints_secs: float | None = 0,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: Any = None,
        session_config: Any = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs == 0:
            save_checkpoints_secs = None if save_checkpoints_steps else config.DEFAULT_SAVE_SECS
        super().__init__(
            model_dir,
            tf_random_seed,
            save_summary_steps,
            save_checkpoints_steps,
            save_checkpoints_secs,
            session_config,
            keep_checkpoint_max,
            keep_checkpoint_every_n_hours,
            log_step_count_steps,
            protocol=protocol,
            session_creation_timeout_secs=session_creation_timeout_secs,
        )
        self.master, self.evaluation_master = master or self.master, evaluation_master


def _rows(filename: Any) -> list[tuple[int, list[str]]]:
    """Read the rows that are not blank, each with the number of its line."""
    reader = csv.reader(line.decode() for line in read_ended_lines(filename))
    try:
        return [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Line {reader.line_num + 1} of {filename} is not UTF-8: {error}. Save it as UTF-8."
        ) from None


def _as_dataset(
    filename: Any, rows: list[Any], target_dtype: Any, features_dtype: Any, target_column: int
) -> Dataset:
    data, targets = [], []
    for line, row in rows:
        try:
            targets.append(np.asarray(row.pop(target_column), target_dtype))
            data.append(np.asarray(row, features_dtype))
            if len(row) != len(data[0]):
                raise ValueError(f"it has {len(row)} features, not {len(data[0])}")
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"Cannot read line {line} of {filename}: {error}. The loader needs commas between "
                "fields, points in decimals, and no title or column names above the examples."
            ) from None
    return Dataset(np.array(data), np.array(targets))


def load_csv_without_header(
    filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    return _as_dataset(filename, _rows(filename), target_dtype, features_dtype, target_column)


def load_csv_with_header(
    filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """Load a file whose first line starts with the numbers of its examples and features."""
    (_, header), *rows = _rows(filename) or [(0, [])]
    loaded = _as_dataset(filename, rows, target_dtype, features_dtype, target_column)
    if [field.strip() for field in header[:2]] != list(map(str, loaded.data.shape)):
        raise ValueError(
            f"The first line of {filename} must start with the numbers of examples and features, "
            f"{loaded.data.shape}, but it starts with {header[:2]}."
        )
    return loaded
