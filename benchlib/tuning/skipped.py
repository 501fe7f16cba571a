"""The launches that the tap only counted, in a program with too many to record them all."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchlib.tuning.launch import Size


class Skipped(NamedTuple):
    """Those of one kernel at one pair of sizes."""

    name: str
    program: str | None
    global_size: Size
    local_size: Size | None
    launches: int
    device_ns: int
    """An estimate, from the launches before and after them."""


def write(notes: Path, process: str, skipped: Iterable[Skipped]) -> None:
    (unfinished := notes / f"{process}.tmp").write_text(json.dumps([*skipped]), encoding="ascii")
    unfinished.replace(notes / f"{process}.skipped")


def read(notes: Path) -> list[Skipped] | None:
    """Of all processes. None if each has recorded all its calls."""
    files = list(notes.glob("*.skipped"))
    found = [
        Skipped(name, program, tuple(whole), local and tuple(local), *figures)
        for file in files
        for name, program, whole, local, *figures in json.loads(file.read_bytes())
    ]
    return found if files else None
