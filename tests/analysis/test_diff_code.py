"""Functions and lines in a comparison."""

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.merge import merge
from benchlib.model.calls import Call, Enqueued, Line, pool_calls
from benchlib.model.diff import Change
from benchlib.model.source import Source
from benchlib.model.timeline import Blame
from benchlib.render.diff import code_name
from tests.runs import account, kernel, run
from tests.support import MS, attempts, cli


def line(path, text, host_ms, *, at=1, file="p.py", wait_ms=0, launches_ms=()):
    """`path` has a slash between its functions."""
    device_ns, count = sum(launches_ms) * MS, len(launches_ms)
    figures = {
        "host_ns": host_ms and host_ms * MS,
        "wait_ns": wait_ms * MS,
        "operations": (Enqueued("k", "kernel", count, count, device_ns),) if count else (),
    }
    names = ("<module>", *path.split("/"))
    return (
        Call(names, "", file, at, **figures),
        Line(file, at, names[-1], text or None, **figures),
        [ms * MS for ms in launches_ms],
    )


def program(*parts, **more):
    calls, lines, launches = zip(*parts, strict=True)
    self_ns = sum((call.host_ns or 0) + call.wait_ns for call in calls)
    operations = [kernel("k", durations) for durations in launches if durations]
    snapshot = run(account("", [], *operations, self_ns=self_ns), **more)
    return attrs.evolve(snapshot, calls=pool_calls(calls), lines=lines)


def test_code_that_moved_to_another_line_or_file_still_matches():
    old = program(line("load", "parse(text)", 200), line("step", "x += 1", 300, at=5))
    new = program(line("load", "parse(text)", 200, at=5), line("step", "x += 1", 900, file="q.py"))
    changes = diff(old, new)
    (call,), (changed,) = changes.calls, changes.lines
    assert (call.path, call.text, call.status) == (("<module>", "step"), None, "kept")
    assert (changed.path, changed.text, changed.source) == (("step",), "x += 1", Source("q.py", 1))
    assert call.host_ns == changed.host_ns == Change(300 * MS, 900 * MS, 600 * MS)


def test_functions_are_no_rows_and_fail_no_gate():
    old = program(line("a", "f()", 100), line("b", "g()", 900))
    changes = diff(old, program(line("a", "f()", 900), line("b", "g()", 100)))
    assert sorted(row.host_ns.real for row in changes.calls) == [-800 * MS, 800 * MS]
    assert (len(changes.rows), changes.slowdowns()) == (1, [])


def test_an_edited_line_is_gone_and_added_in_a_function_that_is_kept():
    changes = diff(program(line("f", "sum(x)", 500)), program(line("f", "x.sum()", 100)))
    assert [(row.text, row.status) for row in changes.lines] == [
        ("sum(x)", "gone"),
        ("x.sum()", "added"),
    ]
    assert [(row.status, row.host_ns.real) for row in changes.calls] == [("kept", -400 * MS)]


def test_lines_of_which_one_run_lacks_the_text_are_not_compared():
    changes = diff(program(line("f", "", 500)), program(line("f", "sum(x)", 1500)))
    assert (len(changes.calls), changes.lines) == (1, ())


def test_a_few_samples_more_are_noise_and_a_small_change_is_not_listed():
    old = program(line("a", "f()", 10), line("b", "g()", 300), line("c", "h()", 1))
    new = program(line("a", "f()", 35), line("b", "g()", 320), line("c", "h()", 4))
    assert [(row.path[-1], row.host_ns.noise) for row in diff(old, new).calls] == [("a", True)]


def test_device_time_is_real_where_its_kernel_or_its_count_really_changed():
    def device(launches_ms):
        old = program(line("f", "k()", None, launches_ms=[5] * 20))
        (row,) = diff(old, program(line("f", "k()", None, launches_ms=launches_ms))).calls
        assert row.host_ns == Change(None, None)
        return row.device_ns

    assert device([10] * 20).real == device([5] * 40).real == 100 * MS
    assert device([5] * 5 + [10] * 15).noise


def test_a_wait_for_a_first_compilation_is_noise():
    old, new = line("f", "q.finish()", 0, wait_ms=20), line("f", "q.finish()", 0, wait_ms=520)
    assert diff(program(old), program(new)).calls[0].wait_ns.real == 500 * MS
    cold = program(new, blames=[Blame("", "k", "", True, 500 * MS)])
    assert diff(program(old), cold).calls[0].wait_ns.noise


def test_a_run_without_samples_or_without_calls_changes_no_host_time():
    sampled = program(line("f", "g()", 500))
    for other in (program(line("f", "g()", None)), attrs.evolve(sampled, calls=(), lines=())):
        for changes in (diff(sampled, other), diff(other, sampled)):
            assert changes.calls == changes.lines == ()


def test_five_runs_and_three_are_compared_by_the_run():
    def runs(count, host_ms):
        return merge(program(line("f", "g()", host_ms, launches_ms=[5] * 9)) for _ in range(count))

    assert diff(runs(5, 100), runs(3, 100)).calls == ()
    assert diff(runs(5, 100), runs(3, 300)).lines[0].host_ns == Change(100 * MS, 300 * MS, 200 * MS)


@pytest.mark.device
def test_a_real_program_is_matched_after_its_code_has_moved(tmp_path):
    source = """import pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 24)
def clear():
    cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 1 << 24)
for _ in range({}):
    clear()
queue.finish()
"""
    for attempt in attempts():
        for name, text in (("old", source.format(5)), ("new", "\n\n" + source.format(200))):
            (tmp_path / "p.py").write_text(text)
            cli("run", "--no-sample", "-o", f"{name}.json", "p.py", cwd=tmp_path)
        changes = diff(*(benchlib.load(tmp_path / f"{name}.json") for name in ("old", "new")))
        with attempt:
            (row,) = (row for row in changes.lines if row.device_ns.real)
            assert (row.path, row.status, row.source.line) == (("clear",), "kept", 7)


def test_the_top_levels_of_two_files_are_told_apart_but_a_script_may_be_renamed():
    def importing(script, host_ms):
        stacks = [(script,), (script, "a.py"), (script, "b.py")]
        calls = (
            Call(("<module>",) * len(files), "", files[-1], 1, files=files, host_ns=host_ms * MS)
            for files in stacks
        )
        return attrs.evolve(program(line("f", "x", 3 * host_ms)), calls=tuple(calls))

    changes = diff(importing("old.py", 100), importing("new.py", 500))
    assert {(code_name(row), row.status) for row in changes.calls} == {
        (name, "kept") for name in ("<module>", "<module> a.py", "<module> b.py")
    }
