"""A kernel's page: its source with each line's figures and findings, its roofline and its patch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

import attrs

from benchlib.explaining import report
from benchlib.explaining.explanation import Explanation
from benchlib.explaining.origins import Places
from benchlib.model.units import scaled
from benchlib.render.html import assembled
from benchlib.render.text import place, visible

NEAR_LINES, MOST_LINES = 4, 3_000
"""Lines that are further than the first from any that ran are left out."""


@attrs.frozen
class Tuning:
    """What `tune` has said."""

    sentences: tuple[str, ...] = ()
    difference: tuple[str, ...] = ()


def page(subject: str, found: Explanation | None, places: Places, tuning: Tuning) -> str:
    """`subject` names the kernel and its launch."""
    first, *others = report.summary(found, subject) if found else [_NO_TIME]
    if found and not (found.findings or found.refusal or tuning.difference):
        others.append(report.nothing_found(found))
    parts = {
        "title": _text(subject),
        "device": _text(found.baseline.device if found else ""),
        "lead": _text(first),
        "summary": _items(others),
        "findings": "".join(_links(found, places)) if found else "",
        "answer": _items(tuning.sentences[:1]),
        "difference": "".join(map(_changed_line, tuning.difference)),
        "notes": _items(tuning.sentences[1:]),
        "listing": "".join(_listing(found, places)) if found and found.setting.source else "",
    }
    data = {"roofline": found and _roofline(found)}
    return assembled("kernel", parts, data, ("common", "roofline", "kernel"), _STYLES)


_NO_TIME = "There was no time to explain it. `benchlib explain` on this folder adds that."
_STYLES = "page", "charts", "kernel"


def _text(text: str) -> str:
    return escape(visible(text.expandtabs(4)))


def _items(sentences: Sequence[str]) -> str:
    return "".join(f"<li><p>{_text(each)}</p></li>" for each in sentences)


def _changed_line(line: str) -> str:
    looks = {"+": "added", "-": "removed"}
    look = "place" if line.startswith(("--- a/", "+++ b/", "@@")) else looks.get(line[:1], "")
    return f'<span class="{look}">{_text(line)}</span>'


def _links(found: Explanation, places: Places) -> Iterator[str]:
    """A finding without a line is told here in full."""
    for number, each in enumerate(found.findings, 1):
        title = f"{number}. {each.kind.capitalize()}"
        if each.lines:
            where = _text(place(places.of(each.lines[0])))
            yield f'<li><a href="#finding-{number}">{title} at {where}</a></li>'
        else:
            yield f"<li><p><b>{title}.</b> {_text(each.text)}</p></li>"


def _listing(found: Explanation, places: Places) -> Iterator[str]:
    source, ran = (
        found.setting.source.rstrip().split("\n"),
        {each.line: each for each in found.lines},
    )
    cells = {number: report.cells_of(line, found, places) for number, line in ran.items()}
    titles = list(dict.fromkeys(title for row in cells.values() for title in row))[1:]
    titles = [title for title in titles if any(row[title] for row in cells.values())]
    moved = {number: line.loaded_bytes + line.stored_bytes for number, line in ran.items()}
    named = {number for each in found.findings for number in each.lines}
    near = {n + step for n in {*ran, *named} for step in range(-NEAR_LINES, NEAR_LINES + 1)}
    shown = [n for n in range(1, len(source) + 1) if n in near or not ran][:MOST_LINES]

    heads = "".join(f"<th>{title}</th>" for title in titles)
    yield f"<tr><th>line</th>{heads}<th>source</th></tr>"
    wide = f'colspan="{len(titles) + 2}"'
    for before, number in zip([shown[0] - 1, *shown] if shown else [], shown, strict=False):
        if number > before + 1:
            yield f'<tr class="gap"><td {wide}>⋯</td></tr>'
        row, heat = (
            cells.get(number, {}),
            moved.get(number, 0) / (max(moved.values(), default=0) or 1),
        )
        figures = "".join(f'<td data-title="{t}">{_text(row.get(t, ""))}</td>' for t in titles)
        yield (
            f'<tr class="{"named" * (number in named)}" style="--part:{heat:.2f}">'
            f"<th>{_text(place(places.of(number)))}</th>{figures}"
            f"<td><code>{_text(source[number - 1])}</code></td></tr>"
        )
        for rank, each in enumerate(found.findings, 1):
            if each.lines[:1] == [number]:
                told = f"<b>{rank}. {each.kind.capitalize()}.</b> {_text(each.text)}"
                yield f'<tr class="finding" id="finding-{rank}"><td {wide}>{told}</td></tr>'


def _roofline(found: Explanation) -> dict[str, object] | None:
    """As roofline.js takes it."""
    if (roofs := found.roofline) is None:
        return None
    rate, bandwidth = (
        roofs.flops * 1e9 / found.duration_ns,
        found.moved_bytes * 1e9 / roofs.moving_ns,
    )
    label = f"{visible(found.launch.name)}, {scaled(rate, 'FLOP/s')}"
    words = f"Roofs: moving its bytes {scaled(bandwidth, 'B/s')}, "
    words += f"{'double' if roofs.is_double else 'single'} {scaled(roofs.peak_flops, 'FLOP/s')}"
    point = {"label": label, "intensity": roofs.flops / found.moved_bytes, "rate": rate}
    return {"points": [point], "bandwidth": bandwidth, "peaks": [roofs.peak_flops], "words": words}
