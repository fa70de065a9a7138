"""Search for an input that a parser neither reads nor refuses. Needs the `fuzz` extra.

python tests/fuzz/search.py TARGET [CPU_SECONDS [CORPUS_FOLDER]]

Each failing input is written to the working directory. Keep it in `found/`, as TARGET-WHAT.
"""

import functools
import gc
import os
import random
import shutil
import signal
import sys
import time
import traceback
import types
from pathlib import Path

import atheris
from fuzz_messages import mutated
from fuzz_nodes import OP_TYPES, graph_of

from jflow.formats import protos, tensor_proto
from jflow.graph.errors import InternalError

HANG_SECONDS = 10
LIMITS = ["-rss_limit_mb=2048", "-max_len=8192", "-report_slow_units=1000"]
PARSERS = ["formats", "serialization", "ops.parsing", "ops.signal"]


class Hang(BaseException):
    """One input has taken too long. No parser catches this."""


class Search:
    """Attempts inputs for some seconds of CPU time, which a busy machine does not use up."""

    def __init__(self, name, attempt, seconds):
        self.name, self.attempt, self.seconds = name, attempt, seconds
        self.runs, self.read, self.shortest = 0, 0, {}
        signal.signal(signal.SIGPROF, self.hang)

    def __call__(self, data):
        self.runs += 1
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            self.read += self.attempt(self.name, data)
        except (Exception, Hang) as error:
            self.keep(error, data)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() > self.seconds:
            self.finish()

    def hang(self, *_):
        raise Hang

    def keep(self, error, data):
        """Keep the shortest input for each class of exception and place that raises it."""
        while isinstance(error, InternalError) and error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        place = [frames[0], *(frame for frame in frames if "/jflow/" in frame.filename)][-1]
        kind = f"{self.name}-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
        if kind not in self.shortest:
            traceback.print_exception(error)
        if len(data) < self.shortest.get(kind, len(data) + 1):
            self.shortest[kind] = len(data)
            Path(kind).write_bytes(data)

    def finish(self):
        counts = f"{self.runs} inputs, {self.read} read, {len(self.shortest)} kinds of failure"
        print(f"{self.name}: {time.process_time():.0f} CPU seconds, {counts}", flush=True)
        shutil.rmtree(sys.modules["fuzz_targets"].SCRATCH)
        os._exit(bool(self.shortest))  # libFuzzer takes any other exit for a crash.


def main(name, seconds=20, corpus=None):
    os.environ["JFLOW_TIER"] = "interpret"
    tensor_proto._EXPANSION_LIMIT = 1 << 24  # The real limit lies past the cap on memory.
    from fuzz_targets import MESSAGES, SCRATCH, TARGETS, attempt

    for seed in TARGETS[name][1]:
        attempt(name, seed)  # The parsers are imported on first use.
    instrument_parsers()
    corpus = Path(corpus or SCRATCH / "corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(TARGETS[name][1]):
        (corpus / str(index)).write_bytes(seed)
    search = Search(name, attempt, time.process_time() + float(seconds))
    mutator = functools.partial(mutate, MESSAGES.get(name))
    options = [str(corpus), f"-artifact_prefix={name}-", *LIMITS]
    atheris.Setup([sys.argv[0], *options], search, custom_mutator=mutator)
    atheris.Fuzz()


def mutate(message_type, data, limit, seed):
    from fuzz_targets import SEPARATOR

    generator, parts = random.Random(seed), data.split(SEPARATOR)
    if message_type is protos.GraphDef and generator.random() < 0.2:
        return graph_of(generator.choice(OP_TYPES), generator)[:limit]
    if message_type is not None and generator.random() < 0.8:
        at = generator.randrange(len(parts))
        if changed := mutated(parts[at], message_type, generator):
            return SEPARATOR.join([*parts[:at], changed, *parts[at + 1 :]])[:limit]
    return atheris.Mutate(data, limit)


def instrument_parsers():
    prefixes = tuple(f"jflow.{folder}." for folder in PARSERS)
    for function in gc.get_objects():
        if type(function) is types.FunctionType and str(function.__module__).startswith(prefixes):
            atheris.instrument_func(function)


if __name__ == "__main__":
    main(*sys.argv[1:])
