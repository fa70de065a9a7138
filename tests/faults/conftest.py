import os

import pytest


@pytest.fixture
def trials():
    """Choose between the default number of trials and that of `FAULTS=long`."""
    return lambda quick, long: long if os.environ.get("FAULTS") == "long" else quick
