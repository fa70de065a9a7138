"""A model as a function in DuckDB or Spark.

Names reach the engines only through their APIs, and never as the text of a query.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any


def to_duckdb(
    connection: Any, name: str, model: Any, inputs: Any = None, outputs: Any = None, **options: Any
) -> None:
    """Register a model as the vectorised function `name`, replacing an earlier one of that name.

    `model` is an export or its file, or else anything that `export` takes, with the same arguments.
    The function has an argument for each input, and sees the variables as they are now.
    """
    with _from_extra("duckdb"):
        import duckdb

        from jflow.interop import rows
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise TypeError(f"to_duckdb takes what duckdb.connect() returns, not {connection!r}.")
    function = rows.RowFunction(rows.as_exported(model, inputs, outputs, options), name)
    # DuckDB names its types for Arrow's when it scans a table.
    [result_type] = connection.from_arrow(function.empty_table()).types
    with contextlib.suppress(duckdb.InvalidInputException):
        connection.remove_function(name)
    connection.create_function(
        name,
        lambda *columns: function.table(*columns),
        return_type=result_type,
        type="arrow",
        null_handling="special",
    )


def to_spark(
    spark: Any, name: str, model: Any, inputs: Any = None, outputs: Any = None, **options: Any
) -> Any:
    """Register a model as the pandas UDF `name`, and return that for use on DataFrames.

    The arguments are as for `to_duckdb`. The workers need jflow, but not the model's files.
    """
    with _from_extra("spark"):
        from pyspark.sql import functions
        from pyspark.sql.pandas import types

        from jflow.interop import rows
    exported = rows.as_exported(model, inputs, outputs, options)
    result_type = types.from_arrow_type(rows.RowFunction(exported, name).type)
    shipped = spark.sparkContext.broadcast(bytes(exported.serialize()))

    def apply(*columns: Any) -> Any:
        return _on_pandas(_worker_function(shipped.value, name), columns)

    apply.__annotations__ = {}
    return spark.udf.register(name, functions.pandas_udf(apply, result_type))


@functools.lru_cache(maxsize=4)
def _worker_function(serialized: bytes, name: str) -> Any:
    """Open a model once in each of Spark's workers, which then keeps what it has compiled."""
    import jax.export

    from jflow.interop.rows import RowFunction

    return RowFunction(jax.export.deserialize(bytearray(serialized)), name)


def _on_pandas(function: Any, columns: tuple[Any, ...]) -> Any:
    import pandas as pd
    import pyarrow as pa

    result = function(*(pa.array(column, from_pandas=True) for column in columns))
    if pa.types.is_struct(result.type):
        fields = zip(result.type.names, result.flatten())
        return pd.DataFrame(
            {name: field.to_pandas(integer_object_nulls=True) for name, field in fields}
        )
    return result.to_pandas(integer_object_nulls=True)


@contextlib.contextmanager
def _from_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = (
            f"to_{extra} needs {error.name}. In a clone of jflow, run: pip install '.[{extra}]'"
        )
        raise ModuleNotFoundError(message, name=error.name) from None
