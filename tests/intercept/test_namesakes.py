"""Kernels of one name, and launches through a helper."""

import re

import pyopencl as cl
import pytest

import benchlib
from tests.support import attempts, cli, needs_layer, python

SOURCE = "kernel void move(global int *a) { %s; }"


def launches():
    return {op.name: op.count for op in benchlib.snapshot()[""].operations}


@pytest.fixture
def build(context):
    return lambda body, *options: cl.Program(context, SOURCE % body).build(options, cache_dir=False)


def test_other_code_is_another_row_but_other_numbers_and_options_are_not(build, kernels, queue):
    for program in (
        build("*a += 1"),
        build("*a *= 2"),
        build("*a += 5"),
        build("*a += 1", "-DUNUSED"),
        build("*a *= 2"),
        build("*a ^= 3"),
    ):
        program.move(queue, (1,), None, kernels.buffer)
    assert launches() == {"move": 3, "move#2": 2, "move#3": 1}


def test_a_name_from_track_is_the_users_own(build, kernels, queue):
    for body in "*a += 1", "*a *= 2":
        benchlib.track(build(body).move(queue, (1,), None, kernels.buffer), "both")
    assert launches() == {"both": 2}


@needs_layer
def test_binaries_go_by_the_lines_that_built_them(build, context, kernels, queue):
    def load(body):
        return cl.Program(context, context.devices, build(body).binaries).build()

    programs = [load(f"*a += {number}") for number in range(3)]
    programs.append(load("*a *= 2"))
    for program in programs:
        program.move(queue, (1,), None, kernels.buffer)
    assert launches() == {"move": 3, "move#2": 1}


PROGRAM = """import numpy as np, pyopencl as cl, benchlib
context = cl.create_some_context(interactive=False)
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 256)
def build(body):
    source = "kernel void move(global uint *a) { a += get_global_id(0); %s; }" % body
    return cl.Program(context, source).build().move
light = build("*a += 1")
heavy = build("uint x = *a; for (int i = 0; i < 300000; i++) x = (x ^ x >> 7) * 69069 + 1; *a = x")
def enqueue(kernel):
    return kernel(queue, (64,), None, buffer)
def launch(kernel):
    enqueue(kernel).wait()
launch(light), launch(heavy), benchlib.reset()
for _ in range(20):
    launch(light)
    launch(heavy)
"""


@pytest.mark.device
@pytest.mark.parametrize("core", ["", "python"])
def test_a_helpers_line_names_its_costly_caller_though_the_builds_came_before_the_reset(core):
    program = PROGRAM + "benchlib.print(view='lines', width=200)"
    for attempt in attempts():
        report = python("-c", program, env={"BENCHLIB_CORE": core}).stdout
        with attempt:
            assert re.search(r"<string>:10 .*\n +[\d.]+ m?s in calls from <string>:16\n", report)
            assert "move#2 at <string>:10" in report
            assert "<string>:15" not in report


@pytest.mark.device
def test_tune_takes_the_name_that_the_report_shows(tmp_path):
    done = cli("tune", "--kernel", "move#2", "-o", tmp_path, "--seconds", 0.01, "-c", PROGRAM)
    assert "move#2 at <string>:10" in done.stdout
    assert "<1%" not in done.stdout
    assert "69069" in (tmp_path / "kernel.cl").read_text()
