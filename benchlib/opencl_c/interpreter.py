"""Runs a kernel on abstract values, and notes each access to memory.

Every statement counts as run, and a variable holds at once all that is ever stored in it. So the
kernel is run again until no variable grows, and the accesses of that last run cover any real one.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from benchlib.opencl_c import polynomials
from benchlib.opencl_c.polynomials import ZERO, Polynomial, add, multiply, term
from benchlib.opencl_c.syntax import Function, Node, Parser, constant
from benchlib.opencl_c.tokens import Token, Unreadable
from benchlib.opencl_c.types import NUMBER, Type, pointer_to

MAX_STEPS = 150_000

MEMORY, CONDITION = -1, -2
Causes = frozenset[int]
"""What decides a value, beyond a work item's ids: scalar parameters, by number, and `MEMORY`.
What is not sure to happen also has `CONDITION`."""

_OF_GROUPS = re.compile(r".*(group|barrier|get_(enqueued_)?local_).*")
_UPDATES = r"atom(ic)?_\w+|async_work_group\w+|wait_group_events"
_READS = re.compile(rf"vload\w*|read_image\w+|prefetch|{_UPDATES}")
_WRITES = re.compile(
    rf"vstore\w*|write_image\w+|sincos|fract|modf|frexp|remquo|lgamma_r|{_UPDATES}"
)
_HAS_OTHER_EFFECTS = re.compile(r"printf|enqueue_\w+|\w+_pipe\w*|_*(asm|builtin|typeof)\w*")


class Cell:
    """A variable, with all its elements and members, or what a kernel's parameter points to."""

    def __init__(self, type: Type, is_shared: bool = False) -> None:
        self.type, self.is_shared = type, is_shared
        self.content: Value | None = None


class Value(NamedTuple):
    type: Type = NUMBER
    number: Polynomial = None
    """Of a pointer, its offset in bytes."""
    causes: Causes = frozenset()
    cells: frozenset[Cell] = frozenset()
    """That it may point into."""
    whole_bytes: int | None = None
    """If it points to a member, the size of the whole, whose offset it has."""
    copy_of: Cell | None = None
    """The memory that it was loaded from, unchanged."""


class Access(NamedTuple):
    cell: Cell
    at: Token
    address: Value
    stored: Value | None = None
    """None for a load."""
    causes: Causes = frozenset()
    """Of whether and where it happens."""


class Interpreter:
    def __init__(self, program: Parser) -> None:
        self.accesses: list[Access] = []
        self.builtins: set[str] = set()
        self._program, self._steps, self._has_grown = program, 0, True
        self._bodies: dict[int, Node] = {}
        self._cells: dict[tuple[object, ...], Cell] = {}
        self._calls: tuple[int, ...] = ()
        """The calls that lead here. A function has other cells for each such path."""
        self._names: ChainMap[str, Cell] = ChainMap()
        self._causes: Causes = frozenset()
        self._exits: dict[str, Cell] = {}
        """By keyword of a jump, the causes and values of those that leave the current statement."""

    def run(self, kernel: Function, arguments: list[Value]) -> None:
        for variable in self._program.variables:
            if variable.type.is_constant and not variable.type.holds_pointer:
                self._names[variable.token.text] = Cell(variable.type)
        while self._has_grown:
            self.accesses, self._has_grown = [], False
            self._enter(kernel, arguments)

    def _value(self, node: Node) -> Value:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unreadable("it is too long to follow", node.token)
        if node.kind in ("name", "element", "member"):
            return self._load(self._place(node), node.token)
        value: Value = getattr(self, f"_{node.kind}")(node)
        return value

    # Memory

    def _cell(self, owner: object, type: Type = NUMBER, name: str = "") -> Cell:
        key = *self._calls, id(owner), name
        return self._cells.setdefault(key, Cell(type, type.space == "local"))

    def _grow(self, cell: Cell, value: Value) -> Value:
        content = _either(cell.content, value) if cell.content else value
        self._has_grown |= cell.content is None or cell.content[1:] != content[1:]
        cell.content = content
        return content

    def _place(self, node: Node) -> Value:
        """A pointer to what the expression names."""
        if node.kind == "name":
            name = node.token.text
            if name not in self._names and any(
                v.token.text == name for v in self._program.variables
            ):
                raise Unreadable(f"{name} lasts from one launch to the next", node.token)
            return _address_of(self._names.get(name) or self._cell(node))  # An enum, or a macro.
        if node.kind == "member":
            whole = self._place(node.parts[0])
            type = whole.type.of or NUMBER
            if type.holds_pointer and type.holds_union:
                raise Unreadable("a pointer may share its bytes in a union", node.token)
            member = type.member(node.token.text) if type.members is not None else NUMBER
            if member is None:
                raise Unreadable(f"there is no member {node.token.text}", node.token)
            size = type.size if whole.whole_bytes is None else whole.whole_bytes
            return whole._replace(type=pointer_to(member), whole_bytes=size)
        if node.kind != "element":
            value = self._value(node)
            self._grow(cell := self._cell(node, value.type), value)
            return _address_of(cell)
        base, *index = map(self._value, node.parts)
        address = _combine("+", base, index[0]) if index else base
        if address.type.kind == "pointer":
            return address
        if not index:
            raise Unreadable("this is no pointer", node.token)
        part = self._place(Node("member", node.token, node.parts[:1]))  # Of a vector.
        return part._replace(causes=part.causes | index[0].causes)

    def _load(self, address: Value, at: Token) -> Value:
        type = address.type.of or NUMBER
        if type.kind == "array" and type.of:
            offset = address.number if address.whole_bytes is None else None
            return Value(pointer_to(type.of), offset, address.causes, address.cells)
        found = []
        for cell in address.cells:
            if cell.is_shared and type.holds_pointer:
                raise Unreadable("it loads a pointer from memory", at)
            if cell.is_shared:
                self.accesses.append(Access(cell, at, address))
                found.append(Value(causes=frozenset([MEMORY]), copy_of=cell))
            elif cell.content:
                found.append(cell.content if _is_all_of(cell, address) else _blurred(cell.content))
        value = reduce(_either, found) if found else Value()
        return value._replace(type=type, causes=value.causes | address.causes)

    def _store(self, address: Value, value: Value, at: Token) -> None:
        causes = address.causes | self._causes
        value = _converted(value, address.type.of or NUMBER, at)
        for cell in address.cells:
            if cell.is_shared:
                unsure = frozenset([CONDITION] if len(address.cells) > 1 else [])
                self.accesses.append(Access(cell, at, address, value, causes | unsure))
            else:
                stored = value if _is_all_of(cell, address) else _blurred(value)
                self._grow(cell, stored._replace(causes=value.causes | causes))

    # Statements, and the expressions that are like them

    @contextmanager
    def _depending_on(self, causes: Causes) -> Iterator[None]:
        before, self._causes = self._causes, self._causes | causes
        yield
        self._causes = before

    def _sequence(self, node: Node) -> Value:
        """Statements, or expressions with commas, as in a vector's literal."""
        values = [Value(), *map(self._value, node.parts)]
        return values[-1]._replace(causes=_causes_of(values), copy_of=None)

    def _block(self, node: Node) -> Value:
        self._names = self._names.new_child()
        value = self._sequence(node)
        self._names = self._names.parents
        return value

    def _variable(self, node: Node) -> Value:
        """Its first value, if it has one."""
        if node.type.space == "global":
            raise Unreadable(f"{node.token.text} lasts from one launch to the next", node.token)
        cell = self._names[node.token.text] = self._cell(node, node.type)
        self.builtins.update(["local memory"] if cell.is_shared else ())
        for part in node.parts:
            self._store(_address_of(cell), self._value(part), node.token)
        return Value()

    def _choice(self, node: Node) -> Value:
        """An `if` or a `?`: the condition, and one branch or two."""
        causes = self._value(node.parts[0]).causes
        with self._depending_on(causes | {CONDITION}):
            value = reduce(_either, map(self._value, node.parts[1:]))
        return value._replace(causes=value.causes | causes)

    def _loop(self, node: Node) -> Value:
        """Or a `switch`: the condition, and then all that is repeated."""
        exits, cell = self._exits, self._cell(node)
        jumps = ["break"] if node.token.text == "switch" else ["break", "continue"]
        self._exits = exits | dict.fromkeys(jumps, cell)
        with self._depending_on(self._grow(cell, Value(causes=frozenset([CONDITION]))).causes):
            self._grow(cell, Value(causes=self._value(node.parts[0]).causes))
            self._sequence(Node("sequence", node.token, node.parts[1:]))
        self._exits = exits
        return Value()

    def _jump(self, node: Node) -> Value:
        """What it returns, or the name of its label."""
        if (keyword := node.token.text) not in self._exits:
            raise Unreadable(f"{keyword} is outside any loop", node.token)
        self._grow(self._exits[keyword], Value(causes=self._causes | {CONDITION}))
        if keyword == "return":
            self._give_back(node)
        return Value()

    def _give_back(self, node: Node) -> None:
        self._store(_address_of(self._exits["result"]), self._value(node.parts[0]), node.token)

    def _enter(self, function: Function, arguments: list[Value]) -> Value:
        if id(function) not in self._bodies:
            self._bodies[id(function)] = function.body()
        body, outer = self._bodies[id(function)], (self._names, self._exits)
        left, result = self._cell(function), self._cell(body, function.type.of or NUMBER)
        self._names = ChainMap({}, self._names.maps[-1])
        self._exits = {"return": left, "goto": left, "result": result}
        parameters = function.type.members or {}
        for (name, type), value in zip(parameters.items(), arguments, strict=True):
            self._names[name] = self._cell(function, type, name)
            self._store(_address_of(self._names[name]), value, body.token)
        with self._depending_on(self._grow(left, Value()).causes):
            for part in body.parts:
                if part is body.parts[-1] and part.token.text == "return":  # It skips nothing.
                    self._give_back(part)
                else:
                    self._value(part)
        self._names, self._exits = outer
        return self._load(_address_of(result), body.token)

    # Expressions

    def _literal(self, node: Node) -> Value:
        number = constant(node)
        return Value(number=None if number is None else term(number))

    def _braces(self, node: Node) -> Value:
        return _blurred(reduce(_either, map(self._value, node.parts), Value()))._replace(
            type=NUMBER
        )

    def _address(self, node: Node) -> Value:
        return self._place(node.parts[0])

    def _cast(self, node: Node) -> Value:
        return _converted(self._value(node.parts[0]), node.type, node.token)

    def _unary(self, node: Node) -> Value:
        word, value = node.token.text, self._value(node.parts[0])
        return (
            _combine(word, Value(number=ZERO), value)
            if word in "+-"
            else Value(causes=value.causes)
        )

    def _binary(self, node: Node) -> Value:
        left, word = self._value(node.parts[0]), node.token.text
        with self._depending_on(left.causes | {CONDITION} if word in ("&&", "||") else frozenset()):
            return _combine(word, left, self._value(node.parts[1]))

    def _assignment(self, node: Node) -> Value:
        """Also `i++`, whose value is then that of `i` at any time."""
        target = node.parts[0]
        is_variable = target.kind == "name" and target.token.text in self._names
        if not (is_variable or target.kind in ("element", "member")):
            raise Unreadable("it assigns to what is no known variable", node.token)
        address, value = self._place(target), self._value(node.parts[1])
        if operator := node.token.text[:-1]:
            before = self._load(address, node.token)
            value = _combine(operator, before, value)
        self._store(address, value, node.token)
        return (
            _either(value, before)
            if operator
            else _converted(value, address.type.of or NUMBER, node.token)
        )

    def _call(self, node: Node) -> Value:
        name, arguments = node.token.text, list(map(self._value, node.parts))
        if name not in self._program.functions:
            return self._builtin(node, arguments)
        function = self._program.functions[name]
        if function is None or len(function.type.members or ()) != len(arguments):
            raise Unreadable(f"{name} is overloaded, or defined elsewhere", node.token)
        if id(node) in self._calls:
            raise Unreadable(f"{name} calls itself", node.token)
        self._calls += (id(node),)
        value = self._enter(function, arguments)
        self._calls = self._calls[:-1]
        return value

    def _builtin(self, node: Node, arguments: list[Value]) -> Value:
        name, causes = node.token.text, _causes_of(arguments)
        self.builtins.add(name)
        if _HAS_OTHER_EFFECTS.fullmatch(name):
            raise Unreadable(f"{name} does more than to touch memory", node.token)
        if name.startswith("get_image_"):
            return Value(causes=frozenset([MEMORY]))
        if name.startswith("get_"):
            axis = constant(node.parts[0]) if node.parts else None
            return Value(number=polynomials.of_query(name, axis), causes=causes)
        if is_of_groups(name):  # It brings the values of other work items.
            causes |= {MEMORY}
        for argument in (each for each in arguments if each.type.kind in ("pointer", "image")):
            somewhere = Value(pointer_to(NUMBER), None, causes, argument.cells)
            reads, writes = bool(_READS.fullmatch(name)), bool(_WRITES.fullmatch(name))
            if not (reads or writes):
                raise Unreadable(f"what {name} does to memory is not known", node.token)
            if reads:
                causes |= self._load(somewhere, node.token).causes
            if writes:
                with self._depending_on(causes | {CONDITION}):
                    self._store(somewhere, Value(causes=causes), node.token)
        return Value(causes=causes)


def is_of_groups(builtin: str) -> bool:
    return bool(_OF_GROUPS.fullmatch(builtin))


def _causes_of(values: list[Value]) -> Causes:
    return frozenset[int]().union(*(value.causes for value in values))


def _address_of(cell: Cell) -> Value:
    return Value(pointer_to(cell.type), ZERO, cells=frozenset([cell]))


def _is_all_of(cell: Cell, address: Value) -> bool:
    return address.type.of is cell.type and address.number == ZERO and address.whole_bytes is None


def _blurred(value: Value) -> Value:
    return Value(value.type, None, value.causes, value.cells)


def _either(one: Value, other: Value) -> Value:
    is_alike = one.whole_bytes == other.whole_bytes
    return Value(
        other.type if one.type.kind == "number" else one.type,
        polynomials.either(one.number, other.number) if is_alike else None,
        one.causes | other.causes,
        one.cells | other.cells,
        one.whole_bytes if is_alike else None,
        one.copy_of if one.copy_of is other.copy_of else None,
    )


def _converted(value: Value, type: Type, at: Token) -> Value:
    if type.kind == "pointer" and type.of:
        was = value.type.of if value.type.kind == "pointer" else None
        if (was is None and value.number != ZERO) or (
            was and was.holds_pointer != type.of.holds_pointer
        ):
            raise Unreadable("it makes a pointer of something else", at)
        return value._replace(type=type, copy_of=None)
    keeps_number = type.holds_index and value.type.kind == "number"
    is_same = (type.name, type.kind) == (value.type.name, value.type.kind)
    return Value(
        type,
        value.number if keeps_number else None,
        value.causes,
        value.cells if type.kind != "number" else frozenset(),
        copy_of=value.copy_of if is_same else None,
    )


def _combine(operator: str, left: Value, right: Value) -> Value:
    causes = left.causes | right.causes
    if operator == "+" and right.type.kind == "pointer":
        left, right = right, left
    if operator == "-" and right.type.kind == "number":
        operator, right = "+", right._replace(number=multiply(right.number, term(-1)))
    if left.type.kind == "pointer" and left.type.of and operator == "+":
        size = left.type.of.size if left.whole_bytes is None else 0
        offset = add(left.number, multiply(right.number, term(size))) if size else None
        return Value(left.type, offset, causes, left.cells)
    if "pointer" in (left.type.kind, right.type.kind):
        return Value(causes=causes)
    if operator == "<<" and right.number and [symbols for symbols, _ in right.number] == [()]:
        ((_, bits),) = right.number
        operator, right = "*", Value(number=term(1 << bits) if 0 <= bits < 31 else None)
    if operator == "+":
        return Value(number=add(left.number, right.number), causes=causes)
    return Value(
        number=multiply(left.number, right.number) if operator == "*" else None, causes=causes
    )
