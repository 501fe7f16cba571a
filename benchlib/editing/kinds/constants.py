"""Whole-number arguments as constants, so that the compiler can unroll loops and fold divisions.

It is tried for those that never change in the run. Another run may pass other values, so the body
becomes a function that is inlined twice, and the kernel calls the fast one only for these. That is
not valid for a kernel that declares local or constant memory, as no other function may, or
whose parameters depend on an `#if`.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.editing.edit import Edit
from benchlib.editing.original import Original
from benchlib.opencl_c.splices import Splice, insertion


def edits(original: Original) -> Iterator[Edit]:
    main, read = original.main, {*original.kernel.declarations.values()}
    values = {
        each.token.text: value
        for each, value in original.whole_numbers.items()
        if value is not None and abs(value) < 1 << 31 and each in read
    }
    has_memory = any(node.kind == "variable" and node.type.space for node in main.body.walk())
    span = main.function.span
    name = next(at for at in span if original.tokens[at].text == original.name)
    head, body = original.extent(range(span.start, name + 1)), original.extent(main.body.span)
    is_plain = original.extent(range(name, main.body.span.start)) and not has_memory
    if values and head and body and is_plain and "#" not in original.text[head.start : body.start]:
        yield _edit(original, head, body, values)


def _edit(original: Original, head: range, body: range, values: dict[str, int]) -> Edit:
    """`head` goes from the kernel's first word to its name."""
    inner, names = original.unused_name(f"{original.name}_body"), original.main.parameters
    signature = range(head.start, original.tokens[original.main.body.span.start - 1].offset + 1)
    gap = "\n" if "\n" in original.text[head.start : head.stop] else " "
    given = [each.token.text for each in names]
    fixed = [str(values.get(name, name)) for name in given]
    calls = (
        f"\n{{\n    if ({' && '.join(f'{name} == {value}' for name, value in values.items())})\n"
        f"        {inner}({', '.join(fixed)});\n"
        f"    else\n        {inner}({', '.join(given)});\n}}"
    )
    return Edit(
        f"a fast path for {listed((f'{name} = {value}' for name, value in values.items()), 8)}",
        (
            Splice(head, (f"__attribute__((always_inline)) void{gap}{inner}",)),
            insertion(body.stop, "\n\n", signature, calls, like=head.start),
        ),
        parts=tuple(values),
        without=lambda gone: _edit(
            original, head, body, {n: values[n] for n in values if n != gone}
        ),
    )
