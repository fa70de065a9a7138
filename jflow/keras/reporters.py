"""The callbacks that send each epoch's logs to a file or a server."""

from __future__ import annotations

import csv
import http.client
import json
import os
import urllib.parse
import urllib.request
from collections.abc import Mapping

import numpy as np

from jflow.keras.callback import Callback, Logs
from jflow.platform import logging, peers

_TIMEOUT_SECONDS = 30


class CSVLogger(Callback):
    """Writes a row for each epoch. The columns are those of the first epoch's logs."""

    def __init__(self, filename: str, separator: str = ",", append: bool = False) -> None:
        self.filename, self.sep, self.append = filename, separator, append
        self.keys: list[str] | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._write([], "a" if self.append else "w")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        self.keys = self.keys or sorted(logs)
        rows = [[epoch, *(_cell(logs.get(key, "NA")) for key in self.keys)]]
        is_empty = not os.path.exists(self.filename) or not os.path.getsize(self.filename)
        self._write([["epoch", *self.keys], *rows] if is_empty else rows, "a")

    def _write(self, rows: list[list[object]], mode: str) -> None:
        if peers.is_first():
            with open(self.filename, mode, newline="") as file:
                csv.writer(file, delimiter=self.sep).writerows(rows)


def _cell(value: object) -> str:
    if isinstance(value, str) or not np.iterable(value):
        return str(value)
    return f'"[{", ".join(map(str, value))}]"'


class RemoteMonitor(Callback):
    """Posts each epoch's logs to `root + path`: as JSON, or as JSON in the `field` of a form."""

    def __init__(
        self,
        root: str = "http://localhost:9000",
        path: str = "/publish/epoch/end/",
        field: str = "data",
        headers: Mapping[str, str] | None = None,
        send_as_json: bool = False,
    ) -> None:
        self.root, self.path, self.field = root, path, field
        self.headers, self.send_as_json = headers, send_as_json

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if not peers.is_first():
            return
        body = json.dumps({"epoch": epoch, **(logs or {})}, default=lambda array: array.tolist())
        kind = "application/json"
        if not self.send_as_json:
            body = urllib.parse.urlencode({self.field: body})
            kind = "application/x-www-form-urlencoded"
        headers = {"Content-Type": kind, **(self.headers or {})}
        try:
            request = urllib.request.Request(self.root + self.path, body.encode(), headers)
            urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            logging.warning("RemoteMonitor could not post to %s: %s", self.root, error)
