"""A choice as a difference against the user's own files."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

from benchlib.editing.launch_lines import LaunchLines, parsed
from benchlib.editing.users_text import NotFound, UsersText, read_exactly
from benchlib.explaining.origins import Places
from benchlib.model.source import whole_line
from benchlib.opencl_c.splices import Splices, spliced
from benchlib.runtime.provenance import USER, origin
from benchlib.tuning.launch import KERNEL, ORIGINAL, Choice, Launch, read_text
from benchlib.tuning.patched import Patched, Reshaping, reshaping_of
from benchlib.tuning.profile import Facts

CONTEXT = 2
"""With more lines, `patch` would refuse the patch for a launch next to one that it has changed."""


class Patch:
    def __init__(self, folder: Path, launch: Launch, facts: Facts, choice: Choice) -> None:
        self._edits = defaultdict[str, list[Splices]](list)
        self._folder, self._choice = folder, choice
        self.has_source = self.has_sizes = False
        """Whether it has all that is to change of those."""
        with suppress(NotFound):
            if isinstance(choice, Patched) and any(choice.splices):
                text = UsersText(read_text(folder / ORIGINAL), launch.name, Places(folder, False))
                self._add(text.file, list(map(text.moved, choice.splices)))
            self.has_source = True
        self.is_whole = self.has_source and choice.options == launch.options
        with suppress(NotFound):
            if self.is_whole or not reshaping_of(choice).local_size:  # Or one name may set both.
                for file, splices in list(_sizes(launch, facts, choice)):
                    self._add(file, [splices])
                self.has_sizes = True
        self.is_whole &= self.has_sizes

    def _add(self, file: str, edits: list[Splices]) -> None:
        if file.endswith(".py"):
            parsed(spliced(read_exactly(file), edits))
        if any(edits):
            self._edits[os.path.realpath(file)] += edits  # `patch` follows no link.

    @property
    def is_for_a_library(self) -> bool:
        return any(origin(file) != USER for file in self._edits)

    @property
    def root(self) -> Path:
        """The folder in which it applies: the current one, if all its files are in there."""
        if all(Path(file).is_relative_to(Path.cwd().resolve()) for file in self._edits):
            return Path.cwd().resolve()
        return Path(os.path.commonpath([os.path.dirname(file) for file in self._edits]))

    def lines(self, context: int = CONTEXT) -> Iterator[str]:
        """With their ends. What is not in the user's files is shown against the folder's copy."""
        if not self.has_source and isinstance(self._choice, Patched):
            old = read_text(self._folder / ORIGINAL)
            yield from _difference(
                f"{self._folder.name}/{KERNEL}", old, self._choice.source, context
            )
        for file, edits in self._edits.items():
            old, name = read_exactly(file), Path(file).relative_to(self.root).as_posix()
            yield from _difference(name, old, spliced(old, edits), context)


def _sizes(launch: Launch, facts: Facts, choice: Choice) -> Iterator[tuple[str, Splices]]:
    """For each line that launches the kernel."""
    is_reshaped, resized = reshaping_of(choice) != Reshaping(), facts.lines_for(choice)
    if not is_reshaped and choice.local_size == launch.local_size:
        return
    is_seen = facts.has_all_lines or not is_reshaped
    is_checked = isinstance(choice, Patched) or not facts.has_other_builds
    if not (resized and is_seen and is_checked):
        raise NotFound
    for line in dict.fromkeys(map(whole_line, facts.kernel.sources) if is_reshaped else resized):
        if line is None or line in facts.unplain_lines:
            raise NotFound
        lines = LaunchLines(read_exactly(line.file), launch)
        splices = lines.splices(line.line, choice, line in resized)
        yield line.file, tuple(splices)


def _difference(name: str, old: str, new: str, context: int) -> Iterator[str]:
    a, b = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    name += "\t" * (" " in name)  # That is how `patch` finds the end of such a name.
    for line in unified_diff(a, b, f"a/{name}", f"b/{name}", n=context):
        yield line if line.endswith("\n") else f"{line}\n"
        if context and not line.endswith("\n"):
            yield "\\ No newline at end of file\n"
