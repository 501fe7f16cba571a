"""The edits for launches."""

import re
from collections import Counter

from tests.fuzzing.edits.piece import (
    FalseClaim,
    edit,
    kernel_of,
    new_buffer,
)
from tests.fuzzing.kernels import CHAINABLE

_IN_A_COPY = "(?:, in a copy of it for these launches)?"


def _of_its_kernel(piece):
    """No steps if a kernel object holds its arguments, which these edits cannot rewrite."""
    are_plain = all(step.verb == "launch" for step in piece.steps.values())
    piece.only(lambda step: are_plain and kernel_of(step) in piece.subject.split(", "))


@edit("drop the launch")
def drop_launch(piece):
    _of_its_kernel(piece)
    return piece.keeping([])


@edit("launch it only when its result is used")
def launch_if_used(piece):
    _of_its_kernel(piece)
    used = [turn for turn in piece.turns if turn.is_needed]
    if piece.steps and len(piece.turns) - len(used) < int(
        re.search(r"in (\d+) of", piece.cause)[1]
    ):
        raise FalseClaim(f"{len(used)} of the results are used")
    return piece.keeping(used)


@edit(f"have the kernel (?:drop that output|write that output only the (last) time){_IN_A_COPY}")
def drop_output(piece, last):
    _of_its_kernel(piece)
    place = 1 + int(re.search(r"buffer number (\d+)", piece.cause)[1])

    def elsewhere(step):
        arguments = list(step.arguments)
        arguments[place] = "image(array(0, N))" if arguments[place][0] == "i" else new_buffer(512)
        return step.but(arguments=tuple(arguments)).code

    return piece.keeping(piece.turns[-1:] if last else [], elsewhere)


def _gathered(step, limit):
    step = step.but(options=step.options | {"limit": limit}, is_shared=False)
    call = step.code.removeprefix(f"keep({step.key}, {step.function}(").removesuffix("))")
    return step.but(turns=set(), otherwise=f"gather({step.key}, {kernel_of(step)!r}, {call})")


@edit(f"loop inside the kernel{_IN_A_COPY}(, and pass the arguments that change in a buffer)?")
def loop_inside(piece, works_out):
    if {1, 2} <= {step.thread for step in piece.program.loop}:
        return None  # The next step would launch the loop, on another thread.
    _of_its_kernel(piece)

    def rewrite(step):
        scalar = re.sub(r"\bj\b", "j" if works_out else "0", step.arguments[-1])
        return _gathered(step.but(arguments=(*step.arguments[:-1], scalar)), 0)

    return piece.edited(rewrite, lambda step: step.preceded_by("launch_gathered()"))


@edit("do their work in one kernel, such as an ElementwiseKernel")
def fuse(piece):
    _of_its_kernel(piece)
    names = piece.subject.split(", ")
    if Counter(names) - Counter(map(kernel_of, piece.steps.values())):
        return None  # A kernel in a variable is not among those that can be chained.
    return piece.edited(lambda step: _gathered(step, len(names)))


@edit(
    r"use the local size ([\d×]+)(?: in \d dimensions)?"
    r"(, pad (?:the|each) global size to .*?(?:,| and) have the extra work items return at once)?"
    "( and pass the true size in place of get_global_size)?"
)
def larger_groups(piece, sizes, pads, is_told):
    local = tuple(map(int, sizes.split("×")))
    piece.only(lambda step: kernel_of(step) == piece.subject)
    if pads and piece.subject not in CHAINABLE:
        return None

    def rewrite(step):
        step = step.but(arguments=(step.arguments[0], str(local), *step.arguments[2:]))
        padded = f"partial(padded, {kernel_of(step)!r}, is_told={bool(is_told)})"
        return step.but(function=padded) if pads else step

    return piece.edited(rewrite)


@edit("adapt its use of (?:local memory|its group) to larger groups|try larger ones with `.*`")
def left_to_the_user(piece):
    return None
