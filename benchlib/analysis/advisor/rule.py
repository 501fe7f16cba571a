"""What a rule is: a file in `rules/` with a `PRECEDENCE`, and a `suggest` that reads a `Case`.

That yields `Suggestion`s. The file's name is the kind of its advice.
"""

from __future__ import annotations

import pkgutil
from enum import IntEnum, auto
from importlib import import_module
from types import ModuleType

import attrs

from benchlib.analysis.advisor import rules
from benchlib.analysis.advisor.safety import Change
from benchlib.analysis.advisor.savings import Saving
from benchlib.analysis.advisor.topic import Topic

RULES = sorted(module.name for module in pkgutil.iter_modules(rules.__path__))


class Precedence(IntEnum):
    """Where two rules explain one cost, the earlier keeps it."""

    ROOT_CAUSE = auto()
    """It brings other needless work with it."""
    NEEDLESS = auto()
    SIDE_EFFECT = auto()
    """Needless too, but often the result of something else that is."""
    FEWER = auto()
    FASTER = auto()
    RESTRUCTURE = auto()
    """A large edit, for where no small one will do."""
    TOO_MANY = auto()
    """From here on, the work is costly but no mistake. It is no finding, and since it cannot be
    free, it ranks by the gain from twice the speed."""
    UNEXPLAINED = auto()


def _as_change(change: str | Change) -> Change:
    return Change(change) if isinstance(change, str) else change


@attrs.frozen
class Suggestion:
    """A change that a rule proposes, before the ranking has found out what it would gain."""

    topic: Topic
    cause: str
    """A sentence without its full stop, like `change`."""
    change: Change = attrs.field(converter=_as_change)
    saving: Saving
    predicted: bool = False
    """Whether the saving is that of this very change, and no mere bound."""


def load(name: str) -> ModuleType:
    return import_module(f"{rules.__name__}.{name}")
