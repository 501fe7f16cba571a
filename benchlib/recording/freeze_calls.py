"""Joins sampled host time to the exact figures of each call site, as calls and lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from benchlib.model.calls import Call, Line, cost_ns, pool_enqueued, pool_lines
from benchlib.model.frozen import FrozenDict
from benchlib.model.source import Source
from benchlib.recording.recording import Recording
from benchlib.recording.totals import Cost
from benchlib.runtime import texts

LINES_WITH_TEXT, LINES_WITH_MOMENTS = 200, 50
MAX_TEXT = 200

_Amounts = defaultdict[Any, defaultdict[str, list[Any]]]
"""For each call or line, what its sites add to each field."""


def calls_and_lines(
    recording: Recording, costs: Iterable[Cost]
) -> tuple[tuple[Call, ...], tuple[Line, ...], FrozenDict[str, str]]:
    """They, and the digests of the files from which the lines' text comes."""
    by_call: _Amounts = defaultdict(lambda: defaultdict(list))
    by_site: _Amounts = defaultdict(lambda: defaultdict(list))
    for account, site, field, amount in costs:
        by_site[site][field].append(amount)
        if field != "inside":
            by_call[site.path, account, site.file, site.first_line, site.files][field].append(
                amount
            )

    def figures(amounts: dict[str, list[Any]]) -> dict[str, Any]:
        sums = {field: _total(field, each) for field, each in amounts.items()}
        return {"host_ns": 0} | sums if recording.options.sample else sums

    calls = tuple(Call(*key, **figures(by_call[key])) for key in sorted(by_call))
    lines = []
    for site, amounts in by_site.items():
        file, line = (site.source.file, site.source.line) if site.source else (site.file, 0)
        lines.append(Line(file, line, site.path[-1] if site.path else "", **figures(amounts)))
    ran: dict[str, list[str]] = {}
    detailed = tuple(_with_details(recording, pool_lines(lines), ran))
    return calls, detailed, FrozenDict({f: texts.digest(ran[f]) for f in sorted(ran) if ran[f]})


def _total(field: str, amounts: list[Any]) -> Any:
    if isinstance(amounts[0], int):
        return sum(amounts)
    return pool_enqueued(amounts) if field == "operations" and amounts[1:] else tuple(amounts)


def _with_details(
    recording: Recording, lines: tuple[Line, ...], ran: dict[str, list[str]]
) -> Iterator[Line]:
    """Fills `ran` with the text of the files that it reads."""
    costliest = sorted(lines, key=lambda line: (cost_ns(line), line.idle_ns), reverse=True)
    ranks = {id(line): rank for rank, line in enumerate(costliest[:LINES_WITH_TEXT])}
    for line in lines:
        if (rank := ranks.get(id(line))) is not None:
            if line.file not in ran:
                ran[line.file] = texts.lines_at(line.file, recording.date)
            text = "".join(ran[line.file][line.line - 1 : line.line]).strip()[:MAX_TEXT]
            moments = recording.samples and recording.samples.moments.get(
                (Source(line.file, line.line), line.function)
            )
            kept = tuple(moments.kept) if moments and rank < LINES_WITH_MOMENTS else ()
            line = attrs.evolve(line, text=text or None, moments=kept)
        yield line
