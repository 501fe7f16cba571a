"""Hears from native/tap.c, inside the program that `benchlib tune` runs."""

from __future__ import annotations

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from benchlib.accounts.block import bill_to
from benchlib.runtime import compiled
from benchlib.runtime.faults import absorb

ACCOUNT = "benchlib tune"
"""Holds the time that capturing takes, so that a prediction can leave it out."""
ORDERS, REFUSALS = "orders", "refusals"


def start(notes: str) -> None:
    """Starts capturing, by the orders that `benchlib tune` has left in the folder `notes`."""
    native = compiled.load("benchlib.intercept._layer")
    if not native or not os.path.isdir(notes):  # A child of the program may outlive `tune`.
        return
    only, staging, settings = json.loads(Path(notes, ORDERS).read_bytes())

    @cache
    def tap() -> Any:
        from benchlib.tuning.tap.launches import (
            Tap,  # The program gets to import pyopencl and numpy first.
        )

        return Tap(native, only, Path(staging), Path(notes, REFUSALS), settings)

    def listen(event: str, *details: object) -> None:
        try:
            with bill_to(ACCOUNT):
                tap().handle(event, *details)
        except Exception as error:
            absorb(error)

    native.start_tap(listen)
