"""Random programs of blocks, a way to run them on benchlib, and a naive model of the result.

`python -m tests.accounts.programs` prints what many of them record, to compare the two cores.
"""

import asyncio
import contextlib
import random
from collections import Counter, defaultdict

import benchlib
from tests.support import FakeClock

ACCOUNTS = ["a", "b", "a/b", "c/d/e", "./x", "./y/z", ""]
FILTERS = [None, ["a"], ["b", "*x"], ["c/d"]]


def random_program(rng, depth=0, *, in_task=False):
    kinds = ["tick"] * 4 + ["reset", "filter", "off", "raise"] + ["switch"] * 3 * in_task
    if depth < 4:
        kinds += ["block"] * 5 + ["try", "try", "pause"] + ["call", "generator"] * (not in_task)
    steps = []
    for kind in rng.choices(kinds, k=rng.randint(1, 5)):
        bodies = {"block": 1, "try": 1, "pause": 1, "call": 1, "generator": 3}.get(kind, 0)
        argument = {"tick": rng.randint(0, 10 ** rng.randint(1, 12)), "filter": rng.choice(FILTERS)}
        inner = [random_program(rng, depth + 1, in_task=in_task) for _ in range(bodies)]
        steps.append((kind, argument.get(kind, rng.choice(ACCOUNTS)), *inner))
    return steps


async def perform(steps, world):
    """`world` is the real thing or the model."""
    for kind, argument, *bodies in steps:
        if kind == "raise":
            raise ZeroDivisionError
        if kind == "switch":
            await asyncio.sleep(0)
        elif kind == "try":
            with contextlib.suppress(ZeroDivisionError):
                await perform(bodies[0], world)
        elif kind in ("block", "pause"):
            with world.block(argument) if kind == "block" else world.pause():
                await perform(bodies[0], world)
        elif kind == "call":
            world.call(argument, lambda body=bodies[0]: complete(body, world))
        elif kind == "generator":
            first, consumer, second = (lambda b=b: complete(b, world) for b in bodies)
            world.generator(argument, first, consumer, second)
        else:
            getattr(world, kind)(argument)


def complete(steps, world):
    with contextlib.suppress(StopIteration):
        perform(steps, world).send(None)


def run(seed, world, *, tasks):
    rng = random.Random(seed)
    if not tasks:
        return complete([("try", None, random_program(rng)) for _ in range(4)], world)

    async def main():
        bodies = [[("try", None, random_program(rng, in_task=True))] * 2 for _ in range(3)]
        await asyncio.gather(*(perform(body, world) for body in bodies))

    with world.block("a"):
        return asyncio.run(main())


class Real:
    def __init__(self, clock):
        self.tick = clock.tick
        self.block, self.pause, self.filter = benchlib.bill_to, benchlib.paused, benchlib.enable

    def reset(self, _):
        if benchlib.get_benchmark().enabled:
            benchlib.reset()

    def off(self, _):
        if len(benchlib.snapshot()) > 1:
            benchlib.disable()

    def call(self, account, function):
        benchlib.billed(account)(function)()

    def generator(self, account, first, consumer, second):
        @benchlib.billed(account)
        def items():
            yield first()
            second()

        with contextlib.closing(items()) as generator:
            for _ in generator:
                consumer()


def recorded(seed, *, tasks):
    clock = FakeClock()
    with benchlib.use_benchmark(benchlib.Benchmark(clock=clock)):
        run(seed, Real(clock), tasks=tasks)
        return benchlib.snapshot()


class Model:
    """Bills each tick as it happens, to the top of every stack. benchlib bills at the switches."""

    def __init__(self):
        self.stacks = defaultdict(list, {None: []})
        self.on, self.globs, self.epoch = True, None, 0
        self.reset(None)

    def reset(self, _):
        if not self.on:
            return
        self.epoch += 1
        self.elapsed = self.paused_ns = 0
        self.self_ns, self.calls, self.errors = Counter(), Counter(), Counter()
        self.nested_ns = defaultdict(Counter)
        self.spans, self.known = defaultdict(list), {""}
        for frame in (frame for stack in self.stacks.values() for frame in stack):
            frame["start"] = 0
            self.known.add(frame["path"])
            self.calls[frame["path"]] += not frame["paused"]

    def off(self, _):
        self.on = self.on and len(self.known) == 1

    def filter(self, globs):
        self.on, self.globs = True, globs

    def tick(self, ns):
        self.elapsed += ns
        in_tasks = any(stack for task, stack in self.stacks.items() if task)
        for task, stack in self.stacks.items():
            if task is None and in_tasks:
                self.nested_ns[stack[-1]["path"]]["(tasks)"] += ns
            elif stack and stack[-1]["paused"]:
                self.paused_ns += ns
            elif stack or task is None:
                current = stack[-1]["path"] if stack else ""
                self.self_ns[current] += ns
                for outer in {frame["path"] for frame in stack} - {current, ""}:
                    self.nested_ns[outer][current] += ns

    def _stack(self):
        return self.stacks[asyncio.current_task() if asyncio._get_running_loop() else None]

    def _current(self):
        return (self._stack() or self.stacks[None] or [{"path": "", "paused": False}])[-1]

    def _admitted(self, account):
        """The path that a block would bill, or None."""
        current, path = self._current(), account
        if account.startswith("./"):
            here, wanted = current["path"].split("/"), account[2:].split("/")
            same = here[-len(wanted) :] == wanted
            path = "/".join(here if same else here + wanted).lstrip("/")
        above = ["/".join(path.split("/")[: n + 1]) for n in range(path.count("/") + 1)]
        passes = self.globs is None or any(
            name == glob or (glob[0] == "*" and name.endswith(glob[1:]))
            for name in above
            for glob in self.globs
        )
        return path if self.on and passes and not current["paused"] else None

    @contextlib.contextmanager
    def _stay(self, path, paused=False):
        frame, stack = {"path": path, "paused": paused, "start": self.elapsed}, self._stack()
        self.known.add(path)
        stack.append(frame)
        try:
            yield frame
        finally:
            assert stack.pop() is frame

    def pause(self):
        current = self._current()
        return self._stay(current["path"], True) if self.on else contextlib.nullcontext()

    @contextlib.contextmanager
    def block(self, account):
        if (path := self._admitted(account)) is None:
            yield
            return
        self.calls[path] += 1
        with self._stay(path) as frame:
            try:
                yield
            except ZeroDivisionError:
                self.errors[path] += 1
                raise
            finally:
                self.spans[path].append(self.elapsed - frame["start"])

    def call(self, account, function):
        with self.block(account):
            function()

    def generator(self, account, first, consumer, second):
        call = {"account": account, "epoch": None, "ns": 0}

        def resume(body):
            if (path := self._admitted(call["account"])) is None:
                return body()
            if call["epoch"] != self.epoch:
                call.update(account=path, epoch=self.epoch, ns=0)
                self.calls[path] += 1
            with self._stay(path) as frame:
                try:
                    return body()
                finally:
                    earlier = call["ns"] if call["epoch"] == self.epoch else 0
                    call.update(epoch=self.epoch, ns=earlier + self.elapsed - frame["start"])

        failed = True
        try:
            resume(first)
            failed = False
            try:
                consumer()
            except ZeroDivisionError:
                resume(lambda: None)  # It is closed.
                raise
            failed = True
            resume(second)
            failed = False
        finally:
            if call["epoch"] == self.epoch:
                self.errors[call["account"]] += failed
                self.spans[call["account"]].append(call["ns"])


if __name__ == "__main__":
    for seed in range(300):
        snap = recorded(seed, tasks=seed % 2)
        print([(a.path, a.calls, a.errors, a.self_ns, a.spans, a.source) for a in snap.accounts])
        print([(a.spans.buckets, a.spans.squares) for a in snap.accounts])
        print([(b.account, b.start_ns, b.end_ns, b.track.task) for b in snap.timeline.blocks])
