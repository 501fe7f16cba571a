"""Parses preprocessed OpenCL C. A function's body is parsed only when it is asked for."""

from __future__ import annotations

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import attrs

from benchlib.opencl_c.tokens import Token, Unreadable
from benchlib.opencl_c.types import NUMBER, Type, builtin, pointer_to

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {word: level for level, words in enumerate(_LEVELS, 1) for word in words.split()}
_ASSIGNING = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}
_POSTFIXES = ("[", ".", "->", "++", "--")
_SPACES = ("global", "constant", "local")
_QUALIFIERS = {
    *(*_SPACES, "private", "generic", "const", "volatile", "restrict", "register", "typedef"),
    *("static", "extern", "inline", "kernel", "read_only", "write_only", "read_write"),
}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_CHANGES_MEANING = re.compile(
    r"\s*(pack|(push|pop)_macro|options|align|ms_struct|clang attribute)\b"
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,16}|0[0-7]{0,22}|[1-9]\d{0,19})([uU]?)[lL]{0,2}")
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}


@attrs.define(eq=False)
class Node:
    """Its `kind` names the method of the `Interpreter` that says what its parts are."""

    kind: str
    token: Token
    parts: tuple[Node, ...] = ()
    type: Type = NUMBER
    span: range = range(0)
    """The places of its tokens, with any brackets round it."""

    def walk(self) -> Iterator[Node]:
        """It and all that it holds, each before its parts."""
        todo = [self]
        while todo:
            yield (node := todo.pop())
            todo += reversed(node.parts)


class Function(NamedTuple):
    name: str
    type: Type
    is_kernel: bool
    has_fixed_group: bool
    span: range
    body: Callable[[], Node]


class Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self.functions: dict[str, Function | None] = {}
        """None for one that is only declared, or that is overloaded."""
        self.definitions: list[Function] = []
        self.variables: list[Node] = []
        self.has_statics = False
        """Whether a function has a static variable."""
        self._tokens, self._at = [*tokens, Token("", *tokens[-1][1:3]) if tokens else Token("")], 0
        self._types: ChainMap[str, Type | None] = ChainMap()
        """Those of `typedef`, and of tags after their keyword. None where a variable hides one."""
        self._overloaded: set[str] = set()
        self._noted: set[str] = set()
        """The qualifiers and the words in attributes, since the declaration began."""

    def program(self) -> Parser:
        while self._next:
            self.variables += self._declaration()
        return self

    def whole_expression(self) -> Node:
        node = self._expression()
        self._expect("")
        return node

    # Tokens

    def _since(self, start: int, node: Node) -> Node:
        """Gives the node all the tokens that were taken since that place."""
        node.span = range(start, self._at)
        return node

    @property
    def _next(self) -> str:
        return self._tokens[self._at].text

    def _take(self) -> Token:
        token = self._tokens[self._at]
        if not token.text:
            raise Unreadable("it ends too soon", token)
        self._at += 1
        return token

    def _accept(self, word: str) -> bool:
        found = self._next == word
        self._at += found and bool(word)
        return found

    def _expect(self, word: str) -> None:
        if not self._accept(word):
            raise Unreadable(f"expected {word!r}, not {self._next!r}", self._tokens[self._at])

    def _skip_brackets(self) -> list[Token]:
        start, opening, depth = self._at, self._next, 0
        while self._at == start or depth:
            word = self._take().text
            depth += (word == opening) - (word == _CLOSING.get(opening))
        return self._tokens[start : self._at]

    def _skip_attributes(self) -> bool:
        """Returns whether they may change a size."""
        words = set[str]()
        while self._next in ("__attribute__", "__attribute", "_Pragma"):
            keyword, inside = self._take(), self._skip_brackets()
            if keyword.text == "_Pragma":
                check_pragma("".join(token.text for token in inside).lstrip('("'), keyword)
            words.update(token.text.strip("_") for token in inside)
        self._noted |= words - _QUALIFIERS
        return not words.isdisjoint(("packed", "aligned", "vector_size", "ext_vector_type", "mode"))

    # Declarations

    def _starts_type(self, ahead: int = 0) -> bool:
        word = self._tokens[self._at + ahead].text
        is_keyword = word in ("struct", "union", "enum", "signed", "unsigned") or _qualifier(word)
        return bool(is_keyword or self._types.get(word, builtin(word)))

    def _specifiers(self) -> Type:
        found, integer, space, plain = None, set[str](), "", not self._skip_attributes()
        while self._starts_type():
            if word := _qualifier(self._next):
                self._noted.add(word)
                space = word if word in _SPACES else space
            elif self._next in _INTEGER_WORDS:
                integer.add(self._next)
            elif found or integer:
                break
            elif self._next in ("struct", "union", "enum"):
                found = self._record()
                plain &= not self._skip_attributes()
                continue
            else:
                found = self._types.get(self._next, builtin(self._next))
            self._take()
            plain &= not self._skip_attributes()
        if integer:
            size = next((word for word in ("char", "short", "long") if word in integer), "int")
            found = Type("number", "u" * ("unsigned" in integer) + size)
        if found is None:
            raise Unreadable(f"{self._next!r} is no type that is known", self._tokens[self._at])
        return found._replace(space=space or found.space, plain=plain and found.plain)

    def _record(self) -> Type:
        keyword: Any = self._take().text
        plain = not self._skip_attributes()
        tag = f"{keyword} {'' if self._next == '{' else self._take().text}"
        if keyword == "enum":
            for name in self._skip_brackets() if self._next == "{" else ():
                if self._types.maps[1:] and name.text in self._types:
                    raise Unreadable("an enum in a function may hide a variable", name)
            return NUMBER
        known = self._types.get(tag)
        if known is None or (self._next == "{" and (known.members or tag == f"{keyword} ")):
            known = self._types[tag] = Type(keyword, members={})
        members, noted = known.members, self._noted.copy()
        assert members is not None
        if self._accept("{"):
            found: dict[str, Type] = {}
            while not self._accept("}"):
                base = self._specifiers()
                while True:
                    name, type = self._declarator(base)
                    found[name.text or str(len(found))] = type
                    if not self._accept(","):
                        break
                self._expect(";")
            if self._skip_attributes() or not plain:
                found[str(len(found))] = NUMBER  # Which has no size, and so all that share them.
            members.update(found)
        self._noted = noted
        return known

    def _declarator(self, type: Type) -> tuple[Token, Type]:
        """Its name has no text if it has none."""
        while self._accept("*"):
            type = pointer_to(type)
            self._skip_attributes()
            while word := _qualifier(self._next):
                type = type._replace(space=word) if word in _SPACES else type
                self._take()
        inner, name = None, self._tokens[self._at]._replace(text="")
        if (
            self._next == "("
            and not self._starts_type(1)
            and self._tokens[self._at + 1].text != ")"
        ):
            inner = self._at + 1
            self._skip_brackets()
        elif self._tokens[self._at].is_name and not self._next.startswith("__attribute"):
            name = self._take()
        type = self._suffixes(type)
        type = type._replace(plain=False) if self._skip_attributes() else type
        if inner is not None:
            end, self._at = self._at, inner
            name, type = self._declarator(type)
            self._expect(")")
            self._at = end
        return name, type

    def _suffixes(self, type: Type) -> Type:
        if self._accept("["):
            length = None if self._next == "]" else constant(self._expression())
            self._expect("]")
            return Type("array", "", self._suffixes(type), length or 0, space=type.space)
        if not self._accept("("):
            return type
        parameters: dict[str, Type] = {}
        while not self._accept(")"):
            if not self._accept("..."):
                name, each = self._declarator(self._specifiers())
                each = pointer_to(each.of) if each.kind == "array" and each.of else each
                if each.name != "void":
                    parameters[name.text or str(len(parameters))] = each
            self._accept(",")
        return Type("function", of=type, members=parameters)

    def _declaration(self) -> Iterator[Node]:
        """Its variables. Types and functions are only noted."""
        self._noted, start = set(), self._at
        self._skip_attributes()
        if not self._next or self._accept(";"):
            return
        base = self._specifiers()
        is_typedef, is_static = "typedef" in self._noted, "static" in self._noted
        is_const = "const" in self._noted
        while not self._accept(";"):
            name, type = self._declarator(base)
            if not name.text:
                raise Unreadable(f"expected a name, not {self._next!r}", name)
            if type.kind == "function":
                self.functions.setdefault(name.text, None)
                self._overloaded.update([name.text] if "overloadable" in self._noted else ())
                if self._next == "{":
                    facts = "kernel" in self._noted, "reqd_work_group_size" in self._noted
                    body = partial(self._body, type, self._at)
                    self.has_statics |= any(t.text == "static" for t in self._skip_brackets())
                    function = Function(name.text, type, *facts, range(start, self._at), body)
                    self.functions[name.text] = None if name.text in self._overloaded else function
                    self.definitions.append(function)
                    return
            else:
                self._types[name.text] = type if is_typedef else None
                if is_static and not (type.is_constant or (is_const and not type.holds_pointer)):
                    type = type._replace(space="global")
                if not is_typedef:
                    after, value = self._at, (self._value(),) if self._accept("=") else ()
                    yield self._since(after, Node("variable", name, value, type))
            self._accept(",")

    def _value(self) -> Node:
        if self._next != "{":
            return self._assignment()
        start, opening, parts = self._at, self._take(), []
        while not self._accept("}"):
            while self._next in (".", "["):  # It names a member or an element.
                self._take() if self._accept(".") else self._skip_brackets()
                self._accept("=")
            parts.append(self._value())
            self._accept(",")
        return self._since(start, Node("braces", opening, tuple(parts)))

    # Statements

    def _body(self, function: Type, start: int) -> Node:
        self._at, self._types = (
            start,
            ChainMap(dict.fromkeys(function.members or ()), self._types.maps[-1]),
        )
        return self._statement()

    def _statement(self) -> Node:
        """Its labels are no part of it."""
        while self._accept("case") or (
            self._tokens[self._at].is_name and self._tokens[self._at + 1].text == ":"
        ):
            self._ternary()
            self._expect(":")
        return self._since(self._at, self._unlabelled())

    def _unlabelled(self) -> Node:
        self._skip_attributes()
        token = self._tokens[self._at]
        if self._starts_type():
            return Node("sequence", token, tuple(self._declaration()))
        if token.text in ("{", "for"):
            self._types = self._types.new_child()
            node = self._block() if token.text == "{" else self._for()
            self._types = self._types.parents
            return node
        if self._accept("if"):
            parts = [self._condition(), self._statement()]
            return Node(
                "choice", token, (*parts, *([self._statement()] if self._accept("else") else ()))
            )
        if self._accept("while") or self._accept("switch"):
            return Node("loop", token, (self._condition(), self._statement()))
        if self._accept("do"):
            body = self._statement()
            self._expect("while")
            node = Node("loop", token, (self._condition(), body))
        elif token.text in ("return", "break", "continue", "goto"):
            self._take()
            node = Node("jump", token, (self._optional(";"),))
        else:
            node = Node("sequence", token, (self._optional(";"),))
        self._expect(";")
        return node

    def _block(self) -> Node:
        opening, parts = self._take(), []
        while not self._accept("}"):
            parts.append(self._statement())
        return Node("block", opening, tuple(parts))

    def _for(self) -> Node:
        token = self._take()
        self._expect("(")
        first, start, condition = self._statement(), self._at, self._optional(";")
        self._expect(";")
        step = self._optional(")")
        self._expect(")")
        loop = self._since(start, Node("loop", token, (condition, self._statement(), step)))
        return Node("block", token, (first, loop))

    def _condition(self) -> Node:
        self._expect("(")
        node = self._expression()
        self._expect(")")
        return node

    # Expressions

    def _optional(self, end: str) -> Node:
        return Node("sequence", self._tokens[self._at]) if self._next == end else self._expression()

    def _expression(self) -> Node:
        start, parts = self._at, [self._assignment()]
        while self._accept(","):
            parts.append(self._assignment())
        if len(parts) == 1:
            return parts[0]
        return self._since(start, Node("sequence", parts[0].token, tuple(parts)))

    def _assignment(self) -> Node:
        start, node = self._at, self._ternary()
        if self._next in _ASSIGNING:
            node = Node("assignment", self._take(), (node, self._assignment()))
        return self._since(start, node)

    def _ternary(self) -> Node:
        start, node = self._at, self._binary(1)
        if self._next != "?":
            return node
        token, chosen = self._take(), self._expression()
        self._expect(":")
        return self._since(start, Node("choice", token, (node, chosen, self._ternary())))

    def _binary(self, lowest: int) -> Node:
        start, node = self._at, self._unary()
        while (level := _PRECEDENCE.get(self._next, 0)) >= lowest:
            node = self._since(start, Node("binary", self._take(), (node, self._binary(level + 1))))
        return node

    def _unary(self) -> Node:
        return self._since(self._at, self._operand(self._at))

    def _operand(self, start: int) -> Node:
        token = self._take()
        if token.text in ("++", "--"):
            return _increment(token, self._unary())
        if token.text in ("+", "-", "!", "~", "&", "*"):
            kind = {"&": "address", "*": "element"}.get(token.text, "unary")
            return Node(kind, token, (self._unary(),))
        if token.text in ("sizeof", "vec_step", "__alignof__", "_Alignof"):
            self._skip_brackets() if self._next == "(" else self._unary()
            return Node("sequence", token)
        if token.text == "(" and self._starts_type():
            type = self._declarator(self._specifiers())[1]
            self._expect(")")
            if self._next == "{":
                return self._postfix(start, Node("cast", token, (self._value(),), type))
            return Node("cast", token, (self._unary(),), type)
        if token.text == "(":
            node = self._block() if self._next == "{" else self._expression()
            self._expect(")")
            return self._postfix(start, node)
        if not (token.is_name or re.match(r"\.?\d|\".|'.", token.text)):
            raise Unreadable(f"expected a value, not {token.text!r}", token)
        while token.text[0] == '"' == self._next[:1]:
            self._take()
        return self._postfix(start, Node("name" if token.is_name else "literal", token))

    def _postfix(self, start: int, node: Node) -> Node:
        while self._next in _POSTFIXES or (self._next == "(" and node.kind == "name"):
            node, token = self._since(start, node), self._take()
            if token.text == "[":
                node = Node("element", token, (node, self._expression()))
                self._expect("]")
            elif token.text == "(":
                arguments = []
                while not self._accept(")"):
                    arguments.append(self._assignment())
                    self._accept(",")
                node = Node("call", node.token, tuple(arguments))
            elif token.text in ("++", "--"):
                node = _increment(token, node)
            else:
                whole = (
                    node if token.text == "." else Node("element", token, (node,), span=node.span)
                )
                node = Node("member", self._take(), (whole,))
        return node


def check_pragma(text: str, at: Token) -> None:
    if _CHANGES_MEANING.match(text):
        raise Unreadable(f"the pragma {text} is not followed", at)


def _qualifier(word: str) -> str:
    """Without the underscores that some spellings have. Empty if it is none."""
    bare = word.removeprefix("__").removesuffix("__") if word.startswith("__") else word
    return bare if bare in _QUALIFIERS else ""


def _increment(token: Token, of: Node) -> Node:
    one = Node("literal", token._replace(text="1"))
    return Node("assignment", token._replace(text=f"{token.text[0]}="), (of, one))


def constant(node: Node) -> int | None:
    """The value of an expression of integers. None also where C's would differ from Python's."""
    word = node.token.text
    if node.kind == "literal" and (match := _INTEGER.fullmatch(word)):
        return int(match[1], 16 if "x" in word.lower() else 8 if word[0] == "0" else 10)
    values = [constant(part) for part in node.parts]
    known = [value for value in values if value is not None and abs(value) < 1 << 63]
    if known != values or (min(known, default=0) < 0 and _differs_if_negative(node)):
        return None
    if node.kind == "choice":
        return known[1] if known[0] else known[2]
    if node.kind == "unary":
        return {"+": known[0], "-": -known[0], "~": ~known[0], "!": int(not known[0])}.get(word)
    if node.kind != "binary" or (word in "/%" and not known[1]) or (word == "<<" and known[1] > 62):
        return None
    return int(_OPERATIONS[word](*known))


def _differs_if_negative(node: Node) -> bool:
    match = _INTEGER.fullmatch(word := node.token.text)
    is_unsigned = bool(match and match[2])
    return (
        is_unsigned or word in ("/", "%", "<<", ">>") or any(map(_differs_if_negative, node.parts))
    )
