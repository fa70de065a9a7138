"""Seeding `random` and `numpy.random` alike on every host, or apart."""

from __future__ import annotations

import random

import numpy as np

# A Mersenne Twister draws its key's words, and then replaces the key.
_WORDS = 624
_MOST_KEYS = 2000


def _python_key() -> np.ndarray:
    return np.array(random.getstate()[1][:_WORDS], np.uint32)


def _numpy_key() -> np.ndarray:
    return np.random.get_state(legacy=False)["state"].get("key")


class Seeds:
    def __init__(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        self._keys = _python_key(), _numpy_key()

    def replace(self, seed: int) -> None:
        """Seed again each generator that the script has not seeded for itself since."""
        if _leads_to(self._keys[0], _python_key()):
            random.seed(seed)
        if _leads_to(self._keys[1], _numpy_key()):
            np.random.seed(seed)


def _leads_to(first: np.ndarray, key: np.ndarray) -> bool:
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": first, "pos": _WORDS}}
    for _ in range(_MOST_KEYS):
        if np.array_equal(twister.state["state"]["key"], key):
            return True
        twister.random_raw(_WORDS)
    return False
