"""IPython's cells, which go by their numbers and not by the temporary files that they run as."""

from __future__ import annotations

import linecache
import os
import sys
from typing import Any

from benchlib.runtime import texts

magic_cells: dict[str, int] = {}
"""By file, the number of each cell that `%%benchlib` has run. The history lacks their code."""


def shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def history() -> list[str]:
    """The code of each cell so far, at its number."""
    return getattr(getattr(shell(), "history_manager", None), "input_hist_parsed", [])


def shown_as(file: str) -> str:
    """Such as "In[2]" for a cell, whose text is then kept under that name. Otherwise `file`."""
    entry = linecache.cache.get(file, ())
    # Text that is from no file has no date, except in IPython 7.
    if len(entry) != 4 or (entry[1] is not None and os.path.exists(file)):
        return file
    lines, cells = entry[2], history()
    code = "".join(lines).strip()
    latest_first = (at for at in reversed(range(len(cells))) if cells[at].strip() == code)
    if (number := magic_cells.get(file, next(latest_first, None))) is None:
        return file
    texts.copies[name := f"In[{number}]"] = texts.Copy(0, 0, lines)
    return name
