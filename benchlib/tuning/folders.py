"""Where captured launches go. `tune` replaces only its own files, and none that was edited."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from benchlib.model.errors import BenchlibError, FormatError
from benchlib.runtime import scratch
from benchlib.runtime.children import start_python
from benchlib.tuning import launch
from benchlib.tuning.launch import (
    BINARY,
    EXPLANATION,
    INEXACT,
    KERNEL,
    LAUNCH,
    ORIGINAL,
    ORIGINS,
    OTHERS,
    PAGE,
    PATCH,
    RESULT,
    TUNED,
)

_WRITTEN = "written.json"
"""The size and the date of each file, as `tune` left it."""
_SOURCES = KERNEL, ORIGINAL, BINARY
_NAMES = *_SOURCES, LAUNCH, ORIGINS, RESULT, EXPLANATION, TUNED, INEXACT, PATCH, PAGE
_SIGNS = {
    EXPLANATION: ('"kernel":', '"lines":', '"findings":'),
    PAGE: ('<meta name="generator" content="benchlib">',),
}
_NUMBERED = f"{OTHERS}/[0-9][0-9][0-9]"
_DATA = re.compile(r"memory\d+\.(before|after)\.bin")
_JANITOR = """import os, shutil, sys, time
os.read(0, 1)
for step in os.rename, lambda _, renamed: shutil.rmtree(renamed):  # The program can add no more.
    for _ in range(100):
        try:
            step(sys.argv[1], sys.argv[1] + "_")
            break
        except PermissionError:  # On Windows, until the program's files are closed.
            time.sleep(0.05)
"""
_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
"""No folder can have such a name on Windows."""
_claimed: dict[Path, int] = {}
"""The folders that this process is filling, each with the descriptor that locks it."""


@contextmanager
def temporary(parent: Path | None = None) -> Iterator[Path]:
    """A folder that only its owner can read. Another process deletes it, also if we are killed."""
    folder = Path(tempfile.mkdtemp(prefix=scratch.prefix(), dir=parent)).absolute()
    scratch.clear_abandoned(str(folder.parent))
    words = ["-I", "-S", "-c", _JANITOR, str(folder)]
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with start_python(words, os.environ, apart=True, stdin=pipe, stdout=nothing, stderr=nothing):
        yield folder


def in_the_way(folder: Path) -> Path | None:
    """A file of the user's that a new launch would replace."""
    if folder.is_symlink() and not folder.is_dir():
        return folder
    if not folder.is_dir():
        return folder if folder.exists() else None
    written = _written(folder)
    changed = (folder / name for name, now in _stamps(folder).items() if written.get(name) != now)
    is_foreign = not written and (folder / _WRITTEN).exists()
    return next(changed, folder / _WRITTEN if is_foreign else None)


def claim(folder: Path) -> bool:
    """Takes a folder until its result is added, unless another `tune` has it or it holds work."""
    if in_the_way(folder):
        return False
    if folder not in _claimed:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (descriptor := _lock(folder)) is None:
            return False
        _claimed[folder] = descriptor
    return True


def _lock(folder: Path) -> int | None:
    """A descriptor that holds the folder until it is closed. None if another process has one."""
    if sys.platform == "win32":
        with suppress(FileExistsError):
            return os.open(folder / ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:  # Its file system has no locks.
        pass
    return descriptor


def free_folder(parent: Path, name: str) -> Path:
    """Claims a folder for this kernel's launch."""
    stem = name[:100]  # tinygrad's names can be longer than a file's.
    names = (f"{stem}-{n}" if n > 1 or _DEVICE.fullmatch(stem) else stem for n in count(1))
    folders = (parent / name for name in names if parent / name not in _claimed)
    return next(folder for folder in folders if not folder.is_symlink() and claim(folder))


def install(staged: list[Path], folder: Path) -> None:
    """Moves launches into a folder in which nothing is in the way. The first is the main one."""
    for name in _stamps(folder) if folder.exists() else ():
        (folder / name).unlink()
    for other in [*folder.glob(_NUMBERED), folder / OTHERS]:
        with suppress(OSError):  # The user has put something there.
            other.rmdir()
    for number, source in enumerate(staged):
        target = folder / OTHERS / f"{number:03}" if number else folder
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in source.iterdir():
            if not number or file.name not in _SOURCES:
                shutil.move(file, target)
    _note_written(folder, _stamps(folder))


def add_result(folder: Path, result: dict[str, object], texts: dict[str, str]) -> None:
    """`texts` go by the names of their files."""
    _add(folder, {RESULT: launch.as_text(result), **texts})


def add_explanation(folder: Path, explanation: dict[str, object] | None, page: str) -> None:
    """They replace earlier ones, and no other files of those names."""
    earlier = [name for name in _SIGNS if os.path.lexists(folder / name)]
    for name in earlier:
        text = ""
        with suppress(FormatError):
            text = launch.read_text(launch.plain_file(folder, name))
        if not all(sign in text for sign in _SIGNS[name]):
            raise BenchlibError(
                f"{folder / name} is not as benchlib writes it. Move it, to get a new one"
            )
    for name in earlier:
        (folder / name).unlink()
    _add(folder, {PAGE: page} | ({EXPLANATION: launch.as_text(explanation)} if explanation else {}))


def _add(folder: Path, texts: dict[str, str]) -> None:
    """The user may have begun to edit meanwhile."""
    for name, text in texts.items():
        launch.write(folder / name, text.encode("utf-8", "surrogateescape"))
    if written := _written(folder):
        stamps = _stamps(folder)
        _note_written(folder, written | {name: stamps[name] for name in texts})
    if folder in _claimed:
        os.close(_claimed.pop(folder))


def _written(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _WRITTEN).read_bytes()))
    return {}


def _note_written(folder: Path, stamps: dict[str, str]) -> None:
    (folder / _WRITTEN).unlink(missing_ok=True)
    launch.write_json(folder / _WRITTEN, stamps)


def _stamps(folder: Path) -> dict[str, str]:
    """Of all that has a name which `tune` uses, by its path in the folder."""
    others = [folder / OTHERS, *folder.glob(_NUMBERED)]
    found = [each for each in others if each.is_symlink() or each.is_file()]
    for file in *folder.iterdir(), *folder.glob(f"{_NUMBERED}/*"):
        if file.name in _NAMES or _DATA.fullmatch(file.name):
            found.append(file)
    stats = {file.relative_to(folder).as_posix(): file.lstat() for file in sorted(found)}
    return {name: f"{stat.st_size} {stat.st_mtime_ns}" for name, stat in stats.items()}
