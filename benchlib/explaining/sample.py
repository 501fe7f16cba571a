"""The work items whose addresses are followed: a few tiles of neighbouring groups."""

from __future__ import annotations

from collections import defaultdict
from itertools import product
from math import prod
from random import Random
from typing import NamedTuple

from benchlib.explaining.setting import Setting
from benchlib.tuning.launch import Size

TILES, TILE_ITEMS, MOST_GROUP_ITEMS = 8, 512, 1_024
WARP = 32
"""So many neighbours in a group run in step on a GPU."""


class Item(NamedTuple):
    number: int
    """Of its record."""
    ids: Size
    """Without the launch's offset."""
    group: Size


class Sample:
    def __init__(self, setting: Setting) -> None:
        whole, self.tile = setting.choice.global_size, _tile(setting)
        self.tiles = tuple(-(-n // side) for n, side in zip(whole, self.tile, strict=True))
        last = prod(self.tiles) - 1
        self.chosen = sorted({0, last, *Random(0).sample(range(last), min(last, TILES - 2))})
        """The tiles, numbered along axis 0 first."""
        self.records = len(self.chosen) * prod(self.tile)
        self.items: dict[Size, Item] = {}
        """By their ids."""
        groups: dict[Size, list[Item]] = defaultdict(list)
        for number, (tile, inner) in enumerate(product(self.chosen, range(prod(self.tile)))):
            places = zip(ids_of(tile, self.tiles), self.tile, ids_of(inner, self.tile), strict=True)
            ids = tuple(corner * side + step for corner, side, step in places)
            if all(map(int.__lt__, ids, whole)):
                group = tuple(map(int.__floordiv__, ids, setting.group))
                groups[group].append(self.items.setdefault(ids, Item(number, ids, group)))
        self.groups = [sorted(each, key=lambda item: item.ids[::-1]) for each in groups.values()]
        self.warps = [g[at : at + WARP] for g in self.groups for at in range(0, len(g), WARP)]

    def next_to(self, item: Item, axis: int) -> Item | None:
        return self.items.get(tuple(n + (d == axis) for d, n in enumerate(item.ids)))


def ids_of(number: int, sides: Size) -> Size:
    """Axis 0 counts fastest."""
    return tuple(number // prod(sides[:axis]) % side for axis, side in enumerate(sides))


def _tile(setting: Setting) -> Size:
    """Whole groups, unless those are huge. It is at least two work items wide on each axis."""
    sides, whole = list(setting.group), setting.choice.global_size
    while prod(sides) > MOST_GROUP_ITEMS:
        wide = [axis for axis, side in enumerate(sides) if side > 2]
        axis = max(wide, key=lambda axis: sides[axis] / (1 if axis else WARP))
        sides[axis] = -(-sides[axis] // 2)
    while growing := [axis for axis, side in enumerate(sides) if side < whole[axis]]:
        axis = min(growing, key=sides.__getitem__)
        if sides[axis] > 1 and prod(sides) >= TILE_ITEMS:
            break
        sides[axis] *= 2
    return tuple(sides)
