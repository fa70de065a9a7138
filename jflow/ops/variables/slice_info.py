"""`SaveSliceInfo`: where a variable lies in the larger one that a checkpoint holds."""

from __future__ import annotations

from typing import Any

from jflow.formats import protos


def in_scope(name: str, scope: str | None) -> str:
    return f"{scope.rstrip('/')}/{name}" if scope else name


def out_of_scope(name: str, scope: str | None) -> str:
    return name.removeprefix(in_scope("", scope))


class SaveSliceInfo:
    """Where a variable lies within a larger one, under whose name a checkpoint stores it."""

    def __init__(
        self,
        full_name: Any = None,
        full_shape: Any = None,
        var_offset: Any = None,
        var_shape: Any = None,
        save_slice_info_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (proto := save_slice_info_def) is not None:
            full_name, full_shape = in_scope(proto.full_name, import_scope), list(proto.full_shape)
            var_offset, var_shape = list(proto.var_offset), list(proto.var_shape)
        self.full_name, self.full_shape = full_name, full_shape
        self.var_offset, self.var_shape = var_offset, var_shape

    @property
    def spec(self) -> str:
        """The slice as Save and Restore ops take it: '5 2 3,2:0,2' is the last two rows."""
        extents = (f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape))
        return f"{' '.join(map(str, self.full_shape))} {':'.join(extents)}"

    def to_proto(self, export_scope: str | None = None) -> Any:
        if export_scope and not self.full_name.startswith(export_scope):
            return None
        return protos.SaveSliceInfoDef(
            full_name=out_of_scope(self.full_name, export_scope),
            full_shape=self.full_shape,
            var_offset=self.var_offset,
            var_shape=self.var_shape,
        )
