"""Compile a frozen graph, a checkpoint or a SavedModel to a file that runs on JAX alone."""

from __future__ import annotations

import argparse
import json
from typing import Any

from jflow.graph import errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", help="a GraphDef, a checkpoint's prefix or folder, or a SavedModel"
    )
    parser.add_argument("destination", help="the file to write")
    repeated: dict[str, tuple[str, Any, str]] = {
        "--feed": ("TENSOR", str, "an input, in the order of the arguments"),
        "--fetch": ("TENSOR", str, "an output; several come as a dictionary by name"),
        "--set": ("TENSOR=VALUE", _value, "fix a tensor, as in keep_prob=1 or training=false"),
        "--shape": ("TENSOR=SIZES", _shape, "the sizes of an input, as in x=batch,28,28"),
        "--platform": ("NAME", str, "cpu, cuda, rocm or tpu; by default all but rocm"),
    }
    for flag, (metavar, kind, text) in repeated.items():
        parser.add_argument(flag, action="append", metavar=metavar, type=kind, help=text)
    parser.add_argument("--signature", default="serving_default", help="of a SavedModel")
    parser.add_argument("--seed", type=int, help="for random ops, which repeat in every call")


def _value(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value.lower())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} needs a number, bool or list after '='"
        ) from None


def _shape(text: str) -> tuple[str, list[int | str]]:
    name, equals, listed = text.partition("=")
    sizes = [size.strip() for size in listed.split(",") if listed]
    if not equals or not all(size.isdecimal() or size.isidentifier() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} needs numbers or names after '='")
    return name, [int(size) if size.isdecimal() else size for size in sizes]


def main(arguments: argparse.Namespace) -> int:
    import jax

    from jflow.interop.exporting import PLATFORMS, export

    fetches = arguments.fetch
    try:
        exported = export(
            arguments.model,
            arguments.feed,
            fetches and (fetches[0] if len(fetches) == 1 else dict(zip(fetches, fetches))),
            arguments.destination,
            feed_dict=dict(arguments.set or ()),
            shapes=dict(arguments.shape or ()),
            key=None if arguments.seed is None else jax.random.key(arguments.seed),
            signature=arguments.signature,
            platforms=arguments.platform or PLATFORMS,
        )
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise errors.invalid(str(error.args[0])) from None
    inputs = ", ".join(array.str_short() for array in exported.in_avals)
    outputs = exported.out_tree.unflatten([array.str_short() for array in exported.out_avals])
    print(f"Wrote {arguments.destination} for {', '.join(exported.platforms)}.")
    print(f"call({inputs}) -> {outputs}")
    return 0
