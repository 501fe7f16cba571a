"""`benchlib explain`: bills a captured launch to its kernel's lines, and says why it is slow."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Iterable
from pathlib import Path

from benchlib.cli import capture, program
from benchlib.explaining import report
from benchlib.explaining.explanation import Explanation, explain
from benchlib.explaining.origins import Places
from benchlib.explaining.page import Tuning, page
from benchlib.formats.schema import from_json
from benchlib.hardware.isolated import Failure
from benchlib.model.errors import BenchlibError, FormatError
from benchlib.peers import untrusted
from benchlib.render.text import emit, visible
from benchlib.runtime.faults import tell
from benchlib.runtime.portable import command_line
from benchlib.tuning import folders
from benchlib.tuning.answer import subject
from benchlib.tuning.launch import KERNEL, LAUNCH, PAGE, RESULT, plain_file, read_launch, read_text

CANNOT_RUN = 2
TRIED_BY_TUNE = "strided access", "accumulates in memory", "costly math"


def configure(parser: argparse.ArgumentParser) -> None:
    capture.configure(parser)
    parser.usage = f"{parser.usage}\n       %(prog)s FOLDER"
    parser.epilog = f"FOLDER is a launch that was captured before. Its {KERNEL} may be edited."


def execute(arguments: argparse.Namespace) -> int:
    try:
        if folder := _given_folder(arguments):
            return _print(folder, read_launch(folder).name)
        status, launches = capture.capture(arguments)
        for folder, profile in launches.items():
            emit("", sys.stdout)
            status = _print(folder, subject(profile.facts(read_launch(folder)))) or status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _given_folder(arguments: argparse.Namespace) -> Path | None:
    """Python can run a folder too, if that has a `__main__.py`."""
    flag, (first, *others) = program.chosen(arguments)
    path = Path(first)
    folder = path.parent if path.name in (KERNEL, LAUNCH) else path
    if flag != "--" or not folder.is_dir() or (path / "__main__.py").exists():
        return None
    if others or arguments.kernel or arguments.output:
        raise BenchlibError(f"{folder} is a launch's folder, and takes no options or arguments")
    return folder


def _print(folder: Path, name: str) -> int:
    if (found := _explain(folder, name)) is None:
        return CANNOT_RUN
    places = Places(folder, found.setting.choice.edited)
    _emit(report.report(found, name, places))
    if found.findings and found.launch.has_source:
        if any(finding.kind in TRIED_BY_TUNE for finding in found.findings):
            _emit(["", "`benchlib tune` tries the mechanical edits by itself, and gives a patch."])
        commands = (command_line(["benchlib", each, folder]) for each in ("replay", "explain"))
        _emit(["", f"To try a change, edit {folder / KERNEL} and run: {', or '.join(commands)}"])
    _save(folder, name, found, places)
    return 0


def finish_tuning(folder: Path, name: str, found: Explanation | None, is_wanted: bool) -> None:
    """Saves the explanation of the launch as it was captured, and prints it if that is wanted."""
    places = Places(folder, False)
    if is_wanted and (found := found or _explain(folder, name, edited=False)) and found.findings:
        _emit(["", f"Inside {found.launch.name}:", *report.findings(found, places)])
    _save(folder, name, found, places)


def _save(folder: Path, name: str, found: Explanation | None, places: Places) -> None:
    said = Tuning() if found and found.setting.choice.edited else _said_by_tune(folder)
    figures = found and report.as_json(found, places)
    folders.add_explanation(folder, figures, page(name, found, places, said))
    _emit([f"The page for {name.partition(' ')[0]} is {folder / PAGE}"])


def _said_by_tune(folder: Path) -> Tuning:
    """Nothing, unless it has run here. An older release did not save its words."""
    if not (folder / RESULT).exists():
        return Tuning()
    try:
        with untrusted.reading(folder / RESULT):
            result = untrusted.parse_json(read_text(plain_file(folder, RESULT)))
            given = untrusted.expect(dict, result).get("said")
            said: Tuning = Tuning() if given is None else from_json(Tuning, given)
            return said
    except FormatError as error:
        tell(f"the page lacks what tune found: {error}")
        return Tuning()


def _explain(folder: Path, name: str, edited: bool = True) -> Explanation | None:
    capture.show_progress(f"Explaining {name}")
    try:
        return explain(folder, edited=edited)
    except Failure as failure:
        tell("\n".join(map(visible, f"{name} cannot run: {failure}".splitlines())))
        return None
    finally:
        capture.show_progress("")


def _emit(lines: Iterable[str]) -> None:
    emit("\n".join(map(visible, lines)), sys.stdout)
