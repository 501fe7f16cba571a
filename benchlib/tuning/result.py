"""What a search found, as result.json."""

from __future__ import annotations

from collections.abc import Collection
from math import isfinite

from benchlib.tuning.bench import Gain
from benchlib.tuning.outcome import Doubtful, Outcome
from benchlib.tuning.patched import Patched
from benchlib.tuning.trials import Trial


def as_json(outcome: Outcome, trials: Collection[Trial]) -> dict[str, object]:
    best, padded, smaller, doubtful, rewritten, doubtful_edit = outcome
    edits = {
        "rewritten": rewritten and _fields(rewritten),
        "inexact_edit": doubtful_edit and _doubtful(doubtful_edit),
        "edit_trials": [_fields(each) for each in trials if isinstance(each.choice, Patched)],
    }
    return _fields(best) | {
        "padded": padded and _fields(padded),
        "smaller": smaller and _fields(smaller),
        "inexact": list(map(_doubtful, doubtful)),
        "trials": [_fields(each) for each in trials if not isinstance(each.choice, Patched)],
        **{key: value for key, value in edits.items() if value},
    }


def _doubtful(each: Doubtful) -> dict[str, object]:
    return _fields(each.gain) | {"objection": each.objection}


def _fields(outcome: Gain | Trial) -> dict[str, object]:
    fields: dict[str, object] = {
        "local_size": outcome.choice.local_size,
        "options": outcome.choice.options,
        "global_size": outcome.choice.padded_size,
        "difference": outcome.difference and str(outcome.difference),
    }
    if isinstance(outcome.choice, Patched):
        fields["changes"] = [words for words in outcome.choice.changes if words]
    if isinstance(outcome, Gain):
        return fields | {"speedup": round(outcome.speedup, 3)}
    timed = outcome.duration_ns if isfinite(outcome.duration_ns) else None
    return fields | {"duration_ns": timed, "equal": outcome.agrees, "failure": outcome.failure}
