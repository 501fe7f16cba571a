"""Defines and expands macros, as C99 does."""

from __future__ import annotations

from typing import NamedTuple

from benchlib.opencl_c.tokens import Token, Unreadable, lines, spelled

MAX_TOKENS = 2_000_000
"""That macros may yield in all. A few lines can ask for more than any memory holds."""

_NOTHING = Token("")
"""An empty argument beside a `##`."""


class Macro(NamedTuple):
    body: list[Token]
    parameters: list[str] | None = None
    variadic: bool = False


class Macros:
    def __init__(self) -> None:
        self.defined: dict[str, Macro] = {}
        self._room = MAX_TOKENS

    def define(self, name: Token, rest: list[Token]) -> None:
        words = [token.text for token in rest]
        if words[:1] != ["("] or rest[0].spaced:
            self.defined[name.text] = Macro(rest)
            return
        if ")" not in words:
            raise Unreadable(f"the parameters of {name.text} do not end", name)
        end = words.index(")")
        names = "".join(words[1:end]).split(",") if end > 1 else []
        parameters = [each.removesuffix("...") or "__VA_ARGS__" for each in names]
        self.defined[name.text] = Macro(rest[end + 1 :], parameters, words[end - 1] == "...")

    def expand(self, tokens: list[Token]) -> list[Token]:
        todo, done = tokens[::-1], []
        while todo:
            name = todo.pop()
            macro = None if name.text in name.made_by else self.defined.get(name.text)
            if macro is None or (macro.parameters is not None and _next(todo) != "("):
                done.append(_builtin(name))
                continue
            given, last = ({}, name) if macro.parameters is None else _arguments(name, macro, todo)
            made_by = (name.made_by & last.made_by) | {name.text}
            body = self._substitute(macro.body, given, name)
            if (room := self._room - len(body) - 1) < 0:
                raise Unreadable(f"its macros yield over {MAX_TOKENS:,} tokens", name)
            self._room = room
            todo += (token._replace(made_by=token.made_by | made_by) for token in reversed(body))
        return done

    def _substitute(
        self, body: list[Token], given: dict[str, list[Token]], at: Token
    ) -> list[Token]:
        """Arguments keep their own lines, and the rest gets the line `at` which it is called."""
        todo, done = body[::-1], list[Token]()
        expanded: dict[str, list[Token]] = {}
        while todo:
            if pastes := _next(todo) == "##" and bool(done and todo[1:]):
                todo.pop()
            word = (token := todo.pop()._replace(file=at.file, line=at.line)).text
            if word == "#" and _next(todo) in given:
                part = [token._replace(text=_quoted(given[todo.pop().text]))]
            elif word not in given:
                part = [token]
            elif pastes or _next(todo) == "##":
                part = given[word] or [_NOTHING]
            else:
                part = expanded.get(word) or expanded.setdefault(word, self.expand(given[word]))
            if pastes and done[-1].text == "," and word == "__VA_ARGS__":
                done = done + part if given.get(word) else done[:-1]  # As in GNU C.
            elif pastes:
                done += [_pasted(done.pop(), part[0]), *part[1:]]
            elif part:
                done += [part[0]._replace(spaced=token.spaced if done else at.spaced), *part[1:]]
        return [token for token in done if token.text]


def _next(todo: list[Token]) -> str:
    return todo[-1].text if todo else ""


def _builtin(token: Token) -> Token:
    if token.text == "__LINE__":
        return token._replace(text=str(token.line))
    return token._replace(text=f'"{token.file}"') if token.text == "__FILE__" else token


def _arguments(
    name: Token, macro: Macro, todo: list[Token]
) -> tuple[dict[str, list[Token]], Token]:
    """Takes a call's brackets off `todo`. Returns its arguments by name, and its last token."""
    names, depth = macro.parameters or [], 0
    found: list[list[Token]] = [[]]
    todo.pop()
    while depth or _next(todo) != ")":
        if not todo:
            raise Unreadable(f"the arguments of {name.text} do not end", name)
        token = todo.pop()
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and not (macro.variadic and len(found) == len(names)):
            found.append([])
        else:
            found[-1].append(token)
    if macro.variadic and len(found) < len(names):
        found.append([])
    if len(found) != len(names) and (names or found != [[]]):
        raise Unreadable(f"{name.text} takes {len(names)} arguments, not {len(found)}", name)
    return dict(zip(names, found, strict=False)), todo.pop()


def _quoted(tokens: list[Token]) -> str:
    def escaped(token: Token) -> Token:
        text = token.text.replace("\\", "\\\\").replace('"', '\\"')
        return token._replace(text=text) if token.text[0] in "\"'" else token

    return f'"{spelled(list(map(escaped, tokens)))}"'


def _pasted(left: Token, right: Token) -> Token:
    if not (left.text and right.text):
        return left if left.text else right._replace(spaced=left.spaced)
    if sum(map(len, lines(text := left.text + right.text, ""))) != 1:
        raise Unreadable(f"{text} is no token", left)
    return left._replace(text=text, made_by=left.made_by & right.made_by)
