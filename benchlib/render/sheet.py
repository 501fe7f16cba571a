"""Lays out named rows of figures within a width, without ever cutting a name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from benchlib.render.text import MIN_NAME_CELLS, encodable, pad, visible, width, wrap

_BOLD, _DIM, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[0m"


@attrs.frozen
class Line:
    name: str
    cells: Mapping[str, str]
    branch: str = ""
    trunk: str = ""
    remarks: Sequence[str] = ()
    """Phrases for the empty columns between the first and the last, the most important first."""
    minor: bool = False


@attrs.frozen
class Sheet:
    cells: int
    color: bool
    encoding: str | None

    def lay_out(self, headers: Sequence[str], lines: Sequence[Line]) -> list[str]:
        """Columns that are empty throughout are left out."""
        rows = [{h: self._safe(cell) for h, cell in line.cells.items() if cell} for line in lines]
        widths = {
            header: max(len(header), *(width(row.get(header, "")) for row in rows))
            for header in headers
            if any(header in row for row in rows)
        }
        room = max(self.cells - sum(2 + cells for cells in widths.values()), MIN_NAME_CELLS)
        names = [self._safe(self._indent(line.branch) + visible(line.name)) for line in lines]
        first = max(width(name) for name in ("account", *names) if width(name) <= room)
        if any(width(name) > room for name in names):
            first = room

        heading = pad("account", first) + self._figures({h: h for h in widths}, widths, [])
        text = [self._styled(heading, _BOLD)]
        for line, name, row in zip(lines, names, rows, strict=True):
            trunk = self._safe(self._indent(line.trunk))
            remarks = [self._safe(remark) for remark in line.remarks]
            figures = self._figures(row, widths, remarks)
            # A long name may run on into blank columns. Past those, it gets lines of its own.
            free = first + len(figures) - len(figures.lstrip()) - 2
            above = wrap(name, self.cells, trunk) if width(name) > max(free, first) else []
            label = trunk[:first] if above else name
            last = pad(label, max(free, first)) + figures[max(free - first, 0) :]
            below = [part for r in remarks for part in wrap(f"{trunk}  {r}", self.cells, trunk)]
            style = _DIM if line.minor else ""
            text += [self._styled(part, style) for part in (*above, last, *below)]
        return text

    def paragraph(self, sentence: str) -> list[str]:
        return wrap(self._safe(sentence), self.cells)

    def _figures(
        self, row: Mapping[str, str], widths: Mapping[str, int], remarks: list[str]
    ) -> str:
        """Takes from `remarks` those that it finds room for."""
        cells = ["  " + pad(row.get(h, ""), cells, right=True) for h, cells in widths.items()]
        blank = [i for i, cell in enumerate(cells) if not cell.strip()]
        run = [i for offset, i in enumerate(blank) if i == blank[0] + offset]
        room, taken = sum(len(cells[i]) for i in run), ""
        while remarks and width(longer := f"{taken}{',' if taken else ' '} {remarks[0]}") <= room:
            taken = longer
            del remarks[0]
        if taken:
            cells[run[0] : run[-1] + 1] = [pad(taken, room, right=True)]
        return "".join(cells)

    def _indent(self, lines: str) -> str:
        most = self.cells // 3
        return lines if len(lines) <= most else "…" + lines[-most:]

    def _safe(self, text: str) -> str:
        return encodable(text, self.encoding)

    def _styled(self, text: str, style: str) -> str:
        return f"{style}{text.rstrip()}{_PLAIN}" if self.color and style else text.rstrip()
