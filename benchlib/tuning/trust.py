"""Keeps a folder from someone else from running anything but its kernel.

A driver loads a binary as native code, and a compiler has options that load plug-ins and write
files. A loader's settings name libraries. So those are used only by whoever captured them, of which
their cache keeps a digest.
"""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from benchlib.model.errors import FormatError
from benchlib.peers import untrusted
from benchlib.tuning.launch import BINARY, LAUNCH, Launch

_HARMLESS = re.compile(r"(?<!\S)(-[DU]\s*\w\S*|-cl-[\w=.+-]+|-W[\w=-]+|-O\d|-[gw])(?!\S)")


def vouch_for(folder: Path, launch: Launch) -> None:
    for risk in *_risks(folder, launch), *_settings(launch):
        mark = _mark_of(risk)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def check(folder: Path, launch: Launch) -> None:
    for risk, what in _risks(folder, launch).items():
        if not _mark_of(risk).exists():
            raise FormatError(f"{what} could run other code, and you did not capture it here")


def environment(launch: Launch) -> dict[str, str]:
    """The launch's own settings of drivers, if it was captured here."""
    return {**launch.environment} if all(_mark_of(s).exists() for s in _settings(launch)) else {}


def _settings(launch: Launch) -> list[bytes]:
    return [ascii(setting).encode() for setting in launch.environment.items()]


def _risks(folder: Path, launch: Launch) -> dict[bytes, str]:
    unusual = _HARMLESS.sub("", launch.original.options).split()
    unusual += _HARMLESS.sub("", launch.options).split()
    risks = {ascii(word).encode(): f"the option {word} in {folder / LAUNCH}" for word in unusual}
    if not launch.has_source:
        with untrusted.reading(folder / BINARY):
            risks[(folder / BINARY).read_bytes()] = f"the binary {folder / BINARY}"
    return risks


def _mark_of(risk: bytes) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "benchlib", "captured", hashlib.sha256(risk).hexdigest())
