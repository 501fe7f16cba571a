"""Splits OpenCL C into tokens, each of which knows its file and line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<space>[^\S\n]+|//[^\n]*|/\*.*?\*/)
    |\.?\d(?:[eEpP][-+]|[\w.])*|[\w$]+
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'
    |\.\.\.|<<=?|>>=?|->|\+\+|--|&&|\|\||\#\#|%:%:|%:|<:|:>|<%|%>|[-+*/%&|^=!<>]=|.""",
    re.DOTALL | re.VERBOSE,
)
_DIGRAPHS = {"%:%:": "##", "%:": "#", "<:": "[", ":>": "]", "<%": "{", "%>": "}"}
_TRIGRAPHS = dict(zip("=/'()!<>-", "#\\^[]|{}~", strict=True))
_CONTINUED = re.compile(r"^(?:.*\\[ \t]*\n)+.*", re.MULTILINE)


class Unreadable(Exception):
    """The source is not valid, or does something that this reader cannot follow."""

    def __init__(self, cause: str, at: Token | None = None) -> None:
        super().__init__(f"{at.file}:{at.line}: {cause}" if at else cause)


class Token(NamedTuple):
    text: str
    file: str = ""
    line: int = 0
    spaced: bool = False
    """White space comes before it."""
    made_by: frozenset[str] = frozenset()
    """The macros that it has come out of, and so does not call again."""
    pragmas: tuple[str, ...] = ()
    """Those that stand before it, without the `#pragma`."""
    offset: int = -1
    """Where it is spelled in its file, if that has a name, and no continued lines or trigraphs.
    For a macro's token, that is in the definition."""

    @property
    def is_name(self) -> bool:
        return self.text.replace("$", "_").isidentifier()


def lines(text: str, file: str) -> Iterator[list[Token]]:
    """The tokens of each line that has any. A backslash or a comment can make one line of many."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    text = re.sub(r"\?\?([=/'()!<>-])", lambda match: _TRIGRAPHS[match[1]], text)
    line: list[Token] = []
    number, spaced = 1, False
    for match in _TOKEN.finditer(_CONTINUED.sub(_joined, text) + "\n"):
        if (word := match[0]) == "\n" or match["space"]:
            if word == "\n" and line:
                yield line
                line = []
            number, spaced = number + word.count("\n"), True
        else:
            at = match.start() if file else -1
            line.append(Token(_DIGRAPHS.get(word, word), file, number, spaced, offset=at))
            spaced = False


def _joined(continued: re.Match[str]) -> str:
    """The lines as one, and then empty ones, so that later lines keep their numbers."""
    text, count = re.subn(r"\\[ \t]*\n", "", continued[0])
    return text + "\n" * count


def spelled(tokens: list[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).lstrip()
