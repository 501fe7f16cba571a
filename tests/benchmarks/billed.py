"""A `@billed` call without the compiled core, against an earlier commit.

    python -m tests.benchmarks.billed [COMMIT]

The two take turns, each in processes of its own. The time is the thread's CPU time, in the
fastest of many batches.
"""

import subprocess
import sys
import tempfile

from tests.support import REPOSITORY, python

TIMING = """
import gc, time, timeit
from benchlib import billed
call = billed("account")(lambda: None)
print(min(timeit.repeat(call, gc.enable, time.thread_time_ns, repeat=40, number=5000)) / 5000)
"""


def call_ns(tree):
    return float(python("-c", TIMING, cwd=tree, env={"BENCHLIB_CORE": "python"}).stdout)


def main(commit="f395cb0"):
    archive = subprocess.check_output(["git", "archive", commit, "benchlib"], cwd=REPOSITORY)
    with tempfile.TemporaryDirectory() as earlier:
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        turns = [(call_ns(earlier), call_ns(REPOSITORY)) for _ in range(5)]
    then, now = map(min, zip(*turns, strict=True))
    print(f"@billed in plain Python: {now:.0f} ns, {now / then:.2f} times {commit} ({then:.0f} ns)")


if __name__ == "__main__":
    main(*sys.argv[1:])
