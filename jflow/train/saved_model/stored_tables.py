"""A static table that a saved function uses. Its entries are stored as constants."""

from __future__ import annotations

import uuid

from jflow.eager.function import Function
from jflow.graph import raw
from jflow.graph.conversion import constant
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor


class StoredTable:
    def __init__(self, captured: Operation) -> None:
        table, self._handle = captured._attrs["_resource"], captured.outputs[0]
        self._entries = raw.LookupTableExportV2(
            self._handle, Tkeys=table.key_dtype, Tvalues=table.value_dtype
        )
        self._shared_name = f"table_{uuid.uuid4().hex}"

    def create(self) -> Tensor:
        keys, values = self._entries
        return raw.HashTableV2(
            key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=self._shared_name
        )

    def fill(self, handle: Tensor) -> Operation:
        return raw.LookupTableImportV2(
            handle, *(constant(x.numpy(), x.dtype) for x in self._entries)
        )

    def functions(self) -> dict[str, Function]:
        """Give the methods through which a loader makes the table again."""
        methods = {
            "_create_resource": self.create,
            "_initialize": lambda: self.fill(self._handle),
            "_destroy_resource": lambda: None,
        }
        return {name: Function(method, [], autograph=False) for name, method in methods.items()}
