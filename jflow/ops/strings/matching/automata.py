"""A deterministic automaton whose tables are filled in as texts need them.

A *state* is the threads of a program that are alive, the best first, with the kind of character
that came before. A *symbol* stands for the characters that no atom tells apart. A state plus a
symbol is a *cell* of the tables.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jflow.ops.strings.matching import engine
from jflow.ops.strings.matching.programs import Instruction

SYMBOLS = 128
# These symbols stand for the end of the text, and for a byte before the last of a character, which
# leaves the state as it is. No cell of the symbol 0 is ever filled in.
END_SYMBOL, UNFINISHED = 1, 2
# The state 1 has no thread. From this one on, each has only the first, after one of `KINDS`.
FIRST_START = 2
KINDS = EDGE, NEWLINE, WORD, OTHER = range(4)
KIND_OF_BYTE = np.array(
    [WORD if bytes([n]).isalnum() or n == ord("_") else OTHER for n in range(256)], np.uint8
)
KIND_OF_BYTE[ord("\n")] = NEWLINE

_MOST_STATES, _MOST_NODES = 2048, 1024
# Learning stops after it has visited this many instructions, which takes under a second.
_MOST_VISITS = 1 << 18


class Tables(NamedTuple):
    """What the loops read. Zero in either of the first two stands for what is not yet known.

    Attributes:
      trie: for a node, which is a multiple of 256, plus a byte of UTF-8: the next node plus a
        symbol. Each character starts at the node 0.
      targets: for each cell, the first cell of the next state, plus 1 if a match ends before it.
      first_links: for each cell, where its links start.
      links: for a cell's match and then for each thread of its next state, the thread that it came
        from and the bounds of groups that it passed. Following these back gives a match's groups.
    """

    trie: np.ndarray
    targets: np.ndarray
    first_links: np.ndarray
    links: np.ndarray


class _State(NamedTuple):
    threads: tuple[int, ...]
    before: int


class _Symbol(NamedTuple):
    atoms: frozenset[str]
    kind: int


class Automaton:
    """One thread at a time may use this."""

    def __init__(self, program: list[Instruction]) -> None:
        self._program = program
        self._atoms = {step.atom: engine.compiled(step.atom) for step in program if step.atom}
        self._sees_kinds = any(step.assertion for step in program)
        self._symbols = [_Symbol(frozenset(), kind) for kind in (-1, EDGE, -1)]
        self._states, self._numbers = [_State((), -1)], dict[_State, int]()
        self._visits, self._link_count, self._node_count = 0, 0, 1
        self.tables = Tables(
            np.zeros(_MOST_NODES * 256, np.uint32),
            np.zeros(_MOST_STATES * SYMBOLS, np.uint32),
            np.zeros(_MOST_STATES * SYMBOLS, np.uint32),
            np.zeros((_MOST_VISITS + len(program) + 1, 2), np.int32),
        )
        for state in _State((), OTHER), *(_State((0,), kind) for kind in KINDS):
            self._first_cell(state)
        for byte in range(128):
            self.classify(bytes([byte]))

    def learn(self, state: int, character: bytes) -> bool:
        """Fill in a state's cell for a character, which is empty at the end, if there is room."""
        symbol = self.classify(character) if character else END_SYMBOL
        cell = state * SYMBOLS + symbol
        if self.tables.targets[cell]:
            return True
        if not symbol or self._visits >= _MOST_VISITS or len(self._states) >= _MOST_STATES:
            return False
        threads, match = self._step(self._states[state], self._symbols[symbol])
        kind = self._symbols[symbol].kind if threads else OTHER
        target = self._first_cell(_State(tuple(threads), kind))
        first, links = self._link_count, [match or (0, 0), *threads.values()]
        self._link_count += len(links)
        self.tables.links[first : self._link_count] = links
        self.tables.first_links[cell] = first
        self.tables.targets[cell] = target + (match is not None)
        return True

    def _first_cell(self, state: _State) -> int:
        if state not in self._numbers:
            cell = len(self._states) * SYMBOLS
            self._states.append(state)
            self.tables.targets[cell + UNFINISHED] = cell
            self._numbers[state] = cell // SYMBOLS
        return self._numbers[state] * SYMBOLS

    def classify(self, character: bytes) -> int:
        """Give a character's symbol, or 0 if there is no room for it."""
        trie, entry = self.tables.trie, character[0]
        for byte in character[1:]:
            if not trie[entry]:
                if self._node_count == _MOST_NODES:
                    return 0
                self._node_count += 1
                trie[entry] = (self._node_count - 1) * 256 + UNFINISHED
            entry = int(trie[entry]) - UNFINISHED + byte
        if not trie[entry]:
            atoms = (atom for atom, pattern in self._atoms.items() if pattern.matches(character))
            kind = int(KIND_OF_BYTE[character[0]]) if self._sees_kinds else OTHER
            if (symbol := _Symbol(frozenset(atoms), kind)) not in self._symbols:
                if len(self._symbols) == SYMBOLS:
                    return 0
                self._symbols.append(symbol)
            trie[entry] = self._symbols.index(symbol)
        return int(trie[entry])

    def _step(
        self, state: _State, symbol: _Symbol
    ) -> tuple[dict[int, tuple[int, int]], tuple[int, int] | None]:
        """Give the link of each thread that takes the symbol, and of a match before it."""
        holds = {
            "": True,
            r"\A": state.before == EDGE,
            r"\z": symbol.kind == EDGE,
            "^": state.before in (EDGE, NEWLINE),
            "$": symbol.kind in (EDGE, NEWLINE),
            r"\b": (state.before == WORD) != (symbol.kind == WORD),
        }
        waiting = [(at, parent, 0) for parent, at in enumerate(state.threads)][::-1]
        threads: dict[int, tuple[int, int]] = {}
        seen, match = set(), None
        while waiting and not match:  # A match ends the threads that are worse than it.
            at, parent, saves = waiting.pop()
            if at in seen:
                continue
            seen.add(at)
            step = self._program[at]
            if not step.jumps:
                match = parent, saves
            elif step.atom in symbol.atoms:
                threads.setdefault(at + step.jumps[0], (parent, saves))
            elif not step.atom and holds[step.assertion]:
                waiting += [(at + jump, parent, saves | step.saves) for jump in step.jumps[::-1]]
        self._visits += len(seen) + 1
        return threads, match
