"""Search for an input that a parser neither reads nor refuses. Needs the `fuzz` extra.

python tests/fuzz/search.py TARGET [SECONDS]

A failing input is written to the working directory. Keep it in `found/`, as TARGET-WHAT.
"""

import functools
import gc
import os
import random
import sys
import tempfile
import types
from pathlib import Path

import atheris
from fuzz_messages import mutated

LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=8192"]
PARSERS = ["formats", "serialization", "ops.parsing", "ops.signal"]


def main(name, seconds=20):
    os.environ["JFLOW_TIER"] = "interpret"
    from fuzz_targets import MESSAGES, TARGETS, attempt

    for seed in TARGETS[name][1]:
        attempt(name, seed)  # The parsers are imported on first use.
    instrument_parsers()
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(TARGETS[name][1]):
            Path(corpus, str(index)).write_bytes(seed)
        options = [f"-max_total_time={seconds}", f"-artifact_prefix={name}-", *LIMITS]
        run = functools.partial(attempt, name)
        mutator = functools.partial(mutate, MESSAGES.get(name))
        atheris.Setup([sys.argv[0], corpus, *options], run, custom_mutator=mutator)
        atheris.Fuzz()


def mutate(message_type, data, limit, seed):
    from fuzz_targets import SEPARATOR

    generator, parts = random.Random(seed), data.split(SEPARATOR)
    if message_type is not None and generator.random() < 0.8:
        at = generator.randrange(len(parts))
        if changed := mutated(parts[at], message_type, generator):
            return SEPARATOR.join([*parts[:at], changed, *parts[at + 1 :]])[:limit]
    return atheris.Mutate(data, limit)


def instrument_parsers():
    prefixes = tuple(f"jflow._src.{folder}." for folder in PARSERS)
    for function in gc.get_objects():
        if type(function) is types.FunctionType and str(function.__module__).startswith(prefixes):
            atheris.instrument_func(function)


if __name__ == "__main__":
    main(*sys.argv[1:])
