"""Reading and analysing many events, against a tenth as many: at most 12 times the cost.

python -m tests.benchmarks.reading [EVENTS]

Each figure is the least of a few fresh processes. Time is CPU time, and
memory the growth of the peak resident size.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import benchlib
from benchlib import analysis
from benchlib.formats.reading import load
from tests.support import python

TARGET = 12
REPEATS = 3
NAMES = ("WRITE_BUFFER", "step", "READ_BUFFER", "reduce", "scan")


def write_cf4ocl(path, count):
    """Three queues, with two or three commands running at any moment."""
    with open(path, "w") as file:
        for i in range(count):
            start = 1_700_000_000_000_000_000 + 1000 * i
            file.write(f"queue {i % 3}\t{start}\t{start + 2000 + i % 997}\t{NAMES[i % 5]}\n")


def write_futhark(path, count):
    events = [
        {
            "name": NAMES[i % 5],
            "duration": 2 + i % 997 / 1000,
            "provenance": f"life.fut:{i % 5 + 1}:3-40",
            "details": {"grid": [i % 7 + 1, 1, 1]},
        }
        for i in range(count)
    ]
    path.write_text(json.dumps({"memory": {}, "events": events}))


def write_saved(path, count):
    write_cf4ocl(path, count)
    benchlib.save(path, load(path), format="json")


WRITERS = {"cf4ocl": write_cf4ocl, "futhark": write_futhark, "saved run": write_saved}


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(path, count):
    before, start = peak_bytes(), time.process_time()
    snapshot = load(path)
    assert len(analysis.events(snapshot, "end")) == count
    assert sum(aggregate.count for aggregate in analysis.aggregates(snapshot).values()) == count
    analysis.overlaps(snapshot)
    analysis.profile_summary(snapshot)
    print(time.process_time() - start, peak_bytes() - before)


def in_child(call):
    """Files are written there too, since on Linux a child inherits its parent's peak size."""
    return python("-c", f"from tests.benchmarks.reading import *; {call}").stdout


def cost(format, path, count):
    in_child(f"WRITERS[{format!r}](Path({path!r}), {count})")
    runs = [map(float, in_child(f"measure({path!r}, {count})").split()) for _ in range(REPEATS)]
    return tuple(map(min, zip(*runs, strict=True)))


def main(count):
    ratios = []
    for format in WRITERS:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "events"))
            (small_s, small_bytes), (large_s, large_bytes) = (
                cost(format, path, n) for n in (count // 10, count)
            )
        ratios += [large_s / small_s, large_bytes / small_bytes]
        print(
            f"{format}: {count:,} events take {large_s:.2f} s and {large_bytes / 1e6:.0f} MB, "
            f"{ratios[-2]:.1f} times the time and {ratios[-1]:.1f} times the memory of a tenth"
        )
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
