"""Patches against the user's own files. `patch` applies them, and Python reads the result."""

import runpy
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import attrs
import pytest

from benchlib.editing.kinds import axes, constants, private_sum, products, restrict
from benchlib.editing.patch import Patch
from benchlib.explaining import origins
from benchlib.model.source import Source
from benchlib.tuning.launch import ORIGINAL, Choice, Launch
from benchlib.tuning.profile import Facts
from tests.editing.originals import original, together

pytestmark = pytest.mark.skipif(not shutil.which("patch"), reason="`patch` is the oracle")

KERNEL = """
__kernel void k(global const float *a, global float *c, int n)
{
    int i = get_global_id(0), j = get_global_id(1);
    c[i * 32 + j] = 0;
    for (int l = 0; l < n; l++) {
        c[i * 32 + j] += pow(a[l + j % 32], 2.0f);
    }
}
"""
KINDS = axes, constants, private_sum, products, restrict
PRELUDE = """import textwrap, types
launches, queue, rows, columns = [], None, 64, 32
def k(queue, whole, local, *rest, **named): launches.append((tuple(whole), local and tuple(local)))
def enqueue_nd_range_kernel(queue, kernel, global_work_size, local_work_size, *rest):
    k(queue, global_work_size, local_work_size)
shape, group, program = (rows, columns), (8, 4), types.SimpleNamespace(k=k)
"""
PLAIN = "k(queue, (rows, columns), (8, 4), 1, 2, 3)"


@pytest.fixture
def patch(tmp_path, monkeypatch):
    """Makes all edits to a program. Returns the patch, its choice and what the program then has."""
    monkeypatch.chdir(tmp_path)

    def run(source, line=PLAIN, save=str.encode, local=(16, 2), usual=(8, 4), others=()):
        file, text = tmp_path / "my app.py", f"{PRELUDE}{source}\n{line}"
        file.write_bytes(save(text))
        ours = runpy.run_path(str(file))["SOURCE"]
        (folder := tmp_path / "launch").mkdir()
        (folder / ORIGINAL).write_bytes(ours.encode())
        origins.note(folder, [str(file)], others)
        choice = attrs.evolve(together(KINDS, ours, n=7), local_size=local)
        where = Source(str(file), text[: text.rindex("queue,")].count("\n") + 1)
        kernel = SimpleNamespace(sources=Counter([where]), count=1)
        usage = original(ours, local=usual).usage
        known = Facts("k", kernel, where, 1, 1, False, (64, 32), [], [], False, usage)
        sizes = (64, 32), (8, 4)
        launch = Launch("k", "", "", *sizes, None, Choice("", *sizes), True, (1, 2, 3), (), "", 1)
        found = Patch(folder, launch, known, choice)
        if found.is_whole:
            data = "".join(found.lines()).encode("utf-8", "surrogateescape")
            subprocess.run(["patch", "-sp1", "--binary"], input=data, check=True)
        return SimpleNamespace(
            patch=found, choice=choice, data=file.read_bytes(), **runpy.run_path(str(file))
        )

    return run


def template(size, brace=""):
    text = KERNEL.replace("{", "{" + brace[:1]).replace("}", "}" + brace[1:])
    return text.replace("%", "%%" if "%" in size else "%").replace("32", size)


@pytest.mark.parametrize(
    "source",
    [
        f'SOURCE = """{KERNEL}"""',
        f'SOURCE = """{KERNEL.strip()}"""',
        f"SOURCE = str({' '.join(KERNEL.split())!r})",
        f"SOURCE = {{0: {' '.join(KERNEL.split())!r}}}[0]",
        f'T = "float"; SOURCE = f"""{template("32", "{}").replace("float", "{T}")}"""',
        f'SOURCE = """{KERNEL.replace("float", "REAL")}""".replace("REAL", "float")',
        f'SOURCE = textwrap.dedent("""{KERNEL.replace(chr(10), chr(10) + "        ")}""")',
        f'SOURCE = f"""{template("{columns}", "{}")}"""',
        f'SOURCE = """{template("%(w)d")}""" % {{"w": columns}}',
        "SOURCE = (\n" + "".join(f"    {line!r}\n" for line in KERNEL.splitlines(True)) + ")",
    ],
    ids=[
        "plain",
        "tight",
        "one line",
        "in a dict",
        "type",
        "replaced",
        "indented",
        "f-string",
        "percent",
        "line by line",
    ],
)
def test_the_patched_program_has_the_tuned_source_and_launch(patch, source):
    found = patch(source)
    assert found.patch.is_whole
    assert found.SOURCE.split() == found.choice.source.split()
    assert found.launches == [((32, 64), (16, 2))]
    assert (b"* 32" in found.data) == ("* 32" in source)


def test_a_copy_of_a_positional_placeholder_would_break_the_string(patch):
    found = patch(f'SOURCE = """{template("%d")}""" % (32, 32, 32)')
    assert not found.patch.has_source


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: (
            f"# coding: latin-1\n{text[text.index('import') :]}".replace(
                "\nimport", " é\nimport", 1
            )
            .replace("types\n", "types; ", 1)
            .encode("latin-1")
        ),
    ],
    ids=["CRLF", "BOM", "Latin-1"],
)
def test_a_file_stays_as_it_was_saved(patch, save):
    found = patch(f'SOURCE = """{KERNEL}"""', f"'größe'; {PLAIN}", save)
    assert (found.SOURCE, found.launches) == (found.choice.source, [((32, 64), (16, 2))])
    assert found.data.count(b"\r\n") in (0, found.data.count(b"\n"))


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("program.k(queue, shape, group, *(1, 2, 3))", "shape[::-1], (16, 2), *"),
        ("k(queue, shape or (), group, 1, 2, 3, wait_for=None)", "(shape or ())[::-1], (16, 2)"),
        ("str(k(\n  queue, [rows + 0, columns],\n  group, 1, 2, 3))", "(columns, rows + 0)"),
        ("enqueue_nd_range_kernel(queue, k, shape, local_work_size=group)", "size=(16, 2)"),
    ],
)
def test_a_launch_keeps_the_users_names(patch, line, written):
    found = patch(f'SOURCE = """{KERNEL}"""', line)
    assert (found.launches, written in found.data.decode()) == ([((32, 64), (16, 2))], True)


def test_a_local_size_that_only_follows_the_axes_keeps_its_name(patch):
    found = patch(f'SOURCE = """{KERNEL}"""', "k(queue, shape, group, 1, 2, 3)", local=(4, 8))
    assert b"shape[::-1], group and group[::-1]" in found.data


@pytest.mark.parametrize(
    "line",
    [
        "k(queue, *(shape, group), 1, 2, 3)",
        "k(queue, (8, 8), group, 1, 2, 3, g_times_l=True)",
        "enqueue_nd_range_kernel(queue, k, (8, 8), group, None, None, True)",
        "(lambda *rest: k(queue, *rest))(shape, group, [1], *(2, 3))",
        "step = k if rows else print; step(queue, shape, group, 1, 2, 3)",
        "step = print; step = k; step(queue, shape, group, 1, 2, 3)",
        "name = 'k'; getattr(program, name)(queue, shape, group, 1, 2, 3)",
        "for each in [k]: each(queue, shape, group, 1, 2, 3)",
        "(lambda kernel: kernel(queue, shape, group, 1, 2, 3))(k)",
        "k(queue, shape, group, 1, 2, 3); k(queue, shape, group, 1, 2, 3)",
    ],
)
def test_a_launch_that_is_not_plain_is_left_to_the_user(patch, line):
    found = patch(f'SOURCE = """{KERNEL}"""', line).patch
    assert (found.has_source, found.has_sizes, found.is_whole) == (True, False, False)


def test_a_template_for_several_kernels_is_not_patched(patch):
    text = KERNEL.replace("void k", "void %s").replace("% 32", "")
    found = patch(f'SOURCE = """{text}""" % "k"').patch
    assert not found.is_whole
    assert next(found.lines(0)) == "--- a/launch/kernel.cl\n"


def test_a_piece_that_other_kernels_may_share_is_not_patched(patch):
    head, body = KERNEL.split("{", 1)
    found = patch(f'BODY = """{body}"""\nSOURCE = """{head}{{""" + BODY').patch
    assert not found.has_source


@pytest.mark.parametrize(
    "source",
    [
        f'P = 2; SOURCE = f"""{template("32", "{}").replace("2.0f", "{P}.0f")}"""',
        f'FIRST = """{KERNEL}"""\nSOURCE = """{KERNEL}"""',
        "SOURCE = (\n"
        + "".join(
            f"{'f' * ('32' in line)}{line.replace('32', '{columns}')!r}\n"
            for line in KERNEL.splitlines(True)
        )
        + ")",
    ],
    ids=["a lost placeholder", "twice", "some pieces are templates"],
)
def test_no_patch_where_it_might_not_mean_the_same(patch, source):
    assert not patch(source).patch.has_source


def test_a_string_that_also_makes_another_kernel_is_not_patched(patch):
    other = KERNEL.replace("void k", "void cube").replace("2.0f", "3.0f")
    assert not patch(f'SOURCE = """{KERNEL}"""', others=[other]).patch.has_source


def test_a_like_kernel_with_a_string_of_its_own_does_not_matter(patch):
    other = KERNEL.replace("void k", "void cube").replace("2.0f", "3.0f")
    assert patch(f'CUBE = """{other}"""\nSOURCE = """{KERNEL}"""', others=[other]).patch.is_whole


def test_local_sizes_that_vary_are_not_made_one(patch):
    line = "for side in 8, 5: k(queue, shape, (side, 4), 1, 2, 3)"
    found = patch(f'SOURCE = """{KERNEL}"""', line, local=(4, 8), usual=())
    assert [local for _, local in found.launches] == [(4, 8), (4, 5)]


def test_a_source_that_another_takes_in_is_not_patched(patch):
    other = KERNEL + "kernel void outer(global float *c) { k(c, c, 1); }"
    assert not patch(f'SOURCE = """{KERNEL}"""', others=[KERNEL, other]).patch.has_source
