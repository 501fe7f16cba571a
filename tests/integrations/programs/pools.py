"""Run one scenario under one start method, and save the parent's snapshot."""

import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

from device import launch

import benchlib
from benchlib import bill_to, worker


def tick(number):
    with bill_to("tick"):
        return 10 // number


def kernels(start):
    benchlib.capture()
    with start.Pool(2) as pool, bill_to("map"):  # Leaving a pool's block kills its workers.
        assert pool.map(worker(launch), range(12), chunksize=3) == list(range(12))


def executor(start):
    benchlib.reset(cpu=True)
    with ProcessPoolExecutor(2, start) as pool:
        assert list(pool.map(worker(tick), [5] * 40)) == [2] * 40
        assert isinstance(pool.submit(worker(tick), number=0).exception(), ZeroDivisionError)


def reset_between(start):
    task = worker(tick)
    with start.Pool(1) as pool:
        pool.map(tick, [1] * 100)
        pool.map(task, [1] * 10)
        benchlib.reset()
        pool.map(task, [1] * 3)


def benchmark_between(start):
    with start.Pool(1) as pool:
        pool.map(worker(tick), [1] * 2)
        with benchlib.use_benchmark(benchlib.Benchmark()) as trial:
            pool.map(worker(tick), [1] * 10)
        pool.map(worker(tick), [1])
    assert trial.snapshot()["tick"].calls == 10


def filtered(start):
    with start.Pool(1) as pool:
        for only, tasks in (("other", 10), ("t*", 2), ("other", 10), (None, 1)):
            benchlib.enable(only)
            pool.map(worker(tick), [1] * tasks)


def short_lived(start):
    with start.Pool(1, maxtasksperchild=1) as pool:
        pool.map(worker(tick), [1] * 3, chunksize=1)


def off(start):
    benchlib.disable()
    with start.Pool(1) as pool:
        assert pool.map(worker(tick), [5]) == [2]


def processes(start):
    with bill_to("parent"):
        tick(1)
        children = [start.Process(target=tick, args=(1,)) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()


def in_flight(start):
    """The children must neither wait for, nor count, a command that only the parent can finish."""
    import pyopencl as cl

    benchlib.capture()
    context = cl.create_some_context(interactive=False)
    queue, gate = cl.CommandQueue(context), cl.UserEvent(context)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    cl.enqueue_fill_buffer(queue, buffer, b"\0", 0, 4, wait_for=[gate])
    done = threading.Event()

    def fold():
        while not done.wait(0.0001):
            benchlib.flush(0)

    threading.Thread(target=fold, daemon=True).start()
    with start.Pool(2) as pool:
        pool.map(worker(tick), [1] * 4)
    done.set()
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()


if __name__ == "__main__":
    scenario, method, output = sys.argv[1:]
    globals()[scenario](multiprocessing.get_context(method))
    benchlib.save(output)
