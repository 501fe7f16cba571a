"""`benchlib devices`: the OpenCL devices of this machine, and whether each really works."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from benchlib.hardware import survey
from benchlib.model.device import Peaks
from benchlib.model.units import duration, scaled
from benchlib.render.sheet import PLAIN
from benchlib.render.text import emit, visible
from benchlib.runtime import peaks

_STEPS = {
    "open": "be opened",
    "build": "build a kernel",
    "run": "run a kernel",
    "time": "time a kernel",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure",
        action="store_true",
        help="also measure each device's limits, in about ten seconds, and remember them",
    )


def execute(arguments: argparse.Namespace) -> int:
    listing, working = survey.attempt("list"), 0
    for item in listing.steps:
        if "platform" in item:
            _say(f"{item['platform']} ({item['version']})")
        else:
            working += _try_out(item, arguments.measure)
    if listing.failure:
        _say(f"The drivers cannot be listed: {listing.failure}")
    if not working:
        _say(f"No OpenCL device works here. {survey.advice_for_no_device()}")
    return 0 if working else 1


def _try_out(device: dict[str, Any], measure: bool) -> bool:
    platform, index = device["place"]
    choice = f"{platform}:{index}" if device["among"] > 1 else platform  # As old pyopencl wants it.
    _say(f"  PYOPENCL_CTX={choice}  {device['name']}, driver {device['driver']}")
    trial = survey.attempt("check", platform, index)
    if trial.failure:
        _say(f"    It cannot {_STEPS[(trial.steps or ['open'])[-1]]}: {trial.failure}")
        _say(f"    {survey.remedy(trial.failure)}")
    else:
        _say("    It builds, runs and times a kernel.")
        if measure:
            _measure(device)
        if known := peaks.remembered(device["name"], device["driver"]):
            for line in PLAIN.table(_limits(known)):
                _say(f"    {line}")
    return not trial.failure


def _measure(device: dict[str, Any]) -> None:
    trial = survey.attempt("measure", *device["place"])
    if trial.failure:
        _say(f"    It could not be measured: {trial.failure}")
    else:
        peaks.remember(device["name"], device["driver"], Peaks(**trial.steps[-1]))


def _limits(known: Peaks) -> list[tuple[str, str]]:
    return [
        ("memory bandwidth", scaled(known.memory_bytes, "B/s")),
        ("single precision", scaled(known.single_flops, "FLOP/s")),
        (
            "double precision",
            scaled(known.double_flops, "FLOP/s") if known.double_flops else "none",
        ),
        ("upload, pinned", scaled(known.pinned_upload_bytes, "B/s")),
        ("upload, pageable", scaled(known.pageable_upload_bytes, "B/s")),
        ("download, pinned", scaled(known.pinned_download_bytes, "B/s")),
        ("download, pageable", scaled(known.pageable_download_bytes, "B/s")),
        ("launch and wait", duration(known.launch_ns)),
    ]


def _say(line: str) -> None:
    emit(visible(line), sys.stdout)
