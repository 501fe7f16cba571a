"""The names that a generated program can use, both on the device and in the simulation."""

from collections import Counter
from functools import lru_cache, partial

from tests.fuzzing.steps import FILE


@lru_cache(maxsize=4)
def compiled(text):
    return compile(text, FILE, "exec")


class World:
    """Each public attribute is a global name of the program."""

    partial = partial

    def __init__(self):
        self._key, self._turns = 0, Counter()
        self._latest, self._all_events, self._kept, self._origins = {}, [], {}, {}
        self._gathered, self._postponed = [], []

    def _execute(self, program):
        self._names = {name: getattr(self, name) for name in dir(self) if name[0] != "_"}
        try:
            exec(compiled(program.text), self._names)
        finally:
            self._names.clear()

    def at(self, key):
        """How often this step has been reached before."""
        self._key = key
        self._turns[key] += 1
        return self.turn(key)

    def turn(self, key):
        return self._turns[key] - 1

    def keep(self, key, event):
        """All of them, since pyopencl waits when the event of a transfer is dropped."""
        self._latest[key] = event
        self._all_events.append(event)

    def events(self, *keys):
        return [self._latest[key] for key in keys if key in self._latest]

    # ---- What a user writes to follow advice

    def once(self, name, make):
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]

    def swap(self, one, other):
        """Under all their names."""
        for name, value in self._names.items():
            if value is one or value is other:
                self._names[name] = one if value is other else other

    def replace(self, old, new):
        self._names.update({name: new for name, value in self._names.items() if value is old})

    def remember(self, array, buffer, offset):
        self._origins[id(array)] = self._origins[None] = buffer, offset

    def origin(self, array):
        """The buffer and the offset that it came from, or else the latest download."""
        return self._origins.get(id(array)) or self._origins[None]

    def postpone(self, waits):
        self._postponed += ((self._thread(), wait) for wait in waits)

    def gather(self, key, kernel, queue, size, local, *arguments, limit, **options):
        """Put off a launch, to be one with the next. With a `limit` of 0 they form a loop."""
        launch = key, kernel, arguments, options.pop("wait_for", [])
        shape = queue, size, local, options.get("global_offset")
        if not limit and self._gathered:
            first_shape, (_, first_kernel, first_arguments, _) = self._gathered[0]
            if (first_shape, first_kernel, first_arguments[:-1]) != (shape, kernel, arguments[:-1]):
                self.launch_gathered()
        self._gathered.append((shape, launch))
        if len(self._gathered) == limit:
            self.launch_gathered()

    def launch_gathered(self):
        if gathered := self._gathered:
            self._gathered = []
            keys, kernels, arguments, lists = zip(*(each for _, each in gathered), strict=True)
            script = list(zip(kernels, arguments, strict=True))
            wait_for = [event for events in lists for event in events]
            event = self._launch_chain(*gathered[0][0], script, wait_for)
            for key in keys:
                self.keep(key, event)

    def catch_up(self):
        """Do the waits that this thread has postponed."""
        for each in [each for each in self._postponed if each[0] == self._thread()]:
            self._postponed.remove(each)
            each[1]()

    def padded(self, kernel, queue, size, local, *arguments, is_told, **options):
        """`is_told`: the kernel is passed its true size."""
        whole = tuple(-(-n // side) * side for n, side in zip(size, local, strict=True))
        offset, wait_for = options.get("global_offset"), options.get("wait_for", [])
        script, width = [(kernel, arguments)], size[0] if is_told else whole[0]
        return self._launch_chain(queue, whole, local, offset, script, wait_for, size, width)
