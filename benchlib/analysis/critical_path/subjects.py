"""What a run's time can be spent on."""

from __future__ import annotations

from operator import attrgetter
from typing import Literal, NamedTuple, cast

from benchlib.model.source import Source

Role = Literal[
    "running", "calling", "compiling", "waking", "unexplained", "host", "asleep", "processes"
]
"""The last two are sleeps: for no known cause, and until another process is ready."""

_fields_of = attrgetter("file", "line", "column", "end_column")


class Subject(NamedTuple):
    """What some of the run's time was spent on."""

    role: Role
    name: str = ""
    kind: str = ""
    account: str = ""
    source: Source | None = None
    thread: int | None = None
    """Whose host work it is."""


class Phases(NamedTuple):
    """The subjects of one place's commands, waits or builds, by their indices."""

    running: int
    calling: int
    compiling: int
    waking: int
    unexplained: int


class Subjects:
    """Numbers the subjects, so that edges hold only integers."""

    def __init__(self) -> None:
        self.all: list[Subject] = []
        self._indices: dict[Subject, int] = {}
        self._phases: dict[object, Phases] = {}

    def index(self, subject: Subject) -> int:
        if subject not in self._indices:
            self._indices[subject] = len(self.all)
            self.all.append(subject)
        return self._indices[subject]

    def phases(self, name: str, kind: str, account: str, source: Source | None) -> Phases:
        key = name, kind, account, source and _fields_of(source)  # A `Source` compares slowly.
        if (known := self._phases.get(key)) is None:
            roles = cast("tuple[Role, ...]", Phases._fields)
            first = len(self.all)
            self.all += [Subject(role, name, kind, account, source) for role in roles]
            known = self._phases[key] = Phases(*range(first, len(self.all)))
        return known
