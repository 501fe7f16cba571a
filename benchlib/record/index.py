"""Finds a command by its event, at no cost to a program that never asks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from operator import is_not
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchlib.record.commands import Command


class Index:
    """A sequence's commands by their events' addresses. It catches up when it is asked."""

    def __init__(self) -> None:
        self._by_address: dict[int, Command] = {}
        self._newest: Command | None = None

    def find(self, commands: Sequence[Command], address: int) -> Command | None:
        if len(self._by_address) > 2 * len(commands) + 1000:
            self._by_address, self._newest = {}, None
        fresh = list(takewhile(partial(is_not, self._newest), reversed(commands)))
        if fresh:
            self._newest = fresh[0]
            self._by_address.update((command.address, command) for command in reversed(fresh))
        return self._by_address.get(address)
