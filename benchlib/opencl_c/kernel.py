"""One kernel and the functions that it calls, with each name resolved and each type known."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator

from benchlib.opencl_c import inference
from benchlib.opencl_c.syntax import Function, Node, Parser, constant
from benchlib.opencl_c.tokens import Token, Unreadable, spelled

QUOTED_CHARACTERS = 60


class Routine:
    """A function's definition. Its parameters are nodes of the kind "variable"."""

    def __init__(self, function: Function) -> None:
        self.function, self.body = function, function.body()
        self.parameters = [
            Node("variable", self.body.token._replace(text=name), type=type)
            for name, type in (function.type.members or {}).items()
        ]
        self.calls: list[Node] = []
        """Those that may call it."""


class Kernel:
    def __init__(self, tokens: list[Token], name: str) -> None:
        self.tokens, self.program = tokens, Parser(tokens).program()
        self.routines: list[Routine] = []
        """The kernel's own comes first."""
        self.parents: dict[Node, Node] = {}
        self.declarations: dict[Node, Node] = {}
        """Of each name that is a variable's."""
        self.callees: dict[Node, list[Routine]] = defaultdict(list)
        """Of each call. A builtin has none, and an overloaded function may have several."""
        self._lasting = {variable.token.text: variable for variable in self.program.variables}
        if (function := self.program.functions.get(name)) is None:
            raise Unreadable(f"{name} is not defined")
        self.main = self._routine(function)
        self.nodes = [node for routine in self.routines for node in routine.body.walk()]

    def _routine(self, function: Function) -> Routine:
        if known := next((each for each in self.routines if each.function is function), None):
            return known
        self.routines.append(routine := Routine(function))
        parameters = {each.token.text: each for each in routine.parameters}
        self._resolve(routine.body, ChainMap(parameters, self._lasting))
        return routine

    def _resolve(self, node: Node, names: ChainMap[str, Node]) -> None:
        name = node.token.text
        if node.kind == "block":
            names = names.new_child()
        elif node.kind == "variable":
            names[name] = node
        for part in node.parts:
            self.parents[part] = node
            self._resolve(part, names)
        if node.kind == "name" and name in names:
            self.declarations[node], node.type = names[name], names[name].type
        elif node.kind == "call" and name in self.program.functions:
            for function in self.program.definitions:
                if function.name == name and len(function.type.members or ()) == len(node.parts):
                    self.callees[node].append(routine := self._routine(function))
                    routine.calls.append(node)
                    node.type = function.type.of or node.type
        else:
            node.type = inference.type_of(node)

    # ---- Finding nodes

    def builtin_calls(self, pattern: str) -> list[Node]:
        calls = (node for node in self.nodes if node.kind == "call" and not self.callees[node])
        return [call for call in calls if re.fullmatch(pattern, call.token.text)]

    def ancestors(self, node: Node) -> Iterator[Node]:
        """Within its function, the nearest first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def routine_of(self, node: Node) -> Routine:
        *_, body = node, *self.ancestors(node)
        return next(routine for routine in self.routines if routine.body is body)

    def loop_round(self, node: Node) -> Node | None:
        """The innermost loop that repeats it, which may be round a call of its function."""
        if loop := next(filter(is_loop, self.ancestors(node)), None):
            return loop
        return next(filter(None, map(self.loop_round, self.routine_of(node).calls)), None)

    def reached_from(self, start: Node) -> set[Node]:
        """All that it holds, and all in the functions that it calls."""
        found, todo = set[Node](), [start]
        while todo:
            found.update(nodes := list(todo.pop().walk()))
            todo += {r.body for node in nodes for r in self.callees.get(node, ())} - found
        return found

    # ---- Words

    def spelling(self, node: Node) -> str:
        """Equal for two nodes with the same tokens."""
        return " ".join(token.text for token in self.tokens[node.span.start : node.span.stop])

    def condition(self, statement: Node) -> str:
        """Of the first branch or loop in it, for a sentence."""
        decider = next((n for n in statement.walk() if n.kind in ("choice", "loop")), statement)
        has_one = decider.parts and decider.parts[0].span
        return self.quoted(decider.parts[0]) if has_one else decider.token.text

    def quoted(self, node: Node) -> str:
        """For a sentence. Its macros are expanded."""
        text = spelled(self.tokens[node.span.start : node.span.stop])
        return text if len(text) <= QUOTED_CHARACTERS else f"{text[: QUOTED_CHARACTERS - 1]}…"


def is_loop(node: Node) -> bool:
    """Not a `switch`, or the `do … while (0)` of a macro."""
    return node.kind == "loop" and node.token.text != "switch" and constant(node.parts[0]) != 0
