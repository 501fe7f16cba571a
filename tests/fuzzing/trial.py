"""One program: run it, take its advice, follow each piece, and see that nothing changes."""

import re
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import attrs
import pyopencl as cl

from benchlib.analysis.advisor import safety
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import load
from tests.fuzzing import conditions, device, edits
from tests.fuzzing.generator import generate
from tests.fuzzing.patterns import PATTERNS
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import FILE

_LOADED = {kind: load(kind.replace(" ", "_")) for kind, _ in PATTERNS.values() if kind}
RULES = dict(sorted(_LOADED.items(), key=lambda each: each[1].PRECEDENCE))
_RULES = "benchlib.analysis.advisor.rules"
THRESHOLDS = {
    "benchlib.analysis.advisor.case.MATERIAL_NS": 0,
    "benchlib.analysis.advisor.case.MATERIAL_SHARE": 0,
    "benchlib.analysis.advisor.handovers.LEAST_UNREAD_BYTES": 0,
    "benchlib.analysis.critical_path.graph.has_graph": lambda snapshot: False,
    "benchlib.recording.first_launches.find_warmups": lambda activity, groups: None,
    "benchlib.recording.window.Lane.start_of_latest": lambda lane, size: 0,
    "benchlib.recording.freeze_operations.READING_S": 60,
    f"{_RULES}.allocations.LEAST_BUFFERS": 4,
    f"{_RULES}.blocking_launches.MANY": 4,
    f"{_RULES}.early_waits.LEAST_OVERLAP": -1,
    f"{_RULES}.fusable_launches.LEAST_REPEATS": 3,
    f"{_RULES}.kernel_lookups.LEAST_LOOKUPS": 3,
    f"{_RULES}.loop_of_launches.LEAST_IN_A_ROW": 3,
    f"{_RULES}.repeated_setup.LEAST_QUEUES": 4,
    f"{_RULES}.repeated_uploads.LEAST_FILLED_BYTES": 0,
    f"{_RULES}.round_trips.BRISK_READING": 0,
    f"{_RULES}.unread_downloads.FASTEST_READING": 0,
    f"{_RULES}.work_groups.LEAST_ITEMS": 0,
    f"{_RULES}.work_groups._SHAPES": {1: (16,), 2: (4, 4)},
}
"""Of size, count and time, so that the smallest program gets advice, however long its calls take,
and a timeline is cut by the order of calling alone. None is about safety."""


@contextmanager
def low_thresholds():
    with ExitStack() as stack:
        for name, value in THRESHOLDS.items():
            stack.enter_context(patch(name, value))
        yield


@dataclass
class Tally:
    programs: int = 0
    edits: Counter = field(default_factory=Counter)
    """By kind, form of edit, and whether it was followed."""
    planted: Counter = field(default_factory=Counter)
    missed: list = field(default_factory=list)
    """The kind and the seed of each planted mistake that no advice named."""
    failures: list = field(default_factory=list)


def try_seed(seed, tally, is_steady):
    program, simulated = generate(seed, is_steady, bool(device.shared().svm))
    try_program(program, simulated, tally, seed)


def try_program(program, simulated, tally, seed=None):
    """Returns the pieces of advice."""
    tally.programs += 1
    original, followed = device.run(program, is_recorded=True), {}

    def check(pieces):
        if failure := _follow(pieces, original.results, tally):
            said = "".join(f"{piece.cause}. {piece.change}.\n" for piece in pieces)
            kinds = " and ".join(piece.kind for piece in pieces)
            tally.failures.append(f"Seed {seed}, {kinds}: {failure}\n{said}{program.text}")
        return not failure

    for report, together in advice(program, simulated, original):
        is_new = False
        for piece in report:
            if (name := (piece.kind, piece.subject, piece.change, *piece.steps)) not in followed:
                followed[name], is_new = piece, True
                if not check([piece]):
                    return list(followed.values())
        if is_new and len(together) > 1:
            check(together)

    for kind, keys in program.planted:
        tally.planted[kind] += 1
        if not any(piece.kind == kind and keys & piece.steps.keys() for piece in followed.values()):
            tally.missed.append((kind, seed))
    return list(followed.values())


def advice(program, simulated, original):
    """All that a CPU would get, and all that a GPU would, however little it gains.

    Each is a list of pieces, and those of them that one report could have.
    """
    snapshot, lines = original.snapshot, program.keys_by_line()
    flow = Case(snapshot).flow
    for is_gpu in False, True:
        devices = tuple(attrs.evolve(each, gpu=is_gpu) for each in snapshot.devices)
        case, pieces = Case(attrs.evolve(snapshot, devices=devices)), []
        case.flow, together, taken = flow, [], set()
        for kind, each in ((k, s) for k, rule in RULES.items() for s in list(rule.suggest(case))):
            keys = set().union(*(lines[at.line] for at in each.topic.lines if at.file == FILE))
            steps = {step.key: step for step in program.steps if step.key in keys}
            turns = [turn for turn in simulated.turns if turn.key in keys]
            subject = re.sub(r"#\d+", "", each.topic.subject)  # As in the kernels' sources.
            words = kind, subject, each.cause, each.change.text
            pieces.append(edits.Piece(*words, program, steps, turns, original.sent))
            costs = {*keys, *each.topic.costs, *each.saving.cures}
            if taken.isdisjoint(costs) and safety.fits(case, each.change):
                safety.note(case, each.change)
                taken |= costs
                together.append(pieces[-1])
        # Wait lists are added first, so that the commands of other edits have them too.
        yield pieces, sorted(together, key=lambda piece: piece.kind != "blocking launches")


def _follow(pieces, results, tally):
    """What went wrong, if anything did."""
    program = original = pieces[0].program
    for piece in pieces:
        try:
            sentence, holds = conditions.split(piece)
            form, edited = edits.follow(replace(piece, program=program), sentence)
        except conditions.SeenFalse as condition:
            return f"it was seen to be false that {condition}"
        except edits.FalseClaim as claim:
            return str(claim)
        program = edited if holds and edited else program
    name = ("several", "together") if pieces[1:] else (piece.kind, form)
    tally.edits[(*name, program is not original)] += 1
    if program is original:
        return None
    if faults := simulate(program).faults:
        return "the edit makes {} at({}), after at({})".format(*faults[0])
    try:
        return None if device.run(program).results == results else "the results change"
    except cl.Error as error:
        return f"the edited program fails: {error}"
