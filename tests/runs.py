"""Snapshots made by hand, for the tests of merging and comparing."""

import itertools

from benchlib.model.account import Account, Operation, grow_tree, pool
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.kinds import UPLOAD
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot

_serial = itertools.count()


def kernel(name, durations_ns, **missing):
    timed = Distribution.of(durations_ns)
    return Operation(name, "kernel", Coverage(timed=timed.count, **missing), timed)


def upload(durations_ns, nbytes):
    timed = Distribution.of(durations_ns)
    return Operation(UPLOAD, "transfer", Coverage(timed=timed.count), timed, nbytes, nbytes)


def account(path, spans_ns=(), *operations, **figures):
    """An account with a call of each of these lengths, and no block nested in it."""
    spans = Distribution.of(spans_ns)
    return Account(
        path,
        spans=spans,
        operations=pool(operations),
        coverage=sum((operation.coverage for operation in operations), Coverage()),
        **{"calls": spans.count, "self_ns": spans.total_ns} | figures,
    )


def run(*accounts, device="cpu", driver="1.0", blames=(), **identity):
    tree = grow_tree(accounts)
    process = Process(**{"id": f"run{next(_serial)}", "elapsed_ns": tree[0].total_ns} | identity)
    devices = (Device(device, process.id, driver=driver, queues=(Queue("queue"),)),)
    return Snapshot((process,), tree, devices, tuple(blames))
