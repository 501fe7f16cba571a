"""Puts the tap's wrappers round pyopencl. Only a program that is being captured has them."""

from __future__ import annotations

from benchlib.intercept.wrappers import install as recording
from benchlib.tuning.tap.wrappers import arguments, builds, launches, telling, user_events


def install(listener: telling.Listener) -> None:
    recording.install()  # First, so that a recorded call does not include its capturing.
    telling.listener = listener
    for part in arguments, builds, user_events, launches:
        part.install()
