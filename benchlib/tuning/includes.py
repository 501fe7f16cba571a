"""Puts headers in the place of their `#include`, so that a source is whole in one file.

Conditions are left to the compiler. A header that cannot be found becomes an `#error`, which
stops the build only if that branch is taken.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from benchlib.model.errors import FormatError
from benchlib.tuning.launch import read_text

MAX_CHARACTERS = 20_000_000

_SKIPPED = r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
_NAME = r'"[^"\n]*"|<[^>\n]*>|\w+'
_INCLUDE = re.compile(
    rf"^[ \t]*#[ \t]*include[ \t]*({_NAME})|__has_include\s*\(\s*({_NAME})\s*\)|{_SKIPPED}",
    re.M | re.S,
)
_ANY_SPELLING = re.compile(r"^[^\w\n]*(#|%:|\?\?=)\s*_*(include|import|embed)", re.M)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.M)
_FOLDER_OPTION = re.compile(r"""(?<!\S)-I\s*("[^"]*"|'[^']*'|\S+)\s*""")


def split_options(options: str) -> tuple[str, list[Path]]:
    """The options without `-I`, and the folders that it named."""
    folders = [Path(folder.strip("\"'")) for folder in _FOLDER_OPTION.findall(options)]
    return _FOLDER_OPTION.sub("", options).strip(), folders


def inline(source: str, options: str, folders: Sequence[Path], *, confined: bool = False) -> str:
    """If `confined`, no file outside the folders is read, either here or by the compiler."""
    roots = [Path(os.path.realpath(folder)) for folder in folders]
    room = MAX_CHARACTERS

    def find(name: str, parents: list[Path]) -> Path | None:
        if name.isidentifier():
            definition = rf"""(?:-D\s*{name}=|#\s*define\s+{name}\s+)[\\'"<]+([^\\'">]+)"""
            found = re.search(definition, f"{options}\n{source}")
            name = f'"{found[1]}"' if found else '""'
        for folder in [parent.parent for parent in parents[-1:]] + roots:
            path = Path(os.path.realpath(folder / name[1:-1]))
            if os.path.isfile(path) and (not confined or any(map(path.is_relative_to, roots))):
                return path
        return None

    def expand(text: str, parents: list[Path]) -> str:
        def replace(match: re.Match[str]) -> str:
            nonlocal room
            if match[2]:
                return "1" if find(match[2], parents) else "0"
            if match[1] is None:
                return match[0]
            if (path := find(match[1], parents)) is None:
                return f"#error the header {match[1]} is not in the folder of the launch"
            if path in parents:  # Its guard would have left it out.
                return ""
            header, once = _ONCE.subn("", read_text(path))
            if (room := room - len(header)) < 0:
                raise FormatError(f"its headers come to over {MAX_CHARACTERS:,} characters")
            if once:
                guard = f"INCLUDED_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
                header = f"#ifndef {guard}\n#define {guard}\n{header}\n#endif"
            header = expand(header, [*parents, path])
            return f"// Start of {match[1]}\n{header}\n// End of {match[1]}\n"

        return _INCLUDE.sub(replace, text)

    whole = expand(source, [])
    joined = re.sub(r"(\\|\?\?/)[ \t]*\n", "", whole)
    if confined and _ANY_SPELLING.search(re.sub(_SKIPPED, " ", joined, flags=re.S)):
        raise FormatError('the source includes a file other than by a plain #include "name"')
    return whole
