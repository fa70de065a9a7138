"""Old code gets from today's release of a library what it got from that of 2019."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

HABITS = sorted((Path(__file__).parent / "habits").glob("with_*.py"))


@pytest.mark.parametrize("script", HABITS, ids=lambda path: path.stem)
def test_the_habits_of_a_librarys_users(python, script):
    if not importlib.util.find_spec(library := script.stem.removeprefix("with_")):
        pytest.skip(f"{library} is not installed")
    printed = python("-m", "jflow", "run", script).stdout
    assert printed.splitlines() == script.with_suffix(".txt").read_text().splitlines()


def test_the_window_functions_of_pandas_0_22_take_arrays_and_tables():
    pd = pytest.importorskip("pandas")
    from jflow_2019.libraries import pandas as old

    assert old.rolling_mean(np.arange(3), 2, min_periods=1).tolist() == [0, 0.5, 1.5]
    assert old.ewma(pd.Series([0, 3]), com=1).to_dict() == {0: 0, 1: 2}
