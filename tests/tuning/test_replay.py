"""What `benchlib replay` says of edits."""

import json
import os
import re
import shutil
from array import array
from pathlib import Path

import pytest

from benchlib.tuning.launch import Choice, read_launch
from benchlib.tuning.replayer import Replayer
from tests.support import CRASH_NAME, HUNG_S, needs_links

pytestmark = pytest.mark.device

RELEASED = Path(__file__).with_name("version1")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def edit_launch(folder, **change):
    (folder / "launch.json").write_text(
        json.dumps(json.loads((folder / "launch.json").read_text()) | change)
    )


@pytest.fixture
def released(context, tmp_path):
    """It computes `out[i] = 3 * in[i] + 5`, where both hold 0 to 7."""
    return shutil.copytree(RELEASED, tmp_path / "scale")


def test_a_released_launch_replays_on_any_device(released, replay):
    status, said = replay(released, "--device", "all")
    assert status == 0
    assert re.search(
        r"^scale on \d+:0, .*\nThe results agree.\nIt was captured on a CPU.$", said, re.M
    )
    assert "other results in the program" not in said


def test_a_device_that_is_not_there_is_answered_with_those_that_are(released, replay):
    status, said = replay(released, "--device", "99:0")
    assert status == 2
    assert re.search(r"cannot run on 99:0: there is no such device. \d+:0 is ", said)


@pytest.mark.parametrize(
    ("old", "new", "how"),
    [
        (
            "if (i == 0) cells[0] = 0;",
            "if (i == 0);",
            "hold other values before it: cells[0] is 0.",
        ),
        ("else if (i < count)", "else", "cells[5] is 70 instead of 69"),
        ("cells[0] = 0;", "cells[0] = 0, cells[16] = fabs(cells[16]);", "past the end of cells"),
        ("cells[0] = 0;", "cells[0] = -0.0f;", "cells[0] is -0 instead of 0"),
        ("cells[0] = 0;", "cells[0] = cells[-1] = 0;", "it writes before the start of cells"),
    ],
)
def test_a_wrong_edit_is_caught_though_the_usual_results_are_right(captured, replay, old, new, how):
    folder = captured("shift")
    edit(folder / "kernel.cl", old, new)
    status, said = replay(folder)
    assert status == 1
    assert how in said


def test_a_tolerance_lets_rounding_pass(captured, replay):
    folder = captured("shift")
    edit(folder / "kernel.cl", "cells[i] += 1", "cells[i] = nextafter(cells[i] + 1, 0.0f)")
    assert re.search(r"a relative difference of \S+e-0[78]", replay(folder)[1])
    assert replay(folder, "--tolerance", "1e-6")[0] == 0


def test_an_edit_can_take_new_arguments_in_any_place(released, replay):
    (released / "kernel.cl").write_text("""
kernel void scale(local int *tile, global int *out, global const int *in, int shift,
                  global int *spare, int2 pair) {
    tile[get_local_id(0)] = in[get_global_id(0)];
    spare[get_global_id(0)] += pair.y * tile[get_local_id(0)];
    out[get_global_id(0)] = spare[get_global_id(0)] + shift;
}""")
    wanted = '"new_arguments": {"tile": BYTES, "spare": BYTES, "pair": VALUE},'
    assert wanted in replay(released)[1]

    edit_launch(released, new_arguments={"tile": 16, "spare": 32, "pair": [0, 3]})
    assert replay(released)[0] == 0
    edit_launch(released, new_arguments={"tile": 16, "spare": 28, "pair": [0, 3]})
    assert "it writes past the end of spare" in replay(released)[1]
    edit_launch(released, new_arguments={"tile": 16, "spare": 32, "pair": 3})
    assert "pair in new_arguments should be a value of type int2, not 3" in replay(released)[1]


def test_new_memory_does_not_keep_an_edit_from_other_launches(captured, replay):
    folder = captured("shift")
    edit(folder / "kernel.cl", "int count)", "int count, local int *unused)")
    edit(folder / "kernel.cl", "else if (i < count)", "else")
    edit_launch(folder, new_arguments={"unused": 4})
    assert "cells[5] is 70 instead of 69" in replay(folder)[1]


def test_nor_from_smaller_launches(captured, replay, tmp_path):
    folder = captured("sized")
    if read_launch(folder).global_size == (24,):  # It happened to take longer.
        other = folder / "other_launches/001"
        spare = shutil.copytree(other, tmp_path / "spare")
        for file in [folder / "launch.json", *folder.glob("*.bin")]:
            file.replace(other / file.name)
        shutil.copytree(spare, folder, dirs_exist_ok=True)
    body = "(global int *a, local int *unused) { a[get_global_id(0)] = get_global_size(0) / 64; }"
    edit(folder / "kernel.cl", "(global int *a) { a[get_global_id(0)] = 1; }", body)
    edit_launch(folder, new_arguments={"unused": 4})
    assert "do not agree in launch 1 of global size (24,): a[0] is 0" in replay(folder)[1]


def test_a_skipped_copy_between_equal_outputs_is_caught(released, replay):
    copy = "kernel void scale(global int *a, global int *b, int n) { a[1] = n; b[0] = a[0]; }"
    (released / "original.cl").write_text(copy)
    (released / "kernel.cl").write_text(copy.replace("b[0] = a[0];", ""))
    assert "hold other values before it: b[0] is " in replay(released)[1]


def test_padding_can_be_tried_on_a_launch_that_is_smaller_than_a_group(released):
    with Replayer(released, HUNG_S) as replayer:
        for group in 3, 16:
            assert replayer.trial(Choice("-DFACTOR=3", (8,), (group,), padded=True)).agrees


def test_a_parameter_can_be_renamed_but_not_given_another_type(released, replay):
    edit(released / "kernel.cl", "shift", "offset")
    assert replay(released)[0] == 0
    edit(released / "kernel.cl", "int offset", "float offset")
    assert '{"offset": VALUE}' in replay(released)[1]


def test_a_right_edit_agrees_however_it_was_saved(twice, replay):
    edit(twice / "kernel.cl", "2 * in[get_global_id(0)]", "in[get_global_id(0)] \\\n << SHIFT")
    for file in twice / "kernel.cl", twice / "launch.json":
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    (twice / "pyopencl.py").write_text("raise SystemExit('the folder is no module path')")
    status, said = replay(twice, "--local", "8", "--options", "-DSHIFT=1")
    assert (status, said.splitlines()[1]) == (0, "The results agree.")


def test_an_edit_that_skips_work_disagrees_though_the_output_was_already_right(twice, replay):
    edit(twice / "kernel.cl", "    out[get", "    if (get_global_id(0) < 63) out[get")
    status, said = replay(twice)
    assert status == 1
    assert re.search(r"out\[63\] is \d+ instead of (126|0)", said)


def test_an_edit_that_does_not_build_gets_the_compilers_words(twice, replay):
    edit(twice / "kernel.cl", "2 * in[", "2 * nowhere[")
    status, said = replay(twice)
    assert status == 2
    assert re.search(r"does not build:\n(?s:.*)nowhere", said)


def test_an_empty_edit_and_a_huge_tile_are_told_so(released, replay):
    edit(released / "kernel.cl", "int shift", "int shift, local int *tile")
    edit_launch(released, new_arguments={"tile": 1 << 30})
    assert re.search(r"needs 1,073,741,8\d\d bytes of local memory, and the", replay(released)[1])
    (released / "kernel.cl").write_text("\n")
    assert replay(released) == (
        2,
        "benchlib: scale, as it now is, cannot run: kernel.cl is empty\n",
    )


def test_an_edit_may_count_on_an_output_holding_indices(released, replay):
    head = "kernel void scale(global const int *in, global int *out, int n)"
    head += "{ int i = get_global_id(0);"
    for name, body in {
        "original.cl": "out[i] = out[i] < 5 ? in[out[i]] + 1 : 0; }",
        "kernel.cl": "out[i] = in[out[i]] + 1; }",
    }.items():
        (released / name).write_text(head + body)
    (released / "memory1.before.bin").write_bytes(array("i", [0, 1, 2, 3, 4, 4, 4, 4]))
    assert replay(released)[0] == 0


def test_a_slow_trial_is_stopped_long_before_it_counts_as_hung(twice, context):
    if not context.devices[0].type & 2:
        pytest.skip("a GPU may not survive this")
    slow = "if (get_local_size(0) == 4) for (;;) atomic_inc(out);"
    edit(twice / "original.cl", "    out[get", f"{slow} out[get")
    edit(twice / "launch.json", '"local_size": null', '"local_size": [8]')
    with Replayer(twice, 10 * HUNG_S) as replayer:
        options = replayer.launch.original.options
        slow, fine = (replayer.trial(Choice(options, (64,), (size,)), 1) for size in (4, 2))
    assert (slow.failure, fine.agrees) == ("it was too slow, and stopped", True)


def test_a_crash_or_a_hang_costs_only_its_trial(twice, context):
    if not context.devices[0].type & 2:
        pytest.skip("a GPU may not survive this")
    trouble = "if (get_local_size(0) == 2) *(volatile global int *)8 = 1;"
    trouble += "if (get_local_size(0) == 4) for (;;) atomic_inc(out);"
    edit(twice / "original.cl", "    out[get", f"{trouble} out[get")
    edit(twice / "launch.json", '"local_size": null', '"local_size": [8]')
    with Replayer(twice, 0) as replayer:
        replayer._patience_s = HUNG_S  # For the processes that follow the one that hangs.
        original = replayer.launch.original
        hang, crash, fine = (
            replayer.trial(Choice(original.options, (64,), (size,))) for size in (4, 2, 8)
        )
    assert crash.failure == f"it crashed with {CRASH_NAME}"
    assert hang.failure.startswith("it hung")
    assert fine.agrees


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "has format 2"),
        ({"global_size": "64"}, "global_size should be a list"),
        ({"local_size": [8, 8]}, "should have one length"),
        ({"global_size": [0]}, "a size is 0"),
        ({"arguments": [{"kind": "memory", "size": 260}]}, "arguments[0] does not describe"),
        ({"options": "-Xclang -load"}, "the option -Xclang"),
        ({"has_source": False}, "could run other code"),
    ],
)
def test_a_damaged_or_foreign_launch_is_refused(twice, replay, change, cause):
    (twice / "program.bin").write_bytes(b"from elsewhere")
    edit_launch(twice, **change)
    status, said = replay(twice)
    assert (status, said.count("\n")) == (2, 1)
    assert cause in said


@needs_links
def test_an_empty_source_lets_no_foreign_binary_in(released, replay):
    (released / "original.cl").write_text("")
    (released / "program.bin").symlink_to("read as a binary")
    status, said = replay(released)
    assert status == 2
    assert "program.bin" not in said


@pytest.mark.parametrize("name", ["launch.json", "kernel.cl"])
def test_a_huge_file_is_refused_unread(twice, replay, name):
    os.truncate(twice / name, 3 << 30)
    status, said = replay(twice)
    assert (status, said.count("\n")) == (2, 1)
    assert f"{name}: larger than the limit of 512 MiB" in said


def test_a_short_file_is_refused(twice, replay):
    (twice / "memory0.before.bin").write_bytes(b"abc")
    assert "has 3 bytes instead of 256" in replay(twice)[1]


@needs_links
def test_a_linked_file_is_refused(twice, replay):
    outside = (twice / "memory0.before.bin").rename(twice.parent / "outside")
    (twice / "memory0.before.bin").symlink_to(outside)
    assert "is a link" in replay(twice)[1]
