"""Runs with known timelines, and a real browser to look at their pictures."""

import base64
import contextlib
import itertools
import json
import random
import re
import shutil
import zlib
from collections import Counter, defaultdict

import attrs

from benchlib.analysis.sweep import measure
from benchlib.model.account import Account, Operation, grow_tree
from benchlib.model.calls import Call, Enqueued, Line
from benchlib.model.coverage import Coverage
from benchlib.model.device import Clock, Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Block, Command, LineBlame, Timeline, Track, Wait
from benchlib.render.html import page
from benchlib.runtime import texts
from tests.support import HUNG_S, MS, need, unavailable

MAIN = Track(1, "MainThread")
EPOCH = 1_798_000_000_123_456_789
"""A GPU's stamp at host time zero. A float cannot tell it from its neighbours."""

# Each name, and how a reader should see it.
HOSTILE = {
    "</script><img src=x onerror=alert(1)>": "</script><img src=x onerror=alert(1)>",
    "<!--<script>": "<!--<script>",
    "=1+1": "=1+1",
    "a;b": "a;b",
    "tab\there": r"tab\there",
    "two\nlines": r"two\nlines",
    "\x1b[31mred": r"\x1b[31mred",
    "lone\ud800\x00\uffff": r"lone\ud800\x00\uffff",
    '"$data" & ${x} ]]>': '"$data" & ${x} ]]>',
    "__proto__": "__proto__",
    "核函数": "核函数",
}


def command(name, start, end, account="", queue=0, called=None, **more):
    """A command that ran from `start` to `end` in host time."""
    if called is not None:
        more |= {"called_ns": called, "returned_ns": called + 900, "track": MAIN}
    kind = "transfer" if "→" in name else "kernel"
    stamps = {"start_ns": EPOCH + start, "end_ns": EPOCH + end}
    return Command(name, kind, end - start, account, queue=queue, **stamps, **more)


def run(commands=(), blocks=(), waits=(), queues=("compute", "transfer"), rank=None):
    """The snapshot of a timeline in which blocks hold waits, but not each other."""
    figures = defaultdict(lambda: defaultdict(list))
    for part, items in (("commands", commands), ("blocks", blocks), ("waits", waits)):
        for item in items:
            figures[item.account][part].append(item)
    accounts = [_account(path, **parts) for path, parts in figures.items()]
    ends = [one.end_ns for one in (*blocks, *waits)] + [one.end_ns - EPOCH for one in commands]
    elapsed = max(ends, default=0)
    if "" not in figures:
        accounts.append(Account("", self_ns=max(elapsed - sum(a.self_ns for a in accounts), 0)))

    process = Process(
        f"run {rank}", rank=rank, argv=("solver.py",), elapsed_ns=elapsed, thread=MAIN.thread
    )
    device = Device(
        "Test GPU", process.id, queues=tuple(map(Queue, queues)), clock=Clock(((EPOCH, 0),), 0)
    )
    intervals = [(c.start_ns, c.end_ns, c.name, c.kind == "kernel") for c in commands]
    blamed = Counter()
    for blame in (blame for wait in waits for blame in wait.blames):
        blamed[blame.account, blame.name, blame.enqueued_in, blame.warmup] += blame.wait_ns
    return Snapshot(
        (process,),
        grow_tree(accounts),
        (measure(device, intervals),) if commands else (),
        tuple(Blame(*key, ns) for key, ns in blamed.most_common()),
        timeline=Timeline(tuple(commands), tuple(blocks), tuple(waits)),
    )


def _account(path, commands=(), blocks=(), waits=()):
    named = defaultdict(list)
    for one in commands:
        named[one.name, one.kind].append(one)
    operations = []
    for (name, kind), same in sorted(named.items()):
        durations = Distribution.of(one.duration_ns for one in same)
        nbytes = sum(one.nbytes or 0 for one in same)
        coverage = Coverage(timed=len(same))
        operations.append(Operation(name, kind, coverage, durations, nbytes or None, nbytes))
    spans = Distribution.of(block.end_ns - block.start_ns for block in blocks)
    return Account(
        path,
        calls=spans.count,
        self_ns=spans.total_ns,
        spans=spans,
        waits=len(waits),
        wait_ns=sum(wait.end_ns - wait.start_ns for wait in waits),
        operations=tuple(operations),
        coverage=Coverage(timed=len(commands)),
    )


def small_run(rank=None):
    """100 ms: an upload, three launches, a read that waits for the last two, and host work."""
    blames = (
        Blame("solve/download", "jacobi", "solve/step", False, 40 * MS),
        Blame("solve/download", DOWNLOAD, "solve/download", False, 10 * MS),
    )
    return run(
        [
            command(UPLOAD, 1 * MS, 9 * MS, "solve/upload", 1, called=1000, nbytes=80_000_000),
            command("jacobi", 12 * MS, 28 * MS, "solve/step", called=10 * MS, global_size=(64, 8)),
            command("jacobi", 30 * MS, 50 * MS, "solve/step", called=11 * MS),
            command("jacobi", 50 * MS, 70 * MS, "solve/step", called=12 * MS),
            command(DOWNLOAD, 70 * MS, 80 * MS, "solve/download", 1, called=30 * MS, nbytes=4),
        ],
        [
            Block("solve/upload", 0, 10 * MS, MAIN),
            Block("solve/step", 10 * MS, 29 * MS, MAIN),
            Block("solve/download", 29 * MS, 80 * MS, MAIN),
            Block("write", 85 * MS, 100 * MS, MAIN),
        ],
        [Wait("solve/download", DOWNLOAD, 30 * MS, 80 * MS, MAIN, blames)],
        rank=rank,
    )


PROGRAM = """\
import helpers
PASSWORD = "hunter2"

def relax(queue, grid):
    jacobi(queue, grid)  # <img src=x onerror=alert(1)>
    grid.swap()

def main():
    program = build(context)
    relax(queue, grid)
    queue.finish()
    write_report(grid)

def unused():
    return "never ran"
"""


def unedited_run(file="solver.py", ran=PROGRAM):
    """1 s of PROGRAM, which has no blocks: a build, two launches, a wait for them, host work."""
    file, text = str(file), [line.strip() for line in PROGRAM.splitlines()]
    launched, waited = Source(file, 5), Source(file, 11)
    commands = [
        command("jacobi", 320 * MS, 500 * MS, called=300 * MS, source=launched, id=1),
        command("jacobi", 500 * MS, 720 * MS, called=301 * MS, source=launched, id=2),
    ]
    blame = Blame("", "jacobi", "", False, 400 * MS)
    wait = Wait("", "finish", 310 * MS, 720 * MS, MAIN, (blame,), source=waited, queue=(0, 0))
    build = Wait("", "build", 10 * MS, 300 * MS, MAIN, source=Source(file, 9))
    snapshot = run(commands, waits=[wait])
    root = attrs.evolve(snapshot[""], self_ns=1000 * MS, builds=1, build_ns=290 * MS)
    (operation,) = root.operations
    root = attrs.evolve(root, operations=(attrs.evolve(operation, sources={launched: 2}),))
    jacobi = {"operations": (Enqueued("jacobi", "kernel", 2, 2, 400 * MS),)}
    digests = FrozenDict({file: texts.digest(ran)})
    blocked = {"wait_ns": 410 * MS, "build_ns": 290 * MS}

    def call(path, line, ms, **figures):
        return Call(path, "", file, line, files=(file,) * len(path), host_ns=ms * MS, **figures)

    def line(number, function, host_ms, **figures):
        return Line(file, number, function, text[number - 1], host_ns=host_ms * MS, **figures)

    return attrs.evolve(
        snapshot,
        processes=with_process(snapshot, elapsed_ns=1000 * MS, file_digests=digests).processes,
        accounts=grow_tree([root]),
        timeline=attrs.evolve(snapshot.timeline, builds=(build,)),
        line_blames=(LineBlame(*attrs.astuple(blame), waited, launched, 24),),
        calls=(
            call(("<module>",), 1, 10),
            call(("<module>", "main"), 8, 280, **blocked),
            call(("<module>", "main", "relax"), 4, 10, **jacobi),
        ),
        lines=(
            line(1, "<module>", 10),
            line(5, "relax", 10, **jacobi),
            line(9, "main", 0, build_ns=290 * MS),
            line(11, "main", 0, wait_ns=410 * MS),
            line(12, "main", 280),
        ),
    )


def with_process(snapshot, **changes):
    return attrs.evolve(snapshot, processes=(attrs.evolve(snapshot.processes[0], **changes),))


def with_timeline(snapshot, **changes):
    return attrs.evolve(snapshot, timeline=attrs.evolve(snapshot.timeline, **changes))


def with_account(snapshot, path, operation=None, **changes):
    """`operation` holds the changes to the account's only operation."""
    account = attrs.evolve(snapshot[path], **changes)
    if operation:
        (only,) = account.operations
        account = attrs.evolve(account, operations=(attrs.evolve(only, **operation),))
    return attrs.evolve(snapshot, accounts=grow_tree([*snapshot.accounts, account]))


def large_run(size):
    """As many commands, blocks and waits: each block launches one command and waits for it."""
    chance = random.Random(size)
    names = [UPLOAD, *(f"stage_{number}" for number in range(10)), DOWNLOAD]
    commands, blocks, waits, now = [], [], [], 0
    for step in range(size):
        name, account = names[step % len(names)], f"solve/level {step % 3}/sweep {step % 4}"
        length = int(chance.lognormvariate(12 + step % len(names) / 4, 0.3))
        start = now + chance.randrange(20_000, 60_000)
        end, source = start + length, Source("solver.py", 10 + step % len(names))
        more = {"nbytes": length * 9} if "→" in name else {"global_size": (step % 512 + 1, 64)}
        queue = int("→" in name)
        commands.append(command(name, start, end, account, queue, now + 500, source=source, **more))
        blames = (Blame(account, name, account, False, length),)
        waits.append(Wait(account, "finish", now + 9_000, end + 8_000, MAIN, blames))
        blocks.append(Block(account, now, end + 12_000, MAIN))
        now = end + chance.randrange(15_000, 400_000)
    return run(commands, blocks, waits)


def hostile_run():
    """Each hostile name is that of a kernel, its queue and, without slashes, its account."""
    commands, blocks, waits = [], [], []
    for index, name in enumerate(HOSTILE):
        start, account = index * 10 * MS, name.replace("/", "")
        source, track = Source(name, 1), Track(index, name)
        commands.append(command(name, start + MS, start + 9 * MS, account, index, source=source))
        blocks.append(Block(account, start, start + 10 * MS, track))
        blames = (Blame(account, name, account, False, 8 * MS),)
        waits.append(Wait(account, "finish", start + MS, start + 9 * MS, track, blames))
    return run(commands, blocks, waits, queues=HOSTILE)


def imported(snapshot, stamps=True):
    """What a cf4ocl file holds of a run or, without stamps, what a Futhark report does."""
    commands = [
        Command(c.name, c.kind, c.duration_ns, queue=c.queue, start_ns=c.start_ns, end_ns=c.end_ns)
        if stamps
        else Command(c.name, c.kind, c.duration_ns)
        for c in snapshot.timeline.commands
    ]
    root = attrs.evolve(_account("", commands), self_ns=None, wait_ns=None, build_ns=None)
    device = attrs.evolve(snapshot.devices[0], clock=None, process="file")
    device = device if stamps else attrs.evolve(device, busy_ns=None)
    timeline = Timeline(tuple(commands))
    return Snapshot((Process("file"),), grow_tree([root]), (device,), timeline=timeline)


def untimed_run():
    """Three launches on a queue without profiling."""
    coverage = Coverage(no_profiling=3)
    launches = (Operation("jacobi", "kernel", coverage),)
    account = Account("solve/step", 1, self_ns=MS, operations=launches, coverage=coverage)
    device = Device("Test GPU", queues=(Queue("plain", profiling=False),))
    return Snapshot((Process("run", elapsed_ns=MS),), grow_tree([account]), (device,))


@contextlib.contextmanager
def chromium():
    executable = shutil.which("chromium") or unavailable("chromium")
    quiet = [
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--disable-quic", "--no-first-run"),
    ]
    with need("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=quiet)
        yield browser
        browser.close()


def _complaints(tab, folder):
    """Fills with the errors that a tab logs, its dialogs, and its requests beyond one page."""
    complaints = []
    tab.set_default_timeout(1000 * HUNG_S)
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))

    def requested(request):
        if not (request.is_navigation_request() and request.url.startswith(folder.as_uri())):
            complaints.append(request.url)

    tab.on("request", requested)
    return complaints


@contextlib.contextmanager
def opened(browser, path, **options):
    """A tab on this file, which must log no error, show no dialog and request nothing else."""
    with browser.new_context(**options) as context:
        tab = context.new_page()
        complaints = _complaints(tab, path.parent)
        tab.goto(path.as_uri())
        yield tab
    assert complaints == []


class Viewer:
    """One tab for the reports of many tests, since a new one takes longer than most tests do."""

    def __init__(self, browser, folder):
        self._tab = browser.new_page(has_touch=True)
        self._paths = (folder / f"{number}.html" for number in itertools.count())
        self._complaints = _complaints(self._tab, folder)

    def show(self, snapshot, width=1280, scheme="light", page=page, **options):
        path = next(self._paths)
        path.write_text(page(snapshot, **options), encoding="utf-8")
        self._tab.set_viewport_size({"width": width, "height": 720})
        self._tab.emulate_media(color_scheme=scheme)
        self._tab.goto(path.as_uri())
        painted(self._tab)
        return self._tab

    def check(self):
        complaints, self._complaints[:] = self._complaints[:], []
        assert complaints == []


def embedded(snapshot, **options):
    """The data of a run's report, with its timeline inflated."""
    text = re.search(r'type="application/json">(.*?)</script>', page(snapshot, **options))[1]
    assert "<" not in text
    data = json.loads(text)
    return data | {"timeline": json.loads(zlib.decompress(base64.b64decode(data["timeline"])))}


def details(tab):
    """What the report says of the reader's choice."""
    return tab.locator("#details > *").all_text_contents()


def painted(tab):
    """Wait until the browser has drawn what it was asked to."""
    tab.wait_for_selector("[aria-busy]", state="detached")
    tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
