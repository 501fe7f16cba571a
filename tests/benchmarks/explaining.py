"""Checks `benchlib explain` by experiment. `causes` wants an idle machine.

python -m tests.benchmarks.explaining counts FOLDER…   traces launches, against Oclgrind
python -m tests.benchmarks.explaining causes [NAME…]   explains slow kernels, against their fixes
"""

import argparse
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyopencl as cl

from benchlib.explaining.examiner import Examiner, Refusal
from benchlib.explaining.explanation import explain
from benchlib.explaining.origins import Places
from benchlib.explaining.report import report
from benchlib.hardware.isolated import Failure
from benchlib.tuning.differences import ROUNDING
from examples.device import create_context
from tests.explaining import launches, oclgrind

MATERIAL = 1.3
"""A fix that gains less on this device shows no cause that matters there."""


def counts(options):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        plugin = oclgrind.IS_INSTALLED and oclgrind.build_plugin(Path(scratch))
        folders = [Path(name) for name in options.names]
        outcomes = Counter()
        for folder, said in zip(folders, pool.map(partial(count, plugin), folders), strict=True):
            print(folder.name, *said, sep="  ", flush=True)
            outcomes.update(each.partition(":")[0] for each in said)
    print(dict(outcomes))


def count(plugin, folder):
    try:
        with Examiner(folder, edited=False) as examiner:
            case, difference = examiner.trace(examiner.setting())
    except (Refusal, Failure) as error:
        return [f"{'refused' if isinstance(error, Refusal) else 'cannot run'}: {error}"]
    said = ["equal results"]
    if difference:
        said = [
            f"{'rounded' if difference.relative <= ROUNDING else 'other'} results: {difference}"
        ]
    elif examiner.baseline.is_erratic:
        said = ["varies by itself"]
    moved = Counter()
    for access in case.accesses:
        moved[access.space, 0] += case.loaded_bytes(access)
        moved[access.space, 1] += case.stored_bytes(access)
    ours = moved["global", 0], moved["global", 1], moved["local", 0] + moved["local", 1]
    if not plugin:
        return [*said, f"counted: {ours}"]
    try:
        theirs = oclgrind.counts(folder, plugin)
    except AssertionError as error:
        return [*said, f"Oclgrind fails: {str(error).strip()[-200:]}"]
    return [*said, f"equal counts: {ours}" if ours == theirs else f"other counts: {ours}, {theirs}"]


def causes(options):
    from tests.explaining.slow_kernels import CASES

    device, score, longest_s = create_context().devices[0], Counter(), 0
    is_gpu = not device.type & cl.device_type.CPU
    for name in options.names or CASES:
        found = []
        for is_fixed in False, True:
            case = CASES[name](is_fixed, is_gpu)
            kind = case.pop("kind")
            with tempfile.TemporaryDirectory() as scratch:
                folder, began = (
                    launches.write(Path(scratch, name), device, **case),
                    time.monotonic(),
                )
                found.append(explain(folder))
                taken_s = time.monotonic() - began
                longest_s = max(longest_s, taken_s if found[-1].duration_ns < 1e8 else 0)
                if options.verbose:
                    print(*report(found[-1], name, Places(folder, False)), sep="\n")
        slow, fixed = ({each.kind: each.speedup for each in one.findings} for one in found)
        gain, figure = found[0].duration_ns / found[1].duration_ns, slow.get(kind)
        verdicts = {"fixed form is clear": kind not in fixed} if gain > 1 / MATERIAL else {}
        if gain >= MATERIAL and not (is_gpu and kind == "image reads"):  # A CPU's kind.
            verdicts["first or second"] = kind in list(slow)[:2]
            verdicts |= {"figure holds": figure >= 0.8 * gain} if figure else {}
        score.update((what, holds) for what, holds in verdicts.items())
        misses = [f"NOT {what}" for what, holds in verdicts.items() if not holds]
        print(f"# {name}: {kind}, gains {gain:.2f}; {slow}; fixed {fixed}", *misses, flush=True)
    for what in sorted({what for what, _ in score}):
        print(f"{what}: {score[what, True]} of {score[what, True] + score[what, False]}")
    print(f"longest for a launch of under 0.1 s: {longest_s:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["counts", "causes"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--jobs", type=int, default=1, help="launches to count at once")
    parser.add_argument("--verbose", action="store_true", help="print each report")
    arguments = parser.parse_args()
    globals()[arguments.what](arguments)
