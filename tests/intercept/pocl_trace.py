"""PoCL's own log of every command: the oracle for counts and device times."""

from collections import defaultdict

import pyopencl as cl
import pytest


def tracing(path):
    """The environment in which a child process runs on PoCL and logs to `path`."""
    if "Portable" not in cl.create_some_context(interactive=False).devices[0].platform.name:
        pytest.skip("the oracle is PoCL's")
    return {"POCL_TRACING": "text", "POCL_TRACING_OPT": path}


def read(path):
    """The (kind, END − START) of each command but markers and barriers, in order of enqueue."""
    stamps, kinds = defaultdict(dict), {}
    for line in path.read_text().splitlines():
        if not line.startswith("DEP") and line.count("|") >= 5:
            stamp, event, _, _, kind, state = (field.strip() for field in line.split("|")[:6])
            number = int(event.split()[-1])
            stamps[number][state], kinds[number] = int(stamp), kind
    return [
        (kinds[number], stamps[number]["complete"] - stamps[number]["running"])
        for number in sorted(kinds)
        if kinds[number] not in ("marker", "barrier")
    ]
