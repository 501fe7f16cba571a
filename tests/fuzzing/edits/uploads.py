"""The edits for repeated uploads."""

from tests.fuzzing.edits.piece import (
    edit,
    in_place_of_upload,
    new_buffer,
    numbers_of,
    size_of,
    waiting,
)
from tests.fuzzing.steps import copy


@edit("upload it once, (?:the first time|and keep that buffer)")
def upload_once(piece):
    if "keep that buffer" not in piece.change:
        return piece.keeping(piece.turns[:1])
    return _keeping_buffers(piece, lambda turn: 0)


@edit("upload it only when it changes")
def upload_changes(piece):
    there, changes = {}, []
    for turn in piece.turns:
        data = piece.sent[turn.key, turn.number]
        changes += [turn] * (there.get(turn.buffer.place) != data)
        there[turn.buffer.place] = data
    return piece.keeping(changes)


@edit("keep each on the device, and upload it only when it changes")
def keep_each_buffer(piece):
    return _keeping_buffers(piece, lambda turn: piece.sent[turn.key, turn.number])


@edit("give each a buffer of its own, if they fit, and upload it once")
def buffer_for_each(piece):
    return _keeping_buffers(piece, lambda turn: turn.array.place, is_new=True)


def _keeping_buffers(piece, name_of, is_new=False):
    """Of the uploads with one name, the first stays, and the others take its buffer."""
    firsts = {}
    for turn in piece.turns:
        firsts.setdefault(name_of(turn), turn)

    def rewrite(step):
        names = [list(firsts).index(name_of(t)) for t in piece.turns if t.key == step.key]
        kept = f"once(({min(piece.steps)}, {names}[turn({step.key})]), lambda: {step.buffer})"
        step = step.but(turns=numbers_of(firsts.values(), step), then=kept)
        if is_new:
            new = f"replace({step.buffer}, {new_buffer(size_of(step))})"
            step = step.preceded_by(f"turn({step.key}) + 1 in {sorted(step.turns)} and {new}")
        if step.assigns:
            return step.but(otherwise=f"{step.assigns} = {kept}")
        return step.but(otherwise=f"replace({step.buffer}, alias({kept}))")

    return piece.edited(rewrite)


@edit(r"fill the buffer with cl.enqueue_fill_buffer(\(…\).wait\(\))?")
def fill(piece, waits):
    def filled(step):
        values = [piece.sent[t.key, t.number][:4] for t in piece.turns if t.key == step.key]
        value = f"uint({[int.from_bytes(v, 'little') for v in values]}[turn({step.key})])"
        arguments = step.buffer, value, step.options.get("dst_offset", "0"), size_of(step)
        command = step.but(verb="command", function="cl.enqueue_fill_buffer", arguments=arguments)
        command = command.but(options={}, assigns="", is_shared=False)
        return in_place_of_upload(piece, step, command) + waiting(step, waits)

    return piece.keeping([], filled)


@edit(
    "upload it once to a second buffer, and restore it from there with "
    r"cl.enqueue_copy(\(…\).wait\(\))?"
)
def restore(piece, waits):
    def restored(step):
        made = f"cl.Buffer(context, COPY_HOST_PTR, hostbuf={step.host})"
        second = f"once({min(piece.steps)}, lambda: {made})"
        command = copy(step.buffer, second, dst_offset=step.options.get("dst_offset", 0))
        return in_place_of_upload(piece, step, command) + waiting(step, waits)

    return piece.keeping([], restored)
