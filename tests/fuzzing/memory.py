"""The simulation's buffers and arrays. A set of elements is a mask, with a bit for each."""

from functools import cache
from itertools import combinations


class Memory:
    def __init__(self, is_the_hosts=False, flags=0, undefined=0):
        self.is_the_hosts, self.flags, self.undefined = is_the_hosts, flags, undefined
        self.accesses = []
        self.unread = {}
        """By turn, the elements that may still hold what it wrote."""


class View:
    def __init__(self, memory, start, length, is_array=False):
        self.memory, self.start, self.length, self.is_array = memory, start, length, is_array
        self.mask = (1 << length) - 1 << start

    @property
    def place(self):
        return self.memory, self.mask

    def part(self, start, length):
        return View(self.memory, self.start + start, length, self.is_array)

    def get_sub_region(self, origin, size):
        return self.part(origin // 4, size // 4)

    def __len__(self):
        return self.length

    def __getitem__(self, first):
        return self.part(0, first.stop)

    def race(self, ended, writes):
        """The turn of an access that conflicts with a new one, and has not surely ended."""
        for bit, mask, wrote, turn in reversed(self.memory.accesses):
            if not bit & ended and (writes or wrote) and mask & self.mask:
                return turn
        return None

    def access(self, bit, turn, read, written, is_sure):
        self.memory.undefined &= ~written if is_sure else -1
        self.memory.accesses.append((bit, self.mask, bool(written), turn))
        unread = self.memory.unread
        for writer, mask in list(unread.items()):
            writer.is_needed |= bool(mask & read)
            unread[writer] = mask & ~written if is_sure else mask
            if writer.is_needed or not unread[writer]:
                del unread[writer]
        if written:
            unread[turn] = unread.get(turn, 0) | written


@cache
def elements_of(use, items, n):
    return sum({1 << element for i in items for element in use.elements(i, n)})


def items_meet(uses, items):
    """Whether a work item may write what another touches, in (view, use, scalar) of one launch."""
    return any(
        _meet(items, a.start, one, m, b.start, other, n)
        for (a, one, m), (b, other, n) in combinations(dict.fromkeys(uses), 2)
        if a.memory is b.memory and a.mask & b.mask and (one.writes or other.writes)
    )


@cache
def _meet(items, start, one, m, other_start, other, n):
    if not (one.elements and other.elements):
        return True
    owners = {start + element: i for i in items for element in one.elements(i, m)}
    return any(owners.get(other_start + e, i) != i for i in items for e in other.elements(i, n))
