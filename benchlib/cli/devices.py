"""`benchlib devices`: the OpenCL devices of this machine, and whether each really works."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing

from benchlib.hardware.isolated import Failure, Isolated
from benchlib.hardware.remedies import advice_for_no_device, gist, remedy
from benchlib.model.device import Peaks
from benchlib.model.units import duration, scaled
from benchlib.render.sheet import PLAIN
from benchlib.render.text import emit, visible
from benchlib.runtime import peaks

_TRIALS = "benchlib.hardware.trial"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure",
        action="store_true",
        help="also measure each device's limits, in about ten seconds, and remember them",
    )


def execute(arguments: argparse.Namespace) -> int:
    working = 0
    with closing(Isolated(_TRIALS)) as listing:
        try:
            for platform, title in enumerate(listing.call("platforms")):
                _say(title)
                devices = listing.call("devices", platform)
                for index, (name, driver) in enumerate(devices):
                    # An old pyopencl refuses the index of a platform's only device.
                    choice = f"{platform}:{index}" if len(devices) > 1 else platform
                    _say(f"  PYOPENCL_CTX={choice}  {name}, driver {driver}")
                    with closing(Isolated(_TRIALS)) as trials:
                        if _works(trials, platform, index):
                            working += 1
                            _show_peaks(trials, name, driver, arguments.measure)
        except Failure as failure:
            _say(f"The drivers cannot be listed: {gist(failure)}")
    if not working:
        _say(f"No OpenCL device works here. {advice_for_no_device()}")
    return 0 if working else 1


def _works(trials: Isolated, platform: int, index: int) -> bool:
    attempt = "be opened"
    try:
        trials.call("open", platform, index)
        for step in "build", "run", "time":
            attempt = f"{step} a kernel"
            trials.call(step)
    except Failure as failure:
        _say(f"    It cannot {attempt}: {gist(failure)}")
        _say(f"    {remedy(str(failure))}")
        return False
    _say("    It builds, runs and times a kernel.")
    return True


def _show_peaks(trials: Isolated, name: str, driver: str, measure: bool) -> None:
    try:
        if measure:
            peaks.remember(name, driver, trials.call("measure"))
    except Failure as failure:
        _say(f"    It could not be measured: {gist(failure)}")
    if known := peaks.remembered(name, driver):
        for line in PLAIN.table(_limits(known)):
            _say(f"    {line}")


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
