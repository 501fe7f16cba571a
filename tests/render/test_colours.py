"""A kernel's colour goes by its name."""

import math
from itertools import combinations
from xml.etree import ElementTree

from benchlib.analysis.operations import operations
from benchlib.render.colours import looks
from benchlib.render.gantt import gantt
from tests.pictures import command, embedded, run
from tests.support import MS


def run_of(*names):
    """The first is the costliest."""
    return run([command(name, n * 50 * MS, (n * 49 + 40) * MS) for n, name in enumerate(names)])


def test_a_name_has_one_colour_in_every_page_and_chart():
    names = [f"stage_{number}" for number in range(20)]
    pages = [run_of(*names), run_of("other", *names[::-2]), run_of(names[7])]
    first, *others = ({name: fill for name, fill, *_ in embedded(p)["colours"]} for p in pages)
    assert len(set(first.values())) == 20
    for colours in others:
        assert colours.items() - first.items() <= {("other", colours.get("other"))}
    bars = ElementTree.fromstring(gantt(run_of(*names[::-1]))).iterfind(".//{*}rect")
    assert {bar[0].text.partition(":")[0]: bar.get("fill") for bar in bars if len(bar)} == first


def test_the_costliest_names_differ_in_colour_or_else_in_stripes():
    striped = 0
    for page in range(100):
        found = looks(operations(run_of(*(f"kernel_{page}_{n}" for n in range(8)))))
        striped += sum(bool(look.stripes) for look in found.values())
        assert not next(iter(found.values())).stripes
        for one, other in combinations(found.values(), 2):
            apart = math.dist(bytes.fromhex(one.fill[1:]), bytes.fromhex(other.fill[1:]))
            assert one.stripes != other.stripes or apart > 25
    assert 0 < striped < 400
