"""What the generator knows of the conditions with which a piece of advice can begin."""

import re
from itertools import pairwise

SAMPLED_WORDS = 16


def changed_on_the_way(piece):
    """For each upload, the bytes that came down to its array, if any did, and those that go up."""
    came = {}
    for turn in piece.turns:
        data = piece.sent[turn.key, turn.number]
        if piece.steps[turn.key].verb == "download":
            came[turn.array.place] = came[None] = data
        else:
            yield turn, came.get(turn.array.place, came.get(None)), data


def _uploads(piece):
    return [(turn.array.place, piece.sent[turn.key, turn.number]) for turn in piece.turns]


def _that_array(piece):
    return pairwise(data for _, data in _uploads(piece))


def _those_arrays(piece):
    first = {}
    return [(first.setdefault(place, data), data) for place, data in _uploads(piece)]


def _in_between(piece):
    trips = list(changed_on_the_way(piece))["after the first time" in piece.change :]
    return [(came, data) for _, came, data in trips if came]


def _one_value(piece):
    return [(data[:4] * (len(data) // 4), data) for _, data in _uploads(piece)]


_CHECKED = r" \((?:unchanged|as) in the \d+ (?:of \d+ checked|checked in full)\)"
_EQUALITIES = {
    f"the host never changes that array{_CHECKED}": _that_array,
    f"the host never changes those arrays{_CHECKED}": _those_arrays,
    f"the host never changes it in between{_CHECKED}": _in_between,
    f"it is always all one value{_CHECKED}": _one_value,
}
"""By condition, the pairs of contents that it says are equal."""
_OF_THE_PROGRAM = {
    "the last bits of floating-point results may change": lambda program: True,
    "no other thread or process reads that memory": lambda program: True,
    "no command waits for a user event": lambda program: True,
    "no unrecorded command was still running": lambda program: "paused" not in program.text,
    "the unrecorded calls were like these": lambda program: "paused" not in program.text,
    "the calls before the cut were like these": lambda program: program.is_regular,
    r"the host reads no buffer directly \(USE_HOST_PTR, SVM\)": (
        lambda program: not re.search(r"USE_HOST_PTR|svm\(", program.text)
    ),
}


class SeenFalse(Exception):
    pass


def split(piece):
    """The edit without its conditions, and whether they hold."""
    sentence, holds = piece.change[0].lower() + piece.change[1:], True
    known = "|".join([*_EQUALITIES, *_OF_THE_PROGRAM])
    while match := re.match(f"(?:if| and) ({known})", sentence):
        sentence = sentence[match.end() :]
        holds &= _holds(piece, match[1])
    return sentence.removeprefix(", "), holds


def _holds(piece, condition):
    for pattern, pairs_of in _EQUALITIES.items():
        if re.fullmatch(pattern, condition):
            differing = [(one, other) for one, other in pairs_of(piece) if one != other]
            is_seen = any(_sample(one) != _sample(other) for one, other in differing)
            # Without a reset, the timeline is cut.
            if (
                is_seen
                and "reset()" in piece.program.text
                and "unrecorded calls" not in piece.change
            ):
                raise SeenFalse(condition)
            return not differing
    return next(f for p, f in _OF_THE_PROGRAM.items() if re.fullmatch(p, condition))(piece.program)


def _sample(data):
    """What benchlib looks at in every transfer, as its manual says: 16 words of 8 bytes."""
    if len(data) <= 8 * SAMPLED_WORDS:
        return data
    places = ((len(data) // 8 - 1) * i // (SAMPLED_WORDS - 1) for i in range(SAMPLED_WORDS))
    return [data[8 * at : 8 * at + 8] for at in places]
