"""The tables of the program's own functions and lines."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from benchlib.model.calls import Call, Enqueued, Figures, Line, cost_ns, total
from benchlib.model.coverage import Coverage
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import LibraryLine, Source
from benchlib.model.sums import grouped
from benchlib.model.units import count, duration
from benchlib.render.rows import Cell, Table, TableRow, cells, device_time, number, time
from benchlib.render.text import visible
from benchlib.runtime.provenance import is_invoker

COLUMNS = ("commands", "host", "asleep", "waiting", "MPI", "building", "device")
OUTSIDE = "(outside the program)"
IMPORTS, COLLECTOR = "(imports)", "(garbage collector)"

MOST_PARTS = 3
PART_OF_LINE, PART_OF_RUN = 0.1, 0.03
"""What a line was doing is said if it is both of these shares."""

_ESTIMATE = "Host times are sampled. The others are exact."
_BRIEF = "Host times are sampled. For more: --view lines, --view calls, or an HTML page."
_COARSE = "Host times are coarse: a function's row includes its short calls and its loops."


def is_sampled(snapshot: Snapshot) -> bool:
    return any(call.host_ns is not None for call in snapshot.calls)


def how_to_sample(snapshot: Snapshot) -> str:
    return (
        "leave out --no-sample" if snapshot.under_run else "use benchlib run, or reset(sample=True)"
    )


def _method(snapshot: Snapshot) -> str:
    if not is_sampled(snapshot):
        return f"Host time was not sampled. For that, {how_to_sample(snapshot)}."
    return _ESTIMATE if all(p.sampled_without_gil for p in snapshot.processes) else _COARSE


def _cells(figures: Figures) -> dict[str, Cell]:
    return cells(
        host=time((figures.host_ns or 0) - figures.asleep_ns or None),
        asleep=time(figures.asleep_ns + figures.idle_ns or None),
        waiting=time(figures.wait_ns or None),
        MPI=time(figures.mpi_ns or None),
        building=time(figures.build_ns or None),
        device=_device(figures.operations),
    )


def _device(operations: Sequence[Enqueued]) -> Cell | None:
    timed, enqueued = sum(op.timed for op in operations), sum(op.count for op in operations)
    coverage = Coverage(timed, no_profiling=enqueued - timed)
    cell = device_time(sum(op.device_ns for op in operations), coverage, 0)
    return cell and cell._replace(share=None)


def calls(
    snapshot: Snapshot,
    *,
    account: str | None = None,
    sort: str = "time",
    depth: int | None = None,
    threshold: float = 0,
) -> Table:
    """The functions as a tree, each with what it called: in one account, or in all."""
    names, launches, hidden = Names(snapshot), _launches(snapshot), 0
    whole = total(list(snapshot.calls)) if snapshot.calls else Figures()

    def stands_out(figures: Figures) -> bool:
        return (
            any(op.timed < op.count for op in figures.operations)
            or 100 * figures.device_ns >= threshold * whole.device_ns > 0
            or 100 * (figures.wall_ns + figures.idle_ns) >= threshold * whole.wall_ns
        )

    def rows(below: list[tuple[tuple[str, ...], Call]], level: int) -> Iterator[TableRow]:
        """Of calls, each with its path, that differ from this level on."""
        nonlocal hidden
        callees = grouped(below, lambda each: each[0][level])
        totals = {name: total([call for _, call in own]) for name, own in callees.items()}
        for name in sorted(totals, key=lambda n: _order(sort, n, totals[n], cost_ns(totals[n]))):
            if not stands_out(totals[name]) or (depth is not None and level >= depth):
                hidden += 1
                continue
            own = [call for path, call in callees[name] if not path[level + 1 :]]
            source = Source(own[0].file, own[0].line) if own and own[0].line else None
            yield TableRow(visible(name), _cells(totals[name]), level, source=source)
            for op in sorted(total(own).operations if own else (), key=lambda op: -op.device_ns):
                if stands_out(Figures(operations=(op,))):
                    figures = cells(commands=number(op.count), device=_device([op]))
                    at = launches.get((own[0].file, own[0].path[-1:], op.name))
                    yield TableRow(visible(op.name), figures, level + 1, "command", source=at)
                else:
                    hidden += 1
            yield from rows([each for each in callees[name] if each[0][level + 1 :]], level + 1)

    chosen = (call for call in snapshot.calls if account in (None, call.account))
    found = list(rows([(names.path(call) or (OUTSIDE,), call) for call in chosen], 0))
    rule = "deeper or smaller" if depth else f"under {threshold:g}%"
    footer = _method(snapshot)
    footer += f" Hidden: {count(hidden, 'row')} {rule}." if hidden else ""
    title = "function" if account is None else "(unbilled) by function"
    return Table.of(title, COLUMNS, found, footer)


def _launches(snapshot: Snapshot) -> dict[tuple[str, tuple[str, ...], str], Source]:
    """By file, function and the name of a command: the line that enqueued the most of its time."""
    found = [(op, line) for line in snapshot.lines if line.line for op in line.operations]
    found.sort(key=lambda each: (each[0].device_ns, each[0].count))
    return {(n.file, (n.function,), op.name): Source(n.file, n.line) for op, n in found}


def _order(sort: str, name: str, figures: Figures, ns: int) -> tuple[int, str]:
    size = {"name": 0, "device": figures.device_ns, "calls": figures.commands}
    return -size.get(sort, ns), name


def lines(
    snapshot: Snapshot, *, sort: str = "time", threshold: float = 0, most: int | None = None
) -> Table:
    """The table of lines, the costliest first: by host time or, if that is more, device time.

    A line has the same figures in every view. With `most`, import statements share one row.
    """
    floor, names = threshold / 100 * (snapshot.billed_ns or 0), Names(snapshot)
    found = _with_imports_pooled(snapshot.lines) if most else list(snapshot.lines)
    awake_ns = sum(line.wall_ns - line.asleep_ns for line in snapshot.lines)
    all_asleep_ns = max((snapshot.elapsed_ns or 0) - awake_ns, 0)

    def weight_ns(line: Line) -> int:
        """Sleep counts only as far as no other thread can have been busy meanwhile."""
        return max(line.wall_ns - max(line.asleep_ns - all_asleep_ns, 0), line.device_ns)

    shown = [line for line in found if weight_ns(line) >= floor]
    shown.sort(key=lambda line: _order(sort, f"{line.file}{line.line:9}", line, weight_ns(line)))
    rows, callers_ns = [], _callers_ns(snapshot)
    for line in shown[:most]:
        source = Source(line.file, line.line) if line.line else None
        label = f"{names.file(line.file)}:{line.line}" if source else line.function or OUTSIDE
        if not source and line.file not in ("", line.function):
            label = f"{names.file(line.file)} {line.function}"
        figures = _cells(line) | cells(commands=number(line.commands))
        text = visible(line.text) if line.text else None
        least_ns = max(PART_OF_LINE * (line.host_ns or 0), PART_OF_RUN * awake_ns, 1)
        parts = [p for p in _parts(line, least_ns).most_common(MOST_PARTS + 1) if p[1] >= least_ns]
        for caller, ns in callers_ns[source].most_common(MOST_PARTS):
            if ns >= PART_OF_LINE * line.device_ns:
                parts.append((f"calls from {names.file(caller.file)}:{caller.line}", ns))
        notes = tuple(visible(f"{duration(ns)} in {part}") for part, ns in parts)
        rows.append(TableRow(visible(label), figures, source=source, code=text, notes=notes))
    # The collector's time can be too thinly spread to show on any line.
    if (gc_ns := sum(line.gc_ns for line in snapshot.lines)) > max(PART_OF_RUN * awake_ns, floor):
        rows.append(TableRow(f"{COLLECTOR}, on all lines", cells(host=time(gc_ns)), kind="remark"))
    footer = _method(snapshot)
    return Table.of("line", COLUMNS, rows, _BRIEF if most and footer == _ESTIMATE else footer)


def _callers_ns(snapshot: Snapshot) -> defaultdict[Source | None, Counter[Source]]:
    """For each helper's line, the device time of its launches by the line that called it."""
    found: defaultdict[Source | None, Counter[Source]] = defaultdict(Counter)
    for account in snapshot.accounts:
        for operation in account.operations:
            for (line, caller), ns in operation.callers_ns.items():
                found[line][caller] += ns
    return found


def _with_imports_pooled(found: Sequence[Line]) -> list[Line]:
    """The program's lines, with its import statements as one, lest they crowd out the others."""
    imports = total([Line("", 0, IMPORTS), *(line for line in found if line.is_import)])
    own = [line for line in found if line.function and not line.is_import]
    return [*own, attrs.evolve(imports, gc_ns=0, import_ns=0)] if cost_ns(imports) else own


def _parts(line: Line, least_ns: float) -> Counter[str]:
    """A line's time by what it was doing. The smaller functions of a library go together."""
    functions: defaultdict[tuple[str, str, str], list[tuple[int, LibraryLine]]] = defaultdict(list)
    for part in line.inside:
        if at := part.library or part.pyopencl or part.innermost:
            at = LibraryLine(at.library, "", "", 0) if at.library == "benchlib" else at
            functions[at.library, at.file, at.function].append((part.host_ns, at))
    sizes = Counter({key: sum(ns for ns, _ in places) for key, places in functions.items()})
    large = {key for key, ns in sizes.most_common(MOST_PARTS) if ns >= least_ns and key[2]}
    parts = Counter({COLLECTOR: line.gc_ns, IMPORTS: 0 if line.is_import else line.import_ns})
    for key, ns in sizes.items():
        at = max(functions[key])[1]
        is_pyopencl = at.library == "pyopencl"
        if is_pyopencl and f".{at.function}(" in (line.text or "") and ns > 0.9 * line.work_ns:
            continue  # The line says so itself.
        if is_invoker(at.file):
            parts["pyopencl, setting arguments and launching"] += ns
        elif key in large and is_pyopencl:
            parts[f"pyopencl {at.function}"] += ns
        elif key in large:
            function, file = at.function.partition(".<locals>")[0], os.path.basename(at.file)
            where = f"{file}:{at.line}" if at.line else file
            parts[f"{at.library} {function} ({where})".strip()] += ns
        else:
            parts[f"{at.library or 'generated code'} (various functions)"] += ns
    return parts
