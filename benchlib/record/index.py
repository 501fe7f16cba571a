"""Finds a command by its event, at no cost to a program that never asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from operator import is_not
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchlib.record.commands import Command


class Index:
    """A sequence's commands by some key. It catches up when it is asked."""

    def __init__(self, key: Callable[[Command], object]) -> None:
        self._key = key
        self._by_key: dict[object, Command] = {}
        self._newest: Command | None = None

    def find(self, commands: Sequence[Command], key: object) -> Command | None:
        if len(self._by_key) > 2 * len(commands) + 1000:
            self._by_key, self._newest = {}, None
        fresh = list(takewhile(partial(is_not, self._newest), reversed(commands)))
        if fresh:
            self._newest = fresh[0]
            self._by_key.update((self._key(command), command) for command in reversed(fresh))
        return self._by_key.get(key)
