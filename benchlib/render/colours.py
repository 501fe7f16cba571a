"""The colour of each kernel and transfer. It goes by the name alone, so all pictures agree."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

from benchlib.model.account import Operation
from benchlib.model.kinds import DOWNLOAD, UPLOAD

MOST_COLOURS = 24
NEAR = 0.085
"""In Oklab. Two colours that are nearer than this are easily taken for each other."""
STRIPES = (None, 45, 135, 180, 90)
"""Their angles in degrees, in the order in which they are given out."""

Lab = tuple[float, float, float]


class Look(NamedTuple):
    fill: str
    ink: str
    """For text on it."""
    stripes: int | None = None
    """Their angle, if this picture has a costlier name of nearly the same colour."""


GREY = Look("#98a0ab", "#10141a")
"""For the names beyond the costliest."""


def looks(operations: Iterable[Operation]) -> dict[str, Look]:
    """For the costliest names, in that order."""
    timed = sorted((op for op in operations if op.coverage.timed), key=lambda op: -op.device_ns)
    labs = {name: _lab(name) for name in [*dict.fromkeys(op.name for op in timed)][:MOST_COLOURS]}
    found: dict[str, Look] = {}
    for name, lab in labs.items():
        taken = {found[other].stripes for other in found if _distance(lab, labs[other]) < NEAR}
        stripes = next((angle for angle in STRIPES if angle not in taken), STRIPES[-1])
        found[name] = Look(_hex(lab), "#ffffff" if lab[0] < 0.59 else GREY.ink, stripes)
    return found


def _lab(name: str) -> Lab:
    """Uploads are orange and downloads red. Other names get any hue but those."""
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).digest()
    drawn = 0.48 + 0.38 * digest[0] / 255, 0.11 + 0.04 * digest[1] / 255, 105 + digest[2]
    fixed = {UPLOAD: (0.76, 0.16, 75), DOWNLOAD: (0.62, 0.17, 42)}
    lightness, chroma, hue = fixed.get(name, drawn)
    return lightness, chroma * math.cos(math.radians(hue)), chroma * math.sin(math.radians(hue))


def _distance(one: Lab, other: Lab) -> float:
    """Red against green counts half, since many readers see little of it."""
    return math.hypot(one[0] - other[0], (one[1] - other[1]) / 2, one[2] - other[2])


def _hex(lab: Lab) -> str:
    """From Oklab to sRGB, by the matrices that define it."""
    to_cones = (1, 0.3963, 0.2158), (1, -0.1056, -0.0639), (1, -0.0895, -1.2915)
    to_rgb = (4.0767, -3.3077, 0.2310), (-1.2684, 2.6098, -0.3413), (-0.0042, -0.7034, 1.7076)
    cones = [sum(map(float.__mul__, lab, row)) ** 3 for row in to_cones]
    linear = (min(max(sum(map(float.__mul__, cones, row)), 0), 1) for row in to_rgb)
    levels = (12.92 * v if v < 0.0031 else 1.055 * v ** (1 / 2.4) - 0.055 for v in linear)
    return "#" + bytes(round(255 * level) for level in levels).hex()
