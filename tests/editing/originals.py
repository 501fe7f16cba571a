"""A kernel's source with a made-up run, and the edits that are valid for it."""

from benchlib.editing.edit import patched
from benchlib.editing.original import Original
from benchlib.opencl_c.effects import Program
from benchlib.opencl_c.preprocessor import readings
from benchlib.opencl_c.syntax import Parser
from benchlib.tuning.launch import Choice
from benchlib.tuning.sizes import Limits
from benchlib.tuning.usage import Usage


def original(source, whole=(64, 32), local=None, options="", shared=(), asked=None, **given):
    """The kernel is called k. `given` has the integers that never change, and fields of `Usage`."""
    function = Parser(next(readings(source, options))).program().functions["k"]
    names, effects = list(function.type.members), Program(readings(source, options)).effects("k")
    values = [
        given[n].to_bytes(4, "little", signed=True).hex() if n in given else None for n in names
    ]
    usage = Usage(tuple(values), tuple(name not in shared for name in names), whole, local, False)
    usage = usage._replace(**{key: given[key] for key in given.keys() & Usage._fields})
    by_group = not effects or effects.by_group
    limits = Limits((1024, 1024, 64), 1024, function.has_fixed_group, by_group, by_group)
    choice, never = Choice(options, whole, local), lambda conditions: [False] * len(conditions)
    return Original(source, "k", choice, usage, limits, asked or {}, never)


def choices(kinds, source, **run):
    """One for each edit of that kind."""
    found = original(source, **run)
    return [patched(source, found.choice, [edit], None) for edit in kinds.edits(found)]


def together(kinds, source, **run):
    found = original(source, **run)
    edits = [edit for kind in kinds for edit in kind.edits(found)]
    return patched(source, found.choice, edits, None)
