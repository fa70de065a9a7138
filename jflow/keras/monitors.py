"""The callbacks that steer training: they stop it, save the model or set the learning rate."""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jflow.keras.callback import Callback, Logs, may_lag
from jflow.layers.keras.values import get_value, set_value
from jflow.ops.variables.variable import Variable
from jflow.platform import logging

if TYPE_CHECKING:
    from jflow.keras.model import Model


class _Monitor(Callback):
    """Follows one value of the logs. In the mode "auto", only an accuracy should rise."""

    def __init__(self, monitor: str, mode: str, verbose: int, min_delta: float = 0.0) -> None:
        if mode not in ("auto", "min", "max"):
            logging.warning("%s has no mode %r, and uses 'auto'.", type(self).__name__, mode)
            mode = "auto"
        self.monitor, self.mode, self.verbose, self.min_delta = monitor, mode, verbose, min_delta
        should_rise = mode == "max" or (mode == "auto" and self._rises(monitor))
        self.monitor_op: Callable[..., object] = np.greater if should_rise else np.less
        self.best = self._worst = -math.inf if should_rise else math.inf

    @staticmethod
    def _rises(monitor: str) -> bool:
        return "acc" in monitor

    def get_monitor_value(self, logs: Logs | None) -> float | None:
        value = (logs or {}).get(self.monitor)
        if value is None:
            name, known = type(self).__name__, ", ".join(logs or ())
            logging.warning("%s watches '%s', but the logs have %s.", name, self.monitor, known)
        return value

    def _improves(self, value: float) -> bool:
        margin = math.copysign(self.min_delta, self._worst)
        return bool(self.monitor_op(np.float64(value) + margin, self.best))


class TerminateOnNaN(Callback):
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if not np.all(np.isfinite((logs or {}).get("loss", 0.0))):
            print(f"Batch {batch}: Invalid loss, terminating training")
            self.model.stop_training = True


class EarlyStopping(_Monitor):
    """Stops after `patience` epochs without an improvement of more than `min_delta`."""

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, mode, verbose, min_delta)
        self.patience, self.baseline = patience, baseline
        self.restore_best_weights = restore_best_weights
        self.best_weights: list[np.ndarray] | None = None
        self.wait = self.stopped_epoch = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait = self.stopped_epoch = 0
        self.best = self._worst if self.baseline is None else self.baseline
        self.best_weights = None

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self._improves(value):
            self.best, self.wait = value, 0
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            return
        self.wait += 1
        if self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.best_weights is not None:
                if self.verbose:
                    print("The weights are now those of the best epoch.")
                self.model.set_weights(self.best_weights)

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.stopped_epoch and self.verbose:
            print(f"Epoch {self.stopped_epoch + 1:05}: early stopping")


class ModelCheckpoint(_Monitor):
    """Saves every `period` epochs, or after each `save_freq` samples.

    `filepath` may name the epoch and the logs, as in "{epoch:02d}-{val_loss:.2f}.h5".
    """

    def __init__(
        self,
        filepath: str,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str | int = "epoch",
        *,
        period: int = 1,
        load_weights_on_restart: bool = False,
    ) -> None:
        if save_freq != "epoch" and not isinstance(save_freq, int):
            raise ValueError(f"save_freq must be 'epoch' or a count of samples, not {save_freq!r}.")
        super().__init__(monitor, mode, verbose)
        self.filepath, self.save_freq, self.period = os.fspath(filepath), save_freq, period
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.load_weights_on_restart = load_weights_on_restart
        self.epochs_since_last_save = self._samples = 0

    @staticmethod
    def _rises(monitor: str) -> bool:
        return "acc" in monitor or monitor.startswith("fmeasure")

    def _needs_each_step(self) -> bool:
        return self.save_freq != "epoch"

    def set_model(self, model: Model) -> None:
        self.model = model
        self.save_weights_only |= model._is_subclassed

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if not self.load_weights_on_restart:
            return
        pattern = "*".join(map(glob.escape, re.split("{.*}", self.filepath)))
        files = glob.glob(pattern + ".index") or glob.glob(pattern)
        if files:
            newest = max(files, key=lambda path: (os.path.getmtime(path), path))
            self.model.load_weights(newest.removesuffix(".index"))

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._current_epoch = epoch

    @may_lag
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if isinstance(self.save_freq, int):
            self._samples += (logs or {}).get("size", 1)
            if self._samples >= self.save_freq:
                self._samples = 0
                self._save_model(self._current_epoch, logs or {})

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epochs_since_last_save += 1
        if self.save_freq == "epoch" and self.epochs_since_last_save >= self.period:
            self._save_model(epoch, logs or {})

    def _save_model(self, epoch: int, logs: Logs) -> None:
        self.epochs_since_last_save = 0
        path: str | None = self.filepath.format(epoch=epoch + 1, **logs)
        news = f"saving model to {path}"
        if self.save_best_only:
            if (value := self.get_monitor_value(logs)) is None:
                return
            if self._improves(value):
                news = f"{self.monitor} improved from {self.best:.5f} to {value:.5f}, {news}"
                self.best = value
            else:
                path, news = None, f"{self.monitor} did not improve from {self.best:.5f}"
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05}: {news}")
        if path is not None:
            save = self.model.save_weights if self.save_weights_only else self.model.save
            save(path, overwrite=True)


def _learning_rate(callback: Callback) -> Variable:
    rate = getattr(callback.model.optimizer, "lr", None)
    if not isinstance(rate, Variable):
        raise ValueError(
            f"{type(callback).__name__} needs an optimizer of tf.keras.optimizers whose learning "
            "rate is a number."
        )
    return rate


def _announce(callback: Callback, epoch: int, rate: float) -> None:
    print(f"\nEpoch {epoch + 1:05}: {type(callback).__name__} reducing learning rate to {rate}.")


class LearningRateScheduler(Callback):
    """Before each epoch, sets the rate to `schedule(epoch, rate)` or `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        variable = _learning_rate(self)
        try:
            rate = self.schedule(epoch, float(get_value(variable)))
        except TypeError:
            rate = self.schedule(epoch)
        if not isinstance(rate, float | np.floating):
            raise ValueError(f"The schedule must return a float, not {rate!r}.")
        set_value(variable, rate)
        if self.verbose:
            _announce(self, epoch, rate)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs["lr"] = get_value(_learning_rate(self))


class ReduceLROnPlateau(_Monitor):
    """Multiplies the rate by `factor` after `patience` epochs without an improvement."""

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
        **kwargs: float,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, not {factor}.")
        super().__init__(monitor, mode, verbose, kwargs.get("epsilon", min_delta))
        self.factor, self.patience, self.cooldown, self.min_lr = factor, patience, cooldown, min_lr
        self.wait = self.cooldown_counter = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs, variable = {} if logs is None else logs, _learning_rate(self)
        rate = logs["lr"] = get_value(variable)
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._improves(value):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and float(rate) > self.min_lr:
                rate = max(float(rate) * self.factor, self.min_lr)
                set_value(variable, rate)
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    _announce(self, epoch, rate)
