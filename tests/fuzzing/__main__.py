"""python -m tests.fuzzing FIRST_SEED COUNT [--steady]

With --steady, nothing depends on the machine's speed or load: see `Program.is_steady`.
"""

import os
import sys
import time
import warnings
from collections import Counter

# Or PoCL compiles each kernel anew for each local size.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

from tests.fuzzing.trial import Tally, low_thresholds, try_seed

LEAST_NAMED = 0.9


def main(first_seed, count, is_steady):
    warnings.filterwarnings("ignore", "Kernel .* has been retrieved more than once")
    tally = Tally()
    with low_thresholds():
        for seed in range(first_seed, first_seed + count):
            known = len(tally.failures)
            try:
                try_seed(seed, tally, is_steady)
            except Exception as error:
                raise RuntimeError(f"with the seed {seed}") from error
            for failure in tally.failures[known:]:
                print(failure, flush=True)

    print(f"{'advice':20}{'edit':22}{'followed':>9}{'not':>7}")
    for kind, form in sorted({key[:2] for key in tally.edits}):
        followed, left = (tally.edits[kind, form, was] for was in (True, False))
        print(f"{kind:20}{form:22}{followed:9,}{left:7,}")
    print(f"\n{'mistake':20}{'planted':>8}{'named':>8}  first seeds missed")
    missed = Counter(kind for kind, _ in tally.missed)
    for kind, planted in sorted(tally.planted.items()):
        seeds = [str(seed) for each, seed in tally.missed if each == kind]
        print(f"{kind:20}{planted:8,}{planted - missed[kind]:8,}  {' '.join(seeds[:6])}")
    planted = tally.planted.total()
    named = planted - len(tally.missed)
    print(
        f"\n{tally.programs:,} programs in {time.process_time():.0f} s of CPU: "
        f"{len(tally.failures):,} failures, {named:,} of {planted:,} mistakes named"
    )
    return bool(tally.failures) or named < LEAST_NAMED * planted


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), "--steady" in sys.argv))
