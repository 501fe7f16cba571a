"""cf4ocl's export: a line of `queue⇥start⇥end⇥name` for each event, in integer ns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from benchlib.model.errors import BenchlibError, FormatError
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command
from benchlib.peers.imported import assemble, identify
from benchlib.render.text import visible

MAX_LINE = 100_000
SAMPLE_LINES = 20
"""The separator is chosen on this many lines, and the first event must be among them."""

WRAPPED = 3 << 62
"""No clock reads this much. A stamp that does went below zero as cf4ocl subtracted the first."""
LATE_START_NS = 10**9
"""A file whose events begin this late has the clock's own readings, and 0 is not among them."""

_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_BETWEEN_NUMBERS = re.compile(r"""\d["']?([^\w"']+)(?=["']?\d)""")
_STAMP = re.compile(r"[0-9]{1,20}(\.00?)?|[0-9]\.([0-9]{1,19})[eE]\+?([0-9]{1,2})")
_NUMBER = re.compile(r"[-+−(]?([\d.,' \xa0\u202f]*\d(e[-+]?\d+)?|nan|inf(inity)?)\)?", re.I)
"""Whatever was meant as a stamp, so that a wrong one is named rather than taken for a name."""
_QUOTED = r'"(?:[^"]|"")*"'
_DELIMITED = re.compile(r"""(["'`|])(.*)\1""")
"""A name between quotes, or between other delimiters that cf4ocl was given."""
_FORMULA = re.compile(r"""[' "]*[-=+@]""")
"""What a spreadsheet would run, unless an apostrophe comes first."""


class Row(NamedTuple):
    start_ns: int
    end_ns: int
    queue: str
    name: str


def dumps(
    snapshot: Snapshot,
    *,
    separator: str = "\t",
    newline: str = "\n",
    queue_delimiter: str = "",
    name_delimiter: str = "",
    zero_start: bool = True,
) -> str:
    if not separator or not newline:
        raise BenchlibError("neither the separator nor the newline of a cf4ocl file can be empty")
    rows = sorted(_rows_of(snapshot))
    if not rows:
        raise BenchlibError("the cf4ocl format needs commands with stamps, and this run has none")
    zero = rows[0].start_ns if zero_start else min(rows[0].start_ns, 0)

    @cache
    def field(name: str, delimiter: str) -> str:
        text = f"'{visible(name)}" if _FORMULA.match(name) else visible(name)
        is_plain = text and {'"', *_bare(separator)}.isdisjoint(text)
        if not delimiter and not (is_plain and _undelimited(text) == text):
            delimiter = '"'  # Else it would not be read back as it is.
        return delimiter + text.replace(delimiter, delimiter * 2) + delimiter

    return "".join(
        f"{field(queue, queue_delimiter)}{separator}{start - zero}{separator}{end - zero}"
        f"{separator}{field(name, name_delimiter)}{newline}"
        for start, end, queue, name in rows
    )


def _rows_of(snapshot: Snapshot) -> Iterator[Row]:
    """The stamped commands. There is one time axis, so several devices go on the host's clock."""
    several = len({command.device for command in snapshot.timeline.commands}) > 1
    for command in snapshot.timeline.commands:
        if (start := command.start_ns) is not None:
            device = snapshot.devices[command.device]
            queue = device.queues[command.queue].name
            if several:
                queue = f"{queue} (device {command.device})"
                start = device.clock.to_host(start) if device.clock else start
            yield Row(start, start + command.duration_ns, queue, command.name)


def read(text: str) -> Snapshot | None:
    """The run in an export, or None if no line near the top looks like an event."""
    separator = _separator([line for _, line in islice(_lines(text), SAMPLE_LINES)])
    if separator is None:
        return None
    rows = sorted(_read_rows(text, separator))
    first = next((row.start_ns for row in rows if 0 < row.end_ns < WRAPPED), 0)
    # Some drivers stamp a barrier with zeros.
    true_stamps = range(1 if first > LATE_START_NS else 0, WRAPPED)
    unstamped = [row.name for row in rows if row.end_ns not in true_stamps]
    rows = [row for row in rows if row.end_ns in true_stamps]
    queues = {queue: i for i, queue in enumerate(dict.fromkeys(row.queue for row in rows))}
    commands = []
    for start, end, queue, name in rows:
        kind, type = identify(name)
        commands.append(
            Command(
                name, kind, end - start, type=type, queue=queues[queue], start_ns=start, end_ns=end
            )
        )
    del rows
    return assemble(commands, queues, unstamped=unstamped)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, match in enumerate(_LINE.finditer(text), 1):
        line = match[1]
        if len(line) > MAX_LINE:
            raise FormatError(f"line {number} is longer than the limit of {MAX_LINE:,} characters")
        if line.strip():
            yield number, line


def _bare(separator: str) -> str:
    return separator.strip(" ") or " "


def _separator(sample: list[str]) -> str | None:
    """The separator that makes events of the most lines, since a title can hold numbers too."""
    found = (_bare(s) for line in reversed(sample) for s in _BETWEEN_NUMBERS.findall(line)[:9])
    votes = {
        separator: sum(bool(_stamps_at(_cells(line, separator))) for line in sample)
        for separator in ("\t", ";", ",", *found)
    }
    best = max(votes, key=votes.__getitem__)
    return best if votes[best] else None


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells that are not empty, still in their quotes.

    `csv` takes no separator of several characters, and does not tell which cells were quoted.
    """
    if '"' not in line:  # As most are, and this is several times as fast.
        return list(filter(str.strip, line.split(separator)))
    gap = re.escape(separator)
    found = re.findall(f"{gap} *({_QUOTED} *|.*?)(?={gap}|$)", separator + line)
    cells = list(filter(str.strip, found))
    return cells if len(cells) == 4 else [cell for cell in cells if cell.strip() != '""']


def _unquoted(cell: str) -> str:
    return _undelimited(cell).strip('"').strip()


def _stamps_at(cells: list[str]) -> list[int]:
    """The index of each cell that could be the start: the first of two numbers between names."""
    is_number = [_NUMBER.fullmatch(_unquoted(cell)) for cell in cells[1:-1]]
    return [at for at, pair in enumerate(pairwise(is_number), 1) if all(pair)]


def _read_rows(text: str, separator: str) -> Iterator[Row]:
    name_of = cache(_name)  # The rows then share their strings.
    begun = False
    for number, line in _lines(text):
        try:
            cells = _cells(line, separator)
            plain = len(cells) == 4 and cells[1].isdigit() and cells[2].isdigit()
            if not (places := [1] if plain else _stamps_at(cells)):
                _check_is_no_event(line, cells, separator, begun)
                continue
            if len(places) > 1:
                raise FormatError(
                    "cannot tell which numbers are the start and the end. "
                    "Keep only queue, start, end and name, and put quotes around the names."
                )
            if separator == "\t" and len(cells) > 4:
                raise FormatError("has more columns than queue, start, end and name")
            (at,), begun = places, True
            start, end = _stamp(cells[at], "start"), _stamp(cells[at + 1], "end")
            if end < start:
                raise FormatError(f"the end, {end}, is before the start, {start}")
            # cf4ocl does not quote a name that holds the separator.
            queue, name = separator.join(cells[:at]), separator.join(cells[at + 2 :])
            yield Row(start, end, name_of(queue), name_of(name))
        except FormatError as error:
            raise FormatError(f"line {number}: {error}") from None


def _check_is_no_event(line: str, cells: list[str], separator: str, begun: bool) -> None:
    """A line without stamps must be empty, a comment, or a title or header at the top."""
    words = [_unquoted(cell).lower() for cell in cells]
    if not any(words) or words[0].startswith("#"):
        return
    has_stamp = separator != " " and any(map(_NUMBER.fullmatch, words[1:-1][:2]))
    if begun or has_stamp or any(map(_has_open_quote, cells)):
        raise FormatError(f"should be a queue, a start, an end and a name, not {line[:80]!r}")
    if len(words) == 4 and ("queue" in words[3] or words[2].startswith("dur")):
        raise FormatError("the columns should be queue, start, end and name, in that order")


def _undelimited(cell: str) -> str:
    name = cell.strip()
    delimited = _DELIMITED.fullmatch(name)
    return delimited[2].replace(name[0] * 2, name[0]) if delimited else name


def _has_open_quote(cell: str) -> bool:
    return cell.lstrip().startswith('"') and cell.count('"') % 2 == 1


def _name(cell: str) -> str:
    if _has_open_quote(cell):
        raise FormatError(f"the quotes of {_unquoted(cell)[:80]!r} are not closed")
    name = _undelimited(cell)
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name


def _stamp(cell: str, what: str) -> int:
    """A cell as ns. Scientific notation is refused unless every digit is there."""
    stamp = _STAMP.fullmatch(_unquoted(cell))
    if not stamp or len(stamp[2] or "") != int(stamp[3] or 0):
        raise FormatError(
            f"the {what} should be a whole number of nanoseconds in at most 20 plain digits, "
            f"not {_unquoted(cell)[:40]!r}"
        )
    return int(cell if cell.isdigit() else Decimal(stamp[0]))
