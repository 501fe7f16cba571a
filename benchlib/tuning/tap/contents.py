"""Saves what buffers hold. What has not changed since it was last saved is only linked."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchlib.tuning import launch
from benchlib.tuning.tap.arguments import Span


class Contents:
    def __init__(self) -> None:
        self._latest: dict[tuple[int, int, int], tuple[Path, bool]] = {}
        """For each range of a buffer, its latest file, and whether that holds only zeros."""

    def save(self, path: Path, span: Span, queue: Any) -> bool:
        """Returns whether it holds only zeros."""
        key = span[0].owner, span[0].start, span.size
        with suppress(KeyError, FileNotFoundError):
            earlier, is_zero = self._latest[key]
            if holds(earlier, span, queue) and _link(earlier, path):
                self._latest[key] = path, is_zero
                return is_zero
        is_zero = True
        with launch.create(path) as file:
            for chunk in span.chunks(queue):
                file.write(chunk)
                is_zero = is_zero and chunk == bytes(len(chunk))
        self._latest[key] = path, is_zero
        return is_zero


def holds(path: Path, span: Span, queue: Any) -> bool:
    with open(path, "rb") as file:
        return all(file.read(len(chunk)) == chunk for chunk in span.chunks(queue))


def _link(earlier: Path, path: Path) -> bool:
    """Not every file system can."""
    with suppress(OSError):
        os.link(earlier, path)
    return path.exists()
