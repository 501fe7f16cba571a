"""What a search found, in words and as result.json."""

from __future__ import annotations

from collections.abc import Iterator
from math import isfinite
from pathlib import Path

from benchlib.model.units import count, duration, share
from benchlib.render.text import place
from benchlib.tuning.launch import RESULT, Choice, Launch, write_json
from benchlib.tuning.profile import Profile
from benchlib.tuning.replayer import Baseline, Trial, is_unfit
from benchlib.tuning.search import Findings, Gain

MAX_FAILURES_SHOWN = 3
MOST = 0.9


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f} times"


def obstacle(baseline: Baseline) -> str | None:
    """Why comparing results would prove nothing."""
    if baseline.is_erratic:
        return f"two runs of the original give different results ({baseline.noise})"
    if baseline.from_program:
        return (
            f"its replay does not give the results that the program got ({baseline.from_program})"
        )
    if not baseline.has_effect:
        return "the captured launch changes none of its buffers"
    return None


def subject(launch: Launch, profile: Profile) -> str:
    line = profile.line(launch)
    return f"{profile.name_of(launch)} at {place(line)}" if line else profile.name_of(launch)


def sentences(launch: Launch, baseline: Baseline, found: Findings, profile: Profile) -> list[str]:
    """The answer, and then the notes on it."""
    gains = [f"{words} {_worth(launch, gain, profile)}" for words, gain in _gains(launch, found)]
    if found.best.speedup == 1:
        gains.append(f"{_why_no_gain(launch, baseline, found)}.")
    first, *others = *gains, *_failures(launch, found), *_caveats(launch, baseline, found, profile)
    return [f"{subject(launch, profile)}: {first}", *(s[0].upper() + s[1:] for s in others)]


def _gains(launch: Launch, found: Findings) -> Iterator[tuple[str, Gain]]:
    def faster(gain: Gain) -> str:
        return f"{change(launch.original, gain.choice)} is {times(gain.speedup)} as fast"

    if found.best.speedup > 1:
        yield f"{faster(found.best)}, with equal results.", found.best
    if gain := found.padded:
        guard = "The kernel must then return at once for the added work items."
        yield f"padding to {faster(gain)}. {guard}", gain
    if gain := found.smaller:
        doubt = "Check whether the other work items ever do anything."
        yield f"{faster(gain)}, with equal results. {doubt}", gain
    for gain in found.inexact:
        yield f"{faster(gain)}, but changes the results: {gain.difference}.", gain


def _worth(launch: Launch, gain: Gain, profile: Profile) -> str:
    now, then = profile.run_ns(launch, 1), profile.run_ns(launch, gain.speedup)
    if now is None or then is None:
        own_ns = profile.device_ns(launch)
        return f"These launches: {duration(own_ns)} → about {duration(own_ns / gain.speedup)}."
    return f"The run: {duration(now)} → about {duration(then)}."


def _failures(launch: Launch, found: Findings) -> Iterator[str]:
    failed = [trial for trial in found.trials if trial.failure and not is_unfit(trial.failure)]
    for trial in failed[:MAX_FAILURES_SHOWN]:
        cause = (trial.failure or "").partition("\n")[0].rstrip(":")
        yield f"with {change(launch.original, trial.choice) or 'no change'}, {cause}."
    if others := failed[MAX_FAILURES_SHOWN:]:
        yield f"see {RESULT} for {count(len(others), 'more failure')}."


def _caveats(
    launch: Launch, baseline: Baseline, found: Findings, profile: Profile
) -> Iterator[str]:
    own_ns, whole_ns = profile.device_ns(launch), profile.kernels[profile.name_of(launch)].device_ns
    if own_ns < MOST * whole_ns:
        like = f"launches with global size {launch.global_size} of this build"
        yield f"this is about {like}, which take {share(own_ns, whole_ns)} of the kernel's time."
    if found.best.speedup == 1 and not found.padded and not found.smaller:
        return
    if found.sizes_left:
        yield f"it tried {found.sizes_tried} sizes, and left {found.sizes_left} less likely ones."
    if baseline.noise:
        yield f"equal means as equal as two runs of the original, where {baseline.noise}."
    limits = baseline.limits
    uses = "uses local memory" if limits.uses_local_memory else "may use group ids"
    care = f", least of all for a kernel that {uses}" if limits.may_use_groups else ""
    yield f"equal results on one input are no proof{care}."


def _why_no_gain(launch: Launch, baseline: Baseline, found: Findings) -> str:
    size = f"local size {launch.local_size}"
    if trial := found.needs_its_size:
        other = f"with {trial.choice.local_size}, {trial.difference}"
        return f"keep {size}. The results depend on it: {other}"
    if baseline.limits.has_required_size:
        return f"{size} is fixed by reqd_work_group_size"
    if found.sizes_tried < 2 and baseline.limits.uses_local_memory:
        return f"keep {size}, for which its local memory was sized"
    if found.sizes_tried < 2:
        return f"no other local size fits the global size {launch.global_size}"
    untried = f" ({found.sizes_left} more were not tried)" if found.sizes_left else ""
    return f"{size} is already the best of {found.sizes_tried} sizes{untried}"


def change(old: Choice, new: Choice) -> str:
    edits = [
        f"{name} {after} instead of {before}"
        for name, before, after in (
            ("global size", old.global_size, new.padded_size),
            ("local size", old.local_size, new.local_size),
        )
        if after != before
    ]
    if new.options != old.options:
        edits.append(f"building with {new.options.removeprefix(old.options).strip()}")
    return " and ".join(edits)


def save(folder: Path, found: Findings) -> None:
    others = {
        "padded": found.padded and _as_json(found.padded),
        "smaller": found.smaller and _as_json(found.smaller),
        "inexact": list(map(_as_json, found.inexact)),
        "trials": list(map(_as_json, found.trials)),
    }
    write_json(folder / RESULT, _as_json(found.best) | others)


def _as_json(outcome: Gain | Trial) -> dict[str, object]:
    fields: dict[str, object] = {
        "local_size": outcome.choice.local_size,
        "options": outcome.choice.options,
        "global_size": outcome.choice.padded_size,
        "difference": outcome.difference and str(outcome.difference),
    }
    if isinstance(outcome, Gain):
        return fields | {"speedup": round(outcome.speedup, 3)}
    timed = outcome.duration_ns if isfinite(outcome.duration_ns) else None
    return fields | {"duration_ns": timed, "equal": outcome.agrees, "failure": outcome.failure}
