"""`observe`: a callback for each kernel launch, as it is folded."""

from __future__ import annotations

from collections.abc import Callable

from benchlib.analysis.launches import ProfileReport, report_of
from benchlib.model.device import Device
from benchlib.opencl.attach import attach
from benchlib.record.commands import Command, listeners
from benchlib.record.faults import warn_once
from benchlib.record.freeze_devices import freeze_command, freeze_device
from benchlib.record.ledger import Ledger
from benchlib.record.stack import active
from benchlib.record.undo import Undo


def observe(observer: Callable[[ProfileReport], object]) -> Undo:
    """Call `observer` with a `ProfileReport` for each launch, on the thread that folds it.

    An exception in it becomes one warning. It stays until `.undo()`, or its `with` block's end.
    """
    if not callable(observer):
        raise TypeError(f"an observer is a function of one report, not {observer!r}")

    def listener(commands: list[Command]) -> None:
        devices: dict[Ledger, Device] = {}
        for command in commands:
            route, ledger = command.route, command.route.ledger
            if route.operation.kind != "kernel":
                continue
            if ledger not in devices:
                samples = [c for c in commands if c.route.ledger is ledger]
                devices[ledger] = freeze_device(route.books, ledger, samples)
            report = report_of(freeze_command(command), devices[ledger])
            try:
                observer(report)
            except Exception as error:
                warn_once("observer", f"the observer {observer!r} raised {error!r}")

    if active.stacks is not None:
        attach()
    listeners.append(listener)
    return Undo(lambda: listeners.remove(listener))
