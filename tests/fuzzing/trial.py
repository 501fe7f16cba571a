"""One program: run it, take its advice, follow each piece, and see that nothing changes."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import attrs
import pyopencl as cl

from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import load
from tests.fuzzing import conditions, device, edits
from tests.fuzzing.generator import generate
from tests.fuzzing.patterns import PATTERNS
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import FILE

KINDS = sorted({kind for kind, _ in PATTERNS.values()})
_RULES = "benchlib.analysis.advisor.rules"
THRESHOLDS = {
    "benchlib.analysis.advisor.case.MATERIAL_NS": 0,
    "benchlib.analysis.advisor.case.MATERIAL_SHARE": 0,
    "benchlib.analysis.advisor.handovers.LEAST_UNREAD_BYTES": 0,
    "benchlib.analysis.critical_path.graph.has_graph": lambda snapshot: False,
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
"""Of size, count and time, so that the smallest program gets advice. None is about safety."""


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


def try_seed(seed, tally):
    program, simulated = generate(seed)
    try_program(program, simulated, tally, seed)


def try_program(program, simulated, tally, seed=None):
    """Returns the pieces of advice."""
    tally.programs += 1
    original, lines = device.run(program, is_recorded=True), program.keys_by_line()
    pieces = []
    for kind, at, *words in advice(original.snapshot):
        keys = set().union(*(lines[line] for line in at))
        steps = {step.key: step for step in program.steps if step.key in keys}
        turns = [turn for turn in simulated.turns if turn.key in keys]
        pieces.append(edits.Piece(kind, *words, program, steps, turns, original.sent))
    for kind, keys in program.planted:
        tally.planted[kind] += 1
        if not any(piece.kind == kind and keys & piece.steps.keys() for piece in pieces):
            tally.missed.append((kind, seed))
    for piece in map(replace, pieces):
        if failure := _follow(piece, original.results, tally):
            said = f"{piece.cause}. {piece.change}."
            tally.failures.append(f"Seed {seed}, {piece.kind}: {failure}\n{said}\n{program.text}")
    return pieces


def advice(snapshot):
    """All that a CPU or a GPU would get. Each rule is asked alone, so that none hides another."""
    found = {}
    case = Case(snapshot)
    for is_gpu in False, True:
        devices = tuple(attrs.evolve(each, gpu=is_gpu) for each in snapshot.devices)
        flow, case = case.flow, Case(attrs.evolve(snapshot, devices=devices))
        case.flow = flow
        for kind in KINDS:
            for each in load(kind.replace(" ", "_")).suggest(case):
                lines = tuple(line.line for line in each.topic.lines if line.file == FILE)
                found.setdefault((kind, lines, each.topic.subject, each.change), each.cause)
    return [(*key[:3], cause, key[3]) for key, cause in found.items()]


def _follow(piece, results, tally):
    """What went wrong, if anything did."""
    try:
        sentence, holds = conditions.split(piece)
        form, edited = edits.follow(piece, sentence)
    except conditions.SeenFalse as condition:
        return f"it was seen to be false that {condition}"
    except edits.FalseClaim as claim:
        return str(claim)
    tally.edits[piece.kind, form, bool(holds and edited)] += 1
    if not (holds and edited):
        return None
    if faults := simulate(edited).faults:
        return "the edit makes {} at({}), after at({})".format(*faults[0])
    try:
        return None if device.run(edited).results == results else "the results change"
    except cl.Error as error:
        return f"the edited program fails: {error}"
