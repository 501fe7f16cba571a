"""Writes a kernel out again with changes, as a source that needs no macro or header."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.syntax import Node

Change = Callable[[str], str]
"""From a node's text, with the changes inside it, to its new text."""


class Rewrite:
    def __init__(self, kernel: Kernel, unrolls: bool = True) -> None:
        self.kernel = kernel
        self.words = [token.text for token in kernel.tokens]
        """The text of each token, which may be replaced."""
        self._pragmas = [
            "".join(f"\n#pragma {p}\n" for p in token.pragmas if unrolls or "unroll" not in p)
            for token in kernel.tokens
        ]
        self._changes: dict[Node, list[Change]] = defaultdict(list)

    def change(self, node: Node, change: Change) -> None:
        """A later change is made round an earlier one."""
        self._changes[node].append(change)

    def replace(self, node: Node, text: str) -> None:
        self.change(node, lambda _: text)

    def surround(self, node: Node, before: str, after: str = "") -> None:
        self.change(node, lambda text: f"{before} {text} {after}")

    def unchanged(self, node: Node) -> str:
        """For `sizeof` and `__typeof__`."""
        return " ".join(self.words[node.span.start : node.span.stop])

    def text(self, node: Node) -> str:
        text = self._with_parts(node.span, [(part.span, self.text(part)) for part in node.parts])
        for change in self._changes.get(node, ()):
            text = change(text)
        return text

    def source(self) -> str:
        """Without the functions that the kernel does not call."""
        bodies = [routine.body for routine in self.kernel.routines]
        used = {routine.function.span for routine in self.kernel.routines}
        unused = {function.span for function in self.kernel.program.definitions} - used
        parts = [(body.span, self.text(body)) for body in bodies]
        parts += [(span, self._pragmas[span.start]) for span in unused]
        return self._with_parts(range(len(self.words)), parts)

    def _with_parts(self, span: range, parts: list[tuple[range, str]]) -> str:
        pieces, at = [], span.start
        for inner, text in sorted((part for part in parts if part[0]), key=lambda p: p[0].start):
            pieces += [*map(self._word, range(at, inner.start)), text]
            at = inner.stop
        return " ".join([*pieces, *map(self._word, range(at, span.stop))])

    def _word(self, at: int) -> str:
        word = self.words[at]
        return self._pragmas[at] + word + "\n" * (word in (";", "}"))
