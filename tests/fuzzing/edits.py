"""Follows a sentence of advice to the letter, at the lines that it names."""

import re
from dataclasses import dataclass

from tests.fuzzing.conditions import changed_on_the_way
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import COMMANDS, Program, copy, upload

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
    costs: set
    """The ranking gives no other advice about these."""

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
        return self.edited(lambda s: s.but(turns=_numbers(turns, s), otherwise=otherwise(s)))


def follow(piece, sentence):
    """The name of the edit, and the edited program, or None if the sentence leaves that open."""
    if sentence.endswith(_WAITS_FOR_STAMPS):
        sentence = sentence.removesuffix(_WAITS_FOR_STAMPS)
        piece.program = _without_stamps(piece.program, True)
    for pattern, function in EDITS.items():
        if match := re.fullmatch(pattern, sentence):
            edited = function(piece, *match.groups())
            return function.__name__.replace("_", " "), edited if piece.steps else None
    raise FalseClaim("the sentence is unknown")


def edit(pattern):
    return lambda function: EDITS.setdefault(pattern, function)


def _numbers(turns, step):
    return {turn.number for turn in turns if turn.key == step.key}


def _kernel(step):
    return step.function.rpartition(".")[2]


def _new_buffer(size):
    return f"cl.Buffer(context, READ_WRITE, {size})"


def _size(step):
    return f"4 * len({step.host})" if step.host else step.arguments[2]


def _queue_of(piece, step):
    """For a step that has none, that of the first command on its buffer."""
    users = (s.queue for s in piece.program.loop if s.verb in COMMANDS and step.buffer in s.names)
    return step.queue if step.verb in COMMANDS else next(users, "q0")


def _on_the_device(piece, step, command):
    """The code of a command that takes the place of an upload, and has its wait list."""
    code = command.but(key=step.key, queue=_queue_of(piece, step), after=step.after).code
    return f"{step.assigns} = {_new_buffer(_size(step))}; {code}" if step.assigns else code


# ---- Uploads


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
        step = step.but(turns=_numbers(firsts.values(), step), then=kept)
        if is_new:
            new = f"replace({step.buffer}, {_new_buffer(_size(step))})"
            step = step.preceded_by(f"turn({step.key}) + 1 in {sorted(step.turns)} and {new}")
        taken = f"{step.assigns} = {kept}" if step.assigns else f"replace({step.buffer}, {kept})"
        return step.but(otherwise=taken)

    return piece.edited(rewrite)


@edit(r"fill the buffer with cl.enqueue_fill_buffer(\(…\).wait\(\))?")
def fill(piece, waits):
    def filled(step):
        values = [piece.sent[t.key, t.number][:4] for t in piece.turns if t.key == step.key]
        value = f"uint({[int.from_bytes(v, 'little') for v in values]}[turn({step.key})])"
        arguments = step.buffer, value, step.options.get("dst_offset", "0"), _size(step)
        command = step.but(verb="command", function="cl.enqueue_fill_buffer", arguments=arguments)
        command = command.but(options={}, assigns="", is_shared=False)
        return _on_the_device(piece, step, command) + _waiting(step, waits)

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
        return _on_the_device(piece, step, command) + _waiting(step, waits)

    return piece.keeping([], restored)


def _waiting(step, waits):
    return f"; events({step.key})[0].wait()" if waits else ""


# ---- Round trips and downloads

_LATER = "( after the first time)?"
_FEWER = r"(\. Download only what the host reads)?"
_BUT_FOR = "(, but for the .* time)?"
_FLAGS = "(, and make both READ_WRITE)?"


def _trips(piece, kept, fewer, otherwise=lambda step: ""):
    def rewrite(step):
        if step.verb != "download":
            return step.but(turns=_numbers(kept, step), otherwise=otherwise(step))
        offset = step.options.get("src_offset", 0)
        return step.preceded_by(f"remember({step.host}, {step.buffer}, {offset})")

    edited = piece.edited(rewrite)
    return _without_unread_downloads(edited, piece.steps) if fewer else edited


def _without_unread_downloads(program, keys):
    read = [turn for turn in simulate(program).turns if turn.is_needed]
    return program.rewritten(
        lambda s: s.but(turns=_numbers(read, s)) if s.key in keys and s.verb == "download" else s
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
        where = {"byte_count": _size(step), "src_offset": f"{origin}[1]", "dst_offset": offset}
        command = copy(step.buffer, f"{origin}[0]", **where)
        return _on_the_device(piece, step, command) + _waiting(step, waits)

    return _trips(piece, _first_upload(piece, later), fewer, copied)


@edit(f"pass the buffer on in place of the new one{_LATER}{_FLAGS}{_FEWER}")
def pass_on(piece, later, flags, fewer):
    def passed(step):
        old = f"origin({step.host})[0]"
        return f"{step.assigns} = {old}" if step.assigns else f"replace({step.buffer}, {old})"

    return _with_flags(_trips(piece, _first_upload(piece, later), fewer, passed), flags)


@edit(f"swap the two buffers instead{_BUT_FOR}{_FLAGS}{_FEWER}")
def swap(piece, but_for, flags, fewer):
    if piece.kind == "copies":
        piece.only(lambda step: step.verb == "copy" or _kernel(step) == piece.subject)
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


# ---- Launches


def _of_its_kernel(piece):
    """No steps if a kernel object holds its arguments, which these edits cannot rewrite."""
    are_plain = all(step.verb == "launch" for step in piece.steps.values())
    piece.only(lambda step: are_plain and _kernel(step) in piece.subject.split(", "))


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


@edit("drop that output|write that output only the (last) time")
def drop_output(piece, last):
    _of_its_kernel(piece)
    place = 1 + int(re.search(r"buffer number (\d+)", piece.cause)[1])

    def elsewhere(step):
        arguments = list(step.arguments)
        arguments[place] = "image(array(0, N))" if arguments[place][0] == "i" else _new_buffer(512)
        return step.but(arguments=tuple(arguments)).code

    return piece.keeping(piece.turns[-1:] if last else [], elsewhere)


def _gathered(step, limit):
    step = step.but(options=step.options | {"limit": limit}, is_shared=False)
    call = step.code.removeprefix(f"keep({step.key}, {step.function}(").removesuffix("))")
    return step.but(turns=set(), otherwise=f"gather({step.key}, {_kernel(step)!r}, {call})")


@edit("loop inside the kernel(, and work out there the arguments that change)?")
def loop_inside(piece, works_out):
    _of_its_kernel(piece)

    def rewrite(step):
        scalar = re.sub(r"\bj\b", "j" if works_out else "0", step.arguments[-1])
        return _gathered(step.but(arguments=(*step.arguments[:-1], scalar)), 0)

    return piece.edited(rewrite, lambda step: step.preceded_by("launch_gathered()"))


@edit("do their work in one kernel, such as an ElementwiseKernel")
def fuse(piece):
    _of_its_kernel(piece)
    return piece.edited(lambda step: _gathered(step, len(piece.subject.split(", "))))


@edit(
    r"use the local size ([\d×]+)(?: in \d dimensions)?"
    r"(, pad (?:the|each) global size to .*?(?:,| and) have the extra work items return at once)?"
    "( and pass the true size in place of get_global_size)?"
)
def larger_groups(piece, sizes, pads, is_told):
    local = tuple(map(int, sizes.split("×")))
    piece.only(lambda step: _kernel(step) == piece.subject and step.arguments[1] != "None")

    def rewrite(step):
        step = step.but(arguments=(step.arguments[0], str(local), *step.arguments[2:]))
        padded = f"partial(padded, {_kernel(step)!r}, is_told={bool(is_told)})"
        return step.but(function=padded) if pads else step

    return piece.edited(rewrite)


@edit("adapt its use of (?:local memory|its group) to larger groups")
def left_to_the_user(piece):
    return None


# ---- Waits

_STAMPS = "(, and read the events' profiles only then)?"


def _without_stamps(program, is_told):
    return program.rewritten(lambda s: [] if is_told and s.function.startswith("stamps") else s)


@edit(
    "(order the commands that share buffers by wait_for=, and )?"
    "wait (once, when the result is needed|there only when the host needs a transfer or its own "
    f"memory){_STAMPS}"
)
def wait_less(piece, orders, when, stamps):
    kept = list({turn.key: turn for turn in piece.turns}.values())
    kept += (turn for turn in piece.turns if turn.is_needed and "there only" in when)
    program = _without_stamps(piece.keeping(kept), stamps)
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

    return _without_stamps(piece.edited(postponed, rest), stamps)


# ---- Objects

_REFILL = "(, and fill it with cl.enqueue_copy)?"


def _made_otherwise(piece, refills, buffer_of):
    def made(step):
        code = f"{step.assigns} = {buffer_of(step)}"
        if not (refills and step.host):
            return code
        return f"{code}; {upload(step.assigns, step.host).but(queue=_queue_of(piece, step)).code}"

    return piece.keeping([], made)


@edit(f"make each once, before the loop{_REFILL}")
def make_once(piece, refills):
    def kept(step):
        return f"once({-1 if step.is_shared else step.key}, lambda: {_new_buffer(_size(step))})"

    return _made_otherwise(piece, refills, kept)


@edit(
    r"take each from a MemoryPool\(ImmediateAllocator\(queue\)\), of pyopencl.tools"
    f"(, with a pool for each queue)?{_REFILL}"
)
def use_a_pool(piece, for_each, refills):
    def pooled(step):
        queue = _queue_of(piece, step)
        pool = f"once({queue if for_each else 0}, lambda: new_pool({queue}))"
        return f"{pool}.allocate({_size(step)})"

    return _made_otherwise(piece, refills, pooled)


@edit(
    r"keep the kernel in a variable, as in \w+ = program.\w+ before the loop"
    "|keep one kernel for each (thread), as in a threading.local"
)
def keep_kernel(piece, for_each):
    def rewrite(step):
        kept = f"once(('bump', {step.thread if for_each else 0}), lambda: program.bump)"
        return step.but(function=kept) if step.function in ("program.bump", *names) else step

    names = [step.assigns for step in piece.steps.values()]
    return piece.edited(rewrite, lambda step: rewrite(step) if step.function in names else step)


@edit(
    "build each program once(?:, and keep its kernels|, and make its kernels once for each thread)?"
    "|make the queue once, and pass them on"
)
def set_up_once(piece):
    return piece.edited(lambda s: s.but(function=f"once({s.key}, lambda: {s.function})"))
