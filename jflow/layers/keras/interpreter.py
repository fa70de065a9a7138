"""An interpreter for the bytecode of Python 3.5 to 3.7, in which old files hold `Lambda` functions.

It has expressions, assignments, branches, loops, imports and inner functions, but neither `try` nor
`with`. Code of Python 3.8 to 3.10 runs too if it has no jumps, whose arguments changed meaning.
"""

from __future__ import annotations

import builtins
import inspect
import operator
from collections.abc import Callable, Generator, Mapping, Sequence
from types import CellType
from typing import Any

from jflow.formats.marshalled import Code

_UNARY: dict[int, Callable[[Any], object]] = {
    10: operator.pos,
    11: operator.neg,
    12: operator.not_,
    15: operator.invert,
    68: iter,
}
_OPERATORS = """16 matmul, 17 imatmul, 19 pow, 20 mul, 22 mod, 23 add, 24 sub, 25 getitem,
26 floordiv, 27 truediv, 28 ifloordiv, 29 itruediv, 55 iadd, 56 isub, 57 imul, 59 imod, 62 lshift,
63 rshift, 64 and_, 65 xor, 66 or_, 67 ipow, 77 iand, 78 ixor, 79 ior"""
_BINARY: dict[int, Callable[[Any, Any], object]] = {
    int(number): getattr(operator, name) for number, name in map(str.split, _OPERATORS.split(","))
}
_COMPARISONS: list[Callable[[Any, Any], object]] = [
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge),
    *(lambda a, b: a in b, lambda a, b: a not in b, operator.is_, operator.is_not),
]
_CONTAINERS: dict[int, Callable[[list[Any]], object]] = {
    102: tuple,
    103: list,
    104: set,
    133: lambda parts: slice(*parts),
}
# How many values each takes from the stack, and which of them it puts back.
_SHUFFLES = {
    1: (1, []),
    2: (2, [1, 0]),
    3: (3, [2, 0, 1]),
    4: (1, [0, 0]),
    5: (2, [0, 1, 0, 1]),
    9: (0, []),
}
_NAMES = {
    **dict.fromkeys(_UNARY, "unary"),
    **dict.fromkeys(_BINARY, "binary"),
    **dict.fromkeys(_CONTAINERS, "build"),
    **dict.fromkeys(_SHUFFLES, "shuffle"),
    60: "store_item",
    80: "break",
    83: "return",
    86: "yield",
    87: "leave_loop",
    92: "unpack",
    93: "next",
    100: "constant",
    105: "dictionary",
    106: "attribute",
    107: "compare",
    108: "import",
    109: "import_from",
    110: "skip",
    111: "and",
    112: "or",
    113: "jump",
    114: "jump_if_false",
    115: "jump_if_true",
    116: "global",
    120: "enter_loop",
    124: "load",
    125: "store",
    130: "raise",
    131: "call",
    132: "function",
    135: "cell",
    136: "load_cell",
    137: "store_cell",
    140: "call",
    141: "call_with_names",
    142: "call_unpacking",
    145: "append",
    156: "dictionary_with_keys",
    160: "attribute",
    161: "call",
}
_JUMPS = {93, 110, 111, 112, 113, 114, 115}
_FIRST_WITH_ARGUMENT, _EXTENDED_ARGUMENT = 90, 144

Instructions = dict[int, tuple[int, int, int]]
"""At each offset: the opcode, its argument and the offset of the next."""


def _decode(code: Code) -> Instructions:
    """Raise ValueError unless every instruction can be run, those of inner functions too."""
    data, decoded, at, high = code.instructions, {}, 0, 0
    is_3_5 = data.endswith(b"S")  # The last `return` has no byte for an argument.
    start = 0
    while at < len(data):
        opcode = data[at]
        end = at + (2 if not is_3_5 else 3 if opcode >= _FIRST_WITH_ARGUMENT else 1)
        argument = high | int.from_bytes(data[at + 1 : end], "little")
        at, high = end, 0
        if opcode == _EXTENDED_ARGUMENT and not is_3_5:
            high = argument << 8
            continue
        has_changed = (code.is_recent and opcode in _JUMPS) or (
            is_3_5 and (opcode in (141, 142) or (opcode == 132 and argument))
        )
        if opcode not in _NAMES or has_changed:
            raise ValueError(f"It uses opcode {opcode}, which jflow does not interpret.")
        decoded[start], start = (opcode, argument, end), end
    for constant in code.constants:
        if isinstance(constant, Code):
            _decode(constant)
    return decoded


def _signature(
    code: Code, defaults: Sequence[object], keyword_defaults: Mapping[str, object]
) -> inspect.Signature:
    kinds, names = inspect.Parameter, iter(code.variables)
    positional = [next(names) for _ in range(code.positional_count)]
    given = dict(zip(positional[::-1], defaults[::-1])) | dict(keyword_defaults)
    listed: list[tuple[str, Any]] = [(name, kinds.POSITIONAL_OR_KEYWORD) for name in positional]
    listed += [(next(names), kinds.KEYWORD_ONLY) for _ in range(code.keyword_only_count)]
    listed += [(next(names), kinds.VAR_POSITIONAL)] if code.flags & inspect.CO_VARARGS else []
    listed += [(next(names), kinds.VAR_KEYWORD)] if code.flags & inspect.CO_VARKEYWORDS else []
    parameters = [kinds(n, kind, default=given.get(n, kinds.empty)) for n, kind in listed]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


class InterpretedFunction:
    """As for any function, `names` are its globals, and their `__import__` finds its modules."""

    def __init__(
        self,
        code: Code,
        names: Mapping[str, Any],
        defaults: Sequence[object] | None = None,
        closure: Sequence[CellType] | None = None,
        keyword_defaults: Mapping[str, object] | None = None,
    ) -> None:
        self.__name__, self._code, self._names = code.name, code, names
        self.__signature__ = _signature(code, defaults or (), keyword_defaults or {})
        self._instructions = _decode(code)
        self._closure = dict(zip(code.free_variables, closure or ()))

    def __deepcopy__(self, memo: object) -> InterpretedFunction:
        return self

    def __call__(self, *args: object, **kwargs: object) -> object:
        bound, code = self.__signature__.bind(*args, **kwargs), self._code
        bound.apply_defaults()
        cells = {name: CellType() for name in code.variables + code.cell_variables} | self._closure
        for name, value in bound.arguments.items():
            # `inspect` renames the argument of a comprehension.
            cells[name if name in cells else ".0"].cell_contents = value
        running = self._run(cells)
        if code.flags & inspect.CO_GENERATOR:
            return running
        try:
            return next(running)
        except StopIteration as end:
            return end.value

    def _global(self, name: str) -> Any:
        if name in self._names:
            return self._names[name]
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise NameError(
            f"The stored function {self.__name__} uses {name!r}, which the file does not hold. "
            f"Pass custom_objects={{{name!r}: ...}}."
        )

    def _run(self, cells: dict[str, CellType]) -> Generator[object, None, object]:
        code, at = self._code, 0
        shared = code.cell_variables + code.free_variables
        stack: list[Any] = []
        loops: list[tuple[int, int]] = []  # Where each ends, and the stack's height before it.
        push, pop = stack.append, stack.pop

        def take(count: int) -> list[Any]:
            return [pop() for _ in range(count)][::-1]

        while True:
            opcode, n, at = self._instructions[at]
            match _NAMES[opcode]:
                case "return":
                    return pop()
                case "yield":
                    push((yield pop()))
                case "raise":
                    raise take(n)[0]
                case "shuffle":
                    count, order = _SHUFFLES[opcode]
                    stack += map(take(count).__getitem__, order)
                case "unary":
                    push(_UNARY[opcode](pop()))
                case "binary":
                    push(_BINARY[opcode](*take(2)))
                case "compare":
                    push(_COMPARISONS[n](*take(2)))
                case "build":
                    push(_CONTAINERS[opcode](take(n)))
                case "dictionary":
                    push(_paired(take(2 * n)))
                case "dictionary_with_keys":
                    push(dict(zip(pop(), take(n))))
                case "append":
                    stack[-1 - n].append(pop())
                case "unpack":
                    stack += [value for value, _ in zip(pop(), range(n), strict=True)][::-1]
                case "store_item":
                    value, container, key = take(3)
                    container[key] = value
                case "constant":
                    push(code.constants[n])
                case "global":
                    push(self._global(code.names[n]))
                case "attribute":
                    push(getattr(pop(), code.names[n]))
                case "load":
                    push(cells[code.variables[n]].cell_contents)
                case "store":
                    cells[code.variables[n]].cell_contents = pop()
                case "cell":
                    push(cells[shared[n]])
                case "load_cell":
                    push(cells[shared[n]].cell_contents)
                case "store_cell":
                    cells[shared[n]].cell_contents = pop()
                case "import":
                    level, wanted = take(2)
                    push(self._global("__import__")(code.names[n], self._names, {}, wanted, level))
                case "import_from":
                    push(getattr(stack[-1], code.names[n]))
                case "call":
                    # Only Python 3.5 has these two here.
                    starred = pop() if opcode == 140 else ()
                    keywords = _paired(take(2 * (n >> 8)))
                    function, *args = take((n & 255) + 1)
                    push(function(*args, *starred, **keywords))
                case "call_with_names":
                    keywords = dict(zip(keys := pop(), take(len(keys))))
                    function, *args = take(n - len(keys) + 1)
                    push(function(*args, **keywords))
                case "call_unpacking":
                    keywords = pop() if n else {}
                    function, args = take(2)
                    push(function(*args, **keywords))
                case "function":
                    inner, _ = take(2)
                    closure, _, named, defaults = (pop() if n & b else None for b in (8, 4, 2, 1))
                    push(InterpretedFunction(inner, self._names, defaults, closure, named))
                case "skip":
                    at += n
                case "jump":
                    at = n
                case "jump_if_false" | "jump_if_true" as kind:
                    at = n if bool(pop()) == (kind == "jump_if_true") else at
                case "and" | "or" as kind:
                    if bool(stack[-1]) == (kind == "or"):
                        at = n
                    else:
                        pop()
                case "next":
                    try:
                        push(next(stack[-1]))
                    except StopIteration:
                        pop()
                        at += n
                case "enter_loop":
                    loops.append((at + n, len(stack)))
                case "leave_loop":
                    loops.pop()
                case "break":
                    at, height = loops.pop()
                    del stack[height:]


def _paired(items: list[Any]) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2]))
