"""The queues as a Gantt chart in SVG, sized for the width of a page."""

from __future__ import annotations

import math
from collections import defaultdict
from html import escape
from itertools import groupby

import attrs

from benchlib.analysis.operations import operations
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command
from benchlib.model.units import count, duration
from benchlib.render import notes, text
from benchlib.render.colours import GREY, STRIPES, Look, looks
from benchlib.render.layout import Panel, Span, lanes, panels, why_empty
from benchlib.render.legend import title

WIDTH = 900
MARGIN = 20
CELL = 7.4
"""About how wide a character is. The viewer's font decides, so there is room to spare."""
LABEL_CELLS = 24
ROW_HEIGHT = 26
FEW = 200
"""Up to this many commands in a lane are each drawn, at least a pixel wide."""
SHORTEST_POOL = 4
"""A lone command must still show, however short it is."""
FAINT = "#59616d"
RULE = "#dde1e6"
_PATTERN = (
    '<pattern id="s{0}" width="5" height="5" patternUnits="userSpaceOnUse" '
    'patternTransform="rotate({0})"><path d="M0 0h5v2H0" fill="#ffffff" opacity="0.4"/></pattern>'
)


def gantt(snapshot: Snapshot) -> str:
    drawn = [panel for panel in panels(snapshot) if panel.queues]
    if not drawn:
        raise BenchlibError(f"cannot draw a Gantt chart of this run: {why_empty(snapshot)}")
    chart = _Chart(snapshot, looks(operations(snapshot)))
    for panel in drawn:
        chart.panel(panel)
    chart.legend()
    chart.footnotes()
    height, elements = math.ceil(chart.y) + MARGIN, "\n".join(chart.elements)
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img"
 viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12">
<title>The queues of {_xml(title(snapshot))}</title>
<rect width="100%" height="100%" fill="#ffffff"/>
<defs>{"".join(map(_PATTERN.format, STRIPES[1:]))}</defs>
{elements}
</svg>
"""


@attrs.frozen
class _Axis:
    left: int
    first_ns: int
    length_ns: int

    def x(self, ns: float) -> float:
        return self.left + (ns - self.first_ns) * (WIDTH - MARGIN - self.left) / self.length_ns

    def ticks(self) -> tuple[str, dict[float, str]]:
        """The unit, and round multiples of it by their positions."""
        units = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns"))
        size, unit = next(pair for pair in units if pair[0] <= self.length_ns)
        power = 10 ** max(len(str(self.length_ns)) - 2, 0)
        step = next(n * power for n in (1, 2, 5, 10) if self.length_ns <= 10 * n * power)
        marks = range(0, self.length_ns + 1, step)
        return unit, {self.x(self.first_ns + ns): f"{ns / size:g}" for ns in marks}


@attrs.define
class _Chart:
    """Draws from the top down."""

    snapshot: Snapshot
    looks: dict[str, Look]
    elements: list[str] = attrs.Factory(list)
    y: float = MARGIN
    pooled: bool = False
    durations_ns: defaultdict[Look, list[int]] = attrs.Factory(lambda: defaultdict(list))
    """Of the commands that are drawn."""

    def write(self, x: float, y: float, words: str, **attributes: str) -> None:
        more = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items())
        self.elements.append(f'<text x="{x:.1f}" y="{y:.1f}"{more}>{_xml(words)}</text>')

    def panel(self, panel: Panel) -> None:
        devices = self.snapshot.devices
        names = {
            key: _fit(devices[key[0]].queues[key[1]].name, LABEL_CELLS) for key in panel.queues
        }
        first = min(row[0].start_ns for row in panel.queues.values())
        last = max(span.end_ns for row in panel.queues.values() for span in row)
        left = MARGIN + 10 + round(CELL * max(map(text.width, names.values())))
        axis = _Axis(left, first, max(last - first, 1))
        unit, ticks = axis.ticks()

        for device, keys in groupby(panel.queues, key=lambda key: key[0]):
            self.write(left, self.y + 10, _fit(devices[device].name, 90), font_weight="bold")
            self.y += 18
            top, behind = self.y, len(self.elements)
            for key in keys:
                self.queue(names[key], lanes(panel.queues[key]), axis)
            rules = "".join(f"M{x:.1f} {top:.1f}V{self.y:.1f}" for x in ticks)
            self.elements.insert(behind, f'<path d="{rules}" stroke="{RULE}"/>')
            self.y += 6

        self.y -= 6
        marks = "".join(f"M{x:.1f} {self.y:.1f}v4" for x in ticks)
        line = f"M{left} {self.y:.1f}H{WIDTH - MARGIN}"
        self.elements.append(f'<path d="{line}{marks}" stroke="{FAINT}"/>')
        for x, label in ticks.items():
            self.write(x, self.y + 17, label, text_anchor="middle")
        caption = f"time since the first command ({unit})"
        self.write((left + WIDTH - MARGIN) / 2, self.y + 35, caption, text_anchor="middle")
        self.y += 50

    def queue(self, name: str, packed: list[list[Span[Command]]], axis: _Axis) -> None:
        height = max(min(ROW_HEIGHT, 4 * ROW_HEIGHT // len(packed)), 2)
        self.y += 5
        self.elements.append(
            f'<rect x="{axis.left}" y="{self.y:.1f}" width="{WIDTH - MARGIN - axis.left}" '
            f'height="{height * len(packed)}" fill="{FAINT}" fill-opacity="0.07"/>'
        )
        self.write(axis.left - 10, self.y + height * len(packed) / 2 + 4, name, text_anchor="end")
        for lane in packed:
            self.lane(lane, axis, height - (len(packed) > 1))
            self.y += height
        self.y += 5

    def lane(self, spans: list[Span[Command]], axis: _Axis, height: int) -> None:
        pixels: dict[int, dict[Look, float]] = defaultdict(lambda: defaultdict(float))
        for span in spans:
            command, left, right = span.item, axis.x(span.start_ns), axis.x(span.end_ns)
            look = self.looks.get(command.name, GREY)
            self.durations_ns[look].append(command.duration_ns)
            if right - left >= 1 or len(spans) <= FEW:
                self.bar(command, look, left, max(right - left, 1), height)
                continue
            edge = int(left) + 1
            pixels[edge - 1][look] += max(min(right, edge) - left, 1e-9)
            if right > edge:
                pixels[edge][look] += right - edge
        self.pooled |= bool(pixels)
        self.pools(pixels, height)

    def pools(self, pixels: dict[int, dict[Look, float]], height: int) -> None:
        """A stack of strokes in each pixel, as high as it is filled. Each colour is one path."""
        strokes = defaultdict(list)
        for x, shares in pixels.items():
            busy, top = sum(shares.values()), self.y + height
            scale = max(height * min(busy, 1), min(height, SHORTEST_POOL)) / busy
            for look, part in sorted(shares.items(), key=lambda pair: pair[0].fill):
                top -= part * scale
                strokes[look].append(f"M{x}.5 {top:.1f}v{part * scale:.1f}")
        for look, parts in strokes.items():
            id = f"p{len(self.elements)}"
            self.elements.append(
                f'<g stroke="{look.fill}"><path id="{id}" d="{"".join(parts)}"/></g>'
                + _stripes(f'use href="#{id}"', look, "stroke")
            )

    def bar(self, command: Command, look: Look, x: float, width: float, height: int) -> None:
        # A hairline parts neighbours of one colour.
        outline = ' stroke="#ffffff" stroke-width="0.5"' if width >= 4 else ""
        shape = f'rect x="{x:.2f}" y="{self.y:.1f}" width="{width:.2f}" height="{height}"'
        self.elements.append(
            f'<{shape} fill="{look.fill}"{outline}><title>{_xml(_fit(command.name, 60))}: '
            f"{duration(command.duration_ns)}</title></rect>{_stripes(shape, look)}"
        )
        name = text.visible(command.name)
        if height >= 16 and width >= CELL * text.width(name) + 8:
            middle = self.y + height / 2 + 4
            self.write(x + width / 2, middle, name, text_anchor="middle", fill=look.ink)

    def legend(self) -> None:
        entries = [
            (_fit(name, 40), f"{duration(sum(times))}, {count(len(times), 'command')}", look)
            for name, look in (*self.looks.items(), ("others", GREY))
            if (times := self.durations_ns[look])
        ]
        width = 16 + CELL * max(text.width(f"{label} {figures}") for label, figures, _ in entries)
        across = int((WIDTH - MARGIN) // width)
        for index, (label, figures, look) in enumerate(entries):
            x = MARGIN + index % across * width
            self.y += 20 if index and not index % across else 0
            shape = f'rect x="{x:.1f}" y="{self.y:.1f}" width="12" height="12"'
            self.elements.append(
                f'<{shape} fill="{look.fill}"/>{_stripes(shape, look)}'
                f'<text x="{x + 17:.1f}" y="{self.y + 10:.1f}">{_xml(label)} '
                f'<tspan dx="3" fill="{FAINT}">{figures}</tspan></text>'
            )
        self.y += 12

    def footnotes(self) -> None:
        sentences = [*notes.caveats(self.snapshot), notes.timeline_caveat(self.snapshot)]
        if self.pooled:
            sentences.append(
                "Commands under a pixel wide are pooled: the height is how much of it they fill."
            )
        lines = [line for one in sentences if one for line in text.wrap(one, 150, "")]
        for number, line in enumerate(lines):
            self.y += 15 if number else 22
            self.write(MARGIN, self.y, line, fill=FAINT, font_size="11")


def _stripes(shape: str, look: Look, paint: str = "fill") -> str:
    """An element to lay over this shape."""
    pattern = f'{paint}="url(#s{look.stripes})"'
    return f'<{shape} {pattern} pointer-events="none"/>' if look.stripes else ""


def _fit(name: str, cells: int) -> str:
    """A name that is too long loses its middle, since names often differ only at the end."""
    name = text.visible(name)
    keep = min(cells, len(name))
    short = name
    while text.width(short) > cells:
        keep -= 1
        short = f"{name[: keep - keep // 2]}…{name[len(name) - keep // 2 :]}"
    return short


def _xml(words: str) -> str:
    return escape(text.visible(words), quote=False)
