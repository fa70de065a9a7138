"""Printed tables of a model's sizes."""

from __future__ import annotations

from typing import Any


def tensor_description(var: Any) -> str:
    return f"({var.dtype.name} {'x'.join(map(str, var.shape))})"


def _heading(title: str) -> None:
    print("-" * 9, title, "-" * 9, sep="\n")


def analyze_ops(graph: Any, print_info: bool = False) -> int:
    """Count the elements in the outputs of every op, where their shapes are known."""
    if print_info:
        _heading("Operations: name -> (type shapes) [size]")
    total = 0
    for op in graph.get_operations():
        size = sum(output.shape.num_elements() or 0 for output in op.outputs)
        total += size
        if print_info:
            known = (x for x in op.outputs if x.shape.num_elements())
            print(op.name, "\t->", ", ".join(map(tensor_description, known)), f"[{size}]")
    return total


def analyze_vars(variables: Any, print_info: bool = False) -> tuple[int, int]:
    """Count the elements and the bytes of `variables`."""
    rows = [(v, size := v.shape.num_elements() or 0, size * v.dtype.size) for v in variables]
    total, total_bytes = sum(row[1] for row in rows), sum(row[2] for row in rows)
    if print_info:
        _heading("Variables: name (type shape) [size]")
        for variable, size, size_in_bytes in rows:
            print(variable.name, tensor_description(variable), f"[{size}, bytes: {size_in_bytes}]")
        print(f"Total size of variables: {total}\nTotal bytes of variables: {total_bytes}")
    return total, total_bytes
