"""A count and a time for each window of a run: what a `Series` is frozen from."""

from __future__ import annotations

MAX_WINDOWS = 64
NARROWEST_NS = 1 << 24


def window_for(elapsed_ns: int) -> int:
    """The width that doubles as a run grows, so that `MAX_WINDOWS` cover it."""
    return max(NARROWEST_NS, 1 << (elapsed_ns // MAX_WINDOWS).bit_length())


class Windows:
    """Each update is one assignment, so threads and signal handlers cannot tear it."""

    def __init__(self) -> None:
        self._state: tuple[int, dict[int, tuple[int, int]]] = NARROWEST_NS, {}

    def add(self, at_ns: int, count: int, total_ns: int) -> None:
        """`at_ns` counts from the start of the recording."""
        width, windows = self._state = self.widened(window_for(at_ns))
        counted, summed = windows.get(at_ns // width, (0, 0))
        windows[at_ns // width] = counted + count, summed + total_ns

    def copy(self) -> Windows:
        twin = Windows()
        twin._state = self._state[0], self._state[1].copy()
        return twin

    def widened(self, width: int) -> tuple[int, dict[int, tuple[int, int]]]:
        old_width, old = self._state
        if width <= old_width:
            return old_width, old
        windows: dict[int, tuple[int, int]] = {}
        for index, (count, total_ns) in list(old.items()):
            counted, summed = windows.get(index * old_width // width, (0, 0))
            windows[index * old_width // width] = counted + count, summed + total_ns
        return width, windows
