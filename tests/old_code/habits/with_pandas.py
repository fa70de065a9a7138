"""pandas 0.24."""

import io

import numpy as np
import pandas as pd
from habit import show
from pandas.io.json import json_normalize

table = pd.DataFrame({"a": [2, 1, 1], "b": [0.5, np.nan, 2], "c": list("xyx")})
numbers = table[["a", "b"]]
narrow = pd.DataFrame({"pixel": np.uint8([200, 0]), "score": np.float32([0.7, 1])})
show(
    "dtypes", lambda: [narrow.pixel + 300, narrow[["pixel"]] + -1, narrow.score == np.float64(0.7)]
)
show("concat", lambda: [pd.concat([table, table], 1).shape, table.drop("a", 1).shape])
show(
    "axis",
    lambda: [table.dropna(1).shape, table.isnull().any(1), table.sort_values("a", 0, False).a],
)
show("index", lambda: [table.set_index("a", False).shape, table.reset_index(None, True).shape])
show("duplicates", lambda: [table.drop_duplicates("a", "last").b, table.pivot("a", "c", "b").shape])
show(
    "numbers only", lambda: [table.mean(), table.median(), table.std(), table.corr(), table.mean(1)]
)
show("of groups", lambda: [table.groupby("a").mean(), table.groupby("a").median().shape])
show("dummies", lambda: [pd.get_dummies(table.c), str(pd.get_dummies(table).values.dtype)])
show("values", lambda: [table.a.get_values(), table.index.get_values(), (table.a - 1).nonzero()])
show("append", lambda: [table.append(table).shape, numbers.as_matrix(), table.ix[0, 1]])
show("csv", lambda: pd.read_csv(io.StringIO("1;2\n3;4;5"), ";", header=-1, error_bad_lines=False))
show("table", lambda: pd.read_table(io.StringIO("1;2"), ";", header=None, error_bad_lines=False))
show("to_csv", lambda: numbers.to_csv(None, ";", line_terminator="|"))
show("from_csv", lambda: pd.DataFrame.from_csv(io.StringIO("k,v\n2019-01-01,2")).index.year)
show(
    "options",
    lambda: [
        pd.set_option("precision", 3),
        pd.set_option("max_columns", 3, "display.max_colwidth", -1),
    ],
)
show("json", lambda: list(json_normalize({"a": {"b": 1}})))
dates = pd.Series(pd.to_datetime(["2019-01-08"]))
show("dates", lambda: [list(dates.dt.week), list(dates.dt.weekofyear), dates.dt.weekday_name])
show("new axis", lambda: table.a[:, np.newaxis])
