"""Account paths: how users spell them, and how they nest.

A path is a string of names joined by single slashes. The root is "".
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

AccountLike = str | Enum | tuple[str | Enum, ...]

ROOT = ""
ROOT_LABEL = "(unbilled)"
OTHER = "(other)"
"""Stands in for the names of accounts, kernels and queues that came after a limit was met."""
TASKS = "(tasks)"
"""Stands for the blocks of the tasks that ran inside a block, which can overlap each other."""


def spell(account: AccountLike) -> str:
    """Write any spelling of an account as a plain string, which may still be relative."""
    names = []
    for part in account if isinstance(account, tuple) else (account,):
        if isinstance(part, Enum):
            names.append(part.value if isinstance(part.value, str) else part.name)
        elif isinstance(part, str):
            names.append(part)
        else:
            raise TypeError(
                "an account is a str, an Enum member or a tuple of those, "
                f"not {type(part).__name__}: {account!r}"
            )
    return str("/".join(names))


def resolve(raw_path: str, current: str = ROOT) -> str:
    """The path that `raw_path` means while `current` is the current account."""
    path = "/".join(name for name in raw_path.split("/") if name not in ("", "."))
    if raw_path.partition("/")[0] != "." or current == ROOT:
        return path
    recursive = f"/{current}".endswith(f"/{path}")
    return current if recursive or not path else f"{current}/{path}"


def split(path: str) -> list[str]:
    """The names in a path. As a sort key, it gives depth-first order."""
    return path.split("/") if path else []


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """The path and its ancestors, nearest first, without the root."""
    while path:
        yield path
        path = parent(path)


def label(path: str) -> str:
    """What a report calls this account."""
    return path or ROOT_LABEL


def within(name: str, path: str | None) -> str:
    """What a report calls a kernel or transfer of this account."""
    return f"{name} in {path}" if path else name
