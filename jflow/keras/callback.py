"""`Callback`, the list that calls its hooks, and the callbacks that every `fit` has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jflow.keras.progbar import Number, Progbar

if TYPE_CHECKING:
    from jflow.keras.model import Model

Logs = dict[str, Any]
Hook = Callable[..., object]
Method = TypeVar("Method", bound=Hook)

TRAIN, TEST, PREDICT = "train", "test", "predict"


def may_lag(hook: Method) -> Method:
    """Mark a batch hook that only reads its logs, so that later steps may run before it."""
    vars(hook)["may_lag"] = True
    return hook


class Callback:
    """Override any of the hooks. They find the model in `model` and its settings in `params`."""

    model: Model = None  # type: ignore[assignment]
    validation_data = None

    def set_params(self, params: Logs) -> None:
        self.params = params

    def set_model(self, model: Model) -> None:
        self.model = model

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None: ...
    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_test_batch_end(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_predict_batch_begin(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_predict_batch_end(self, batch: int, logs: Logs | None = None) -> None: ...
    def on_train_begin(self, logs: Logs | None = None) -> None: ...
    def on_train_end(self, logs: Logs | None = None) -> None: ...
    def on_test_begin(self, logs: Logs | None = None) -> None: ...
    def on_test_end(self, logs: Logs | None = None) -> None: ...
    def on_predict_begin(self, logs: Logs | None = None) -> None: ...
    def on_predict_end(self, logs: Logs | None = None) -> None: ...

    def _needs_each_step(self) -> bool:
        """Say whether its settings make a hook that is marked `may_lag` look at the model."""
        return False


def _own_hook(callback: Callback, name: str) -> Hook | None:
    hook = getattr(callback, name, None)
    return None if getattr(hook, "__func__", hook) is getattr(Callback, name) else hook


class CallbackList:
    """Each hook of a `Callback` is a method here, which calls that of every member in turn."""

    def __init__(self, callbacks: Iterable[Callback] | None = None, queue_length: int = 10) -> None:
        self.callbacks = list(callbacks or ())
        self.params: Logs = {}

    def __iter__(self) -> Iterator[Callback]:
        return iter(self.callbacks)

    def append(self, callback: Callback) -> None:
        self.callbacks.append(callback)

    def set_params(self, params: Logs) -> None:
        self.params = params
        for callback in self:
            callback.set_params(params)

    def set_model(self, model: Model) -> None:
        self.model = model
        for callback in self:
            callback.set_model(model)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if not (name.startswith("on_") and hasattr(Callback, name)):
            raise AttributeError(f"CallbackList has no attribute '{name}'.", name=name)
        name = name.replace("on_batch", "on_train_batch")

        def call(*args: object, **kwargs: object) -> None:
            given = [*args, *kwargs.values()]
            is_numbered = "batch" in name or "epoch" in name
            given += [None] * (1 + is_numbered - len(given))
            if is_numbered and given[1] is None:
                given[1] = {}
            for hook in self.hooks(name):
                hook(*given)

        return call

    def hooks(self, name: str) -> list[Hook]:
        """List the members' hooks of one name, but for those that do nothing."""
        older = name.replace("on_train_batch", "on_batch")
        found = (_own_hook(callback, name) or _own_hook(callback, older) for callback in self)
        return [hook for hook in found if hook is not None]

    def need_each_step(self, mode: str) -> bool:
        """Say whether any member must see the model as it is before or after each batch."""
        hooks = self.hooks(f"on_{mode}_batch_begin") + self.hooks(f"on_{mode}_batch_end")
        if mode == TRAIN and any(isinstance(c, Callback) and c._needs_each_step() for c in self):
            return True
        return not all(hasattr(hook, "may_lag") for hook in hooks)


class BaseLogger(Callback):
    """Puts the mean of each batch's loss in the logs of the epoch, weighted by batch size."""

    def __init__(self, stateful_metrics: Iterable[str] | None = None) -> None:
        self.stateful_metrics = set(stateful_metrics or ())

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.seen = 0
        self.totals: dict[str, Number] = {}

    @may_lag
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        size, totals = logs.get("size", 0), self.totals
        self.seen += size
        for name in self.params["metrics"]:
            if name in self.stateful_metrics and name in logs:
                totals[name] = logs[name]
            elif name in logs:
                totals[name] = totals.get(name, 0.0) + np.float64(logs[name]) * size

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        for name, total in self.totals.items() if logs is not None else ():
            logs[name] = total if name in self.stateful_metrics else total / self.seen  # type: ignore[index]


class ProgbarLogger(Callback):
    """Draws a `Progbar` for each epoch, which counts "samples" or "steps"."""

    def __init__(
        self, count_mode: str = "samples", stateful_metrics: Iterable[str] | None = None
    ) -> None:
        if count_mode not in ("samples", "steps"):
            raise ValueError(f"count_mode must be 'samples' or 'steps', not {count_mode!r}.")
        self.use_steps = count_mode == "steps"
        self.stateful_metrics = set(stateful_metrics or ())

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.verbose, self.epochs = self.params["verbose"], self.params["epochs"]

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.seen, self.target = 0, self.params["steps" if self.use_steps else "samples"]
        self.log_values: list[tuple[str, Number]] = []
        if self.verbose and self.epochs > 1:
            print(f"Epoch {epoch + 1}/{self.epochs}")
        self.progbar = Progbar(
            self.target,
            verbose=self.verbose,
            stateful_metrics=self.stateful_metrics,
            unit_name="step" if self.use_steps else "sample",
        )

    @may_lag
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        self.seen += 1 if self.use_steps else logs.get("size", 0)
        self.log_values = self._shown(logs)
        # The last update waits for the validation.
        if self.verbose and (self.target is None or self.seen < self.target):
            self.progbar.update(self.seen, self.log_values)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.target is None:
            self.progbar.target = self.seen
        last = dict(self.log_values)
        rest = [(k, v) for k, v in self._shown(logs or {}) if k not in last]
        if self.verbose:
            self.progbar.stateful_metrics.update(name for name, _ in rest)
            self.progbar.update(self.seen, self.log_values + rest)

    def _shown(self, logs: Logs) -> list[tuple[str, Number]]:
        return [(name, logs[name]) for name in self.params["metrics"] if name in logs]


class History(Callback):
    """What `fit` returns: `history` has a list for each name in the logs, and `epoch` the index."""

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[Number]] = {}

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)


class LambdaCallback(Callback):
    """Makes hooks of functions. Any hook can be given by its name."""

    def __init__(
        self,
        on_epoch_begin: Hook | None = None,
        on_epoch_end: Hook | None = None,
        on_batch_begin: Hook | None = None,
        on_batch_end: Hook | None = None,
        on_train_begin: Hook | None = None,
        on_train_end: Hook | None = None,
        **kwargs: object,
    ) -> None:
        given = {
            "on_epoch_begin": on_epoch_begin,
            "on_epoch_end": on_epoch_end,
            "on_batch_begin": on_batch_begin,
            "on_batch_end": on_batch_end,
            "on_train_begin": on_train_begin,
            "on_train_end": on_train_end,
        }
        vars(self).update(kwargs | {name: hook for name, hook in given.items() if hook is not None})
