"""The edits for round trips, copies and unread downloads."""

import re

from tests.fuzzing.conditions import changed_on_the_way
from tests.fuzzing.edits.piece import (
    edit,
    in_place_of_upload,
    kernel_of,
    numbers_of,
    size_of,
    waiting,
)
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import copy

_LATER = "( after the first time)?"
_FEWER = r"(\. Download only what this or another process reads)?"
_BUT_FOR = "(, but for the .* time)?"
_FLAGS = "(, and make both READ_WRITE)?"


def _trips(piece, kept, fewer, otherwise=lambda step: ""):
    def rewrite(step):
        if step.verb != "download":
            return step.but(turns=numbers_of(kept, step), otherwise=otherwise(step))
        offset = step.options.get("src_offset", 0)
        return step.preceded_by(f"remember({step.host}, {step.buffer}, {offset})")

    edited = piece.edited(rewrite)
    return _without_unread_downloads(edited, piece.steps) if fewer else edited


def _without_unread_downloads(program, keys):
    read = [turn for turn in simulate(program).turns if turn.is_needed]
    return program.rewritten(
        lambda s: s.but(turns=numbers_of(read, s)) if s.key in keys and s.verb == "download" else s
    )


def _first_upload(piece, is_kept):
    return piece.of("upload", "make")[: bool(is_kept)]


@edit(f"leave the upload out{_LATER}{_FEWER}")
def leave_out(piece, later, fewer):
    return _trips(piece, _first_upload(piece, later), fewer)


@edit(f"upload it only when the host has changed it{_FEWER}")
def upload_edits(piece, fewer):
    changed = [turn for turn, came, data in changed_on_the_way(piece) if came != data]
    return _trips(piece, changed, fewer)


@edit(rf"copy it on the device with cl.enqueue_copy(\(…\).wait\(\))?{_LATER}{_FEWER}")
def copy_on_the_device(piece, waits, later, fewer):
    def copied(step):
        origin, offset = f"origin({step.host})", step.options.get("dst_offset", 0)
        where = {"byte_count": size_of(step), "src_offset": f"{origin}[1]", "dst_offset": offset}
        command = copy(step.buffer, f"{origin}[0]", **where)
        return in_place_of_upload(piece, step, command) + waiting(step, waits)

    return _trips(piece, _first_upload(piece, later), fewer, copied)


@edit(f"pass the buffer on in place of the new one{_LATER}{_FLAGS}{_FEWER}")
def pass_on(piece, later, flags, fewer):
    def passed(step):
        old = f"origin({step.host})[0]"
        return f"{step.assigns} = {old}" if step.assigns else f"replace({step.buffer}, {old})"

    return _with_flags(_trips(piece, _first_upload(piece, later), fewer, passed), flags)


@edit(f"swap the two buffers instead, in any views and set_args too{_BUT_FOR}{_FLAGS}{_FEWER}")
def swap(piece, but_for, flags, fewer):
    if piece.kind == "copies":
        piece.only(lambda step: step.verb == "copy" or kernel_of(step) == piece.subject)
    turns, but_for = piece.of("upload", "copy", "launch"), but_for or ""
    kept = turns[:1] * ("first" in but_for) + turns[-1:] * ("last" in but_for)

    def swapped(step):
        if step.verb == "upload":
            return f"swap({step.buffer}, origin({step.host})[0])"
        return "swap({}, {})".format(*step.arguments[2 * (step.verb == "launch") :])

    return _with_flags(_trips(piece, kept, fewer, swapped), flags)


def _with_flags(program, is_told):
    def rewrite(step):
        words = (re.sub(r"\w+_ONLY", "READ_WRITE", each) for each in step.arguments)
        return step.but(arguments=tuple(words))

    return program.rewritten(lambda s: rewrite(s) if is_told and s.verb == "make" else s)


@edit("download only the steps that you need, or only the elements")
def download_less(piece):
    return _without_unread_downloads(piece.program, piece.steps)
