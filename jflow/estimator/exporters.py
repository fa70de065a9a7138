"""Exporters, which choose the evaluations after which a model is exported."""

from __future__ import annotations

import abc
import inspect
import os
from collections.abc import Callable
from typing import Any

from jflow.estimator.exporting import versions
from jflow.estimator.results import recorded_metrics
from jflow.platform import file_io
from jflow.platform.paths import as_path


class Exporter:
    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The name of the folder, under `export` in the model's, that the exports go into."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str,
        eval_result: dict[str, Any],
        is_the_final_export: bool,
    ) -> bytes | None: ...


class LatestExporter(Exporter):
    """Exports after every evaluation, and removes all but the newest exports."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(f"exports_to_keep must be positive or None, not {exports_to_keep}.")
        self._name, self._exports_to_keep = name, exports_to_keep
        self._arguments = serving_input_receiver_fn, assets_extra, as_text

    @property
    def name(self) -> str:
        return self._name

    def _is_wanted(self, estimator: Any, result: dict[str, Any], is_final: bool) -> bool:
        return True

    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str,
        eval_result: dict[str, Any],
        is_the_final_export: bool,
    ) -> bytes | None:
        if not self._is_wanted(estimator, eval_result, is_the_final_export):
            return None
        written = estimator.export_saved_model(export_path, *self._arguments, checkpoint_path)
        if self._exports_to_keep is not None:
            base = as_path(export_path)
            for version in versions(base)[: -self._exports_to_keep]:
                file_io.rmtree(os.path.join(base, str(version)))
        return written


class FinalExporter(LatestExporter):
    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _is_wanted(self, estimator: Any, result: dict[str, Any], is_final: bool) -> bool:
        return is_final


def _has_lower_loss(best_eval_result: Any, current_eval_result: Any) -> bool:
    return current_eval_result["loss"] < best_eval_result["loss"]


class BestExporter(LatestExporter):
    """Exports a model that beats all earlier evaluations, including those of earlier runs."""

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _has_lower_loss,
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        try:
            inspect.signature(compare_fn).bind(best_eval_result={}, current_eval_result={})
        except TypeError as error:
            raise ValueError(
                f"BestExporter cannot call compare_fn: {error}. Give a function whose parameters "
                "are named best_eval_result and current_eval_result."
            ) from None
        self._pattern, self._compare = event_file_pattern, compare_fn
        self._best: dict[str, Any] = {}

    def _improves(self, folder: str, result: dict[str, Any]) -> bool:
        if folder in self._best and not self._compare(
            best_eval_result=self._best[folder], current_eval_result=result
        ):
            return False
        self._best[folder] = result
        return True

    def _is_wanted(self, estimator: Any, result: dict[str, Any], is_final: bool) -> bool:
        folder = estimator.model_dir
        if folder not in self._best and self._pattern:
            for step, earlier in recorded_metrics(folder, self._pattern).items():
                if step != result.get("global_step"):
                    self._improves(folder, earlier)
        return self._improves(folder, result)
