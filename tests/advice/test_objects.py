"""The rules about making things again: buffers, kernels, contexts and programs."""

import pytest

from benchlib.analysis.advisor.ranking import assess
from benchlib.model.source import LibraryLine
from tests.advice.simulated import MB, Program, at, comes_true
from tests.support import MS

LOOKUP = LibraryLine("pyopencl", "Program.__getattr__", "pyopencl/__init__.py", 473)


def scratch(fixed=False, kept=False, size=lambda step: 8 * MB, first_use=0, **program):
    program, buffers = Program(**program), []
    for step in range(20):
        fresh = not (step and fixed)
        if fresh:
            buffers.append(program.make(3, "buffer", 0.5, nbytes=size(step)))
        program.launch(4, "k", 1 + fresh * first_use, (buffers[-1],), "w")
        program.finish(5)
        if not (fixed or kept):
            program.release(3, "buffer", buffers.pop(), 2)
    for buffer in buffers:
        program.release(9, "buffer", buffer, 2 * kept)
    return program


def test_buffers_that_are_made_and_released_in_a_loop():
    found = comes_true(scratch(), scratch(fixed=True), "allocations", "at most")
    assert found.cause == "20 buffers of 8.4 MB are made and released at app.py:3"


def test_buffers_that_live_together_or_differ_in_size_cannot_be_one():
    assert scratch(kept=True).advice("allocations") is None
    assert scratch(size=lambda step: MB + step).advice("allocations") is None


def test_page_faults_count_on_a_cpu_as_far_as_the_system_took_time():
    def gain_ms(system_ms):
        return (
            scratch(first_use=9, gpu=False, system_ns=system_ms * MS).advice("allocations").gain_ns
            / MS
        )

    assert (gain_ms(0), round(gain_ms(100)), round(gain_ms(1000))) == (50, 150, 218)


@pytest.mark.parametrize(("gpu", "faulted_mb"), [(False, 80), (False, 160), (True, 0)])
def test_no_pool_where_a_cpu_already_reuses_the_memory(gpu, faulted_mb):
    found = scratch(gpu=gpu, faulted_bytes=faulted_mb * MB).advice("allocations")
    assert (found is None) == (faulted_mb == 80)


CALL = LibraryLine("pyopencl", "enqueue_knl_bump", "<pyopencl invoker for 'bump'>", 7)


def lookups(fixed=False, programs=1):
    program = Program()
    for step in range(100):
        if not (step and fixed):
            made = program.make(3, "kernel", 0, name="bump", program=step % programs)
            program.work(3, 0.5, pyopencl=LOOKUP)
        program.launch(3, "bump", 0.1, within=CALL)
        if not fixed:
            program.release(3, "kernel", made)
    program.finish(4)
    return program


def test_a_kernel_that_is_looked_up_at_each_launch():
    found = comes_true(lookups(), lookups(fixed=True), "kernel lookups")
    assert "bump = program.bump" in found.change
    assert not assess(lookups().snapshot()).host


def test_kernels_of_different_programs_are_no_lookups():
    assert lookups(programs=50).advice("kernel lookups") is None


def contexts(number, fixed=False):
    program = Program()
    for step in range(number):
        if not (step and fixed):
            program.make(3, "context", 30, device=1)
            program.build(4, 20, "same")
        program.launch(5, "k", 1)
        program.finish(6)
    return program


def test_new_contexts_answer_for_the_builds_that_they_force():
    found = comes_true(contexts(10), contexts(10, fixed=True), "repeated setup", "at most")
    assert (found.sources, contexts(10).kinds()) == ((at(3), at(4)), ["repeated setup"])
    assert contexts(2).advice("repeated setup") is None


def sweep(fixed=False, template=lambda step: "t", kernel=1):
    program = Program()
    for step in range(6):
        fresh = not (step and fixed)
        if fresh:
            program.build(3, 100, digest := f"source {step}", template=template(step))
        program.launch(4, "k", kernel, program=digest, warmup=50 * fresh)
        program.finish(5)
    return program


def test_constants_in_the_source_cost_builds_and_first_launches():
    found = comes_true(sweep(), sweep(fixed=True), "baked constants")
    assert found.cause == "app.py:3 builds k from 6 sources that differ only in their numbers"


def test_a_first_launch_that_needs_no_compiling_still_has_to_run():
    comes_true(sweep(kernel=40), sweep(fixed=True, kernel=40), "baked constants")


def test_a_few_sources_that_really_differ_are_start_up():
    snapshot = sweep(template=str).snapshot()
    assert assess(snapshot).changes == ()
    assert assess(snapshot).startup == "Start-up takes 900.0 ms: compiling."


def operators(rounds):
    program = Program()
    for _ in range(rounds):
        for number in range(20):
            program.build(3, 10, f"source {number}", f"k{number}")
    return program


def test_all_that_one_line_builds_again_is_one_piece_of_advice():
    found = comes_true(operators(6), operators(1), "rebuilds")
    assert (found.cause, operators(6).kinds()) == (
        "100 builds at app.py:3 repeat 20 sources",
        ["rebuilds"],
    )


def test_many_programs_could_be_fewer():
    found = operators(1).advice("compiling")
    assert (found.gain_ns, found.basis, "cache" in found.text) == (200 * MS, "at most", False)


def test_lookups_are_found_without_samples():
    program = lookups()
    program.lines.clear()
    assert program.advice("kernel lookups").gain_ns == pytest.approx(99 * 0.4 * MS, rel=0.3)
