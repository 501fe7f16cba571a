"""An explanation in words, and as explain.json."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor.words import listed
from benchlib.explaining import functions
from benchlib.explaining.explanation import Explanation
from benchlib.explaining.lines import Line
from benchlib.explaining.origins import Places
from benchlib.model.units import duration, scaled, share
from benchlib.render.text import pad, place, visible, width, wrap

MOST_LINES, LEAST_SHARE = 8, 0.03
"""A line without a finding is shown if it has this share of the bytes, or four times that
of the work."""
CELLS = 100


def report(found: Explanation, subject: str, places: Places) -> Iterator[str]:
    for sentence in summary(found, subject):
        yield from wrap(visible(sentence), CELLS)
    if found.lines:
        yield ""
        yield from _table(found, places)
    yield ""
    yield from findings(found, places)
    if not found.findings and not found.refusal:
        yield from wrap(nothing_found(found), CELLS)


def nothing_found(found: Explanation) -> str:
    """Where a kernel waits for two things at once, taking away either gains nothing."""
    if found.suspected[1:] and found.limit_ns and 2 * found.limit_ns < found.duration_ns:
        return (
            f"It has {listed(found.suspected)}. None costs much alone, but they may hide each "
            "other. `benchlib tune` tries edits together."
        )
    return "No known cause of slowness was found on this device."


def summary(found: Explanation, subject: str) -> list[str]:
    """`subject` names the kernel and its launch."""
    setting = found.setting
    items, group = (
        "×".join(f"{n:,}" for n in s) for s in (setting.choice.global_size, setting.group)
    )
    chosen = "" if setting.choice.local_size else ", as the driver chooses"
    noun = "work items" if setting.items > 1 else "work item"
    lead = f"{subject} takes {duration(found.duration_ns)}, for {items} {noun} in groups of"
    return [f"{lead} {group}{chosen}.", *_limit(found), *_functions(found), *_caveats(found)]


def findings(found: Explanation, places: Places) -> Iterator[str]:
    for number, finding in enumerate(found.findings, 1):
        where = listed(place(places.of(line)) for line in finding.lines)
        title = finding.kind.capitalize() + (where and f" at {where}")
        yield from wrap(visible(f"{number}. {title}. {finding.text}"), CELLS, "   ")


def _limit(found: Explanation) -> Iterator[str]:
    if not found.limit_ns:
        return
    size, limit = scaled(found.moved_bytes, "B"), duration(found.limit_ns)
    rate = scaled(found.moved_bytes / found.limit_ns * 1e9, "B/s")
    if found.refusal:
        yield f"Its buffers hold {size}. Reading them once takes {limit} ({rate})."
    else:
        near = share(min(found.limit_ns, found.duration_ns), found.duration_ns)
        yield f"It runs at {near} of the memory's limit: moving its {size} takes {limit} ({rate})."


def _functions(found: Explanation) -> Iterator[str]:
    names, part = found.functions or ("", 0)
    if part >= functions.LEAST_SHARE:
        yield f"Its calls of {names} take up to {share(min(part, 0.99), 1)} of its time."


def _caveats(found: Explanation) -> Iterator[str]:
    baseline = found.baseline
    if not baseline.is_own_device:
        yield f"This ran on {baseline.device}. It was captured on {found.launch.device}."
    elif found.setting.choice.edited and baseline.from_program and not baseline.is_erratic:
        yield f"The edit changes the results. In the program, {baseline.from_program}."
    if found.refusal:
        yield f"It is not billed to its lines, since {found.refusal}."
    if baseline.is_erratic:
        yield f"It may have a race: from one run to the next, {baseline.noise}."
    elif found.traced_difference:
        yield f"The counts are from a run in which {found.traced_difference}."


def _table(found: Explanation, places: Places) -> Iterator[str]:
    shown, source = _shown(found), found.setting.source.split("\n")
    cells = [cells_of(line, found, places) for line in shown]
    titles = [title for title in cells[0] if any(row[title] for row in cells)]
    widths = {title: max(len(title), *(width(row[title]) for row in cells)) for title in titles}

    def joined(row: dict[str, str]) -> str:
        return "  ".join(pad(row[t], widths[t], right=t != "line") for t in titles).rstrip()

    yield joined({title: title for title in titles})
    for line, row in zip(shown, cells, strict=True):
        yield joined(row)
        text = visible(" ".join(source[line.line - 1].split()))
        yield f"    {text if len(text) <= CELLS - 4 else text[: CELLS - 5] + '…'}"


def _shown(found: Explanation) -> list[Line]:
    def moved(line: Line) -> int:
        return line.loaded_bytes + line.stored_bytes

    all_bytes = sum(map(moved, found.lines)) or 1
    operations = sum(line.operations for line in found.lines) or 1
    named = {line for finding in found.findings for line in finding.lines[:2]}
    weights = {
        line: max(moved(line) / all_bytes, line.operations / operations / 4) + (line.line in named)
        for line in found.lines
    }
    chosen = [line for line in found.lines if weights[line] >= LEAST_SHARE or line.stored_bytes]
    chosen = sorted(chosen or found.lines, key=weights.__getitem__, reverse=True)[:MOST_LINES]
    return sorted(chosen, key=lambda line: line.line)


def cells_of(line: Line, found: Explanation, places: Places) -> dict[str, str]:
    everyone = line.work_items >= 0.995 * found.setting.items
    stride = "" if line.stride_bytes is None else f"{line.stride_bytes:,} B"
    return {
        "line": place(places.of(line.line)),
        "runs": f"{line.runs:,}"
        if line.runs < 10**6
        else f"{line.runs:.1e}".replace("+0", "").replace("+", ""),
        "items": "" if everyone else share(line.work_items, found.setting.items),
        "loaded": scaled(line.loaded_bytes, "B") if line.loaded_bytes else "",
        "stored": scaled(line.stored_bytes, "B") if line.stored_bytes else "",
        "local": scaled(line.local_bytes, "B") if line.local_bytes else "",
        "stride": "irregular" if line.is_irregular else stride,
        "reuse": f"{line.reuse:,.0f}×" if line.reuse and line.reuse >= 1.5 else "",
    }


def as_json(found: Explanation, places: Places) -> dict[str, object]:
    return {
        "kernel": found.launch.name,
        "device": found.baseline.device,
        "duration_ns": round(found.duration_ns),
        "moved_bytes": found.moved_bytes,
        "limit_ns": found.limit_ns and round(found.limit_ns),
        "refusal": found.refusal,
        "lines": [
            attrs.asdict(line, filter=attrs.filters.exclude("operations"))
            | {"origin": str(places.of(line.line))}
            for line in found.lines
        ],
        "findings": [finding._asdict() for finding in found.findings],
    }
