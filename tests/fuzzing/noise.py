"""Steps that disturb a pattern, by touching its buffers in every way that OpenCL has."""

from tests.fuzzing.patterns import UPDATERS, writer
from tests.fuzzing.steps import (
    Step,
    command,
    copy,
    download,
    finish,
    host,
    launch,
    other,
    upload,
)

WHOLE_IMAGE = {"origin": "(0, 0)", "region": "(8, N // 8)"}


def noise(pick):
    """A few steps that stay together."""
    x, y = pick(("a1", "b1"), ("b1", "a1"), ("a1", "c1"), ("c1", "a1"), ("c1", "b1"), ("b1", "c1"))
    array, offset = pick("h1", "g1"), pick(0, 32, "i % 2 * 32")
    later = pick({}, {"is_blocking": False})
    rows = {"buffer_origin": "(8, 1)", "host_origin": "(0, 0)", "region": "(8, 2)"}
    rows |= {"buffer_pitches": "(32,)", "host_pitches": "(8,)"}
    choices = [
        lambda: [upload(x, array, **later)],
        lambda: [upload(x, f"{array}_part", dst_offset=offset, **later)],
        lambda: [upload(f"{x}_part", f"{array}_part")],
        lambda: [command("copy", x, array, **rows)],
        lambda: [command("copy", array, x, **rows), host(f"look({array})")],
        lambda: [download(array, x, **later), host(f"look({array})")],
        lambda: [download(array, x, **later)],
        lambda: [download(f"{array}_part", x, src_offset=offset), host(f"look({array})")],
        lambda: [copy(x, y)],
        lambda: [copy(x, y, byte_count=32, src_offset=offset, dst_offset=pick(0, 64))],
        lambda: [command("fill_buffer", x, "uint(i)", *pick(("0", "4 * N"), (str(offset), "16")))],
        lambda: [writer(pick, x, y)],
        lambda: [launch(pick(*UPDATERS), x, y)],
        lambda: [launch("bump", f"{x}_part", size="(16,)")],
        lambda: [launch(pick("add", "blend"), f"{x}_part", y, size="(16,)")],
        lambda: [launch("blend", x, f"{y}_part", size="(16,)")],
        lambda: mapped(x, pick("READ", "WRITE")),
        lambda: _through_an_image(pick, x, y, array),
        lambda: _with_shared_memory(pick, x, later),
        lambda: [host(pick(f"look({array})", f"edit({array}, 2, i)", "assign(g1, h1)"))],
        lambda: [finish()],
        lambda: [launch("bump", x), pick(finish(), download(array, y)), host("stamps(PREVIOUS)")],
        lambda: [command(pick("marker", "barrier"))],
        lambda: [other("b1, a1", assigns="a1, b1")],
    ]
    return pick(*choices)()


def mapped(buffer, flag):
    arguments = buffer, f"cl.map_flags.{flag}", "0", "(N,)", "uint"
    return [
        Step("map", "cl.enqueue_map_buffer", arguments, assigns="m1, _"),
        host("look(m1)" if flag == "READ" else "edit(m1, 2, i)"),
        Step("command", "m1.base.release", ()),
    ]


def _with_shared_memory(pick, buffer, later):
    """d1 is fine-grained SVM, and e1 the array through which the host reaches it.

    On a device without that, they are a plain buffer and a separate array.
    """
    steps = [
        *(launch(pick("add", "blend"), *pair) for pair in [(buffer, "d1"), ("d1", buffer)]),
        launch("bump", "d1"),
        upload(buffer, "e1", **later),
        download("e1", buffer, **later),
        host("look(e1)"),
        host("edit(e1, 0, i)"),
    ]
    return [pick(*steps[:3]), pick(*steps), pick(*steps[3:])]


def _through_an_image(pick, source, destination, array):
    written = pick(
        command("copy", "i1", array, **WHOLE_IMAGE),
        command("copy", "i1", f"{array}_part", origin="(0, i % 2)", region="(8, 1)"),
        command("copy", "i1", source, offset=0, **WHOLE_IMAGE),
        launch("paint", source, "i1", n="i"),
    )
    read = command("copy", destination, "i1", offset=0, **WHOLE_IMAGE)
    return [written, pick(launch("sample", "i1", destination), read)]
