"""A program as a list of steps, and its Python source, in which each step has its own line."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

FILE = "/fuzzing/program.py"
COMMANDS = ("upload", "download", "copy", "launch", "command")


@dataclass
class Step:
    verb: str
    """One of `COMMANDS`, or "map", "make", "wait", "host" for host work, or "other"."""
    function: str
    """Without `arguments` it is the whole statement."""
    arguments: tuple[str, ...] | None = None
    options: dict[str, object] = field(default_factory=dict)
    assigns: str = ""
    key: int = 0
    queue: str = "q0"
    after: tuple[int, ...] = ()
    """The steps whose latest events are its wait list."""
    when: str = ""
    """A condition on the loop's variable `i`."""
    times: int = 1
    thread: int = 0
    is_paused: bool = False
    is_shared: bool = False
    """Its call is made in a helper function, on one line with the other such steps of its verb."""

    # What edits add.
    turns: set[int] | None = None
    """The only times, counted from 0, at which it still runs."""
    otherwise: str = ""
    """What runs at the other times."""
    first: str = ""
    then: str = ""

    def but(self, **changes) -> Step:
        return replace(self, **changes)

    def preceded_by(self, code) -> Step:
        return self.but(first="; ".join(filter(None, [self.first, code])))

    @property
    def host(self) -> str | None:
        """The array that it uploads or downloads."""
        if self.verb in ("upload", "download"):
            return self.arguments[self.verb == "upload"]
        return self.options.get("hostbuf")

    @property
    def buffer(self) -> str:
        """The other side of that."""
        return self.assigns or self.arguments[self.verb == "download"]

    @property
    def names(self) -> set[str]:
        """Of its buffers and arrays, such as `a1` and `a1_part`."""
        words = [self.function, self.assigns, self.host or "", *(self.arguments or ())]
        return set(re.findall(r"\b[a-p][0-9]\w*", " ".join(words)))

    @property
    def code(self) -> str:
        text = self.function
        if self.arguments is not None:
            is_enqueued = self.verb in (*COMMANDS, "map")
            words = [*[self.queue] * is_enqueued, *self.arguments]
            words += (f"{name}={value}" for name, value in self.options.items())
            words += [f"wait_for=events{(*self.after,)}"] * bool(self.after)
            text = f"{self.verb}s({text}, " if self.is_shared else f"{text}("
            text += f"{', '.join(words)})"
        if self.verb in COMMANDS:
            return f"keep({self.key}, {text})"
        return f"{self.assigns} = {text}" if self.assigns else text

    def lines(self) -> list[str]:
        """`at` counts the step's turns, and `note` keeps the bytes of a transfer."""
        code = "; ".join(filter(None, [self.code, self.host and f"note({self.host})", self.then]))
        lines = [f"at({self.key}); {code}"]
        if self.turns is not None:
            lines = [f"if at({self.key}) in {sorted(self.turns)}: {code}"]
            lines += [f"else: {self.otherwise}"] * bool(self.otherwise)
        lines = [self.first] * bool(self.first) + lines
        if self.thread:
            lines = [f"global {self.assigns}"] * bool(self.assigns) + lines
            lines = [*_block("def task():", lines), f"on_thread({self.thread}, task)"]
        if self.is_paused:
            lines = _block("with paused():", lines)
        if self.times > 1:
            lines = _block(f"for j in range({self.times}):", lines)
        return _block(f"if {self.when}:", lines) if self.when else lines


@dataclass
class Program:
    setup: list[Step]
    loop: list[Step]
    ending: list[Step]
    passes: int
    is_steady: bool
    """Whether its advice is the same in every run. Each command then ends before the next call,
    unknown to benchlib, and the arrays are so small that benchlib compares them all in full."""
    planted: list[tuple[str, set[int]]] = field(default_factory=list)
    """The kind of each mistake, and the keys of its steps."""

    @property
    def steps(self) -> list[Step]:
        return [*self.setup, *self.loop, *self.ending]

    def rewritten(self, rewrite) -> Program:
        """With each step replaced by what the function returns: a step, or a list of them."""

        def part(steps):
            found = map(rewrite, steps)
            return [s for each in found for s in (each if isinstance(each, list) else [each])]

        return replace(self, setup=part(self.setup), loop=part(self.loop), ending=part(self.ending))

    @property
    def text(self) -> str:
        verbs = sorted({step.verb for step in self.steps if step.is_shared})
        lines = [f"def {verb}s(call, *a, **more): return call(*a, **more)" for verb in verbs]
        lines += _lines(self.setup)
        lines += _block(f"for i in range({self.passes}):", _lines(self.loop))
        return "\n".join([*lines, *_lines(self.ending), ""])

    @property
    def is_regular(self) -> bool:
        """Whether all passes of the loop make the same calls, or do so by turns."""
        varying = re.search(
            r"\bi\b(?! % 2)", self.text.partition("for i in")[2].replace("uint(i)", "")
        )
        return not varying

    def keys_by_line(self) -> dict[int, set[int]]:
        found = defaultdict(set)
        for number, line in enumerate(self.text.splitlines(), 1):
            if match := re.search(r"\bat\((\d+)\)", line):
                found[number].add(int(match[1]))
            elif match := re.match(r"def (\w+)s\(", line):
                found[number] = {s.key for s in self.steps if s.is_shared and s.verb == match[1]}
        return found


def _lines(steps):
    return [line for step in steps for line in step.lines()]


def _block(head, lines):
    return [head, *(f"    {line}" for line in lines)]


def upload(buffer, host, **options):
    return Step("upload", "cl.enqueue_copy", (buffer, host), options)


def download(host, buffer, **options):
    return Step("download", "cl.enqueue_copy", (host, buffer), options)


def copy(destination, source, **options):
    return Step("copy", "cl.enqueue_copy", (destination, source), options)


def launch(kernel, *buffers, size="(N,)", local="None", n="1", **options):
    return Step("launch", f"kernels.{kernel}", (size, local, *buffers, f"uint({n})"), options)


def command(function, *arguments, **options):
    return Step("command", f"cl.enqueue_{function}", arguments, options)


def make(name, host=None, flags="READ_WRITE", how="COPY_HOST_PTR", size="4 * N"):
    if host:
        return Step("make", "cl.Buffer", ("context", f"{flags} | {how}"), {"hostbuf": host}, name)
    return Step("make", "cl.Buffer", ("context", flags, size), assigns=name)


def finish(queue="q0"):
    return Step("wait", f"{queue}.finish", (), queue=queue)


def wait_for(key):
    return Step("wait", f"[event.wait() for event in events({key})]")


def host(statement):
    return Step("host", statement)


def other(statement, assigns=""):
    return Step("other", statement, assigns=assigns)
