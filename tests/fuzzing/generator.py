"""Makes a race-free program from a seed: a few patterns in one loop, as mistakes or disturbed."""

import random
import re
from itertools import count

from tests.fuzzing.noise import noise
from tests.fuzzing.patterns import PATTERNS
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import (
    COMMANDS,
    Program,
    download,
    finish,
    host,
    make,
    other,
    wait_for,
)

QUEUES = "q0", "q1", "q2"
"""The last is out of order."""
CONDITIONS = "i == 0", "i == 3", "i == 5", "i > 0", "i % 2", "i % 3 == 1"
MAX_REPAIRS = 12


def generate(seed, is_steady, has_svm):
    """The program, and its simulation. `has_svm`: the device has fine-grained SVM."""
    dice = random.Random(seed)
    while True:
        generator = _Generator(dice, has_svm)
        if found := generator.without_races(generator.program(is_steady)):
            return found


class _Generator:
    def __init__(self, dice, has_svm):
        self.dice, self.has_svm, self.keys = dice, has_svm, count(1)

    def chance(self, probability):
        return self.dice.random() < probability

    def pick(self, *choices):
        """The first in half of all cases, so that a near miss is near."""
        return choices[0] if self.chance(0.5) else self.dice.choice(choices)

    def any_of(self, *choices):
        return self.dice.choice(choices)

    def keyed(self, *steps):
        for step in steps:
            step.key = next(self.keys)
        return list(steps)

    def program(self, is_steady):
        setup, loop, ending, planted = [], [], [], []
        weights = [weight for _, weight in PATTERNS.values()]
        patterns = self.dice.choices(list(PATTERNS), weights, k=self.any_of(1, 1, 2))
        for number, pattern in enumerate(patterns, 1):
            is_mistake = self.chance(0.25) and PATTERNS[pattern][0] is not None
            steps = self.mistake(pattern) if is_mistake else self.near_miss(pattern)
            results = self.results(steps, is_mistake)
            made = self.objects([*steps, *results], is_mistake)
            for part, own in (setup, made), (loop, steps), (ending, results):
                part += (_renamed(step, number) for step in own)
            if is_mistake:
                planted.append((PATTERNS[pattern][0], {step.key for step in steps}))

        passes, kept = self.any_of(6, 7), ""
        if self.chance(0.06):
            commands = sum(step.times for step in loop if step.verb in COMMANDS)
            passes, kept = 10, self.dice.randint(6 * commands, 8 * commands) + 3
        start, end = self.keyed(other(f"reset({kept})"), other("report()"))
        setup.insert(len(setup) if self.chance(0.3) else 0, start)
        ending.insert(0 if self.chance(0.1) else len(ending), end)
        queues = sorted({"q0", *(step.queue for step in loop)})
        # benchlib compares only some larger transfers in full, and may need more passes for that.
        size = self.keyed(
            other("32" if planted or is_steady else self.any_of("32", "64"), assigns="N")
        )
        ending = [*self.keyed(*map(finish, queues)), *ending]
        return Program([*size, *setup], loop, ending, passes, is_steady, planted)

    def mistake(self, pattern):
        """All on one queue and one thread."""
        steps = self.linked(pattern(lambda *choices: choices[0]))
        queue, thread = self.any_of("q0", "q0", "q1"), self.chance(0.1)
        return [_on(queue, step).but(thread=int(thread)) for step in steps]

    def near_miss(self, pattern):
        groups = [[step] for step in self.linked(pattern(self.pick))]
        for _ in range(self.any_of(0, 1, 1, 2)):
            when = self.any_of("", "", *CONDITIONS)
            group = self.linked([step.but(when=when) for step in noise(self.any_of)])
            for step in group if self.chance(0.06) else ():
                step.is_paused = True
            groups.insert(self.dice.randint(0, len(groups)), group)
        if self.chance(0.15):
            when = self.any_of(*CONDITIONS)
            for step in self.any_of(*groups):
                step.when = when if step.verb != "make" else ""

        queues = self.pick(["q0"], ["q0", "q1"], ["q0", "q1"], ["q2"], QUEUES)
        threads = self.any_of(*[[0]] * 6, [0, 1], [1, 2])
        shared = self.any_of(*[""] * 6, "upload", "download", "launch", "copy", "wait", "make")
        steps = []
        for group in groups:
            queue, thread = self.any_of(*queues), self.any_of(*threads)
            steps += (_on(queue, step).but(thread=step.thread or thread) for step in group)
        for step in steps:
            step.is_shared = step.verb == shared and step.arguments is not None
            if step.verb in ("upload", "download") and self.chance(0.1):
                step.options = step.options | {"is_blocking": False}
        if any("p1" in step.names for step in steps):
            return [*self.keyed(other("(a1, b1)[i % 2]", assigns="p1")), *steps]
        return steps

    def linked(self, steps):
        """With keys. `PREVIOUS` stands for that of the launch before."""
        previous = 0
        for step in self.keyed(*steps):
            step.function = step.function.replace("PREVIOUS", str(previous))
            previous = step.key if step.verb == "launch" else previous
        return steps

    def results(self, steps, is_mistake):
        buffers = ["c1", *(name for name in ("a1", "b1") if not is_mistake and self.chance(0.3))]
        found = [host("look(h1)")] if any("h1" in step.names for step in steps) else []
        found += [host("look(e1)")] * any("d1" in step.names for step in steps)
        is_paused = not is_mistake and self.chance(0.05)
        for buffer in buffers:
            found += download("o1", buffer).but(is_paused=is_paused), host("look(o1)")
        return self.keyed(*found)

    def objects(self, steps, is_mistake):
        """The steps that make what these use."""
        names = set().union(*(step.names for step in steps))
        found = [
            other(f"array({self.dice.getrandbits(30)}, N)", name) for name in ("h1", "g1", "o1")
        ]
        for name in "a1", "b1", "c1":
            array = f"array({self.dice.getrandbits(30)}, N)"
            if is_mistake or self.chance(0.9):
                flags = "READ_WRITE" if is_mistake else self.any_of(*["READ_WRITE"] * 12, *_FLAGS)
                found.append(make(name, array, flags))
            else:
                found.append(make(name, self.any_of("h1", "g1", array), how="USE_HOST_PTR"))
            if f"{name}_part" in names:
                origin = self.any_of("0", "4 * N - 128")
                found.append(other(f"{name}.get_sub_region({origin}, 64)", f"{name}_part"))
        found += (other(f"{x}[:8]", f"{x}_part") for x in ("h1", "g1") if f"{x}_part" in names)
        found += [other("image(array(1, N))", "i1")] * ("i1" in names)
        array = f"array({self.dice.getrandbits(30)}, N)"
        shared, apart = [other(f"svm({array})", "d1, e1")], [other(array, "e1"), make("d1", "e1")]
        found += (shared if self.has_svm else apart) * bool({"d1", "e1"} & names)
        return self.keyed(*found)

    def without_races(self, program):
        """None if it has another fault, such as an index out of bounds, or too many races."""
        for _ in range(MAX_REPAIRS):
            run = simulate(program)
            if not run.faults:
                return program, run
            if not all(fault.earlier for fault in run.faults):
                return None
            program = self.repaired(program, run.faults[0])
        return None

    def repaired(self, program, race):
        """With a wait list or a wait that orders the two steps."""
        by_key = {step.key: step for step in program.steps}
        earlier, later = by_key[race.earlier], by_key[race.later]
        if earlier.thread and later.thread and earlier.thread != later.thread:
            return program.rewritten(lambda s: s.but(thread=0) if s.thread == later.thread else s)
        has_event = earlier.verb in COMMANDS
        if has_event and later.verb in (*COMMANDS, "map") and self.chance(0.35):
            ordered = later.but(after=tuple({*later.after, earlier.key}))
            return program.rewritten(lambda step: ordered if step is later else step)
        by_event = has_event and self.chance(0.4)
        (wait,) = self.keyed(wait_for(earlier.key) if by_event else finish(earlier.queue))
        if self.chance(0.5):
            wait = wait.but(when=earlier.when, thread=earlier.thread)
            return program.rewritten(lambda step: [step, wait] if step is earlier else step)
        wait = wait.but(when=later.when, thread=later.thread)
        return program.rewritten(lambda step: [wait, step] if step is later else step)


_FLAGS = "READ_ONLY", "WRITE_ONLY"


def _on(queue, step):
    if step.verb == "other":
        return step.but(assigns=step.assigns.replace("q0", queue))
    return step.but(queue=queue, function=step.function.replace("q0", queue))


def _renamed(step, number):
    """Each pattern has its own buffers and arrays: a1 becomes a2."""

    def renamed(text):
        return re.sub(r"\b([a-p])1(?=\b|_)", rf"\g<1>{number}", text)

    return step.but(
        function=renamed(step.function),
        assigns=renamed(step.assigns),
        arguments=step.arguments and tuple(map(renamed, step.arguments)),
        options={name: renamed(str(value)) for name, value in step.options.items()},
    )
