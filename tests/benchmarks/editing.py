"""Checks the edits of `benchlib tune` on whole programs and on captured launches.

python -m tests.benchmarks.editing programs PROGRAM.py…   the gains, and the results when patched
python -m tests.benchmarks.editing launches FOLDER…       whether each valid edit keeps the results

A program must print a line with the word "checksum", and need no file outside its folder. It wants
an idle machine. `--sweep` also tries all combinations of the edits at all local sizes, and
`--peer` has Kernel Tuner choose a local size.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import product
from math import inf
from pathlib import Path
from statistics import geometric_mean, median

import attrs
import numpy as np

from benchlib.cli import capture
from benchlib.editing.edit import patched
from benchlib.editing.patch import Patch
from benchlib.editing.proposals import propose
from benchlib.editing.tuner import tune
from benchlib.explaining.examiner import Examiner
from benchlib.hardware.isolated import Failure
from benchlib.tuning import sizes, usage
from benchlib.tuning.answer import change
from benchlib.tuning.launch import ORIGINAL, data_file, read_launch
from benchlib.tuning.patched import reshaping_of
from tests.support import python

FINALISTS = 12


def programs(options):
    columns = {"tune": [], "as it is": [], "Kernel Tuner": [], "of the sweep's best": []}
    for program in (Path(each).absolute() for each in options.names):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(shutil.copytree(program.parent, Path(scratch, "program")))
            for name, figure in one_program(program.name, options).items():
                columns[name].append(figure)
            os.chdir(program.parent)
    for name, figures in columns.items():
        if figures:
            mean, spread = geometric_mean(figures), f"{min(figures):.2f} to {max(figures):.2f}"
            print(f"=> {name}: {mean:.2f}, from {spread}, of {len(figures)}")


def one_program(file, options):
    parser = argparse.ArgumentParser()
    capture.configure(parser)
    words = [file, *shlex.split(options.arguments)]
    before = checksums(words)
    (folder, profile), *_ = capture.capture(parser.parse_args(words)).launches.items()
    began, launch = time.monotonic(), read_launch(folder)
    answer = tune(folder, profile, {}, options.seconds, lambda _: None).answer
    taken_s, facts = time.monotonic() - began, profile.facts(launch)
    print(f"\n{file}, after {taken_s:.0f} s:", *answer.sentences(options.seconds, 1), sep="\n  ")

    rivals = {"tune": answer.chosen.choice, "as it is": answer.outcome.best.choice}
    with Examiner(folder, edited=False) as examiner:
        if options.peer:
            rivals["Kernel Tuner"] = kernel_tuners_choice(examiner, folder)
        if options.sweep:
            rivals["sweep"] = best_of_all(examiner, facts)
        choices = list(dict.fromkeys([launch.original, *rivals.values()]))
        times = dict(zip(choices, map(median, examiner.race(choices, 2)), strict=True))
    original = times[launch.original]
    figures = {name: original / times[choice] for name, choice in rivals.items()}
    if options.sweep:
        print("  The sweep's best:", change(launch.original, rivals["sweep"]) or "the original")
        figures["of the sweep's best"] = figures["tune"] / figures.pop("sweep")

    patch = Patch(folder, launch, facts, answer.chosen.choice)
    verdict = "no whole patch" if any(patch.lines(0)) else "no patch"
    print(*patch.lines(0), sep="", end="")
    if patch.is_whole and (text := "".join(patch.lines())):
        data = text.encode("utf-8", "surrogateescape")
        subprocess.run(["patch", "-sp1"], input=data, cwd=patch.root, check=True)
        verdict = "equal when patched" if checksums(words) == before else "OTHER RESULTS"
    said = ", ".join(f"{name} {figure:.2f}" for name, figure in figures.items())
    print(f"=> {file}: {original / 1e6:.3f} ms, {said}; {taken_s:.0f} s; {verdict}", flush=True)
    return figures


def checksums(words):
    found = re.findall(".*checksum.*", python(*words, cwd=Path.cwd()).stdout)
    assert found, "it prints no checksum"
    return found


def best_of_all(examiner, facts):
    """Each runs once, and the fastest are then timed in turns."""
    launch, limits = examiner.launch, examiner.baseline.limits
    source, edits, *_ = propose(examiner, facts.usage, {})
    forms = [[None, *forms_of(edit)] for edit in edits if not edit.slot]
    subsets = [list(filter(None, each)) for each in product(*forms)]
    trials, least_ns = [], examiner.baseline.duration_ns
    for exclusive in [(), *((edit,) for edit in edits if edit.slot)]:
        for subset in subsets:
            base = patched(source, launch.original, (*subset, *exclusive), None)
            reshaping = reshaping_of(base)
            base = attrs.evolve(base, local_size=reshaping.local(launch.local_size))
            others = sizes.dividing(base, reshaping.whole(facts.common_size), limits)
            others += [None] * (not limits.may_use_groups)
            for size in base.local_size, *([] if reshaping.local_size else others):
                trial = examiner.trial(attrs.evolve(base, local_size=size), 1.2 * least_ns)
                if trial.difference or "crashed" in (trial.failure or ""):
                    break
                trials.append(trial)
                least_ns = min(least_ns, trial.duration_ns)
    print(f"  The sweep made {len(trials):,} trials.")
    return fastest(examiner, sorted(trials, key=lambda trial: trial.duration_ns)[:FINALISTS])


def forms_of(edit):
    """With all its parts, and with each alone."""
    yield edit
    for kept in edit.parts if edit.parts[1:] else ():
        yield reduce(lambda less, part: less.without(part), set(edit.parts) - {kept}, edit)


def fastest(examiner, trials):
    choices = [trial.choice for trial in trials if trial.duration_ns < inf]
    times = list(map(median, examiner.race(choices, 1.5)))
    return choices[times.index(min(times))]


def kernel_tuners_choice(examiner, folder):
    """Its best size with equal results. An unprepared kernel has nothing else that it can vary."""
    import kernel_tuner

    launch, limits = examiner.launch, examiner.baseline.limits
    if limits.may_use_groups or any(each.image for each in launch.memories):
        return launch.original
    arguments = [
        np.fromfile(folder / data_file(each.memory, "before"), np.uint8)
        if each.kind == "memory"
        else np.frombuffer(bytes.fromhex(each.hex), f"u{len(each.hex) // 2}")[0]
        for each in launch.arguments
    ]
    sides = {
        f"block_size_{axis}": [n for n in range(1, most + 1) if whole % n == 0]
        for axis, whole, most in zip("xyz", launch.global_size, limits.sides, strict=False)
    }
    results, _ = kernel_tuner.tune_kernel(
        launch.name,
        (folder / ORIGINAL).read_text(),
        launch.global_size,
        arguments,
        sides,
        restrictions=[f"{' * '.join(sides)} <= {limits.items}"],
        compiler_options=launch.options.split(),
        lang="OpenCL",
        quiet=True,
        strategy="brute_force",
        iterations=3,
    )
    ran = [each for each in results if isinstance(each.get("time"), float)]
    for each in sorted(ran, key=lambda each: median(each["times"])):
        choice = attrs.evolve(launch.original, local_size=tuple(each[name] for name in sides))
        if examiner.trial(choice).agrees:
            return choice
    return launch.original


def launches(options):
    """A folder has one launch, which then stands for the whole run."""
    counts = Counter()
    for folder in map(Path, options.names):
        with suppress(Failure), Examiner(folder, edited=False) as examiner:
            launch = examiner.launch
            if examiner.baseline.is_erratic:
                print(f"{folder.name}: it varies by itself")
                continue
            given = [(a.kind, bytes.fromhex(a.hex), a.memory + 1) for a in launch.arguments]
            given = [(kind, data, number * (kind == "memory")) for kind, data, number in given]
            sized = launch.global_size, launch.local_size, bool(launch.global_offset)
            source, edits, _, refusal = propose(examiner, usage.of_launch(given, *sized), {})
            print(f"{folder.name}: {refusal or len(edits)}", flush=True)
            for edit in (each for each in edits if not each.guess):
                local = edit.reshaping.local(launch.local_size)
                trial = examiner.trial(patched(source, launch.original, [edit], local))
                kind = re.sub(r" (for|\d|in the).*", "", edit.words).removeprefix("the ")
                counts[
                    kind, "equal" if trial.agrees else "fails" if trial.failure else "differs"
                ] += 1
                if not trial.agrees:
                    print(f"  {edit.words}: {trial.difference or trial.failure}")
    for (kind, verdict), number in sorted(counts.items()):
        print(f"=> {kind}: {number} {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["programs", "launches"])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seconds", type=float, default=60, help="for each search")
    parser.add_argument("--arguments", default="", help="for each program")
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    globals()[options.check](options)
