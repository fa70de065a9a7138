"""Adding up the figures of ops by name scope or by type, and writing those as text."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jflow.formats import protos
from jflow.train.profiling.options import Options

Message = Any
"""A `GraphNodeProto` or a `MultiGraphNodeProto`, whose classes are made when first used."""

_ROOT = "_TFProfRoot"

# From the word for a figure in the options, to its field and its unit in the text.
FIGURES = {
    "params": ("parameters", "params"),
    "float_ops": ("float_ops", "flops"),
    "micros": ("exec_micros", "us"),
}


class Totals(NamedTuple):
    """The figures of one op, or the sums of several."""

    total_parameters: int = 0
    total_float_ops: int = 0
    total_exec_micros: int = 0

    @classmethod
    def of(cls, parts: Iterable[Totals]) -> Totals:
        """Add figures up."""
        return cls(*map(sum, zip(*parts)))


class Row(NamedTuple):
    """One op: its type first among the `types` under which it is counted."""

    types: tuple[str, ...]
    figures: Totals


@dataclasses.dataclass
class _Node:
    name: str
    own: Totals = Totals()  # noqa: RUF009
    total: Totals = Totals()  # noqa: RUF009
    children: list[_Node] = dataclasses.field(default_factory=list)

    def fill(self, message: Message) -> Message:
        message.name = self.name
        for (field, _), own, total in zip(FIGURES.values(), self.own, self.total):
            setattr(message, field, own)
            setattr(message, f"total_{field}", total)
        for child in self.children:
            child.fill(message.children.add())
        return message


def _matches(options: Options, kind: str, *names: str) -> bool:
    return any(re.fullmatch(pattern, n) for pattern in options[f"{kind}_regexes"] for n in names)


def _is_shown(node: _Node, options: Options) -> bool:
    is_large = all(own >= options[f"min_{word}"] for word, own in zip(FIGURES, node.own))
    is_wanted = _matches(options, "show_name", node.name)
    return is_large and is_wanted and not _matches(options, "hide_name", node.name)


def _in_order(nodes: Iterable[_Node], options: Options) -> list[_Node]:
    by_name = sorted(nodes, key=lambda node: node.name)
    if options["order_by"] not in FIGURES:
        return by_name
    return sorted(by_name, key=lambda node: -node.total[list(FIGURES).index(options["order_by"])])


def _accounted(rows: Mapping[str, Row], options: Options) -> dict[str, Row]:
    return {
        name: row for name, row in rows.items() if _matches(options, "account_type", *row.types)
    }


def _scope_tree(rows: Mapping[str, Row]) -> _Node:
    nodes = {"": _Node(_ROOT)}

    def find(name: str) -> _Node:
        if name not in nodes:
            nodes[name] = _Node(name)
            find(name.rpartition("/")[0]).children.append(nodes[name])
        return nodes[name]

    for name, row in rows.items():
        find(name).own = row.figures
    for name in sorted(nodes, key=len, reverse=True):
        node = nodes[name]
        node.total = Totals.of([node.own, *(child.total for child in node.children)])
    return nodes[""]


def _starts(node: _Node, options: Options) -> Iterator[_Node]:
    for child in node.children:
        yield from (
            [child] if _matches(options, "start_name", child.name) else _starts(child, options)
        )


def _shown(node: _Node, depth: int, options: Options) -> list[_Node]:
    """Give the node with what is shown under it, or only the latter if it is hidden itself."""
    if depth and depth >= options["max_depth"]:
        return []
    is_cut = _matches(options, "trim_name", node.name)
    below = [n for c in ([] if is_cut else node.children) for n in _shown(c, depth + 1, options)]
    if depth and not _is_shown(node, options):
        return below
    total = node.total
    if options["account_displayed_op_only"]:
        total = Totals.of([node.own, *(child.total for child in below)])
    return [_Node(node.name, node.own, total, _in_order(below, options))]


def by_scope(rows: Mapping[str, Row], options: Options) -> Message:
    """Give the tree of name scopes."""
    root = _scope_tree(_accounted(rows, options))
    root.children = list(_starts(root, options))
    root.total = Totals.of(child.total for child in root.children)
    return _shown(root, 0, options)[0].fill(protos.GraphNodeProto())


def by_type(rows: Mapping[str, Row], options: Options) -> Message:
    """Give a chain of op types, in which each total covers the rest of the chain."""
    members = collections.defaultdict(list)
    for row in _accounted(rows, options).values():
        members[row.types[0]].append(row.figures)
    sums = {op_type: Totals.of(figures) for op_type, figures in members.items()}
    nodes = _in_order((_Node(name, own, own) for name, own in sums.items()), options)
    if options["order_by"] == "occurrence":
        nodes.sort(key=lambda node: -len(members[node.name]))
    chain, rest = [_Node(_ROOT)], Totals()
    for node in nodes:
        is_common = len(members[node.name]) >= options["min_occurrence"]
        if is_common and _is_shown(node, options) and len(chain) <= options["max_depth"]:
            chain[-1].children = [node]
            chain.append(node)
    totals = [node.total for node in nodes]
    for node in reversed(chain):
        node.total = rest = Totals.of([node.own, rest])
    if not options["account_displayed_op_only"]:
        chain[0].total = Totals.of(totals)
    return chain[0].fill(protos.MultiGraphNodeProto())


def lines(node: Message, options: Options, indent: str = "") -> Iterator[str]:
    """Write each node with its own share and its total of the selected figures."""
    figures = [
        f"{getattr(node, field)}/{getattr(node, f'total_{field}')} {unit}"
        for word, (field, unit) in FIGURES.items()
        if word in options["select"]
    ]
    yield f"{indent}{node.name} ({', '.join(figures)})"
    deeper = indent + "  " if isinstance(node, protos.GraphNodeProto) else "  "
    for child in node.children:
        yield from lines(child, options, deeper)
