"""Follows a source's directives and build options, and yields the tokens that are compiled.

A driver defines macros of its own, and a profiler may not ask it which. So a condition on such a
name is followed both ways, and a source can have several readings. Where the driver can be asked,
it has one.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from benchlib.opencl_c.macros import Macros
from benchlib.opencl_c.syntax import Parser, check_pragma, constant
from benchlib.opencl_c.tokens import Token, Unreadable, lines, spelled

MAX_READINGS, MAX_INCLUDES = 32, 1_000

_DRIVERS_NAME = re.compile(
    r"_\w+|(cl|CL|CLK|POCL|LLVM|CLANG|M|FP|FLT|DBL|HALF|S?U?CHAR|U?SHRT|U?INT|U?LONG)_\w+"
    r"|NULL|MAXFLOAT|HUGE_VALF?|INFINITY|NAN|[a-z]\w*"
)
"""Any builtin function may be a macro."""
_OBEYED = ("define", "undef", "include", "pragma", "error")
_IGNORED = re.compile(r"line|warning|\d*")
_ALWAYS_DEFINED = ("__OPENCL_VERSION__", "__OPENCL_C_VERSION__")
_NEVER_DEFINED = ("__cplusplus", "__CUDACC__", "__CUDA_ARCH__", "__HIPCC__", "_MSC_VER", "_OPENMP")


class _Stopped(Unreadable):
    """By an `#error`. A build that has succeeded did not go this way."""


def flags(options: str) -> Iterator[tuple[str, str]]:
    """Each build option with its value. That of -D is a macro's definition, as after `#define`."""
    if os.name == "nt":  # There a backslash escapes only a quotation mark.
        options = re.sub(r'\\(?!")', r"\\\\", options)
    try:
        words = iter(shlex.split(options))
    except ValueError:
        raise Unreadable("a quotation in its options does not end") from None
    for word in words:
        flag = word[:2] if word[:2] in ("-D", "-I", "-U") else ""
        value = (word[2:] or next(words, "")) if flag else ""
        name, equals, body = value.partition("=")
        yield flag or word, f"{name} {body if equals else 1}" if flag == "-D" else value


def readings(
    source: str, options: str = "", folder: str = "", headers: set[str] | None = None
) -> Iterator[list[Token]]:
    """Each that a driver may have compiled.

    `folder` is the current one of the build. `headers` gains the path of each file that is read.
    """
    todo: list[dict[str, bool]] = [{}]
    headers = set() if headers is None else headers
    for _ in range(MAX_READINGS):
        attempt = _Reading(options, folder, headers, guesses := todo.pop())
        given, stopped = len(guesses), None
        try:
            yield attempt.of(source)
        except _Stopped as error:
            stopped = error
        made = list(guesses.items())
        todo += (dict(made[:at]) | {made[at][0]: True} for at in range(given, len(made)))
        if stopped and not guesses:
            raise stopped
        if not todo:
            return
    raise Unreadable("too much of it depends on the driver's own macros")


def reading(
    source: str, file: str, options: str, ask: Callable[[list[str]], list[bool]]
) -> list[Token]:
    """The one that a driver compiles. `ask` has it judge conditions, as they stand after `#if`."""
    answers: dict[str, bool] = {}
    for _ in range(MAX_READINGS):
        attempt = _Reading(options, "", set(), answers.copy())
        with suppress(_Stopped):
            attempt.of(source)
        if not (unknown := [each for each in attempt.guesses if each not in answers]):
            return _Reading(options, "", set(), answers).of(source, file)
        answers.update(zip(unknown, ask(unknown), strict=True))
    raise Unreadable("too much of it depends on the driver's own macros")


class _Reading:
    def __init__(
        self, options: str, folder: str, headers: set[str], guesses: dict[str, bool]
    ) -> None:
        """`guesses` answer the conditions that only a driver could. It grows by a False each."""
        self._headers, self._folders, self._macros = headers, [folder], Macros()
        self.guesses = guesses
        self._once: set[str] = set()
        self._undefined = set(_NEVER_DEFINED)
        self._includes = 0
        self._done: list[Token] = []
        self._pragmas: list[tuple[int, str]] = []
        self._apply(options)

    def of(self, source: str, file: str = "") -> list[Token]:
        self._follow(source, file)
        for at, pragma in self._pragmas:
            if at < len(self._done):
                self._done[at] = self._done[at]._replace(pragmas=(*self._done[at].pragmas, pragma))
        return self._done

    def _apply(self, options: str) -> None:
        for flag, value in flags(options):
            if flag == "-D":
                self._follow(f"#define {value}", "")
            elif flag == "-U":
                self._follow(f"#undef {value}", "")
            elif flag == "-I":
                self._folders.insert(-1, os.path.join(self._folders[-1], value.strip('"')))
            elif flag.startswith(("-i", "-X", "-x", "-Wp")) or "++" in flag:
                raise Unreadable(f"the option {flag} can change its meaning")

    def _follow(self, text: str, file: str) -> None:
        pending: list[Token] = []
        branches: list[bool | None] = []  # Whether each open `#if` holds. None: no later part can.
        for line, following in pairwise([*lines(text, file), []]):
            if line[0].text != "#":
                pending += line if all(branches) else ()
                continue
            name, rest = "".join(token.text for token in line[1:2]), line[2:]
            if name in ("if", "ifdef", "ifndef"):
                is_guard = [t.text for t in following[1:]] == ["define", spelled(rest)]
                branches.append(self._holds(name, rest, is_guard) if all(branches) else None)
            elif name in ("elif", "else", "endif"):
                if not branches:
                    raise Unreadable(f"#{name} has no #if", line[0])
                is_open = branches.pop() is False
                if name != "endif":
                    branches.append(name == "else" or self._holds("if", rest) if is_open else None)
            elif all(branches) and name in _OBEYED:
                self._done += self._macros.expand(pending)
                pending = []
                self._obey(line[1], rest)
            elif name.startswith("elif") or (all(branches) and not _IGNORED.fullmatch(name)):
                raise Unreadable(f"#{name} is not known", line[0])
        if branches:
            raise Unreadable(f"an #if in {file or 'the source'} does not end")
        self._done += self._macros.expand(pending)

    def _obey(self, directive: Token, rest: list[Token]) -> None:
        if directive.text == "pragma":
            check_pragma(" ".join(token.text for token in rest), directive)
            self._once.update([directive.file] if spelled(rest) == "once" else ())
            is_standard = spelled(rest[:1]) in ("OPENCL", "STDC")
            words = rest if is_standard else self._macros.expand(rest)
            self._pragmas.append((len(self._done), spelled(words)))
        elif directive.text == "error" or not rest:
            raise _Stopped(f"#{directive.text} {spelled(rest)}", directive)
        elif directive.text == "define":
            self._macros.define(rest[0], rest[1:])
        elif directive.text == "undef":
            self._macros.defined.pop(rest[0].text, None)
            self._undefined.add(rest[0].text)
        else:
            self._include(spelled(self._macros.expand(rest) if rest[0].is_name else rest), rest[0])

    def _include(self, name: str, at: Token) -> None:
        beside = [os.path.dirname(at.file)] if at.file and name.startswith('"') else []
        paths = (
            os.path.realpath(os.path.join(each, name[1:-1])) for each in beside + self._folders
        )
        if (path := next(filter(os.path.isfile, paths), None)) is None:
            raise Unreadable(f"the header {name} is not there", at)
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise Unreadable(f"it includes over {MAX_INCLUDES:,} headers", at)
        if path not in self._once:
            self._headers.add(path)
            self._follow(Path(path).read_bytes().decode(errors="replace"), path)

    def _holds(self, directive: str, rest: list[Token], is_guard: bool = False) -> bool:
        if directive != "if":
            is_defined = self._is_defined(spelled(rest[:1]), is_guard and directive == "ifndef")
            return is_defined == (directive == "ifdef")
        words = []
        todo = rest[::-1]
        while todo:
            if (token := todo.pop()).text == "defined" and todo:
                operand = [todo.pop() for _ in todo[-3 if todo[-1].text == "(" else -1 :]]
                is_defined = self._is_defined(operand[len(operand) // 2].text)
                token = token._replace(text=f"{is_defined:d}")
            words.append(token)
        words = self._macros.expand(words)
        if any(t.text == "defined" or self._may_be_drivers(t.text) for t in words):
            return self._guess(spelled(words))
        numbers = [token._replace(text="0") if token.is_name else token for token in words]
        if (value := constant(Parser(numbers).whole_expression())) is None:
            return self._guess(spelled(words))
        return bool(value)

    def _is_defined(self, name: str, is_guard: bool = False) -> bool:
        """A header's guard, which defines its name as nothing at once, is no driver's."""
        if name in self._macros.defined or name in _ALWAYS_DEFINED:
            return True
        is_guard &= not name.startswith("cl_")
        return not is_guard and self._may_be_drivers(name) and self._guess(f"defined {name}")

    def _may_be_drivers(self, name: str) -> bool:
        return bool(_DRIVERS_NAME.fullmatch(name)) and name not in self._undefined

    def _guess(self, condition: str) -> bool:
        return self.guesses.setdefault(condition, False)
