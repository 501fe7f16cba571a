"""Rewrites a kernel so that it counts what it does, and logs the addresses of a sample.

Each work item counts in private memory, and adds its counts to the totals as it ends.
"""

from __future__ import annotations

import re
from itertools import count
from math import prod
from pathlib import Path

from benchlib.explaining.anatomy import BARRIER, SYNCHRONISING, Anatomy
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.sample import Sample
from benchlib.explaining.setting import Rewritten, Setting
from benchlib.explaining.stretches import Stretch
from benchlib.opencl_c.accesses import Access
from benchlib.tuning.launch import Size

SLOTS = 64
"""Groups take turns at so many copies of the totals, or their atomics would queue up."""
TOTAL_WORDS, STRAY_WORDS = 3, 6
LEAST_DEPTH, MOST_DEPTH, LOG_BYTES = 4, 64, 32 << 20
MOST_INLINED, MOST_INLINED_AND_COPIED = 32, 10
"""Of accesses. Inlining makes a traced kernel faster to run and slower to build, above all where
PoCL copies the code between barriers."""


class Layout:
    """Of the scratch buffer, in words of 8 bytes: the totals, the strays, and then the records.

    - A total has six halves of words: the work items that ran it; their further runs, in two; and
      for an access its size, its lowest offset with the bits inverted, and its highest.
    - An access's strays are the count of the work items that left its storage, the size of that,
      and for two of them their number and their offset.
    - A sampled work item's record has its counts, each with the turns of its loop on which it ran
      as bits above it; where each storage starts; and each access's first `depth` addresses, each
      above 16 bits that count barriers. A plain assignment adds hashes of the old and new values.
    """

    def __init__(self, anatomy: Anatomy, sample: Sample) -> None:
        counted: list[Stretch | Access] = [*anatomy.stretches.all, *anatomy.accesses]
        self.counters = {each: number for number, each in enumerate(counted)}
        self.slot_words = TOTAL_WORDS * len(counted)
        self.strays = dict(zip(anatomy.accesses, count(SLOTS * self.slot_words, STRAY_WORDS)))
        self.first_record = SLOTS * self.slot_words + STRAY_WORDS * len(anatomy.accesses)

        logged = [access for access in anatomy.accesses if access.space != "image"]
        valued = [a for a in logged if a.assignment and a.assignment.token.text == "="]
        rows = LOG_BYTES // 8 // sample.records // max(len(logged) + len(valued), 1)
        self.depth = min(max(rows, LEAST_DEPTH), MOST_DEPTH)
        self.bases = dict(zip(anatomy.storages, count(len(counted))))
        rest = count(len(counted) + len(self.bases), self.depth)
        self.logs = {access: next(rest) for access in logged}
        self.values = {access: next(rest) for access in valued}
        self.record_words = next(rest)
        self.words = self.first_record + sample.records * self.record_words


def traced(anatomy: Anatomy, setting: Setting, sample: Sample, layout: Layout) -> Rewritten:
    code = Instrumented(anatomy, setting, unrolls=False)
    code.types = "typedef struct { uint count, size; ulong low, high; } bl_access;"
    is_copied = setting.is_pocl and anatomy.kernel.builtin_calls(SYNCHRONISING)
    most = MOST_INLINED_AND_COPIED if is_copied else MOST_INLINED
    inlining = "always_inline" if len(anatomy.accesses) <= most else "noinline"
    code.functions = f"#define BL_INLINE __attribute__(({inlining}))\n"
    code.functions += Path(__file__).with_suffix(".cl").read_text("ascii")
    code.fields.append("global ulong *record; uint depth; ushort barriers;")
    code.at_start.append(_finding_the_record(sample, layout, setting.choice.global_size))
    slot = f"bl->scratch + BL_GROUP % {SLOTS} * {layout.slot_words}"
    code.at_end.append(f"global uint *bl_totals = (global uint *)({slot});")
    for access in anatomy.accesses:
        _follow(code, access, layout)
    for call in anatomy.kernel.builtin_calls(SYNCHRONISING):  # Its arguments come before it.
        if re.fullmatch(BARRIER, call.token.text):
            code.surround(call, "(", ", (void)bl->barriers++)")
        else:
            result = f"__typeof__({code.unchanged(call)}) bl_result ="
            code.surround(call, f"({{ {result}", "; bl->barriers++; bl_result; })")
    for stretch in reversed(anatomy.stretches.all):  # Of two at one statement, the outer is first.
        _count(code, stretch, layout)
    notes = [f"bl->record[{at}] = (size_t){code.base(s)};" for s, at in layout.bases.items()]
    for counted, n in layout.counters.items():
        is_stretch = isinstance(counted, Stretch)
        word = f"(ulong)bl->turns{n} << 32 | bl->count{n}" if is_stretch else f"bl->access{n}.count"
        notes.append(f"bl->record[{n}] = {word};")
    code.at_end += ["if (bl->depth) {", *notes, "}"]
    return code.finished(fix_group=True, scratch_bytes=8 * layout.words)


def _finding_the_record(sample: Sample, layout: Layout, whole: Size) -> str:
    ids = [f"(get_global_id({d}) - get_global_offset({d}))" for d in range(len(sample.tile))]
    pairs = list(zip(ids, sample.tile, strict=True))
    tile = _linear([f"{id} / {side}" for id, side in pairs], sample.tiles)
    inner = _linear([f"{id} % {side}" for id, side in pairs], sample.tile)
    place = "".join(f"bl_tile == {each} ? {at} : " for at, each in enumerate(sample.chosen))
    return f"""
        ulong bl_number = {_linear(ids, whole)};
        ulong bl_tile = {tile};
        long bl_place = {place}-1;
        bl->depth = bl_place < 0 ? 0 : {layout.depth};
        bl->record = bl->scratch + {layout.first_record}
            + (bl_place * {prod(sample.tile)} + {inner}) * {layout.record_words};
    """


def _linear(ids: list[str], sides: Size) -> str:
    return " + ".join(f"{id} * {prod(sides[:axis])}UL" for axis, id in enumerate(ids))


def _count(code: Instrumented, stretch: Stretch, layout: Layout) -> None:
    number = layout.counters[stretch]
    code.fields.append(f"uint count{number}, turns{number};")
    code.at_end.append(f"bl_add(bl_totals + {2 * TOTAL_WORDS * number}, bl->count{number});")
    counting = f"bl->count{number}++;"
    if stretch.turn and not stretch.is_loop_body:
        turn = f"bl->count{layout.counters[stretch.turn]}"
        counting += f" bl->turns{number} |= ({turn} < 32) << {turn};"
    parent = code.kernel.parents.get(stretch.start)
    if stretch.start is code.kernel.main.body:
        code.at_start.append(counting)
    elif parent and parent.kind == "block":
        code.surround(stretch.start, counting)
    else:
        code.surround(stretch.start, f"{{ {counting}", "}")


def _follow(code: Instrumented, access: Access, layout: Layout) -> None:
    number = layout.counters[access]
    own, total = f"bl->access{number}", f"bl_totals + {2 * TOTAL_WORDS * number}"
    code.fields.append(f"bl_access access{number};")
    if access.space == "image":
        code.surround(access.node, f"({own}.count++,", ")")
        code.at_end.append(f"bl_add({total}, {own}.count);")
        return

    log, values = layout.logs[access], layout.values.get(access, 0)
    note = f"bl_note_{access.space}(bl, &{own}, {log}, {values}, {code.size(access)}"
    code.redirect(access, lambda pointer: f"{note}, {pointer})")
    if values and access.assignment:
        code.surround(
            access.assignment,
            f"({{ __typeof__(((void)0, {code.unchanged(access.node)})) bl_new{number} =",
            f"""; if ({own}.count <= bl->depth) {{
                __typeof__(bl_new{number}) bl_copy = bl_new{number};
                ulong bl_hash = bl_hash_private((private uchar *)&bl_copy, sizeof bl_copy);
                bl->record[{values - 1} + {own}.count] |= bl_hash << 32;
            }} bl_new{number}; }})""",
        )

    def is_inside(address: str) -> str:
        offsets = ((f"{address} - (size_t){code.base(s)}", code.room(s)) for s in access.storages)
        return " || ".join(f"{offset} < {room}" for offset, room in offsets)

    low, high, first = f"{own}.low", f"{own}.high + {own}.size - 1", access.storages[0]
    start = f"(size_t){code.base(first)}"
    code.at_start.append(f"{low} = -1;")
    code.at_end.append(
        f"bl_add_access({total}, bl->scratch + {layout.strays[access]}, {own}.count, {own}.size, "
        f"{low} - {start}, {high} - {start}, {is_inside(low)}, {is_inside(high)}, "
        f"{code.room(first)}, bl_number);"
    )
