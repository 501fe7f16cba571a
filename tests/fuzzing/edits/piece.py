"""A piece of advice, the table of its possible sentences, and what their edits share."""

import re
from dataclasses import dataclass

from tests.fuzzing.steps import COMMANDS, Program

EDITS = {}
"""By the pattern of a sentence, the function that returns the edited program."""
_WAITS_FOR_STAMPS = ", and wait for an event before reading its profile"


class FalseClaim(Exception):
    pass


@dataclass
class Piece:
    """A piece of advice, and what the program's author knows about its lines."""

    kind: str
    subject: str
    cause: str
    change: str
    program: Program
    steps: dict
    """By key, those at its lines."""
    turns: list
    """Those of these steps, in the order of running."""
    sent: dict
    """By key and number of turn, the bytes of each transfer."""

    def __post_init__(self):
        if self.kind in ("repeated uploads", "round trips"):
            self.only(lambda step: step.host)

    def of(self, *verbs):
        return [turn for turn in self.turns if self.steps[turn.key].verb in verbs]

    def only(self, is_meant):
        """Without the steps that share a line, but are not what the advice is about."""
        self.steps = {key: step for key, step in self.steps.items() if is_meant(step)}
        self.turns = [turn for turn in self.turns if turn.key in self.steps]

    def edited(self, rewrite, rest=lambda step: step):
        return self.program.rewritten(lambda s: rewrite(s) if s.key in self.steps else rest(s))

    def keeping(self, turns, otherwise=lambda step: ""):
        """Each step runs only at these turns, and does something else at the others."""
        return self.edited(lambda s: s.but(turns=numbers_of(turns, s), otherwise=otherwise(s)))


def follow(piece, sentence):
    """The name of the edit, and the edited program, or None if the sentence leaves that open."""
    if sentence.endswith(_WAITS_FOR_STAMPS):
        sentence = sentence.removesuffix(_WAITS_FOR_STAMPS)
        piece.program = without_stamps(piece.program, True)
    for pattern, function in EDITS.items():
        if match := re.fullmatch(pattern, sentence):
            edited = function(piece, *match.groups())
            return function.__name__.replace("_", " "), edited if piece.steps else None
    raise FalseClaim("the sentence is unknown")


def edit(pattern):
    return lambda function: EDITS.setdefault(pattern, function)


def numbers_of(turns, step):
    return {turn.number for turn in turns if turn.key == step.key}


def kernel_of(step):
    return step.function.rpartition(".")[2]


def new_buffer(size):
    return f"cl.Buffer(context, READ_WRITE, {size})"


def size_of(step):
    return f"4 * len({step.host})" if step.host else step.arguments[2]


def queue_of(piece, step):
    """For a step that has none, that of the next command on its buffer."""
    loop = piece.program.loop
    at = next((at for at, each in enumerate(loop) if each.key == step.key), 0)
    users = (s.queue for s in loop[at:] + loop if s.verb in COMMANDS and step.buffer in s.names)
    return step.queue if step.verb in COMMANDS else next(users, "q0")


def in_place_of_upload(piece, step, command):
    """The code of a command that takes the place of an upload, and has its wait list."""
    code = command.but(key=step.key, queue=queue_of(piece, step), after=step.after).code
    return f"{step.assigns} = {new_buffer(size_of(step))}; {code}" if step.assigns else code


def without_stamps(program, is_told):
    return program.rewritten(lambda s: [] if is_told and s.function.startswith("stamps") else s)


def waiting(step, waits):
    return f"; events({step.key})[0].wait()" if waits else ""
