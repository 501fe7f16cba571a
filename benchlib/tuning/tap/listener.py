"""Hears from native/tap.c or wrappers/, inside the program that `benchlib tune` runs."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from benchlib.accounts.block import bill_to
from benchlib.model.snapshot import Snapshot
from benchlib.runtime import compiled
from benchlib.runtime.faults import absorb
from benchlib.runtime.imports import when_imported
from benchlib.tuning.tap.files import Files

if TYPE_CHECKING:
    from benchlib.tuning.tap.launches import Tap

ACCOUNT = "benchlib tune"
"""Holds the time that capturing takes, so that a prediction can leave it out."""
ORDERS, REFUSALS = "orders", "refusals"


def start(notes: str) -> Callable[[Snapshot], Snapshot] | None:
    """Starts capturing, by the orders that `benchlib tune` has left in the folder `notes`.

    Returns what to call with the run, as the process ends, and which gives the run to save.
    """
    native = compiled.load("benchlib.intercept._layer")
    if not os.path.isdir(notes):  # A child of the program may outlive `tune`.
        return None
    only, staging, settings = json.loads(Path(notes, ORDERS).read_bytes())
    files = Files(Path(notes))

    @cache
    def tap() -> Tap:
        from benchlib.tuning.tap.launches import (
            Tap,  # The program gets to import pyopencl and numpy first.
        )

        return Tap(native, only, Path(staging), Path(notes), settings)

    def listen(event: str, *details: object) -> bool:
        try:
            with bill_to(ACCOUNT):
                shows_all = tap().handle(event, *details)
                if event == "note_build":
                    files.note_build(tap().source_of(details[0]))
                return shows_all
        except Exception as error:
            absorb(error)
            return False

    def finish(snapshot: Snapshot) -> Snapshot:
        try:
            return tap().finish(snapshot) if tap.cache_info().currsize else snapshot
        except Exception as error:
            absorb(error)
            return snapshot

    def wrap(pyopencl: ModuleType) -> None:
        try:
            from benchlib.tuning.tap.wrappers.install import install

            install(listen)
        except Exception as error:
            absorb(error)

    if native:
        native.start_tap(listen)
    else:
        when_imported("pyopencl", wrap)
    return finish
