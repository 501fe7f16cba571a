"""Tables and sentences for a stream of some width and encoding, as the plain views need them."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from benchlib.render.fit import fit
from benchlib.render.text import encodable, wrap


@attrs.frozen
class Screen:
    """Text is made encodable before it is measured, since "→" is one cell and "->" two."""

    width: int = 80
    encoding: str | None = None

    def table(self, rows: Sequence[Sequence[str]]) -> list[str]:
        return fit([[encodable(cell, self.encoding) for cell in row] for row in rows], self.width)

    def sentence(self, text: str) -> list[str]:
        return wrap(encodable(text, self.encoding), self.width)


PLAIN = Screen()
