"""The edits for waits."""

import re

from tests.fuzzing.edits.piece import (
    edit,
    without_stamps,
)
from tests.fuzzing.steps import COMMANDS

_STAMPS = "(, and read the events' profiles only then)?"


@edit(
    "(order the commands that share buffers by wait_for=, and )?"
    "wait (once, when the result is needed|there only when the host needs a transfer or its own "
    f"memory){_STAMPS}"
)
def wait_less(piece, orders, when, stamps):
    kept = list({turn.key: turn for turn in piece.turns}.values())
    kept += (turn for turn in piece.turns if turn.is_needed and "there only" in when)
    program = without_stamps(piece.keeping(kept), stamps)
    return _with_wait_lists(program) if orders else program


def _with_wait_lists(program):
    """Names that end in one digit may be those of one buffer."""
    digits = {step.key: {name[1] for name in step.names} for step in program.steps}
    commands = [step.key for step in program.steps if step.verb in COMMANDS]

    def rewrite(step):
        sharing = [key for key in commands if digits[key] & digits[step.key]]
        is_command = step.verb in (*COMMANDS, "map")
        return step.but(after=(*step.after, *sharing)) if is_command else step

    return program.rewritten(rewrite)


@edit(rf"call queue.flush\(\) there, and wait after that work{_STAMPS}")
def wait_later(piece, stamps):
    def postponed(step):
        key = re.search(r"events\((\d+)\)", step.function)
        waits = f"[event.wait for event in events({key[1]})]" if key else f"[{step.function}]"
        return step.but(turns=set(), otherwise=f"postpone({waits})").preceded_by("catch_up()")

    def rest(step):
        return step if step.verb in ("host", "other") else step.preceded_by("catch_up()")

    return without_stamps(piece.edited(postponed, rest), stamps)
