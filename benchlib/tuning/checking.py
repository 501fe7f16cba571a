"""Checks changes on more than the input that they were timed on.

First come the kernel's other captured launches. And an output may hold the right values before the
launch, so that a kernel which skips it seems right. So the launch is then run again with other
values in the buffers that it may write.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from time import monotonic

import attrs

from benchlib.hardware.isolated import Failure
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.patched import Patched, not_among, with_options
from benchlib.tuning.replayer import Replayer, is_unfit
from benchlib.tuning.sizes import divides
from benchlib.tuning.trials import Baseline, Input, speedup

LEAST_OTHERS = 3
"""So many other launches are checked, however little time is left."""
REPEAT_S, RACE_S = 0.01, 0.02
"""For so long a choice is run again on each input, and timed at another size."""


@attrs.define
class Checks:
    objections: dict[Choice, str] = attrs.Factory(dict)
    """For each choice that was wrong, how. It follows "The results do not agree"."""
    only_scrambled: set[Choice] = attrs.Factory(set)
    """Those that were wrong, but not on any contents that the program had."""
    passed: dict[Choice, list[Launch]] = attrs.Factory(dict)
    """The launches on which each was right."""
    speedups: dict[Choice, list[tuple[Launch, float]]] = attrs.Factory(dict)
    """Of each, in one launch of each other size."""
    saw_effect: bool = False
    is_faithful: bool = False
    """On some input, the original gave the results that it gave in the program."""
    unscrambled: tuple[str, ...] = ()
    """The outputs in which the original bears no other values."""


def check(
    replayer: Replayer,
    choices: Iterable[Choice],
    deadline: float,
    fits: Callable[[Launch], bool] = lambda _: True,
    is_resized: Callable[[Choice, Launch], bool] | None = None,
) -> Checks:
    """The choices were right on the input that is open. Only other launches that fit count.

    Given which launches are to get a choice's local size, it also times it at their sizes.
    """
    main, usual = replayer.launch, replayer.baseline
    checks = Checks(passed={choice: [main] for choice in choices}, unscrambled=usual.unscrambled)
    checks.saw_effect, checks.is_faithful = usual.has_effect, not usual.from_program
    others = [other for other in replayer.others if fits(other.launch)]
    for given, baseline in _inputs(replayer, others, deadline) if checks.passed else ():
        launch = given.launch
        checks.saw_effect |= baseline.has_effect
        if given.scrambling != "none":
            checks.unscrambled = baseline.unscrambled
        elif baseline.has_effect and not baseline.from_program:
            checks.is_faithful = True
        for choice in checks.passed.keys() - checks.objections.keys():
            is_reached = is_resized is not None and is_resized(choice, launch)
            if (fitted := _fitted(choice, main, launch, is_reached)) is None:
                continue
            try:
                wrong: object = replayer.check(fitted, REPEAT_S)
                known = [main, *(each for each, _ in checks.speedups.setdefault(choice, []))]
                is_new = all(launch.original != each.original for each in known)
                if is_new and not wrong and (is_reached or isinstance(choice, Patched)):
                    ratio = speedup(*replayer.race([launch.original, fitted], RACE_S))
                    checks.speedups[choice].append((launch, ratio))
            except Failure as failure:
                wrong = "the driver refuses its sizes" if is_unfit(str(failure)) else failure
            if wrong:
                checks.objections[choice] = f"{_where(given, main)}: {wrong}"
                if given.scrambling != "none":
                    checks.only_scrambled.add(choice)
            elif launch is not main and not replayer.is_erratic():
                checks.passed[choice].append(launch)
        if checks.passed.keys() == checks.objections.keys():
            break
    return checks


def _inputs(
    replayer: Replayer, others: list[Input], deadline: float
) -> Iterator[tuple[Input, Baseline]]:
    """Opens each in turn. Whether a race of the original's shows is luck, so such an input is not
    left out: its other buffers are compared.
    """
    main, usual = replayer.main, replayer.baseline
    if replayer.input != main:
        others = [main, *others]
    deadline -= 2 * replayer.opening_s  # For the scrambled ones.
    for done, given in enumerate(others):
        if done >= LEAST_OTHERS and monotonic() > deadline:
            break
        with suppress(Failure):
            yield given, replayer.open(given)
    for scrambling in "all", "floats", "outputs":
        with suppress(Failure):
            found = replayer.open(given := main._replace(scrambling=scrambling))
            if bool(found.overrun) <= bool(usual.overrun):
                yield given, found
                if usual.is_erratic or not replayer.is_erratic():
                    break


def _fitted(choice: Choice, main: Launch, other: Launch, is_reached: bool) -> Choice | None:
    """The same change for another launch, if it applies there."""
    old, new = main.original, other.original
    if new.options != old.options:
        removed = not_among(old.options, choice.options)
        if not_among(" ".join(removed), new.options):
            return None
        added = not_among(choice.options, old.options)
        choice = attrs.evolve(choice, options=with_options(new.options, removed, added))
    if isinstance(choice, Patched):  # An edit reaches every launch, unlike a local size.
        whole, own = choice.reshaping.whole(new.global_size), choice.reshaping.local(new.local_size)
        is_kept = choice.local_size == choice.reshaping.local(old.local_size)
        is_new = is_reached and not is_kept and len(whole) == len(choice.global_size)
        return attrs.evolve(
            choice, global_size=whole, local_size=choice.local_size if is_new else own
        )
    if (new.global_size, new.local_size) == (old.global_size, old.local_size):
        return choice
    if choice.global_size != old.global_size:
        return None
    fitted, local = attrs.evolve(choice, global_size=new.global_size), choice.local_size
    if local == old.local_size:
        return attrs.evolve(fitted, local_size=new.local_size)
    if len(new.global_size) != len(old.global_size):
        return None
    return fitted if divides(local, new.global_size) or choice.padded else None


def _where(given: Input, main: Launch) -> str:
    launch = given.launch
    if given.scrambling != "none":
        return (
            ", though only on scrambled contents that the program never had. "
            "If the kernel's outputs and local memory hold other values before it"
        )
    if launch is main:
        return ""
    is_other = launch.program in main.other_builds
    built = f", in {build_name(launch.options, main)}" * is_other
    if launch.is_first:
        return f" in the kernel's first launch{built}"
    sized = f" of global size {launch.global_size}" * (launch.global_size != main.global_size)
    return f" in launch {launch.number}{sized}{built}"


def build_name(options: str, main: Launch) -> str:
    """By how its options differ from the main launch's."""
    if added := not_among(options, main.original.options):
        return f"the build with {' '.join(added)}"
    if missing := not_among(main.original.options, options):
        return f"the build without {' '.join(missing)}"
    return "a build of another source"
