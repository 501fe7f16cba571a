"""Advice against experiment: profile programs with known mistakes, and measure their fixes.

    python -m tests.benchmarks.advice [-o FOLDER] [--only STAGE] [PROGRAM ...]

The programs are those of tests/mistakes, and PYOPENCL_CTX chooses the device. There are two stages:

run    Fill the caches, and choose the steps that make the slow loop last half a second. Then run
       in turns, each in a new process: the slow form, the fixed form, and the slow form under
       `benchlib run`. Results must agree. The profile whose loop took the median time is kept.
score  Read the advice of the runs in FOLDER. This needs no device.

The measured gain is the difference of the two forms' medians. Its noise is the two forms' half
ranges together, and at least 5% of the slow loop. A mistake is material on a device if that gain
is a fifth of the slow loop, 50 ms, and twice its noise. Only those and the look-alikes are scored.
"""

import argparse
import contextlib
import gc
import io
import json
import multiprocessing
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl

MISTAKES = Path(__file__).resolve().parent.parent / "mistakes"
STAGES = ("run", "score")
LOOP_SECONDS = 0.5
FEWEST_STEPS = 6
# These name the costliest thing that is left, and a fixed form still has one.
NO_MISTAKE = {"kernel", "transfer", "host work"}


class Program(NamedTuple):
    path: Path
    kinds: list[str]
    forms: tuple[str, ...]
    faulty_lines: set[int]
    takes_steps: bool

    @property
    def name(self):
        return self.path.stem


def read_program(path):
    text = path.read_text(encoding="utf-8")
    label, kinds = re.search(r"^(Mistake|Looks like): (.+)", text, re.MULTILINE).groups()
    forms = ("slow", "fixed") if label == "Mistake" else ("alike",)
    faulty = {n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# FAULT")}
    return Program(path, kinds.split(" or "), forms, faulty, "rig.steps(" in text)


def all_programs():
    programs = [read_program(path) for path in MISTAKES.glob("*.py") if path.stem != "rig"]
    return sorted(programs, key=lambda program: (-len(program.forms), program.kinds, program.name))


def run_here(program, form, steps):
    sys.argv = [str(program.path), form, str(steps)]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(program.path), run_name="__main__")
    gc.unfreeze()
    gc.collect()
    return json.loads(printed.getvalue())


def choose_steps(program):
    steps = FEWEST_STEPS
    while (seconds := run_here(program, program.forms[0], steps)["seconds"]) < LOOP_SECONDS / 4:
        steps = round(steps * min(10, LOOP_SECONDS / 3 / seconds))
    return max(FEWEST_STEPS, round(steps * LOOP_SECONDS / seconds))


def prepare(program):
    sys.path.insert(0, str(MISTAKES))
    for form in program.forms:
        run_here(program, form, FEWEST_STEPS)
    steps = choose_steps(program) if program.takes_steps else 0
    return {"device": sys.modules["rig"].device()[1].device.name, "steps": steps}


def child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def hold_the_driver():
    """NVIDIA's driver starts far sooner while some other process has a context."""
    hold_the_driver.context = cl.create_some_context(interactive=False)


def times_file(folder, program):
    return folder / f"{program.name}.times.json"


def read_times(folder, program):
    return json.loads(times_file(folder, program).read_text())


def run_file(folder, program, form):
    return folder / f"{program.name}.{form}.json.gz"


def run(program, form, steps, saved=None):
    """What the program prints. With a file to save it in, it is profiled."""
    profiler = ["-m", "benchlib", "run", "-o", saved] if saved else []
    command = [sys.executable, *profiler, program.path, form, str(steps)]
    ended = subprocess.run(command, capture_output=True, encoding="utf-8")
    if ended.returncode or (saved and not saved.exists()):
        sys.exit(f"{program.name} {form} ended with {ended.returncode}:\n{ended.stderr}")
    return json.loads(ended.stdout)


def time_forms(program, steps, folder, tries):
    """In turns, since the speed of a shared machine wanders by half within a minute."""
    times, profiles = {"slow": [], "fixed": []}, []
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for number in range(tries):
            saved = Path(scratch, f"{number}.json.gz")
            slow, profiled = run(program, "slow", steps), run(program, "slow", steps, saved)
            fixed = run(program, "fixed", steps)
            for other in profiled, fixed:
                np.testing.assert_allclose(other["result"], slow["result"], rtol=1e-4, atol=1e-4)
            times["slow"].append(slow["seconds"])
            times["fixed"].append(fixed["seconds"])
            profiles.append((profiled["seconds"], saved))
        times["profiled"], saved = statistics.median_low(profiles)
        saved.replace(run_file(folder, program, "slow"))
    return times


def run_all(programs, folder, tries, jobs):
    """The profiles of fixed forms and look-alikes give no times, so they share the device."""

    def profile_last_form(program):
        form = program.forms[-1]
        run(program, form, read_times(folder, program)["steps"], run_file(folder, program, form))

    for program in programs:
        with child() as process:
            times = process.submit(prepare, program).result()
        if "slow" in program.forms:
            times |= time_forms(program, times["steps"], folder, tries)
        times_file(folder, program).write_text(json.dumps(times))
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(profile_last_form, programs))


class Measured(NamedTuple):
    slow: float
    gain: float
    noise: float

    @property
    def material(self):
        return self.gain >= max(self.slow / 5, 0.05, 2 * self.noise)


def measured(times):
    slow, fixed = (statistics.median(times[form]) for form in ("slow", "fixed"))
    noise = sum(max(times[form]) - min(times[form]) for form in ("slow", "fixed")) / 2
    return Measured(slow, slow - fixed, max(noise, slow / 20))


def saved_advice(folder, program, form):
    """With the host's lines that the verdict names, where they would have ranked."""
    import benchlib  # Not before, or the bare runs would inherit its layer.
    from benchlib.analysis.advisor.ranking import assess
    from benchlib.model.advice import Advice

    found = assess(benchlib.load(run_file(folder, program, form)))
    host = [
        Advice(
            "host work", h.sources, h.gain_ns, "at most", h.name, "", half_gain_ns=h.gain_ns // 2
        )
        for h in found.host
    ]
    return sorted([*found.changes, *host], key=lambda a: -(a.half_gain_ns or a.gain_ns))[:3]


def names_the_mistake(advice, program):
    lines = {s.line for s in advice.sources if Path(s.file).name == program.path.name}
    return advice.kind in program.kinds and bool(lines & program.faulty_lines)


def score_program(program, folder, verbose):
    """Print its row, and return whether it passed each of the checks that apply to it."""
    advice = {form: saved_advice(folder, program, form) for form in program.forms}
    refuted = set(program.kinds) - NO_MISTAKE
    wrong = sorted({each.kind for each in advice[program.forms[-1]]} & refuted)
    checks = {"silent": not wrong} if refuted else {}
    row, remarks = f"{program.name:21}{program.kinds[0]:19}", []
    if "slow" in advice:
        times = read_times(folder, program)
        truth = measured(times)
        row += f"{truth.slow * 1e3:6.0f}{times['profiled'] * 1e3:9.0f}"
        row += f"{truth.gain * 1e3:7.0f} ±{truth.noise * 1e3:<4.0f}"
        found = next((each for each in advice["slow"] if names_the_mistake(each, program)), None)
        place = advice["slow"].index(found) + 1 if found else None
        checks["named"] = place in (1, 2)
        if place != 1:
            remarks.append(f"first: {advice['slow'][0].kind if advice['slow'] else 'nothing'}")
        row += f"{place or '-':>5}"
        if found and found.gain_ns is not None:
            promised = found.gain_ns / 1e9
            row += f"{promised * 1e3:9.0f} {found.basis}"
            if found.basis == "predicted":
                checks["predicted"] = abs(promised - truth.gain) <= 0.2 * truth.gain
            else:
                checks["at most"] = truth.gain <= promised + truth.noise
        if not truth.material:
            checks = {}
            remarks.append("not material")
    remarks += [f"{program.forms[-1]} form gets {kind}" for kind in wrong]
    remarks += [f"FAILS {check}" for check, passed in checks.items() if not passed]
    print(f"{row:93}{'; '.join(remarks)}".rstrip())
    for form in program.forms if verbose else ():
        for number, each in enumerate(advice[form], 1):
            print(f"    {form} {number}. [{each.kind}] {each.text}")
    return checks


def score_all(programs, folder, verbose):
    saved = [p for p in programs if all(run_file(folder, p, form).exists() for form in p.forms)]
    print(*{read_times(folder, program)["device"] for program in saved})
    print(f"{'times in ms':21}{'kind':19}  loop profiled   gain      place promised")
    results = [score_program(program, folder, verbose) for program in saved]
    print()
    for check, words in {
        "named": "The true cause is first or second, with a faulty line (target: 9 of 10)",
        "silent": "A fixed form or look-alike does not get that advice (target: all)",
        "predicted": "A predicted gain is within 20% of the measured one (target: 8 of 10)",
        "at most": 'An "at most" is not passed by more than the noise (target: all)',
    }.items():
        outcomes = [checks[check] for checks in results if check in checks]
        print(f"{words}: {sum(outcomes)} of {len(outcomes)}")
    if missing := [program.name for program in programs if program not in saved]:
        sys.exit(f"No saved runs of {', '.join(missing)}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="a name, or a kind")
    parser.add_argument("-o", "--folder", type=Path, help="keep the times and the saved runs here")
    parser.add_argument("--only", choices=STAGES)
    parser.add_argument("--tries", type=int, default=3, help="timings of each form")
    parser.add_argument("--jobs", type=int, default=max(1, min(4, os.cpu_count() // 4)))
    parser.add_argument("-v", "--verbose", action="store_true", help="print all the advice")
    options = parser.parse_args()
    programs, stages = all_programs(), [options.only] if options.only else STAGES
    if unknown := set(options.programs).difference(*({p.name, *p.kinds} for p in programs)):
        parser.error(f"there is no program or kind {min(unknown)!r}")
    if options.programs:
        programs = [p for p in programs if {p.name, *p.kinds} & set(options.programs)]

    with tempfile.TemporaryDirectory() as scratch, child() as holder:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if "run" in stages:
            holder.submit(hold_the_driver).result()
            run_all(programs, folder, options.tries, options.jobs)
        if "score" in stages:
            score_all(programs, folder, options.verbose)


if __name__ == "__main__":
    main()
