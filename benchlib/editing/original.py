"""A kernel as its program built and launched it: all that decides which edits are valid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from benchlib.model.sums import grouped
from benchlib.opencl_c.accesses import Access, find_accesses
from benchlib.opencl_c.ingredients import Ingredients
from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.preprocessor import reading
from benchlib.opencl_c.syntax import Node
from benchlib.opencl_c.tokens import Token, Unreadable, lines
from benchlib.tuning.launch import KERNEL, Choice
from benchlib.tuning.sizes import Limits
from benchlib.tuning.usage import UNKNOWN, Usage

ORDERING = r"atom\w+|\w*(barrier|mem_fence)|(work|sub)_group_\w+|wait_group_events"
"""The builtins by which one work item may come to see another's stores."""

_CONTINUATION = re.compile(r"(?<!\w)\\[ \t]*\n|\\[ \t]*\n(?![\w(])")
_INTEGER = re.compile(r"u?(char|short|int|long)")


class Original:
    """It raises `Unreadable`, as may `accesses` and `ingredients`."""

    def __init__(
        self,
        text: str,
        name: str,
        choice: Choice,
        usage: Usage,
        limits: Limits,
        asked: Mapping[str, Sequence[str]],
        judge: Callable[[list[str]], list[bool]],
    ) -> None:
        """`asked` has the user's values for macros. `judge` asks the driver of conditions."""
        self.name, self.choice, self.usage, self.limits, self.asked = (
            name,
            choice,
            usage,
            limits,
            asked,
        )
        if usage == UNKNOWN:
            raise Unreadable("native code has its handle, and may launch it unseen")
        self.text = _CONTINUATION.sub(lambda found: " " * len(found[0]), text)
        if re.search(r"\\[ \t]*\n|\?\?[=/'()!<>-]|^[ \t]*#\s*include", self.text, re.MULTILINE):
            raise Unreadable("it has a trigraph, a word split over two lines or a missing header")
        self.kernel = Kernel(reading(self.text, KERNEL, choice.options, judge), name)
        self.main, self.tokens = self.kernel.main, self.kernel.tokens
        self.lines = list(lines(self.text, KERNEL))
        """As they are written: with directives, and with what is not compiled."""
        self._uses = grouped(range(len(self.tokens)), lambda at: self.tokens[at].offset)
        if len(usage.values) != len(self.main.parameters):
            raise Unreadable("another kernel of the run has its name")
        if not self.own_spans:
            raise Unreadable("another kernel calls it, or code that is not compiled names it")

    # ---- What is whose

    @cached_property
    def own_spans(self) -> list[range]:
        """Of the functions that no other kernel of the program may call, with any options."""
        functions, reached = self.kernel.program.definitions, self.kernel.routines
        own = {routine.function.span: routine.function.name for routine in reached}
        written = (token for line in self.lines if line[0].text != "#" for token in line)
        ours = {token for span in own for token in self.written(span)}
        left_out = [t for t in written if t.offset not in self._uses and t not in ours]
        seen = {token.text for token in left_out}
        roots = seen | {each.name for each in functions if each.is_kernel} - {self.name}
        others = [each.span for each in functions if each.name in roots]
        words = [token.text for token in self.tokens]
        while others:
            called = {words[at - 1] for at in others.pop() if words[at] == "("}
            others += (each.span for each in functions if each.name in called - seen)
            seen |= called
        return [] if self.name in seen else [span for span in own if own[span] not in seen]

    def is_own(self, token: Token) -> bool:
        """Whether changing it where it is spelled changes no other kernel."""
        is_spelled = token.offset >= 0 and self.text.startswith(token.text, token.offset)
        return is_spelled and all(map(self.is_own_place, self._uses[token.offset]))

    def is_own_place(self, at: int) -> bool:
        return any(at in span for span in self.own_spans)

    # ---- Places in the text

    def extent(self, span: range) -> range | None:
        """The characters of some tokens, unless a macro makes the first or the last."""
        first, last = self.tokens[span[0]], self.tokens[span[-1]]
        if first.made_by or last.made_by or not (self.is_own(first) and self.is_own(last)):
            return None
        return range(first.offset, last.offset + len(last.text))

    def written(self, span: range) -> list[Token]:
        """All that is written from the first of some tokens to the last, compiled or not."""
        extent = range(self.tokens[span[0]].offset, self.tokens[span[-1]].offset + 1)
        return [token for line in self.lines for token in line if token.offset in extent]

    def declaration(self, parameter: Node) -> range:
        """The places of its tokens, up to its name."""
        name, stop = parameter.token.text, self.main.body.span.start
        words = [token.text for token in self.tokens[:stop]]
        end = max(at for at in range(self.main.function.span.start, stop) if words[at] == name)
        return range(max(at for at in range(end) if words[at] in "(,") + 1, end + 1)

    def unused_name(self, wanted: str, taken: Iterable[str] = ()) -> str:
        words = {*re.findall(r"\w+", f"{self.text} {self.choice.options}"), *taken}
        names = (
            wanted + (str(number) if number > 1 else "") for number in range(1, len(words) + 2)
        )
        return next(name for name in names if name not in words)

    # ---- What it does

    @cached_property
    def ingredients(self) -> Ingredients:
        return Ingredients(self.kernel)

    @cached_property
    def accesses(self) -> list[Access]:
        return find_accesses(self.kernel, self.ingredients)

    @cached_property
    def whole_numbers(self) -> dict[Node, int | None]:
        """Each parameter that is an integer, with its value if that never changes."""
        return {
            each: _integer(given, each.type.name) if given else None
            for each, given in zip(self.main.parameters, self.usage.values, strict=True)
            if _INTEGER.fullmatch(each.type.name)
        }

    def is_alone(self, parameter: Node) -> bool:
        """Whether it is a plain pointer that stays in one buffer, which no other parameter gets."""
        words = {self.tokens[at].text.strip("_") for at in self.declaration(parameter)}
        is_buffer = parameter.type.of is not None and parameter.type.of.space == "global"
        is_alone = self.usage.is_alone[self.main.parameters.index(parameter)]
        setting = (n for n in self.kernel.nodes if n.kind == "address" or n.token.text == "=")
        is_set = parameter in (self.kernel.declarations.get(each.parts[0]) for each in setting)
        return is_buffer and is_alone and not is_set and "*" in words and "volatile" not in words


def _integer(hex: str, type: str) -> int:
    return int.from_bytes(bytes.fromhex(hex), "little", signed=not type.startswith("u"))
